use crate::support::{Sandbox, checkout, eventually, marked_processes, run};
use std::process::{Command, Stdio};

const CASE: &str = "MaxPool x=1x1x2 kernel_shape=2";

#[test]
fn an_interrupted_setup_and_two_at_once_end_in_a_working_runtime() {
    let sandbox = Sandbox::new();
    let command = |words: &str, more: &[&str]| {
        let mut command = sandbox.command(words, more);
        command.env("CONVICT_HOME", sandbox.path("home"));
        command
    };
    let start = || command("setup ort", &[]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut victim = start();
    eventually("it downloads", || sandbox.path("home/staging").exists());
    victim.kill().unwrap();
    victim.wait().unwrap();
    run(&mut command("run -b ort", &[CASE])).expect_error("convict setup ort");

    [start(), start()].into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    let ran = run(&mut command("run", &[CASE])).expect(0);
    assert!(
        ran.out.contains("ort:opt=off") && ran.err.contains("Skipping openvino") && ran.err.contains("Skipping torch")
    );
    assert!(run(&mut command("backends", &[])).expect(0).out.contains("convict setup torch"));
    run(&mut command("setup ort@1.18.1", &[])).expect_error("has no libonnxruntime.so");
}

#[test]
fn setup_repairs_a_damaged_runtime_and_takes_no_local_version_for_the_pinned_one() {
    let sandbox = Sandbox::new();
    sandbox.write("wheels/onnxruntime-1.32.0+cpu-cp311-cp311-manylinux_2_28_x86_64.whl", "no wheel");
    let convict = |words: &str| {
        let mut command = sandbox.command(words, &[]);
        run(command.env("CONVICT_HOME", sandbox.path("home")).env("PIP_FIND_LINKS", sandbox.path("wheels")))
    };
    convict("setup ort").expect(0);
    let library = "home/runtimes/ort-1.32.0/onnxruntime/capi/libonnxruntime.so.1.32.0";
    let size = sandbox.path(library).metadata().unwrap().len() as usize;
    for damage in [vec![], vec![0; size]] {
        sandbox.write(library, damage);
        assert!(convict("setup ort").expect(0).err.contains("installed again"));
    }
    assert!(!convict("setup ort").expect(0).err.contains("Downloading"));
}

#[test]
fn pip_ends_with_a_setup_that_is_killed() {
    let sandbox = Sandbox::new();
    sandbox.write("python", "#!/bin/sh\ncase $* in *download*) touch started; exec sleep 600;; esac\n");
    run(Command::new("chmod").arg("+x").arg(sandbox.path("python"))).expect(0);
    let mut command = sandbox.command("setup ort", &[]);
    command.env("CONVICT_HOME", "home").env("PYTHON", sandbox.path("python")).env("MARK", sandbox.path(""));
    let mut victim = command.stderr(Stdio::null()).spawn().unwrap();
    eventually("pip runs", || sandbox.path("started").exists());
    victim.kill().and_then(|()| victim.wait()).unwrap();
    eventually("pip has ended", || marked_processes(&sandbox.path("")) == 0);
}

#[test]
fn a_full_disk_under_standard_error_changes_no_exit_status() {
    for (words, status) in [("fuzz --cases 20 -b cuda-host", 0), ("show nothing", 2)] {
        let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
        run(Sandbox::new().command(words, &[]).stderr(full)).expect(status);
    }
}

#[test]
fn a_key_that_onnx_runtime_lacks_is_an_error() {
    let with_key = |key: &str| Sandbox::new().convict_with(&format!("run -b ort:config.session.{key}=1"), &[CASE]);
    with_key("disable_prepacking").expect(0);
    with_key("disable_prepack").expect_error("no configuration key `session.disable_prepack`");
}

#[test]
fn a_library_can_be_named_by_its_path() {
    let runtimes = convict_backends::setup::home().unwrap().join("runtimes");
    for (name, path, version) in [
        ("ort", "ort-1.22.1/onnxruntime/capi/libonnxruntime.so.1.22.1", "1.22.1"),
        ("openvino", "openvino-2026.5.1/openvino/libs", "2026.5.1"),
        ("torch", "torch-2.15.0/torch", "2.15.0"),
    ] {
        let spec = format!("{name}@{}", runtimes.join(path).display());
        let line = &Sandbox::new().convict_with("run --json -b", &[&spec, CASE]).expect(0).json()[0];
        assert!(line["backend"] == name && line["version"] == version, "{line}");
    }
}

#[test]
fn the_scripts_name_what_is_missing() {
    let ran =
        run(Command::new(checkout("scripts/fuzz")).env("CXX", "no-such-compiler").env("PYTHON", "no-such-python"))
            .expect(2);
    assert!(ran.err.contains("C++ compiler") && ran.err.contains("Python") && !ran.err.contains("Rust"), "{}", ran.err);
}

use crate::support::{Sandbox, checkout, eventually, run};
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

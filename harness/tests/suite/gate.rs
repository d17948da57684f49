//! The exit status, on the real ONNX Runtime behind a library with one fault. No flag but `-b` asks for a gate.

use crate::support::{Output, Sandbox, checkout, eventually, run, text};
use serde_json::Value;
use std::process::{Command, Stdio};

const WRAPPER: &str = "harness/tests/suite/kernels/wrapped_ort.c";

/// A folder with a `libonnxruntime.so` that was compiled with these flags.
pub fn wrapped_ort(flags: &[&str]) -> Sandbox {
    let (sandbox, home) = (Sandbox::new(), convict_backends::setup::home().unwrap());
    let real = home.join("runtimes/ort-1.32.0/onnxruntime/capi/libonnxruntime.so.1.32.0");
    std::fs::copy(checkout(WRAPPER), sandbox.path("k.c")).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-g", "-shared", "-fPIC", "k.c", "-o", "libonnxruntime.so", &format!("-DREAL={real:?}")]);
    run(compiler.args(flags).current_dir(sandbox.path(""))).expect(0);
    sandbox
}

fn fuzz(sandbox: &Sandbox) -> Output {
    sandbox.convict("fuzz --cases 2500 -b ort@./libonnxruntime.so")
}

/// The first finding of a run that has to fail.
fn worst(sandbox: &Sandbox) -> Value {
    let out = fuzz(sandbox).expect(1).out;
    let id = out.rsplit("convict show ").next().unwrap().trim();
    sandbox.findings("reports/latest").into_iter().find(|finding| finding["id"] == id).unwrap()
}

#[test]
fn an_unchanged_build_passes_and_still_tells_of_the_release_s_bugs() {
    let sandbox = wrapped_ort(&["-DFAULT=NONE"]);
    fuzz(&sandbox).expect(0);
    let findings = sandbox.findings("reports/latest");
    assert!(findings.iter().any(|one| one["verdict"] == "wrong") && findings.iter().all(|one| one["worse"].is_null()));
}

#[test]
fn a_crash_on_four_nodes_is_shrunk_to_four_and_has_a_reproducer() {
    let sandbox = wrapped_ort(&["-DFAULT=FOUR_NODES"]);
    let first = worst(&sandbox);
    // A network of four nodes has it too, and may come first.
    let finding = sandbox
        .findings("reports/latest")
        .into_iter()
        .find(|own| own["company"].is_array() && own["worse"].is_string());
    let finding = finding.unwrap();
    for own in [&first, &finding] {
        assert_eq!([text(own, "verdict"), text(own, "worse")], ["crashes", "worked before"]);
    }
    assert_eq!(finding["company"].as_array().unwrap().len(), 3);
    let id = text(&finding, "id");
    sandbox.convict_with("run -b ort@./libonnxruntime.so", &[id]).expect(1);
    sandbox.convict_with("run -b ort", &[id]).expect(0);

    sandbox.convict_with("export --to out", &[id]).expect(0);
    let model = std::fs::read(sandbox.path(&format!("out/{id}/model.onnx"))).unwrap();
    assert!(model.windows(10).any(|name| name == b"case3_node"));
    // The Python package is the release, which has no such fault.
    let ran = crate::export::repro(&sandbox.path("out").join(id), "ort", "1.32.0").expect(0);
    assert!(ran.out.contains("the outputs are right"), "{}", ran.out);
}

#[test]
fn a_conv_that_is_no_longer_run_is_worse() {
    let finding = worst(&wrapped_ort(&["-DFAULT=NO_CONV"]));
    assert_eq!(["op", "verdict", "worse"].map(|key| text(&finding, key)), ["Conv", "unsupported", "worked before"]);
}

#[test]
fn garbage_inside_the_trigger_of_a_catalogued_bug_is_worse() {
    for trigger in [
        "Pool auto_pad=SAME dilations>1",
        "MaxPool infinity",
        "AveragePool QuantizeLinear count_include_pad>0 ceil_mode>0",
        "MaxPool Indices QuantizeLinear",
        "auto_pad=SAME strides>2^30",
        "ConvTranspose dilations>2^30",
        "Pool dilations>2^30",
    ] {
        let finding = worst(&wrapped_ort(&["-DFAULT=GARBAGE", &format!("-DTRIGGER={trigger:?}")]));
        assert!(finding["verdict"] == "wrong" && finding["worse"].is_string(), "{trigger}: {finding}");
    }
}

#[test]
fn a_fault_that_needs_a_real_size_or_a_program_s_way_of_running_is_worse() {
    for (fault, word) in [
        ("BIG_CONV", "filters >= 16"),
        ("LAST_IMAGE", "batch >= 8"),
        ("STALE", "a second run"),
        ("THREADED", "several threads"),
        ("OVERWRITE", "an input is overwritten"),
    ] {
        let sandbox = wrapped_ort(&[&format!("-DFAULT={fault}")]);
        let out = sandbox
            .convict("fuzz --cases 1000 --ops Conv --valid-only -b ort@./libonnxruntime.so --baseline ort")
            .expect(1)
            .out;
        let findings = sandbox.findings("reports/latest");
        let tells = |finding: &Value| finding["trigger"].to_string().contains(word) || finding["message"] == word;
        assert!(findings.iter().any(|one| one["worse"] == "worked before" && tells(one)), "{fault}: {out}");
    }
}

#[test]
fn run_sends_a_model_s_own_bytes() {
    let sandbox = wrapped_ort(&["-DFAULT=ON_TEXT", "-DTRIGGER=\"exporter\""]);
    for line in [
        "Conv x=1x1x2 w=1x1x1 b=1 fed=b before=Sub:D:first:input",
        "Graph x=Input(1x1x2:[1]) t=Tanh(x) y=GlobalMaxPool(t)",
    ] {
        let mut model = convict_core::onnx::model(&[&line.parse().unwrap()]);
        std::fs::write(sandbox.path("plain.onnx"), &model).unwrap();
        // A doc_string, which convict does not read.
        model.extend(b"\x32\x08exporter");
        std::fs::write(sandbox.path("own.onnx"), model).unwrap();
        sandbox.convict("run own.onnx -b ort@./libonnxruntime.so").expect(1);
        sandbox.convict("run plain.onnx -b ort@./libonnxruntime.so").expect(0);
    }
}

#[test]
fn a_build_that_dies_on_load_is_no_whole_run_in_any_report() {
    let sandbox = wrapped_ort(&["-DFAULT=ON_LOAD"]);
    fuzz(&sandbox).expect_error("SIGSEGV while loading");
    for report in ["summary.md", "junit.xml"] {
        assert!(sandbox.read(&format!("reports/latest/{report}")).contains("SIGSEGV while loading"), "{report}");
    }
}

#[test]
fn nor_is_a_run_that_a_signal_ends() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("fuzz --cases 200000000 -b ort", &[]);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("it finds something", || {
        sandbox.path("reports/latest/findings.json").exists() && !sandbox.findings("reports/latest").is_empty()
    });
    // SAFETY: it signals the child that this test started.
    unsafe { libc::kill(child.id() as i32, libc::SIGTERM) };
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    let reports = ["summary.md", "junit.xml"].map(|name| sandbox.read(&format!("reports/latest/{name}")));
    for text in reports.iter().chain([&String::from_utf8(output.stdout).unwrap()]) {
        assert!(text.contains("signal"), "{text}");
    }
}

#[test]
fn convict_s_own_kernels_do_not_stand_in_for_a_runtime() {
    let sandbox = Sandbox::new();
    sandbox.convict("generate --cases 1 --ops MaxPool --valid-only --to models").expect(0);
    for words in ["fuzz --cases 10", "run models", "scan models/000000/model.onnx"] {
        run(sandbox.command(words, &[]).env("CONVICT_HOME", sandbox.path("home")))
            .expect_error("no runtime is available");
    }
}

mod full {
    use super::*;

    #[test]
    fn a_hang_on_a_rare_conv_is_worse() {
        let sandbox = wrapped_ort(&["-DFAULT=HANG", "-DTRIGGER=\"Conv group>1 strides>1 dilations>1\""]);
        sandbox.convict("fuzz --cases 2500 --timeout 1s -b ort@./libonnxruntime.so --baseline ort").expect(1);
        let findings = sandbox.findings("reports/latest");
        assert!(findings.iter().any(|one| one["verdict"] == "hangs" && one["worse"] == "worked before"));
    }

    #[test]
    fn crashes_at_random_are_worse() {
        assert_eq!(worst(&wrapped_ort(&["-DFAULT=AT_RANDOM"]))["verdict"], "crashes");
    }
}

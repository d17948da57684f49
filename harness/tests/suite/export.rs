//! Exported scripts, run against the real Python packages.

use crate::campaign::REAL;
use crate::support::{ONNX, Output, Sandbox, has_trigger, python, python_of, python_with_torch, run, say, text};
use serde_json::Value;
use std::path::Path;
use std::process::Command;

pub fn repro(folder: &Path, backend: &str, version: &str) -> Output {
    run(&mut repro_command(folder, backend, version))
}

pub fn repro_command(folder: &Path, backend: &str, version: &str) -> Command {
    let mut command = python_for(backend, version);
    command.arg(folder.join("repro.py"));
    command
}

pub fn python_for(backend: &str, version: &str) -> Command {
    match backend.split(':').next().unwrap() {
        // Its script starts the emulator.
        _ if backend.contains("aarch64") => python(&[]),
        _ if backend.contains("webgpu") => {
            python(&[ONNX, &["--no-deps", &format!("onnxruntime=={version}"), "onnxruntime-ep-webgpu==0.4.0"]])
        }
        "opencv" => python(&[ONNX, &["--no-deps", &format!("opencv-python-headless=={version}")]]),
        "tract" => python(&[ONNX, &["--no-deps", &format!("tract=={version}")]]),
        "ort" => python(&[ONNX, &["--no-deps", &format!("onnxruntime=={version}")]]),
        "openvino" => python(&[ONNX, &["--no-deps", &format!("openvino=={version}")]]),
        "ncnn" | "onnxoptimizer" | "onnxslim" => python_of(backend),
        "torch" => python_with_torch(),
        "mnn" => python(&[ONNX, &["--no-deps", &format!("MNN=={version}")]]),
        other => panic!("no Python package for {other}"),
    }
}

/// The script's own loop is the witness: it has to fail on the values, not on an error of its own.
pub fn reproduces(folder: &Path, finding: &Value) {
    let (backend, version) = (text(finding, "backend"), text(finding, "version"));
    let folder = folder.join(text(finding, "id"));
    let ran = repro(&folder, backend, version);
    assert_ne!(ran.status, 0, "{} does not reproduce", folder.display());
    let ran = ran.expect(1);
    let own = finding["behaviour"].as_array().unwrap().iter().find(|own| own["backend"] == backend).unwrap();
    let sign = match text(finding, "verdict") {
        "crashes" => "killed by signal",
        _ if own["shape"].is_null() => "raises:",
        _ if finding["kind"] == "validation" => "no error",
        _ => "expected",
    };
    // An offset that wraps finds a guard region in a worker, and in Python may find nothing mapped at all.
    let witnessed = finding["behaviour"]
        .as_array()
        .unwrap()
        .iter()
        .any(|other| other["verdict"] == "agrees" && other["backend"] != "cuda-host");
    let wrapped = !finding["boundary"].is_null() && witnessed && ran.out.contains("killed by signal");
    // An invalid node that is let through reads past its buffers, and whether that faults depends on the heap.
    let strayed = finding["verdict"] == "accepts-invalid" && ran.out.contains("killed by signal");
    assert!(ran.out.contains(sign) || wrapped || strayed, "{}: {}", folder.display(), ran.out);
}

#[test]
fn a_script_passes_on_the_release_with_the_fix_and_says_when_it_cannot_run() {
    let sandbox = Sandbox::new();
    sandbox.convict("fuzz --cases 1500 --ops AveragePool -b ort@1.22.1 --known none").expect(1);
    let findings = sandbox.findings("reports/latest");
    let finding = findings
        .iter()
        // The quantised form is in the pinned release too.
        .filter(|f| f["worse"] == "worked before")
        .find(|f| f["verdict"] == "wrong" && has_trigger(f, "count_include_pad") && has_trigger(f, "ceil overhang"))
        .unwrap();
    sandbox.convict_with("export --to out", &[text(finding, "id")]).expect(0);
    let folder = sandbox.path("out").join(text(finding, "id"));
    repro(&folder, "ort", "1.22.1").expect(1);
    repro(&folder, "ort", "1.32.0").expect(0);
    let lacking = run(python(&[ONNX]).arg("-S").arg(folder.join("repro.py"))).expect(2);
    assert!(lacking.out.contains("pip install numpy onnx onnxruntime==1.22.1"), "{}", lacking.out);
}

#[test]
fn a_case_or_a_model_is_shrunk_and_exported_with_no_store() {
    let (sandbox, line) = (Sandbox::new(), "AveragePool x=2x3x9x9 kernel_shape=3,3 dilations=2,2 auto_pad=SAME_LOWER");
    assert_eq!(sandbox.convict_with("export -b ort", &[line]).expect(0).out, "repro/ort-wrong-8d121201\n");
    let report = sandbox.read("repro/ort-wrong-8d121201/report.md");
    assert!(
        report.contains("AveragePool opset=22 float32 x=1x1x") && report.contains("size of a real layer"),
        "{report}"
    );
    sandbox.convict("export repro/ort-wrong-8d121201/model.onnx -b ort --to again").expect(0);
    repro(&sandbox.path("again/ort-wrong-8d121201"), "ort", "1.32.0").expect(1);
    assert!(!sandbox.path("reports").exists());
}

#[test]
fn what_passes_here_gets_no_draft() {
    let (sandbox, line) = (Sandbox::new(), "MaxPool x=1x1x3 kernel_shape=2");
    sandbox.convict_with("export -b ort", &[line]).expect_error("does not fail here (ort: agrees)");
    sandbox.write(
        "convict-known.toml",
        format!("[[finding]]\nid = 'listed'\nbackend = 'ort'\nverdict = 'wrong'\ntrigger = []\ncase = '{line}'\n"),
    );
    sandbox.convict("export listed").expect_error("does not fail like that");
    assert!(!sandbox.path("repro").exists());
}

#[test]
fn an_artifact_cannot_choose_code_to_load() {
    let sandbox = Sandbox::new();
    sandbox.write("crash-1", "MaxPool x=1x1x3 kernel_shape=2\n# backend: python:module=mine\n");
    sandbox.convict("export crash-1").expect_error("if you trust that, add -b");
}

#[test]
fn a_script_holds_a_tie_to_its_two_values() {
    // The mean is 1.5, so 1 and 2 are fair. The runtime's result is replaced by each value in turn.
    let (sandbox, line) = (Sandbox::new(), "AveragePool uint8 x=1x1x2 kernel_shape=2 qx=1:0 qy=uint8:1:0 data=[1,2]");
    let behaviour = serde_json::json!({"backend": "ort", "version": "1.32.0", "verdict": "wrong", "message": "",
        "values": [], "indices": [], "differing": [0]});
    let finding = serde_json::json!({"id": "it", "backend": "ort", "version": "1.32.0", "op": "AveragePool", "verdict": "wrong",
        "kind": "value", "trigger": [], "case": line, "hits": 1, "status": "new", "behaviour": [behaviour]});
    export_stored(&sandbox, &finding);
    let status = |value: u8| {
        let replace = format!(
            "import numpy, onnxruntime, runpy, sys; sys.argv = ['out/it/repro.py', '--child']; \
             onnxruntime.InferenceSession.run = lambda *_: [numpy.full([1, 1, 1], {value}, numpy.uint8)]; \
             runpy.run_path(sys.argv[0], run_name='__main__')"
        );
        run(python_for("ort", "1.32.0").args(["-c", &replace]).current_dir(sandbox.path(""))).status != 0
    };
    assert_eq!([0, 1, 2, 3].map(status), [true, false, false, true]);
}

#[test]
fn bisect_names_the_release_with_the_fix() {
    let line = "AveragePool opset=13 x=1x1x3 kernel_shape=2 strides=2 ceil_mode=1 count_include_pad=1";
    let out = Sandbox::new().convict_with("bisect -b ort@1.18.1 -b ort@1.30.0", &[line]).expect(0).out;
    assert!(out.contains("fixed in 1.29.0") && out.contains("cannot load them: 1.18.1"), "{out}");
}

#[test]
fn a_script_runs_a_session_twice_also_before_a_second_model() {
    let (sandbox, line) = (Sandbox::new(), "MaxPool x=1x1x3 kernel_shape=2");
    let finding = serde_json::json!({"id": "it", "backend": "ort", "version": "1.32.0", "op": "MaxPool", "verdict": "crashes",
        "trigger": [], "case": format!("{line} rerun"), "then": line, "hits": 1, "status": "new"});
    export_stored(&sandbox, &finding);
    assert!(repro(&sandbox.path("out/it"), "ort", "1.32.0").expect(0).out.contains("the second model gives"));
}

/// Exports a finding that no run has made, into `out/it`.
pub fn export_made_up(sandbox: &Sandbox, backend: &str, version: &str, verdict: &str, line: &str) {
    let finding = serde_json::json!({"id": "it", "backend": backend, "version": version, "op": crate::support::case(line).op(),
        "verdict": verdict, "kind": "value", "trigger": [], "case": line, "hits": 1, "status": "new"});
    export_stored(sandbox, &finding);
}

fn export_stored(sandbox: &Sandbox, finding: &Value) {
    sandbox.write(
        "store/findings.json",
        serde_json::json!({"format": 1, "backends": [], "findings": [finding]}).to_string(),
    );
    sandbox.convict("export it --to out --reports store").expect(0);
}

mod full {
    use super::*;
    use crate::support::backend;
    use convict::finding::Entry;
    use convict::store::Known;
    use rayon::prelude::*;

    /// Whether the script of `entry` must fail. Where an invalid node's stray access faults depends on the heap.
    fn is_sure(entry: &Entry) -> bool {
        let is_plain = entry.case.as_ref().is_some_and(|case| case.plan().is_ok() && !case.is_large());
        is_plain && !entry.flaky && ["wrong", "crashes"].contains(&entry.verdict().name())
    }

    #[test]
    fn every_wrong_result_and_crash_of_the_catalogue_reproduces_without_convict() {
        let (sandbox, mut entries) = (Sandbox::new(), Known::catalogue().unwrap().entries);
        entries.retain(is_sure);
        for spec in ["ort", "openvino", "torch"] {
            let backend = backend(spec);
            let fails_here = |entry: &&Entry| {
                let observed = backend.executor().run_one(&entry.repro().unwrap(), convict::run::RunSettings::FRESH);
                observed.unwrap().judgement.verdict == entry.verdict()
            };
            let own = entries.iter().filter(|entry| entry.backend == spec).filter(fails_here);
            let fed: Vec<&str> = own.flat_map(|entry| ["--first", &entry.id]).collect();
            sandbox
                .convict_with(&format!("fuzz --cases 1 --ops GlobalMaxPool --timeout 60s -b {spec}"), &fed)
                .expect(0);
        }
        sandbox.convict("export --all --to out").expect(0);
        let (mut findings, out) = (sandbox.findings("reports/latest"), sandbox.path("out"));
        findings.retain(|finding| entries.iter().any(|entry| finding["id"] == entry.id));
        assert!(findings.len() >= 40, "{}", findings.len());
        let fails = |finding: &&Value| std::panic::catch_unwind(|| reproduces(&out, finding)).is_err();
        assert_eq!(findings.par_iter().filter(fails).map(|finding| text(finding, "id")).collect::<Vec<_>>(), [""; 0]);
    }

    /// A script waits two minutes for a hang. A crash that needs a damaged heap or an invalid node needs that heap too.
    fn is_steady(finding: &Value) -> bool {
        let needs_its_heap = !finding["then"].is_null() || crate::support::case(text(finding, "case")).plan().is_err();
        let by_chance = finding["flaky"] == true || finding["verdict"] == "crashes" && needs_its_heap;
        finding["verdict"] != "hangs" && !by_chance
    }

    #[test]
    fn each_verdict_of_a_run_reproduces_and_findings_come_with_a_report_and_a_backend_test() {
        REAL.convict("export --all --to out").expect(0);
        let mut seen = std::collections::HashSet::new();
        for finding in REAL.findings("reports/latest").iter().filter(|finding| finding["backend"] != "cuda-host") {
            let (id, verdict) = (text(finding, "id"), text(finding, "verdict"));
            if is_steady(finding) && seen.insert((finding["backend"].to_string(), verdict.to_owned())) {
                reproduces(&REAL.path("out"), finding);
            }
            let report = REAL.read(&format!("out/{id}/report.md"));
            assert!(
                report.contains("Drafted by a tool")
                    && report.contains(text(finding, "version"))
                    && report.contains(text(finding, "case"))
            );
            assert_eq!(report.starts_with("# Question"), verdict == "ambiguous");
            if verdict == "wrong" && REAL.path(&format!("out/{id}/test_data_set_0/output_0.pb")).exists() {
                let lines = REAL.convict_with("run --json -b cuda-host", &[&format!("out/{id}")]).expect(0).json();
                assert_eq!(lines[1]["verdict"], "agrees");
            }
        }
        assert!(seen.len() >= 10, "{seen:?}");
    }

    #[test]
    fn a_script_for_a_gpu_says_that_it_cannot_run_without_one() {
        let sandbox = Sandbox::new();
        if sandbox.convict("backends -b cuda").status == 0 {
            return say("the scripts of a machine with no GPU, because there is one");
        }
        for (backend, version, verdict, line) in [
            ("ort:device=cuda", "1.32.0", "wrong", "MaxPool x=1x1x3 kernel_shape=2"),
            ("torch:device=cuda", "2.15.0", "crashes", "Conv x=1x1x3 w=1x1x2 strides=0"),
        ] {
            export_made_up(&sandbox, backend, version, verdict, line);
            assert!(repro(&sandbox.path("out/it"), backend, version).expect(2).out.contains("cannot run"));
            let extras = sandbox.read("out/it/report.md").contains("'onnxruntime-gpu[cuda,cudnn]'==");
            assert_eq!(extras, backend.starts_with("ort"));
        }
    }
}

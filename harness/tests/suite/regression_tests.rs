//! The regression tests in exports, and the lines that open a report.

use crate::campaign::REAL;
use crate::export::python_for;
use crate::support::{ONNX, Sandbox, python, run, script, text};

#[test]
fn every_wrong_result_of_the_three_runtimes_has_its_test_and_a_plain_title() {
    REAL.convict("export --all --to tests").expect(0);
    let mut graphs = Vec::new();
    for finding in REAL.findings("reports/latest").iter().filter(|finding| finding["verdict"] == "wrong") {
        let (id, backend) = (text(finding, "id"), text(finding, "backend"));
        let (file, form) = match backend {
            "openvino" => ("cpp", "OPENVINO_TEST(${BACKEND_NAME}, onnx_model_"),
            "torch" => ("py", "(NNTestCase):"),
            _ => ("cc", "\nTEST("),
        };
        // The C++ frames run a model once, on one thread, so only the script can show such a finding.
        let needs_a_script = text(finding, "case").split(' ').any(|word| ["rerun", "threads"].contains(&word));
        if needs_a_script && backend != "torch" {
            let exists = |name: &str| REAL.path(&format!("tests/{id}/{name}")).exists();
            assert!(exists("repro.py") && !exists(&format!("regression_test.{file}")), "{id}");
            continue;
        }
        assert!(REAL.read(&format!("tests/{id}/regression_test.{file}")).contains(form), "{id}");
        let report = REAL.read(&format!("tests/{id}/report.md"));
        assert!(!report.lines().next().unwrap().contains(['\\', '&', '<', '>', '*']), "{report}");
        graphs.extend((backend == "openvino").then(|| REAL.path("tests").join(id)));
    }
    assert!(graphs.len() > 5);
    run(python(&[ONNX]).arg(script("same_prototxt.py")).args(graphs)).expect(0);
}

fn snippet(report: &str) -> &str {
    report.split("```python\n").nth(1).unwrap().split("```").next().unwrap()
}

#[test]
fn the_snippets_of_each_runtime_s_worst_causes_fail_as_they_stand() {
    let sandbox = Sandbox::new();
    for (backend, version, count) in [("openvino", "2026.5.1", 10), ("ort", "1.32.0", 5)] {
        let shown = sandbox.convict(&format!("show --known-list -b {backend}")).expect(0).out;
        let ids = shown.lines().filter_map(|line| Some(line.trim().split_once(": known")?.0)).take(count);
        // Another CPU has other kernels, and what passes there gets no draft.
        let ids = Vec::from_iter(ids.filter(|id| sandbox.convict_with("export", &[id]).status == 0));
        assert!(ids.len() * 2 > count, "{ids:?}");
        for id in ids {
            let report = sandbox.read(&format!("repro/{id}/report.md"));
            let ran = run(python_for(backend, version).args(["-c", snippet(&report)]));
            let is_refused = id.contains("refuses") && ran.err.contains("onnxruntime.capi");
            assert!(ran.err.contains("AssertionError") || ran.status == -1 || is_refused, "{id}: {}", ran.err);
        }
    }
}

#[test]
fn a_report_opens_with_a_few_lines_that_show_the_difference() {
    let sandbox = Sandbox::new();
    for (id, backend, version, got, expected) in [
        ("ort-wrong-8d121201", "ort", "1.32.0", "got      [1, 1, 2]", "expected [1, 1, 3]"),
        ("openvino-wrong-2c6088f5", "openvino", "2026.5.1", "got      [1, 1, 2]", "expected [1, 1, 1] [1]"),
    ] {
        sandbox.convict_with("export --to out", &[id]).expect(0);
        let report = sandbox.read(&format!("out/{id}/report.md"));
        let lines = snippet(&report);
        assert!(lines.lines().filter(|line| !line.is_empty()).count() <= 22, "{lines}");
        let out = run(python_for(backend, version).args(["-c", lines])).expect(1).out;
        assert!(out.contains(got) && out.contains(expected), "{out}");
    }
}

mod full {
    use super::*;
    use crate::support::with;

    #[test]
    fn the_python_tests_run_and_fail_on_their_assertions() {
        let sandbox = Sandbox::new();
        sandbox.convict("export torch-wrong-2c3c2dbf opencv-wrong-4ae37d4a --to out").expect(0);
        let test_of = |id: &str| sandbox.path("out").join(id).join("regression_test.py");
        // Under CI, PyTorch's runner wants more packages, for reports of its own.
        let mut torch = with(python_for("torch", ""), &["expecttest"]);
        let ran = run(torch.env_remove("CI").arg(test_of("torch-wrong-2c3c2dbf"))).expect(1);
        assert!(ran.err.contains("AssertionError") && ran.err.contains("Ran 1 test"), "{}", ran.err);
        let version = "opencv".parse::<convict_backends::Spec>().unwrap().runtime.package.unwrap().pinned;
        let mut pytest = with(python_for("opencv", version), &["pytest"]);
        let ran =
            run(pytest.args(["-m", "pytest"]).arg(test_of("opencv-wrong-4ae37d4a")).current_dir(sandbox.path("")))
                .expect(1);
        assert!(ran.out.contains("AssertionError") && ran.out.contains("1 failed"), "{}", ran.out);
    }
}

//! Backends behind the `onnx.backend` interface.

use crate::export::reproduces;
use crate::support::{
    ONNX, Sandbox, checkout, eventually, has_trigger, marked_processes, python, run, text, with_packages,
};

#[test]
fn the_manual_s_example_and_a_runtime_s_own_module_keep_the_contract() {
    let (sandbox, page) = (Sandbox::new(), std::fs::read_to_string(checkout("docs/python.md")).unwrap());
    sandbox.write("my_backend.py", page.split("```python\n").nth(1).unwrap().split("```").next().unwrap());
    let cases = [
        "Conv x=1x2x5 w=3x2x2 b=3 fed=w before=Pad:1,0 after=Relu data=ints:1",
        "MaxPool x=1x1x3 kernel_shape=2 dilations=2 auto_pad=SAME_UPPER indices",
        "MaxUnpool x=1x2x3 kernel_shape=2 strides=2",
        "MaxPool x=1x1x3 kernel_shape=2 strides=0",
    ];
    for module in ["my_backend", "onnxruntime.backend"] {
        let lines = run(&mut with_packages(&sandbox, &format!("run --json -b python:module={module}"), &cases))
            .expect(1)
            .json();
        assert_eq!(
            lines.iter().map(|line| text(line, "verdict")).collect::<Vec<_>>(),
            ["agrees", "wrong", "agrees", "agrees"]
        );
        assert_eq!(lines[0]["backend"], format!("python:module={module}"));
    }
}

#[test]
fn a_crash_a_hang_and_a_missing_module_are_each_told() {
    let sandbox = Sandbox::new();
    let source = "import os, time\ndef prepare(model, device):\n    print('noise')\n    \
                  os.abort() if model.graph.node[0].op_type == 'MaxPool' else time.sleep(600)\n";
    sandbox.write("bad.py", source);
    let cases = ["MaxPool x=1x1x2 kernel_shape=1", "GlobalMaxPool x=1x1x2"];
    let lines =
        run(&mut with_packages(&sandbox, "run --json --timeout 3s -b python:module=bad", &cases)).expect(1).json();
    assert_eq!([text(&lines[0], "message"), text(&lines[1], "verdict")], ["SIGABRT", "hangs"]);
    eventually("no worker is left", || marked_processes(&sandbox.path("")) == 0);
    for (spec, cause) in [
        ("python:module=absent", "No module named 'absent'"),
        ("python:module=json", "no `prepare`"),
        ("python", "needs a module"),
        ("python:module=a;b", "not the name of a Python module"),
        ("python@/no/python:module=json", "cannot start the interpreter"),
        ("mnn:device=cuda", "does not support CUDA"),
    ] {
        run(&mut with_packages(&sandbox, "run -b", &[spec, cases[0]])).expect_error(cause);
    }
}

#[test]
fn a_module_s_quirks_do_not_change_the_verdict() {
    let sandbox = Sandbox::new();
    let source = r#"
import os, time
import numpy as np
class NotImplemented(Exception): pass
def is_compatible(model): return True
class prepare:
    inferred_shape = np.array([1, 1, 1])
    def __init__(self, model, device): self.op = model.graph.node[0].op_type
    def run(self, inputs):
        if self.op == "LpPool": raise NotImplemented("no kernel")
        if self.op == "AveragePool": raise ValueError("\x1b[31mcaf\udce9\x1b[m")
        if self.op == "MaxPool": os.abort() if os.fork() else time.sleep(600)
        return inputs
"#;
    sandbox.write("odd.py", source);
    let cases = ["GlobalMaxPool", "LpPool kernel_shape=1", "AveragePool kernel_shape=1", "MaxPool kernel_shape=1"];
    let cases = cases.map(|case| format!("{case} x=1x1x1"));
    let cases: Vec<&str> = cases.iter().map(String::as_str).collect();
    let lines = run(&mut with_packages(&sandbox, "run --json -b python:module=odd", &cases)).expect(1).json();
    let verdicts: Vec<_> = lines.iter().map(|line| text(line, "verdict")).collect();
    assert_eq!(verdicts, ["agrees", "unsupported", "refuses-valid", "crashes"]);
    assert_eq!(lines[2]["message"], "ValueError: caf?");

    let flags = "fuzz --cases 1 --ops GlobalMaxPool -b python:module=odd --first";
    run(&mut with_packages(&sandbox, flags, &cases[2..3])).expect(1);
    let findings = sandbox.findings("reports/latest");
    let id = text(findings.iter().find(|finding| finding["op"] == "AveragePool").unwrap(), "id");
    sandbox.convict_with("export --to out", &[id]).expect(0);
    let script = format!("out/{id}/repro.py");
    assert!(sandbox.read(&script).contains("Seen on python:module=odd local"));
    let mut interpreter = python(&[ONNX]);
    interpreter.current_dir(sandbox.path("")).env("PYTHONIOENCODING", "utf-8:replace");
    assert!(run(interpreter.arg(script)).expect(1).out.contains("raises:"));
}

#[test]
fn an_onnx_with_no_bfloat16_accuses_nobody() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "same.py",
        "class prepare:\n    def __init__(self, *_): pass\n    def run(self, inputs): return inputs\n",
    );
    let cases = ["bfloat16", "float32"].map(|dtype| format!("MaxPool {dtype} x=1x1x3 kernel_shape=1"));
    let (old, mut command) =
        (python(&[&["numpy", "onnx==1.18.0"]]), sandbox.command("run --json -b python:module=same", &[]));
    let lines =
        run(command.args(cases).envs(old.get_envs().filter_map(|(key, value)| Some((key, value?))))).expect(0).json();
    assert_eq!([text(&lines[0], "verdict"), text(&lines[1], "verdict")], ["unsupported", "agrees"]);
}

#[test]
fn mnn_s_dilated_max_pool_is_found_blind_and_reproduces() {
    let sandbox = Sandbox::new();
    sandbox.convict("fuzz --cases 150 --ops MaxPool -b mnn --timeout 60s").expect(0);
    let findings = sandbox.findings("reports/latest");
    let finding = findings.iter().find(|f| f["verdict"] == "wrong" && has_trigger(f, "dilated axis")).unwrap();
    sandbox.convict_with("export --to out", &[text(finding, "id")]).expect(0);
    reproduces(&sandbox.path("out"), finding);
}

#[test]
fn onnx2torch_is_the_third_to_refuse_a_pad_as_wide_as_the_kernel() {
    let cases =
        ["MaxPool opset=13 x=1x1x8x8 kernel_shape=3,3 pads=3,3,3,3", "Conv opset=13 x=1x2x4x4 w=2x2x3x3 data=ints:1"];
    let lines = Sandbox::new().convict_with("run --json --timeout 60s -b onnx2torch", &cases).expect(1).json();
    assert!(lines[0]["verdict"] == "ambiguous" && text(&lines[0], "message").starts_with("refuses"));
    assert_eq!(lines[1]["verdict"], "agrees");
}

#[test]
fn onnx_s_shape_inference_is_judged_beside_its_reference() {
    let cases =
        ["ConvTranspose x=1x1x1 w=1x1x2 strides=2 auto_pad=SAME_UPPER output_padding=1", "GlobalMaxPool x=1x2x3x3"];
    let lines = Sandbox::new().convict_with("run --json --timeout 60s -b onnx-reference", &cases).expect(1).json();
    assert_eq!(
        [text(&lines[0], "message"), text(&lines[1], "verdict")],
        ["shape 1x1x3, expected 1x1x2, by shape inference", "agrees"]
    );
}

#[test]
fn a_tiny_case_that_fails_to_allocate_is_refused_and_not_excused() {
    let sandbox = Sandbox::new();
    sandbox.write("greedy.py", "def prepare(model, device):\n    raise MemoryError('std::bad_alloc')\n");
    let cases = ["MaxPool x=1x1x2 kernel_shape=2", "MaxPool x=1x1x2000x2000 kernel_shape=1,1"];
    let lines = run(&mut with_packages(&sandbox, "run --json -b python:module=greedy", &cases)).expect(1).json();
    assert_eq!(lines.iter().map(|line| text(line, "verdict")).collect::<Vec<_>>(), ["refuses-valid", "unsupported"]);
}

#[test]
fn the_checker_s_demand_for_a_rank_accuses_nobody() {
    let cases = ["MaxPool x=1x1x2 kernel_shape=2 dynamic=rank", "MaxPool x=1x1x2 kernel_shape=2"];
    let lines = Sandbox::new().convict_with("run --json --timeout 60s -b onnx-reference", &cases).expect(0).json();
    assert_eq!(lines[0]["verdict"], "unsupported");
}

#[test]
fn mnn_s_wrong_crop_is_not_shrunk_into_its_wrong_shape() {
    let sandbox = Sandbox::new();
    let line = "ConvTranspose opset=13 x=1x1x2x2 w=1x1x3x3 kernel_shape=3,3 strides=2,2 output_shape=4,4";
    sandbox.convict_with("fuzz --cases 1 --ops GlobalMaxPool -b mnn --timeout 60s --first", &[line]).expect(0);
    let findings = sandbox.findings("reports/latest");
    let own = findings.iter().find(|f| f["kind"] == "value" && text(f, "case").contains("output_shape=")).unwrap();
    assert!(has_trigger(own, "output_shape") && findings.iter().any(|other| other["kind"] == "shape"), "{findings:#?}");
}

//! Graph rewriters and ncnn.

use crate::contract::holds_for;
use crate::export::reproduces;
use crate::support::{Sandbox, run, text, with_packages};
use convict::store::Known;

#[test]
fn they_keep_the_contract() {
    // A rewriter takes only the two graphs, and ncnn only single float32 nodes.
    for (spec, declined) in [("onnxoptimizer", 23), ("onnxslim", 23), ("onnxsim", 23), ("ncnn", 15)] {
        holds_for(spec, declined);
    }
}

#[test]
fn their_catalogued_bugs_are_known_and_reproduce() {
    let catalogue = Known::catalogue().unwrap();
    for backend in ["ncnn", "onnxoptimizer", "onnxslim"] {
        let (sandbox, entries) = (Sandbox::new(), catalogue.entries.iter());
        let ids =
            Vec::from_iter(entries.filter(|own| own.backend == backend && !own.note.is_empty()).map(|own| &*own.id));
        let first = Vec::from_iter(ids.iter().flat_map(|id| ["--first", id]));
        sandbox.convict_with(&format!("fuzz --cases 1 --timeout 60s -b {backend}"), &first).expect(0);
        sandbox.convict("export --all --to out").expect(0);
        let findings = sandbox.findings("reports/latest");
        for id in &ids {
            reproduces(&sandbox.path("out"), findings.iter().find(|own| own["id"] == *id).expect(id));
        }
        assert!(ids.len() >= 3);
    }
}

#[test]
fn the_mapping_to_ncnn_is_right_on_every_kind_of_layer() {
    let sandbox = Sandbox::new();
    sandbox.convict("fuzz --cases 1500 --tier small --timeout 60s -b ncnn").expect(0);
    let tally = &sandbox.store("reports/latest")["runs"][0]["backends"][0];
    for op in ["Conv", "ConvTranspose", "MaxPool", "AveragePool"] {
        let agreeing = |feature: &str| tally["features"][op][feature]["agrees"].as_u64().unwrap_or(0);
        assert!(["3 axes", "uneven pads", "stride > 1"].iter().all(|feature| agreeing(feature) > 0), "{op}");
    }
    assert!(tally["verdicts"]["agrees"].as_u64() > Some(1350), "{}", tally["verdicts"]);
}

#[test]
fn only_what_a_rewrite_changes_is_its_fault() {
    let (sandbox, source) = (
        Sandbox::new(),
        r#"
import os
def same(model): return model
def no_relu(model):
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Relu", "Identity")
def pinned(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
def fatal(model): os.abort()
def baked(model):
    import numpy, onnx
    last, name = model.graph.node[-1], model.graph.output[0].name
    last.output[0] = "before"
    model.graph.initializer.append(onnx.numpy_helper.from_array(numpy.array([3, 0, 0]), "shape"))
    model.graph.node.append(onnx.helper.make_node("Reshape", ["before", "shape"], [name]))
"#,
    );
    sandbox.write("mine.py", source);
    // ONNX Runtime gets the second wrong by itself.
    let cases = [
        "MaxPool x=1x1x3 kernel_shape=2 after=Relu dynamic=batch data=negative",
        "MaxPool x=1x1x3 kernel_shape=2 dilations=2 auto_pad=SAME_UPPER after=Relu",
        "MaxPool x=1x1x3 kernel_shape=2",
    ];
    for (name, verdict) in [
        ("same", "agrees"),
        ("no_relu", "wrong"),
        ("pinned", "refuses-valid"),
        ("baked", "refuses-valid"),
        ("fatal", "crashes"),
    ] {
        let words = format!("run --json --timeout 60s -b rewriter:function=mine.{name}");
        let lines = run(&mut with_packages(&sandbox, &words, &cases)).json();
        assert_eq!(
            Vec::from_iter(lines.iter().map(|own| text(own, "verdict"))),
            [verdict, "unsupported", "unsupported"]
        );
    }
    run(&mut with_packages(&sandbox, "fuzz --cases 200 --timeout 60s -b rewriter:function=mine.same", &[])).expect(0);
    assert!(sandbox.store("reports/latest")["backends"][0]["verdicts"]["agrees"].as_u64() > Some(120));
    let folder =
        run(&mut with_packages(&sandbox, "export -b rewriter:function=mine.no_relu", &cases[..1])).expect(0).out;
    let report = sandbox.read(&format!("{}/report.md", folder.trim()));
    assert!(report.contains("**Before the rewrite:** MaxPool(") && report.contains("; Identity()"), "{report}");
}

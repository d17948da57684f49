//! `convict scan`, on models that ONNX's own package wrote.

use crate::support::{ONNX, Sandbox, python, run, script, text};
use serde_json::{Value, json};
use std::sync::LazyLock;

static MODELS: LazyLock<Sandbox> = LazyLock::new(|| {
    let sandbox = Sandbox::new();
    run(python(&[ONNX]).arg(script("scan_models.py")).current_dir(sandbox.path(""))).expect(0);
    sandbox
});

fn line<'a>(lines: &'a [Value], node: &str) -> &'a Value {
    lines.iter().find(|line| line["nodes"][0] == node).unwrap_or_else(|| panic!("{node} is not listed in {lines:#?}"))
}

#[test]
fn the_founding_layer_is_flagged_only_at_a_size_that_overflows_even_without_its_weights() {
    std::fs::remove_file(MODELS.path("founding.data")).unwrap();
    let overflows = |shape: &str| {
        let lines = MODELS.convict_with("scan founding.onnx --json -b cuda-host --shape", &[shape]).expect(0).json();
        assert!(lines.iter().all(|line| line["verdict"] == "agrees") && line(&lines, "stem")["overflows"] == json!([]));
        line(&lines, "head/9x9")["overflows"].clone()
    };
    assert_eq!(overflows("image=1x3x1280x1920"), json!(["im2col matrix >= 2^31 elements (3185049600)"]));
    assert_eq!(overflows("image=1×3×1280×1280"), json!([]));
}

#[test]
fn every_node_is_listed_once_with_its_verdict_or_its_reason() {
    let lines = MODELS.convict("scan mixed.onnx --json -b ort --shape batch=2").expect(1).json();
    assert_eq!((lines.len(), &line(&lines, "twin1")["nodes"]), (7, &json!(["twin1", "twin2"])));
    let same = line(&lines, "same");
    assert!(same["verdict"] == "wrong" && text(same, "known").starts_with("ort-wrong-"), "{same}");
    for (node, shape) in [("up", "x=6x2x14x14 "), ("after-declared", "x=2x5x4x4 ")] {
        assert!(line(&lines, node)["verdict"] == "agrees" && text(line(&lines, node), "case").contains(shape));
    }
    for (node, why) in
        [("after-undeclared", "Mystery `undeclared`"), ("hidden", "If `choice`"), ("foreign", "no oracle")]
    {
        assert!(line(&lines, node)["verdict"] == "unsupported" && text(line(&lines, node), "message").contains(why));
    }
    let shown = MODELS.convict("scan mixed.onnx -b ort --shape image=2x3x8x8").expect(1).out;
    assert!(shown.contains("twin1, twin2") && shown.contains("[known: ort-wrong-") && shown.contains("not checked"));
}

#[test]
fn an_old_opset_is_followed_and_a_missing_shape_is_asked_for() {
    assert!(text(&MODELS.convict("scan old.onnx --json -b ort").expect(0).json()[0], "case").contains("x=1x1x10x10 "));
    MODELS.convict("scan mixed.onnx -b ort").expect_error("`image` is batch x 3 x 8 x 8");
    MODELS.convict("scan mixed.onnx -b ort --shape picture=1x3x8x8").expect_error("it has image");
    MODELS.convict("scan mixed.onnx -b ort --shape image=1x3").expect_error("has 4 axes");
}

//! `convict scan`, on models that ONNX's own package wrote.

use crate::support::{ONNX, Sandbox, python, run, script, shared, text};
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
fn an_old_opset_is_followed_and_an_open_dimension_gets_a_stated_default() {
    assert!(text(&MODELS.convict("scan old.onnx --json -b ort").expect(0).json()[0], "case").contains("x=1x1x10x10 "));
    assert!(MODELS.convict("scan mixed.onnx -b ort").expect(1).out.starts_with("By default: batch=1."));
    MODELS.convict("scan mixed.onnx -b ort --shape picture=1x3x8x8").expect_error("it has image");
    MODELS.convict("scan mixed.onnx -b ort --shape image=1x3").expect_error("has 4 axes");
}

#[test]
fn the_last_line_counts_what_was_not_checked_and_strict_fails_on_that() {
    let ran = MODELS.convict("scan mixed.onnx -b ort --strict");
    let last = ran.out.lines().last().unwrap();
    assert!(last.starts_with("5 of 9 nodes checked: 1 affected. Not checked: 2 because "), "{last}");
    ran.expect_error("not every node was checked");
    MODELS.convict("scan old.onnx -b ort --strict").expect(0);
}

#[test]
fn a_node_is_judged_with_the_neighbour_that_is_fused_into_it() {
    let lines = MODELS.convict("scan fused.onnx --json -b openvino").expect(1).json();
    assert_eq!(text(&lines[0], "message"), "shape 1x2x14x14, expected 1x2x16x16");
}

#[test]
fn a_range_names_the_sizes_that_fail() {
    let lines = MODELS.convict("scan open.onnx --json -b openvino --shape h=31..34 --shape w=33").expect(1).json();
    assert_eq!(lines[0]["sizes"], json!({"wrong": ["h=32", "h=34"], "agrees": ["h=31", "h=33"]}));
}

#[test]
fn a_size_that_depends_on_data_comes_from_a_run_and_a_cast_gives_the_type() {
    let lines = MODELS.convict("scan by-data.onnx --json -b ort --strict").expect(0).json();
    assert!(text(&lines[0], "case").contains("float16 x=1x4x15 "), "{lines:?}");
}

#[test]
fn a_quantised_node_is_judged_with_its_real_scale_and_zero_point() {
    let lines = MODELS.convict("scan qdq.onnx --json -b openvino").expect(1).json();
    assert!(lines[0]["verdict"] == "wrong" && text(&lines[0], "case").contains("qx=0.037:101"), "{lines:?}");
}

#[test]
fn a_fixed_model_scans_clean_and_gives_the_right_outputs() {
    let original = std::fs::read(MODELS.path("three.onnx")).unwrap();
    let lines = MODELS.convict("scan three.onnx --json --fix fixed.onnx").expect(1).json();
    for (node, backend, way) in [
        ("same", "ort", "explicit pads=2,2,2,2"),
        ("mean", "openvino", "a Pad of its own"),
        ("last", "openvino", "explicit pads=1,1,0,0"),
    ] {
        let own = lines.iter().find(|line| line["nodes"][0] == node && line["backend"] == backend).unwrap();
        assert!(own["workarounds"].to_string().contains(way), "{own}");
    }
    let again = MODELS.convict("scan fixed.onnx --json --strict").expect(0).json();
    assert!(again.iter().all(|line| line["verdict"] == "agrees" || line["verdict"] == "unsupported"), "{again:?}");
    let mut compare = python(&[ONNX, &["--no-deps", "onnxruntime==1.32.0"], &["--no-deps", "openvino==2026.5.1"]]);
    run(compare.arg(script("same_outputs.py")).args(["three.onnx", "fixed.onnx"].map(|name| MODELS.path(name))))
        .expect(0);
    MODELS.convict("scan three.onnx --fix ./three.onnx").expect_error("never writes to the model itself");
    assert_eq!(std::fs::read(MODELS.path("three.onnx")).unwrap(), original);
}

#[test]
fn files_are_read_as_they_come_or_named_for_what_they_are() {
    let sandbox = Sandbox::new();
    for (name, blob) in [("external.onnx", "1f"), ("weights.data", "2e")] {
        sandbox.write(&format!("blobs/{blob}"), std::fs::read(MODELS.path(name)).unwrap());
        std::fs::create_dir_all(sandbox.path("snapshot")).unwrap();
        std::os::unix::fs::symlink(format!("../blobs/{blob}"), sandbox.path("snapshot").join(name)).unwrap();
    }
    sandbox.write("alone.onnx", std::fs::read(MODELS.path("external.onnx")).unwrap());
    sandbox.write("pointer.onnx", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n");
    sandbox.write("text.onnxtxt", "<ir_version: 8> g (float[1] x) => (float[1] y) { y = Relu(x) }");
    sandbox.write("flat.ort", b"\x14\0\0\0ORTM\0\0");
    for command in ["run -b ort", "scan -b ort"] {
        MODELS.convict_with(command, &["exported.onnx"]).expect(0);
        sandbox.convict_with(command, &["snapshot/external.onnx"]).expect(0);
        for (file, cause) in [("pointer.onnx", "Git LFS"), ("text.onnxtxt", "as text"), ("flat.ort", ".ort format")] {
            sandbox.convict_with(command, &[file]).expect_error(cause);
        }
    }
    sandbox.convict("run -b ort alone.onnx").expect_error("no file `weights.data`");
    sandbox.convict("scan -b ort alone.onnx").expect(0);
    assert!(MODELS.convict("run -b ort three.onnx").expect(2).out.contains("use `convict scan`"));
}

#[test]
fn the_shared_models_that_a_backend_gets_wrong_are_affected() {
    let Some(cases) = shared("cases") else { return };
    for (name, backend) in [
        ("ort-pool-same-ignores-dilation", "ort"),
        ("ort-qdq-avg-dilations", "ort"),
        ("ort-pad-max-fusion", "ort@1.22.1"),
        ("ort-qdq-conv-bias-scale", "ort@1.26.0"),
        ("ov-conv-sum-dynamic-broadcast", "openvino"),
        ("ov-mul-conv-channel-broadcast", "openvino"),
        ("ov-qlinearconv-per-channel", "openvino"),
        ("ov-relu-conv1x1-stride-pads", "openvino"),
        ("pt-max-dilated-pad-refused", "torch"),
    ] {
        MODELS.convict_with("scan --known none -b", &[backend, &format!("{cases}/{name}/model.onnx")]).expect(1);
    }
}

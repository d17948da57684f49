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
        let lines = MODELS.convict_with("scan founding.onnx --json -b ort --shape", &[shape]).expect(0).json();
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
    for (node, shape) in [("up", "x=6x2x14x14 "), ("after-declared", "x=2x5x4x4 "), ("hidden", "x=2x3x8x8 ")] {
        assert!(line(&lines, node)["verdict"] == "agrees" && text(line(&lines, node), "case").contains(shape));
    }
    for (node, why) in [("after-undeclared", "Mystery `undeclared`"), ("foreign", "no oracle")] {
        assert!(line(&lines, node)["verdict"] == "unsupported" && text(line(&lines, node), "message").contains(why));
    }
    let shown = MODELS.convict("scan mixed.onnx -b ort --shape image=2x3x8x8").expect(1).out;
    assert!(shown.contains("twin1, twin2") && shown.contains("known    ort-wrong-") && shown.contains("not checked"));
}

#[test]
fn an_old_opset_is_followed_and_an_open_dimension_gets_a_stated_default() {
    assert!(text(&MODELS.convict("scan old.onnx --json -b ort").expect(0).json()[0], "case").contains("x=1x1x10x10 "));
    assert!(MODELS.convict("scan mixed.onnx -b ort").expect(1).out.starts_with("By default: batch=1."));
    MODELS.convict("scan mixed.onnx -b ort --shape picture=1x3x8x8").expect_error("it has image");
    MODELS.convict("scan mixed.onnx -b ort --shape image=1x3").expect_error("has 4 axes");
}

#[test]
fn a_node_that_was_not_checked_is_counted_and_is_no_all_clear_without_partial() {
    let ran = MODELS.convict("scan mixed.onnx -b openvino");
    let last = ran.out.lines().last().unwrap();
    assert!(last.starts_with("7 of 9 nodes checked: 0 affected. Not checked: 1 because "), "{last}");
    ran.expect_error("not every node was checked");
    MODELS.convict("scan mixed.onnx -b openvino --partial").expect(0);
    MODELS.convict("scan mixed.onnx -b ort --strict").expect_error("not every node was checked");
    MODELS.convict("scan old.onnx -b cuda-host --partial").expect_error("no node was judged");
}

#[test]
fn strict_fails_on_an_ambiguous_node() {
    assert!(MODELS.convict("scan unclear.onnx -b openvino").expect(0).out.contains("0 affected, 1 ambiguous"));
    MODELS.convict("scan unclear.onnx -b openvino --strict").expect(1);
    MODELS.convict("scan unclear.onnx -b ort --strict").expect(0);
}

#[test]
fn a_fault_in_a_deep_model_is_cut_down_and_exported_with_a_word_on_its_weights() {
    let lines = MODELS.convict("scan deep.onnx --json -b openvino --export deep").expect(1).json();
    assert_eq!(line(&lines, "conv5")["cause"]["guilty"], json!(["mul", "conv5"]));
    assert_eq!(lines.iter().filter(|line| line["verdict"] != "agrees").count(), 1, "{lines:#?}");
    assert!(text(&line(&lines, "conv5")["cause"], "effect").ends_with('%'));
    assert!(MODELS.read("deep/cause-1/report.md").contains("It contains that model's own weights"));
    let again = MODELS.convict("scan deep/cause-1/model.onnx -b openvino").expect(1).out;
    assert!(again.contains("1 of 1 node checked: 1 affected"), "{again}");
    MODELS.convict("run deep/cause-1/model.onnx -b ort").expect(0);
    MODELS.convict("scan deep.onnx -b openvino --export deep").expect_error("cannot write deep/cause-1");
}

#[test]
fn a_guilty_node_that_the_oracle_lacks_is_named_and_the_runtimes_are_said_to_differ() {
    let lines = MODELS.convict("scan no-oracle.onnx --json -b openvino").expect(1).json();
    assert_eq!((&lines[0]["verdict"], &lines[1]["verdict"]), (&json!("agrees"), &json!("differs")));
    assert_eq!((&lines[1]["nodes"], &lines[1]["cause"]["guilty"]), (&json!([]), &json!(["resize"])));
}

#[test]
fn a_node_in_a_body_or_a_function_is_judged_and_is_the_only_cause() {
    for name in ["in-if.onnx", "in-loop.onnx", "in-scan.onnx", "in-function.onnx"] {
        let lines = MODELS.convict_with("scan --json -b openvino", &[name]).expect(1).json();
        assert_eq!(line(&lines, "mean")["verdict"], "wrong", "{name}");
        assert_eq!(lines.iter().filter(|line| line["verdict"] != "agrees").count(), 1, "{name}: {lines:#?}");
        MODELS.convict_with("scan --strict -b ort", &[name]).expect(0);
    }
}

#[test]
fn what_quantisers_and_optimisers_write_is_checked_with_its_neighbours_and_so_is_a_random_model() {
    for name in ["16-bit.onnx", "fused-conv.onnx", "dynamic.onnx", "random.onnx"] {
        let lines = MODELS.convict_with("scan --json -b ort", &[name]).expect(0).json();
        assert!(lines.len() == 1 && lines[0]["notes"] == json!([]), "{name}: {lines:#?}");
    }
}

#[test]
fn an_open_dimension_gets_a_size_that_the_model_accepts_and_each_remainder_or_is_asked_for() {
    assert!(MODELS.convict("scan needs-48.onnx -b ort").expect(0).out.starts_with("By default: length=48."));
    MODELS.convict("scan needs-77.onnx -b ort").expect_error("give one with --shape");
    MODELS.convict("scan needs-77.onnx -b ort --shape length=77").expect(0);
    MODELS.convict("scan needs-77.onnx -b ort --shape length=78").expect_error("not every node was checked");
    let lines = MODELS.convict("scan open.onnx --json -b openvino").expect(1).json();
    assert_eq!(lines[0]["sizes"], json!({"wrong": ["h=224 w=224"], "agrees": ["h=225 w=225"]}));
}

#[test]
fn the_user_s_inputs_are_run_however_numpy_saved_them() {
    for name in ["named.npz", "as-it-comes.npz"] {
        let lines = MODELS.convict_with("scan open.onnx --json -b openvino --inputs", &[name]).expect(1).json();
        // The last row of the ramp starts with 35.5 and 36.5, and its window has six elements or pads.
        assert!(text(&lines[0], "message").starts_with("y[0,0,3,0] is 8, expected 12 "), "{lines:#?}");
    }
    for (name, cause) in [
        ("misnamed.npz", "no input `picture`; it has image"),
        ("misshapen.npz", "its shape is 2x6x7"),
        ("objects.npz", "element type `O`"),
        ("open.onnx", "no .npz file"),
    ] {
        MODELS.convict_with("scan open.onnx -b ort --inputs", &[name]).expect_error(cause);
    }
}

#[test]
fn saturation_is_one_cause_with_reduce_range_as_its_way_out() {
    // Whether this CPU saturates is what the same node says by itself.
    let node = "QLinearConv uint8 x=1x4x3x3 w=4x4x3x3 qx=1:0 qw=int8:1:0 qy=uint8:10000:0";
    let data = format!("{node} data=[{}][{}]", ["250"; 36].join(","), ["120"; 144].join(","));
    let saturates = MODELS.convict_with("run --json -b ort", &[&data]).json()[0]["verdict"] == "wrong";
    let out = MODELS.convict("scan saturating.onnx -b ort").expect(saturates.into()).out;
    assert_eq!(out.matches(": wrong on ort").count(), usize::from(saturates), "{out}");
    assert_eq!(
        out.lines().any(|line| line.contains("way out") && line.ends_with("reduce_range=True")),
        saturates,
        "{out}"
    );
}

#[test]
fn fix_replaces_nothing_but_a_writable_regular_file_that_is_no_input() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    MODELS.write("kept.onnx", "mine");
    std::fs::set_permissions(MODELS.path("kept.onnx"), std::fs::Permissions::from_mode(0o444)).unwrap();
    run(std::process::Command::new("mkfifo").arg(MODELS.path("pipe"))).expect(0);
    symlink("nowhere", MODELS.path("dangling")).unwrap();
    for (out, cause) in [
        ("kept.onnx", "read-only"),
        ("pipe", "only a regular file"),
        ("dangling", "only a regular file"),
        ("function.data", "the model's weights"),
    ] {
        MODELS.convict_with("scan in-function.onnx -b ort --fix", &[out]).expect_error(cause);
    }
    MODELS.convict("scan open.onnx -b ort --inputs named.npz --fix named.npz").expect_error("which the scan reads");
    assert_eq!(MODELS.read("kept.onnx"), "mine");
}

#[test]
fn input_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    // A graph of 2^20 empty nodes.
    sandbox.write("empty.onnx", [&b"\x3a\x80\x80\x80\x01"[..], &b"\x0a\x00".repeat(1 << 20)].concat());
    for command in ["run -b ort", "scan -b ort"] {
        sandbox.convict_with(command, &["empty.onnx"]).expect_error("more than 1000000 nodes");
    }
    sandbox.convict("run -b ort /dev/zero").expect_error("past 64 MiB");
    sandbox.convict("scan -b ort /dev/zero").expect_error("not a plain file");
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
    assert!(MODELS.convict("run -b ort no-oracle.onnx").expect(2).out.contains("use `convict scan`"));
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

use crate::support::{Sandbox, case};
use convict_core::onnx;

#[test]
fn a_run_that_can_judge_or_keep_nothing_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.convict("fuzz -b cuda-host --cases 0").expect_error("no case was judged");
    sandbox.convict("fuzz -b cuda-host --reports /proc/nowhere").expect_error("cannot create");
}

#[test]
fn damaged_models_and_tensors_are_named() {
    let sandbox = Sandbox::new();
    let model = onnx::model(&[&case("MaxPool x=1x1x2 kernel_shape=1")]);
    for (bytes, cause) in
        [(&model[..model.len() / 2], "truncated"), (b"<html>".as_slice(), "not an ONNX model"), (b"", "no graph")]
    {
        sandbox.write("bad.onnx", bytes);
        sandbox.convict("run -b cuda-host bad.onnx").expect_error(cause);
    }
    sandbox.write("test/model.onnx", &model);
    sandbox.convict("run -b cuda-host test/model.onnx").expect(0);
    for (shape, len, cause) in [
        ([1, 1, 2], 4, "but 1 values"),
        ([1, 1, 2], 7, "inside an element"),
        ([1, 1, 3], 12, "shape that `x` declares"),
    ] {
        sandbox.write("test/test_data_set_0/input_0.pb", onnx::tensor("x", 1, &shape, vec![0; len]));
        sandbox.convict("run -b cuda-host test").expect_error(cause);
    }
}

#[test]
fn external_data_outside_the_model_s_folder_is_refused() {
    use convict_core::onnx::proto::Entry;
    use prost::Message;
    let sandbox = Sandbox::new();
    sandbox.write("secret", [0; 4]);
    sandbox.write("inner/own", [0; 4]);
    std::os::unix::fs::symlink("../secret", sandbox.path("inner/link")).unwrap();
    for location in ["../secret", "link", sandbox.path("secret").to_str().unwrap(), "own"] {
        let mut model = onnx::read_model(&onnx::model(&[&case("Conv x=1x1x2 w=1x1x1")])).unwrap();
        let weights = &mut model.graph.as_mut().unwrap().initializer[0];
        (weights.raw_data, weights.external_data) =
            (None, vec![Entry { key: "location".into(), value: location.into() }]);
        sandbox.write("inner/m.onnx", model.encode_to_vec());
        for command in ["run", "scan"] {
            let ran = sandbox.convict(&format!("{command} inner/m.onnx -b ort"));
            if location == "own" { drop(ran.expect(0)) } else { ran.expect_error("outside the model's folder") }
        }
    }
}

#[test]
fn a_library_that_is_not_the_runtime_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("text.so", "no library");
    let other = convict_backends::setup::home().unwrap().join("runtimes/torch-2.15.0/torch/lib/libc10.so");
    for name in ["ort", "openvino", "torch"] {
        let run =
            |path: &str| sandbox.convict_with("run -b", &[&format!("{name}@{path}"), "MaxPool x=1x1x2 kernel_shape=1"]);
        run("./text.so").expect_error("not a library");
        run("./absent.so").expect_error("does not exist");
        run(other.to_str().unwrap()).expect_error("libc10.so is not");
    }
}

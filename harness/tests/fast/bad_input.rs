use crate::common::Sandbox;

#[test]
fn mistyped_words_are_named() {
    let sandbox = Sandbox::new();
    for (words, argument, cause) in [
        ("run", "MaxPol x=1x1x2", "MaxPool, AveragePool, Conv"),
        ("run", "MaxPool x=1x1x2 kernel=2", "kernel_shape"),
        ("run", "MaxPool x=1x1xtwo", "not a 64-bit integer"),
        ("run", "MaxPool x=1x1x2 x=1x1x2", "given twice"),
        ("run", "Conv x=1x1x2", "needs weights"),
        ("run", "MaxPool x=1x1x2 kernel_shape=1 data=[1]", "has 2 elements"),
        ("run", "MaxPool x=99999999999x99999999999x2 kernel_shape=1", "too large"),
        ("run", "MaxPool x=1x1x2x2 kernel_shape=1,1 pads=99999999999,99999999999,0,0", "too large"),
        ("run", "MaxPool x=1x1x2 kernel_shape=1 before=Pad:1,1", "nothing is left"),
        ("run", "MaxPool x=1x1x2 kernel_shape=1 after=Mul:Qx1", "such as Cx1x1"),
        ("run", "MaxPool x=1x1x2 kernel_shape=1 after=Mul:3", "an axis of extent 1"),
        ("run", "MaxPool x=1x1x2 kernel_shape=1 after=Output", "a node must follow"),
        ("run", "MaxPool x=1x1x2 kernel_shape=1 dynamic=some", "axes such as d0d2"),
        ("run", "MaxPool x=1x1x2 kernel_shape=1 qx=1:0", "uint8 or int8"),
        ("run", "MaxPool uint8 x=1x1x2 kernel_shape=1 qx=0:0", "a scale of x"),
        ("run", "MaxPool uint8 x=1x1x2 kernel_shape=1 qx=1:300", "a zero point of x"),
        ("run", "MaxPool opset=11 uint8 x=1x2x2 kernel_shape=1 qx=[1,2]", "one scale at opset 11"),
        ("run", "ConvInteger uint8 x=1x1x2 w=1x1x1 qx=2:0", "scales of 1"),
        ("run", "MaxUnpool x=1x1x2 kernel_shape=1 before=Relu", "cannot come before"),
        ("run", "MaxPool opset=8 x=1x1x2 kernel_shape=1 after=Relu", "opset 11"),
        ("run", "ConvTranspose x=1x1x99999999999 w=1x1x1 strides=9999", "too large"),
        ("scan", "missing.onnx", "cannot read"),
        ("scan model.onnx --shape", "x=1xtwo", "positive numbers"),
        ("fuzz --tier large --ops", "MaxUnpool", "large tier's operators"),
        ("fuzz --cases 5 --strategy", "guided", "cannot go with --cases"),
        ("run", "missing/model.onnx", "does not exist"),
        ("run", "ort-wrong-00000000", "no finding"),
        ("show", "anything", "convict fuzz"),
        ("fuzz -b", "orf", "the names are"),
        ("fuzz -b", "ort:opt=maybe", "on, off"),
        ("fuzz -b", "cuda-host:fault=clamp", "clamp-start"),
        ("fuzz -b", "ort@1.0.0", "convict setup ort@1.0.0"),
        ("fuzz --time", "soon", "such as 90s"),
        ("fuzz --memory", "lots", "such as 512M"),
        ("fuzz --shard", "3/2", "I no larger than N"),
        ("fuzz --ops", "Relu", "MaxPool"),
        ("fuzz --known", "absent.toml", "absent.toml"),
    ] {
        sandbox.convict_with(words, &[argument]).expect_error(cause);
    }
}

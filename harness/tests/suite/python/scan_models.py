"""Writes the models that scan is tested on into the working folder."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node


def value(name, shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def save(path, nodes, shape, constants, opset=17, declared=(), **options):
    tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "g", [value("image", shape)], [value("y", None)], tensors, value_info=declared)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("acme", 1)])
    onnx.save(model, path, **options)


def weights(*shape):
    return np.ones(shape, np.float32)


save(
    "founding.onnx",
    [
        node("Conv", ["image", "w0"], ["a"], "stem", strides=[4, 4]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w1"], ["y"], "head/9x9", pads=[4] * 4),
    ],
    [1, 3, "height", "width"],
    {"w0": weights(256, 3, 1, 1), "w1": weights(2, 256, 9, 9)},
    save_as_external_data=True,
    location="founding.data",
)
branch = helper.make_graph(
    [node("MaxPool", ["image"], ["z"], "hidden", kernel_shape=[1, 1])], "b", [], [value("z", None)]
)
save(
    "mixed.onnx",
    [
        node("MaxPool", ["image"], ["p1"], "twin1", kernel_shape=[2, 2]),
        node("MaxPool", ["image"], ["p2"], "twin2", kernel_shape=[2, 2]),
        node("MaxPool", ["image"], ["p3"], "same", kernel_shape=[2, 2], dilations=[2, 2], auto_pad="SAME_UPPER"),
        node("Concat", ["p1", "p2"], ["joined"], axis=1),
        node("Resize", ["joined", "", "scales"], ["big"]),
        node("Shape", ["big"], ["shape"]),
        node("Slice", ["shape", "two", "four"], ["sizes"]),
        node("Concat", ["open", "sizes"], ["target"], axis=0),
        node("Reshape", ["big", "target"], ["regrouped"]),
        node("ConvTranspose", ["regrouped", "w"], ["up"], "up", strides=[2, 2]),
        node("Mystery", ["up"], ["known"], "declared", domain="acme"),
        node("GlobalAveragePool", ["known"], ["mean"], "after-declared"),
        node("Mystery", ["up"], ["unknown"], "undeclared", domain="acme"),
        node("LpPool", ["unknown"], ["y"], "after-undeclared", kernel_shape=[1, 1]),
        node("If", ["flag"], ["either"], "choice", then_branch=branch, else_branch=branch),
        node("FusedConv", ["image"], ["fused"], "foreign", domain="acme"),
    ],
    ["batch", 3, 8, 8],
    {
        "scales": np.float32([1, 1, 2, 2]),
        "two": [2],
        "four": [4],
        "open": [-1, 2],
        "w": weights(2, 1, 2, 2),
        "flag": True,
    },
    declared=[value("known", ["batch", 5, 4, 4])],
)
save(
    "old.onnx",
    [
        node("Pad", ["image"], ["padded"], pads=[0, 0, 1, 1, 0, 0, 1, 1]),
        node("Upsample", ["padded"], ["big"], scales=[1.0, 1.0, 2.0, 2.0]),
        node("AveragePool", ["big"], ["y"], kernel_shape=[2, 2]),
    ],
    [1, 1, 3, 3],
    {},
    opset=7,
)


def random(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


def save_runnable(path, nodes, shape, constants, **options):
    save(path, nodes, shape, constants, **options)
    model = onnx.load(path, load_external_data=False)
    model.ir_version = 8
    del model.opset_import[1]
    with open(path, "wb") as file:
        file.write(model.SerializeToString().replace(b"LATIN1", b"c\xf6nv__"))


save_runnable(
    "fused.onnx",
    [
        node("Pad", ["image", "pads"], ["padded"]),
        node("ConvTranspose", ["padded", "w"], ["y"], "up", strides=[2, 2], pads=[1] * 4),
    ],
    [1, 2, 6, 6],
    {"pads": [0, 0, 1, 1] * 2, "w": random(2, 2, 4, 4)},
)
overhang = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1, "count_include_pad": 1}
save_runnable("open.onnx", [node("AveragePool", ["image"], ["y"], "mean", **overhang)], [1, 2, "h", "w"], {})
save_runnable(
    "three.onnx",
    [
        node("Conv", ["image", "w"], ["a"], "same", dilations=[2, 2], auto_pad="SAME_UPPER"),
        node("AveragePool", ["a"], ["b"], "mean", **overhang),
        node("MaxPool", ["b"], ["y"], "last", kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4, ceil_mode=1),
    ],
    [1, 2, 16, 16],
    {"w": random(2, 2, 3, 3)},
)
save_runnable(
    "exported.onnx",
    [
        node("Constant", [], ["stored"], value=numpy_helper.from_array(random(2, 2, 3, 3))),
        node("Identity", ["stored"], ["w"]),
        node("Conv", ["image", "w"], ["y"], "LATIN1"),
    ],
    [1, 2, 6, 6],
    {},
)
external = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
conv = [node("Conv", ["image", "w"], ["y"], "conv")]
save_runnable("external.onnx", conv, [1, 2, 6, 6], {"w": random(2, 2, 3, 3)}, **external)
save_runnable(
    "by-data.onnx",
    [
        node("Equal", ["image", "image"], ["all"]),
        node("NonZero", ["all"], ["places"]),
        node("Cast", ["places"], ["numbers"], to=TensorProto.FLOAT16),
        node("Unsqueeze", ["numbers", "zero"], ["signal"]),
        node("MaxPool", ["signal"], ["pooled"], "pool", kernel_shape=[2]),
        node("Cast", ["pooled"], ["y"], to=TensorProto.FLOAT),
    ],
    [1, 1, 3, 5],
    {"zero": [0]},
)
save_runnable(
    "qdq.onnx",
    [
        node("QuantizeLinear", ["image", "scale", "zero"], ["q"]),
        node("DequantizeLinear", ["q", "scale", "zero"], ["x"]),
        node("AveragePool", ["x"], ["mean"], "mean", kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1),
        node("QuantizeLinear", ["mean", "scale", "zero"], ["r"]),
        node("DequantizeLinear", ["r", "scale", "zero"], ["y"]),
    ],
    [1, 2, 6, 6],
    {"scale": np.float32(0.037), "zero": np.uint8(101)},
)

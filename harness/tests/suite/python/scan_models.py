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

# What follows has its own inputs, functions or opsets.


def save_graph(path, nodes, inputs, constants, outputs=("y",), opset=17, functions=(), **options):
    tensors = [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "g", inputs, [value(name, None) for name in outputs], tensors)
    sets = [helper.make_opsetid(*one) for one in [("", opset), ("com.microsoft", 1), ("local", 1)]]
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=10, functions=functions), path, **options)


def typed(name, element, shape):
    return helper.make_tensor_value_info(name, element, shape)


def quantised(source, name):
    return [
        node("QuantizeLinear", [source, "scale", "zero"], [name + "_q"]),
        node("DequantizeLinear", [name + "_q", "scale", "zero"], [name]),
    ]


image = value("image", [1, 2, 8, 8])
pad = {"pads": [1] * 4}
# A Mul between two convolutions, inside a deep network.
layers = [node("Conv", [f"t{nth}", "w"], [f"t{nth + 1}"], f"conv{nth}", **pad) for nth in range(9)]
layers[5:6] = [node("Mul", ["t5", "row"], ["m"], "mul"), node("Conv", ["m", "w"], ["t6"], "conv5", **pad)]
deep = {"w": random(3, 3, 3, 3) / 5, "row": np.float32([[[[1, -2, 3]]]])}
save_graph("deep.onnx", layers, [value("t0", [1, 3, 3, 3])], deep, ["t9"])

mean = node("AveragePool", ["a"], ["b"], "mean", **overhang)
taken = helper.make_graph([node("AveragePool", ["image"], ["b"], "mean", **overhang)], "then", [], [value("b", None)])
other = node("MaxPool", ["image"], ["b"], "other", kernel_shape=[2, 2], strides=[2, 2], **pad)
choice = node(
    "If", ["flag"], ["y"], then_branch=taken, else_branch=helper.make_graph([other], "e", [], [value("b", None)])
)
save_graph("in-if.onnx", [choice], [image, typed("flag", TensorProto.BOOL, [])], {})
body = helper.make_graph(
    [node("Identity", ["go"], ["again"]), mean],
    "body",
    [typed("count", TensorProto.INT64, []), typed("go", TensorProto.BOOL, []), value("a", None)],
    [typed("again", TensorProto.BOOL, []), value("b", None)],
)
save_graph(
    "in-loop.onnx", [node("Loop", ["once", "yes", "image"], ["y"], body=body)], [image], {"once": 1, "yes": True}
)
body = helper.make_graph([mean], "body", [value("a", [1, 2, 8, 8])], [value("b", None)])
save_graph(
    "in-scan.onnx",
    [node("Scan", ["frames"], ["y"], body=body, num_scan_inputs=1)],
    [value("frames", [3, 1, 2, 8, 8])],
    {},
)
inner = node("AveragePool", ["c"], ["b"], "mean", **{key: own for key, own in overhang.items() if key != "pads"})
inner.attribute.append(onnx.AttributeProto(name="pads", ref_attr_name="margins", type=onnx.AttributeProto.INTS))
stored = node("Constant", [], ["w"], value=numpy_helper.from_array(random(2, 2, 1, 1), "w"))
nodes = [stored, node("Conv", ["a", "w"], ["c"], "mix"), inner]
function = helper.make_function("local", "Shrink", ["a"], ["b"], nodes, [helper.make_opsetid("", 17)], ["margins"])
call = node("Shrink", ["image"], ["y"], domain="local", margins=[1] * 4)
apart = {"save_as_external_data": True, "location": "function.data", "size_threshold": 0, "convert_attribute": True}
save_graph("in-function.onnx", [call], [image], {}, functions=[function], **apart)

wide = [*quantised("image", "x"), node("DequantizeLinear", ["w8", "scale"], ["w"])]
wide += [node("Conv", ["x", "w"], ["c"], "conv"), *quantised("c", "y")]
constants = {"scale": np.float32(0.001), "zero": np.uint16(32768), "w8": (random(2, 2, 3, 3) * 40).astype(np.int8)}
save_graph("16-bit.onnx", wide, [image], constants, opset=21)
fused = node("FusedConv", ["image", "w"], ["y"], "conv", domain="com.microsoft", activation="Relu")
save_graph("fused-conv.onnx", [fused], [image], {"w": random(2, 2, 3, 3)})
noisy = [node("RandomNormalLike", ["image"], ["n"]), node("Conv", ["n", "w"], ["y"], "conv")]
save_graph("random.onnx", noisy, [image], {"w": random(2, 2, 3, 3)})
dynamic = [
    node("DynamicQuantizeLinear", ["image"], ["q", "step", "zero"]),
    node("ConvInteger", ["q", "w", "zero"], ["sums"], "conv"),
    node("Add", ["sums", "bias"], ["biased"]),
    node("Cast", ["biased"], ["floats"], to=TensorProto.FLOAT),
    node("Mul", ["floats", "step"], ["y"]),
]
save_graph(
    "dynamic.onnx", dynamic, [image], {"w": np.full((2, 2, 3, 3), 7, np.uint8), "bias": np.int32([[[5]], [[9]]])}
)

# The two runtimes resize this in different ways, and the oracle has no Resize.
resize = node("Resize", ["c", "", "scales"], ["r"], "resize", mode="linear", antialias=1)
nodes = [node("Conv", ["image", "w"], ["c"], "conv"), resize, node("Relu", ["r"], ["y"])]
save_graph(
    "no-oracle.onnx", nodes, [image], {"w": random(2, 2, 1, 1), "scales": np.float32([1, 1, 0.25, 0.25])}, opset=18
)

last = node("MaxPool", ["image"], ["y"], "last", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1, **pad)
save_graph("unclear.onnx", [last], [value("image", [1, 2, 9, 9])], {})
for name, length in [("needs-48.onnx", 48), ("needs-77.onnx", 77)]:
    nodes = [node("Conv", ["signal", "w"], ["c"], "conv"), node("MatMul", ["c", "dense"], ["y"])]
    save_graph(name, nodes, [value("signal", [1, 2, "length"])], {"w": random(2, 2, 1), "dense": random(length, 2)})

# Inputs of 250 by weights of 120 saturate without VNNI.
nodes = [*quantised("image", "x0"), node("DequantizeLinear", ["w8", "unit", "none"], ["w"])]
for nth in range(3):
    nodes += [node("Conv", [f"x{nth}", "w"], [f"c{nth}"], f"conv{nth}", **pad), *quantised(f"c{nth}", f"x{nth + 1}")]
constants = {"scale": np.float32(0.02), "zero": np.uint8(0), "unit": np.float32(1 / 4400), "none": np.int8(0)}
constants["w8"] = np.full((4, 4, 3, 3), 120, np.int8)
save_graph("saturating.onnx", nodes, [value("image", [1, 4, 8, 8])], constants, ["x3"])

ramp = np.arange(2 * 6 * 7).reshape(1, 2, 6, 7) + 0.5
np.savez("named.npz", image=ramp.astype(np.float32))
np.savez_compressed("as-it-comes.npz", np.asfortranarray(ramp).astype(">f8", order="F"))
np.savez("misnamed.npz", picture=ramp)
np.savez("misshapen.npz", image=ramp[0])
np.savez("objects.npz", image=np.array([{}]))

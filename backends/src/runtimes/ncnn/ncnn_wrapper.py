# ncnn behind the `onnx.backend` interface: one float32 node becomes one layer, by ncnn's own table of parameters.
import os
from typing import Any

import ncnn
import numpy as np
import onnx

# The id of each parameter, from the last axis to the first.
WINDOW = {
    "kernel": (1, 11, 21),
    "dilation": (2, 12, 22),
    "stride": (3, 13, 23),
    "begin": (4, 14, 24),
    "end": (15, 16, 17),
}
POOL = {"kernel": (1, 11, 21), "stride": (2, 12, 22), "begin": (3, 13, 23), "end": (14, 15, 16)}
OUTPUT_PADDING = {"output_padding": (18, 19, 20)}
SAME_PAD = {"SAME_UPPER": -233, "SAME_LOWER": -234}
SAME_MODE = {"SAME_UPPER": 2, "SAME_LOWER": 3}


class AdapterError(Exception):
    """A fault of this file, for which ncnn is not blamed."""


def by_axis(ids: dict[str, tuple[int, int, int]], lists: dict[str, list[int]]) -> dict[int, int]:
    return {key: value for name, keys in ids.items() for key, value in zip(keys, lists[name][::-1], strict=False)}


def layer_of(node: onnx.NodeProto, x: Any, constants: list[Any]) -> tuple[str, dict[int, int], bytes]:
    """The layer's type, its parameters, and its weights as ncnn stores them."""
    given = {one.name: onnx.helper.get_attribute_value(one) for one in node.attribute}
    rank, auto_pad = x.ndim - 2, given.get("auto_pad", b"NOTSET").decode()
    suffix, pads = ["1D", "", "3D"][rank - 1], given.get("pads", [0] * 2 * rank)
    lists = {
        "kernel": list(constants[0].shape[2:]) if constants else given.get("kernel_shape", []),
        "dilation": given.get("dilations", [1] * rank),
        "stride": given.get("strides", [1] * rank),
        "output_padding": given.get("output_padding", [0] * rank),
        "begin": pads[:rank],
        "end": pads[rank:],
    }
    if not constants:
        is_ceil = given.get("ceil_mode", 0) and auto_pad == "NOTSET"
        own = {
            0: int("Average" in node.op_type),
            4: int("Global" in node.op_type),
            6: given.get("count_include_pad", 0),
        }
        return f"Pooling{suffix}", own | {5: SAME_MODE.get(auto_pad, 0 if is_ceil else 1)} | by_axis(POOL, lists), b""
    w, groups, name, ids = constants[0], given.get("group", 1), "Convolution", WINDOW
    if auto_pad in SAME_PAD:
        lists["begin"] = lists["end"] = [SAME_PAD[auto_pad]] * rank
    if node.op_type == "ConvTranspose":
        # ONNX has the channels first, and ncnn the filters of each group.
        w = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2).reshape(groups * w.shape[1], -1, *w.shape[2:])
        name, ids = "Deconvolution", WINDOW | OUTPUT_PADDING
    own = {0: w.shape[0], 5: len(constants) - 1, 6: w.size} | ({7: groups} if groups > 1 else {})
    # Four zero bytes say that the weights are float32.
    weights = bytes(4) + b"".join(one.tobytes() for one in [w, *constants[1:]])
    return name + ("DepthWise" if groups > 1 else "") + suffix, own | by_axis(ids, lists), weights


def net_of(kind: str, parameters: dict[int, int], weights: bytes) -> Any:
    net = ncnn.Net()
    net.opt.num_threads = 1
    for name in (
        "use_vulkan_compute",
        "use_fp16_packed",
        "use_fp16_storage",
        "use_fp16_arithmetic",
        "use_bf16_storage",
    ):
        setattr(net.opt, name, False)
    words = " ".join(f"{key}={value}" for key, value in parameters.items())
    text = f"7767517\n2 2\nInput input 0 1 x\n{kind} node 1 1 x y {words}\n"
    if __name__ == "__main__":
        print(text)
    # A file in memory needs no clearing up after a crash.
    file = os.memfd_create("model.bin")
    try:
        os.write(file, weights)
        if net.load_param_mem(text) or net.load_model(f"/proc/self/fd/{file}"):
            raise AdapterError(f"ncnn does not load the layer {kind} {words}")
    finally:
        os.close(file)
    return net


def infer(net: Any, image: Any) -> Any:
    extractor, dense = net.create_extractor(), np.ascontiguousarray(image)
    extractor.input("x", ncnn.Mat(dense).clone())
    status, y = extractor.extract("y")
    if status or y.empty():
        raise RuntimeError(f"extract gives status {status}, and no output")
    return np.array(y.clone(), copy=True)


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = model.graph

    def run(self, inputs: list[Any]) -> list[Any]:
        node, tensors = (
            self.graph.node[0],
            {one.name: onnx.numpy_helper.to_array(one) for one in self.graph.initializer},
        )
        tensors |= zip([one.name for one in self.graph.input if one.name not in tensors], inputs, strict=True)
        x, *constants = (tensors[name] for name in node.input)
        try:
            layer = layer_of(node, x, constants)
        except Exception as error:
            raise AdapterError(repr(error)) from None
        # ncnn has no batch.
        net = net_of(*layer)
        y = np.stack([infer(net, image) for image in x])
        return [y.reshape(*y.shape, *[1] * (x.ndim - 2)) if "Global" in node.op_type else y]


def prepare(model: onnx.ModelProto, device: str = "CPU") -> Prepared:
    return Prepared(model)

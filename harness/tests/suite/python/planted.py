"""ONNX Runtime as an `onnx.backend` module, with one regression planted in it. `Build(name).prepare` is the backend."""

import os
import random
import time

import numpy as np
import onnx
import onnxruntime
from onnx import helper


def attributes(node):
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def is_rare(node):
    """A dilated, grouped 3-D Conv."""
    given = attributes(node)
    dilations = given.get("dilations", [])
    return node.op_type == "Conv" and len(dilations) == 3 and max(dilations) > 1 and given.get("group", 1) > 1


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def raise_the_pad_error():
    node = helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[1], pads=[1, 0])
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1, None]) for name in "xy")
    graph = helper.make_graph([node], "pad", [x], [y])
    session(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 22)]))


class Build:
    def __init__(self, regression=None):
        self.regression = regression

    def prepare(self, model, device="CPU"):
        return Prepared(model, self.regression)


class Prepared:
    def __init__(self, model, regression):
        self.regression, self.names = regression, [value.name for value in model.graph.input]
        self.ops = {node.op_type for node in model.graph.node}
        self.rare = any(is_rare(node) for node in model.graph.node)
        self.session = session(model)
        padded = any("Pool" in node.op_type and any(attributes(node).get("pads", [])) for node in model.graph.node)
        if regression == "refuses-all" or (regression == "refuses-conv" and "Conv" in self.ops):
            raise RuntimeError("the model cannot be loaded")
        if regression == "pad-error" and padded:
            raise_the_pad_error()
        if regression == "drops-transposed" and "ConvTranspose" in self.ops:
            raise NotImplementedError("no kernel for ConvTranspose")

    def run(self, inputs):
        outputs = self.session.run(None, dict(zip(self.names, inputs, strict=True)))
        y = outputs[0]
        if self.regression == "hangs" and self.rare:
            time.sleep(3600)
        if self.regression == "crashes" and self.rare:
            os.abort()
        if self.regression == "takes-gigabytes" and self.rare:
            np.ones(3 << 30, np.uint8)
        if self.regression == "zero-for-inf" and "MaxPool" in self.ops and np.isneginf(inputs[0]).any():
            y[y <= np.finfo(y.dtype).min] = 0
        if self.regression == "sometimes-wrong" and y.size and random.SystemRandom().randrange(300) == 0:
            y.flat[0] = 99 if y.flat[0] != 99 else 0
        return outputs

# onnx2torch behind the `onnx.backend` interface.
from typing import Any

import numpy as np
import onnx
import onnx2torch
import torch

uses_winograd = False


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        kinds = {value.type.tensor_type.elem_type for value in model.graph.input}
        if onnx.TensorProto.BFLOAT16 in kinds:
            raise NotImplementedError("torch takes no bfloat16 from numpy")
        if any(len(node.output) > 1 for node in model.graph.node):
            raise NotImplementedError("onnx2torch has no Indices output")
        fed = {value.name for value in model.graph.input}
        if any(name in fed for node in model.graph.node if "Conv" in node.op_type for name in node.input[1:]):
            raise NotImplementedError("onnx2torch takes weights from initializers only")
        self.module = onnx2torch.convert(model).eval()

    def run(self, inputs: list[Any]) -> list[Any]:
        with torch.no_grad():
            outputs = self.module(*map(torch.from_numpy, inputs))
        return [np.asarray(one) for one in (outputs if isinstance(outputs, list | tuple) else [outputs])]


def prepare(model: onnx.ModelProto, device: str = "CPU") -> Prepared:
    return Prepared(model)

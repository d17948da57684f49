# OpenCV's dnn module behind the `onnx.backend` interface.
import re
from typing import Any

import cv2
import numpy as np
import onnx

cv2.setNumThreads(1)


def translated(error: Any, dtype: int) -> Exception:
    """Its error on one line, without the source's path. Most of its layers have no kernel for float64."""
    text = f"{' '.join(re.sub('(?m)^> ', '', error.err).split())} in {error.func.split('(')[0]}"
    lacks = "Unsupported operations" in text or dtype == onnx.TensorProto.DOUBLE
    return NotImplementedError(text) if lacks else RuntimeError(text)


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.dtype = model.graph.input[0].type.tensor_type.elem_type
        if self.dtype == onnx.TensorProto.BFLOAT16:
            raise NotImplementedError("OpenCV takes no bfloat16 from numpy")
        self.inputs, self.outputs = ([one.name for one in values] for values in (model.graph.input, model.graph.output))
        try:
            self.net = cv2.dnn.readNetFromONNX(np.frombuffer(model.SerializeToString(), np.uint8))
        except cv2.error as error:
            raise translated(error, self.dtype) from None

    def run(self, inputs: list[Any]) -> list[Any]:
        if not all(array.size for array in inputs):
            raise NotImplementedError("OpenCV's Python API gives None for an empty tensor")
        try:
            for name, array in zip(self.inputs, inputs, strict=True):
                # Without this, the last of three axes is taken for an image's channels.
                self.net.setInput(cv2.Mat(array, wrap_channels=False), name)
            return list(self.net.forward(self.outputs))
        except cv2.error as error:
            raise translated(error, self.dtype) from None


def prepare(model: onnx.ModelProto, device: str = "CPU") -> Prepared:
    return Prepared(model)

# ONNX's checker, shape inference and reference implementation behind the `onnx.backend` interface.
from typing import Any

import onnx
import onnx.reference.ops  # The evaluator would import these for its first model, in every fork.
from onnx.reference import ReferenceEvaluator

uses_winograd = False


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        onnx.checker.check_model(model)
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        extents = inferred.graph.output[0].type.tensor_type.shape.dim
        known = all(extent.HasField("dim_value") for extent in extents)
        self.inferred_shape = [extent.dim_value for extent in extents] if known else None
        self.names = [value.name for value in model.graph.input]
        self.evaluator = ReferenceEvaluator(model)

    def run(self, inputs: list[Any]) -> list[Any]:
        return list(self.evaluator.run(None, dict(zip(self.names, inputs, strict=True))))


def prepare(model: onnx.ModelProto, device: str = "CPU") -> Prepared:
    return Prepared(model)

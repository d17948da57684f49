# tract behind the `onnx.backend` interface.
import os
from typing import Any

import onnx
import tract

uses_winograd = False


class Prepared:
    def __init__(self, model: onnx.ModelProto) -> None:
        if model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16:
            raise NotImplementedError("tract has no bfloat16")
        # A file in memory needs no clearing up after a crash.
        file = os.memfd_create("model.onnx")
        try:
            os.write(file, model.SerializeToString())
            self.runnable = tract.onnx().load(f"/proc/self/fd/{file}").into_model().into_runnable()
        except tract.TractError as error:
            if "Unimplemented(" in str(error):
                raise NotImplementedError(str(error)) from None
            raise
        finally:
            os.close(file)

    def run(self, inputs: list[Any]) -> list[Any]:
        return [output.to_numpy() for output in self.runnable.run(inputs)]


def prepare(model: onnx.ModelProto, device: str = "CPU") -> Prepared:
    return Prepared(model)

# OpenVINO behind the `onnx.backend` interface, for where its C library cannot be loaded.
import sys
from typing import Any

import onnx

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # keeps telemetry off
import openvino as ov  # noqa: E402

core = ov.Core()


class Prepared:
    def __init__(self, model: onnx.ModelProto, properties: dict[str, str]) -> None:
        self.inputs, self.outputs = ([one.name for one in values] for values in (model.graph.input, model.graph.output))
        compiled = core.compile_model(core.read_model(model.SerializeToString()), "CPU", properties)
        self.request = compiled.create_infer_request()

    def run(self, inputs: list[Any]) -> list[Any]:
        self.request.infer(dict(zip(self.inputs, inputs, strict=True)), share_inputs=True, share_outputs=True)
        return [self.request.get_tensor(name).data.copy() for name in self.outputs]


def prepare(model: onnx.ModelProto, device: str, **settings: Any) -> Prepared:
    return Prepared(model, **settings)


def warm_up() -> None:
    """Each fork inherits what an emulator has translated here. Compiling would start threads, which a fork lacks."""
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1, 1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[1])], "", [x], [y])
    model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 12)])
    core.read_model(model.SerializeToString())


warm_up()

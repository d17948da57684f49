# ONNX Runtime behind the `onnx.backend` interface, for where its C library cannot be loaded.
from typing import Any

import onnx
import onnxruntime as ort

uses_winograd = False


class Prepared:
    def __init__(self, model: onnx.ModelProto, level: str, threads: int, config: list[list[str]]) -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level, options.enable_cpu_mem_arena = threads, 4, False
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
        for key, value in config:
            options.add_session_config_entry(key, value)
        self.names = [value.name for value in model.graph.input]
        self.session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def run(self, inputs: list[Any]) -> list[Any]:
        return list(self.session.run(None, dict(zip(self.names, inputs, strict=True))))


def prepare(model: onnx.ModelProto, device: str, **settings: Any) -> Prepared:
    return Prepared(model, **settings)


def warm_up() -> None:
    """An emulator translates code when it first runs. Each fork inherits what has been translated here."""
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 1, 1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("MaxPool", ["x"], ["y"], kernel_shape=[1])], "", [x], [y])
    model = onnx.helper.make_model(graph, ir_version=7, opset_imports=[onnx.helper.make_opsetid("", 12)])
    Prepared(model, "ORT_ENABLE_ALL", 1, [])


warm_up()

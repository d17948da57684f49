# MNN behind the `onnx.backend` interface. Its converter is called directly: `MNN.tools` would start a log uploader.
import ctypes
import os
import tempfile
from collections.abc import Callable
from typing import Any

import _tools
import MNN
import numpy as np
import onnx


def printed_by(work: Callable[[], Any]) -> tuple[Any, str]:
    """MNN reports errors only by printing them."""
    flush, saved = ctypes.CDLL(None).fflush, os.dup(1)
    with tempfile.TemporaryFile() as log:
        flush(None)
        os.dup2(log.fileno(), 1)
        try:
            result = work()
        finally:
            flush(None)
            os.dup2(saved, 1)
            os.close(saved)
        log.seek(0)
        return result, log.read().decode(errors="replace").strip()


class Prepared:
    def __init__(self, model: onnx.ModelProto, device: str) -> None:
        graph = model.graph
        if graph.input[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
            raise NotImplementedError("MNN's Python API computes every type in float32")
        names = [[value.name for value in values] for values in (graph.input, graph.output)]
        self.dtypes = [onnx.helper.tensor_dtype_to_np_dtype(one.type.tensor_type.elem_type) for one in graph.output]
        backend = MNN.expr.Backend.CUDA if device == "CUDA" else MNN.expr.Backend.CPU
        # A file in memory needs no clearing up after a crash.
        source, target = os.memfd_create("model.onnx"), os.memfd_create("model.mnn")
        try:
            os.write(source, model.SerializeToString())
            paths = ["--modelFile", f"/proc/self/fd/{source}", "--MNNModel", f"/proc/self/fd/{target}"]
            _, log = printed_by(lambda: _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--bizCode", "convict", *paths]))
            if not os.fstat(target).st_size:
                raise (NotImplementedError if "Not Support" in log else RuntimeError)(log)
            settings = {"backend": backend, "precision_mode": MNN.expr.PrecisionMode.High}
            self.module, self.log = printed_by(lambda: MNN.nn.load_module_from_file(paths[3], *names, **settings))
        finally:
            os.close(source)
            os.close(target)

    def run(self, inputs: list[Any]) -> list[Any]:
        def forward() -> list[Any]:
            expr = MNN.expr
            arrays = [array.astype(np.int32) if array.dtype == np.int64 else array for array in inputs]
            kinds = [expr.int if array.dtype == np.int32 else expr.float for array in arrays]
            variables = [expr.const(a, list(a.shape), expr.NCHW, kind) for a, kind in zip(arrays, kinds, strict=True)]
            outputs = [expr.convert(output, expr.NCHW) for output in self.module.forward(variables)]
            return [
                np.array(output.read() if output.size else [], copy=True).reshape(output.shape) for output in outputs
            ]

        if not all(array.size for array in inputs):
            raise NotImplementedError("MNN's Python API takes no empty tensor")
        outputs, log = printed_by(forward)
        if not outputs:
            raise RuntimeError(log or "there is no output")
        return [output.astype(dtype) for output, dtype in zip(outputs, self.dtypes, strict=False)]


def prepare(model: onnx.ModelProto, device: str = "CPU") -> Prepared:
    return Prepared(model, device)


def supports_device(device: str) -> bool:
    """Without the CUDA backend MNN falls back to the CPU, and only prints that it has."""
    x, y = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
    return device == "CPU" or "Can't Find type" not in Prepared(onnx.helper.make_model(graph), device).log

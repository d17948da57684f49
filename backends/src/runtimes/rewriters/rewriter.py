# A function from a model to a model, behind the `onnx.backend` interface.
# ONNX Runtime runs both models, with its optimiser off.
import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

uses_winograd = False


def run_plainly(model: onnx.ModelProto, feed: dict[str, Any]) -> list[Any]:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return list(session.run(None, feed))


def attempt(work: Callable[[], Any]) -> Any:
    """Its result, or its error."""
    try:
        return work()
    except Exception as error:
        return error


def are_close(ours: Any, theirs: list[Any]) -> bool:
    return isinstance(ours, list) and all(
        a.shape == b.shape and np.allclose(a.astype(float), b.astype(float), 1e-4, 1e-6, equal_nan=True)
        for a, b in zip(ours, theirs, strict=False)
    )


def outline(model: onnx.ModelProto) -> str:
    """Its nodes on one line, each with its attributes."""

    def words(node: onnx.NodeProto) -> str:
        values = [(one.name, onnx.helper.get_attribute_value(one)) for one in node.attribute if not one.t.ByteSize()]
        return ", ".join(f"{name}={value.decode() if isinstance(value, bytes) else value}" for name, value in values)

    return "; ".join(f"{node.op_type}({words(node)})" for node in model.graph.node)


def inputs_of(model: onnx.ModelProto) -> dict[str, Any]:
    stored = {one.name for one in model.graph.initializer}
    return {one.name: one.type.tensor_type for one in model.graph.input if one.name not in stored}


def check_interface(before: onnx.ModelProto, after: onnx.ModelProto, feed: dict[str, Any]) -> None:
    """The rewritten model must take what the original takes, and name its outputs alike."""
    old, new = inputs_of(before), inputs_of(after)
    if {name: one.elem_type for name, one in old.items()} != {name: one.elem_type for name, one in new.items()}:
        raise ValueError("the rewritten model has other inputs")
    if [one.name for one in before.graph.output] != [one.name for one in after.graph.output]:
        raise ValueError("the rewritten model has other outputs")
    pairs = [pair for name in old for pair in zip(old[name].shape.dim, new[name].shape.dim, strict=False)]
    for symbol in sorted({was.dim_param for was, now in pairs if was.dim_param and now.HasField("dim_value")}):
        pads = {name: [(0, int(dim.dim_param == symbol)) for dim in old[name].shape.dim] for name in old}
        larger = {name: np.pad(array, pads[name], "edge") if array.ndim else array for name, array in feed.items()}
        if isinstance(attempt(lambda: run_plainly(before, larger)), list):  # noqa: B023
            raise ValueError("the rewritten model has a fixed extent where the original takes any")


class Prepared:
    """`stage` is "original" for a run with no rewrite, "rewrite" for no run, or "both"."""

    def __init__(self, rewrite: Callable[[Any], Any], model: onnx.ModelProto, device: str, stage: str = "both") -> None:
        self.before, self.after = model, None
        if stage == "original":
            onnx.checker.check_model(model, full_check=True)
            return
        given = copy.deepcopy(model)
        result = rewrite(given)
        self.after = given if result is None else result[0] if isinstance(result, tuple) else result
        self.rewritten = [outline(model), outline(self.after)]
        if __name__ == "__main__":
            print("before: {}\nafter:  {}".format(*self.rewritten))
        if stage == "rewrite":
            raise NotImplementedError("ONNX Runtime crashes or hangs on the rewritten model")

    def run(self, inputs: list[Any]) -> list[Any]:
        feed = dict(zip(inputs_of(self.before), inputs, strict=True))
        if self.after is None:
            return run_plainly(self.before, feed)
        after = self.after
        check_interface(self.before, after, feed)
        outputs = attempt(lambda: run_plainly(after, feed))
        right = run_plainly(self.before, feed)

        def is_right_on_reference(model: onnx.ModelProto) -> bool:
            return are_close(attempt(lambda: ReferenceEvaluator(model).run(None, feed)), right)

        if isinstance(outputs, Exception):
            # The rewrite is at fault only if the checker or the reference fails on its model too.
            onnx.checker.check_model(after, full_check=True)
            if is_right_on_reference(self.before) and not is_right_on_reference(after):
                raise outputs
            raise NotImplementedError(f"ONNX Runtime does not run the rewritten model: {outputs}")
        if not are_close(outputs, right) and is_right_on_reference(after):
            raise NotImplementedError("ONNX Runtime gets the rewritten model wrong, and ONNX's reference does not")
        return list(outputs)

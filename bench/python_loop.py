"""The yardstick: a plain differential fuzzer, with one model for each case, a numpy oracle and live workers.

Usage: python_loop.py SECONDS BACKEND... < one-line cases. Prints the cases done and the CPU-seconds, imports aside.
"""

import itertools
import json
import math
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np  # noqa: E402
from onnx import TensorProto, helper, numpy_helper  # noqa: E402

Array = np.ndarray[Any, Any]
TYPES = {"float32": "FLOAT", "float64": "DOUBLE"}
LISTS = ("kernel_shape", "strides", "dilations", "pads")
NUMBERS = ("ceil_mode", "count_include_pad", "storage_order", "group")
HANG_SECONDS = 2
"""A worker that takes longer is replaced. As with a crash, the time of that case is not counted."""


@dataclass
class Case:
    op: str
    attrs: dict[str, Any]
    tensors: dict[str, Array]
    fed: list[str]
    indices: bool
    model: bytes


def build(line: str, random: np.random.Generator) -> Case:
    op, *words = line.split()
    keys = dict(word.partition("=")[::2] for word in words)
    attrs: dict[str, Any] = {key: [int(n) for n in keys[key].split(",")] for key in LISTS if key in keys}
    attrs |= {key: int(keys[key]) for key in NUMBERS if key in keys}
    attrs |= {key: keys[key] for key in ["auto_pad"] if key in keys}
    kind = getattr(TensorProto, TYPES.get(words[1], words[1].upper()))
    dtype = helper.tensor_dtype_to_np_dtype(kind)
    shapes = {name: [int(n) for n in keys[name].split("x")] for name in "xwb" if name in keys}
    tensors = {name: random.integers(0, 4, shape).astype(dtype) for name, shape in shapes.items()}
    fed = ["x", *filter(None, keys.get("fed", "").split(","))]
    rank = len(shapes["x"])
    symbolic = {"batch": [0], "all": [0, *range(2, rank)]}.get(keys.get("dynamic", ""), [])
    declared: dict[str, Any] = {
        **shapes,
        "x": [f"d{axis}" if axis in symbolic else n for axis, n in enumerate(shapes["x"])],
    }
    if keys.get("dynamic") == "rank":
        declared["x"] = None
    outputs = [("y", kind), ("indices", TensorProto.INT64)][: 1 + ("indices" in keys)]
    graph = helper.make_graph(
        [helper.make_node(op, list(tensors), [name for name, _ in outputs], **attrs)],
        "case",
        [helper.make_tensor_value_info(name, kind, declared[name]) for name in fed],
        [helper.make_tensor_value_info(name, own, [None] * rank) for name, own in outputs],
        [numpy_helper.from_array(tensor, name) for name, tensor in tensors.items() if name not in fed],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", int(keys["opset"]))], ir_version=10)
    return Case(op, attrs, tensors, fed, "indices" in keys, model.SerializeToString())


def geometry(case: Case) -> list[tuple[int, ...]]:
    """The kernel, stride, dilation, begin pad, end pad and windows of each axis."""
    sizes, attrs = case.tensors["x"].shape[2:], case.attrs
    rank, mode = len(sizes), attrs.get("auto_pad", "NOTSET")
    kernel = case.tensors["w"].shape[2:] if case.op == "Conv" else attrs["kernel_shape"]
    pads = attrs.get("pads", [0] * 2 * rank)
    axes: list[tuple[int, ...]] = []
    steps = attrs.get("strides", [1] * rank), attrs.get("dilations", [1] * rank)
    for size, k, s, d, begin, end in zip(sizes, kernel, *steps, pads[:rank], pads[rank:], strict=True):
        span = d * (k - 1) + 1
        if mode.startswith("SAME"):
            out = math.ceil(size / s)
            total = max(0, (out - 1) * s + span - size)
            begin = total // 2 if mode == "SAME_UPPER" else total - total // 2
            end = total - begin
        elif attrs.get("ceil_mode") and mode == "NOTSET":
            out = math.ceil((size + begin + end - span) / s) + 1
            out -= (out - 1) * s >= size + begin
        else:
            out = (size + begin + end - span) // s + 1
        axes.append((k, s, d, begin, end, out))
    return axes


def oracle(case: Case) -> Array:
    """A loop over the taps of the kernel, with every output at once."""
    x, axes = case.tensors["x"].astype(np.float64), geometry(case)
    if max(map(max, axes)) > 1 << 20:
        raise ValueError("padding the input for an extreme attribute would take the loop's whole time")
    widths = [(0, 0), (0, 0), *((begin, end + s) for _, s, _, begin, end, _ in axes)]

    def taps(padded: Array) -> Array:
        def window(tap: tuple[int, ...]) -> Array:
            slices = (slice(t * d, t * d + out * s, s) for t, (_, s, d, _, _, out) in zip(tap, axes, strict=True))
            return padded[(slice(None), slice(None), *slices)]

        return np.stack([window(tap) for tap in itertools.product(*(range(axis[0]) for axis in axes))], 2)

    if case.op == "MaxPool":
        return np.asarray(taps(np.pad(x, widths, constant_values=-np.inf)).max(2))
    columns = taps(np.pad(x, widths))
    if case.op == "AveragePool":
        counted = np.pad(np.ones((1, 1, *x.shape[2:])), widths)
        if case.attrs.get("count_include_pad"):
            counted[(slice(None), slice(None), *(slice(-axis[1]) for axis in axes))] = 1
        return np.asarray(columns.sum(2) / taps(counted).sum(2))
    w, groups = case.tensors["w"].astype(np.float64), case.attrs.get("group", 1)
    filters = w.reshape(groups, len(w) // groups, -1)
    y = (filters @ columns.reshape(len(x), groups, filters.shape[2], -1)).reshape(len(x), len(w), *columns.shape[3:])
    return np.asarray(y + case.tensors["b"].reshape(-1, *[1] * len(axes)) if "b" in case.tensors else y)


def runner(backend: str) -> Callable[[Case], Any]:
    def feeds(case: Case) -> dict[str, Array]:
        return {name: case.tensors[name] for name in case.fed}

    if backend.startswith("ort"):
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if backend != "ort":
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        providers = ["CPUExecutionProvider"]
        return lambda case: ort.InferenceSession(case.model, options, providers).run(None, feeds(case))[0]
    if backend == "openvino":
        import openvino as ov

        core, settings = ov.Core(), {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}

        def on_openvino(case: Case) -> Any:
            if case.tensors["x"].dtype == np.float64:
                raise ValueError("it would be computed in float32")
            return core.compile_model(core.read_model(case.model), "CPU", settings)(feeds(case))[0]

        return on_openvino
    import torch

    def on_torch(case: Case) -> Any:
        k, s, d, begin, end, _ = zip(*geometry(case), strict=True)
        if begin != end or case.op == "AveragePool" and max(d) > 1:
            raise ValueError("no mapping")
        x, *rest = (torch.from_numpy(tensor) for tensor in case.tensors.values())
        name = {"MaxPool": "max_pool", "AveragePool": "avg_pool", "Conv": "conv"}[case.op]
        call, ceil = getattr(torch.nn.functional, f"{name}{len(k)}d"), bool(case.attrs.get("ceil_mode"))
        if case.op == "Conv":
            return call(x, *rest, stride=s, padding=begin, dilation=d, groups=case.attrs.get("group", 1)).numpy()
        if case.op == "MaxPool":
            return call(x, k, s, begin, d, ceil).numpy()
        return call(x, k, s, begin, ceil, bool(case.attrs.get("count_include_pad"))).numpy()

    return on_torch


def serve(backend: str, pipe: Connection) -> None:
    """Answers each case with its output, or None for an error, and the CPU time since the runtime was loaded."""
    run, start = runner(backend), time.process_time()
    pipe.send("loaded")
    while True:
        case = pipe.recv()
        try:
            output = run(case)
        except Exception:
            output = None
        pipe.send((output, time.process_time() - start))


class Worker:
    def __init__(self, backend: str) -> None:
        self.backend, self.earlier, self.seconds = backend, 0.0, 0.0
        self.start()

    def start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=serve, args=(self.backend, theirs), daemon=True
        )
        self.process.start()
        theirs.close()
        self.pipe.recv()

    def run(self, case: Case) -> Any:
        try:
            self.pipe.send(case)
            if not self.pipe.poll(HANG_SECONDS):
                self.process.kill()
            output, seconds = self.pipe.recv()
        except (EOFError, OSError):
            self.earlier = self.seconds
            self.start()
            return None
        self.seconds = self.earlier + seconds
        return output


def main() -> None:
    workers, random = [Worker(backend) for backend in sys.argv[2:]], np.random.default_rng(0)
    start, deadline, cases, agreed = time.process_time(), time.monotonic() + float(sys.argv[1]), 0, 0
    np.seterr(all="ignore")
    for line in itertools.takewhile(lambda _: time.monotonic() < deadline, sys.stdin):
        case = build(line, random)
        try:
            expected = oracle(case)
        except (ValueError, KeyError, IndexError, ZeroDivisionError):
            expected = None
        for output in (worker.run(case) for worker in workers):
            comparable = output is not None and expected is not None and output.shape == expected.shape
            agreed += bool(comparable and np.allclose(output.astype(np.float64), np.asarray(expected), 1e-2))
        cases += 1
    seconds = time.process_time() - start + sum(worker.seconds for worker in workers)
    print(json.dumps({"cases": cases, "cpu_seconds": seconds, "agreed": agreed}))


if __name__ == "__main__":
    main()

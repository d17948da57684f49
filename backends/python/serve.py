"""Runs models on a module with the `onnx.backend` interface, for the worker that started it.

Arguments: the module's name or its source, the distribution whose version counts, CPU or CUDA, and the words that mark
a bug of this file in the log, so that no runtime is blamed for it.
Frames are those of docs/architecture.md. A request's blob is the model, then each run's inputs; a reply's is each
output of the last run. A module of convict's own may have `respond` in place of `prepare`, and then gets each request.
"""

import ctypes
import functools
import importlib
import importlib.metadata
import io
import json
import math
import multiprocessing
import numbers
import os
import re
import signal
import struct
import sys
import tempfile
import time
import traceback
import types
from collections.abc import Callable
from typing import Any, BinaryIO

PR_SET_PDEATHSIG = 1
# By name, because ONNX Runtime's `NotImplemented` is no `NotImplementedError`.
DECLINED = ("NotImplementedError", "NotImplemented", "SkipTest")
# These say nothing of the code under test. Triton's interpreter lacks some of what its compiler has.
UNCHECKED = ("AdapterError", "InterpreterError")
# How often a silent copy is looked at, in seconds.
TICK = 0.01


def send(stream: BinaryIO, message: object, blob: bytes = b"") -> None:
    text = json.dumps(message).encode()
    stream.write(b"CVT1" + struct.pack("<II", len(text), len(blob)) + text + blob)
    stream.flush()


class OverLimit(Exception):
    """A copy took too much time or memory. The argument is the reply that says so."""


class Fork:
    """Calls a function in a copy of this process. After a crash, a new copy costs far less than the imports did."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.used, self.id = False, os.fork()
        if self.id == 0:
            try:
                os.dup2(self.log.fileno(), 2)
                ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
                self.pipe.close()
                while True:
                    theirs.send(function(*theirs.recv()))
            finally:
                os._exit(getattr(sys.exc_info()[1], "code", None) or 1)
        theirs.close()

    def call(self, *arguments: Any, seconds: float = math.inf, memory: float = math.inf) -> Any:
        """The function's result, or the exit code of a copy that died: negative for a signal."""
        self.used, deadline, most = True, time.monotonic() + seconds, self.resident() + memory
        self.log.truncate(self.log.seek(0))
        try:
            self.pipe.send(arguments)
            while not self.pipe.poll(TICK):
                # A process that it started may hold the pipe open after its death.
                if os.waitid(os.P_PID, self.id, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    raise EOFError
                if time.monotonic() > deadline:
                    raise OverLimit({"hung": int(seconds)})
                if self.resident() > most:
                    raise OverLimit({"crashed": {"how": "out of memory"}})
            return self.pipe.recv()
        except (EOFError, OSError):
            status, self.id = os.waitpid(self.id, 0)[1], 0
            return os.waitstatus_to_exitcode(status)

    def resident(self) -> int:
        with open(f"/proc/{self.id}/statm") as sizes:
            return int(sizes.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def panic(self) -> dict[str, str]:
        """Where and why it panicked in its last call, if the runtime is written in Rust and did."""
        log = os.pread(self.log.fileno(), 1 << 16, 0).decode(errors="replace")
        found = re.search(r"panicked at (\S+?:\d+).*\n(.*)", log)
        return {"site": "/".join(found[1].split("/")[-3:]), "log": found[2]} if found else {}

    def __del__(self) -> None:
        if self.id:
            os.kill(self.id, signal.SIGKILL)
            os.waitpid(self.id, 0)


def load(name: str, distribution: str, device: str) -> tuple[Any, str]:
    backend: Any
    if "\n" in name:
        backend = types.ModuleType("adapter")
        exec(name, backend.__dict__)
    else:
        backend = importlib.import_module(name)
    if hasattr(backend, "prepare"):
        importlib.import_module("onnx")
    elif "\n" not in name:
        raise TypeError(f"{name} has no `prepare`, so it is no ONNX backend")
    if hasattr(backend, "supports_device") and Fork(backend.supports_device).call(device) is not True:
        raise ValueError(f"this build does not support {device}")
    try:
        return backend, importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return backend, str(
            getattr(backend, "__version__", getattr(sys.modules.get(distribution), "__version__", "local"))
        )


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".encode(errors="replace").decode()


def inferred_shape(prepared: Any) -> list[int] | None:
    """None unless the backend gives one, with a number for every extent."""
    shape = getattr(prepared, "inferred_shape", None)
    if shape is None or not all(isinstance(extent, numbers.Integral) for extent in shape):
        return None
    return [int(extent) for extent in shape]


def as_array(result: Any, declared: Any) -> Any:
    """An output that is None has been lost without an error, so it has no elements."""
    import numpy as np
    import onnx

    lost = np.empty(0, onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type))
    return lost if result is None else np.asarray(result)


def outcome_of(error: Exception) -> dict[str, str]:
    """The reply for an error of the backend."""
    names = {kind.__name__ for kind in type(error).__mro__}
    kind = "unsupported" if names & set(DECLINED) else "unchecked" if names & set(UNCHECKED) else "refused"
    return {kind: describe(error)}


def lacks_bfloat16(model: Any) -> bool:
    """Whether it takes or gives that type, for which onnx before 1.19 has no numpy type."""
    import onnx

    types = {one.type.tensor_type.elem_type for one in [*model.graph.input, *model.graph.output]}
    bfloat16 = onnx.TensorProto.BFLOAT16
    return bfloat16 in types and onnx.helper.tensor_dtype_to_np_dtype(bfloat16).name != "bfloat16"


def arrays(tensors: list[Any], data: io.BytesIO) -> dict[str, Any]:
    """The inputs of one run by name, which cannot be written to."""
    import numpy as np
    import onnx

    types = [onnx.helper.tensor_dtype_to_np_dtype(tensor["type"]) for tensor in tensors]
    return {
        tensor["name"]: np.frombuffer(data.read(tensor["bytes"]), dtype).reshape(tensor["shape"])
        for tensor, dtype in zip(tensors, types, strict=True)
    }


def answer(backend: Any, device: str, request: Any, blob: bytes) -> tuple[object, bytes]:
    import onnx

    data = io.BytesIO(blob)
    model = onnx.load_from_string(data.read(request["model"]))
    if lacks_bfloat16(model):
        return {"unsupported": f"onnx {onnx.__version__} has no numpy type for bfloat16"}, b""
    runs = [arrays(tensors, data) for tensors in request["runs"]]
    try:
        # ONNX's own test runner passes the model alone, so that is all that some backends take.
        arguments = (model,) if device == "CPU" else (model, device)
        if hasattr(backend, "is_compatible") and not backend.is_compatible(*arguments):
            return {"unsupported": "the backend says that it is not compatible with this model"}, b""
        prepared = backend.prepare(model, device, **request["settings"])
        for given in runs:
            inputs = {one.name: given[one.name].copy() for one in model.graph.input if one.name in given}
            results = prepared.run(list(inputs.values()))
        found = {one.name: (as_array(results[nth], one), one) for nth, one in enumerate(model.graph.output)}
    except Exception as error:
        return outcome_of(error), b""
    for output, declared in found.values():
        wanted = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
        if output.dtype != wanted:
            return {"refused": f"output {declared.name} is {output.dtype}, not {wanted}"}, b""
    outputs = [found[name][0] for name in request["outputs"]]
    reply = {
        "shapes": [output.shape for output in outputs],
        "inferred": inferred_shape(prepared),
        "rewritten": getattr(prepared, "rewritten", None) if backend.__name__ == "adapter" else None,
        "overwritten": [name for name, array in inputs.items() if array.tobytes() != given[name].tobytes()],
    }
    return {"answered": reply}, b"".join(output.tobytes() for output in outputs)


def pass_on(backend: Any, request: Any, blob: bytes) -> tuple[object, bytes]:
    try:
        reply, blob = backend.respond(request, blob)
    except Exception as error:
        return outcome_of(error), b""
    return {"answered": reply}, blob


def serve(backend: Any, device: str, request: Any, blob: bytes) -> tuple[object, bytes]:
    """The backend's errors have been caught by here, so any other is this file's."""
    try:
        return answer(backend, device, request, blob) if "model" in request else pass_on(backend, request, blob)
    except Exception as error:
        return {"unchecked": f"convict's adapter failed: {describe(error)}"}, b""


def main() -> None:
    # Backends print to standard output, so frames go out through a private copy of it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    name, distribution, device, own_bug = sys.argv[1:]
    sys.excepthook = lambda _, error, __: print(own_bug, *traceback.format_exception(error)[-2:], file=sys.stderr)
    try:
        backend, version = load(name, distribution, device)
    except Exception as error:
        return send(replies, {"unavailable": describe(error)})
    send(replies, {"ready": {"version": version, "transforms": bool(getattr(backend, "uses_winograd", True))}})
    run = functools.partial(serve, backend, device)
    fork = Fork(run)
    while header := sys.stdin.buffer.read(12):
        text, length = struct.unpack("<II", header[4:])
        request, blob = json.loads(sys.stdin.buffer.read(text)), sys.stdin.buffer.read(length)
        if request["fresh"] and fork.used:
            fork = Fork(run)
        try:
            reply = fork.call(request, blob, **{limit: request[limit] or math.inf for limit in ("seconds", "memory")})
        except OverLimit as limit:
            reply, fork = (limit.args[0], b""), Fork(run)
        if isinstance(reply, int):
            panic, fork = fork.panic(), Fork(run)
            how = signal.Signals(-reply).name if reply < 0 else f"exit status {reply}"
            reply = {"crashed": {"how": how, **panic}}, b""
        send(replies, *reply)


if __name__ == "__main__":
    main()

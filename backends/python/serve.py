"""Runs models on a module with the `onnx.backend` interface, for the worker that started it.

Arguments: the module's name or its source, the distribution whose version counts, and CPU or CUDA.
Frames are those of docs/architecture.md. A request's blob is the model and then each input; a reply's is each output.
"""

import importlib
import importlib.metadata
import json
import os
import struct
import sys
import types
from typing import Any, BinaryIO

DECLINED = ("NotImplementedError", "SkipTest")


def send(stream: BinaryIO, message: object, blob: bytes = b"") -> None:
    text = json.dumps(message).encode()
    stream.write(b"CVT1" + struct.pack("<II", len(text), len(blob)) + text + blob)
    stream.flush()


def load(name: str, distribution: str, device: str) -> tuple[Any, str]:
    import onnx  # noqa: F401

    backend: Any
    if "\n" in name:
        backend = types.ModuleType("adapter")
        exec(name, backend.__dict__)
    else:
        backend = importlib.import_module(name)
    if not hasattr(backend, "prepare"):
        raise TypeError(f"{name} has no `prepare`, so it is no ONNX backend")
    if hasattr(backend, "supports_device") and not backend.supports_device(device):
        raise ValueError(f"this build does not support {device}")
    try:
        return backend, importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:
        return backend, str(getattr(backend, "__version__", getattr(sys.modules.get(distribution), "__version__", "local")))


def answer(backend: Any, device: str, request: Any, blob: bytes) -> tuple[object, bytes]:
    import numpy as np
    import onnx

    at, inputs = request["model"], []
    model = onnx.load_from_string(blob[:at])
    for tensor in request["inputs"]:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor["type"])
        inputs.append(np.frombuffer(blob[at : at + tensor["bytes"]], dtype).reshape(tensor["shape"]).copy())
        at += tensor["bytes"]
    try:
        if hasattr(backend, "is_compatible") and not backend.is_compatible(model, device):
            return {"unsupported": "the backend says that it is not compatible with this model"}, b""
        prepared = backend.prepare(model, device)
        results = prepared.run(inputs)
        outputs = [np.asarray(results[nth]) for nth in range(len(model.graph.output))]
    except Exception as error:
        declined = isinstance(error, MemoryError) or any(kind.__name__ in DECLINED for kind in type(error).__mro__)
        return {"unsupported" if declined else "refused": f"{type(error).__name__}: {error}"}, b""
    for output, declared in zip(outputs, model.graph.output, strict=True):
        wanted = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
        if output.dtype != wanted:
            return {"refused": f"output {declared.name} is {output.dtype}, not {wanted}"}, b""
    found = {"shapes": [output.shape for output in outputs], "inferred": getattr(prepared, "inferred_shape", None)}
    return {"answered": found}, b"".join(output.tobytes() for output in outputs)


def main() -> None:
    # Backends print to standard output, so frames go out through a private copy of it.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    name, distribution, device = sys.argv[1:]
    try:
        backend, version = load(name, distribution, device)
    except Exception as error:
        return send(replies, {"unavailable": f"{type(error).__name__}: {error}"})
    send(replies, {"ready": {"version": version}})
    while header := sys.stdin.buffer.read(12):
        text, blob = struct.unpack("<II", header[4:])
        request = json.loads(sys.stdin.buffer.read(text))
        send(replies, *answer(backend, device, request, sys.stdin.buffer.read(blob)))


if __name__ == "__main__":
    main()

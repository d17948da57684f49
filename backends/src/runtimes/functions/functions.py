# Calls a user's functions, which are named and shaped as in torch.nn.functional. serve.py hands it each request.
import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

# What a function may ask of its arguments before it has begun to compute.
QUESTIONS = {"__get__", "__len__", "contiguous", "dim", "element_size", "is_contiguous", "is_floating_point", "numel"}
QUESTIONS |= {"ndimension", "size", "stride"}
# PyTorch's words for a type that it has no kernel for.
LACKS = "not implemented for"

load: Callable[[], Any]
device = "cpu"
names: dict[str, str] = {}
uses_winograd = False
__version__ = ""


class Began(BaseException):
    """The function has got past its checks."""


class StopAtWork(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") not in QUESTIONS:
            raise Began
        return function(*args, **(kwargs or {}))


def import_file(path: Path) -> Any:
    """Its package and its repository come first on the path, so that two checkouts share no module."""
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    sys.path[:0] = map(str, [root, *[folder for folder in path.parents if (folder / ".git").exists()][:1]])
    name = ".".join(path.with_suffix("").relative_to(root).parts).removesuffix(".__init__")
    spec: Any = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(name, module)
    spec.loader.exec_module(module)
    return module


def interpret_triton() -> None:
    """Without a GPU, Triton's kernels run in its interpreter, and with the first of their configurations."""
    os.environ["TRITON_INTERPRET"] = "1"
    if importlib.util.find_spec("triton"):
        import triton

        autotune = triton.autotune
        triton.autotune = lambda configs, *more, **named: autotune(configs[:1], *more, **named)


def start(file: str, on: str, only: dict[str, str]) -> None:
    """`only` gives the file's own name for each function that is tested. If it is empty, all are."""
    global load, device, names, uses_winograd, __version__
    path, device, names = Path(file).absolute(), on, only
    __version__, load = hashlib.sha256(path.read_bytes()).hexdigest()[:8], functools.cache(lambda: import_file(path))
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    os.environ["TRITON_F32_DEFAULT"] = "ieee"
    # A CUDA context does not outlive a fork, so on a GPU each copy of this process imports the file for itself.
    if device == "cpu":
        interpret_triton()
    uses_winograd = device != "cpu" or getattr(load(), "uses_winograd", False)


def supports_device(name: str) -> bool:
    return name == "CPU" or bool(torch.cuda.is_available())


def is_interpreted() -> bool:
    """Whether anything has defined a Triton kernel."""
    return "triton.runtime.interpreter" in sys.modules


def function_of(name: str) -> Any:
    function = getattr(load(), names.get(name, "" if names else name), None)
    if not callable(function):
        raise NotImplementedError(f"the file has no {name}")
    return function


def tensor_of(about: Any, data: io.BytesIO) -> Any:
    """With no data for it, its memory is left as it comes."""
    dtype, shape, strides = getattr(torch, about["dtype"]), about["shape"], about["strides"]
    if not about["bytes"]:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)
    return (
        torch.frombuffer(bytearray(data.read(about["bytes"])), dtype=dtype)
        .to(device, copy=True)
        .as_strided(shape, strides)
    )


def bytes_of(tensor: Any) -> bytes:
    dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    return bytes(dense.view(-1).view(torch.uint8).numpy().tobytes())


def forward(call: Any, operands: list[Any]) -> list[Any]:
    if call["plane"]:
        operands = [operands[0], operands[1] % call["plane"]]
    arguments = [tuple(one) if isinstance(one, list) else one for one in call["arguments"]]
    result = function_of(call["name"])(*operands, *arguments)
    return list(result) if isinstance(result, tuple | list) else [result]


def backward(call: Any, operands: list[Any], dy: Any) -> list[Any]:
    wanted = [operands[slot].requires_grad_() for slot in call["gradients"]]
    try:
        y = forward(call, operands)[0]
    except Exception as error:
        # If it fails without gradients too, that error is the one to report.
        forward(call, [one.detach() for one in operands])
        raise NotImplementedError(f"{call['name']} is not differentiable: {error}") from None
    gradients = torch.autograd.grad(y, wanted, dy, allow_unused=True) if y.requires_grad else [None]
    if any(one is None for one in gradients):
        raise NotImplementedError(f"{call['name']} is not differentiable")
    return list(gradients)


def run(request: Any, blob: bytes) -> tuple[dict[str, Any], bytes]:
    call, data = request["call"], io.BytesIO(blob)
    tensors = [tensor_of(about, data) for about in request["tensors"]]
    if is_interpreted() and (request["is_layer"] or tensors[0].dtype == torch.bfloat16):
        raise NotImplementedError("Triton's interpreter has no bfloat16, and is too slow for a real layer")
    operands = tensors[:-1] if call["gradients"] else tensors
    if not blob:
        with contextlib.suppress(Began), StopAtWork():
            forward(call, operands)
        return {}, b""
    before = [bytes_of(one) for one in tensors]
    outputs = backward(call, operands, tensors[-1]) if call["gradients"] else forward(call, operands)
    wanted = [getattr(torch, name) for name in request["outputs"]]
    if (given := [getattr(one, "dtype", type(one).__name__) for one in outputs]) != wanted:
        raise TypeError(f"it returns {given}, not {wanted}")
    changed = [str(nth) for nth, one in enumerate(tensors) if bytes_of(one) != before[nth]]
    return {"shapes": [one.shape for one in outputs], "overwritten": changed}, b"".join(map(bytes_of, outputs))


def respond(request: Any, blob: bytes) -> tuple[dict[str, Any], bytes]:
    """A request with no call only asks whether the file has a function."""
    if "call" not in request:
        function_of(request["name"])
        return {"is_slow": is_interpreted()}, b""
    try:
        return run(request, blob)
    except RuntimeError as error:
        raise (NotImplementedError(str(error)) if LACKS in str(error) else error) from None

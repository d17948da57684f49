"""A Triton max pool whose padding holds 0, and not minus infinity."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=["count"])
@triton.jit
def pool(x, y, count, size, out, stride, pad, dilation, KERNEL: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    best = tl.full([BLOCK], float("-inf"), tl.float32)
    for tap in tl.static_range(KERNEL):
        place = at % out * stride - pad + tap * dilation
        value = tl.load(x + at // out * size + place, (at < count) & (place >= 0) & (place < size), other=0.0)
        best = tl.maximum(best, value, tl.PropagateNan.ALL)
    tl.store(y + at, best, at < count)


def max_pool1d(x, kernel, stride, padding, dilation, ceil_mode, return_indices=False):
    if x.dtype != torch.float32 or ceil_mode or return_indices:
        raise NotImplementedError
    size = x.shape[2]
    out = (size + 2 * padding[0] - dilation[0] * (kernel[0] - 1) - 1) // stride[0] + 1
    y = x.new_empty(*x.shape[:2], out)
    arguments = y.numel(), size, out, stride[0], padding[0], dilation[0], kernel[0]
    pool[lambda meta: (triton.cdiv(y.numel(), meta["BLOCK"]),)](x.contiguous(), y, *arguments)
    return y

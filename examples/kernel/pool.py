"""A kernel for `convict fuzz -b kernel@FILE.py`.

Define any pooling or convolution function of torch.nn.functional, with the same arguments. Sizes come as tuples.
Raise NotImplementedError for what you do not support.
If autograd gets through a function, its gradients are judged too.
"""

import itertools

import torch

Pair = tuple[int, int]


def avg_pool2d(
    x: torch.Tensor,
    kernel_size: Pair,
    stride: Pair,
    padding: Pair = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> torch.Tensor:
    if x.dtype != torch.float32 or ceil_mode or divisor_override:
        raise NotImplementedError("float32 only, with no ceil_mode or divisor_override")
    pads = (padding[1], padding[1], padding[0], padding[0])
    counted = torch.nn.functional.pad(torch.ones_like(x), pads, value=float(count_include_pad))
    return window_sums(torch.nn.functional.pad(x, pads), kernel_size, stride) / window_sums(
        counted, kernel_size, stride
    )


def window_sums(x: torch.Tensor, kernel_size: Pair, stride: Pair) -> torch.Tensor:
    height, width = ((x.shape[2 + axis] - kernel_size[axis]) // stride[axis] + 1 for axis in range(2))
    sums = x.new_zeros(*x.shape[:2], height, width)
    for row, column in itertools.product(*map(range, kernel_size)):
        sums = sums + x[:, :, row :: stride[0], column :: stride[1]][:, :, :height, :width]
    return sums

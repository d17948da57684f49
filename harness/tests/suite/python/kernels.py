"""Kernels with one planted fault each, and a right one. A test picks one with `only=`."""

import torch
import torch.nn.functional as F


def right(*arguments):
    return F.conv2d(*arguments)


def counts_every_pad(x, kernel, stride, padding, ceil_mode, count_include_pad, divisor=None):
    return F.avg_pool2d(x, kernel, stride, padding, ceil_mode, True, divisor)


def takes_every_input_as_dense(x, *arguments):
    return F.max_pool2d(x.as_strided(x.shape, torch.empty(x.shape).stride()), *arguments)


def gives_each_group_the_first_bias(x, w, b, stride, padding, dilation, groups):
    return F.conv2d(x, w, b if b is None else b[: len(b) // groups].repeat(groups), stride, padding, dilation, groups)


class Average(torch.autograd.Function):
    @staticmethod
    def forward(context, x, kernel, stride):
        context.about = x.shape, kernel[0], stride[0]
        return F.avg_pool1d(x, kernel, stride)

    @staticmethod
    def backward(context, dy):
        shape, kernel, stride = context.about
        dx = dy.new_zeros(shape)
        for at in range(dy.shape[2]):
            dx[:, :, at * stride : at * stride + kernel] = dy[:, :, at : at + 1] / kernel
        return dx, None, None


def loses_gradients_where_windows_overlap(x, kernel, stride, padding, ceil_mode, count_include_pad):
    if padding[0] or ceil_mode:
        raise NotImplementedError
    return Average.apply(x, kernel, stride)


def goes_through_numpy(x, w, b, stride, padding, dilation, groups):
    if x.dtype != torch.float32 or groups > 1:
        raise NotImplementedError
    return F.conv2d(torch.from_numpy(x.numpy()), w.detach(), b if b is None else b.detach(), stride, padding, dilation)

//! Makes a call through tch. repro.py.j2 makes the same one in Python.

use super::extras;
use super::layout::Layout;
use super::mapping::{Call, Function};
use super::quantised::Quantised;
use convict_core::backward::Gradient;
use tch::{Device, Kind, TchError, Tensor};

type Result<T> = std::result::Result<T, TchError>;

/// The form of a method for the call's number of axes.
macro_rules! by_rank {
    ($call:expr, $tensor:expr, [$($axes:literal => $method:ident),+] $arguments:tt) => {
        match $call.axes() {
            $($axes => $tensor.$method $arguments,)+
            axes => Err(TchError::Shape(format!("it has no form for {axes} axes"))),
        }
    };
}

/// The outputs of `call`, in the order of its case's. `tensors` are the case's too.
pub fn run(call: &Call, mut tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
    if let Some(quantised) = &call.quantised {
        return Ok(vec![quantised_forward(call, quantised, &tensors)?.f_int_repr()?]);
    }
    match tensors.pop_if(|_| !call.gradients.is_empty()) {
        None => forward(call, &tensors)
            .map(|(y, indices)| [y].into_iter().chain(indices.filter(|_| call.has_indices)).collect()),
        Some(dy) if call.is_direct => direct_backward(call, &tensors, &dy),
        Some(dy) => {
            let wanted = Vec::from_iter(call.gradients.iter().map(|&own| &tensors[own as usize]));
            wanted.iter().try_for_each(|own| own.f_set_requires_grad(true).map(drop))?;
            extras::gradients(&forward(call, &tensors)?.0, &wanted, &dy)
        }
    }
}

/// The output, and the indices if the function gives any.
fn forward(call: &Call, operands: &[Tensor]) -> Result<(Tensor, Option<Tensor>)> {
    let Call { kernel, stride, padding, dilation, output_size, ceil_mode, p, .. } = call;
    let (x, indexed) = (&operands[0], |(y, indices)| (y, Some(indices)));
    let y = match call.function {
        Function::MaxPool if call.has_indices || call.is_direct => {
            return by_rank!(call, x, [1 => f_max_pool1d_with_indices, 2 => f_max_pool2d_with_indices, 3 => f_max_pool3d_with_indices]
                (kernel, stride, padding, dilation, *ceil_mode)).map(indexed);
        }
        Function::AdaptiveMaxPool => {
            return by_rank!(call, x, [1 => f_adaptive_max_pool1d, 2 => f_adaptive_max_pool2d, 3 => f_adaptive_max_pool3d]
                (output_size)).map(indexed);
        }
        Function::MaxPool => by_rank!(call, x, [1 => f_max_pool1d, 2 => f_max_pool2d, 3 => f_max_pool3d]
            (kernel, stride, padding, dilation, *ceil_mode)),
        Function::AvgPool if call.axes() == 1 => {
            x.f_avg_pool1d(kernel, stride, padding, *ceil_mode, call.count_include_pad)
        }
        Function::AvgPool => by_rank!(call, x, [2 => f_avg_pool2d, 3 => f_avg_pool3d]
            (kernel, stride, padding, *ceil_mode, call.count_include_pad, call.divisor_override)),
        Function::AdaptiveAvgPool => {
            by_rank!(call, x, [1 => f_adaptive_avg_pool1d, 2 => f_adaptive_avg_pool2d, 3 => f_adaptive_avg_pool3d](output_size))
        }
        Function::Conv => conv(call, operands),
        Function::ConvTranspose => {
            by_rank!(call, x, [1 => f_conv_transpose1d, 2 => f_conv_transpose2d, 3 => f_conv_transpose3d]
            (&operands[1], operands.get(2), stride, padding, &call.output_padding, call.groups, dilation))
        }
        Function::LpPool => extras::lp_pool(call, x),
        Function::PowersPooled => {
            sum_pool(call, &x.f_abs()?.f_pow_tensor_scalar(*p)?)?.f_pow_tensor_scalar(1.0 / *p as f64)
        }
        Function::Norm => x.f_norm_scalaropt_dim(*p, &[2, 3, 4][..call.axes()], true),
        Function::MaxUnpool => unpool(call, x, &operands[1]),
    };
    Ok((y?, None))
}

fn conv(call: &Call, operands: &[Tensor]) -> Result<Tensor> {
    let (Call { stride, padding, dilation, groups, .. }, w, b) = (call, &operands[1], operands.get(2));
    let padded = call.padded.as_ref().map(|(mode, pads)| operands[0].f_pad(pads, mode, None)).transpose()?;
    let x = padded.as_ref().unwrap_or(&operands[0]);
    match call.is_same {
        true => by_rank!(call, x, [1 => f_conv1d_padding, 2 => f_conv2d_padding, 3 => f_conv3d_padding]
            (w, b, stride, "same", dilation, *groups)),
        false => {
            by_rank!(call, x, [1 => f_conv1d, 2 => f_conv2d, 3 => f_conv3d](w, b, stride, padding, dilation, *groups))
        }
    }
}

fn sum_pool(call: &Call, x: &Tensor) -> Result<Tensor> {
    let Call { kernel, stride, padding, ceil_mode, .. } = call;
    if call.axes() == 1 {
        return x
            .f_unsqueeze(2)?
            .f_avg_pool2d([1, kernel[0]], [1, stride[0]], [0, padding[0]], *ceil_mode, true, 1)?
            .f_squeeze_dim(2);
    }
    by_rank!(call, x, [2 => f_avg_pool2d, 3 => f_avg_pool3d](kernel, stride, padding, *ceil_mode, true, 1))
}

/// `indices` count through the whole output, and libtorch's within one plane.
fn unpool(call: &Call, x: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let size = &call.output_size;
    let indices = laid_out(call.indices_layout, indices.f_remainder(convict_core::volume(size).max(1))?)?;
    match call.axes() {
        1 => x.f_unsqueeze(3)?.f_max_unpool2d(&indices.f_unsqueeze(3)?, [size[0], 1])?.f_squeeze_dim(3),
        2 => x.f_max_unpool2d(&indices, size),
        _ => x.f_max_unpool3d(&indices, size, &call.stride, &call.padding),
    }
}

fn laid_out(layout: Option<Layout>, tensor: Tensor) -> Result<Tensor> {
    let Some(layout) = layout else { return Ok(tensor) };
    copied(&tensor, &layout.strides(&tensor.size()), tensor.device())
}

/// A plain copy would make a tensor with gaps dense, and so choose another kernel.
pub fn copied(tensor: &Tensor, strides: &[i64], device: Device) -> Result<Tensor> {
    let mut copy = Tensor::f_empty_strided(tensor.size(), strides, (tensor.f_kind()?, device))?;
    copy.f_copy_(tensor).map(|()| copy)
}

/// The backward operator itself, for arguments that autograd never gives it.
fn direct_backward(call: &Call, operands: &[Tensor], dy: &Tensor) -> Result<Vec<Tensor>> {
    let (Call { kernel, stride, padding, dilation, ceil_mode, .. }, x) = (call, &operands[0]);
    let indices = || laid_out(call.indices_layout, forward(call, operands)?.1.expect("a max pool gives indices"));
    let dx = match call.function {
        Function::MaxPool => {
            by_rank!(call, x, [2 => f_max_pool2d_with_indices_backward, 3 => f_max_pool3d_with_indices_backward]
            (dy, kernel, stride, padding, dilation, *ceil_mode, &indices()?))
        }
        Function::AdaptiveMaxPool => {
            by_rank!(call, x, [2 => f_adaptive_max_pool2d_backward, 3 => f_adaptive_max_pool3d_backward](dy, &indices()?))
        }
        Function::AvgPool => by_rank!(call, x, [2 => f_avg_pool2d_backward, 3 => f_avg_pool3d_backward]
            (dy, kernel, stride, padding, *ceil_mode, call.count_include_pad, call.divisor_override)),
        Function::AdaptiveAvgPool => {
            by_rank!(call, x, [2 => f_internal_adaptive_avg_pool2d_backward, 3 => f_internal_adaptive_avg_pool3d_backward](dy))
        }
        _ => {
            let wanted = std::array::from_fn(|nth| call.gradients.contains(&Gradient::ALL[nth]));
            return extras::convolution_backward(call, operands, dy, wanted);
        }
    };
    Ok(vec![dx?])
}

/// `numbers` must outlive it.
fn list<T>(numbers: &[T], kind: Kind) -> Result<Tensor> {
    // SAFETY: each caller names the kind of its numbers, and has them for as long as the call lasts.
    unsafe { Tensor::f_from_blob(numbers.as_ptr().cast(), &[numbers.len() as i64], &[1], kind, Device::Cpu) }
}

/// `integers` are the case's tensors.
fn quantised_forward(call: &Call, quantised: &Quantised, integers: &[Tensor]) -> Result<Tensor> {
    let x = integers[0].f_internal_make_per_tensor_quantized_tensor(quantised.x.0, quantised.x.1)?;
    let Some(weights) = &quantised.weights else { return Ok(forward(call, &[x])?.0) };
    let (scales, zero_points) = (&weights.scales, &weights.zero_points);
    let w = match weights.axis {
        Some(axis) => integers[1].f_internal_make_per_channel_quantized_tensor(
            &list(scales, Kind::Double)?,
            &list(zero_points, Kind::Int64)?,
            axis,
        ),
        None => integers[1].f_internal_make_per_tensor_quantized_tensor(scales[0], zero_points[0]),
    };
    let b = quantised.bias.as_ref().map(|values| list(values, Kind::Float)).transpose()?;
    extras::quantised_conv(call, &Vec::from_iter([x, w?].into_iter().chain(b)), quantised.has_relu, quantised.y)
}

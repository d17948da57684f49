//! The only code that links libtorch. A convict worker loads it and passes it calls that are already mapped.

pub mod abi;

use abi::{Call, Callback, Function, MAX_RANK, Reply, View};
use std::ffi::{CStr, c_char, c_void};
use tch::{Device, Kind, TchError, Tensor};

/// Runs `call` and hands the result to `done`, exactly once.
///
/// # Safety
/// Every view in `call` must describe readable memory of the call's element type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn convict_torch_call(call: &Call, context: *mut c_void, done: Callback) {
    let mut reply = Reply { y: View::ABSENT, indices: View::ABSENT, error: std::ptr::null(), error_len: 0 };
    let result = run(call).map_err(|error| match error {
        TchError::Torch(text) => text,
        other => other.to_string(),
    });
    match &result {
        Ok((y, indices)) => {
            reply.y = view(y);
            reply.indices = indices.as_ref().map_or(View::ABSENT, view);
        }
        Err(text) => (reply.error, reply.error_len) = (text.as_ptr(), text.len()),
    }
    // SAFETY: `result` owns what `reply` points to, and outlives the callback.
    unsafe { done(context, &reply) }
}

fn run(call: &Call) -> Result<(Tensor, Option<Tensor>), TchError> {
    let x = borrow(call, &call.x)?;
    let axes = call.x.rank - 2;
    let (k, s) = (&call.kernel[..axes], &call.stride[..axes]);
    let (p, d) = (&call.padding[..axes], &call.dilation[..axes]);
    let (ceil, count_pad) = (call.ceil_mode, call.count_include_pad);
    let with_indices = |(y, indices)| (y, Some(indices));
    let (y, indices) = match (call.function, axes) {
        (Function::MaxPool, 1) => (x.f_max_pool1d(k, s, p, d, ceil)?, None),
        (Function::MaxPool, 2) => (x.f_max_pool2d(k, s, p, d, ceil)?, None),
        (Function::MaxPool, _) => (x.f_max_pool3d(k, s, p, d, ceil)?, None),
        (Function::MaxPoolWithIndices, 1) => with_indices(x.f_max_pool1d_with_indices(k, s, p, d, ceil)?),
        (Function::MaxPoolWithIndices, 2) => with_indices(x.f_max_pool2d_with_indices(k, s, p, d, ceil)?),
        (Function::MaxPoolWithIndices, _) => with_indices(x.f_max_pool3d_with_indices(k, s, p, d, ceil)?),
        (Function::AvgPool, 1) => (x.f_avg_pool1d(k, s, p, ceil, count_pad)?, None),
        (Function::AvgPool, 2) => (x.f_avg_pool2d(k, s, p, ceil, count_pad, None)?, None),
        (Function::AvgPool, _) => (x.f_avg_pool3d(k, s, p, ceil, count_pad, None)?, None),
        (Function::Conv, _) => {
            let weight = borrow(call, &call.weight)?;
            let bias = if call.bias.data.is_null() { None } else { Some(borrow(call, &call.bias)?) };
            let y = match axes {
                1 => x.f_conv1d(&weight, bias, s, p, d, call.groups)?,
                2 => x.f_conv2d(&weight, bias, s, p, d, call.groups)?,
                _ => x.f_conv3d(&weight, bias, s, p, d, call.groups)?,
            };
            (y, None)
        }
        (Function::ConvTranspose, _) => {
            let (weight, extra) = (borrow(call, &call.weight)?, &call.output_padding[..axes]);
            let bias = if call.bias.data.is_null() { None } else { Some(borrow(call, &call.bias)?) };
            let y = match axes {
                1 => x.f_conv_transpose1d(&weight, bias, s, p, extra, call.groups, d)?,
                2 => x.f_conv_transpose2d(&weight, bias, s, p, extra, call.groups, d)?,
                _ => x.f_conv_transpose3d(&weight, bias, s, p, extra, call.groups, d)?,
            };
            (y, None)
        }
        (Function::LpPool, _) => (lp_pool(&x, call)?, None),
        (Function::PowersPooled, _) => {
            let powers = x.f_abs()?.f_pow_tensor_scalar(call.p)?;
            let sums = match axes {
                1 => powers
                    .f_unsqueeze(2)?
                    .f_avg_pool2d([1, k[0]], [1, s[0]], [0, p[0]], ceil, true, 1)?
                    .f_squeeze_dim(2)?,
                2 => powers.f_avg_pool2d(k, s, p, ceil, true, 1)?,
                _ => powers.f_avg_pool3d(k, s, p, ceil, true, 1)?,
            };
            (sums.f_pow_tensor_scalar(1.0 / call.p as f64)?, None)
        }
        (Function::AdaptiveAvgPool, 1) => (x.f_adaptive_avg_pool1d(1)?, None),
        (Function::AdaptiveAvgPool, 2) => (x.f_adaptive_avg_pool2d([1; 2])?, None),
        (Function::AdaptiveAvgPool, _) => (x.f_adaptive_avg_pool3d([1; 3])?, None),
        (Function::AdaptiveMaxPool, 1) => (x.f_adaptive_max_pool1d(1)?.0, None),
        (Function::AdaptiveMaxPool, 2) => (x.f_adaptive_max_pool2d([1; 2])?.0, None),
        (Function::AdaptiveMaxPool, _) => (x.f_adaptive_max_pool3d([1; 3])?.0, None),
        (Function::Norm, _) => (x.f_norm_scalaropt_dim(call.p, &[2, 3, 4][..axes], true)?, None),
        (Function::MaxUnpool, _) => {
            let size = &call.output_size[..axes];
            let indices =
                borrow_as(call, &call.weight, Kind::Int64)?.f_remainder(size.iter().product::<i64>().max(1))?;
            let y = match axes {
                1 => x.f_unsqueeze(3)?.f_max_unpool2d(&indices.f_unsqueeze(3)?, [size[0], 1])?.f_squeeze_dim(3)?,
                2 => x.f_max_unpool2d(&indices, size)?,
                _ => x.f_max_unpool3d(&indices, size, s, p)?,
            };
            (y, None)
        }
    };
    let to_host = |tensor: Tensor| {
        if call.cuda && !tensor.device().is_cuda() {
            return Err(TchError::Torch("the result was computed on the CPU, not on the GPU".into()));
        }
        tensor.f_to_device(Device::Cpu)?.f_contiguous()
    };
    Ok((to_host(y)?, indices.map(to_host).transpose()?))
}

fn lp_pool(x: &Tensor, call: &Call) -> Result<Tensor, TchError> {
    unsafe extern "C" {
        fn convict_lp_pool(
            x: *const c_void,
            p: f64,
            kernel: *const i64,
            stride: *const i64,
            ceil_mode: bool,
            error: *mut *const c_char,
        ) -> *mut c_void;
    }
    let (kernel, stride, mut error) = (call.kernel.as_ptr(), call.stride.as_ptr(), std::ptr::null());
    // SAFETY: this is the signature in lp_pool.cpp. A `Tensor` owns a `torch::Tensor` that came from `new`.
    unsafe {
        let y = convict_lp_pool(x.as_ptr().cast(), call.p as f64, kernel, stride, call.ceil_mode, &mut error);
        if y.is_null() {
            Err(TchError::Torch(CStr::from_ptr(error).to_string_lossy().into()))
        } else {
            Ok(Tensor::from_ptr(y.cast()))
        }
    }
}

fn borrow(call: &Call, view: &View) -> Result<Tensor, TchError> {
    let kind = match call.element_type {
        1 => Kind::Float,
        2 => Kind::Uint8,
        3 => Kind::Int8,
        10 => Kind::Half,
        11 => Kind::Double,
        16 => Kind::BFloat16,
        other => return Err(TchError::Kind(format!("ONNX element type {other}"))),
    };
    borrow_as(call, view, kind)
}

fn borrow_as(call: &Call, view: &View, kind: Kind) -> Result<Tensor, TchError> {
    let (shape, strides) = (&view.shape[..view.rank], &view.strides[..view.rank]);
    // SAFETY: the caller of `convict_torch_call` vouches for the view, and the tensor ends with the call.
    let tensor = unsafe { Tensor::f_from_blob(view.data, shape, strides, kind, Device::Cpu) }?;
    if call.cuda { tensor.f_to_device(Device::Cuda(0)) } else { Ok(tensor) }
}

fn view(tensor: &Tensor) -> View {
    let size = tensor.size();
    let rank = size.len().min(MAX_RANK);
    // An empty tensor has a null pointer, which would read as "absent".
    let data = if tensor.numel() == 0 { std::ptr::dangling() } else { tensor.data_ptr().cast_const().cast() };
    let mut view = View { data, rank, ..View::ABSENT };
    view.shape[..rank].copy_from_slice(&size[..rank]);
    view
}

//! What libtorch has and tch lacks. The end of bridge.cpp defines these.

use super::mapping::{Call, Function};
use std::ffi::{CStr, c_char, c_void};
use tch::{TchError, Tensor};

type Raw = *const c_void;

/// Mirrors `Window` in bridge.cpp.
#[repr(C)]
struct Window {
    axes: usize,
    /// The kernel, the stride, the padding, the dilation and the output padding.
    lists: [*const i64; 5],
    groups: i64,
    ceil_mode: bool,
    is_transposed: bool,
}

mod c {
    use super::{Raw, Window, c_char};

    unsafe extern "C" {
        pub fn get_and_reset_last_err() -> *mut c_char;
        pub fn convict_choose_kernels(onednn: bool, engine: *const u8, length: usize) -> bool;
        pub fn convict_lp_pool(out: *mut Raw, x: Raw, window: &Window, p: i64);
        pub fn convict_gradients(out: *mut Raw, y: Raw, dy: Raw, operands: *const Raw, count: usize);
        pub fn convict_convolution_backward(
            out: *mut Raw,
            dy: Raw,
            x: Raw,
            w: Raw,
            b: Raw,
            window: &Window,
            wanted: &[bool; 3],
        );
        pub fn convict_quantised_conv(
            out: *mut Raw,
            x: Raw,
            w: Raw,
            b: Raw,
            window: &Window,
            has_relu: bool,
            scale: f64,
            zero: i64,
        );
    }
}

fn window(call: &Call) -> Window {
    let lists = [&call.kernel, &call.stride, &call.padding, &call.dilation, &call.output_padding];
    Window {
        axes: call.axes(),
        lists: lists.map(|list| list.as_ptr()),
        groups: call.groups,
        ceil_mode: call.ceil_mode,
        is_transposed: call.function == Function::ConvTranspose,
    }
}

fn raw<'a>(tensor: impl Into<Option<&'a Tensor>>) -> Raw {
    tensor.into().map_or(std::ptr::null(), |own| own.as_ptr().cast())
}

/// The `count` tensors that `call` writes, or its error.
fn results(count: usize, call: impl FnOnce(*mut Raw)) -> Result<Vec<Tensor>, TchError> {
    let mut out = vec![std::ptr::null(); count];
    call(out.as_mut_ptr());
    // SAFETY: an error's text is the caller's to free. Without one, each place has a new tensor.
    unsafe {
        let error = c::get_and_reset_last_err();
        if error.is_null() {
            return Ok(out.into_iter().map(|own| Tensor::from_ptr(own.cast_mut().cast())).collect());
        }
        let text = CStr::from_ptr(error).to_string_lossy().into_owned();
        libc::free(error.cast());
        Err(TchError::Torch(text))
    }
}

/// False if the build lacks that quantised `engine`.
pub fn choose_kernels(onednn: bool, engine: Option<&str>) -> bool {
    let name = engine.unwrap_or("");
    // SAFETY: the name has that length.
    unsafe { c::convict_choose_kernels(onednn, name.as_ptr(), name.len()) }
}

pub fn lp_pool(call: &Call, x: &Tensor) -> Result<Tensor, TchError> {
    // SAFETY: it writes one tensor, and each of the call's lists has a number for each axis.
    Ok(results(1, |out| unsafe { c::convict_lp_pool(out, raw(x), &window(call), call.p) })?.remove(0))
}

/// What `torch.autograd.grad(y, operands, dy)` gives.
pub fn gradients(y: &Tensor, operands: &[&Tensor], dy: &Tensor) -> Result<Vec<Tensor>, TchError> {
    let all = Vec::from_iter(operands.iter().map(|&own| raw(own)));
    // SAFETY: it writes a tensor for each operand.
    results(all.len(), |out| unsafe { c::convict_gradients(out, raw(y), raw(dy), all.as_ptr(), all.len()) })
}

/// The gradients of those `operands` that are `wanted`.
pub fn convolution_backward(
    call: &Call,
    operands: &[Tensor],
    dy: &Tensor,
    wanted: [bool; 3],
) -> Result<Vec<Tensor>, TchError> {
    let [x, w, b] = [0, 1, 2].map(|nth| raw(operands.get(nth)));
    // SAFETY: as in `lp_pool`, with three tensors.
    let all =
        results(3, |out| unsafe { c::convict_convolution_backward(out, raw(dy), x, w, b, &window(call), &wanted) })?;
    Ok(all.into_iter().zip(wanted).filter(|own| own.1).map(|own| own.0).collect())
}

pub fn quantised_conv(
    call: &Call,
    operands: &[Tensor],
    has_relu: bool,
    (scale, zero): (f64, i64),
) -> Result<Tensor, TchError> {
    let [x, w, b] = [0, 1, 2].map(|nth| raw(operands.get(nth)));
    // SAFETY: as in `lp_pool`.
    Ok(results(1, |out| unsafe { c::convict_quantised_conv(out, x, w, b, &window(call), has_relu, scale, zero) })?
        .remove(0))
}

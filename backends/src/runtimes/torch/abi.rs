//! The C interface between a convict worker and the libtorch bridge. bridge.cpp mirrors it.

use std::ffi::c_void;

/// Batch, channels and three spatial axes.
pub const MAX_RANK: usize = 5;

/// A borrowed tensor. `data` is null for one that is absent.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct View {
    pub data: *const u8,
    pub rank: usize,
    pub shape: [i64; MAX_RANK],
    /// In elements.
    pub strides: [i64; MAX_RANK],
}

impl View {
    pub const ABSENT: View = View { data: std::ptr::null(), rank: 0, shape: [0; MAX_RANK], strides: [0; MAX_RANK] };
}

#[repr(u32)]
#[derive(Clone, Copy)]
pub enum Function {
    MaxPool,
    MaxPoolWithIndices,
    AvgPool,
    Conv,
    ConvTranspose,
    LpPool,
    /// The sum pool that `lp_pool` is built on, between two powers. It takes pads and magnitudes.
    PowersPooled,
    AdaptiveAvgPool,
    AdaptiveMaxPool,
    Norm,
    /// Its `weight` is the int64 indices, counted through the whole output.
    MaxUnpool,
}

/// One call of a `torch.nn.functional` operator. The arrays hold a value for each spatial axis of `x`.
#[repr(C)]
pub struct Call {
    pub function: Function,
    /// ONNX's number for the element type.
    pub element_type: i32,
    pub cuda: bool,
    /// What `torch.backends.mkldnn.enabled` is.
    pub onednn: bool,
    pub threads: i32,
    pub x: View,
    pub weight: View,
    pub bias: View,
    pub kernel: [i64; 3],
    pub stride: [i64; 3],
    pub padding: [i64; 3],
    pub dilation: [i64; 3],
    pub output_padding: [i64; 3],
    pub output_size: [i64; 3],
    pub p: i64,
    pub groups: i64,
    pub ceil_mode: bool,
    pub count_include_pad: bool,
}

/// Contiguous outputs, or UTF-8 error text where `error` is not null. Valid during the callback only.
#[repr(C)]
pub struct Reply {
    pub y: View,
    pub indices: View,
    pub error: *const u8,
    pub error_len: usize,
}

pub type Callback = unsafe extern "C" fn(context: *mut c_void, reply: &Reply);

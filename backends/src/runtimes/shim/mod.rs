//! The host shim (backends/kernels/host), with which a C++ compiler builds CUDA source for the CPU.

mod translate;

pub use translate::translate;

use std::ffi::c_char;

pub const HEADER: &str = concat!(
    "#pragma once\n",
    include_str!("../../../kernels/host/types.h"),
    include_str!("../../../kernels/host/block.h"),
    include_str!("../../../kernels/host/launch.h"),
    include_str!("../../../kernels/host/runtime.h"),
    include_str!("../../../kernels/host/intrinsics.h"),
    include_str!("../../../kernels/host/half.h"),
);
pub const HEADER_NAME: &str = "cuda_runtime.h";
/// CUDA's other headers that it stands in for.
const ALIASES: [&str; 6] =
    ["cuda.h", "cuda_runtime_api.h", "cuda_fp16.h", "cuda_bf16.h", "device_launch_parameters.h", "vector_types.h"];

/// A GPU has no strict aliasing to speak of, and its threads have stacks that a CPU's shadow stack knows nothing of.
pub const FLAGS: [&str; 3] = ["-std=c++17", "-fno-strict-aliasing", "-fcf-protection=none"];
/// A signed overflow then does here what it does on a GPU.
pub const WRAPPING: &str = "-fwrapv";

/// The name and the text of each header.
pub fn headers() -> Vec<(String, String)> {
    let alias = |name: &str| (name.to_owned(), format!("#include \"{HEADER_NAME}\"\n"));
    ALIASES.map(alias).into_iter().chain([(HEADER_NAME.into(), HEADER.into())]).collect()
}

/// Mirrors `Probe` in launch.h.
#[repr(C)]
pub struct Probe {
    pub address: *const u8,
    pub place: f64,
}

/// Mirrors `Control` in launch.h.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Control {
    pub in_reverse: i64,
    /// With any, a large grid runs only the blocks that write them.
    pub probes: *const Probe,
    pub probe_count: i64,
    pub element_size: i64,
    pub has_skipped: i64,
    pub has_shared: i64,
    /// The error that `cudaGetLastError` would return, and the reason for the last one that there was.
    pub pending_error: i64,
    pub reason: *const c_char,
}

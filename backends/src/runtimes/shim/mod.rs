//! The host shim (backends/kernels/host), with which a C++ compiler builds CUDA source for the CPU.

mod tokens;
mod translate;

pub use tokens::own_files;
pub use translate::translate;

use crate::adapter::POISON;
use crate::setup;
use anyhow::Result;
use std::ffi::c_char;
use std::path::PathBuf;

macro_rules! joined {
    ($($name:literal),+) => {
        concat!($(include_str!(concat!("../../../kernels/host/", $name))),+)
    };
}

pub const HEADER: &str =
    concat!("#pragma once\n", joined!("types.h", "launch.h", "runtime.h", "intrinsics.h", "half.h", "declared.h"));
/// What follows the header in the one file that runs launches.
const RUNNER: &str = joined!("hooks.cpp", "report.cpp", "block.cpp", "launch.cpp");
const CHECKER: &str = joined!("ordering.cpp", "check.cpp");

pub const HEADER_NAME: &str = "cuda_runtime.h";
/// CUDA's other headers that it stands in for.
const ALIASES: &str = "builtin_types.h cublas.h cublasLt.h cublas_v2.h cuda.h cuda_bf16.h cuda_fp16.h cuda_fp4.h cuda_fp8.h \
                       cuda_profiler_api.h cuda_runtime_api.h cudnn.h cusolverDn.h cusparse.h device_functions.h \
                       device_launch_parameters.h driver_types.h library_types.h math_constants.h vector_functions.h \
                       vector_types.h";

/// A GPU has no strict aliasing to speak of, and its threads have stacks that a CPU's shadow stack knows nothing of.
pub const FLAGS: [&str; 3] = ["-std=c++17", "-fno-strict-aliasing", "-fcf-protection=none"];
/// A signed overflow then does here what it does on a GPU.
pub const WRAPPING: &str = "-fwrapv";
/// These make the compiler call check.cpp at each access. It must not move or invent any, so it hardly optimises.
pub const CHECK_FLAGS: [&str; 5] =
    ["-Og", "-fsanitize=thread,alignment", "-fno-omit-frame-pointer", "-DCONVICT_CHECKED", "-U_FORTIFY_SOURCE"];
/// For the file of [`source`]. It has no lines, so that a fault is always named by the user's.
pub const OWN_FLAGS: [&str; 5] =
    ["-O2", "-g0", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-fvisibility=hidden"];

/// The name and the text of each header.
pub fn headers() -> Vec<(String, String)> {
    let alias = |name: &str| (name.to_owned(), format!("#include \"{HEADER_NAME}\"\n"));
    ALIASES.split(' ').map(alias).chain([(HEADER_NAME.into(), HEADER.into())]).collect()
}

/// The one file that a kernel is linked with.
pub fn source(is_checked: bool) -> String {
    let (switch, checker) = if is_checked { ("#define CONVICT_CHECKER\n", CHECKER) } else { ("", "") };
    [switch, HEADER.trim_start_matches("#pragma once\n"), RUNNER, checker].concat()
}

/// That file as an object, from the cache if it is there.
pub fn object(is_checked: bool) -> Result<PathBuf> {
    setup::compiled("shim", &source(is_checked), &[&FLAGS[..], &OWN_FLAGS, &["-c", "-fPIC", "-w"]].concat())
}

/// Mirrors `Probe` in launch.h.
#[repr(C)]
pub struct Probe {
    pub address: *const u8,
    pub place: f64,
}

/// Mirrors `Lent` in launch.h.
#[repr(C)]
pub struct Lent {
    pub name: *const c_char,
    pub start: *mut u8,
    pub size: usize,
    pub is_output: i64,
}

/// Mirrors `Control` in launch.h.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Control {
    /// The byte that new memory holds.
    pub poison: i64,
    /// With any, a large grid runs only the blocks that write them.
    pub probes: *const Probe,
    pub probe_count: i64,
    pub element_size: i64,
    pub has_skipped: i64,
    /// A block that was skipped could have had a part in a probe, through an atomic or a later launch.
    pub may_be_partial: i64,
    /// The error that `cudaGetLastError` would return, and the reason for the last one that there was.
    pub pending_error: i64,
    pub reason: *const c_char,
}

impl Control {
    pub const PLAIN: Self = Self {
        poison: POISON as i64,
        probes: std::ptr::null(),
        probe_count: 0,
        element_size: 0,
        has_skipped: 0,
        may_be_partial: 0,
        pending_error: 0,
        reason: std::ptr::null(),
    };
}

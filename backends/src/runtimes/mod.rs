//! One folder for each runtime: its adapter, its wheels, and its templates for exports.

pub mod cuda;
pub mod emulator;
pub mod fence;
pub mod functions;
pub mod gpu;
pub mod kernel;
pub mod ncnn;
mod nvidia;
pub mod opencv;
pub mod openvino;
pub mod ort;
pub mod python;
pub mod rewriters;
mod shim;
pub mod torch;
pub mod tract;

use anyhow::{Context, Result};
use convict_core::Isa;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::path::Path;

/// Copies the libraries that `convict setup` compiles into `folder`, for a release archive.
pub fn copy_built(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    let kernels = cuda::host_libraries(&crate::spec::Spec::plain(&cuda::HOST))?;
    for path in kernels.into_iter().chain([torch::bridge::pinned()?, fence::library()?, openvino::passes::library()?]) {
        std::fs::copy(&path, folder.join(path.file_name().unwrap_or_default()))?;
    }
    Ok(())
}

/// Loads a library for good. Later requests for its soname, from any library, find this copy.
fn load(path: &Path) -> Result<&'static Library> {
    // SAFETY: running a runtime's initialisers is what a worker process is for.
    let library = unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) };
    Ok(Box::leak(Box::new(library.with_context(|| format!("{} is not a library that loads here", path.display()))?)))
}

/// Whether `isa` is below what this CPU has. Any other limit changes nothing, and needs no worker of its own.
fn limits_this_cpu(isa: Isa) -> bool {
    #[cfg(target_arch = "x86_64")]
    return match isa {
        Isa::Native => false,
        Isa::Avx512 => is_x86_feature_detected!("avx512vnni"),
        Isa::Avx2 => is_x86_feature_detected!("avx512f") || is_x86_feature_detected!("avxvnni"),
        Isa::Sse41 => is_x86_feature_detected!("avx"),
    };
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// oneDNN's limit, which OpenVINO and libtorch both obey.
fn onednn_environment(isa: Isa) -> Vec<(&'static str, &'static str)> {
    let limit = match isa {
        Isa::Sse41 => "SSE41",
        Isa::Avx2 => "AVX2",
        _ => "AVX512_CORE",
    };
    limits_this_cpu(isa).then_some(("ONEDNN_MAX_CPU_ISA", limit)).into_iter().collect()
}

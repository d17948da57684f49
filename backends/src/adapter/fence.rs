//! The allocator of a worker whose blocks lie beside guard pages (backends/kernels/fence.c).

use anyhow::{Result, ensure};
use libloading::os::unix::Library;
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;

/// Set once the runtime has loaded, in a worker that has the option.
pub static FENCE: OnceLock<Fence> = OnceLock::new();

pub struct Fence {
    /// 0 for a block that is not fenced.
    pub size: unsafe extern "C" fn(*mut c_void) -> usize,
    /// Takes a size and an alignment.
    pub(super) block: unsafe extern "C" fn(usize, usize) -> *mut c_void,
}

/// Starts fencing. `library` must have been preloaded.
pub(crate) fn start(library: &Path, guards_start: bool) -> Result<()> {
    // SAFETY: these are the signatures in fence.c, and a preloaded library is never unloaded.
    unsafe {
        let library = Library::open(Some(library), libc::RTLD_NOW | libc::RTLD_NOLOAD)?;
        let fence = Fence { size: *library.get(b"fence_size")?, block: *library.get(b"fence_block")? };
        FENCE.get_or_init(|| fence);
        let start = library.get::<unsafe extern "C" fn(c_int) -> c_int>(b"fence_start")?;
        ensure!(start(guards_start.into()) != 0, "cannot reserve the address space for fences");
    }
    Ok(())
}

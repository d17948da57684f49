//! The allocator of a worker whose blocks lie beside guard pages (backends/kernels/fence.c).

use anyhow::{Context, Result, ensure};
use libloading::os::unix::Library;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// Set once this worker has started to fence.
pub static FENCE: OnceLock<Fence> = OnceLock::new();
static IS_ON: AtomicBool = AtomicBool::new(false);

pub struct Fence {
    /// 0 for a block that is not fenced.
    pub size: unsafe extern "C" fn(*mut c_void) -> usize,
    /// Takes a size and an alignment.
    pub(super) block: unsafe extern "C" fn(usize, usize) -> *mut c_void,
    switch: unsafe extern "C" fn(c_int),
}

/// The fence, while new blocks get one.
pub(super) fn active() -> Option<&'static Fence> {
    FENCE.get().filter(|_| IS_ON.load(Ordering::Relaxed))
}

/// # Safety
/// `T` is the function's type in fence.c.
unsafe fn preloaded<T: Copy>(name: &str) -> Result<T> {
    // SAFETY: a preloaded library is never unloaded.
    unsafe { Library::this().get::<T>(name.as_bytes()) }.map(|own| *own).ok().context("the fence was not preloaded")
}

pub(crate) fn start(guards_start: bool) -> Result<()> {
    // SAFETY: these are the signatures in fence.c.
    unsafe {
        let fence = Fence {
            size: preloaded("fence_size")?,
            block: preloaded("fence_block")?,
            switch: preloaded("fence_switch")?,
        };
        let start = preloaded::<unsafe extern "C" fn(c_int) -> c_int>("fence_start")?;
        ensure!(start(guards_start.into()) != 0, "cannot reserve the address space for fences");
        FENCE.get_or_init(|| fence);
    }
    IS_ON.store(true, Ordering::Relaxed);
    Ok(())
}

/// Does `work` behind guard pages, if those are `wanted` and the worker has them.
#[cfg_attr(not(feature = "tch"), expect(dead_code))]
pub(crate) fn around<T>(wanted: bool, work: impl FnOnce() -> T) -> Result<T> {
    // SAFETY: the address is not used.
    if !wanted || active().is_some() || unsafe { preloaded::<*const ()>("fence_start") }.is_err() {
        return Ok(work());
    }
    FENCE.get().map_or_else(|| start(false), |_| Ok(()))?;
    let switch = |on: bool| {
        IS_ON.store(on, Ordering::Relaxed);
        // SAFETY: it only sets a flag.
        FENCE.get().into_iter().for_each(|fence| unsafe { (fence.switch)(on.into()) });
    };
    switch(true);
    let result = work();
    switch(false);
    Ok(result)
}

//! Replaces `malloc` for the whole process, the runtimes that it loads included.
//!
//! A quarter of compiling a model goes on small allocations, so those come from mimalloc. Large and aligned ones, which
//! is where tensors live, go to the next allocator. That is glibc's, which poison needs, or a preloaded fence or
//! sanitizer. This file belongs to the binary alone, because the fuzz targets may have a sanitizer's allocator.

use convict_backends::worker::{FAST_HEAP, FENCE};
use libmimalloc_sys::{mi_free, mi_is_in_heap_region, mi_malloc_small, mi_realloc, mi_usable_size};
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

/// The most that `mi_malloc_small` takes.
const SMALL: usize = 1024;

struct Allocator {
    malloc: unsafe extern "C" fn(usize) -> *mut c_void,
    realloc: unsafe extern "C" fn(*mut c_void, usize) -> *mut c_void,
    free: unsafe extern "C" fn(*mut c_void),
    usable_size: unsafe extern "C" fn(*mut c_void) -> usize,
}

fn next() -> &'static Allocator {
    static NEXT: OnceLock<Allocator> = OnceLock::new();
    // SAFETY: glibc has each of these names with that signature, and a look-up that succeeds does not call `malloc`.
    NEXT.get_or_init(|| unsafe {
        let [malloc, realloc, free, usable_size] = [c"malloc", c"realloc", c"free", c"malloc_usable_size"]
            .map(|name| libc::dlsym(libc::RTLD_NEXT, name.as_ptr()));
        Allocator {
            malloc: std::mem::transmute_copy(&malloc),
            realloc: std::mem::transmute_copy(&realloc),
            free: std::mem::transmute_copy(&free),
            usable_size: std::mem::transmute_copy(&usable_size),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    let fast = size <= SMALL && FAST_HEAP.load(Ordering::Relaxed);
    // SAFETY: the size is within the limit. C promises 16-byte alignment, which mimalloc gives to multiples of 16.
    unsafe { if fast { mi_malloc_small(size.max(1).next_multiple_of(16)) } else { (next().malloc)(size) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the block goes back to the allocator that it came from.
    unsafe {
        match () {
            () if block.is_null() => {}
            () if mi_is_in_heap_region(block) => mi_free(block),
            () => (next().free)(block),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: as for `free`.
    unsafe { if mi_is_in_heap_region(block) { mi_realloc(block, size.max(16)) } else { (next().realloc)(block, size) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: as for `free`.
    unsafe {
        match FENCE.get().map(|fence| (fence.size)(block)) {
            _ if mi_is_in_heap_region(block) => mi_usable_size(block),
            Some(size @ 1..) => size,
            _ => (next().usable_size)(block),
        }
    }
}

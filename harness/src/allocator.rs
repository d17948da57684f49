//! Replaces glibc's `malloc` for the whole process, the runtimes that it loads included.
//!
//! A quarter of compiling a model goes on small allocations, so those come from mimalloc. Large and
//! aligned ones, which is where tensors live, stay with glibc, because poison needs it. A worker with fences gives those to its fence.
//! This file belongs to the binary alone, because the fuzz targets may have a sanitizer's allocator.

use convict_backends::worker::{FAST_HEAP, FENCE};
use libmimalloc_sys::{mi_free, mi_is_in_heap_region, mi_malloc_small, mi_realloc, mi_usable_size};
use std::ffi::c_void;
use std::sync::atomic::Ordering;

/// The most that `mi_malloc_small` takes.
const SMALL: usize = 1024;

unsafe extern "C" {
    fn __libc_malloc(size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

#[unsafe(no_mangle)]
extern "C" fn malloc(size: usize) -> *mut c_void {
    let fast = size <= SMALL && FAST_HEAP.load(Ordering::Relaxed);
    // SAFETY: the size is within the limit. C promises 16-byte alignment, which mimalloc gives to multiples of 16.
    unsafe {
        if fast {
            mi_malloc_small(size.max(1).next_multiple_of(16))
        } else {
            FENCE.get().map_or(__libc_malloc as _, |fence| fence.malloc)(size)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the block goes back to the allocator that it came from.
    unsafe {
        if mi_is_in_heap_region(block) {
            mi_free(block)
        } else {
            FENCE.get().map_or(__libc_free as _, |fence| fence.free)(block)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    // SAFETY: as for `free`.
    unsafe {
        if mi_is_in_heap_region(block) {
            mi_realloc(block, size.max(16))
        } else {
            FENCE.get().map_or(__libc_realloc as _, |fence| fence.realloc)(block, size)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    type Query = unsafe extern "C" fn(*mut c_void) -> usize;
    // SAFETY: as for `free`. The next definition of this symbol is glibc's, which has this signature.
    unsafe {
        if mi_is_in_heap_region(block) {
            return mi_usable_size(block);
        }
        if let Some(size @ 1..) = FENCE.get().map(|fence| (fence.size)(block)) {
            return size;
        }
        std::mem::transmute::<*mut c_void, Query>(libc::dlsym(libc::RTLD_NEXT, c"malloc_usable_size".as_ptr()))(block)
    }
}

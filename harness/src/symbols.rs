//! Replaces glibc's `backtrace_symbols` for the whole process, as `allocator` does `malloc`.
//!
//! libtorch names every frame of its stack in each error, which takes 4 ms of searching symbol tables. convict cuts
//! that part of the text off anyway.

use std::ffi::{c_char, c_int, c_void};

#[unsafe(no_mangle)]
extern "C" fn backtrace_symbols(_: *const *mut c_void, count: c_int) -> *mut *const c_char {
    let count = usize::try_from(count).unwrap_or(0);
    // SAFETY: the block has room for `count` pointers. The caller frees it, and never the strings.
    unsafe {
        let names = libc::calloc(count.max(1), size_of::<*const c_char>()).cast::<*const c_char>();
        (0..count).filter(|_| !names.is_null()).for_each(|nth| names.add(nth).write(c"".as_ptr()));
        names
    }
}

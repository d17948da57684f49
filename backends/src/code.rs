//! Places in the code that a worker has loaded.

use std::ffi::{CStr, c_void};

/// The file that holds the code at `address`, and the offset in it. Generated code has neither.
pub fn locate(address: *const c_void) -> Option<(&'static str, usize)> {
    // SAFETY: all zeros is a valid Dl_info. After success it names a library, which a worker never unloads.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null()).then_some(())?;
        let name = CStr::from_ptr(info.dli_fname).to_str().ok()?.rsplit('/').next()?;
        Some((name, address as usize - info.dli_fbase as usize))
    }
}

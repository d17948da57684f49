//! Says where in a runtime a worker crashed, on its way down. Two crashes at one site are one bug.

use crate::code::locate;
use std::ffi::{c_int, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering};

/// Starts the line of a worker's log that has the site.
const MARK: &str = "convict crash site:";
/// One frame may be a helper that many bugs end in, and far ones differ with the way that a model was called.
const FRAMES: usize = 3;
/// What these do, they were asked to do.
const SYSTEM: [&str; 4] = ["libc.so", "libm.so", "libstdc++.so", "libgcc_s.so"];

/// Loads the unwinder, which a handler cannot safely do. Comes before the runtime loads, to leave its heap alone.
pub(super) fn prepare() {
    stack();
}

/// Comes after the runtime has loaded, which may have set handlers of its own.
pub(super) fn watch() {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT] {
        // SAFETY: all zeros is a valid sigaction, and `report` has the signature of a plain handler.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (report as extern "C" fn(c_int) as usize, libc::SA_NODEFER);
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

fn stack() -> [*mut c_void; 24] {
    let mut addresses = [std::ptr::null_mut(); 24];
    // SAFETY: the count is the array's.
    unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as c_int) };
    addresses
}

/// It allocates nothing, because the heap may be what is broken.
extern "C" fn report(signal: c_int) {
    static FIRST: AtomicI32 = AtomicI32::new(0);
    // Walking a damaged stack can fault again. The worker still dies of the runtime's own signal.
    if FIRST.compare_exchange(0, signal, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
        let own = locate(report as *const c_void).map(|(name, _)| name);
        let is_runtime = |name: &str| Some(name) != own && !SYSTEM.iter().any(|system| name.starts_with(system));
        let frames = stack().into_iter().map_while(|address| locate(address)).filter(|(name, _)| is_runtime(name));
        let mut line = std::io::Cursor::new([0; 512]);
        let _ = write!(line, "\n{MARK}");
        frames.take(FRAMES).for_each(|(name, offset)| drop(write!(line, " {name}+{offset:#x}")));
        // SAFETY: the cursor is within its buffer.
        unsafe { libc::write(2, line.get_ref().as_ptr().cast(), line.position() as usize) };
    }
    let signal = FIRST.load(Ordering::Relaxed);
    // SAFETY: both calls are async-signal-safe, and end the process.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// A dead worker's log without the site, and the site: the innermost frames that are the runtime's own.
pub(crate) fn split(log: &str) -> (String, Option<String>) {
    let (before, site) = log.rsplit_once(MARK).unwrap_or((log, ""));
    let site = site.lines().next().map(str::trim).filter(|site| !site.is_empty());
    (before.trim().into(), site.map(String::from))
}

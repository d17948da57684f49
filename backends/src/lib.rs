//! The runtimes under test: how each is named, installed, loaded in a worker process and supervised.
//!
//! This API is internal. What convict promises is its command line and its stored files.

mod adapter;
mod code;
pub mod cost;
pub mod coverage;
mod package;
mod process;
pub mod protocol;
mod registry;
mod runtimes;
mod sanitizer;
pub mod setup;
mod spec;
mod supervisor;
pub mod worker;

/// As `eprintln!`, which would panic on a full disk. A message that cannot be written must not cost a run its results.
#[macro_export]
macro_rules! tell {
    ($($words:tt)*) => {
        drop(std::io::Write::write_fmt(&mut std::io::stderr(), format_args!("{}\n", format_args!($($words)*))))
    };
}

pub use adapter::POISON;
pub use protocol::NoGpu;
pub use registry::{defaults, other_releases, others, reference};
pub use runtimes::copy_built;
pub use runtimes::cuda::{compile_for_gpu, compile_for_host, faults};
pub use runtimes::emulator::export_context as emulator_context;
pub use runtimes::fence::context as fence_context;
pub use runtimes::gpu::STICKY_ERRORS;
pub use runtimes::kernel::write_starter;
pub use sanitizer::STRAY_ACCESSES;
pub use spec::{Origin, Release, Runtime, Spec, Test};
pub use supervisor::{ALLOCATION_ERRORS, Limits, Ran, Supervisor};

//! The runtimes under test: how each is named, installed, loaded in a worker process and supervised.
//!
//! This API is internal. What convict promises is its command line and its stored files.

mod adapters;
pub mod cost;
mod process;
pub mod protocol;
mod registry;
pub mod setup;
mod spec;
mod supervisor;
pub mod worker;

pub use adapters::copy_built;
pub use adapters::cuda::{compile_for_gpu, faults};
pub use adapters::python::source as python_backend;
pub use adapters::torch::mapping as torch_mapping;
pub use registry::{Project, Runtime, defaults, others};
pub use spec::{Release, Spec};
pub use supervisor::{Limits, Supervisor};

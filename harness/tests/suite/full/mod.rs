//! What only `scripts/test --all` and CI run: other backends, other tools, and what takes minutes.
//!
//! The same goes for any other module called `full`.

mod action;
mod cpp_tests;
mod fuzz_targets;
mod nightly;
mod python_backends;
mod python_kernels;
mod rewriters;
mod stand_in;
mod targets;

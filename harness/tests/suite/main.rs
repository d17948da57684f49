//! The tests that need real runtimes. Run them with scripts/test, which installs those.

mod bad_input;
mod campaign;
#[path = "../common/mod.rs"]
mod common;
mod contract;
mod coverage;
mod export;
mod fence;
mod fuzz_targets;
mod kernels;
mod known;
mod large;
mod nightly;
mod onnx;
mod planted;
mod python_backends;
mod reach;
mod regression;
mod regression_tests;
mod reports;
mod root_causes;
mod scan;
mod setup;
mod stand_in;
mod store;
mod support;
mod targets;
mod user_kernels;
mod workers;

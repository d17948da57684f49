//! The tests that need real runtimes. Run them with scripts/test, which installs those.

mod bad_input;
mod campaign;
mod catalogue;
#[path = "../common/mod.rs"]
mod common;
mod contract;
mod coverage;
mod export;
mod fence;
mod full;
mod gate;
mod kernels;
mod known;
mod large;
mod onnx;
mod planted;
mod reach;
mod regression;
mod regression_tests;
mod reports;
mod root_causes;
mod scan;
mod setup;
mod store;
mod support;
mod torch;
mod user_kernels;
mod workers;

//! One test binary, so that it is linked once. Run it with scripts/test, which installs the runtimes that it needs.

mod bad_input;
mod campaign;
mod cases;
mod contract;
mod export;
mod fuzz_targets;
mod generator;
mod kernels;
mod known;
mod large;
mod nightly;
mod oracle;
mod python_backends;
mod reach;
mod regression;
mod reports;
mod root_causes;
mod scan;
mod setup;
mod store;
mod support;
mod workers;

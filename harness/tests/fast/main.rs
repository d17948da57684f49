//! The tests that need no runtime and no download: `scripts/test --fast`.

mod bad_input;
mod baseline;
mod cases;
#[path = "../common/mod.rs"]
mod common;
mod fake;
mod gates;
mod generator;
mod graphs;
mod layers;
mod oracle;
mod quantised;
mod released;
mod runs;
mod same_bug;
mod targets;

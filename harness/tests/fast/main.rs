//! The tests that need no runtime and no download: `scripts/test --fast`.

mod bad_input;
mod baseline;
mod cases;
#[path = "../common/mod.rs"]
mod common;
mod costs;
mod fake;
mod feedback;
mod gates;
mod generator;
mod graphs;
mod layers;
mod oracle;
mod quantised;
mod ranking;
mod released;
mod runs;
mod same_bug;
mod targets;

//! The tests that need no runtime and no download: `scripts/test --fast`.

mod bad_input;
mod baseline;
mod calls;
mod cases;
mod catalogue;
#[path = "../common/mod.rs"]
mod common;
mod company;
mod costs;
mod docs;
mod fake;
mod feedback;
mod gates;
mod generator;
mod graphs;
mod guidance;
mod layers;
mod lists;
mod networks;
mod oracle;
mod quantised;
mod ranking;
mod real_layers;
mod released;
mod runs;
mod same_bug;
mod targets;

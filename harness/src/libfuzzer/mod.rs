//! The differential cargo-fuzz targets.
//!
//! A target only passes its inputs to a `convict libfuzzer` process, which does the work. In the target's own process,
//! convict's code would be instrumented: several times slower, and libFuzzer would be guided by its coverage.

mod artifact;
mod server;
mod target;

pub use artifact::{Artifacts, backend_of};
pub use server::serve;
pub use target::Client;

use serde::{Deserialize, Serialize};

/// The size of the map of counters that libFuzzer reads. It scans the map after each input, so this is kept to 64 KiB.
pub const COUNTERS: usize = 1 << 16;

/// What is to be done with the input in the blob of a frame. The text of the reply says whether the run must stop.
#[derive(Serialize, Deserialize)]
enum Request {
    /// The reply's blob has the counters that it reached, as u16.
    Test,
    /// The reply's blob is a one-line case, so that the corpus outlives the generator.
    Mutate { seed: u32 },
}

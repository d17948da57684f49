//! The lines of a kernel's source that no case has reached.

use crate::run::Observed;
use convict_backends::protocol::Line;
use std::collections::HashSet;

/// The offsets of the basic blocks that have run.
#[derive(Default)]
pub struct Reached(HashSet<u32>);

impl Reached {
    pub fn add(&mut self, observed: &Observed) {
        self.0.extend(observed.coverage.iter().flat_map(|own| &own.blocks).map(|&(place, _)| place as u32));
    }

    /// The rest of `lines`, in stretches such as `pool.c:12-14`. `None` if no case was traced.
    pub fn rest_of(&self, lines: &[Line]) -> Option<Vec<String>> {
        let is_reached = |line: &Line| line.blocks.iter().any(|block| self.0.contains(block));
        let stretches = lines.chunk_by(|a, b| a.file == b.file && is_reached(a) == is_reached(b));
        let name = |stretch: &[Line]| match stretch {
            [first, .., last] => format!("{}:{}-{}", first.file, first.number, last.number),
            _ => format!("{}:{}", stretch[0].file, stretch[0].number),
        };
        lines.iter().any(is_reached).then(|| stretches.filter(|own| !is_reached(&own[0])).map(name).collect())
    }
}

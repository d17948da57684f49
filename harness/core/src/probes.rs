//! Which outputs of a large case are checked, and where sparse data puts its marks.
//!
//! The `sparse` recipe is defined by this file, so what it returns for a case must never change.

use crate::geometry::Plan;
use crate::random::mix;
use crate::{Case, Data, volume};
use std::collections::BTreeSet;

/// Where float32 stops counting, and where int32 and uint32 wrap.
pub const BOUNDARIES: [u32; 3] = [24, 31, 32];

const RANDOM_PROBES: u64 = 16;

/// Offsets in the output: the first, the last, those around each boundary, and random ones.
pub fn positions(case: &Case, plan: &Plan) -> Vec<i64> {
    let (outputs, pixels) = (plan.outputs(), plan.pixels());
    if outputs == 0 {
        return vec![];
    }
    let mut centres = vec![0, pixels, outputs - pixels, outputs - 1];
    for bits in BOUNDARIES {
        for unit in [1, case.dtype.bytes() as i64, 8] {
            let boundary = (1i64 << bits) / unit;
            centres.push(boundary);
            if boundary < volume(&case.x) {
                centres.push(first_reaching(plan, boundary));
            }
            // The pixel whose row of the im2col matrix holds that offset, counted through the batch.
            let row = boundary / plan.terms().max(1);
            if case.node.weights.is_some() && row < plan.batch * pixels {
                centres.push(row / pixels * plan.filters * pixels + row % pixels);
            }
        }
    }
    let mut positions: BTreeSet<i64> = centres.iter().flat_map(|centre| centre - 1..=centre + 1).collect();
    positions.extend((0..RANDOM_PROBES).map(|nth| (mix(seed(case), nth) % outputs as u64) as i64));
    positions.range(0..outputs).copied().collect()
}

/// An output at which the windows begin to reach input offset `boundary`.
fn first_reaching(plan: &Plan, boundary: i64) -> i64 {
    let (mut low, mut high) = (0, plan.outputs() - 1);
    while low < high {
        let middle = low + (high - low) / 2;
        let window = plan.window(middle);
        if window.len() > 0 && window.nth(window.len() - 1) >= boundary { high = middle } else { low = middle + 1 }
    }
    low
}

/// Offsets in the input: the first, the last and one random tap of each probed window.
pub(crate) fn marks(case: &Case, plan: &Plan) -> BTreeSet<i64> {
    let mut marks = BTreeSet::new();
    for position in positions(case, plan) {
        let window = plan.window(position);
        if window.len() > 0 {
            let random = (mix(!seed(case), position as u64) % window.len() as u64) as i64;
            marks.extend([0, random, window.len() - 1].map(|nth| window.nth(nth)));
        }
    }
    marks
}

fn seed(case: &Case) -> u64 {
    match case.data {
        Data::Recipe(_, seed) => seed.into(),
        Data::Literal(_) => 0,
    }
}

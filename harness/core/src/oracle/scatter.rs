//! Where MaxUnpool puts each element.

use super::{Expected, Oracle, Plan, Reading};
use crate::Case;
use crate::data::Source;

/// The values and the indices that `pool` gives for the input `x`, and the input offsets that tie for a maximum.
pub(super) fn pooled(pool: &Case, x: Source) -> (Vec<Source>, Vec<i64>) {
    let Ok(plan) = pool.plan() else { return (vec![], vec![]) };
    let oracle = Oracle::of_node(pool, plan, vec![x]);
    let (mut values, mut indices, mut ties) = (Vec::new(), Vec::new(), Vec::new());
    let mut plain = true;
    for position in 0..oracle.plan.outputs() {
        let (offset, maxima) = (oracle.offset_of_maximum(position).unwrap_or(0), oracle.indices_of(position));
        values.push(oracle.sources[0].at(offset));
        indices.push(offset as f64);
        plain &= matches!(oracle.at(position), Expected::Value { value, reading: None, .. } if value > oracle.dtype.lowest());
        ties.extend(maxima.iter().filter(|_| maxima.len() > 1));
    }
    // What a pool may do with special values is judged on the pool alone: here a stray index could land anywhere.
    if !plain {
        ties = (0..oracle.plan.inputs()).collect();
    }
    (vec![Source::Stored(values.into()), Source::Stored(indices.into())], ties)
}

/// Every output. Those at `unjudged` depend on a choice that the MaxPool before was free to make.
pub(super) fn unpooled(plan: &Plan, oracle: &Oracle, unjudged: &[i64]) -> Vec<Expected> {
    let exactly = |value, reading| Expected::Value { value, tolerance: 0.0, reading };
    let mut outputs = vec![None; plan.outputs() as usize];
    for offset in 0..plan.inputs() {
        let value = oracle.sources[0].at(offset);
        let Some(output) = outputs.get_mut(oracle.sources[1].at(offset) as usize) else { continue };
        let agrees = |earlier: Expected| earlier.allows(value) && earlier.reading() != Some(Reading::RepeatedIndex);
        let subnormal = oracle.dtype.is_subnormal(value).then_some(Reading::Subnormal);
        *output =
            Some(exactly(value, if output.is_none_or(agrees) { subnormal } else { Some(Reading::RepeatedIndex) }));
    }
    for &offset in unjudged {
        outputs[offset as usize] = Some(Expected::Unjudged);
    }
    outputs.into_iter().map(|output| output.unwrap_or(exactly(0.0, None))).collect()
}

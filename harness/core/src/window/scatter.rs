//! Where MaxUnpool puts each element.

use crate::DType;
use crate::data::Source;
use crate::expected::Expected;
use crate::geometry::{Plan, Reading};

/// Every output. `sources` are the values and the indices.
pub(super) fn unpooled(plan: &Plan, sources: &[Source], dtype: DType) -> Vec<Expected> {
    let exactly = |value, reading| Expected::Value { value, tolerance: 0.0, reading };
    let mut outputs = vec![None; plan.outputs() as usize];
    for offset in 0..plan.inputs() {
        let value = sources[0].at(offset);
        let Some(output) = outputs.get_mut(sources[1].at(offset) as usize) else { continue };
        let agrees = |earlier: Expected| earlier.allows(value) && earlier.reading() != Some(Reading::RepeatedIndex);
        let subnormal = dtype.is_subnormal(value).then_some(Reading::Subnormal);
        *output =
            Some(exactly(value, if output.is_none_or(agrees) { subnormal } else { Some(Reading::RepeatedIndex) }));
    }
    outputs.into_iter().map(|output| output.unwrap_or(exactly(0.0, None))).collect()
}

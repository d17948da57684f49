//! Pad.

use super::Operator;
use crate::evaluate::{Call, Fair, Flow};
use crate::proto::Attribute;
use anyhow::{Result, bail, ensure};

pub const OPERATORS: &[Operator] = &[Operator {
    name: "Pad",
    since: 11,
    inputs: 2..=3,
    attributes: &[("mode", Attribute::STRING)],
    compute,
    python: "
def Pad(x, pads, value=None, mode='constant'):
    pads = pads.reshape(2, -1).T
    x = x[tuple(slice(max(0, -begin), size + min(0, end)) for size, (begin, end) in zip(x.shape, pads))]
    return np.pad(x, np.maximum(pads, 0), mode, **({} if value is None or mode != 'constant' else {'constant_values': value}))",
    ..Operator::PLAIN
}];

/// Where an element outside an axis of some size comes from. `None` for the constant.
type Origin = fn(i64, i64) -> Option<i64>;

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let (x, pads, value) = (call.input(0)?, call.integers(1)?, call.optional(2));
    ensure!(pads.len() == 2 * x.shape.len() && !x.dtype.is_4_bit(), "its pads do not fit its input");
    ensure!(value.iter().all(|value| (value.dtype, value.len()) == (x.dtype, 1)), "its value does not fit its input");
    let (begins, ends) = pads.split_at(x.shape.len());
    let axes = || x.shape.iter().zip(begins.iter().zip(ends)).map(|(&size, (&begin, &end))| (size, begin, end));
    let (origin, fits): (Origin, fn(i64, i64) -> bool) = match call.node.text("mode").as_deref() {
        None | Some("constant") => (|_, _| None, |_, _| true),
        Some("edge") => (|at, size| Some(at.clamp(0, size - 1)), |pad, _| pad >= 0),
        Some("reflect") => {
            (|at, size| Some(size - 1 - (size - 1 - at.abs()).abs()), |pad, size| (0..size).contains(&pad))
        }
        Some(_) => bail!("convict has no oracle for that mode"),
    };
    let is_sound = |(size, begin, end)| fits(begin, size) && fits(end, size) && size + begin.min(0) + end.min(0) > 0;
    ensure!(axes().all(is_sound), "its pads do not fit its input");
    let axes: Vec<(i64, i64, i64)> = axes().map(|(size, begin, end)| (size, begin, size + begin + end)).collect();
    call.output(x.dtype, axes.iter().map(|axis| axis.2).collect(), move |mut position| {
        let (mut offset, mut step) = (0, 1);
        for &(size, begin, extent) in axes.iter().rev() {
            let at = position % extent - begin;
            let Some(at) = Some(at).filter(|at| (0..size).contains(at)).or_else(|| origin(at, size)) else {
                return value.as_ref().map_or(Fair::exactly(0.0), |value| value.at(0));
            };
            (offset, step, position) = (offset + at * step, step * size, position / extent);
        }
        x.at(offset)
    })
}

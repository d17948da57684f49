//! Concat.

use super::Operator;
use crate::evaluate::{Call, Flow};
use crate::proto::Attribute;
use crate::volume;
use anyhow::{Context, Result, ensure};

pub const OPERATORS: &[Operator] = &[Operator {
    name: "Concat",
    since: 4,
    inputs: 1..=64,
    attributes: &[("axis", Attribute::INT)],
    compute,
    python: "
def Concat(*parts, axis):
    return np.concatenate(parts, axis)",
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let parts = (0..call.inputs.len()).map(|nth| call.input(nth)).collect::<Result<Vec<_>>>()?;
    let (dtype, mut shape) = (parts[0].dtype, parts[0].shape.clone());
    let axis = call.axis(call.node.int("axis").context("it has no axis")?, shape.len())?;
    let others = |part: &Flow| [part.shape.get(..axis), part.shape.get(axis + 1..)].map(|own| own.map(Vec::from));
    ensure!(parts.iter().all(|part| (part.dtype, others(part)) == (dtype, others(&parts[0]))), "its inputs do not fit");
    ensure!(!dtype.is_4_bit(), "it takes no {dtype}");
    shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
    let (whole, lengths) =
        (volume(&shape[axis..]), Vec::from_iter(parts.iter().map(|part| volume(&part.shape[axis..]))));
    call.output(dtype, shape, move |position| {
        let (mut nth, mut offset) = (0, position % whole);
        while offset >= lengths[nth] {
            (nth, offset) = (nth + 1, offset - lengths[nth]);
        }
        parts[nth].at(position / whole * lengths[nth] + offset)
    })
}

//! Reshape.

use super::Operator;
use crate::evaluate::{Call, Flow};
use crate::proto::Attribute;
use crate::volume;
use anyhow::{Result, ensure};

pub const OPERATORS: &[Operator] = &[Operator {
    name: "Reshape",
    since: 5,
    inputs: 2..=2,
    attributes: &[("allowzero", Attribute::INT)],
    compute,
    python: "
def Reshape(x, shape, allowzero=0):
    return x.reshape([extent or x.shape[axis] for axis, extent in enumerate(shape)])",
    ..Operator::PLAIN
}];

/// An extent of 0 is the input's, and one of -1 is whatever is left.
fn compute(call: &Call) -> Result<Vec<Flow>> {
    let (x, mut shape) = (call.input(0)?, call.integers(1)?);
    let copies = call.node.int("allowzero").unwrap_or(0) == 0;
    shape
        .iter_mut()
        .zip(&x.shape)
        .filter(|(extent, _)| copies && **extent == 0)
        .for_each(|(extent, own)| *extent = *own);
    if let Some(open) = shape.iter().position(|&extent| extent == -1) {
        shape[open] = 1;
        shape[open] = x.len() / volume(&shape).max(1);
    }
    ensure!(volume(&shape) == x.len() && x.len() > 0 && !x.dtype.is_4_bit(), "its shape does not fit its input");
    call.output(x.dtype, shape, move |position| x.at(position))
}

//! Transpose.

use super::Operator;
use crate::evaluate::{Call, Flow};
use crate::proto::Attribute;
use crate::volume;
use anyhow::{Result, ensure};

pub const OPERATORS: &[Operator] = &[Operator {
    name: "Transpose",
    since: 1,
    attributes: &[("perm", Attribute::INTS)],
    compute,
    python: "
def Transpose(x, perm=None):
    return x.transpose(perm)",
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let x = call.input(0)?;
    let axes = 0..x.shape.len() as i64;
    let order = call.node.find("perm").map_or_else(|| axes.clone().rev().collect(), |own| own.ints.clone());
    ensure!(
        order.len() == x.shape.len() && axes.into_iter().all(|axis| order.contains(&axis)),
        "perm is no permutation"
    );
    let shape: Vec<i64> = order.iter().map(|&axis| x.shape[axis as usize]).collect();
    let steps: Vec<i64> = order.iter().map(|&axis| volume(&x.shape[axis as usize + 1..])).collect();
    call.output(x.dtype, shape.clone(), move |position| {
        let step = |(offset, rest), (extent, step)| (offset + rest % extent * step, rest / extent);
        x.at(shape.iter().zip(&steps).rev().fold((0, position), step).0)
    })
}

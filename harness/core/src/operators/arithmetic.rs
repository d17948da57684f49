//! Add, Sub, Mul and Div.

use super::Operator;
use crate::DType;
use crate::evaluate::{Call, Fair, Flow};
use anyhow::{Result, ensure};

const BINARY: Operator = Operator { since: 7, inputs: 2..=2, ..Operator::PLAIN };

pub const OPERATORS: &[Operator] = &[
    Operator { name: "Add", compute: add, python: "Add = np.add", ..BINARY },
    Operator { name: "Sub", compute: |call| call.arithmetic(|a, b| a - b), python: "Sub = np.subtract", ..BINARY },
    Operator { name: "Mul", compute: |call| call.arithmetic(|a, b| a * b), python: "Mul = np.multiply", ..BINARY },
    Operator { name: "Div", compute: divide, python: "Div = np.divide", ..BINARY },
];

/// Quantisers add a ConvInteger's bias in int32.
fn add(call: &Call) -> Result<Vec<Flow>> {
    if call.input(0)?.dtype != DType::I32 {
        return call.arithmetic(|a, b| a + b);
    }
    ensure!(call.input(1)?.dtype == DType::I32, "its inputs differ in element type");
    call.combine([call.input(0)?, call.input(1)?], |a, b| match a + b {
        sum if sum.is_finite() && sum.low >= DType::I32.lowest() && sum.high <= DType::I32.highest() => sum,
        _ => Fair::UNJUDGED,
    })
}

/// A runtime may multiply by the rounded reciprocal.
fn divide(call: &Call) -> Result<Vec<Flow>> {
    let precision = call.manner().precision_of(call.input(0)?.dtype);
    call.arithmetic(move |a, b| match b.settled(precision) {
        b if b.is_finite() && (b.low > 0.0 || b.high < 0.0) => a * b.through(f64::recip).afresh().inexact(),
        _ => Fair::UNJUDGED,
    })
}

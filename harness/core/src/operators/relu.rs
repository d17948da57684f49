//! Relu.

use super::Operator;
use crate::evaluate::{Call, Fair, Flow};
use crate::geometry::Reading;
use anyhow::Result;

pub const OPERATORS: &[Operator] = &[Operator {
    name: "Relu",
    compute,
    python: "
def Relu(x):
    return np.maximum(x, 0)",
    samples: &[""],
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let manner = call.manner();
    call.map(move |x| match x.max(Fair::exactly(0.0)) {
        own if x.may_be_nan() => manner.allowing(Reading::NanActivation, own, own.or(0.0)),
        own => own,
    })
}

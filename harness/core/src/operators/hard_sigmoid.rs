//! HardSigmoid.

use super::Operator;
use super::clip::clipped;
use crate::evaluate::{Call, Fair, Flow};
use crate::proto::Attribute;
use anyhow::Result;

pub const OPERATORS: &[Operator] = &[Operator {
    name: "HardSigmoid",
    attributes: &[("alpha", Attribute::FLOAT), ("beta", Attribute::FLOAT)],
    compute,
    python: "
def HardSigmoid(x, alpha=0.2, beta=0.5):
    return np.clip(alpha * x + beta, 0, 1)",
    samples: &["", "alpha=0.16666667"],
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let [alpha, beta, zero, one] = [call.float("alpha", 0.2), call.float("beta", 0.5), 0.0, 1.0].map(Fair::exactly);
    let (manner, dtype) = (call.manner(), call.input(0)?.dtype);
    // A runtime may compute (x + beta / alpha) * alpha, which is never exact.
    let line = move |x: Fair| Call::folded(alpha * x + beta).inexact().settled(manner.precision_of(dtype));
    call.map(move |x| clipped(line(x), zero, one, manner).afresh())
}

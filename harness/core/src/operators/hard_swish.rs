//! HardSwish.

use super::Operator;
use crate::evaluate::{Call, Flow};
use crate::proto::Attribute;
use anyhow::Result;

pub const OPERATORS: &[Operator] = &[Operator {
    name: "HardSwish",
    since: 14,
    compute,
    python: "
def HardSwish(x):
    return x * np.clip(x / 6 + 0.5, 0, 1)",
    samples: &[""],
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let gate = call.apply("HardSigmoid", &call.inputs, vec![Attribute::float("alpha", 1.0 / 6.0)])?;
    Ok(vec![call.apply("Mul", &[call.optional(0), Some(gate)], vec![])?])
}

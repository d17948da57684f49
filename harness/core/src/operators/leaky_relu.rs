//! LeakyRelu and PRelu.

use super::Operator;
use crate::evaluate::{Call, Fair, Flow};
use crate::proto::Attribute;
use anyhow::Result;

pub const OPERATORS: &[Operator] = &[
    Operator {
        name: "LeakyRelu",
        attributes: &[("alpha", Attribute::FLOAT)],
        compute: |call| {
            let alpha = Fair::exactly(call.float("alpha", 0.01)).inexact();
            call.map(move |x| leaky(x, alpha))
        },
        python: "
def LeakyRelu(x, alpha=0.01):
    return np.where(x < 0, alpha * x, x)",
        samples: &["alpha=0.25", "alpha=0.01"],
        ..Operator::PLAIN
    },
    Operator {
        name: "PRelu",
        since: 7,
        inputs: 2..=2,
        compute: with_slopes,
        python: "
def PRelu(x, slope):
    return np.where(x < 0, slope * x, x)",
        samples: &["[0.25]", "CHANNELS:random(-2,6,step=0.125)"],
        ..Operator::PLAIN
    },
];

fn with_slopes(call: &Call) -> Result<Vec<Flow>> {
    call.input(1)?.broadcast(&call.input(0)?.shape)?;
    call.arithmetic(leaky)
}

fn leaky(x: Fair, slope: Fair) -> Fair {
    let mut y = x.combine(slope, |x, slope| if x < 0.0 { x * slope } else { x });
    let product = x * slope;
    (y.magnitude, y.grain) = (x.magnitude.max(product.magnitude), x.grain.min(product.grain));
    Call::folded(y)
}

//! BatchNormalization, for inference.

use super::Operator;
use crate::evaluate::{Call, Fair, Flow};
use crate::proto::Attribute;
use crate::volume;
use anyhow::{Result, ensure};

pub const OPERATORS: &[Operator] = &[Operator {
    name: "BatchNormalization",
    since: 9,
    inputs: 5..=5,
    attributes: &[("epsilon", Attribute::FLOAT), ("momentum", Attribute::FLOAT), ("training_mode", Attribute::INT)],
    compute,
    python: "
def BatchNormalization(x, *constants, epsilon=1e-5, **_):
    scale, shift, mean, variance = (one.reshape(-1, *[1] * (x.ndim - 2)) for one in constants)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + shift",
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let (x, constants) = (call.input(0)?, (1..5).map(|nth| call.float_input(nth)).collect::<Result<Vec<_>>>()?);
    ensure!(call.node.int("training_mode").unwrap_or(0) == 0, "convict has no oracle for training");
    ensure!(constants.iter().all(|one| x.shape.get(1..2) == Some(&one.shape)), "it needs one number for each channel");
    let (epsilon, channels, plane) = (call.float("epsilon", 1e-5), x.shape[1], volume(&x.shape[2..]));
    call.output(x.dtype, x.shape.clone(), move |position| {
        let [scale, shift, mean, variance] = std::array::from_fn(|nth| constants[nth].at(position / plane % channels));
        if !variance.is_point() || variance.value + epsilon <= 0.0 {
            return Fair::UNJUDGED;
        }
        let gain = scale * Fair::exactly((variance.value + epsilon).sqrt().recip()).inexact();
        Call::folded((x.at(position) - mean) * gain + shift)
    })
}

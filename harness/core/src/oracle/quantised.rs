//! The two ends of a quantised case. Between them the node computes on the real values that the integers stand for.
//!
//! There is one rounding point, so a runtime that fuses the nodes and one that runs them in floats must agree.

use super::{Expected, Oracle, Reading};
use crate::data::Source;
use crate::{Case, DType, volume};

/// The roundings of a requantisation: two products of scales, a quotient, a conversion and a product.
const ROUNDINGS: f64 = 5.0;

/// A source for each of [`Case::tensors`], with the real values in place of quantised ones.
pub(super) fn dequantised(case: &Case) -> Vec<Source> {
    let mut sources = Source::all(case);
    for (source, tensor) in sources.iter_mut().zip(case.quantised()).filter(|(_, tensor)| tensor.name != "y") {
        let real = |offset| tensor.quantiser.dequantise(tensor.channel(offset), source.at(offset));
        *source = Source::Stored((0..volume(&tensor.shape)).map(real).collect());
    }
    sources
}

impl Oracle {
    /// The channel of the output at `position`.
    pub fn channel_at(&self, position: i64) -> i64 {
        position / self.plan.pixels() % self.plan.shape[1]
    }

    /// What the model's output holds at `position`, where the chain gives `real`.
    pub(super) fn quantised(&self, position: i64, real: Expected) -> Expected {
        let Expected::Value { value, tolerance, reading } = real else { return real };
        let Some(quantiser) = &self.quantiser else {
            let overflows = self.output_type == DType::I32 && DType::I32.round(value) != value;
            return if overflows { Expected::Unjudged } else { real };
        };
        if reading.is_some() || !value.is_finite() {
            return Expected::Unjudged;
        }
        let channel = self.channel_at(position);
        let (steps, slack) = (value / quantiser.scale(channel), tolerance / quantiser.scale(channel).abs());
        // A kernel may add the zero point before it rounds, so the error is that of a number up to 256 larger.
        let slack = slack + ROUNDINGS * DType::F32.unit_roundoff() * (steps.abs() + 256.0);
        let [low, value, high] =
            [-slack, 0.0, slack].map(|error| quantiser.saturate(channel, (steps + error).round_ties_even()));
        match high - low {
            0.0 => Expected::exactly(value),
            1.0 if steps.fract().abs() == 0.5 => Expected::Value { value, tolerance: 0.0, reading: Some(Reading::Tie) },
            _ => Expected::Between { value, low, high },
        }
    }

    /// The integer that the oracle does not take, where the output at `position` is an exact tie.
    pub fn other_side_of_tie(&self, position: i64) -> Option<f64> {
        let (quantiser, channel) = (self.quantiser.as_ref()?, self.channel_at(position));
        let steps = self.unquantised_at(position).value()? / quantiser.scale(channel);
        (steps.fract().abs() == 0.5).then(|| quantiser.saturate(channel, 2.0 * steps - steps.round_ties_even()))
    }
}

//! A graph input or an initializer, and where its elements come from.

use crate::quantisation::Quantiser;
use crate::random::mix;
use crate::recipe::Literal;
use crate::{DType, Dynamic, volume};
use std::borrow::Cow;

/// The name of the graph output that a [`Neighbour::Output`] adds.
pub const INTERMEDIATE: &str = "intermediate";

#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<'a> {
    pub name: Cow<'static, str>,
    pub role: Role,
    pub dtype: DType,
    pub shape: Cow<'a, [i64]>,
    /// A graph input, rather than an initializer.
    pub fed: bool,
    pub dynamic: Dynamic,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// The input, the weights or the bias, which follow the case's recipe.
    Operand,
    /// MaxUnpool's.
    Indices,
    Factor,
    Offset,
    Variance,
    /// Pads, bounds, scales and zero points. The case states these elements apart from its data.
    Setting(Vec<f64>),
    /// Each tensor of a network says what it holds.
    Given(Filling),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Filling {
    /// Repeated as far as needed.
    Listed(Literal),
    Random(Random),
}

/// `centre + k * step`, where `k` is drawn from `low..=high` for `one_in` so many elements, and is 0 for the rest.
/// Stored cases name it, so the values that it gives must never change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Random {
    pub low: i32,
    pub high: i32,
    pub step: f32,
    pub centre: f32,
    pub one_in: u32,
    pub seed: u32,
}

impl Random {
    pub fn between(low: i32, high: i32) -> Self {
        Self { low, high, step: 1.0, centre: 0.0, one_in: 1, seed: 0 }
    }
}

impl Filling {
    pub fn listed(values: Vec<f64>) -> Self {
        Self::Listed(Literal::new(vec![values]))
    }

    pub fn at(&self, offset: i64) -> f64 {
        match self {
            Self::Listed(Literal(lists)) => lists[0][offset as usize % lists[0].len()],
            Self::Random(Random { low, high, step, centre, one_in, seed }) => {
                let (roll, low) = (mix((*seed).into(), offset as u64), i64::from(*low));
                let drawn = low + (roll >> 32) as i64 % (i64::from(*high) - low + 1);
                let steps = if (roll as u32).is_multiple_of(*one_in) { drawn } else { 0 };
                f64::from(*centre) + steps as f64 * f64::from(*step)
            }
        }
    }
}

impl<'a> Tensor<'a> {
    pub fn stored(
        name: impl Into<Cow<'static, str>>,
        role: Role,
        dtype: DType,
        shape: impl Into<Cow<'a, [i64]>>,
    ) -> Self {
        Self { name: name.into(), role, dtype, shape: shape.into(), fed: false, dynamic: Dynamic::None }
    }

    pub fn into_owned(self) -> Tensor<'static> {
        Tensor { shape: self.shape.into_owned().into(), ..self }
    }

    pub fn elements(&self) -> i64 {
        volume(&self.shape)
    }

    pub fn bytes(&self) -> u64 {
        self.elements() as u64 * self.dtype.bytes() as u64
    }
}

/// One tensor of a quantised case.
pub struct Quantised {
    pub name: &'static str,
    pub quantiser: Quantiser,
    pub shape: Vec<i64>,
    /// Along which it may have a scale for each channel.
    pub axis: usize,
}

impl Quantised {
    pub fn channels(&self) -> i64 {
        self.shape.get(self.axis).copied().unwrap_or(1)
    }

    /// The channel of the element at `offset`.
    pub fn channel(&self, offset: i64) -> i64 {
        offset / volume(self.shape.get(self.axis + 1..).unwrap_or(&[])).max(1) % self.channels().max(1)
    }

    /// Its scale, and its zero point if it has one.
    pub fn settings(&self) -> Vec<Tensor<'static>> {
        let shape = Vec::from_iter(self.quantiser.per_channel.then(|| self.channels()));
        let setting = |suffix: &str, dtype, element: fn(&Quantiser, i64) -> f64| {
            let elements = (0..volume(&shape)).map(|channel| element(&self.quantiser, channel)).collect();
            Tensor::stored(format!("{}_{suffix}", self.name), Role::Setting(elements), dtype, shape.clone())
        };
        let has_zero_point = !self.quantiser.zero_points.is_empty();
        let zero_point = has_zero_point.then(|| setting("zero_point", self.quantiser.dtype, Quantiser::zero_point));
        [setting("scale", DType::F32, Quantiser::scale)].into_iter().chain(zero_point).collect()
    }
}

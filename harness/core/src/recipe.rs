//! How a case states its data: by a recipe, or element by element.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Data {
    /// A recipe and its seed.
    Recipe(Recipe, u32),
    Literal(Literal),
}

impl Data {
    pub const CANONICAL: Self = Self::Recipe(Recipe::Ramp, 0);
}

crate::named_enum! {
    /// From `Lowest` to `Subnormal`, seed 0 makes every input element special, and other seeds mix them with `Ints`.
    pub enum Recipe {
        /// 1, 2, 3, …
        Ramp = "ramp",
        /// …, 3, 2, 1.
        Falling = "falling",
        Positive = "positive",
        /// Zero, but for a few marks under the probed windows.
        Sparse = "sparse",
        Negative = "negative",
        Ints = "ints",
        Ties = "ties",
        Real = "real",
        Lowest = "lowest",
        Highest = "highest",
        NegInf = "neg-inf",
        PosInf = "inf",
        Nan = "nan",
        Subnormal = "subnormal",
    }
}

/// The elements of each of the case's tensors. Compared bit by bit, so that NaN equals itself.
#[derive(Clone, Debug)]
pub struct Literal(pub Arc<[Arc<[f64]>]>);

impl Literal {
    /// The one-line form has a single NaN, so payloads and signs of NaNs are dropped.
    pub fn new(tensors: Vec<Vec<f64>>) -> Self {
        let plain = |values: Vec<f64>| values.into_iter().map(|v| if v.is_nan() { f64::NAN } else { v }).collect();
        Self(tensors.into_iter().map(plain).collect())
    }

    fn bits(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|values| values.iter().map(|value| value.to_bits()))
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.bits().eq(other.bits())
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().for_each(|bits| state.write_u64(bits));
    }
}

//! How much of a graph input's shape its model declares.

use anyhow::{Context, Error, Result};
use std::fmt;

/// Which extents the model leaves symbolic, from the fewest to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dynamic {
    #[default]
    None,
    Batch,
    /// The batch and every spatial axis.
    All,
    /// Any other choice, with a bit for each axis.
    Axes(u8),
    /// The model declares no shape at all.
    Rank,
}

impl Dynamic {
    /// The choices of a model that declares a rank, as exporters usually make them.
    pub const USUAL: [Self; 3] = [Self::None, Self::Batch, Self::All];

    /// What a model declares for an input of `shape`: no rank, or each extent unless it is symbolic.
    pub fn declared(self, shape: &[i64]) -> Option<Vec<Option<i64>>> {
        let is_symbolic = |axis: usize| match self {
            Self::None | Self::Rank => false,
            Self::Batch => axis == 0,
            Self::All => axis != 1,
            Self::Axes(bits) => axis < 8 && bits >> axis & 1 == 1,
        };
        let extents = shape.iter().enumerate().map(|(axis, &extent)| (!is_symbolic(axis)).then_some(extent));
        (self != Self::Rank).then(|| extents.collect())
    }

    /// The inverse of [`Self::declared`].
    pub fn of(declared: Option<&[Option<i64>]>) -> Self {
        let Some(declared) = declared else { return Self::Rank };
        let shape: Vec<i64> = declared.iter().map(|extent| extent.unwrap_or(1)).collect();
        let bits = declared.iter().rev().fold(0, |bits, extent| bits << 1 | u8::from(extent.is_none()));
        let fits = |usual: &Self| usual.declared(&shape).as_deref() == Some(declared);
        Self::USUAL.into_iter().find(fits).unwrap_or(Self::Axes(bits))
    }
}

impl fmt::Display for Dynamic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Batch => f.write_str("batch"),
            Self::All => f.write_str("all"),
            Self::Axes(bits) => (0..8).filter(|axis| bits >> axis & 1 == 1).try_for_each(|axis| write!(f, "d{axis}")),
            Self::Rank => f.write_str("rank"),
        }
    }
}

impl std::str::FromStr for Dynamic {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bit = |axis: &str| 1u8.checked_shl(axis.parse().ok()?);
        let axes = || text.strip_prefix('d')?.split('d').try_fold(0, |bits, axis| Some(bits | bit(axis)?));
        let named = Self::USUAL.into_iter().chain([Self::Rank]).find(|one| one.to_string() == text);
        let expected = || format!("`{}` is not none, batch, all, rank, or axes such as d0d2", crate::abridge(text, 60));
        named.or_else(|| axes().map(Self::Axes)).with_context(expected)
    }
}

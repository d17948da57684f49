//! A set of features, passed thresholds, and the operators of a graph.

use super::{Feature, Threshold};
use crate::operators::{self, Operator};
use std::ops::{BitAnd, BitOr, Sub};

/// The bits that features, thresholds and operators each have.
const FEATURE_WORDS: usize = Feature::ALL.len().div_ceil(64);
const THRESHOLDS: usize = 64 * FEATURE_WORDS;
const OPERATORS: usize = THRESHOLDS + 64;
const WORDS: usize = FEATURE_WORDS + 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Features([u64; WORDS]);

/// Such as `Concat node`.
fn word(operator: &Operator) -> String {
    format!("{} node", operator.name)
}

impl Features {
    fn of_bits(bits: impl IntoIterator<Item = usize>) -> Self {
        let mut words = [0; WORDS];
        bits.into_iter().for_each(|bit| words[bit / 64] |= 1 << (bit % 64));
        Self(words)
    }

    fn has_bit(self, bit: usize) -> bool {
        self.0[bit / 64] >> (bit % 64) & 1 == 1
    }

    fn zip(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|nth| join(self.0[nth], other.0[nth])))
    }

    pub fn has(self, feature: Feature) -> bool {
        self.has_bit(feature as usize)
    }

    pub fn includes(self, other: Self) -> bool {
        self & other == other
    }

    pub fn len(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Feature> + Clone {
        (0..FEATURE_WORDS).flat_map(move |nth| {
            let rest = std::iter::successors(Some(self.0[nth]), |bits| Some(bits & bits.wrapping_sub(1)));
            rest.take_while(|&bits| bits != 0).map(move |bits| Feature::ALL[64 * nth + bits.trailing_zeros() as usize])
        })
    }

    pub fn thresholds(self) -> impl Iterator<Item = Threshold> {
        let all = Threshold::all().take_while(move |_| self.0[FEATURE_WORDS] != 0);
        all.filter(move |threshold| self.has_bit(THRESHOLDS + threshold.number()))
    }

    pub fn operators(self) -> impl Iterator<Item = &'static Operator> {
        operators::ALL.iter().zip(OPERATORS..).filter(move |&(_, bit)| self.has_bit(bit)).map(|(operator, _)| *operator)
    }

    pub fn without_thresholds(mut self) -> Self {
        self.0[FEATURE_WORDS] = 0;
        self
    }

    pub fn names(self) -> Vec<String> {
        let mut operators: Vec<String> = self.operators().map(word).collect();
        // They are hashed into ids, which must not depend on the order of the registry.
        operators.sort();
        let thresholds = self.thresholds().map(|threshold| threshold.to_string());
        thresholds.chain(operators).chain(self.iter().map(|feature| feature.name().into())).collect()
    }

    /// The features that `names` name. Other names are passed over.
    pub fn named(names: &[String]) -> Self {
        let is_named = |name: &str| names.iter().any(|other| other.trim().eq_ignore_ascii_case(name));
        let features: Self = Feature::ALL.iter().copied().filter(|feature| is_named(feature.name())).collect();
        let operators = names.iter().filter_map(|name| operators::named(name.trim().strip_suffix(" node")?));
        features | operators.collect() | Threshold::all().filter(|threshold| is_named(&threshold.to_string())).collect()
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        Self::of_bits(features.into_iter().map(|feature| feature as usize))
    }
}

impl FromIterator<Threshold> for Features {
    fn from_iter<I: IntoIterator<Item = Threshold>>(thresholds: I) -> Self {
        Self::of_bits(thresholds.into_iter().map(|threshold| THRESHOLDS + threshold.number()))
    }
}

/// Operators of one name are one word, whatever their domains.
impl FromIterator<&'static Operator> for Features {
    fn from_iter<I: IntoIterator<Item = &'static Operator>>(all: I) -> Self {
        let place = |operator: &Operator| operators::ALL.iter().position(|other| other.name == operator.name);
        Self::of_bits(all.into_iter().filter_map(place).map(|nth| OPERATORS + nth))
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.zip(other, |a, b| a | b)
    }
}

impl BitAnd for Features {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }
}

impl Sub for Features {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, |a, b| a & !b)
    }
}

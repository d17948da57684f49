//! A set of features and passed thresholds.

use super::{Feature, Threshold};
use std::ops::{BitAnd, BitOr, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Features {
    features: u128,
    thresholds: u64,
}

const _: () = assert!(Feature::ALL.len() <= 128);

impl Features {
    pub fn has(self, feature: Feature) -> bool {
        self.features >> feature as u32 & 1 == 1
    }

    pub fn includes(self, other: Self) -> bool {
        self & other == other
    }

    pub fn len(self) -> usize {
        (self.features.count_ones() + self.thresholds.count_ones()) as usize
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Feature> + Clone {
        let rest = std::iter::successors(Some(self.features), |bits| Some(bits & bits.wrapping_sub(1)));
        rest.take_while(|&bits| bits != 0).map(|bits| Feature::ALL[bits.trailing_zeros() as usize])
    }

    pub fn thresholds(self) -> impl Iterator<Item = Threshold> {
        Threshold::all()
            .take_while(move |_| self.thresholds != 0)
            .filter(move |threshold| self.thresholds >> threshold.number() & 1 == 1)
    }

    pub fn without_thresholds(self) -> Self {
        Self { thresholds: 0, ..self }
    }

    pub fn names(self) -> Vec<String> {
        self.thresholds().map(|threshold| threshold.to_string()).chain(self.iter().map(|f| f.name().into())).collect()
    }

    /// The features that `names` name. Other names are passed over.
    pub fn named(names: &[String]) -> Self {
        let is_named = |name: &str| names.iter().any(|other| other.trim().eq_ignore_ascii_case(name));
        let features: Self = Feature::ALL.iter().copied().filter(|feature| is_named(feature.name())).collect();
        features | Threshold::all().filter(|threshold| is_named(&threshold.to_string())).collect()
    }
}

impl FromIterator<Feature> for Features {
    fn from_iter<I: IntoIterator<Item = Feature>>(features: I) -> Self {
        Self { features: features.into_iter().fold(0, |bits, feature| bits | 1 << feature as u32), thresholds: 0 }
    }
}

impl FromIterator<Threshold> for Features {
    fn from_iter<I: IntoIterator<Item = Threshold>>(thresholds: I) -> Self {
        Self {
            features: 0,
            thresholds: thresholds.into_iter().fold(0, |bits, threshold| bits | 1 << threshold.number()),
        }
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { features: self.features | other.features, thresholds: self.thresholds | other.thresholds }
    }
}

impl BitAnd for Features {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self { features: self.features & other.features, thresholds: self.thresholds & other.thresholds }
    }
}

impl Sub for Features {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { features: self.features & !other.features, thresholds: self.thresholds & !other.thresholds }
    }
}

//! Which pairs of features have been judged together.

use crate::features::{Feature, Features};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// For each feature, those that it has met.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Pairs(Vec<Features>);

/// For each feature's name, a `1` or a `0` for each key of this same map, in order.
type Stored = BTreeMap<String, String>;

impl Default for Pairs {
    fn default() -> Self {
        Self(vec![Features::default(); Feature::ALL.len()])
    }
}

impl Pairs {
    /// Adds the features of one case.
    pub fn add(&mut self, features: Features) {
        features.iter().for_each(|feature| self.0[feature as usize] = self.0[feature as usize] | features);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = *own | *other);
    }

    pub fn has(&self, (a, b): (Feature, Feature)) -> bool {
        self.0[a as usize].has(b)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Feature, Feature)> {
        Feature::ALL.iter().zip(&self.0).flat_map(|(&a, met)| met.iter().filter(move |&b| a < b).map(move |b| (a, b)))
    }
}

impl From<Pairs> for Stored {
    fn from(pairs: Pairs) -> Self {
        let mut seen: Vec<Feature> = Feature::ALL.iter().copied().filter(|&a| pairs.has((a, a))).collect();
        seen.sort_by_key(|feature| feature.name());
        let row = |a| seen.iter().map(|&b| if pairs.has((a, b)) { '1' } else { '0' }).collect();
        seen.iter().map(|&a| (a.name().to_owned(), row(a))).collect()
    }
}

impl From<Stored> for Pairs {
    fn from(stored: Stored) -> Self {
        let (mut pairs, keys) = (Self::default(), stored.keys().map(|name| name.parse().ok()).collect::<Vec<_>>());
        for (a, row) in
            keys.iter().zip(stored.values()).filter_map(|(a, row): (&Option<Feature>, _)| Some(((*a)?, row)))
        {
            pairs.0[a as usize] =
                keys.iter().zip(row.chars()).filter_map(|(b, met)| b.filter(|_| met == '1')).collect();
        }
        pairs
    }
}

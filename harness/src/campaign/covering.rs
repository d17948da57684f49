//! A covering array of strength three, built as the run goes: of some candidates, the one with the rarest triples runs.

use crate::features::Feature;
use crate::judge::Subject;
use convict_core::Op;
use convict_core::random::mix;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Triples share the counters by a hash. A long run meets about half as many triples.
const COUNTERS: usize = 1 << 20;

pub struct Covering {
    counts: Vec<AtomicU8>,
    /// The names of the kernels that the runtime says that it ran.
    kernels: HashMap<Op, HashSet<String>>,
}

impl Default for Covering {
    fn default() -> Self {
        Self { counts: (0..COUNTERS).map(|_| 0.into()).collect(), kernels: HashMap::new() }
    }
}

impl Covering {
    /// The candidate whose triples have run least often. They are counted as run.
    pub fn pick(&self, candidates: impl Iterator<Item = Subject>, takes_calls: bool) -> Option<Subject> {
        let scored = candidates.map(|subject| {
            let triples = triples(&subject, takes_calls);
            (self.rarity(&triples) * self.weight(subject.case.op()), triples, subject)
        });
        let (_, triples, best) = scored.max_by(|one, other| one.0.total_cmp(&other.0))?;
        for count in triples.into_iter().map(|place| &self.counts[place]) {
            count.store(count.load(Relaxed).saturating_add(1), Relaxed);
        }
        Some(best)
    }

    pub fn add_kernel(&mut self, op: Op, name: &str) {
        self.kernels.entry(op).or_default().insert(name.into());
    }

    /// Each of an operator's kernels has to meet each triple. They share much code, so the weight grows more slowly.
    fn weight(&self, op: Op) -> f32 {
        (self.kernels.get(&op).map_or(0, HashSet::len) as f32 + 1.0).powf(0.7)
    }

    /// A mean, since a sum would favour the cases with the most features, which are the likeliest to be refused.
    fn rarity(&self, triples: &[usize]) -> f32 {
        let sum: f32 = triples.iter().map(|&place| (f32::from(self.counts[place].load(Relaxed)) + 1.0).recip()).sum();
        sum / (triples.len() + 1) as f32
    }
}

/// The counter of its operator and broken rule with each three of its features.
fn triples(subject: &Subject, takes_calls: bool) -> Vec<usize> {
    let kind = mix(subject.case.op() as u64, subject.oracle.as_ref().err().map_or(0, |&rule| rule as u64 + 1));
    let features = subject.profile.all.essential().iter().filter(|&feature| counts(feature, takes_calls));
    let hashes = Vec::from_iter(features.map(|feature| mix(kind, feature as u64)));
    let mut places = Vec::with_capacity(hashes.len().pow(3) / 6);
    for (first, a) in hashes.iter().enumerate() {
        for (second, b) in hashes[..first].iter().enumerate() {
            places.extend(hashes[..second].iter().map(|c| (a ^ b ^ c) as usize % COUNTERS));
        }
    }
    places
}

/// Not those that most backends never see, nor the opset, which would make every triple new dozens of times.
fn counts(feature: Feature, takes_calls: bool) -> bool {
    use Feature::*;
    let is_layout = (ChannelsLast..=FreeStrides).contains(&feature);
    let is_idle = matches!(feature, ExplicitDefault | Rerun | Avx2 | NoVnni | PrefersNchw) || feature.is_opset();
    !is_idle && (takes_calls || !is_layout)
}

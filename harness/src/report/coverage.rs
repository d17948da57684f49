//! Which pairs of features were judged together on each backend, and which never were.

use crate::features::{Feature, Profile};
use crate::generate::{Generator, Tier};
use crate::store::{Pairs, Store, Tally};
use convict_core::{Op, join};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Many pairs exclude each other. Those that count are the ones that ran anywhere, or that this many cases reach.
const SAMPLE: u64 = 3000;

#[derive(Serialize)]
pub struct Coverage {
    op: Op,
    possible: usize,
    backends: Vec<Covered>,
}

#[derive(Serialize)]
struct Covered {
    backend: String,
    covered: usize,
    /// Each feature with those that it never met, or with nothing if it never ran at all.
    missing: Vec<(&'static str, String)>,
}

pub fn of(store: &Store) -> Vec<Coverage> {
    let tallies = || store.runs.iter().flat_map(|run| &run.backends);
    let union = |op: Op, wanted: &dyn Fn(&Tally) -> bool| {
        let mut all = Pairs::default();
        tallies().filter(|tally| wanted(tally)).filter_map(|tally| tally.pairs.get(&op)).for_each(|own| all.merge(own));
        all
    };
    let coverage = |op: Op| {
        let (mut possible, generator) = (union(op, &|_| true), Generator::new(&[op], Tier::Small).with_neighbours());
        // Far apart, so that each has a swarm of its own.
        let sample = (0..SAMPLE).map(|nth| generator.nth(0, nth << 20));
        sample.filter(|case| case.plan().is_ok()).for_each(|case| possible.add(Profile::of(&case).all));
        let covered = |total: &Tally| {
            let ran = union(op, &|tally| (&tally.backend, &tally.version) == (&total.backend, &total.version));
            let mut missing: BTreeMap<Feature, Vec<Feature>> = BTreeMap::new();
            for (a, b) in possible.iter().filter(|&pair| !ran.has(pair)) {
                match [a, b].into_iter().find(|&feature| !ran.has((feature, feature))) {
                    Some(never) => drop(missing.entry(never).or_default()),
                    None => missing.entry(a).or_default().push(b),
                }
            }
            Covered {
                backend: format!("{} {}", total.backend, total.version),
                covered: ran.iter().count(),
                missing: missing.into_iter().map(|(feature, others)| (feature.name(), join(others, ", "))).collect(),
            }
        };
        Coverage { op, possible: possible.iter().count(), backends: store.backends.iter().map(covered).collect() }
    };
    let ops: BTreeSet<Op> = tallies().flat_map(|tally| tally.pairs.keys().copied()).collect();
    ops.into_iter().map(coverage).collect()
}

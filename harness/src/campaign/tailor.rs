//! Replaces the cases that no backend would run, where the backends can say so beforehand.

use crate::generate::{Generator, Narrowing, Qdq};
use crate::run::{Backend, Repro};
use anyhow::Result;
use convict_core::Case;
use convict_core::random::mix;

/// A declined case is replaced by fresh ones this often. After that it gets mutants of those that were taken, which
/// reach a kernel that takes one case in thousands.
const FRESH_ROUNDS: u64 = 12;
const ROUNDS: u64 = 256;

/// `repros`, each replaced by a case that one of the `backends` takes, as far as there are such. `seed` decides those.
pub fn tailor(mut repros: Vec<Repro>, backends: &[Backend], generator: &Generator, seed: u64) -> Result<Vec<Repro>> {
    let mut own =
        Generator { narrowing: Narrowing { valid_only: true, ..generator.narrowing.clone() }, ..generator.clone() };
    if !backends.iter().any(|backend| backend.target.description.wants_graphs) {
        own.neighbours.clear();
        own.narrowing.qdq = if own.narrowing.qdq == Qdq::Always { Qdq::Always } else { Qdq::Never };
    }
    let mut open: Vec<(usize, Case)> = repros.iter().map(|repro| repro.case().clone()).enumerate().collect();
    let mut taken: Vec<Case> = Vec::new();
    for round in 0..ROUNDS {
        let cases: Vec<&Case> = open.iter().map(|(_, case)| case).collect();
        if cases.is_empty() {
            break;
        }
        let answers = backends.iter().map(|backend| backend.executor().takes(&cases)).collect::<Result<Vec<_>>>()?;
        for (nth, (place, case)) in std::mem::take(&mut open).into_iter().enumerate() {
            let roll = mix(mix(seed, round), place as u64);
            if answers.iter().any(|takes| takes[nth]) {
                taken.push(case.clone());
                repros[place] = case.into();
            } else if round < FRESH_ROUNDS || taken.is_empty() {
                open.push((place, own.nth(roll, 0)));
            } else {
                open.push((place, own.mutate(&taken[roll as usize % taken.len()], roll)));
            }
        }
    }
    Ok(repros)
}

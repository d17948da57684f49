//! What a gate runs first. Bugs come back and live near each other, so that is what has failed before, and its neighbours.

use crate::generate::{Generator, Tier};
use crate::inputs::case_lines;
use crate::run::{Repro, Target};
use crate::store::Known;
use anyhow::Result;
use convict_core::Case;
use convict_core::random::mix;

const REGRESSIONS: &str = include_str!("../../../corpus/regression.cases");
/// How many mutants each small case gets.
const NEIGHBOURS: u64 = 3;

/// The cases that `generator` could have made: those of the catalogue that accuse `target`, the regression corpus,
/// and then their neighbours.
pub fn opening(target: &Target, generator: &Generator, seed: u64) -> Result<Vec<Repro>> {
    let entries = Known::catalogue()?.entries_for(target);
    let layers = entries.iter().filter_map(|entry| Some(entry.real_case.clone()?.case.into()));
    let regressions =
        case_lines(REGRESSIONS).map(|(_, line)| Ok(line.parse::<Case>()?.into())).collect::<Result<Vec<_>>>()?;
    let mut known: Vec<Repro> =
        entries.iter().filter_map(|entry| entry.repro()).chain(regressions).chain(layers).collect();
    known.retain(|repro| could_make(generator, repro.case()));
    let small = Vec::from_iter(known.iter().map(Repro::case).filter(|case| Tier::of(case).has_small_cases()));
    let rolls = (0..NEIGHBOURS * small.len() as u64).map(|nth| mix(seed, nth));
    let mutants = small.iter().cycle().zip(rolls).map(|(case, roll)| generator.mutate(case, roll).into());
    let mutants: Vec<Repro> = mutants.collect();
    Ok([known, mutants].concat())
}

fn could_make(generator: &Generator, case: &Case) -> bool {
    let is_in_tier = match (generator.tier, Tier::of(case)) {
        (Tier::Mixed, Tier::Calls) => generator.takes.is_some(),
        (Tier::Mixed, own) => own != Tier::Large,
        (wanted, own) => wanted == own,
    };
    let has_neighbours = case.neighbours().all(|own| generator.neighbours.contains(&own.kind()));
    is_in_tier && has_neighbours && generator.ops.contains(&case.op()) && generator.allows(case)
}

//! Finds a finding by its id: in the store, or else in the known list.

use super::Common;
use crate::campaign::{Campaign, Goal, Stream};
use crate::finding::{Entry, Finding, Status};
use crate::generate::{Generator, Tier};
use crate::run::{Repro, Selection};
use crate::store::{Known, Shard, Store};
use anyhow::Result;
use convict_backends::Spec;
use convict_core::Op;

/// The entry called `id`, unless the store has a finding of that name.
pub fn only_listed(id: &str, common: &Common) -> Result<Option<Entry>> {
    let is_stored = Store::load(&common.reports)?.is_some_and(|store| store.find(id).is_ok());
    Ok(if is_stored { None } else { Known::of_environment()?.find(id.trim()).cloned() })
}

/// A store in which `id` can be looked up.
pub fn store_with(id: &str, common: &Common) -> Result<Store> {
    let Some(entry) = only_listed(id, common)? else { return Store::open(&common.reports) };
    entry.runnable()?;
    Ok(replayed(&entry, common).unwrap_or_else(|error| {
        convict_backends::tell!("This is what the known list says: {error:#}");
        Store { findings: vec![Finding::listed(&entry)], ..Store::default() }
    }))
}

/// Runs the entry's case, so that the finding says what its backend does here.
pub fn replayed(entry: &Entry, common: &Common) -> Result<Store> {
    let repro = entry.runnable()?;
    let own = if common.backends.is_empty() { vec![entry.backend.parse()?] } else { common.backends.clone() };
    let store = findings_of(&[repro], &own, Known { entries: vec![entry.clone()], ..Known::default() }, common)?;
    let fails = store.find(&entry.id).is_ok_and(|finding| finding.status == Status::Known);
    anyhow::ensure!(fails, "its case does not fail like that on this machine");
    Ok(store)
}

/// What a run of `repros` alone finds. Nothing is added to the user's store.
pub fn findings_of(repros: &[Repro], backends: &[Spec], known: Known, common: &Common) -> Result<Store> {
    let (limits, scratch) = (common.limits(1)?, tempfile::tempdir()?);
    let backends = Selection::new(backends, &limits)?.with_baselines(&limits)?;
    let goal = Goal::Findings { known, is_hunt: false };
    let stream = Stream { seed: None, shard: Shard::WHOLE, cases: None, repeatable: false };
    let campaign = Campaign::new(backends, Generator::new(Op::ALL, Tier::Small), goal, scratch.path().into(), stream)?;
    repros.iter().try_for_each(|repro| campaign.feed(repro))?;
    Ok(campaign.snapshot(true))
}

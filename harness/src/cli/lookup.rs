//! Finds a finding by its id: in the store, or else in the known list.

use super::Common;
use crate::campaign::{Campaign, Stream};
use crate::generate::{Generator, Tier};
use crate::run::{Backend, Repro};
use crate::store::{Entry, Known, Shard, Status, Store};
use anyhow::Result;
use convict_core::Op;

/// A store in which `id` can be looked up.
pub fn store_with(id: &str, common: &Common) -> Result<Store> {
    let stored = Store::load(&common.reports)?.filter(|store| store.find(id).is_ok());
    let listed =
        || Ok::<_, anyhow::Error>(Known::of_environment()?.entries.into_iter().find(|entry| entry.is_named(id.trim())));
    if let Some(store) = stored {
        return Ok(store);
    }
    let Some(entry) = listed()? else { return Store::open(&common.reports) };
    Ok(replayed(&entry, common).unwrap_or_else(|error| {
        eprintln!("This is what the known list says: {error:#}");
        Store { findings: vec![entry.finding()], ..Store::default() }
    }))
}

/// Runs the entry's case, so that the finding says what its backend does here.
fn replayed(entry: &Entry, common: &Common) -> Result<Store> {
    let own = if common.backends.is_empty() { vec![entry.backend.parse()?] } else { common.backends.clone() };
    let (backends, scratch) = (Backend::select(&own, &common.limits(1)?)?, tempfile::tempdir()?);
    let (known, stream) =
        (Known { entries: vec![entry.clone()] }, Stream { seed: None, shard: Shard::WHOLE, repeatable: false });
    let campaign = Campaign::new(backends, Generator::new(Op::ALL, Tier::Small), known, scratch.path().into(), stream)?;
    campaign.feed(&Repro::new(entry.case.clone(), entry.then.clone()))?;
    let store = campaign.snapshot(true);
    let fails = store.find(&entry.id).is_ok_and(|finding| finding.status == Status::Known);
    anyhow::ensure!(fails, "its case does not fail like that on this machine");
    Ok(store)
}

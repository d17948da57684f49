//! Whether some runs add up to a whole.

use super::Run;
use convict_core::join;
use std::collections::BTreeSet;

/// How many missing shards a message names.
const NAMED: usize = 20;

/// Whether both were meant as parts of one stream.
fn are_siblings(a: &Run, b: &Run) -> bool {
    (a.seed, a.tier, &a.ops, a.shard.of) == (b.seed, b.tier, &b.ops, b.shard.of)
}

fn backends(run: &Run) -> BTreeSet<(&String, &String)> {
    run.backends.iter().map(|tally| (&tally.backend, &tally.version)).collect()
}

/// Whether both ran the same cases of their shards, on the same releases.
fn are_alike(a: &Run, b: &Run) -> bool {
    are_siblings(a, b) && a.options == b.options && backends(a) == backends(b)
}

/// Whether `later` is `run` over again. A run whose backends did not start has none to go by.
fn repeats(later: &Run, run: &Run) -> bool {
    let labels = |own: &Run| own.backends.iter().map(|tally| tally.backend.clone()).collect::<BTreeSet<_>>();
    let is_same_work = are_siblings(later, run) && later.shard == run.shard && labels(later).is_superset(&labels(run));
    later.id > run.id && is_same_work && run.seed.is_some()
}

/// Those of `runs` that have not been run again.
fn newest(runs: &[Run]) -> impl Iterator<Item = &Run> {
    runs.iter().filter(|run| !runs.iter().any(|later| repeats(later, run)))
}

/// Why any of `runs` is not whole.
pub fn gaps(runs: &[Run]) -> Vec<String> {
    let of = |run: &Run| {
        run.gaps().into_iter().map(|gap| format!("shard {} of run {}: {gap}", run.shard, run.id)).collect::<Vec<_>>()
    };
    newest(runs).flat_map(of).collect()
}

/// The shards that `runs` lack, or have only from another build or an earlier round.
pub fn missing(runs: &[Run]) -> BTreeSet<String> {
    let rounds = |run: &Run| {
        runs.iter().filter(|own| are_alike(own, run) && own.shard == run.shard && own.gaps().is_empty()).count()
    };
    let of = |run: &Run| {
        let is_fresh = |own: &&Run| are_alike(own, run) && (own.id >= run.id || rounds(own) >= rounds(run));
        let present: BTreeSet<u64> = runs.iter().filter(is_fresh).map(|own| own.shard.index).collect();
        let absent = (1..=run.shard.of).filter(|index| !present.contains(index)).take(NAMED).map(|index| {
            let is_stale = runs.iter().any(|own| are_siblings(own, run) && own.shard.index == index);
            let why = if is_stale { " (the one here is stale, or has other backends or options)" } else { "" };
            format!("{index}/{}{why}", run.shard.of)
        });
        let absent = Some(join(absent, ", ")).filter(|absent| !absent.is_empty())?;
        Some(format!("missing shard {absent} of the {} tier, seed {}", run.tier, run.seed.unwrap_or(0)))
    };
    newest(runs).filter(|run| !run.backends.is_empty()).filter_map(of).collect()
}

//! `convict merge`

use super::{Common, Found, print};
use crate::report;
use crate::store::{Known, Run, Status, Store, copy_history};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Folders that hold a findings.json. The result goes to --reports
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Count the findings in this list as known, although the shards found them new
    #[arg(long, value_name = "FILE")]
    known: Option<PathBuf>,
    /// Exit with status 2 if a backend judged nothing, or a run was stopped before its end
    #[arg(long)]
    strict: bool,
    /// Do not ask for the other shards
    #[arg(long)]
    partial: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let known = arguments.known.as_deref().map(|path| Known::load(Some(path))).transpose()?.unwrap_or_default();
    let (mut merged, mut problems) = (Store::default(), Vec::new());
    let folders: BTreeSet<&PathBuf> = arguments.folders.iter().collect();
    for folder in folders {
        match Store::load(folder) {
            Ok(Some(store)) => {
                copy_history(folder, &common.reports)?;
                merged.merge(store);
            }
            Ok(None) => problems.push(format!("{} has no findings.json", folder.display())),
            Err(error) => problems.push(format!("{error:#}")),
        }
    }
    // Shards that the folder holds from an earlier merge could stand in for one that is missing now.
    let missing_now = missing_shards(&merged.runs);
    report::clear(&common.reports);
    // What the sound shards found is kept, whatever happened to the others.
    if !merged.runs.is_empty() || !merged.findings.is_empty() {
        merged = Store::update(&common.reports, |store| {
            store.merge(merged);
            store.mark_known(|finding| known.entries.iter().any(|entry| entry.is_named(&finding.id)));
        })?;
        report::write(&merged, &common.reports)?;
        print(&report::summary(&merged, &common.reports))?;
    }
    if !arguments.partial {
        problems.extend(if arguments.strict { missing_now } else { missing_shards(&merged.runs) });
    }
    let stopped = merged
        .runs
        .iter()
        .filter(|run| !run.finished)
        .map(|run| format!("shard {} of run {} was stopped before its end", run.shard, run.id));
    let idle = Some(merged.idle()).filter(|idle| !idle.is_empty()).map(|idle| format!("no case was judged on {idle}"));
    for doubt in stopped.chain(idle) {
        if arguments.strict { problems.push(doubt) } else { eprintln!("warning: {doubt}") }
    }
    ensure!(problems.is_empty(), "the merge is incomplete:\n  {}", problems.join("\n  "));
    ensure!(merged.backends.iter().any(|tally| tally.judged() > 0), "no case was judged");
    Ok((merged.count(Status::New) > 0).into())
}

fn missing_shards(runs: &[Run]) -> BTreeSet<String> {
    let family = |run: &Run| (run.seed, run.tier, run.ops.clone(), run.shard.of);
    let missing = |run: &Run| {
        let present: BTreeSet<u64> =
            runs.iter().filter(|other| family(other) == family(run)).map(|other| other.shard.index).collect();
        let absent = (1..=run.shard.of)
            .filter(|index| !present.contains(index))
            .take(20)
            .map(|index| format!("{index}/{}", run.shard.of));
        let absent = convict_core::join(absent, ", ");
        (!absent.is_empty())
            .then(|| format!("missing shard {absent} of the {} tier, seed {}", run.tier, run.seed.unwrap_or(0)))
    };
    runs.iter().filter_map(missing).collect()
}

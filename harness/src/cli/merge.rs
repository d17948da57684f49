//! `convict merge`

use super::{Common, Found, print};
use crate::report;
use crate::store::{Known, Store, copy_history, shards};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Folders that hold a findings.json. The result goes to --reports
    #[arg(value_name = "DIR", required = true)]
    folders: Vec<PathBuf>,
    /// Count the findings in this list as known, although the shards found them new, and hunt for the rest
    #[arg(long, value_name = "FILE")]
    known: Option<PathBuf>,
    /// Hunt: exit 1 for any new finding, although the shards were no hunts
    #[arg(long)]
    strict: bool,
    /// Do not ask for the other shards
    #[arg(long)]
    partial: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let known = arguments.known.as_deref().map(|path| Known::load(Some(path))).transpose()?.unwrap_or_default();
    let (mut merged, mut problems) = (Store::default(), Vec::new());
    for folder in BTreeSet::from_iter(&arguments.folders) {
        match Store::load(folder) {
            Ok(Some(store)) => {
                copy_history(folder, &common.reports)?;
                merged.merge(store);
            }
            Ok(None) => problems.push(format!("{} has no findings.json", folder.display())),
            Err(error) => problems.push(format!("{error:#}")),
        }
    }
    // Only the folders that are named count. What --reports holds from an earlier merge could stand in for a shard.
    problems.extend(shards::gaps(&merged.runs));
    problems.extend(if arguments.partial { BTreeSet::new() } else { shards::missing(&merged.runs) });
    problems.extend(merged.backends.iter().all(|tally| tally.judged() == 0).then(|| "no case was judged".into()));
    report::clear(&common.reports);
    // What the sound shards found is kept, whatever happened to the others.
    let merged = Store::update(&common.reports, |store| {
        store.merge(merged);
        store.not_whole.clone_from(&problems);
        // An entry of the catalogue excuses nothing but what its own run has named.
        store.mark_known(|finding| {
            known.find(&finding.id).is_some_and(|own| own.symptom.is_some() || finding.worse.is_none())
        });
        if arguments.strict || known.is_the_user_s {
            store.tolerate_nothing();
        }
    })?;
    report::write(&merged, &common.reports)?;
    print(&report::summary(&merged, &common.reports))?;
    ensure!(problems.is_empty(), "the merge is incomplete:\n  {}", problems.join("\n  "));
    Ok((merged.count_failing() > 0).into())
}

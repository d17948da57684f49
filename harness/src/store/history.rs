//! Keeps a store small. Counts by feature are nearly all of a run's record, so older runs have theirs in `history/`.

use super::{Run, write_atomically};
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;

/// The newest runs, which keep their counts by feature. It is more than a night of four shards makes.
pub const DETAILED_RUNS: usize = 32;
const FOLDER: &str = "history";

/// Writes the whole record of each older one of `runs` into `folder`'s history, and then drops its details.
pub fn set_aside(folder: &Path, runs: &mut [Run]) -> Result<()> {
    let history = folder.join(FOLDER);
    for run in runs.iter_mut().rev().skip(DETAILED_RUNS).filter(|run| run.has_details()) {
        fs::create_dir_all(&history).with_context(|| format!("cannot create {}", history.display()))?;
        let day: String = run.id.chars().take(10).filter(|c| c.is_ascii_digit() || *c == '-').collect();
        let name = format!("run-{day}-{}.json", crate::digest(&run.id));
        write_atomically(&history.join(name), &serde_json::to_vec(run)?)?;
        run.drop_details();
    }
    Ok(())
}

/// Copies the history of the store in `from` to the one in `to`.
pub fn copy_history(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from.join(FOLDER)).into_iter().flatten() {
        let (entry, history) = (entry?, to.join(FOLDER));
        let copy = history.join(entry.file_name());
        if !copy.exists() {
            fs::create_dir_all(&history).with_context(|| format!("cannot create {}", history.display()))?;
            write_atomically(&copy, &fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

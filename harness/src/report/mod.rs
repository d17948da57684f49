//! The store, for people and for CI.

mod coverage;
mod matrix;
mod picture;
pub mod rank;
mod sentence;
pub mod story;
mod summary;
pub mod templates;
pub mod text;

pub use summary::summary;

use crate::judge::Verdict;
use crate::store::{DETAILED_RUNS, Finding, Status, Store, write_atomically};
use anyhow::Result;
use minijinja::context;
use picture::Picture;
use serde::Serialize;
use std::path::Path;
use story::Story;

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    finding: &'a Finding,
    /// It is shown under another finding of its cause.
    related: bool,
    urgency: rank::Urgency,
    story: Story,
    remarks: Vec<String>,
    picture: Option<Picture>,
}

/// Removes what CI publishes from `folder`, so that a run that breaks leaves no earlier run's all-clear.
pub fn clear(folder: &Path) {
    ["summary.md", "junit.xml"].iter().for_each(|name| drop(std::fs::remove_file(folder.join(name))));
}

/// Writes `report.html`, `summary.md` and `junit.xml` into `folder`.
pub fn write<'a>(store: &'a Store, folder: &Path) -> Result<()> {
    let entry = |(nth, &finding): (usize, &&'a Finding)| Entry {
        finding,
        related: nth > 0,
        urgency: rank::urgency(finding),
        story: Story::new(finding),
        remarks: Story::remarks(finding),
        picture: Picture::of(finding),
    };
    let context = context! {
        findings => rank::causes(store).iter().flat_map(|cause| cause.iter().enumerate().map(entry)).collect::<Vec<_>>(),
        top => rank::TOP,
        has_baseline => store.has_baseline(),
        causes => store.count_causes(),
        warnings => [text::unlisted_cpus(store), text::unreached(store)].concat(),
        backends => store.backends,
        runs => store.runs.iter().map(|run| context!(cpu => run.cpu)).collect::<Vec<_>>(),
        verdicts => Verdict::ALL,
        detailed_runs => DETAILED_RUNS,
        matrix => matrix::of(store),
        coverage => coverage::of(store),
        new => store.count(Status::New),
        known => store.count(Status::Known),
        fixed => store.count(Status::Fixed),
    };
    for name in ["report.html", "summary.md", "junit.xml"] {
        write_atomically(&folder.join(name), templates::render(name, &context)?.as_bytes())?;
    }
    Ok(())
}

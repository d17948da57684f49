//! The store, for people and for CI.

mod coverage;
mod matrix;
pub mod page;
mod picture;
pub mod rank;
mod scoreboard;
mod sentence;
pub mod story;
mod summary;
pub mod templates;
pub mod text;

pub use summary::{overview, summary};

use crate::finding::{Entry, Finding, Status};
use crate::judge::Verdict;
use crate::signature::Change;
use crate::store::{DETAILED_RUNS, Store, write_atomically};
use anyhow::Result;
use convict_core::Op;
use minijinja::context;
use picture::Picture;
use serde::Serialize;
use std::path::Path;
use story::Story;

/// One finding, as the templates see it.
#[derive(Serialize)]
struct Item<'a> {
    id: &'a str,
    backend: &'a str,
    op: Op,
    verdict: Verdict,
    status: Status,
    hits: u64,
    trigger: &'a [String],
    note: &'a str,
    rule: &'a str,
    misreadings: &'a [String],
    worse: Option<Change>,
    fails: bool,
    /// It is shown under another finding of its cause.
    related: bool,
    remarks: Vec<String>,
    /// These reports get published, so the rest holds no case of a security matter.
    case: String,
    message: &'a str,
    variants: &'a [Entry],
    story: Story,
    picture: Option<Picture>,
}

impl<'a> Item<'a> {
    fn new(finding: &'a Finding, related: bool) -> Self {
        let Finding { id, backend, trigger, note, rule, misreadings, .. } = finding;
        let Finding { op, verdict, status, hits, worse, .. } = *finding;
        let (story, is_public) = (Story::new(finding), !finding.is_security_matter());
        Self {
            id,
            backend,
            op,
            verdict,
            status,
            hits,
            trigger,
            note,
            rule,
            misreadings,
            worse,
            fails: finding.fails_the_run(),
            related,
            remarks: Story::remarks(finding),
            case: if is_public { finding.case.to_string() } else { "withheld".into() },
            message: if is_public { &finding.message } else { verdict.name() },
            variants: if is_public { &finding.variants } else { &[] },
            story: if is_public { story } else { story.withheld(id) },
            picture: Picture::of(finding).filter(|_| is_public),
        }
    }
}

/// Removes what CI publishes from `folder`, so that a run that breaks leaves no earlier run's all-clear.
pub fn clear(folder: &Path) {
    ["summary.md", "junit.xml"].iter().for_each(|name| drop(std::fs::remove_file(folder.join(name))));
}

/// Writes `report.html`, `summary.md` and `junit.xml` into `folder`.
pub fn write(store: &Store, folder: &Path) -> Result<()> {
    let causes = rank::causes(store);
    let items = causes.iter().flat_map(|cause| cause.iter().enumerate().map(|(nth, one)| Item::new(one, nth > 0)));
    let is_usual = |verdict: &&Verdict| {
        **verdict != Verdict::Unchecked || store.backends.iter().any(|own| own.verdicts.contains_key(verdict))
    };
    let context = context! {
        findings => items.collect::<Vec<_>>(),
        not_whole => store.not_whole,
        failing => store.count_failing(),
        outcome => text::outcome(store),
        tiers => text::tiers(store),
        scoreboard => scoreboard::of(store),
        pages => page::all(store, page::TOP),
        has_baseline => store.has_baseline(),
        causes => store.count_causes(),
        warnings => text::unreached(store),
        backends => store.backends,
        runs => store.runs.iter().map(|run| context!(cpu => run.cpu)).collect::<Vec<_>>(),
        verdicts => Verdict::ALL.iter().filter(is_usual).collect::<Vec<_>>(),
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

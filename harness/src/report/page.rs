//! A page for each runtime: its worst causes, each once, and the rest counted.

use super::rank;
use super::story::Story;
use super::text::plural;
use crate::finding::{Finding, Status};
use crate::judge::Verdict;
use crate::store::Store;
use convict_core::join;
use serde::Serialize;

/// How many causes a page names.
pub const TOP: usize = 10;

#[derive(Serialize)]
pub struct Page {
    /// The accused target, with its versions.
    pub title: String,
    /// The worst first.
    pub causes: Vec<Cause>,
    /// Counts the causes that it does not name.
    pub rest: Option<String>,
}

#[derive(Serialize)]
pub struct Cause {
    pub id: String,
    pub verdict: Verdict,
    pub status: Status,
    pub headline: String,
    pub facts: Vec<String>,
}

fn accused(label: &str) -> String {
    crate::run::spec_of(label).map_or(label.into(), |spec| spec.accused())
}

/// Pages that name up to `count` causes each, in the order of the backends. What is fixed is left out.
pub fn all(store: &Store, count: usize) -> Vec<Page> {
    let causes = Vec::from_iter(rank::causes(store).into_iter().filter(|cause| cause[0].status != Status::Fixed));
    let mut targets = Vec::new();
    for label in store.backends.iter().map(|own| &own.backend).chain(store.findings.iter().map(|own| &own.backend)) {
        targets.extend(Some(accused(label)).filter(|target| !targets.contains(target)));
    }
    let page = |target: String| {
        let own = Vec::from_iter(causes.iter().filter(|cause| accused(&cause[0].backend) == target));
        let (named, others) = own.split_at(count.min(own.len()));
        let causes = Vec::from_iter(named.iter().map(|cause| Cause::new(cause)));
        (!own.is_empty()).then(|| Page { title: title(store, &target), causes, rest: rest(others) })
    };
    targets.into_iter().filter_map(page).collect()
}

fn title(store: &Store, target: &str) -> String {
    let own = store.backends.iter().filter(|tally| accused(&tally.backend) == target);
    let versions = std::collections::BTreeSet::from_iter(own.map(|tally| &tally.version));
    format!("{target} {}", join(versions, " and ")).trim_end().into()
}

/// How many more `causes` there are, by verdict.
fn rest(causes: &[&Vec<&Finding>]) -> Option<String> {
    let count = |&verdict: &Verdict| (causes.iter().filter(|cause| cause[0].verdict == verdict).count(), verdict);
    let named = [Verdict::Wrong, Verdict::Crashes, Verdict::Hangs, Verdict::RefusesValid].iter().map(count);
    let mut counts = Vec::from_iter(named.map(|(count, verdict)| (count, verdict.name())));
    counts.push((causes.len() - counts.iter().map(|own| own.0).sum::<usize>(), "milder"));
    let counts = join(counts.iter().filter(|own| own.0 > 0).map(|(count, name)| format!("{count} {name}")), ", ");
    (!causes.is_empty()).then(|| format!("And {}: {counts}.", plural(causes.len(), "more cause")))
}

impl Cause {
    fn new(cause: &[&Finding]) -> Self {
        let (finding, hits) = (cause[0], cause.iter().map(|one| one.hits).sum::<u64>());
        let error = join(Story::real_error(finding).map(|error| format!(" ({error} error)")), "");
        let mut facts = Vec::from_iter(finding.real_case.iter().map(|_| format!("fails at a real size{error}")));
        facts.extend((hits > 0).then(|| plural(hits as usize, "hit")));
        facts.extend((cause.len() > 1).then(|| plural(cause.len() - 1, "related finding")));
        facts.extend(Story::remarks(finding));
        let Finding { verdict, status, .. } = *finding;
        Self { id: finding.id.clone(), verdict, status, headline: headline(finding), facts }
    }
}

/// A list's note, unless that only repeats what a run said. Otherwise the finding in a sentence.
fn headline(finding: &Finding) -> String {
    let Finding { note, message, misreadings, .. } = finding;
    if !note.is_empty() && note != message && !misreadings.contains(note) {
        return note.clone();
    }
    let why = misreadings.first().map_or(String::new(), |misreading| format!(", as if {misreading}"));
    format!("{}{why}.", Story::new(finding).title)
}

//! Everything that a scan finds on one backend, and how each failure becomes a cause.

use super::cause::{Cause, Finding};
use super::chain::as_chain;
use super::check::{Checked, Checker, Run};
use super::cut::Cut;
use super::reduce::reduce;
use super::reproducer::Reproducer;
use super::ruling::Ruling;
use super::trace::words;
use super::values::percent;
use super::{Gap, or_gap};
use crate::finding::Entry;
use crate::judge::Verdict;
use anyhow::Result;
use convict_core::{Case, Data, Recipe};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Cutting down ends after this long, with the smallest subgraph so far.
pub(super) const PATIENCE: Duration = Duration::from_secs(40);
/// A case with more elements is shown with a recipe in place of its real data.
const LITERAL: i64 = 64;

/// One window node at one size.
#[derive(Clone)]
pub struct Cell {
    pub finding: Finding,
    pub note: Option<&'static str>,
    pub cause: Option<usize>,
}

#[derive(Default)]
pub struct Findings {
    /// For each window node, a cell for each size.
    pub cells: BTreeMap<usize, Vec<Cell>>,
    pub causes: Vec<Cause>,
    /// For each size, how far the model's outputs are from the reference, or why it was not run.
    pub wholes: Vec<Result<Whole, Gap>>,
    entries: Vec<Entry>,
}

pub struct Whole {
    /// How it failed.
    pub failure: Option<String>,
    pub distance: Option<f64>,
    /// Why a part of that distance is nobody's fault.
    pub excuse: Option<&'static str>,
}

impl Whole {
    pub fn of(run: &Run) -> Self {
        Self { failure: run.ran.as_ref().err().map(words), distance: run.distance, excuse: None }
    }

    /// The worse of two has the higher rank.
    pub fn rank(&self) -> (bool, u64) {
        (self.failure.is_some(), self.distance.map_or(0, f64::to_bits))
    }

    pub fn describe(&self) -> String {
        match (&self.failure, self.distance) {
            (Some(failure), _) => format!("the model fails: {failure}"),
            (_, Some(f64::INFINITY)) => "an output has another shape than the reference's, or is not finite".into(),
            (_, Some(distance)) => format!("the outputs differ from the reference's by {}", percent(distance)),
            _ => "the model runs; its outputs are random, so it was compared between its random nodes".into(),
        }
    }
}

fn shown(mut case: Case) -> String {
    if matches!(case.data, Data::Literal(_)) && case.tensors().iter().any(|tensor| tensor.elements() > LITERAL) {
        case.data = Data::Recipe(Recipe::Ints, 1);
    }
    case.to_string()
}

impl Findings {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self { entries, ..Self::default() }
    }

    pub(super) fn size(&self) -> usize {
        self.wholes.len() - 1
    }

    pub fn check_window(&mut self, checker: &mut Checker, nth: usize) -> Result<()> {
        let has_run = self.wholes[self.size()].as_ref().is_ok_and(|whole| whole.failure.is_none());
        let cell = match or_gap(checker.window(nth, has_run))? {
            Err(Gap(why)) => Cell { finding: Finding::plain(Verdict::Unsupported, why), note: None, cause: None },
            Ok(checked) => {
                let (finding, note) = (Finding::of(&checked.ruling), checked.note);
                let cause = finding.verdict.is_failure().then(|| self.cause_of(checker, nth, checked)).transpose()?;
                Cell { finding, note, cause }
            }
        };
        self.cells.entry(nth).or_default().push(cell);
        Ok(())
    }

    /// Only the first instance of a cause is cut down.
    fn cause_of(&mut self, checker: &mut Checker, window: usize, checked: Checked) -> Result<usize> {
        let (network, Checked { mut ruling, nodes, .. }) = (checker.subject.network, checked);
        let own = Cause::new(Finding::of(&ruling), nodes.clone(), Some(&ruling));
        if self.causes.iter().any(|cause| cause.is_like(&own, network)) {
            return Ok(self.add(own, [window].into(), checker));
        }
        let guilty = reduce(nodes, Instant::now() + PATIENCE, |nodes| {
            if !nodes.contains(&window) || own.is_slight {
                return Ok(false);
            }
            let new = or_gap(checker.cut(nodes).and_then(|cut| checker.rule(&cut, &checker.run(&cut)?.ran)))?;
            let is_like = |new: &Ruling| new.failure.iter().zip(&ruling.failure).any(|(new, old)| old.is_like(new));
            Ok(new
                .ok()
                .filter(|new| is_like(new) && new.verdict() == ruling.verdict())
                .map(|new| ruling = new)
                .is_some())
        })?;
        let mut cause = self.described(checker, Finding::of(&ruling), guilty, Some(&ruling))?;
        cause.guilty.extend(cause.guilty.is_empty().then_some(window));
        Ok(self.add(cause, [window].into(), checker))
    }

    /// With its case, its entry and its reproducer.
    pub(super) fn described(
        &self,
        checker: &mut Checker,
        finding: Finding,
        guilty: Vec<usize>,
        ruling: Option<&Ruling>,
    ) -> Result<Cause> {
        let chain = ruling.map(|own| as_chain(checker, &guilty, own)).transpose()?.flatten();
        let forms = || chain.iter().chain(ruling);
        // An entry about gross errors also has the words of a rounding in the same nodes.
        let fits = |entry: &&Entry| !ruling.is_some_and(|own| own.is_slight) || entry.is_about_rounding();
        let owns = |own: &Ruling, entry: &Entry| own.failure.iter().any(|one| entry.owns(one));
        let owner = |own: &Ruling| self.entries.iter().filter(fits).find(|entry| owns(own, entry));
        let cases = forms().map(|own| own.observed.repro.case());
        let is_short =
            |case: &&Case| case.network.is_none() || case.tensors().iter().all(|one| one.elements() <= LITERAL);
        let (size, cut) = (self.size(), (!guilty.is_empty()).then(|| checker.cut(&guilty)).transpose()?);
        let is_alike = |cut: &Cut| Ok(checker.run(cut)?.distance == Some(0.0) && is_reference_wrong(checker, cut)?);
        let is_alike: Result<bool> = cut.as_ref().map_or(Ok(false), is_alike);
        Ok(Cause {
            effect: if is_alike? { "not known: the reference has the same fault".into() } else { self.effect(size) },
            known: forms().find_map(owner).cloned(),
            case: cases.clone().find(is_short).cloned().map(shown),
            reproducer: cut
                .filter(|_| checker.subject.keeps_reproducers)
                .map(|cut| Reproducer::of(&cut, checker.subject.network)),
            ..Cause::new(finding, guilty, ruling)
        })
    }

    fn effect(&self, size: usize) -> String {
        self.wholes[size].as_ref().map_or_else(|why| format!("not known: {why}"), Whole::describe)
    }

    /// Joins `new` to the cause that is like it, and returns that one's number.
    pub(super) fn add(&mut self, new: Cause, windows: BTreeSet<usize>, checker: &Checker) -> usize {
        let (size, is_local) = (self.size(), new.is_local);
        let nth = self.causes.iter().position(|cause| cause.is_like(&new, checker.subject.network));
        let nth = nth.unwrap_or_else(|| {
            self.causes.push(new);
            self.causes.len() - 1
        });
        self.causes[nth].is_local &= is_local;
        self.causes[nth].windows.entry(size).or_default().extend(windows);
        nth
    }
}

pub(super) fn is_reference_wrong(checker: &Checker, cut: &Cut) -> Result<bool> {
    let ran = Ok(cut.reference.iter().cloned().map(Arc::unwrap_or_clone).collect());
    let ruling = or_gap(Ruling::on(cut, &ran, checker.subject.network, &checker.subject.reference.target))?;
    Ok(ruling.is_ok_and(|own| own.verdict().is_failure() && !own.is_slight))
}

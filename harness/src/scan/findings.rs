//! Everything that a scan finds on one backend, and how each failure becomes a cause.

use super::cause::{Cause, Finding};
use super::chain::as_chain;
use super::check::{Checked, Checker, Run, floor};
use super::cut::{Cut, farthest};
use super::reduce::reduce;
use super::reproducer::Reproducer;
use super::ruling::{Ruling, SOUND};
use super::trace::words;
use super::values::{self, percent};
use super::{Gap, or_gap};
use crate::finding::Entry;
use crate::judge::{Verdict, essence, gist};
use anyhow::Result;
use convict_core::onnx::proto::Tensor;
use convict_core::{Case, DType, Data, Outcome, Recipe};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A difference is cut down so many times at one size, each time without the nodes that were found before.
const ROUNDS: usize = 4;
/// All of that ends after this long, with the smallest subgraph so far.
const PATIENCE: Duration = Duration::from_secs(40);
/// A smaller subgraph must keep this part of the difference, or it may show only rounding.
const KEPT: f64 = 0.25;
/// Rounding the other way is no alarm, until it has grown to this much.
const GROWN: f64 = 5.0 * SOUND;
/// Inputs are moved by this part to see how touchy a subgraph is. A difference must be so many times its response.
const NUDGE: f64 = 1e-3;
const MARGIN: f64 = 4.0;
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
}

impl Whole {
    pub fn of(run: &Run) -> Self {
        Self { failure: run.ran.as_ref().err().map(words), distance: run.distance }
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

/// Whether `run` fails as `first` does, or is at least `bar` from the reference.
fn shows(run: &Run, first: &Run, bar: f64) -> bool {
    match (&run.ran, &first.ran) {
        (Err(Outcome::Refused(own)), Err(Outcome::Refused(other))) => essence(&gist(own)) == essence(&gist(other)),
        (Err(own), Err(other)) => std::mem::discriminant(own) == std::mem::discriminant(other),
        _ => first.ran.is_ok() && run.distance.is_some_and(|distance| distance > bar),
    }
}

/// For a failure where the reference ran, and the oracle has no say.
fn of_failure(failure: &Outcome) -> Finding {
    let verdict = match failure {
        Outcome::Crashed { .. } => Verdict::Crashes,
        Outcome::Hung { .. } => Verdict::Hangs,
        _ => Verdict::RefusesValid,
    };
    Finding::plain(verdict, words(failure))
}

fn disputed(distance: f64, why: &str) -> Finding {
    let how = if distance.is_finite() { format!("by {}", percent(distance)) } else { "in shape, or by a NaN".into() };
    Finding {
        is_disputed: true,
        ..Finding::plain(Verdict::Wrong, format!("it differs from the reference {how}; {why}"))
    }
}

fn shown(mut case: Case) -> String {
    if matches!(case.data, Data::Literal(_)) && case.tensors().iter().any(|tensor| tensor.elements() > LITERAL) {
        case.data = Data::Recipe(Recipe::Ints, 1);
    }
    case.to_string()
}

/// Whether the reference itself moves nearly `distance` when the inputs of `cut` move a little.
fn is_touchy(checker: &Checker, cut: &Cut, distance: f64) -> Result<bool> {
    let nudged = |tensor: &Tensor| {
        let own = values::elements(tensor);
        let moved = |at: i64| own[at as usize] * (1.0 + NUDGE * values::bell(1, at));
        let is_float = tensor.layout().is_some_and(DType::is_float);
        is_float.then(|| values::filled(tensor, moved)).flatten().unwrap_or_else(|| tensor.clone())
    };
    let (network, inputs) = (checker.subject.network, Vec::from_iter(cut.inputs.iter().map(nudged)));
    let ran = checker.subject.reference.run_model(&cut.model(network), Some(&inputs), PATIENCE)?;
    Ok(ran.is_ok_and(|outputs| MARGIN * farthest(network, &cut.reference, &outputs) >= distance))
}

impl Findings {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self { entries, ..Self::default() }
    }

    fn size(&self) -> usize {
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
    fn described(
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
    fn add(&mut self, new: Cause, windows: BTreeSet<usize>, checker: &Checker) -> usize {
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

    /// Cuts down whatever the windows' own failures leave unexplained of the `whole` model's run.
    pub fn explain(&mut self, checker: &mut Checker, whole: Option<&Run>) -> Result<()> {
        let (network, size, deadline) = (checker.subject.network, self.size(), Instant::now() + PATIENCE);
        let floor = floor(network);
        if whole.is_some_and(|run| run.distance.is_some() && !run.is_off(floor)) {
            return Ok(());
        }
        let failing = self.causes.iter().filter(|cause| !cause.is_slight).filter_map(|cause| cause.windows.get(&size));
        let explained: BTreeSet<usize> = failing.flatten().map(|&nth| network.in_main_graph(nth)).collect();
        let mut nodes = network.main_nodes();
        nodes.retain(|nth| !explained.contains(nth) && !checker.trace.unrepeatable.contains(nth));
        let mut is_explained = !explained.is_empty();
        for _ in 0..ROUNDS {
            let Ok(run) = or_gap(checker.cut(&nodes).and_then(|cut| checker.run(&cut)))? else { break };
            // What fails only once it is cut out is no fault in the model.
            if !run.is_off(floor) || run.has_failed() && whole.is_some_and(|own| !shows(&run, own, floor)) {
                break;
            }
            let overall = whole.into_iter().chain([&run]).filter_map(|own| own.distance).fold(f64::INFINITY, f64::min);
            let guilty = cut_down(checker, nodes.clone(), run, deadline)?;
            self.blame(checker, &guilty, overall)?;
            nodes.retain(|nth| !guilty.contains(nth));
            is_explained = true;
            if Instant::now() > deadline {
                break;
            }
        }
        self.blame_the_whole(checker, whole, is_explained)
    }

    /// For what no part of the model shows.
    fn blame_the_whole(&mut self, checker: &mut Checker, whole: Option<&Run>, is_explained: bool) -> Result<()> {
        let is_here = |cause: &Cause| cause.windows.contains_key(&self.size()) && cause.finding.is_affected();
        let has_cause = self.causes.iter().any(is_here);
        let finding = match whole {
            Some(Run { ran: Err(failure), .. }) if !has_cause => of_failure(failure),
            Some(&Run { distance: Some(distance), .. }) if distance > SOUND && !is_explained => {
                let cut = checker.cut(&checker.subject.network.main_nodes())?;
                if is_touchy(checker, &cut, distance)? {
                    return Ok(());
                }
                disputed(distance, "no part of the model shows that by itself")
            }
            _ => return Ok(()),
        };
        let cause = Cause { is_local: false, ..self.described(checker, finding, vec![], None)? };
        self.add(cause, [].into(), checker);
        Ok(())
    }

    /// Asks the oracle about the `guilty` nodes. Without its word, they count only for a large `overall` difference.
    fn blame(&mut self, checker: &mut Checker, guilty: &[usize], overall: f64) -> Result<()> {
        let (network, cut) = (checker.subject.network, checker.cut(guilty)?);
        let run = checker.run(&cut)?;
        let ruling = or_gap(checker.rule(&cut, &run.ran))?;
        let (bar, why) = match &ruling {
            Ok(own) if own.is_slight => (GROWN, "quantised tensors are a step off, and that grows"),
            Ok(_) => (SOUND, "the oracle allows both"),
            Err(gap) => (SOUND, &*gap.0),
        };
        let (finding, ruling) = match (&ruling, &run.ran, run.distance) {
            (Ok(own), ..) if own.verdict().is_failure() && !own.is_slight => (Finding::of(own), Some(own)),
            (_, Err(failure), _) if run.has_failed() => (of_failure(failure), None),
            (.., Some(distance)) if overall > bar && distance > SOUND => {
                let is_cleared = ruling.is_ok() && is_reference_wrong(checker, &cut)?;
                if is_cleared || is_touchy(checker, &cut, distance)? {
                    return Ok(());
                }
                (disputed(distance, why), None)
            }
            _ => return Ok(()),
        };
        let windows: BTreeSet<usize> = guilty.iter().copied().filter(|nth| network.windows.contains(nth)).collect();
        let cause = Cause { is_local: false, ..self.described(checker, finding.clone(), guilty.into(), ruling)? };
        let (size, cause) = (self.size(), Some(self.add(cause, windows.clone(), checker)));
        for (_, cells) in self.cells.iter_mut().filter(|(nth, _)| windows.contains(nth)) {
            cells[size] = Cell { finding: finding.clone(), note: None, cause };
        }
        Ok(())
    }
}

fn is_reference_wrong(checker: &Checker, cut: &Cut) -> Result<bool> {
    let ran = Ok(cut.reference.iter().cloned().map(Arc::unwrap_or_clone).collect());
    let ruling = or_gap(Ruling::on(cut, &ran, checker.subject.network, &checker.subject.reference.target))?;
    Ok(ruling.is_ok_and(|own| own.verdict().is_failure() && !own.is_slight))
}

/// The fewest of `nodes` that do what all of them did in the `first` run.
fn cut_down(checker: &mut Checker, nodes: Vec<usize>, first: Run, deadline: Instant) -> Result<Vec<usize>> {
    let floor = floor(checker.subject.network);
    let mut bar = first.distance.unwrap_or(0.0).min(1.0) * KEPT;
    reduce(nodes, deadline, |nodes| {
        let label = checker.backend.target.label();
        (checker.subject.progress)(&format!("{label}: cutting a difference down, at {} nodes", nodes.len()));
        let run = or_gap(checker.cut(nodes).and_then(|cut| checker.run(&cut)))?.ok();
        let run = run.filter(|run| shows(run, &first, bar.max(floor)));
        Ok(run.map(|run| bar = run.distance.unwrap_or(0.0).min(1.0) * KEPT).is_some())
    })
}

//! Cuts a whole model's failure, or its difference from the reference, down to the nodes that are to blame.

use super::cause::{Cause, Finding};
use super::check::{Checker, Run, floor};
use super::cut::{Cut, farthest};
use super::findings::{Cell, Findings, PATIENCE, is_reference_wrong};
use super::or_gap;
use super::reduce::reduce;
use super::ruling::{Ruling, SOUND};
use super::trace::words;
use super::values::{self, percent};
use crate::judge::{Verdict, essence, gist};
use anyhow::Result;
use convict_core::onnx::proto::Tensor;
use convict_core::{DType, Outcome};
use std::collections::BTreeSet;
use std::time::Instant;

/// A difference is cut down so many times at one size, each time without the nodes that were found before.
const ROUNDS: usize = 4;
/// A model of more than two such pieces is compared piece by piece first. That is quick, and no rounding grows far in
/// one. Each overlaps the next, so that every fusion lies inside one.
const PIECE: usize = 128;
const OVERLAP: usize = 16;
/// A smaller subgraph must keep this part of the difference, or it may show only rounding.
const KEPT: f64 = 0.25;
/// Rounding the other way is no alarm, until it has grown to this much.
const GROWN: f64 = 5.0 * SOUND;
/// Inputs are moved by this part to see how touchy a subgraph is. A difference must be so many times its response.
const NUDGE: f64 = 1e-3;
const MARGIN: f64 = 4.0;

const TOUCHY: &str = "the reference itself moves about as far when its inputs move by 0.1%";
const CLEARED: &str = "the oracle finds the reference wrong";
const ROUNDING: &str = "it is rounding that grows from node to node";

/// One backend's search at one size.
struct Search<'s, 'a, 'b> {
    findings: &'s mut Findings,
    checker: &'s mut Checker<'a, 'b>,
    whole: Option<&'s Run>,
    deadline: Instant,
    /// The nodes that need no further look.
    settled: BTreeSet<usize>,
    /// Something has been found that can account for a difference of any size.
    is_explained: bool,
}

/// Cuts down whatever the windows' own failures leave unexplained of the `whole` model's run.
pub fn explain(findings: &mut Findings, checker: &mut Checker, whole: Option<&Run>) -> Result<()> {
    let (network, size) = (checker.subject.network, findings.size());
    if whole.is_some_and(|run| run.distance.is_some() && !run.is_off(floor(network))) {
        return Ok(());
    }
    let failing = findings.causes.iter().filter(|cause| !cause.is_slight).filter_map(|cause| cause.windows.get(&size));
    let settled: BTreeSet<usize> = failing.flatten().map(|&nth| network.in_main_graph(nth)).collect();
    let (is_explained, deadline) = (!settled.is_empty(), Instant::now() + PATIENCE);
    let mut nodes = network.main_nodes();
    nodes.retain(|nth| !checker.trace.unrepeatable.contains(nth));
    let mut search = Search { findings, checker, whole, deadline, settled, is_explained };
    for start in (0..nodes.len()).step_by(PIECE - OVERLAP).filter(|_| nodes.len() > 2 * PIECE) {
        search.look_into(&nodes[start..nodes.len().min(start + PIECE)])?;
    }
    search.look_into(&nodes)?;
    search.blame_the_whole()
}

impl Search<'_, '_, '_> {
    fn excuse(&mut self, why: &'static str) {
        self.is_explained |= why == CLEARED;
        let whole = self.findings.wholes.last_mut().and_then(|whole| whole.as_mut().ok());
        whole.into_iter().for_each(|whole| _ = whole.excuse.get_or_insert(why));
    }

    fn look_into(&mut self, nodes: &[usize]) -> Result<()> {
        let floor = floor(self.checker.subject.network);
        for _ in 0..ROUNDS {
            let nodes = Vec::from_iter(nodes.iter().copied().filter(|nth| !self.settled.contains(nth)));
            let Ok(cut) = or_gap(self.checker.cut(&nodes))? else { break };
            let run = self.checker.run(&cut)?;
            // What fails only once it is cut out is no fault in the model.
            if !run.is_off(floor) || run.has_failed() && self.whole.is_some_and(|own| !shows(&run, own, floor)) {
                break;
            }
            if let Some(distance) = run.distance.filter(|_| nodes.len() > 2 * PIECE)
                && is_touchy(self.checker, &cut, distance)?
            {
                self.excuse(TOUCHY);
                self.settled.extend(nodes);
                break;
            }
            let overall =
                self.whole.into_iter().chain([&run]).filter_map(|own| own.distance).fold(f64::INFINITY, f64::min);
            let guilty = cut_down(self.checker, nodes, run, self.deadline)?;
            self.blame(&guilty, overall)?;
            self.settled.extend(guilty);
        }
        Ok(())
    }

    /// For what no part of the model shows.
    fn blame_the_whole(&mut self) -> Result<()> {
        let is_here = |cause: &Cause| cause.windows.contains_key(&self.findings.size()) && cause.finding.is_affected();
        // Nodes that were let off for their rounding account for no more than that can grow to.
        let bar = if self.settled.is_empty() { SOUND } else { GROWN };
        let finding = match self.whole {
            Some(Run { ran: Err(failure), .. }) if !self.findings.causes.iter().any(is_here) => of_failure(failure),
            Some(&Run { distance: Some(distance), .. }) if distance > bar && !self.is_explained => {
                let cut = self.checker.cut(&self.checker.subject.network.main_nodes())?;
                if is_touchy(self.checker, &cut, distance)? {
                    self.excuse(TOUCHY);
                    return Ok(());
                }
                disputed(distance, "no part of the model shows that by itself")
            }
            _ => return Ok(()),
        };
        self.record(finding, &[], None)
    }

    /// Asks the oracle about the `guilty` nodes. Without its word, they count only for a large `overall` difference.
    fn blame(&mut self, guilty: &[usize], overall: f64) -> Result<()> {
        let cut = self.checker.cut(guilty)?;
        let run = self.checker.run(&cut)?;
        let ruling = or_gap(self.checker.rule(&cut, &run.ran))?;
        let (bar, why) = match &ruling {
            Ok(own) if own.is_slight => (GROWN, "quantised tensors are a step off, and that grows"),
            Ok(own) if own.verdict().is_failure() => return self.record(Finding::of(own), guilty, Some(own)),
            Ok(_) => (SOUND, "the oracle allows both"),
            Err(gap) => (SOUND, &*gap.0),
        };
        let excuse = match (&run.ran, run.distance) {
            (Err(failure), _) if run.has_failed() => return self.record(of_failure(failure), guilty, None),
            _ if ruling.is_ok() && is_reference_wrong(self.checker, &cut)? => CLEARED,
            (_, Some(distance)) if overall > bar && distance > SOUND => {
                match is_touchy(self.checker, &cut, distance)? {
                    true => TOUCHY,
                    false => return self.record(disputed(distance, why), guilty, None),
                }
            }
            _ => ROUNDING,
        };
        self.excuse(excuse);
        Ok(())
    }

    fn record(&mut self, finding: Finding, guilty: &[usize], ruling: Option<&Ruling>) -> Result<()> {
        self.is_explained = true;
        let (findings, network) = (&mut *self.findings, self.checker.subject.network);
        let windows: BTreeSet<usize> = guilty.iter().copied().filter(|nth| network.windows.contains(nth)).collect();
        let cause = findings.described(self.checker, finding.clone(), guilty.into(), ruling)?;
        let cause = Some(findings.add(Cause { is_local: false, ..cause }, windows.clone(), self.checker));
        for cell in
            findings.cells.iter_mut().filter(|(nth, _)| windows.contains(nth)).flat_map(|(_, all)| all.last_mut())
        {
            *cell = Cell { finding: finding.clone(), note: None, cause };
        }
        Ok(())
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

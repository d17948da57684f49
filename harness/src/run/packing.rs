//! Runs a batch of cases with as few models as will do.
//!
//! Compiling a model costs far more than running a small node, so independent nodes share one. A node that the
//! runtime refuses takes the whole model with it, so those that are likely to be refused go alone.

use super::{Executor, Observed, Odds, Repro, RunSettings};
use crate::features::Feature;
use crate::judge::Class;
use crate::lock;
use anyhow::Result;
use convict_backends::protocol::Reply;
use convict_core::Outcome;
use convict_core::oracle::Rule;
use std::collections::BTreeMap;

/// Cases in one request to a backend that runs them one by one anyway. More save no time on the pipe.
const UNPACKED_REQUEST: usize = 32;
/// One case in this many goes alone whatever else is true, for the bugs that only a model of one node has. On OpenVINO
/// such a model costs as much as ten packed cases, so this takes 2% of the time.
const SOLO_SHARE: usize = 512;
/// A backend that asks for this many cases in a model is slow to compile one. ONNX Runtime asks for 32, OpenVINO 128.
pub(super) const SLOW_COMPILER_PACK: usize = 60;

struct Packer<'a, 'b> {
    executor: &'a mut Executor<'b>,
    repros: &'a [Repro],
    settings: RunSettings,
    /// How many cases the backend wants in a model. With 0 it runs them one by one.
    pack: usize,
    /// How often cases spoil a model.
    refusals: Odds,
    results: Vec<Option<Observed>>,
}

pub fn run(executor: &mut Executor, repros: &[Repro], settings: RunSettings) -> Result<Vec<Observed>> {
    let (backend, pack) = (executor.backend, executor.target().description.pack);
    let mut queues: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (nth, case) in repros.iter().map(Repro::case).enumerate() {
        let environment = backend.target.spec.isa_environment(case.isa);
        let layout = case.prefers_nchw && backend.target.description.has_layouts;
        // One dynamic node changes how a runtime treats the whole model, and so does one quantised output.
        let model = (pack > 0).then_some((case.opset, case.is_dynamic(), case.is_requantised(), layout));
        queues.entry((environment, model)).or_default().push(nth);
    }
    // Each batch learns on a copy, and hands that back.
    let (refusals, results) = (lock(&backend.refusals).clone(), vec![None; repros.len()]);
    let mut packer = Packer { executor, repros, settings, pack, refusals, results };
    queues.into_values().try_for_each(|queue| packer.run(queue))?;
    // Without `recheck` the cases were chosen for failing, and say nothing of the odds.
    if settings.recheck {
        *lock(&backend.refusals) = packer.refusals;
    }
    Ok(packer.results.into_iter().flatten().collect())
}

/// An output that was never computed has 0 for each dynamic extent, which need not be the batch.
fn may_hide_an_error(observed: &Observed) -> bool {
    let is_empty = observed.answer().is_some_and(|answer| answer.shape.contains(&0));
    let is_wrongly_empty = is_empty && observed.judgement.class == Some(Class::Wrong);
    observed.judgement.swallowed_error || is_wrongly_empty && observed.repro.case().is_dynamic()
}

/// Whether so many are `wrong` that one node of their model may have spoilt the rest, as by an error that is swallowed.
/// Triage would take seconds to clear each of them.
fn are_wrong_in_bulk(results: &[Observed]) -> bool {
    let wrong = results.iter().filter(|observed| observed.judgement.class == Some(Class::Wrong)).count();
    wrong >= 8 && wrong * 3 > results.len()
}

impl Packer<'_, '_> {
    /// Runs cases that one model could hold.
    fn run(&mut self, queue: Vec<usize>) -> Result<()> {
        let mut together = Vec::new();
        for nth in queue {
            if self.may_share(nth) { together.push(nth) } else { self.alone(nth)? }
        }
        let size = if self.pack > 0 { self.pack } else { UNPACKED_REQUEST };
        let even = together.len().div_ceil(together.len().div_ceil(size).max(1)).max(1);
        together.chunks(even).try_for_each(|chunk| self.together(chunk.to_vec()))
    }

    fn may_share(&self, nth: usize) -> bool {
        let Repro { subject, then } = &self.repros[nth];
        if subject.is_large() || then.is_some() || self.pack == 0 {
            return !subject.is_large() && then.is_none();
        }
        // How a 16-bit node is widened can depend on the rest of the model, and shows in its non-finite values.
        // Where models are slow to compile, triage's rerun has to do.
        let widened = self.pack < SLOW_COMPILER_PACK
            && [Feature::Half, Feature::NonFinite].iter().all(|&feature| subject.profile.all.has(feature));
        let ordinary = match &subject.oracle {
            // Without a rank, or with a hostile number, an error comes late and may name no node.
            _ if [Feature::UndeclaredRank, Feature::HugeAttribute].iter().any(|&one| subject.profile.all.has(one)) => {
                false
            }
            Ok(oracle) => !oracle.plan.is_empty(),
            // A bad index is met only while the model runs, and an error that is swallowed there skips later nodes.
            Err(rule) => *rule != Rule::IndexRange && self.refusals.are_proven_low(subject),
        };
        // The more cases a model is worth, the more one of its own costs.
        let risk_percent = self.pack.clamp(20, 60) as u32;
        let by_turn = nth.is_multiple_of(SOLO_SHARE) && self.settings.recheck;
        ordinary && !widened && !by_turn && !self.refusals.exceed(subject, risk_percent, 2)
    }

    fn alone(&mut self, nth: usize) -> Result<()> {
        let observed = self.executor.alone(&self.repros[nth], self.settings)?;
        self.record(nth, observed);
        Ok(())
    }

    /// Runs the case that a model's error named. That harmed the model even if the case is only `unsupported`.
    fn evict(&mut self, nth: usize) -> Result<()> {
        self.alone(nth)?;
        if let Some(Observed { outcome: Outcome::Unsupported(_), repro, .. }) = &self.results[nth] {
            self.refusals.learn(&repro.subject, true);
        }
        Ok(())
    }

    fn record(&mut self, nth: usize, mut observed: Observed) {
        // A case that the worker declines does no harm in a request.
        if self.pack > 0 && !matches!(observed.outcome, Outcome::Unsupported(_)) {
            let spoilt = !matches!(observed.outcome, Outcome::Answered(_)) || observed.judgement.swallowed_error;
            self.refusals.learn(&observed.repro.subject, spoilt);
        }
        // A batch waits for triage, which has no use for the elements of a right answer.
        if let (Outcome::Answered(answers), None) = (&mut observed.outcome, &observed.judgement.class) {
            answers.iter_mut().for_each(|answer| (answer.values, answer.indices) = (vec![], vec![]));
        }
        self.results[nth] = Some(observed);
    }

    fn together(&mut self, mut members: Vec<usize>) -> Result<()> {
        if members.len() < 2 {
            return members.into_iter().try_for_each(|nth| self.alone(nth));
        }
        let cases: Vec<_> = members.iter().map(|&nth| self.repros[nth].case()).collect();
        let named = match self.executor.send(&cases, self.settings.time)? {
            Reply::Each(outcomes) => {
                members = self.judge_each(members, outcomes)?;
                None
            }
            Reply::Whole(Outcome::Refused(text) | Outcome::Unsupported(text)) => {
                (0..members.len()).find(|&place| text.contains(&convict_core::onnx::prefix(place, members.len())))
            }
            Reply::Whole(_) => None,
        };
        if let Some(place) = named {
            self.evict(members.remove(place))?;
        } else {
            let half = members.drain(..members.len() / 2).collect();
            self.together(half)?;
        }
        // What that taught may point at others.
        let (rest, suspects): (Vec<_>, Vec<_>) = members.into_iter().partition(|&nth| self.may_share(nth));
        suspects.into_iter().try_for_each(|nth| self.alone(nth))?;
        self.together(rest)
    }

    /// Records the outcomes of one request, and returns the members whose outcomes are in doubt.
    fn judge_each(&mut self, members: Vec<usize>, outcomes: Vec<Outcome>) -> Result<Vec<usize>> {
        let judge = |(&nth, outcome): (&usize, _)| self.executor.judge(&self.repros[nth], outcome);
        let results: Vec<Observed> = members.iter().zip(outcomes).map(judge).collect();
        results.iter().for_each(|observed| self.executor.retire_if_damaged(observed));
        // An error in a dynamic model may show only as empty outputs, the other nodes' included.
        let swallowed = self.pack > 0 && results.iter().any(may_hide_an_error);
        let in_bulk = self.pack > 0 && self.settings.recheck && !swallowed && are_wrong_in_bulk(&results);
        let mut doubtful = Vec::new();
        for (nth, observed) in members.into_iter().zip(results) {
            match observed.judgement.class {
                Some(_) if in_bulk => self.alone(nth)?,
                Some(_) if swallowed => doubtful.push(nth),
                _ => self.record(nth, observed),
            }
        }
        Ok(doubtful)
    }
}

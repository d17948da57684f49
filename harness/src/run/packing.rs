//! Runs a batch of cases with as few models as will do.
//!
//! Compiling a model costs far more than running a small node, so independent nodes share one. A node that the
//! runtime refuses takes the whole model with it, so those that are likely to be refused go alone.

use super::{Executor, Observed, Odds, Repro, RunSettings, TimeLimit};
use crate::features::Feature;
use crate::generate::Tier;
use crate::judge::{Class, Verdict};
use crate::lock;
use anyhow::Result;
use convict_backends::protocol::Reply;
use convict_core::Outcome;
use convict_core::oracle::Rule;
use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::atomic::Ordering;

/// One case in this many goes alone whatever else is true, for the bugs that only a model of one node has. On OpenVINO
/// such a model costs as much as ten packed cases, so this takes 2% of the time.
const SOLO_SHARE: usize = 512;
/// A case goes alone if more than this share of its like spoil their model. Finding it there costs dozens of cases.
const RISK_PERCENT: u32 = 30;

struct Packer<'a, 'b> {
    executor: &'a mut Executor<'b>,
    repros: &'a [Repro],
    settings: RunSettings,
    /// How often cases spoil a model.
    refusals: Odds,
    results: Vec<Option<Observed>>,
}

/// Adds to `done` the result of each repro that ran, in order.
pub fn run(executor: &mut Executor, repros: &[Repro], settings: RunSettings, done: &mut Vec<Observed>) -> Result<()> {
    let backend = executor.backend;
    let mut queues: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (nth, case) in repros.iter().map(Repro::case).enumerate() {
        let environment = backend.target.spec.isa_environment(case.isa);
        let layout = case.prefers_nchw && backend.target.description.has_layouts;
        // One dynamic node changes how a runtime treats the whole model, and so does one quantised output.
        queues
            .entry((environment, case.opset, case.is_dynamic(), case.is_requantised(), layout))
            .or_default()
            .push(nth);
    }
    // Each batch learns on a copy, and hands that back.
    let (refusals, results) = (lock(&backend.refusals).clone(), vec![None; repros.len()]);
    let mut packer = Packer { executor, repros, settings, refusals, results };
    let ran = queues.into_values().try_for_each(|queue| packer.run(queue));
    // Without `recheck` the cases were chosen for failing, and say nothing of the odds.
    if settings.recheck {
        *lock(&backend.refusals) = packer.refusals;
    }
    done.extend(packer.results.into_iter().flatten());
    ran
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
        let (mut together, settings) = (Vec::new(), self.settings);
        for nth in queue.into_iter().take_while(|_| !settings.is_late()) {
            if self.may_share(nth) { together.push(nth) } else { self.alone(nth)? }
        }
        let size = self.executor.target().description.pack;
        let even = together.len().div_ceil(together.len().div_ceil(size).max(1)).max(1);
        let mut models = together.chunks(even).take_while(|_| !settings.is_late());
        models.try_for_each(|members| self.together(members, self.time()))
    }

    /// Where one valid case hangs, more will. Triage waits for those that it does not know.
    fn time(&self) -> TimeLimit {
        let is_wary = self.settings.hurried && self.executor.backend.has_hung.load(Ordering::Relaxed);
        if is_wary { TimeLimit::Short } else { self.settings.time }
    }

    fn may_share(&self, nth: usize) -> bool {
        let Repro { subject, company, then, .. } = &self.repros[nth];
        // A hostile number can take gigabytes, or cause an error that names no node.
        let is_modest = Tier::of(&subject.case).has_small_cases() && !subject.profile.all.has(Feature::HugeAttribute);
        let is_plain = is_modest && company.is_empty() && then.is_none() && !subject.profile.all.has(Feature::Threads);
        // How a 16-bit node is widened can depend on the rest of the model, and shows in its non-finite values.
        // Where models are slow to compile, triage's rerun has to do.
        let widened = !self.executor.target().is_slow()
            && [Feature::Half, Feature::NonFinite].iter().all(|&feature| subject.profile.all.has(feature));
        let ordinary = match &subject.oracle {
            // Without a rank an error comes late, and may name no node.
            _ if subject.profile.all.has(Feature::UndeclaredRank) => false,
            Ok(oracle) => !oracle.node.plan.is_empty(),
            // A bad index is met only while the model runs, and an error that is swallowed there skips later nodes.
            Err(rule) => *rule != Rule::IndexRange && self.refusals.are_proven_low(subject),
        };
        let by_turn = nth.is_multiple_of(SOLO_SHARE) && self.settings.recheck;
        is_plain && ordinary && !widened && !by_turn && !self.refusals.exceed(subject, RISK_PERCENT, 2)
    }

    fn alone(&mut self, nth: usize) -> Result<()> {
        let repro = &self.repros[nth];
        let time = if Tier::of(repro.case()).has_small_cases() { self.time() } else { self.settings.time };
        let observed = self.executor.alone(repro, RunSettings { time, ..self.settings })?;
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

    fn record(&mut self, nth: usize, observed: Observed) {
        // A case that the worker declines does no harm in a request.
        if !matches!(observed.outcome, Outcome::Unsupported(_)) {
            let spoilt = !matches!(observed.outcome, Outcome::Answered(_)) || observed.judgement.swallowed_error;
            self.refusals.learn(&observed.repro.subject, spoilt);
        }
        self.results[nth] = Some(observed.for_a_batch(self.settings));
    }

    fn model(&self, members: &[usize], place: usize) -> Repro {
        Repro::of_model(members.iter().map(|&nth| self.repros[nth].subject.clone()).collect(), place)
    }

    fn together(&mut self, members: &[usize], time: TimeLimit) -> Result<()> {
        if members.len() < 2 {
            return members.iter().try_for_each(|&nth| self.alone(nth));
        }
        match self.executor.send(&self.model(members, 0), time)? {
            Reply::Each(outcomes) => self.judge_each(members, outcomes, time),
            Reply::Whole(outcome) => self.take_apart(members, outcome, time),
        }
    }

    /// Runs the first half of `members`, and then the rest.
    fn halve(&mut self, members: &[usize], time: TimeLimit) -> Result<()> {
        let (first, rest) = members.split_at(members.len() / 2);
        self.together(first, time)?;
        self.resume(rest, time)
    }

    /// Runs what is left of a model that failed. What that taught may point at others.
    fn resume(&mut self, members: &[usize], time: TimeLimit) -> Result<()> {
        let (rest, suspects): (Vec<_>, Vec<_>) = members.iter().partition(|&&nth| self.may_share(nth));
        suspects.into_iter().try_for_each(|nth| self.alone(nth))?;
        self.together(&rest, time)
    }

    /// Records the outcomes of one request, and runs again the members whose outcomes are in doubt.
    fn judge_each(&mut self, members: &[usize], outcomes: Vec<Outcome>, time: TimeLimit) -> Result<()> {
        let judge = |(&nth, outcome): (&usize, _)| self.executor.judge(&self.repros[nth], outcome);
        let results: Vec<Observed> = members.iter().zip(outcomes).map(judge).collect();
        results.iter().for_each(|observed| self.executor.retire_if_damaged(observed));
        // An error in a dynamic model may show only as empty outputs, the other nodes' included.
        let swallowed = results.iter().any(may_hide_an_error);
        let in_bulk = self.settings.recheck && !swallowed && are_wrong_in_bulk(&results);
        let (mut doubtful, mut first_wrong) = (Vec::new(), None);
        for (&nth, observed) in members.iter().zip(results) {
            if observed.judgement.class.is_none() || !(in_bulk || swallowed) {
                self.record(nth, observed);
                continue;
            }
            doubtful.push(nth);
            first_wrong = first_wrong.or((observed.judgement.verdict == Verdict::Wrong).then_some(observed));
        }
        let displaced = self.executor.displaced.len();
        let ran =
            if in_bulk { doubtful.iter().try_for_each(|&nth| self.alone(nth)) } else { self.halve(&doubtful, time) };
        let is_guilty = |own: &Observed| own.judgement.verdict < Verdict::Ambiguous;
        if !self.is_explained(&doubtful, displaced, is_guilty) {
            first_wrong.into_iter().for_each(|failure| self.executor.displace(failure));
        }
        ran
    }

    /// Whether one of `members` `is_guilty` by itself, or a smaller model has failed since `displaced` others had.
    fn is_explained(&self, members: &[usize], displaced: usize, is_guilty: impl Fn(&Observed) -> bool) -> bool {
        self.executor.displaced.len() > displaced || members.iter().flat_map(|&nth| &self.results[nth]).any(is_guilty)
    }

    /// Finds the members to blame for the `outcome` of their model. If none is, the model itself is a failure.
    fn take_apart(&mut self, members: &[usize], outcome: Outcome, time: TimeLimit) -> Result<()> {
        let (kind, displaced, last) = (discriminant(&outcome), self.executor.displaced.len(), members.len() - 1);
        let error =
            if let Outcome::Refused(text) | Outcome::Unsupported(text) = &outcome { Some(text.clone()) } else { None };
        let is_named = |place: &usize| {
            error.as_ref().is_some_and(|text| text.contains(&convict_core::onnx::prefix(*place, members.len())))
        };
        let named = (0..=last).find(is_named);
        let model = self.model(members, named.unwrap_or(last));
        let failure = self.executor.judge(&model, error.clone().map_or(outcome, Outcome::Refused));
        let hangs = failure.judgement.verdict == Verdict::Hangs;
        self.executor.backend.has_hung.fetch_or(hangs, Ordering::Relaxed);
        let ran = match named {
            Some(place) => {
                let rest = [&members[..place], &members[place + 1..]].concat();
                self.evict(members[place]).and_then(|()| self.resume(&rest, time))
            }
            None => self.halve(members, if hangs { TimeLimit::Short } else { time }),
        };
        let is_unanswered = |nth: usize| self.results[nth].as_ref().is_some_and(|own| own.answer().is_none());
        let is_explained = named.is_some_and(|place| is_unanswered(members[place]))
            || self.is_explained(members, displaced, |own| discriminant(&own.outcome) == kind);
        if is_explained {
            return ran;
        }
        if hangs && time != TimeLimit::Full {
            return ran.and_then(|()| self.together(members, TimeLimit::Full));
        }
        let Some(error) = error else {
            self.executor.displace(failure);
            return ran;
        };
        // A refusal is the model's own fault only if none of its members may be refused.
        let (refusal, tolerance) = (Outcome::Refused(error), self.executor.target().tolerance());
        let must_run = |&nth: &usize| {
            !is_unanswered(nth) && self.repros[nth].subject.judge(&refusal, tolerance).class == Some(Class::Refusal)
        };
        let sound: Vec<usize> = members.iter().copied().filter(must_run).collect();
        ran?;
        if sound.len() < members.len() {
            return if sound.len() > 1 { self.together(&sound, time) } else { Ok(()) };
        }
        self.executor.displace(failure);
        Ok(())
    }
}

//! Runs repros on one backend, and keeps a damaged worker from spoiling the next verdict.

use super::{Backend, Cost, Costs, Observed, Repro, RunSettings, Target, TimeLimit, Worker, Workers, packing};
use crate::edit::Edit;
use crate::explain::general_limit;
use crate::features::{Feature, Features};
use crate::judge::{Class, Judgement, Kind, Subject, Verdict};
use crate::lock;
use anyhow::Result;
use convict_backends::protocol::Reply;
use convict_core::oracle::Rule;
use convict_core::{Case, Outcome};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

/// The fresh workers in which a case gets to fail after one whose error was swallowed. Whether the damage shows depends
/// on how the heap lies, in as few as half of them.
const TRIES_AFTER_A_SWALLOWED_ERROR: usize = 12;
/// Fresh workers can all have the same heap, so they take turns to run the harmless case up to this many times first.
const WARM_UPS: usize = 3;
/// How many of a worker's last models may be blamed for a failure that does not repeat alone.
const PAST: usize = 64;

/// The variables that tell a backend's workers apart.
type Environment = Vec<(&'static str, &'static str)>;

/// One thread's use of a backend.
pub struct Executor<'a> {
    pub backend: &'a Backend,
    workers: Option<Box<dyn Workers>>,
    /// A case for each worker that has given a wrong shape. A restart costs as much as a hundred cases, and triage
    /// confirms findings in fresh workers anyway, so these are replaced only when the executor is dropped.
    suspect: Vec<Case>,
    past: HashMap<Environment, Vec<Arc<Repro>>>,
    /// The failures that went away when their cases were run again by themselves.
    pub displaced: Vec<Observed>,
    baseline: Option<Box<Self>>,
    costs: Costs,
}

impl Backend {
    pub fn executor(&self) -> Executor<'_> {
        let mut idle = lock(&self.idle);
        let workers = if idle.len() > 1 { idle.pop() } else { Some(idle[0].fork()) };
        let baseline = self.baseline.as_ref().map(|other| other.executor().into());
        let (suspect, past, displaced, costs) = Default::default();
        Executor { backend: self, workers, suspect, past, displaced, baseline, costs }
    }
}

impl<'a> Executor<'a> {
    pub fn target(&self) -> &'a Target {
        &self.backend.target
    }

    /// The executor of the build that this one is compared with.
    pub fn baseline(&mut self) -> Option<&mut Self> {
        self.baseline.as_deref_mut()
    }

    /// The result of each repro, in order. An error is convict's own: it was cancelled, or no worker would start.
    pub fn run(&mut self, repros: &[Repro], settings: RunSettings) -> Result<Vec<Observed>> {
        let mut results = Vec::new();
        self.run_here(repros, settings, &mut results)?;
        self.compare(&mut results, settings).map(|()| results)
    }

    /// [`Self::run`] for a single repro.
    pub fn run_one(&mut self, repro: &Repro, settings: RunSettings) -> Result<Observed> {
        Ok(self.run(std::slice::from_ref(repro), settings)?.remove(0))
    }

    /// As [`Self::run`], and then the failures that were displaced. After an error `results` has what was seen.
    pub fn run_batch(&mut self, repros: &[Repro], settings: RunSettings, results: &mut Vec<Observed>) -> Result<()> {
        let ran = self.run_here(repros, settings, results);
        results.append(&mut self.displaced);
        ran.and_then(|()| self.compare(results, settings))
    }

    fn run_here(&mut self, repros: &[Repro], settings: RunSettings, results: &mut Vec<Observed>) -> Result<()> {
        self.workers().follow(settings);
        match settings.worker {
            Worker::Shared => results.extend(self.in_one_worker(repros, settings.time)?),
            Worker::Any if settings.packed && self.target().description.pack > 0 => {
                packing::run(self, repros, settings, results)?
            }
            _ => {
                for repro in repros.iter().take_while(|_| !settings.is_late()) {
                    results.push(self.alone(repro, settings)?.for_a_batch(settings));
                }
            }
        }
        results.iter_mut().try_for_each(|observed| self.excuse_chain(observed))
    }

    /// Runs on the baseline what fails here, or is not run.
    fn compare(&mut self, results: &mut [Observed], settings: RunSettings) -> Result<()> {
        let Some(other) = self.baseline.as_mut().filter(|_| settings.worker != Worker::Shared) else { return Ok(()) };
        let doubtful: Vec<_> =
            results.iter_mut().filter(|own| own.judgement.class.is_some() || own.is_declined()).collect();
        let repros: Vec<Repro> = doubtful.iter().map(|own| own.repro.clone()).collect();
        let theirs = other.run(&repros, RunSettings { recheck: false, traced: false, until: None, ..settings })?;
        doubtful.into_iter().zip(theirs).for_each(|(own, theirs)| own.baseline = Some(theirs.into()));
        Ok(())
    }

    /// A chain is no more than `ambiguous` where its node alone has another shape that the text allows.
    fn excuse_chain(&mut self, chain: &mut Observed) -> Result<()> {
        let Subject { case, oracle: Ok(oracle), .. } = &*chain.repro.subject else { return Ok(()) };
        let is_accused = matches!(chain.judgement.verdict, Verdict::Wrong | Verdict::RefusesValid);
        let has_choice = |axis| case.alternatives_of(axis).iter().any(|(_, other)| other.out != axis.out);
        if !(is_accused
            && case.neighbours().next().is_some()
            && chain.repro.then.is_none()
            && oracle.node.plan.axes.iter().any(has_choice))
        {
            return Ok(());
        }
        let node = case.with(|case| {
            (case.before, case.after) = (vec![], vec![]);
            case.forget_literal();
        });
        let own = self.alone(&node.into(), RunSettings::ALONE)?.judgement;
        if (own.verdict, own.kind) == (Verdict::Ambiguous, Some(Kind::Shape)) {
            let message = format!("the node alone has {}; the chain: {}", own.message, chain.judgement.message);
            chain.judgement = Judgement { message, ..own };
        }
        Ok(())
    }

    /// Whether a backend that `is_selective` would run each of `cases`.
    pub fn takes(&mut self, cases: &[&Case]) -> Result<Vec<bool>> {
        self.workers().takes(cases)
    }

    pub fn replace_suspect_workers(&mut self) {
        std::mem::take(&mut self.suspect).iter().for_each(|case| self.workers().replace(case));
    }

    pub(super) fn workers(&mut self) -> &mut dyn Workers {
        &mut **self.workers.as_mut().expect("present until the executor is dropped")
    }

    pub(super) fn alone(&mut self, repro: &Repro, settings: RunSettings) -> Result<Observed> {
        if let Some(then) = &repro.then {
            return self.pair(repro, &then.clone().into(), settings.time);
        }
        if settings.worker == Worker::Fresh {
            self.workers().replace(repro.case());
        }
        let was_used = self.workers().is_used(repro.case());
        let first = self.guarded(repro, settings)?;
        let verdict = first.judgement.verdict;
        let died = verdict == Verdict::Crashes || verdict == Verdict::Hangs && !first.was_hurried;
        if !(died && was_used && settings.recheck) {
            return Ok(first);
        }
        // A crash or a hang counts against a case only in a fresh worker.
        let second = self.guarded(repro, settings);
        if !second.as_ref().is_ok_and(|second| second.judgement.verdict == verdict) {
            self.displace(first);
        }
        second
    }

    pub(super) fn displace(&mut self, failure: Observed) {
        self.displaced.extend(failure.judgement.class.is_some().then_some(Observed { is_displaced: true, ..failure }));
    }

    fn pair(&mut self, repro: &Repro, then: &Repro, time: TimeLimit) -> Result<Observed> {
        let both = [Repro { then: None, ..repro.clone() }, then.clone()];
        let mut tries = 0;
        loop {
            let warm_ups = vec![then.clone(); tries % (WARM_UPS + 1)];
            let mut results = self.in_one_worker(&[&warm_ups[..], &both].concat(), time)?.split_off(warm_ups.len());
            let (second, is_swallowed) = (results.remove(1), results[0].judgement.swallowed_error);
            tries += 1;
            if second.judgement.class.is_some() || !is_swallowed || tries == TRIES_AFTER_A_SWALLOWED_ERROR {
                return Ok(Observed { repro: repro.clone(), past: vec![], ..second });
            }
        }
    }

    fn in_one_worker(&mut self, repros: &[Repro], time: TimeLimit) -> Result<Vec<Observed>> {
        repros.iter().for_each(|repro| self.workers().replace(repro.case()));
        let results = repros.iter().map(|repro| self.send_one(repro, time)).collect();
        repros.iter().for_each(|repro| self.workers().replace(repro.case()));
        results
    }

    /// Runs one model, and gives up the worker if that may have damaged it.
    fn guarded(&mut self, repro: &Repro, settings: RunSettings) -> Result<Observed> {
        let Some(breach) = breach(repro, settings) else {
            return self.send_one(repro, settings.time).inspect(|observed| self.retire_if_damaged(observed));
        };
        let time = if lock(&self.backend.hanging).contains(&breach) { TimeLimit::Least } else { TimeLimit::Short };
        let observed = self.send_one(repro, time)?;
        lock(&self.backend.hanging).extend((observed.judgement.verdict == Verdict::Hangs).then_some(breach));
        self.retire_if_damaged(&observed);
        Ok(observed)
    }

    fn send_one(&mut self, repro: &Repro, time: TimeLimit) -> Result<Observed> {
        let outcome = match self.send(repro, time)? {
            Reply::Each(mut outcomes) => outcomes.swap_remove(repro.place),
            Reply::Whole(outcome) => outcome,
        };
        Ok(Observed { was_hurried: time != TimeLimit::Full, ..self.judge(repro, outcome) })
    }

    /// Sends the cases of `model` in one request.
    pub(super) fn send(&mut self, model: &Repro, time: TimeLimit) -> Result<Reply> {
        let (is_used, target) = (self.workers().is_used(model.case()), self.target());
        let past = self.past.entry(target.spec.isa_environment(model.case().isa)).or_default();
        past.drain(..if is_used { past.len().saturating_sub(PAST) } else { past.len() });
        match target.description.pack {
            0 => past.extend(model.members().map(|one| Arc::new(one.clone().into()))),
            _ => past.push(model.clone().into()),
        }
        let (cases, start) = (Vec::from_iter(model.members().map(|one| &one.case)), Instant::now());
        let reply = self.workers().send(&cases, time)?;
        let restart = self.workers().take_start_time();
        restart.into_iter().for_each(|time| self.costs.charge(Cost::Restarts, time));
        self.costs.charge(Cost::of(&cases, &reply), start.elapsed().saturating_sub(restart.unwrap_or_default()));
        Ok(reply)
    }

    /// What its requests have cost since it was last asked, those to its baseline included.
    pub fn take_costs(&mut self) -> Costs {
        let mut costs = std::mem::take(&mut self.costs);
        self.baseline.iter_mut().for_each(|other| costs.merge(other.take_costs()));
        costs
    }

    /// `outcome` is from the last request that had the case of `repro`.
    pub(super) fn judge(&mut self, repro: &Repro, mut outcome: Outcome) -> Observed {
        let coverage = if let Outcome::Answered(answers) = &mut outcome { answers[0].coverage.take() } else { None };
        let judgement = Subject::judge(&repro.subject, &outcome, self.target().tolerance());
        if let Some(limit) = self.limit_behind(&repro.subject, &outcome, &judgement) {
            return self.judge(repro, Outcome::Unsupported(limit));
        }
        let past = if judgement.class.is_some() { self.past_of(repro) } else { vec![] };
        Observed { past, coverage, ..Observed::new(repro.clone(), outcome, judgement) }
    }

    /// The limit that excuses a refusal. A reading comes before one of the runtime's own.
    fn limit_behind(&self, subject: &Subject, outcome: &Outcome, judgement: &Judgement) -> Option<String> {
        let (Outcome::Refused(error), Ok(oracle), Some(class)) = (outcome, &subject.oracle, &judgement.class) else {
            return None;
        };
        let own = (self.target().spec.runtime.documented_limit)(&subject.case, &oracle.node.plan);
        let own = own.filter(|_| *class == Class::Refusal).map(|limit| format!("a documented limit: {limit}"));
        own.or_else(|| general_limit(&subject.case, error).map(|limit| format!("a limit: {limit}")))
    }

    fn past_of(&self, repro: &Repro) -> Vec<Arc<Repro>> {
        let past = &self.past[&self.target().spec.isa_environment(repro.case().isa)];
        let own = past.iter().rposition(|model| model.members().any(|one| Arc::ptr_eq(one, &repro.subject)));
        past[..own.map_or(0, |own| own + 1)].to_vec()
    }

    pub(super) fn retire_if_damaged(&mut self, observed: &Observed) {
        let (subject, case, judgement) = (&observed.repro.subject, observed.repro.case(), &observed.judgement);
        let is_refused = judgement.class == Some(Class::Refusal);
        // An overflow while a convolution's code is generated can spoil the code of all later ones.
        let is_hostile = case.node.weights.is_some() && subject.profile.all.has(Feature::HugeAttribute);
        let overflows = judgement.class.is_some() && subject.is_large() || is_hostile && is_refused;
        if judgement.swallowed_error || overflows {
            self.workers().replace(case);
        } else if judgement.spoils_worker && self.suspect.iter().all(|other| other.isa != case.isa) {
            self.suspect.push(case.clone());
        }
    }
}

/// The rule that the lone node of a hurried run breaks, and its surroundings.
fn breach(repro: &Repro, settings: RunSettings) -> Option<(Rule, Features)> {
    let rule = repro.subject.oracle.as_ref().err().filter(|_| settings.hurried && repro.company.is_empty())?;
    Some((*rule, repro.subject.profile.all.surroundings()))
}

impl Drop for Executor<'_> {
    fn drop(&mut self) {
        self.replace_suspect_workers();
        lock(&self.backend.idle).extend(self.workers.take());
    }
}

//! Runs repros on one backend, and keeps a damaged worker from spoiling the next verdict.

use super::{Backend, Observed, Repro, RunSettings, Target, TimeLimit, Worker, Workers, packing};
use crate::features::Features;
use crate::judge::{Class, Subject, Verdict};
use crate::lock;
use anyhow::Result;
use convict_backends::protocol::Reply;
use convict_core::oracle::Rule;
use convict_core::{Case, Outcome};

/// The fresh workers in which a case gets to fail after one whose error was swallowed. Whether the damage shows depends
/// on how the heap lies, in as few as half of them.
const TRIES_AFTER_A_SWALLOWED_ERROR: usize = 12;
/// Fresh workers can all have the same heap, so they take turns to run the harmless case up to this many times first.
const WARM_UPS: usize = 3;

/// One thread's use of a backend.
pub struct Executor<'a> {
    pub(super) backend: &'a Backend,
    workers: Option<Box<dyn Workers>>,
    /// A case for each worker that has given a wrong shape. A restart costs as much as a hundred cases, and triage
    /// confirms findings in fresh workers anyway, so these are replaced only when the executor is dropped.
    suspect: Vec<Case>,
    sent: usize,
    counterpart: Option<Box<Self>>,
}

impl Backend {
    pub fn executor(&self) -> Executor<'_> {
        let mut idle = lock(&self.idle);
        let workers = if idle.len() > 1 { idle.pop() } else { Some(idle[0].fork()) };
        let counterpart = self.counterpart.as_ref().map(|other| other.executor().into());
        Executor { backend: self, workers, suspect: vec![], sent: 0, counterpart }
    }
}

impl<'a> Executor<'a> {
    pub fn target(&self) -> &'a Target {
        &self.backend.target
    }

    /// The executor of the build that this one is compared with.
    pub fn counterpart(&mut self) -> Option<&mut Self> {
        self.counterpart.as_deref_mut()
    }

    /// The result of each repro, in order. An error is convict's own: it was cancelled, or no worker would start.
    pub fn run(&mut self, repros: &[Repro], settings: RunSettings) -> Result<Vec<Observed>> {
        self.workers().trace(settings.traced);
        match settings.worker {
            Worker::Shared => self.in_one_worker(repros, settings.time),
            Worker::Any if settings.packed => packing::run(self, repros, settings),
            _ => repros.iter().map(|repro| self.alone(repro, settings)).collect(),
        }
    }

    /// [`Self::run`] for a single repro.
    pub fn run_one(&mut self, repro: &Repro, settings: RunSettings) -> Result<Observed> {
        Ok(self.run(std::slice::from_ref(repro), settings)?.remove(0))
    }

    /// Whether a backend that `is_selective` would run each of `cases`.
    pub fn takes(&mut self, cases: &[&Case]) -> Result<Vec<bool>> {
        self.workers().takes(cases)
    }

    fn workers(&mut self) -> &mut dyn Workers {
        &mut **self.workers.as_mut().expect("present until the executor is dropped")
    }

    pub(super) fn alone(&mut self, repro: &Repro, settings: RunSettings) -> Result<Observed> {
        if let Some(then) = &repro.then {
            return self.pair(repro, &Repro { subject: then.clone(), then: None }, settings.time);
        }
        if settings.worker == Worker::Fresh {
            self.workers().replace(repro.case());
        }
        let was_used = self.workers().is_used(repro.case());
        let may_hang = breach(repro, settings).is_some_and(|breach| self.has_hung(breach));
        let first = self.guarded(repro, settings)?;
        let verdict = first.judgement.verdict;
        let died = verdict == Verdict::Crashes || verdict == Verdict::Hangs && !may_hang;
        if !(died && was_used && settings.recheck) {
            return Ok(first);
        }
        // A crash or a hang counts against a case only in a fresh worker.
        let (second, sent) = (self.guarded(repro, settings)?, first.sent);
        let in_used_worker = (second.judgement.class != first.judgement.class).then(|| first.into());
        Ok(Observed { in_used_worker, sent, ..second })
    }

    fn pair(&mut self, repro: &Repro, then: &Repro, time: TimeLimit) -> Result<Observed> {
        let both = [Repro { subject: repro.subject.clone(), then: None }, then.clone()];
        let mut tries = 0;
        loop {
            let warm_ups = vec![then.clone(); tries % (WARM_UPS + 1)];
            let mut results = self.in_one_worker(&[&warm_ups[..], &both].concat(), time)?.split_off(warm_ups.len());
            let (second, after_swallowed_error) = (results.remove(1), results[0].judgement.swallowed_error);
            tries += 1;
            if second.judgement.class.is_some() || !after_swallowed_error || tries == TRIES_AFTER_A_SWALLOWED_ERROR {
                return Ok(Observed { repro: repro.clone(), after_swallowed_error, ..second });
            }
        }
    }

    fn in_one_worker(&mut self, repros: &[Repro], time: TimeLimit) -> Result<Vec<Observed>> {
        repros.iter().for_each(|repro| self.workers().replace(repro.case()));
        let results = repros.iter().map(|repro| self.send_one(repro, time)).collect();
        repros.iter().for_each(|repro| self.workers().replace(repro.case()));
        results
    }

    /// Runs one case, and gives up the worker if that may have damaged it.
    fn guarded(&mut self, repro: &Repro, settings: RunSettings) -> Result<Observed> {
        let Some(breach) = breach(repro, settings) else {
            return self.send_one(repro, settings.time).inspect(|observed| self.retire_if_damaged(observed));
        };
        let time = if self.has_hung(breach) { TimeLimit::Least } else { TimeLimit::Short };
        let mut observed = self.send_one(repro, time)?;
        let hangs = |observed: &Observed| observed.judgement.verdict == Verdict::Hangs;
        // The first node of its kind is waited for, unless it is known to hang.
        let is_first = hangs(&observed) && lock(&self.backend.hanging).iter().all(|(rule, _)| *rule != breach.0);
        if is_first && settings.time == TimeLimit::Full {
            observed = Observed { sent: observed.sent, ..self.send_one(repro, TimeLimit::Full)? };
        }
        lock(&self.backend.hanging).extend(hangs(&observed).then_some(breach));
        self.retire_if_damaged(&observed);
        Ok(observed)
    }

    fn has_hung(&self, breach: (Rule, Features)) -> bool {
        lock(&self.backend.hanging).contains(&breach)
    }

    fn send_one(&mut self, repro: &Repro, time: TimeLimit) -> Result<Observed> {
        let outcome = match self.send(&[repro.case()], time)? {
            Reply::Each(mut outcomes) => outcomes.remove(0),
            Reply::Whole(outcome) => outcome,
        };
        Ok(self.judge(repro, outcome))
    }

    pub(super) fn send(&mut self, cases: &[&Case], time: TimeLimit) -> Result<Reply> {
        self.workers().send(cases, time)
    }

    pub(super) fn judge(&mut self, repro: &Repro, mut outcome: Outcome) -> Observed {
        self.sent += 1;
        let coverage = if let Outcome::Answered(answers) = &mut outcome { answers[0].coverage.take() } else { None };
        let judgement = Subject::judge(&repro.subject, &outcome, self.target().tolerance());
        // A reading comes first, so this is only for the refusals that nothing else excuses.
        let plan = repro.subject.oracle.as_ref().ok().filter(|_| judgement.class == Some(Class::Refusal));
        if let Some(limit) = plan.and_then(|own| (self.target().spec.runtime.documented_limit)(repro.case(), &own.plan))
        {
            return self.judge(repro, Outcome::Unsupported(format!("a documented limit: {limit}")));
        }
        Observed { sent: self.sent, coverage, ..Observed::new(repro.clone(), outcome, judgement) }
    }

    pub(super) fn retire_if_damaged(&mut self, observed: &Observed) {
        let (case, judgement) = (observed.repro.case(), &observed.judgement);
        // An overflow can leave a runtime in a state in which it refuses the cases after it.
        if judgement.swallowed_error || judgement.class.is_some() && observed.repro.subject.is_large() {
            self.workers().replace(case);
        } else if judgement.spoils_worker && self.suspect.iter().all(|other| other.isa != case.isa) {
            self.suspect.push(case.clone());
        }
    }
}

/// The rule that the node of a hurried run breaks, and its surroundings.
fn breach(repro: &Repro, settings: RunSettings) -> Option<(Rule, Features)> {
    let rule = repro.subject.oracle.as_ref().err().filter(|_| settings.hurried)?;
    Some((*rule, repro.subject.profile.all.surroundings()))
}

impl Drop for Executor<'_> {
    fn drop(&mut self) {
        std::mem::take(&mut self.suspect).iter().for_each(|case| self.workers().replace(case));
        lock(&self.backend.idle).extend(self.workers.take());
    }
}

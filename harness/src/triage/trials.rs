//! The runs that triage makes, with a memory of their results.

use super::compare;
use crate::judge::Verdict;
use crate::run::{Executor, Observed, Repro, RunSettings, Target, TimeLimit, Worker};
use crate::signature::{Holds, Signature, Symptom, Trigger};
use anyhow::Result;
use convict_core::Case;
use std::collections::HashMap;

/// Shrinks converge on the same few small cases, so most of their runs are repeats. This many take a few megabytes.
const CACHED: usize = 5_000;

/// The verdict on each case that ran by itself, with its symptom if it failed.
#[derive(Default)]
pub struct Cache(HashMap<Case, (Verdict, Option<Symptom>)>);

/// A repro that failed, and how. Its signature has every word of its case.
#[derive(Clone)]
pub struct Failure {
    pub repro: Repro,
    pub signature: Signature,
}

impl Failure {
    pub fn new(repro: Repro, symptom: Symptom, target: &Target) -> Self {
        let (op, words) = (repro.case().op(), Trigger::of(&repro.subject));
        Self { signature: Signature::new(target.accused.clone(), op, symptom, words), repro }
    }

    pub fn of(observed: &Observed, target: &Target) -> Option<Self> {
        Some(Self::new(observed.repro.clone(), Symptom::of(observed, target)?, target))
    }

    pub fn symptom(&self) -> &Symptom {
        &self.signature.symptom
    }

    /// Whether it can be held to a trigger. An invalid node has no geometry, and a large one shrinks by leaps.
    pub fn has_words(&self) -> bool {
        self.repro.subject.oracle.is_ok() && !self.repro.subject.is_large()
    }
}

pub enum Trial {
    Agrees,
    Unsupported,
    /// It fails, and so does the build that it is compared with.
    Shared,
    Fails(Box<Failure>),
}

pub struct Trials<'a, 'b> {
    executor: &'a mut Executor<'b>,
    cache: &'a mut Cache,
    /// How many repros have really been run.
    pub runs: usize,
}

impl<'a, 'b> Trials<'a, 'b> {
    pub fn new(executor: &'a mut Executor<'b>, cache: &'a mut Cache) -> Self {
        Self { executor, cache, runs: 0 }
    }

    pub fn target(&self) -> &'b Target {
        self.executor.target()
    }

    /// For repros that are expected to fail with the verdict `sought`. Triage confirms what it finds, so a crash
    /// that is sought needs no second run, and a hang need not be waited for.
    fn settings(worker: Worker, sought: Verdict) -> RunSettings {
        let time = if sought == Verdict::Hangs { TimeLimit::Short } else { TimeLimit::Full };
        let recheck = sought != Verdict::Crashes && sought != Verdict::Hangs;
        RunSettings { worker, time, packed: false, recheck, traced: false, hurried: worker == Worker::Any }
    }

    fn run_one(&mut self, repro: &Repro, settings: RunSettings) -> Result<Observed> {
        Ok(compare::run(self.executor, std::slice::from_ref(repro), settings)?.remove(0))
    }

    /// Runs `repro` with the full time limit, and remembers nothing.
    pub fn observe(&mut self, repro: &Repro, worker: Worker, sought: Verdict) -> Result<Observed> {
        self.runs += 1;
        self.run_one(repro, RunSettings { time: TimeLimit::Full, ..Self::settings(worker, sought) })
    }

    /// As [`Self::observe`], for a listed case. A hang that is known already is not waited for.
    pub fn replay(&mut self, repro: &Repro, worker: Worker, sought: Verdict) -> Result<Observed> {
        self.runs += 1;
        self.run_one(repro, Self::settings(worker, sought))
    }

    /// Runs `repro` by itself, unless its result is remembered.
    pub fn run(&mut self, repro: &Repro, sought: Verdict) -> Result<Trial> {
        self.run_in(repro, Worker::Any, sought)
    }

    pub fn run_in(&mut self, repro: &Repro, worker: Worker, sought: Verdict) -> Result<Trial> {
        let cacheable = repro.then.is_none();
        if let Some(result) = self.cache.0.get(repro.case()).filter(|_| cacheable && worker == Worker::Any) {
            return Ok(self.trial(repro, result.clone()));
        }
        self.runs += 1;
        let observed = self.run_one(repro, Self::settings(worker, sought))?;
        let result = self.result(&observed);
        if self.cache.0.len() > CACHED {
            self.cache.0.clear();
        }
        self.cache.0.extend(cacheable.then(|| (repro.case().clone(), result.clone())));
        Ok(self.trial(repro, result))
    }

    /// Runs `repros` that are expected to fail with `sought`, in shared models where that would not hide it.
    pub fn run_all(&mut self, repros: &[Repro], sought: &Symptom) -> Result<Vec<Trial>> {
        // Any other failure takes the whole model with it, and only a model of one node has poison in its scratch memory.
        let (packed, sought) =
            (sought.verdict == Verdict::Wrong && sought.holds != Some(Holds::Poison), sought.verdict);
        self.runs += repros.len();
        let results = compare::run(
            self.executor,
            repros,
            RunSettings { packed, recheck: false, ..Self::settings(Worker::Any, sought) },
        )?;
        Ok(results.iter().map(|observed| self.trial(&observed.repro, self.result(observed))).collect())
    }

    /// What the last of `repros` does after the others, in one fresh worker.
    pub fn last_of(&mut self, repros: &[Repro]) -> Result<Option<Observed>> {
        self.runs += repros.len();
        Ok(self.executor.run(repros, RunSettings { worker: Worker::Shared, ..RunSettings::ALONE })?.pop())
    }

    pub fn fails_in_fresh_worker(&mut self, failure: &Failure) -> Result<bool> {
        let verdict = failure.symptom().verdict;
        let class = self.observe(&failure.repro, Worker::Fresh, verdict)?.judgement.class;
        Ok(class.is_some_and(|class| class.verdict() == verdict))
    }

    /// Drops what is remembered of a case whose result turned out not to repeat.
    pub fn forget(&mut self, case: &Case) {
        self.cache.0.remove(case);
    }

    fn result(&self, observed: &Observed) -> (Verdict, Option<Symptom>) {
        (observed.judgement.verdict, Symptom::of(observed, self.target()))
    }

    fn trial(&self, repro: &Repro, result: (Verdict, Option<Symptom>)) -> Trial {
        match result {
            (_, Some(symptom)) => Trial::Fails(Failure::new(repro.clone(), symptom, self.target()).into()),
            (Verdict::Agrees, None) => Trial::Agrees,
            (Verdict::Unsupported, None) => Trial::Unsupported,
            (_, None) => Trial::Shared,
        }
    }
}

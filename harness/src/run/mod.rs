//! The one way to run a case: an [`Executor`] runs [`Repro`]s under one [`RunSettings`], and judges them.

mod backend;
mod cpu;
mod executor;
mod memory;
mod odds;
mod packing;
mod workers;

pub use backend::{Backend, Target, is_baseline, spec_of};
pub use cpu::Cpu;
pub use executor::Executor;
pub use memory::{cgroup_limit, free_memory};
pub use odds::Odds;
pub use workers::Workers;

use crate::judge::{Judgement, Subject};
use convict_core::answer::Coverage;
use convict_core::{Answer, Case, Outcome};
use std::sync::Arc;

/// A case, and the case that follows it in the same process where the failure needs history.
#[derive(Clone)]
pub struct Repro {
    pub subject: Arc<Subject>,
    /// This is the one that is judged, if it is there.
    pub then: Option<Arc<Subject>>,
}

impl Repro {
    pub fn new(case: Case, then: Option<Case>) -> Self {
        // A worker serves one instruction set.
        let then = then.map(|then| Subject::new(Case { isa: case.isa, ..then }).into());
        Self { subject: Subject::new(case).into(), then }
    }

    pub fn case(&self) -> &Case {
        &self.subject.case
    }

    pub fn then_case(&self) -> Option<&Case> {
        self.then.as_ref().map(|then| &then.case)
    }

    /// With another first case.
    pub fn with_case(&self, case: Case) -> Self {
        Self::new(case, self.then_case().cloned())
    }
}

impl From<Case> for Repro {
    fn from(case: Case) -> Self {
        Self::new(case, None)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Worker {
    /// Whichever is running. A repro with two cases gets a fresh one all the same.
    Any,
    /// A fresh one for each repro.
    Fresh,
    /// One fresh worker for all of them in order, whatever they do to it.
    Shared,
}

#[derive(Clone, Copy, PartialEq)]
pub enum TimeLimit {
    Full,
    /// A small part of it, for a case that is expected to hang.
    Short,
    /// Only what a small case needs, for an invalid node just like one that has hung.
    Least,
}

#[derive(Clone, Copy)]
pub struct RunSettings {
    pub worker: Worker,
    pub time: TimeLimit,
    /// Cases may share a model.
    pub packed: bool,
    /// A failure that another case may have caused is run again by itself. Triage confirms its own.
    pub recheck: bool,
    /// An invalid node gets the short limit, once another that breaks its rule has hung.
    pub hurried: bool,
    /// Results say what their cases reached, if the backend is instrumented.
    pub traced: bool,
}

impl RunSettings {
    pub const ALONE: Self = Self {
        worker: Worker::Any,
        time: TimeLimit::Full,
        packed: false,
        recheck: true,
        hurried: false,
        traced: false,
    };
    pub const FRESH: Self = Self { worker: Worker::Fresh, ..Self::ALONE };
    pub const HURRIED: Self = Self { hurried: true, ..Self::ALONE };
    pub const PACKED: Self = Self { packed: true, ..Self::HURRIED };
}

/// What a backend did with a repro, and the verdict.
#[derive(Clone)]
pub struct Observed {
    pub repro: Repro,
    pub outcome: Outcome,
    pub judgement: Judgement,
    /// The crash or hang that it had in a used worker, before a fresh one gave this outcome.
    pub in_used_worker: Option<Box<Self>>,
    /// The first of its two cases left an output empty in place of an error.
    pub after_swallowed_error: bool,
    /// Its place in the order in which the executor sent the cases.
    pub sent: usize,
    pub coverage: Option<Box<Coverage>>,
}

impl Observed {
    pub fn new(repro: Repro, outcome: Outcome, judgement: Judgement) -> Self {
        Self { repro, outcome, judgement, in_used_worker: None, after_swallowed_error: false, sent: 0, coverage: None }
    }

    /// The answer that the judgement is about.
    pub fn answer(&self) -> Option<&Answer> {
        match &self.outcome {
            Outcome::Answered(answers) => answers.get(self.judgement.answer),
            _ => None,
        }
    }

    /// The kernel that the runtime says it ran.
    pub fn kernel(&self) -> Option<&String> {
        self.answer()?.kernel.as_ref()
    }
}

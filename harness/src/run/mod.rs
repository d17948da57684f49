//! The one way to run a case: an [`Executor`] runs [`Repro`]s under one [`RunSettings`], and judges them.

mod backend;
mod costs;
mod cpu;
mod executor;
mod memory;
mod odds;
mod packing;
mod repro;
mod select;
mod workers;

pub use backend::{Backend, Target, is_baseline, spec_of};
pub use costs::{Cost, Costs};
pub use cpu::Cpu;
pub use executor::Executor;
pub use memory::{cgroup_limit, free_memory};
pub use odds::Odds;
pub use repro::Repro;
pub use select::Selection;
pub use workers::Workers;

use crate::judge::Judgement;
use convict_core::answer::Coverage;
use convict_core::{Answer, Outcome};
use std::sync::Arc;
use std::time::{Duration, Instant};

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
    /// So long and no longer, whatever its size.
    Exactly(Duration),
}

#[derive(Clone, Copy)]
pub struct RunSettings {
    pub worker: Worker,
    pub time: TimeLimit,
    /// Cases may share a model.
    pub packed: bool,
    /// A failure that another case may have caused is run again by itself. Triage confirms its own.
    pub recheck: bool,
    /// An invalid node gets the short limit, and the least once another that breaks its rule has hung.
    pub hurried: bool,
    /// Results say what their cases reached, if the backend is instrumented.
    pub traced: bool,
    /// The seed of another layout for the worker's heap.
    pub heap: Option<u64>,
    /// No further model of a batch is started after this.
    pub until: Option<Instant>,
}

impl RunSettings {
    pub const ALONE: Self = Self {
        worker: Worker::Any,
        time: TimeLimit::Full,
        packed: false,
        recheck: true,
        hurried: false,
        traced: false,
        heap: None,
        until: None,
    };
    pub const FRESH: Self = Self { worker: Worker::Fresh, ..Self::ALONE };
    pub const HURRIED: Self = Self { hurried: true, ..Self::ALONE };
    pub const PACKED: Self = Self { packed: true, ..Self::HURRIED };

    fn is_late(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() > until)
    }
}

/// What a backend did with a repro, and the verdict.
#[derive(Clone)]
pub struct Observed {
    pub repro: Repro,
    pub outcome: Outcome,
    pub judgement: Judgement,
    /// If it fails or is not run: what the baseline did with the same repro.
    pub baseline: Option<Box<Self>>,
    /// If it fails: the last models that its worker ran, which end with its own.
    pub past: Vec<Arc<Repro>>,
    /// It is a failure of a shared model or a used worker, whose cases have other results that stand.
    pub is_displaced: bool,
    /// It had less than the full time limit.
    pub was_hurried: bool,
    pub coverage: Option<Box<Coverage>>,
}

impl Observed {
    pub fn new(repro: Repro, outcome: Outcome, judgement: Judgement) -> Self {
        let (baseline, past, coverage) = (None, vec![], None);
        Self { repro, outcome, judgement, baseline, past, is_displaced: false, was_hurried: false, coverage }
    }

    /// A batch waits for triage, which has no use for the elements of a right answer.
    fn for_a_batch(mut self, settings: RunSettings) -> Self {
        let is_spare = settings.packed && settings.recheck && self.judgement.class.is_none();
        if let (Outcome::Answered(answers), true) = (&mut self.outcome, is_spare) {
            answers.iter_mut().for_each(|answer| (answer.values, answer.indices) = (vec![], vec![]));
        }
        self
    }

    /// Whether the runtime declined a valid case. Declining an invalid one is as good as refusing it.
    pub fn is_declined(&self) -> bool {
        matches!(self.outcome, Outcome::Unsupported(_)) && self.repro.judged().oracle.is_ok()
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

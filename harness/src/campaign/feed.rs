//! Brings cases from outside into a schedule. Fast backends answer each at once, and slow ones follow in packs.

use super::schedule::{Queue, Scheduler};
use crate::generate::Tier;
use crate::lock;
use crate::run::{Executor, Observed, Repro, RunSettings};
use anyhow::{Result, ensure};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

/// Answers go to triage this often. A finding stops the run that much later.
const HAND_OVER_EVERY: Duration = Duration::from_millis(250);
/// How many such batches may wait for triage.
const BACKLOG: u64 = 16;
/// A slow backend's batches start at this size, and double until one takes [`BATCH_SECONDS`]. Up to one for each job
/// and one more are left to do when the feeding ends.
const FIRST_BATCH: usize = 16;
const BATCH_SECONDS: f64 = 4.0;

pub struct Feeder<'a> {
    scheduler: &'a Scheduler<'a>,
    fast: Vec<Fast<'a>>,
    slow: Vec<usize>,
    handed_over: Instant,
}

struct Fast<'a> {
    lane: usize,
    /// One for each batch, so that triage knows the order of its cases.
    executor: Option<Executor<'a>>,
    answered: Vec<Observed>,
}

impl Scheduler<'_> {
    /// How many fed cases make the next batch of a slow backend.
    pub fn fed_batch(&self, lane: usize, queue: &Queue) -> usize {
        let (cases, seconds) = self.campaign.lanes[lane].effort();
        let fits = (cases as f64 / seconds.max(0.001) * BATCH_SECONDS) as usize;
        // A small batch fills no model, so its rate says little of a larger one's.
        (FIRST_BATCH << queue.started.min(8)).min(fits.max(cases as usize / 4)).max(FIRST_BATCH)
    }
}

impl<'a> Feeder<'a> {
    pub(super) fn new(scheduler: &'a Scheduler<'a>) -> Self {
        let campaign = scheduler.campaign;
        // Large cases share no model.
        let is_slow =
            |&lane: &usize| campaign.generator.tier != Tier::Large && campaign.backends[lane].target.is_slow();
        let (slow, fast): (Vec<_>, Vec<_>) = (0..campaign.backends.len()).partition(is_slow);
        let fast = fast.into_iter().map(|lane| Fast { lane, executor: None, answered: vec![] }).collect();
        Self { scheduler, fast, slow, handed_over: Instant::now() }
    }

    /// Queues `repro` for the slow backends. Each fast one's number and result go to `each`.
    pub fn feed(&mut self, repro: &Repro, mut each: impl FnMut(usize, &Observed)) -> Result<()> {
        let campaign = self.scheduler.campaign;
        for Fast { lane, executor, answered } in &mut self.fast {
            let executor = executor.get_or_insert_with(|| campaign.backends[*lane].executor());
            let settings = RunSettings { traced: true, ..RunSettings::HURRIED };
            let mut batch = Vec::new();
            campaign.lanes[*lane].run(executor, std::slice::from_ref(repro), settings, &mut batch)?;
            each(*lane, &batch[0]);
            answered.extend(batch.into_iter().map(|observed| Observed { coverage: None, ..observed }));
        }
        // Two large cases at once may not fit into memory.
        let backlog = if repro.subject.is_large() { 0 } else { BACKLOG };
        if backlog == 0 || self.handed_over.elapsed() > HAND_OVER_EVERY {
            self.hand_over();
        }
        let mut queues = lock(&self.scheduler.queues);
        self.slow.iter().for_each(|&lane| queues[lane].fed.push(repro.clone()));
        let is_full = |queues: &[Queue]| {
            self.slow.iter().any(|&lane| queues[lane].fed.len() >= self.scheduler.fed_batch(lane, &queues[lane]))
                || self.fast.iter().any(|own| queues[own.lane].started - queues[own.lane].triaged > backlog)
        };
        if is_full(&queues) {
            self.scheduler.changed.notify_all();
        }
        while is_full(&queues) && !self.scheduler.stop() {
            let waited = self.scheduler.changed.wait_timeout(queues, HAND_OVER_EVERY);
            queues = waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        ensure!(!self.scheduler.stop(), "the run has stopped");
        Ok(())
    }

    fn hand_over(&mut self) {
        for fast in self.fast.iter_mut().filter(|fast| !fast.answered.is_empty()) {
            fast.executor = None;
            let queue = &mut lock(&self.scheduler.queues)[fast.lane];
            queue.ready.insert(queue.started, std::mem::take(&mut fast.answered));
            queue.started += 1;
        }
        self.handed_over = Instant::now();
        self.scheduler.changed.notify_all();
    }
}

impl Drop for Feeder<'_> {
    fn drop(&mut self) {
        self.hand_over();
    }
}

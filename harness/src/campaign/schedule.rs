//! Shares the backends' batches among threads.
//!
//! Any thread runs any batch, but each backend's batches are triaged in order, by whichever thread is at hand. So
//! the findings do not depend on the number of threads.

use super::opening::opening;
use super::tailor::tailor;
use super::{Campaign, Feeder, Guide};
use crate::generate::{Strategy, Tier};
use crate::lock;
use crate::run::{Observed, Repro, RunSettings};
use crate::store::Shard;
use anyhow::{Error, Result};
use convict_core::random::mix;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError, RwLockReadGuard};
use std::time::{Duration, Instant};

/// Batches start small, for early findings, and double up to a size that fills the shared models.
const BATCH: Range<u64> = 256..4096;

/// The most work in a batch of a timed run. A guide learns only between batches.
const BATCH_SECONDS: f64 = 15.0;

/// A large case with more terms takes seconds, and one with a sparse input milliseconds. A guided run takes one in
/// [`HEAVY_SHARE`] of the first kind, which still gives them most of its time.
const HEAVY_TERMS: i64 = 1 << 28;
const HEAVY_SHARE: u64 = 8;

/// Layers and networks share no model, and thousands of them would fill the memory.
const UNPACKED_BATCH: u64 = 32;

pub struct Schedule<'a> {
    pub seed: u64,
    pub shard: Shard,
    /// The length of the whole stream, of which the shard takes its part.
    pub cases: Option<u64>,
    pub time: Option<Duration>,
    pub jobs: usize,
    pub packing: bool,
    pub strategy: Strategy,
    /// How long after `time` a batch of `cases` may go on, so that every backend finishes it.
    pub overtime: Duration,
    pub cancelled: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Default)]
pub(super) struct Queue {
    /// How many of the shard's cases have been handed out.
    taken: u64,
    pub started: u64,
    pub triaged: u64,
    pub ready: BTreeMap<u64, Vec<Observed>>,
    triaging: bool,
    /// Cases from a [`Feeder`], which wait to fill a batch.
    pub fed: Vec<Repro>,
}

enum Task {
    Run { lane: usize, batch: u64, cases: Range<u64> },
    RunFed { lane: usize, batch: u64, repros: Vec<Repro> },
    Triage { lane: usize, results: Vec<Observed> },
}

type Batch = Arc<OnceLock<Vec<Repro>>>;

pub(super) struct Scheduler<'a> {
    pub campaign: &'a Campaign,
    schedule: &'a Schedule<'a>,
    pub queues: Mutex<Vec<Queue>>,
    /// A [`Feeder`] may still bring cases.
    is_being_fed: AtomicBool,
    /// With `--cases` every backend runs the same batches: each with how many backends have yet to take it.
    shared: Mutex<BTreeMap<u64, (usize, Batch)>>,
    pub changed: Condvar,
    error: Mutex<Option<Error>>,
}

impl Schedule<'_> {
    /// Runs until the cases or the time are used up, or until it is cancelled.
    pub fn run(&self, campaign: &Campaign) -> Result<()> {
        self.run_fed(campaign, |_| Ok(()))
    }

    /// As [`Self::run`], with the cases that `feed` brings too. All of those are filed before it returns.
    pub fn run_fed(&self, campaign: &Campaign, feed: impl FnOnce(&mut Feeder) -> Result<()>) -> Result<()> {
        let queues = campaign.lanes.iter().map(|_| Queue::default()).collect::<Vec<_>>().into();
        let scheduler = Scheduler {
            campaign,
            schedule: self,
            queues,
            is_being_fed: true.into(),
            shared: Mutex::default(),
            changed: Condvar::new(),
            error: None.into(),
        };
        let fed = std::thread::scope(|scope| {
            (0..self.jobs).for_each(|_| drop(scope.spawn(|| scheduler.work())));
            let fed = without_panic(|| feed(&mut Feeder::new(&scheduler)));
            scheduler.is_being_fed.store(false, Ordering::SeqCst);
            scheduler.changed.notify_all();
            fed
        });
        let filed = scheduler.file_the_rest();
        let error = lock(&scheduler.error).take().or(fed.err()).or(filed.err());
        error.filter(|_| !(self.cancelled)()).map_or(Ok(()), Err)
    }
}

/// Without this, the other threads would wait for ever for the batch that a panic lost.
fn without_panic(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    result.unwrap_or_else(|_| Err(anyhow::anyhow!("a bug in convict; see the panic above")))
}

impl Scheduler<'_> {
    fn is_late(&self) -> bool {
        self.schedule.time.is_some_and(|time| self.campaign.started.elapsed() >= time)
    }

    pub fn stop(&self) -> bool {
        (self.schedule.cancelled)() || lock(&self.error).is_some()
    }

    /// The next batch of a backend, counted in the shard's own cases.
    fn batch(&self, lane: usize, queue: &Queue) -> Range<u64> {
        let about = &self.campaign.backends[lane].target.description;
        // Hundreds of its cases would keep the first finding waiting for a minute.
        let is_interpreted = about.is_selective && about.slowness.is_some() && self.campaign.backends.len() == 1;
        let mut size = (BATCH.start << queue.started.min(8)).min(BATCH.end);
        if self.campaign.generator.tier == Tier::Large {
            size = 1;
        } else if !self.campaign.generator.tier.has_small_cases() || is_interpreted {
            size = UNPACKED_BATCH;
        } else if self.guide(lane).is_some_and(|guide| guide.is_following_comparisons()) {
            size = BATCH.start;
        } else if let (Some(time), None) = (self.schedule.time, self.schedule.cases) {
            // A batch that the end cuts off loses its last kinds of case.
            let (cases, seconds) = self.campaign.lanes[lane].effort();
            let left = time.saturating_sub(self.campaign.started.elapsed()).as_secs_f64();
            let fits = cases as f64 / seconds.max(0.001) * (left / 3.0).min(BATCH_SECONDS);
            size = size.min(fits as u64).max(BATCH.start / 4);
        }
        queue.taken..queue.taken + size
    }

    /// Their numbers in the whole stream.
    fn numbers(&self, cases: Range<u64>) -> impl Iterator<Item = u64> {
        let numbers = cases.map(|nth| self.schedule.shard.case(nth));
        numbers.take_while(|&number| self.schedule.cases.is_none_or(|cases| number < cases))
    }

    fn is_guided(&self) -> bool {
        self.schedule.strategy == Strategy::Guided && self.campaign.generator.tier.has_small_cases()
    }

    fn guide(&self, lane: usize) -> Option<RwLockReadGuard<'_, Guide>> {
        self.is_guided().then(|| self.campaign.lanes[lane].guide.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn repros(&self, lane: usize, batch: u64, cases: Range<u64>) -> Vec<Repro> {
        let (generator, seed) = (&self.campaign.generator_of(lane), self.schedule.seed);
        if let Some(guide) = self.guide(lane) {
            // Two settings of one runtime share most kernels, so each backend has cases of its own.
            let seed = mix(seed, lane as u64);
            return self.numbers(cases).filter_map(|number| guide.choose(generator, seed, number)).collect();
        }
        let own = |(repro, number): (Repro, u64)| {
            generator.call_in_place_of(repro.case(), seed, number).map_or(repro, Repro::from)
        };
        let is_due = |(repro, number): &(Repro, u64)| {
            let is_heavy = || repro.case().plan().is_ok_and(|plan| plan.is_large() && plan.work() > HEAVY_TERMS);
            self.schedule.strategy != Strategy::Guided || mix(!seed, *number).is_multiple_of(HEAVY_SHARE) || !is_heavy()
        };
        self.common_repros(batch, cases.clone()).into_iter().zip(self.numbers(cases)).filter(is_due).map(own).collect()
    }

    /// Those that are the same for every backend.
    fn common_repros(&self, batch: u64, cases: Range<u64>) -> Vec<Repro> {
        let (generator, seed, strategy) = (&self.campaign.generator, self.schedule.seed, self.schedule.strategy);
        let numbers = self.numbers(cases);
        let generate = || numbers.map(|number| generator.nth_by(strategy, seed, number).into()).collect();
        if self.schedule.cases.is_none() {
            return generate();
        }
        let mut shared = lock(&self.shared);
        let (waiting, repros) = shared.entry(batch).or_insert_with(|| (self.campaign.lanes.len(), Batch::default()));
        let repros = repros.clone();
        *waiting -= 1;
        shared.retain(|_, (waiting, _)| *waiting > 0);
        drop(shared);
        repros.get_or_init(generate).clone()
    }

    /// This shard's part of what a gate runs first. It is no longer than the stream, and has only what the backend takes.
    fn opening(&self, lane: usize) -> Result<Vec<Repro>> {
        let (backend, generator) = (&self.campaign.backends[lane], self.campaign.generator_of(lane));
        if !backend.target.has_baseline {
            return Ok(vec![]);
        }
        let mut all = opening(&backend.target, &generator, self.schedule.seed)?;
        if backend.target.description.is_selective {
            let mut takes = backend.executor().takes(&Vec::from_iter(all.iter().map(Repro::case)))?.into_iter();
            all.retain(|_| takes.next() == Some(true));
        }
        Ok(self.numbers(0..u64::MAX).map_while(|number| all.get(number as usize).cloned()).collect())
    }

    fn work(&self) {
        while let Some(task) = self.next() {
            if let Err(error) = without_panic(|| self.perform(task)) {
                lock(&self.error).get_or_insert(error);
            }
            self.changed.notify_all();
        }
    }

    fn next(&self) -> Option<Task> {
        let mut queues = lock(&self.queues);
        while !self.stop() {
            for (lane, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| !queue.triaging) {
                if let Some(results) = queue.ready.remove(&queue.triaged) {
                    queue.triaging = true;
                    return Some(Task::Triage { lane, results });
                }
            }
            let is_being_fed = self.is_being_fed.load(Ordering::SeqCst);
            for (lane, queue) in queues.iter_mut().enumerate() {
                let is_due = queue.fed.len() >= if is_being_fed { self.fed_batch(lane, queue) } else { 1 };
                if is_due && queue.started - queue.triaged < self.schedule.jobs as u64 {
                    queue.started += 1;
                    self.changed.notify_all();
                    return Some(Task::RunFed {
                        lane,
                        batch: queue.started - 1,
                        repros: std::mem::take(&mut queue.fed),
                    });
                }
            }
            let furthest = self.schedule.cases.and(queues.iter().map(|queue| queue.started).max()).unwrap_or(0);
            let last = if self.is_late() { furthest } else { u64::MAX };
            let has_more = |queue: &Queue| queue.started < last && self.numbers(queue.taken..u64::MAX).next().is_some();
            let slowest = queues.iter().map(|queue| queue.started).min().unwrap_or(0);
            let has_room = |queue: &Queue| {
                // A shared batch is kept until the slowest backend has taken it.
                let near = self.schedule.cases.is_none() || queue.started - slowest <= self.lead();
                near && queue.started - queue.triaged <= self.lead()
            };
            let open = (0..queues.len()).filter(|&lane| has_more(&queues[lane]) && has_room(&queues[lane]));
            if let Some(lane) = open.min_by_key(|&lane| self.priority(lane, &queues[lane])) {
                let (queue, batch) = (&queues[lane], queues[lane].started);
                let cases = self.batch(lane, queue);
                (queues[lane].started, queues[lane].taken) = (batch + 1, cases.end);
                return Some(Task::Run { lane, batch, cases });
            }
            if !is_being_fed && queues.iter().all(|queue| queue.triaged == queue.started) {
                break;
            }
            queues = self.changed.wait_timeout(queues, Duration::from_millis(100)).ok()?.0;
        }
        None
    }

    /// How many batches may wait for triage. In a timed run, those still waiting at the end prolong it.
    fn lead(&self) -> u64 {
        let per_job = if self.campaign.generator.tier == Tier::Large { 4 } else { 1 };
        per_job * self.schedule.jobs as u64 - u64::from(self.schedule.cases.is_none())
    }

    /// The lowest goes next. In a timed run, fast backends run ahead: each gets time in proportion
    /// to the square root of what a case costs it, so the slow ones still get most. Bugs cluster, so a guided run
    /// multiplies that time by the findings that the backend has shown.
    fn priority(&self, lane: usize, queue: &Queue) -> u64 {
        if self.schedule.cases.is_some() {
            return queue.started;
        }
        let own = &self.campaign.lanes[lane];
        let (_, seconds) = own.effort();
        let findings = if self.is_guided() { own.count_findings() } else { 0 };
        (queue.taken as f64 * (seconds + 0.01) / ((8 + findings) as f64).powi(2) * 1000.0) as u64
    }

    fn run_batch(&self, nth: usize, batch: u64, repros: &[Repro], traced: bool) -> Result<()> {
        let Schedule { time, cases, overtime, packing, .. } = *self.schedule;
        let until =
            time.map(|time| self.campaign.started + time + if cases.is_some() { overtime } else { Duration::ZERO });
        let settings = RunSettings { packed: packing, traced, until, ..RunSettings::HURRIED };
        let (lane, mut results) = (&self.campaign.lanes[nth], Vec::new());
        let ran = lane.run(&mut self.campaign.backends[nth].executor(), repros, settings, &mut results);
        if self.is_guided() {
            lane.guide.write().unwrap_or_else(PoisonError::into_inner).learn(&results);
        }
        lock(&self.queues)[nth].ready.insert(batch, results);
        ran
    }

    /// Files what still waits for triage after a stop, as it is.
    fn file_the_rest(&self) -> Result<()> {
        for (lane, queue) in lock(&self.queues).iter_mut().enumerate().filter(|(_, queue)| !queue.ready.is_empty()) {
            let rest: Vec<Observed> = std::mem::take(&mut queue.ready).into_values().flatten().collect();
            self.campaign.lanes[lane].triage(self.campaign, lane, &rest, &|| true)?;
        }
        Ok(())
    }

    fn perform(&self, task: Task) -> Result<()> {
        let Self { campaign, schedule, .. } = self;
        match task {
            Task::Run { lane, batch, cases } => {
                let has_lines = !campaign.backends[lane].target.description.lines.is_empty();
                let traced = has_lines || self.guide(lane).is_some_and(|guide| guide.wants_coverage());
                let seed = mix(schedule.seed, schedule.shard.case(cases.start));
                let start = Instant::now();
                let mut repros = self.repros(lane, batch, cases);
                // Backends that share their cases share the replacements too.
                let sharing =
                    if schedule.cases.is_some() { &campaign.backends } else { &campaign.backends[lane..=lane] };
                if sharing.iter().all(|backend| backend.target.description.is_selective) {
                    repros = tailor(repros, sharing, &campaign.generator_of(lane), seed)?;
                }
                if batch == 0 {
                    repros.splice(..0, self.opening(lane)?);
                }
                campaign.lanes[lane].count_generating(start.elapsed());
                self.run_batch(lane, batch, &repros, traced)?;
            }
            Task::RunFed { lane, batch, repros } => self.run_batch(lane, batch, &repros, false)?,
            Task::Triage { lane, results } => {
                campaign.lanes[lane].triage(campaign, lane, &results, &|| self.stop())?;
                let queue = &mut lock(&self.queues)[lane];
                (queue.triaged, queue.triaging) = (queue.triaged + 1, false);
            }
        }
        Ok(())
    }
}

//! Shares the backends' batches among threads.
//!
//! Any thread runs any batch, but each backend's batches are triaged in order, by whichever thread is at hand. So
//! the findings do not depend on the number of threads.

use super::{Campaign, Ran};
use crate::generate::Tier;
use crate::judge::Subject;
use crate::lock;
use crate::store::Shard;
use anyhow::{Error, Result};
use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

pub struct Schedule<'a> {
    pub seed: u64,
    pub shard: Shard,
    /// The length of the whole stream, of which the shard takes its part.
    pub cases: Option<u64>,
    pub time: Option<Duration>,
    pub jobs: usize,
    pub packing: bool,
    pub cancelled: &'a (dyn Fn() -> bool + Sync),
}

#[derive(Default)]
struct Queue {
    started: u64,
    triaged: u64,
    ready: BTreeMap<u64, Ran>,
    triaging: bool,
}

enum Task {
    Run { lane: usize, batch: u64 },
    Triage { lane: usize, ran: Ran },
}

struct Board<'a> {
    campaign: &'a Campaign,
    schedule: &'a Schedule<'a>,
    start: Instant,
    queues: Mutex<Vec<Queue>>,
    changed: Condvar,
    error: Mutex<Option<Error>>,
}

impl Schedule<'_> {
    /// Runs until the cases or the time are used up, or until it is cancelled.
    pub fn run(&self, campaign: &Campaign) -> Result<()> {
        let queues = campaign.lanes.iter().map(|_| Queue::default()).collect::<Vec<_>>().into();
        let board = Board {
            campaign,
            schedule: self,
            start: Instant::now(),
            queues,
            changed: Condvar::new(),
            error: None.into(),
        };
        std::thread::scope(|scope| (0..self.jobs).for_each(|_| drop(scope.spawn(|| board.work()))));
        let error = lock(&board.error).take();
        error.filter(|_| !(self.cancelled)()).map_or(Ok(()), Err)
    }
}

impl Board<'_> {
    fn stop(&self) -> bool {
        let late = self.schedule.time.is_some_and(|time| self.start.elapsed() >= time);
        late || (self.schedule.cancelled)() || lock(&self.error).is_some()
    }

    /// The numbers, in the whole stream, of the cases of a batch.
    fn numbers(&self, batch: u64) -> impl Iterator<Item = u64> {
        let size = if self.campaign.generator.tier == Tier::Large { 1 } else { 512 };
        let numbers = (batch * size..(batch + 1) * size).map(|nth| self.schedule.shard.case(nth));
        numbers.take_while(|&number| self.schedule.cases.is_none_or(|cases| number < cases))
    }

    fn work(&self) {
        while let Some(task) = self.next() {
            // Without this, the other threads would wait for ever for the batch that a panic lost.
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.perform(task)));
            if let Err(error) = result.unwrap_or_else(|_| Err(anyhow::anyhow!("a bug in convict; see the panic above")))
            {
                lock(&self.error).get_or_insert(error);
            }
            self.changed.notify_all();
        }
    }

    fn next(&self) -> Option<Task> {
        let mut queues = lock(&self.queues);
        while !self.stop() {
            for (lane, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| !queue.triaging) {
                if let Some(ran) = queue.ready.remove(&queue.triaged) {
                    queue.triaging = true;
                    return Some(Task::Triage { lane, ran });
                }
            }
            let has_more = |queue: &Queue| self.numbers(queue.started).next().is_some();
            let has_room = |queue: &Queue| queue.started - queue.triaged <= self.lead();
            let open = (0..queues.len()).filter(|&lane| has_more(&queues[lane]) && has_room(&queues[lane]));
            if let Some(lane) = open.min_by_key(|&lane| self.priority(lane, &queues[lane])) {
                queues[lane].started += 1;
                return Some(Task::Run { lane, batch: queues[lane].started - 1 });
            }
            if queues.iter().all(|queue| queue.triaged == queue.started) {
                break;
            }
            queues = self.changed.wait_timeout(queues, Duration::from_millis(100)).ok()?.0;
        }
        None
    }

    /// How many batches may wait for triage. In a timed run, those still waiting at the end are wasted.
    fn lead(&self) -> u64 {
        let per_job = if self.campaign.generator.tier == Tier::Large { 4 } else { 1 };
        per_job * self.schedule.jobs as u64 - u64::from(self.schedule.cases.is_none())
    }

    /// The lowest goes next. In a timed run of small cases, fast backends run ahead: each gets time in proportion
    /// to the square root of what a case costs it, so the slow ones still get most.
    fn priority(&self, lane: usize, queue: &Queue) -> u64 {
        if self.schedule.cases.is_some() || self.campaign.generator.tier == Tier::Large {
            return queue.started;
        }
        let (_, seconds) = self.campaign.lanes[lane].effort();
        (queue.started as f64 * (seconds + 0.01) * 1000.0) as u64
    }

    fn perform(&self, task: Task) -> Result<()> {
        let Self { campaign, schedule, .. } = self;
        match task {
            Task::Run { lane, batch } => {
                let subjects =
                    self.numbers(batch).map(|number| Subject::new(campaign.generator.nth(schedule.seed, number)));
                let mut ran = Ran::new(subjects.collect());
                campaign.lanes[lane].run(&campaign.backends[lane], &mut ran, schedule.packing)?;
                lock(&self.queues)[lane].ready.insert(batch, ran);
            }
            Task::Triage { lane, ran } => {
                campaign.lanes[lane].triage(campaign, lane, &ran, &|| self.stop())?;
                let queue = &mut lock(&self.queues)[lane];
                (queue.triaged, queue.triaging) = (queue.triaged + 1, false);
            }
        }
        Ok(())
    }
}

//! A run: cases go to every backend, their failures to triage, and the findings to the store.

mod comparisons;
mod contrast;
mod covering;
mod describe;
mod feed;
mod gaps;
mod guide;
mod lane;
mod machine;
mod opening;
mod schedule;
mod signals;
mod tailor;
mod unreached;

pub use comparisons::Comparisons;
pub use feed::Feeder;
pub use guide::Guide;
pub use opening::opening;
pub use schedule::Schedule;
pub use signals::{pair_signals, signals};

use crate::finding::{Finding, Sighting, Status};
use crate::generate::Generator;
use crate::lock;
use crate::run::{Backend, Repro, RunSettings, Selection, is_baseline};
use crate::store::{Known, Run, Shard, Store};
use anyhow::Result;
use convict_core::Op;
use lane::Lane;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The counts are saved this often, which is little to lose and seldom enough to cost nothing. A finding is saved at once.
const SAVE_EVERY: Duration = Duration::from_secs(5);

/// What a run reports, and what fails it.
pub enum Goal {
    /// Every failure. In a hunt, a new one fails the run even if the baseline has it too.
    Findings { known: Known, is_hunt: bool },
    /// Only what got worse or better between two builds.
    Changes,
}

pub struct Campaign {
    pub backends: Vec<Backend>,
    pub generator: Generator,
    /// The operators that cases may have. Those of cases that are fed are added before the run starts.
    pub ops: Vec<Op>,
    goal: Goal,
    reports: PathBuf,
    lanes: Vec<Lane>,
    /// The run's record, without its tallies.
    run: Run,
    started: Instant,
    saved: Mutex<Instant>,
}

impl Campaign {
    /// Checks that the store can be read and written before any time is spent.
    pub fn new(
        Selection { backends, gaps, .. }: Selection,
        generator: Generator,
        goal: Goal,
        reports: PathBuf,
        stream: Stream,
    ) -> Result<Self> {
        let id = machine::run_id();
        let Generator { ops, tier, neighbours, narrowing, .. } = generator.clone();
        let Stream { seed, shard, cases, repeatable } = stream;
        let name = format!(
            "{tier} {}{narrowing} seed {} shard {shard}",
            convict_core::join(ops.iter().map(|op| op.name()).chain(neighbours.iter().map(|kind| kind.name())), ","),
            seed.unwrap_or(0)
        );
        let stream = if repeatable { name } else { id.clone() };
        let (cpu, os) = (machine::cpu(), machine::os());
        let run = Run {
            id,
            stream,
            seed,
            tier,
            ops,
            shard,
            seconds: 0.0,
            finished: false,
            not_whole: gaps,
            options: format!("{}{narrowing} {}", convict_core::join(neighbours, ","), convict_core::join(cases, "")),
            cpu,
            unlisted_cpu: None,
            os,
            backends: vec![],
        };
        let lanes = backends.iter().map(|backend| Lane::new(backend, &goal)).collect();
        let started = Instant::now();
        let campaign = Self {
            backends,
            ops: generator.ops.clone(),
            generator,
            goal,
            reports,
            lanes,
            run,
            started,
            saved: started.into(),
        };
        campaign.save(false)?;
        Ok(campaign)
    }

    /// The run's generator, with calls if backend `lane` takes them.
    fn generator_of(&self, lane: usize) -> Generator {
        let target = &self.backends[lane].target;
        Generator {
            takes: target.description.takes_calls.then_some(target.spec.runtime.takes),
            ..self.generator.clone()
        }
    }

    /// Runs one repro alone on every backend, and files the results.
    pub fn feed(&self, repro: &Repro) -> Result<()> {
        for (nth, lane) in self.lanes.iter().enumerate() {
            let (repros, mut batch) = (std::slice::from_ref(repro), Vec::new());
            let ran = lane.run(&mut self.backends[nth].executor(), repros, RunSettings::ALONE, &mut batch);
            lane.triage(self, nth, &batch, &|| ran.is_err()).and(ran)?;
        }
        Ok(())
    }

    /// Ends a run by learning which listed cases are fixed, or fail in another way.
    pub fn check_entries(&self) -> Result<()> {
        self.lanes.iter().enumerate().try_for_each(|(nth, lane)| lane.check_entries(self, nth))
    }

    /// For a narrowed run on backends that were not chosen for it: one that works need not have any of its cases.
    pub fn excuse_idle_backends(&self) {
        let idle =
            self.lanes.iter().zip(&self.backends).filter(|(lane, own)| lane.has_declined_all() && own.is_working());
        let idle: Vec<_> = idle.collect();
        if idle.len() < self.lanes.len() {
            idle.into_iter().for_each(|(lane, _)| lane.set_out_of_scope());
        }
    }

    /// Records why the run is not whole.
    pub fn add_gap(&mut self, why: String) {
        self.run.not_whole.push(why);
    }

    /// How many findings are new, on each backend by itself.
    pub fn count_new(&self) -> usize {
        self.lanes.iter().map(Lane::count_new).sum()
    }

    pub fn run_id(&self) -> &str {
        &self.run.id
    }

    /// This run so far, by itself.
    pub fn snapshot(&self, finished: bool) -> Store {
        let mut run = Run { seconds: self.started.elapsed().as_secs_f64(), finished, ..self.run.clone() };
        let (tallies, found): (Vec<_>, Vec<_>) = self.lanes.iter().map(Lane::published).unzip();
        run.not_whole.extend(self.lanes.iter().flat_map(Lane::gaps));
        let mut findings = Vec::new();
        for (mut finding, found_after) in found.into_iter().flatten() {
            // What fails on the baseline alone has got better, unless that was chance.
            if is_baseline(&finding.backend) {
                if finding.flaky || finding.unshrunk {
                    continue;
                }
                finding = Finding { status: Status::Fixed, worse: None, ..finding };
            }
            let (run, backend, version) = (run.id.clone(), finding.backend.clone(), finding.version.clone());
            let (hits, status) = (finding.hits, finding.status);
            let tolerated = finding.tolerated && !matches!(self.goal, Goal::Findings { is_hunt: true, .. });
            let (found_after_ms, found_after_cases) =
                (Some(found_after.time.as_millis() as u64), Some(found_after.cases));
            finding.sightings =
                vec![Sighting { run, backend, version, hits, status, tolerated, found_after_ms, found_after_cases }];
            findings.push(finding);
        }
        run.backends = tallies;
        Store::of_run(run, findings)
    }

    /// Writes this run into the store, and returns all that the store then holds.
    pub fn save(&self, finished: bool) -> Result<Store> {
        let mut saved = lock(&self.saved);
        *saved = Instant::now();
        let snapshot = self.snapshot(finished);
        Store::update(&self.reports, |store| {
            store.not_whole.clone_from(&snapshot.not_whole);
            store.merge(snapshot);
        })
    }

    fn save_if(&self, urgent: bool) -> Result<()> {
        let due = urgent || lock(&self.saved).elapsed() > SAVE_EVERY;
        if due { self.save(false).map(drop) } else { Ok(()) }
    }
}

/// Where a run's cases come from.
#[derive(Clone, Copy)]
pub struct Stream {
    pub seed: Option<u64>,
    pub shard: Shard,
    /// Its length, if it has one.
    pub cases: Option<u64>,
    /// The seed and the shard decide every case.
    pub repeatable: bool,
}

//! A run: cases go to every backend, their failures to triage, and the findings to the store.

mod baseline;
mod comparisons;
mod contrast;
mod describe;
mod feed;
mod gaps;
mod guide;
mod lane;
mod machine;
mod schedule;
mod signals;
mod tailor;
mod unreached;

pub use comparisons::Comparisons;
pub use feed::Feeder;
pub use guide::Guide;
pub use schedule::Schedule;
pub use signals::{pair_signals, signals};

use crate::generate::Generator;
use crate::lock;
use crate::run::{Backend, Observed, Repro, RunSettings};
use crate::store::{Known, Run, Shard, Sighting, Store};
use anyhow::Result;
use convict_core::Op;
use lane::Lane;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The counts are saved this often, which is little to lose and seldom enough to cost nothing. A finding is saved at once.
const SAVE_EVERY: Duration = Duration::from_secs(5);

pub struct Campaign {
    pub backends: Vec<Backend>,
    pub generator: Generator,
    /// The operators that cases may have. Those of cases that are fed are added before the run starts.
    pub ops: Vec<Op>,
    /// An entry of the known list is replayed only when a failure fits it, and the rest by [`Self::replay_known`].
    pub defers_known_list: bool,
    /// See [`crate::triage::Scope::spares_same_release`].
    pub spares_same_release: bool,
    known: Known,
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
        backends: Vec<Backend>,
        generator: Generator,
        known: Known,
        reports: PathBuf,
        stream: Stream,
    ) -> Result<Self> {
        let id = machine::run_id();
        let Generator { ops, tier, neighbours, narrowing } = generator.clone();
        let Stream { seed, shard, repeatable } = stream;
        let name = format!(
            "{tier} {}{narrowing} seed {} shard {shard}",
            convict_core::join(ops.iter().map(|op| op.name()).chain(neighbours.iter().map(|kind| kind.name())), ","),
            seed.unwrap_or(0)
        );
        let stream = if repeatable { name } else { id.clone() };
        let (cpu, os) = (machine::cpu(), machine::os());
        let unlisted_cpu =
            backends.iter().map(|backend| &backend.target).find(|own| known.has_never_seen(own)).map(|own| own.cpu);
        let run = Run {
            id,
            stream,
            seed,
            tier,
            ops,
            shard,
            seconds: 0.0,
            finished: false,
            cpu,
            unlisted_cpu,
            os,
            backends: vec![],
        };
        let lanes = backends.iter().map(|backend| Lane::new(backend, &known)).collect();
        let started = Instant::now();
        let campaign = Self {
            backends,
            ops: generator.ops.clone(),
            generator,
            defers_known_list: false,
            spares_same_release: false,
            known,
            reports,
            lanes,
            run,
            started,
            saved: started.into(),
        };
        campaign.save(false)?;
        Ok(campaign)
    }

    /// Runs one repro alone on every backend, and files the results. Returns them by backend.
    pub fn feed(&self, repro: &Repro) -> Result<Vec<Observed>> {
        let one = |(nth, lane): (usize, &Lane)| {
            let mut batch =
                lane.run(&mut self.backends[nth].executor(), std::slice::from_ref(repro), RunSettings::ALONE)?;
            lane.triage(self, nth, &batch, &|| false)?;
            Ok(batch.remove(0))
        };
        self.lanes.iter().enumerate().map(one).collect()
    }

    /// Replays the entries that no failure has asked for, to learn which are fixed or fail in another way.
    pub fn replay_known(&self) -> Result<()> {
        self.lanes.iter().enumerate().try_for_each(|(nth, lane)| lane.triage(self, nth, &[], &|| false))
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
        let mut findings = Vec::new();
        for (finding, found_after) in found.into_iter().flatten() {
            let Some(mut finding) = baseline::outcome(finding, &tallies) else { continue };
            let (run, backend, version) = (run.id.clone(), finding.backend.clone(), finding.version.clone());
            let (hits, status) = (finding.hits, finding.status);
            let (found_after_ms, found_after_cases) =
                (Some(found_after.time.as_millis() as u64), Some(found_after.cases));
            finding.sightings =
                vec![Sighting { run, backend, version, hits, status, found_after_ms, found_after_cases }];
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
        Store::update(&self.reports, |store| store.merge(snapshot))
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
    /// The seed and the shard decide every case.
    pub repeatable: bool,
}

//! The backends of a run, each with a pool of workers that threads take turns with.

use super::{Cpu, Odds, Workers};
use crate::features::Features;
use crate::judge::Tolerance;
use crate::lock;
use anyhow::{Context, Result, ensure};
use convict_backends::protocol::Description;
use convict_backends::{Limits, Spec, Supervisor};
use convict_core::Case;
use convict_core::oracle::Rule;
use std::collections::HashSet;
use std::sync::Mutex;

/// What follows the label of a baseline, so that two builds with one version stay apart.
const BASELINE: &str = " (baseline)";

pub fn is_baseline(label: &str) -> bool {
    label.ends_with(BASELINE)
}

/// The backend that a report's `label` stands for.
pub fn spec_of(label: &str) -> Result<Spec> {
    label.trim_end_matches(BASELINE).parse()
}

/// What is being tested, and where.
#[derive(Clone)]
pub struct Target {
    pub spec: Spec,
    /// Whose bug a failure is: see [`Spec::accused`].
    pub accused: String,
    pub description: Description,
    pub cpu: Cpu,
    pub has_vnni: bool,
    is_baseline: bool,
}

impl Target {
    /// `cpu` is this machine's.
    pub fn new(spec: Spec, description: Description, cpu: Cpu) -> Self {
        let cpu = description.processor.as_ref().and_then(|kind| kind.parse().ok()).unwrap_or(cpu);
        Self { accused: spec.accused(), spec, description, cpu, has_vnni: false, is_baseline: false }
    }

    /// Its kind of CPU, as far as that matters to `case`.
    pub fn cpu_for(&self, case: &Case) -> Cpu {
        if self.has_vnni && case.quantisation.is_some() { self.cpu.with_vnni() } else { self.cpu }
    }

    /// Its name in reports.
    pub fn label(&self) -> String {
        self.spec.label() + if self.is_baseline { BASELINE } else { "" }
    }

    pub fn version(&self) -> &str {
        &self.description.version
    }

    /// A colon and its device, if it has one besides this machine's CPU.
    pub fn device_suffix(&self) -> String {
        self.description.device.as_ref().map_or(String::new(), |name| format!(": {name}"))
    }

    /// Whether a case in a model of its own takes it many milliseconds.
    pub fn is_slow(&self) -> bool {
        self.description.pack >= super::packing::SLOW_COMPILER_PACK || self.description.slowness.is_some()
    }

    pub fn tolerance(&self) -> Tolerance {
        Tolerance::Derived { transforms: self.description.transforms, precision: self.spec.precision() }
    }
}

pub struct Backend {
    pub target: Target,
    /// The first is never lent, only forked.
    pub(super) idle: Mutex<Vec<Box<dyn Workers>>>,
    /// How often cases spoil a shared model.
    pub(super) refusals: Mutex<Odds>,
    /// The rules whose breach has hung a worker, and in which surroundings. A hurried run cuts later such nodes short,
    /// as hits of that finding.
    pub(super) hanging: Mutex<HashSet<(Rule, Features)>>,
    /// The build that it is compared with.
    pub(super) counterpart: Option<Box<Self>>,
}

impl Backend {
    pub fn new(target: Target, workers: Box<dyn Workers>) -> Self {
        Self {
            target,
            idle: vec![workers.fork(), workers].into(),
            refusals: Mutex::default(),
            hanging: Mutex::default(),
            counterpart: None,
        }
    }

    /// This backend and `baseline`, each compared with the other.
    pub fn against(mut self, mut baseline: Self) -> Vec<Self> {
        baseline.target.is_baseline = true;
        let copy = |one: &Self| Some(Self::new(one.target.clone(), lock(&one.idle)[0].fork()).into());
        (self.counterpart, baseline.counterpart) = (copy(&baseline), copy(&self));
        vec![self, baseline]
    }

    /// Starts a worker process. The error says why the backend is unavailable.
    pub fn start(spec: &Spec, limits: &Limits) -> Result<Self> {
        let supervisor = Supervisor::start(spec, limits)?;
        let target = Target::new(spec.clone(), supervisor.description.clone(), Cpu::of_this_machine());
        Ok(Self::new(Target { has_vnni: Cpu::this_machine_has_vnni(), ..target }, Box::new(supervisor)))
    }

    /// Starts `spec` under this backend's limits, if it is available.
    pub fn start_other(&self, spec: &Spec) -> Option<Self> {
        let workers = lock(&self.idle)[0].fork();
        workers.start_other(spec)
    }

    /// Starts all of `specs` at once.
    pub fn start_each(specs: &[Spec], limits: &Limits) -> Vec<Result<Self>> {
        std::thread::scope(|scope| {
            let threads: Vec<_> = specs.iter().map(|spec| scope.spawn(move || Self::start(spec, limits))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    /// The backends `named`, all of which must be there. With none named, the defaults that are.
    pub fn select(named: &[Spec], limits: &Limits) -> Result<Vec<Self>> {
        let mut specs: Vec<Spec> = Vec::new();
        for spec in if named.is_empty() { convict_backends::defaults() } else { named.to_vec() } {
            specs.extend((!specs.contains(&spec)).then_some(spec));
        }
        let mut backends = Vec::new();
        for (spec, started) in specs.iter().zip(Self::start_each(&specs, limits)) {
            match started {
                Err(error) if named.is_empty() => eprintln!("Skipping {spec}: {error:#}"),
                started => backends.push(started.with_context(|| format!("backend {spec} is unavailable"))?),
            }
        }
        ensure!(!backends.is_empty(), "no backend is available; run `convict setup`");
        Ok(backends)
    }
}

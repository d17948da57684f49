//! The backends of a run, each with a pool of workers that threads take turns with.

use super::{Cpu, Odds, Workers};
use crate::features::{Feature, Features, Profile, of_isa};
use crate::judge::Tolerance;
use crate::lock;
use anyhow::Result;
use convict_backends::protocol::Description;
use convict_backends::{Limits, Origin, Ran, Spec, Supervisor};
use convict_core::onnx::proto::Tensor;
use convict_core::oracle::Rule;
use convict_core::{Case, Isa};
use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// What follows the label of a baseline, so that two builds with one version stay apart.
const BASELINE: &str = " (baseline)";

pub fn is_baseline(label: &str) -> bool {
    label.ends_with(BASELINE)
}

/// The backend that a report's `label` stands for.
pub fn spec_of(label: &str) -> Result<Spec> {
    label.trim_end_matches(BASELINE).parse()
}

fn is_quantised(case: &Case) -> bool {
    case.quantisation.is_some() || case.network.is_some() && Profile::of(case).all.has(Feature::Quantised)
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
    pub origin: Origin,
    /// It is compared with another build.
    pub has_baseline: bool,
    is_baseline: bool,
}

impl Target {
    /// `cpu` is this machine's.
    pub fn new(spec: Spec, description: Description, cpu: Cpu) -> Self {
        let cpu = description.processor.as_ref().and_then(|kind| kind.parse().ok()).unwrap_or(cpu);
        let (accused, origin) = (spec.accused(), spec.origin(&description.version));
        Self { accused, spec, description, cpu, has_vnni: false, origin, has_baseline: false, is_baseline: false }
    }

    /// Its kind of CPU, as far as that matters to `case`.
    pub fn cpu_for(&self, case: &Case) -> Cpu {
        if self.has_vnni && is_quantised(case) { self.cpu.with_vnni() } else { self.cpu }
    }

    /// The features of the instruction set that `case` really gets: this CPU's, unless the runtime can be held to less.
    pub fn isa_features(&self, case: &Case) -> Features {
        let own = match self.cpu {
            Cpu::Sse41 => Isa::Sse41,
            Cpu::Avx2 => Isa::Avx2,
            Cpu::Avx512 => Isa::Avx512,
            _ => Isa::Native,
        };
        let held = if self.spec.isa_environment(case.isa).is_empty() { Isa::Native } else { case.isa };
        let lacks_vnni = !self.has_vnni || held != Isa::Native;
        of_isa(own.max(held), is_quantised(case) && lacks_vnni)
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
        self.description.compiles_slowly || self.description.slowness.is_some()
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
    /// A shared model has hung.
    pub(super) has_hung: AtomicBool,
    /// The build that it is compared with.
    pub(super) baseline: Option<Box<Self>>,
}

impl Backend {
    pub fn new(target: Target, workers: Box<dyn Workers>) -> Self {
        Self {
            target,
            idle: vec![workers.fork(), workers].into(),
            refusals: Mutex::default(),
            hanging: Mutex::default(),
            has_hung: false.into(),
            baseline: None,
        }
    }

    /// Runs a user's model, or a part of one. See [`Supervisor::run_model`].
    pub fn run_model(&self, model: &[u8], inputs: Option<&[Tensor]>, more: Duration) -> Result<Ran> {
        self.executor().workers().run_model(model, inputs, more)
    }

    pub fn end_idle_workers(&self) {
        lock(&self.idle).truncate(1);
    }

    /// The same backend, with workers of its own and no baseline.
    fn copy(&self) -> Self {
        Self::new(self.target.clone(), lock(&self.idle)[0].fork())
    }

    /// Each case that fails here is then run on `baseline` too.
    pub fn held_to(mut self, mut baseline: Self) -> Self {
        (self.target.has_baseline, baseline.target.is_baseline) = (true, true);
        Self { baseline: Some(baseline.into()), ..self }
    }

    /// This backend and `baseline`, each compared with the other.
    pub fn against(self, mut baseline: Self) -> Vec<Self> {
        let (own, other) = (self.copy(), baseline.copy());
        (baseline.target.has_baseline, baseline.target.is_baseline) = (true, true);
        vec![self.held_to(other), Self { baseline: Some(own.into()), ..baseline }]
    }

    /// The build that it is compared with.
    pub fn baseline(&self) -> Option<&Target> {
        self.baseline.as_ref().map(|other| &other.target)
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
}

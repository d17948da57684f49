//! Keeps one backend's workers, and turns whatever they do into an outcome.

mod outcome;
mod whole_model;

pub use outcome::ALLOCATION_ERRORS;
pub use whole_model::Ran;

use crate::process::{Process, Trouble, Watch};
use crate::protocol::{self, Description, Greeting, Item, OwnModel, Reply, Request};
use crate::runtimes::fence;
use crate::spec::{PathNames, Spec};
use crate::{cost, sanitizer, setup};
use anyhow::{Context, Result, bail, ensure};
use convict_core::oracle::Plan;
use convict_core::{Case, Outcome, abridge, probes};
use outcome::{OUT_OF_MEMORY, excuse_lack_of_memory, outcome_of, sticky_error};
use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Loading libtorch from a cold disk, or compiling the kernels, takes far longer than any case.
const START_TIME: Duration = Duration::from_secs(180);
/// What a loaded runtime may hold whatever the cap is. libtorch, the largest, loads in less.
const BASE_MEMORY: u64 = 512 << 20;
/// The same with a CUDA context, into which cuDNN and cuBLAS load their kernels as they are needed.
const BASE_MEMORY_ON_CUDA: u64 = 6 << 30;
/// More than any small case has a use for: its tensors take a few megabytes.
const SMALL_CASE_MEMORY: u64 = 256 << 20;
/// What an invalid node may add to its worker. One that is accepted can have an output of any size, and
/// filling gigabytes would pass for a hang.
const INVALID_NODE_MEMORY: u64 = 512 << 20;
/// What a worker that times its own child gets on top, to replace the child and say so.
const RENEWAL: Duration = Duration::from_secs(2);
/// The cases after which a worker is replaced, so that whatever a runtime caches or leaks stays bounded. That is
/// seconds of work even on the fastest, so the restart costs next to nothing.
const LIFETIME: usize = 50_000;
/// A large case that is estimated to take longer is not started. It is the nightly job's default length.
const LONGEST_CASE: Duration = Duration::from_secs(1800);
/// A large case that is still computing gets this many times its limit before it is a hang. The estimate is rough.
const LARGE_PATIENCE: u32 = 6;
/// What a shared model gets for each further case. OpenVINO, the slowest to compile one, takes a quarter of it.
const TIME_PER_CASE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Limits {
    /// The program that serves `worker SPEC`.
    pub program: PathBuf,
    /// For one request of small cases. A large case gets its estimated time on top.
    pub time: Duration,
    /// Resident bytes of one worker.
    pub memory: u64,
    /// See [`Request::second_opinion`].
    pub second_opinion: Option<String>,
    /// Polled during long waits. Once it is true, running cases end with an error.
    pub cancelled: Arc<dyn Fn() -> bool + Send + Sync>,
}

impl Limits {
    pub fn new(program: PathBuf, memory: u64) -> Self {
        Self { program, time: Duration::from_secs(10), memory, second_opinion: None, cancelled: Arc::new(|| false) }
    }

    fn watch(&self, time: Duration, memory: u64) -> Watch<'_> {
        Watch { time, patience: 1, memory, cancelled: &*self.cancelled }
    }
}

/// The variables that one worker was started with, besides those that all get.
type Environment = Vec<(&'static str, &'static str)>;

/// How a worker is started.
#[derive(Clone)]
struct Loading {
    spec: Spec,
    /// What a fence or a sanitizer needs.
    variables: Vec<(&'static str, String)>,
}

impl Loading {
    fn of(spec: Spec) -> Result<Self> {
        let own_build = spec.path().filter(|_| spec.runtime.path != PathNames::Interpreter);
        let library = own_build.map(|path| setup::library(&spec).unwrap_or(path.into()));
        let mut variables = library.map_or(vec![], |library| sanitizer::environment(&library));
        ensure!(variables.is_empty() || !fence::is_wanted(&spec), "a build with a sanitizer cannot be fenced too");
        if variables.is_empty() && (fence::is_wanted(&spec) || fence::guards_backward(&spec)) {
            variables.push(("LD_PRELOAD", fence::preload()?));
        }
        Ok(Self { spec, variables })
    }
}

pub struct Supervisor {
    pub spec: Spec,
    /// The one of its attempts that loads.
    loading: Loading,
    pub description: Description,
    pub limits: Limits,
    /// See [`Request::traced`].
    pub traces: bool,
    /// See [`Request::heap`].
    pub heap: Option<u64>,
    /// It takes the place of any other time limit.
    pub cutoff: Option<Duration>,
    /// How long the last worker that a request needed took to start.
    pub start_time: Option<Duration>,
    workers: HashMap<Environment, Process>,
}

impl Supervisor {
    /// Starts a first worker. The error says why the backend is unavailable.
    pub fn start(spec: &Spec, limits: &Limits) -> Result<Self> {
        let mut attempts = (spec.runtime.attempts)(spec)?.into_iter().peekable();
        loop {
            let loading = Loading::of(attempts.next().context("there is no way to start it")?)?;
            let (process, description) = match launch(&loading, limits, &vec![]) {
                Err(_) if attempts.peek().is_some() => continue,
                launched => launched?,
            };
            let workers = HashMap::from([(vec![], process)]);
            return Ok(Self {
                spec: spec.clone(),
                loading,
                description,
                limits: limits.clone(),
                traces: false,
                heap: None,
                cutoff: None,
                start_time: None,
                workers,
            });
        }
    }

    /// Another supervisor of the same backend, which starts its own workers when it needs them.
    pub fn fork(&self) -> Self {
        let (spec, description, limits) = (self.spec.clone(), self.description.clone(), self.limits.clone());
        Self {
            spec,
            loading: self.loading.clone(),
            description,
            limits,
            traces: false,
            heap: None,
            cutoff: None,
            start_time: None,
            workers: HashMap::new(),
        }
    }

    /// Whether the worker that would run `case` has run anything before.
    pub fn is_used(&self, case: &Case) -> bool {
        self.workers.get(&self.environment_of(case)).is_some_and(|process| process.is_used)
    }

    /// Makes sure that `case`, and those like it, next get a fresh worker.
    pub fn replace_worker(&mut self, case: &Case) {
        let environment = self.environment_of(case);
        match self.workers.get_mut(&environment) {
            Some(process) if self.description.renews => process.is_used = false,
            Some(process) if process.is_used => drop(self.workers.remove(&environment)),
            _ => {}
        }
    }

    fn environment_of(&self, case: &Case) -> Environment {
        self.environment(case, case.is_large())
    }

    fn environment(&self, case: &Case, large: bool) -> Environment {
        let mut environment = self.spec.isa_environment(case.isa);
        // Huge pages make writing a large output several times faster.
        environment.extend(large.then_some(("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")));
        environment
    }

    /// Runs one case, or small ones that share their opset and their instruction set, in one request.
    /// An error is convict's own: the run was cancelled, or no worker would start.
    pub fn run(&mut self, cases: &[&Case]) -> Result<Reply> {
        if let [case] = cases
            && let Some(plan) = Plan::new(case).ok().filter(Plan::is_large)
        {
            return self.run_large(case, &plan);
        }
        let environment = self.environment(cases[0], false);
        let items = cases.iter().map(|&case| Item { case, probes: None }).collect();
        let mut reply = self.request(environment, items, None)?;
        // A small valid case has no use for much memory, although other programs may have filled a GPU's.
        let is_excused = |nth: usize| self.spec.on_cuda() || cases[nth].plan().is_err();
        reply
            .outcomes()
            .iter_mut()
            .enumerate()
            .filter(|&(nth, _)| is_excused(nth))
            .for_each(|(_, one)| excuse_lack_of_memory(one));
        Ok(reply)
    }

    /// Whether a backend that `is_selective` would run each of `cases`. If asking goes wrong, a run will tell how.
    pub fn takes(&mut self, cases: &[&Case]) -> Result<Vec<bool>> {
        let items = cases.iter().map(|&case| Item { case, probes: None }).collect();
        let request = Request { dry_run: true, ..Request::of(items) };
        let watch = self.limits.watch(self.limits.time, u64::MAX);
        let process = worker(&mut self.workers, &self.loading, &self.limits, &vec![])?;
        let frame = process.exchange(&protocol::frame(&request, &[]), &watch);
        let Some(Reply::Each(outcomes)) = frame.ok().and_then(|frame| Reply::from_frame(&frame, cases.len()).ok())
        else {
            self.workers.remove(&vec![]);
            return Ok(vec![true; cases.len()]);
        };
        Ok(outcomes.iter().map(|outcome| !matches!(outcome, Outcome::Unsupported(_))).collect())
    }

    fn base_memory(&self) -> u64 {
        let has_context = self.spec.on_cuda() || self.limits.second_opinion.is_some();
        if has_context { BASE_MEMORY_ON_CUDA } else { BASE_MEMORY }
    }

    fn run_large(&mut self, case: &Case, plan: &Plan) -> Result<Reply> {
        let bytes = cost::resident_inputs(case).saturating_add((self.spec.runtime.footprint)(&self.spec, case, plan));
        let estimate = cost::time(case, plan);
        if bytes > self.limits.memory {
            let (bytes, cap) = (cost::show_bytes(bytes), cost::show_bytes(self.limits.memory));
            return Ok(Reply::Whole(Outcome::Unsupported(format!("needs {bytes}, over the memory cap of {cap}"))));
        }
        if estimate > LONGEST_CASE {
            return Ok(Reply::Whole(Outcome::Unsupported(format!("would take up to {} s", estimate.as_secs()))));
        }
        let environment = self.environment(case, true);
        let cases = vec![Item { case, probes: Some(probes::positions(case, plan)) }];
        let mut reply = self.request(environment, cases, Some(estimate))?;
        reply.outcomes().iter_mut().for_each(excuse_lack_of_memory);
        // An idle worker must not hold on to memory that the next one is counting on.
        let base = self.base_memory();
        self.workers.retain(|_, process| process.resident() < base);
        Ok(reply)
    }

    fn request(&mut self, environment: Environment, cases: Vec<Item<&Case>>, large: Option<Duration>) -> Result<Reply> {
        let ((time, own_limit), base) = (self.time_limits(&cases, large), self.base_memory());
        let start = (!self.workers.contains_key(&environment)).then(Instant::now);
        let process = worker(&mut self.workers, &self.loading, &self.limits, &environment)?;
        self.start_time = start.map(|start| start.elapsed());
        let (fresh, seconds) = (!process.is_used, own_limit.map(|limit| limit.as_secs_f64()));
        // A child has the runtime's pages too, so they may be counted twice.
        let shared = 2 * process.loaded;
        let is_invalid = matches!(&cases[..], [item] if item.case.plan().is_err());
        let allowed = if is_invalid { process.resident().max(shared) + INVALID_NODE_MEMORY } else { u64::MAX };
        let cap = self.limits.memory.min(allowed).max(base);
        let memory = own_limit.map(|_| (cap.saturating_sub(shared) / 2).max(SMALL_CASE_MEMORY));
        let second_opinion = large.and(self.limits.second_opinion.clone());
        let traced = self.traces && large.is_none();
        let own = cases[0].case.own_file().filter(|_| cases.len() == 1);
        let file = own.map(|own| OwnModel { inputs: own.inputs.clone(), outputs: own.outputs.clone(), bytes: vec![] });
        let request =
            Request { second_opinion, fresh, seconds, memory, traced, heap: self.heap, file, ..Request::of(cases) };
        let watch = Watch {
            patience: if large.is_some() && self.cutoff.is_none() { LARGE_PATIENCE } else { 1 },
            ..self.limits.watch(self.cutoff.unwrap_or(time), cap.max(memory.map_or(0, |own| shared + 2 * own)))
        };
        let frame = process.exchange(&protocol::frame(&request, own.map_or(&[], |own| &own.bytes)), &watch);
        let garbage = |error: anyhow::Error| Trouble::Garbage(format!("{error:#}"));
        let trouble = match frame.and_then(|frame| Reply::from_frame(&frame, request.cases.len()).map_err(garbage)) {
            Ok(mut reply) => {
                process.served += request.cases.len();
                // A worker that outlives a crash or a hang has replaced its child.
                process.is_used =
                    !matches!(reply.outcomes().last(), Some(Outcome::Crashed { .. } | Outcome::Hung { .. }));
                let crash = self.spec.on_cuda().then(|| sticky_error(&mut reply)).flatten();
                if process.served > LIFETIME || crash.is_some() {
                    self.workers.remove(&environment);
                }
                return Ok(crash.map_or(reply, Reply::Whole));
            }
            Err(trouble) => trouble,
        };
        let (log, has_room) = (process.log(), watch.memory >= shared + SMALL_CASE_MEMORY);
        let small_and_valid = large.is_none() && request.cases.iter().all(|item| item.case.plan().is_ok());
        self.workers.remove(&environment);
        match trouble {
            // Only a fresh worker shows that the memory is this case's.
            Trouble::OverMemory if small_and_valid && has_room && !fresh => {
                self.request(environment, request.cases, None)
            }
            Trouble::OverMemory if small_and_valid && has_room => {
                let log = format!("a small case passed the memory cap of {}", cost::show_bytes(watch.memory));
                Ok(Reply::Whole(Outcome::Crashed { how: OUT_OF_MEMORY.into(), log, site: None }))
            }
            trouble => outcome_of(trouble, &log, &watch).map(Reply::Whole),
        }
    }

    /// How long to wait for a request of `cases`, and how long a worker that renews gives its child for each.
    fn time_limits(&self, cases: &[Item<&Case>], large: Option<Duration>) -> (Duration, Option<Duration>) {
        let (count, of_layer) = (cases.len() as u32, cost::allowance(cases[0].case, self.description.renews));
        let extra = large.unwrap_or(TIME_PER_CASE * (count - 1) + of_layer);
        let time = (self.limits.time + extra).saturating_mul(self.description.slowness.unwrap_or(1));
        // Giving up a child that hangs costs far less than loading the runtime again.
        match self.description.renews && large.is_none() {
            true => (time.saturating_mul(count).saturating_add(RENEWAL), Some(time)),
            false => (time, None),
        }
    }
}

/// The one of `workers` that has `environment`. It is started if it is not running.
fn worker<'a>(
    workers: &'a mut HashMap<Environment, Process>,
    loading: &Loading,
    limits: &Limits,
    environment: &Environment,
) -> Result<&'a mut Process> {
    Ok(match workers.entry(environment.clone()) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(launch(loading, limits, environment)?.0),
    })
}

fn launch(loading: &Loading, limits: &Limits, environment: &Environment) -> Result<(Process, Description)> {
    let mut command = Command::new(&limits.program);
    command.arg("worker").arg(loading.spec.to_string()).envs(crate::worker::ENVIRONMENT);
    command.envs(environment.iter().copied()).envs(loading.variables.clone());
    let mut process = Process::start(command).with_context(|| format!("cannot start {}", limits.program.display()))?;
    let watch = limits.watch(START_TIME, u64::MAX);
    let why = match process.exchange(&[], &watch) {
        Ok(frame) => {
            let greeting: Greeting = protocol::parse(&frame).context("the worker's greeting is not this version's")?.0;
            process.loaded = process.resident();
            return Ok((process, greeting.description()?));
        }
        Err(Trouble::Cancelled | Trouble::Overdue) => bail!("interrupted"),
        Err(Trouble::Starved) => "ran the machine out of memory".into(),
        Err(Trouble::Died(how)) => format!("ended with {how}"),
        Err(Trouble::Garbage(why)) => format!("sent something that is no frame ({why})"),
        Err(Trouble::TimedOut(_) | Trouble::OverMemory) => format!("said nothing for {} s", START_TIME.as_secs()),
    };
    bail!("its worker {why} while loading. {}", abridge(&last_lines(&process.log()), 500))
}

fn last_lines(log: &str) -> String {
    let lines: Vec<&str> = log.lines().collect();
    lines[lines.len().saturating_sub(20)..].join("\n")
}

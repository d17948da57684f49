//! The backends of a run, each with a pool of supervisors that threads take turns with.

use crate::judge::{Class, Judgement, Subject, Tolerance, Verdict};
use crate::lock;
use anyhow::{Context, Result, ensure};
use convict_backends::protocol::Description;
use convict_backends::{Limits, Spec, Supervisor};
use convict_core::oracle::Rule;
use convict_core::{Answer, Case, Outcome};
use std::sync::Mutex;

/// The fresh workers in which a case gets to fail after one whose error was swallowed. Whether the damage shows depends
/// on where the heap lies, in as few as half of them.
const AFTER_AN_ERROR: usize = 12;

pub struct Backend {
    pub spec: Spec,
    pub description: Description,
    /// The first is never lent, only forked.
    idle: Mutex<Vec<Supervisor>>,
    /// The rules whose breach has hung a worker. A patient lease cuts later such nodes short, as hits of that finding.
    hanging: Mutex<Vec<Rule>>,
}

/// What one backend did with one case, and the verdict.
pub struct Checked {
    pub outcome: Outcome,
    pub judgement: Judgement,
    /// How the case failed in a used worker before a fresh one gave this outcome.
    pub haunted: Option<Class>,
}

impl Checked {
    /// The answer that the judgement is about.
    pub fn answer(&self) -> Option<&Answer> {
        match &self.outcome {
            Outcome::Answered(answers) => answers.get(self.judgement.answer),
            _ => None,
        }
    }
}

impl Backend {
    /// The error says why it is unavailable.
    pub fn start(spec: &Spec, limits: &Limits) -> Result<Self> {
        let started = Supervisor::start(spec, limits)?;
        Ok(Self {
            spec: spec.clone(),
            description: started.description.clone(),
            idle: vec![started.fork(), started].into(),
            hanging: Mutex::default(),
        })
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

    pub fn version(&self) -> &str {
        &self.description.version
    }

    pub fn judge(&self, subject: &Subject, outcome: &Outcome) -> Judgement {
        subject.judge(outcome, if self.description.transforms { Tolerance::Transforms } else { Tolerance::Derived })
    }

    pub fn lease(&self) -> Lease<'_> {
        let mut idle = lock(&self.idle);
        let supervisor = if idle.len() > 1 { idle.pop() } else { Some(idle[0].fork()) };
        Lease { backend: self, supervisor, suspect: vec![], patient: false }
    }
}

/// The sole use of one of a backend's supervisors.
pub struct Lease<'a> {
    pub backend: &'a Backend,
    supervisor: Option<Supervisor>,
    /// After a wrong shape, keep the worker until the lease ends. A restart costs as much as a hundred cases, and
    /// triage reruns whatever it cannot explain in a fresh worker anyway.
    pub patient: bool,
    /// A case for each worker that is to be replaced then.
    suspect: Vec<Case>,
}

impl Lease<'_> {
    pub fn supervisor(&mut self) -> &mut Supervisor {
        self.supervisor.as_mut().expect("present until the lease is dropped")
    }

    /// Runs one case alone and judges it. A crash or a hang counts against the case only in a fresh worker.
    pub fn check(&mut self, subject: &Subject) -> Result<Checked> {
        let used = self.supervisor().is_used(&subject.case);
        let first = self.check_once(subject)?;
        if !used || !matches!(first.judgement.verdict, Verdict::Crashes | Verdict::Hangs) {
            return Ok(first);
        }
        let second = self.check_once(subject)?;
        let haunted = first.judgement.class.filter(|class| second.judgement.class.as_ref() != Some(class));
        Ok(Checked { haunted, ..second })
    }

    /// Runs `subject` in a fresh worker, after the cases `earlier` and whatever they did to it.
    pub fn check_after(&mut self, earlier: &[&Case], subject: &Subject) -> Result<Checked> {
        let mut tries = 0;
        loop {
            self.supervisor().replace_worker(&subject.case);
            let mut swallowed = false;
            for &case in earlier {
                let outcome = self.supervisor().run(case)?;
                swallowed = earlier.len() == 1 && self.backend.judge(&Subject::new(case.clone()), &outcome).blank;
            }
            let checked = self.check_within(subject, 1)?;
            if !earlier.is_empty() {
                self.supervisor().replace_worker(&subject.case);
            }
            tries += 1;
            if checked.judgement.class.is_some() || !swallowed || tries == AFTER_AN_ERROR {
                return Ok(checked);
            }
        }
    }

    /// Like [`Self::check`], but whatever happens counts.
    pub fn check_once(&mut self, subject: &Subject) -> Result<Checked> {
        let expected =
            self.patient && subject.oracle.as_ref().is_err_and(|rule| lock(&self.backend.hanging).contains(rule));
        self.check_within(subject, if expected { 50 } else { 1 })
    }

    /// Runs `subject` with the time limit divided by `hurry`.
    fn check_within(&mut self, subject: &Subject, hurry: u32) -> Result<Checked> {
        let supervisor = self.supervisor();
        let limit = supervisor.limits.time;
        supervisor.limits.time = limit / hurry;
        let outcome = supervisor.run(&subject.case);
        supervisor.limits.time = limit;
        let outcome = outcome?;
        let judgement = self.backend.judge(subject, &outcome);
        if let (Some(Class::Hang(Some(rule))), 1) = (&judgement.class, hurry) {
            lock(&self.backend.hanging).push(*rule);
        }
        self.note(subject, &judgement);
        Ok(Checked { outcome, judgement, haunted: None })
    }

    /// Gives up the worker that ran `subject`, if the result says that it may be damaged.
    pub fn note(&mut self, subject: &Subject, judgement: &Judgement) {
        // An overflow can leave a runtime in a state in which it refuses the cases after it.
        let at_once = judgement.blank || judgement.class.is_some() && subject.is_large();
        if at_once || judgement.spoils_worker && !self.patient {
            self.supervisor().replace_worker(&subject.case);
        } else if judgement.spoils_worker && self.suspect.iter().all(|case| case.isa != subject.case.isa) {
            self.suspect.push(subject.case.clone());
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        std::mem::take(&mut self.suspect).iter().for_each(|case| self.supervisor().replace_worker(case));
        lock(&self.backend.idle).extend(self.supervisor.take());
    }
}

/// What workers may use in all by default: most of what is free, under the control group's limit if there is one.
pub fn free_memory() -> u64 {
    let number = |path: &str, after: &str| -> Option<u64> {
        std::fs::read_to_string(path).ok()?.split_once(after)?.1.split_whitespace().next()?.parse().ok()
    };
    let available = number("/proc/meminfo", "MemAvailable:").map_or(4 << 30, |kibibytes| kibibytes << 10);
    let limit =
        number("/sys/fs/cgroup/memory.max", "").or_else(|| number("/sys/fs/cgroup/memory/memory.limit_in_bytes", ""));
    available.min(limit.unwrap_or(u64::MAX)) / 10 * 7
}

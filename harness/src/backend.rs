//! The backends of a run, each with a pool of supervisors that threads take turns with.

use crate::judge::{Class, Judgement, Subject, Tolerance, Verdict};
use crate::lock;
use anyhow::{Context, Result, ensure};
use convict_backends::protocol::Description;
use convict_backends::{Limits, Spec, Supervisor};
use convict_core::{Answer, Case, Outcome};
use std::sync::Mutex;

pub struct Backend {
    pub spec: Spec,
    pub description: Description,
    /// The first is never lent, only forked.
    idle: Mutex<Vec<Supervisor>>,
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
        Lease { backend: self, supervisor }
    }
}

/// The sole use of one of a backend's supervisors.
pub struct Lease<'a> {
    pub backend: &'a Backend,
    supervisor: Option<Supervisor>,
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
        self.supervisor().distrust(&subject.case);
        for &case in earlier {
            self.supervisor().run(case)?;
        }
        let checked = self.check_once(subject)?;
        if !earlier.is_empty() {
            self.supervisor().distrust(&subject.case);
        }
        Ok(checked)
    }

    fn check_once(&mut self, subject: &Subject) -> Result<Checked> {
        let outcome = self.supervisor().run(&subject.case)?;
        let judgement = self.backend.judge(subject, &outcome);
        // An overflow can leave a runtime in a state in which it refuses the cases after it.
        if judgement.spoils_worker || judgement.class.is_some() && subject.is_large() {
            self.supervisor().distrust(&subject.case);
        }
        Ok(Checked { outcome, judgement, haunted: None })
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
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

//! What an executor sends its cases to: worker processes, or a fake in the tests.

use super::{Backend, RunSettings, TimeLimit};
use anyhow::Result;
use convict_backends::protocol::Reply;
use convict_backends::{Ran, Spec, Supervisor};
use convict_core::onnx::proto::Tensor;
use convict_core::{Case, Outcome};
use std::time::Duration;

/// A short limit is this part of the full one, so that the hundred runs of a hang's shrink cost five full limits.
const SHORT_SHARE: u32 = 20;
/// OpenVINO, the slowest native runtime, takes about 30 ms for a small case.
const SHORTEST: Duration = Duration::from_millis(50);

pub trait Workers: Send {
    /// Runs one case, or several small ones in one request.
    fn send(&mut self, cases: &[&Case], time: TimeLimit) -> Result<Reply>;

    /// As [`Supervisor::run_model`].
    fn run_model(&mut self, _model: &[u8], _inputs: Option<&[Tensor]>, _more: Duration) -> Result<Ran> {
        Ok(Err(Outcome::Unsupported("it loads no ONNX model".into())))
    }

    /// Takes over what `settings` ask of a worker, from now on.
    fn follow(&mut self, _settings: RunSettings) {}

    /// How long the last request waited for a worker to start, if it did.
    fn take_start_time(&mut self) -> Option<Duration> {
        None
    }

    /// Whether it would run each of `cases`. Only a backend that `is_selective` is asked.
    fn takes(&mut self, cases: &[&Case]) -> Result<Vec<bool>>;
    /// Whether the worker that would run `case` has run anything before.
    fn is_used(&self, case: &Case) -> bool;

    /// Makes sure that `case` next gets a fresh worker.
    fn replace(&mut self, case: &Case);

    /// Workers of the same backend, for another thread.
    fn fork(&self) -> Box<dyn Workers>;

    /// Another backend under the same limits, if it is available.
    fn start_other(&self, spec: &Spec) -> Option<Backend>;
}

impl Workers for Supervisor {
    fn send(&mut self, cases: &[&Case], time: TimeLimit) -> Result<Reply> {
        let full = self.limits.time;
        self.limits.time = match time {
            TimeLimit::Full | TimeLimit::Exactly(_) => full,
            TimeLimit::Short => (full / SHORT_SHARE).max(SHORTEST).min(full),
            TimeLimit::Least => (full / SHORT_SHARE / 10).max(SHORTEST).min(full),
        };
        self.cutoff = if let TimeLimit::Exactly(limit) = time { Some(limit) } else { None };
        let reply = self.run(cases);
        (self.limits.time, self.cutoff) = (full, None);
        reply
    }

    fn run_model(&mut self, model: &[u8], inputs: Option<&[Tensor]>, more: Duration) -> Result<Ran> {
        Supervisor::run_model(self, model, inputs, more)
    }

    fn follow(&mut self, settings: RunSettings) {
        (self.traces, self.heap) = (settings.traced, settings.heap);
    }

    fn take_start_time(&mut self) -> Option<Duration> {
        self.start_time.take()
    }

    fn takes(&mut self, cases: &[&Case]) -> Result<Vec<bool>> {
        Supervisor::takes(self, cases)
    }

    fn is_used(&self, case: &Case) -> bool {
        Supervisor::is_used(self, case)
    }

    fn replace(&mut self, case: &Case) {
        self.replace_worker(case);
    }

    fn fork(&self) -> Box<dyn Workers> {
        Box::new(Supervisor::fork(self))
    }

    fn start_other(&self, spec: &Spec) -> Option<Backend> {
        Backend::start(spec, &self.limits).ok()
    }
}

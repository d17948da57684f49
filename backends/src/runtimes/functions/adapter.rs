//! Sends each call, with its tensors in their layouts, to functions.py.

use super::invocation::{self, Invocation};
use crate::adapter::{Adapter, Failure, Job};
use crate::protocol::Description;
use crate::runtimes::gpu;
use crate::runtimes::python::{Answered, Interpreter};
use crate::runtimes::torch::{layout::Layout, mapping::renumber};
use crate::setup;
use crate::spec::Spec;
use anyhow::{Context, Result, bail, ensure};
use convict_core::{Answer, Case, join};
use serde_json::json;
use std::collections::HashMap;
use std::process::Command;

pub const SOURCE: &str = include_str!("functions.py");
/// How many times the usual time limits Triton's interpreter gets.
const INTERPRETED: u32 = 6;

struct Functions {
    python: Interpreter,
    defined: Vec<String>,
    /// Whether a function gives the gradients of these operands.
    is_differentiable: HashMap<(String, Vec<usize>), bool>,
}

pub fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let (file, only) = (super::file(spec)?, super::only(spec)?);
    ensure!(file.is_file(), "{} does not exist", file.display());
    if spec.on_cuda() {
        gpu::present()?;
    }
    let device = if spec.on_cuda() { "cuda" } else { "cpu" };
    let source = format!("{SOURCE}\nstart({}, {}, {})\n", json!(file), json!(device), json!(only));
    let mut command = Command::new(setup::python());
    // The working folder may hold another version of the file's own modules.
    command.env("PYTHONSAFEPATH", "1");
    let (mut python, mut defined) = (Interpreter::start_with(spec, command, &source, "convict-kernel")?, Vec::new());
    for name in invocation::names() {
        match python.ask(json!({ "name": name }), &[]) {
            Ok((Answered { is_slow, .. }, _)) => {
                python.description.slowness = is_slow.then_some(INTERPRETED);
                defined.push(name);
            }
            Err(Failure::Unsupported(_)) => {}
            Err(Failure::Refused(why) | Failure::Unchecked(why)) => bail!("{} does not load: {why}", file.display()),
            Err(_) => bail!("{} crashes while it loads", file.display()),
        }
    }
    let wanted = if only.is_empty() { join(invocation::names(), ", ") } else { join(only.values(), "") };
    ensure!(!defined.is_empty(), "{} defines none of {wanted}", file.display());
    Ok(Box::new(Functions { python, defined, is_differentiable: HashMap::new() }))
}

impl Functions {
    /// Without `has_data`, the function is stopped as soon as it is past its own checks.
    fn send(&mut self, job: &Job, has_data: bool) -> Result<(Answered, Vec<u8>), Failure> {
        let (case, call) = (&job.case, Invocation::of(&job.case).map_err(Failure::Unsupported)?);
        let (mut tensors, mut blob) = (Vec::new(), Vec::new());
        for (slot, own) in case.tensors().iter().enumerate() {
            let (layout, start) = (Layout::of(case, slot), blob.len());
            if has_data {
                blob.extend_from_slice(&layout.build(job, slot)?);
            }
            let (strides, bytes) = (layout.strides(&own.shape), blob.len() - start);
            tensors.push(json!({ "dtype": own.dtype, "shape": own.shape, "strides": strides, "bytes": bytes }));
        }
        let outputs = Vec::from_iter(case.outputs().into_iter().map(|(_, dtype)| dtype));
        let is_layer = case.plan().is_ok_and(|plan| plan.is_layer() || plan.is_large());
        self.python.ask(json!({ "call": call, "tensors": tensors, "outputs": outputs, "is_layer": is_layer }), &blob)
    }
}

impl Adapter for Functions {
    fn describe(&self) -> Description {
        Description { is_selective: true, takes_calls: true, ..self.python.describe() }
    }

    fn renew(&mut self) {
        self.python.renew();
    }

    fn limit(&mut self, seconds: Option<f64>, bytes: Option<u64>) {
        self.python.limit(seconds, bytes);
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        match Invocation::of(case) {
            Ok(call) if self.defined.contains(&call.name) => self.python.declines(case),
            Ok(call) => Some(format!("the file has no {}", call.name)),
            Err(why) => Some(why),
        }
    }

    fn would_decline(&mut self, case: &Case) -> bool {
        let (job, Ok(call)) = (Job::new(case.clone(), None), Invocation::of(case)) else { return true };
        if matches!(self.send(&job, false), Err(Failure::Unsupported(_))) {
            return true;
        }
        let key = (call.name, call.gradients);
        if !key.1.is_empty() && !self.is_differentiable.contains_key(&key) {
            match self.send(&job, true) {
                Err(Failure::Unsupported(why)) if !why.contains("not differentiable") => return true,
                sent => self.is_differentiable.insert(key.clone(), !matches!(sent, Err(Failure::Unsupported(_)))),
            };
        }
        self.is_differentiable.get(&key) == Some(&false)
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        if let Some(earlier) = jobs[0].earlier().filter(|earlier| self.declines(&earlier.case).is_none()) {
            self.send(&earlier, true)?;
        }
        let (answered, blob) = self.send(&jobs[0], true)?;
        let mut answers = answered.answers(jobs, &blob).context("its outputs do not fit the call")?;
        answers[0][0].overwrote_input = !answered.overwritten.is_empty();
        renumber(&mut answers[0][0], &jobs[0].case);
        Ok(answers)
    }
}

//! Calls a user's kernel, in each of its builds.

use super::COVERAGE;
use super::build::{Build, CHECKED, LINES, TRACED};
use super::layout::Placed;
use super::library::Library;
use super::problem::{Gradients, Problem};
use super::task::Task;
use crate::adapter::{Adapter, Failure, Job, POISON, byte_ranges};
use crate::protocol::Description;
use crate::runtimes::gpu::Memory;
use crate::runtimes::shim::Control;
use crate::spec::Spec;
use crate::{sanitizer, setup};
use anyhow::{Context, Result};
use convict_core::{Answer, Case};
use libloading::os::unix::{RTLD_LAZY, RTLD_NOW};

/// The checks take some 100 ns for each term, so a case with more, or with a larger output, goes without them.
const CHECKED_WORK: i64 = 1 << 21;
const CHECKED_OUTPUTS: i64 = 1 << 17;
/// Bytes of this are a NaN in every float type, which survives a product with 0.
const OTHER_POISON: u8 = 0xff;

struct Kernel {
    plain: Library,
    /// With SanitizerCoverage.
    traced: Option<Library>,
    /// With the host shim's checks.
    checked: Option<Library>,
    gpu: Option<Memory>,
    description: Description,
}

pub fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let gpu = spec.on_cuda().then(Memory::new).transpose()?;
    let path = Build::of(spec)?.library()?;
    let plain = Library::load(&path, RTLD_NOW)?;
    // They are less optimised, so they may still name functions that are never called.
    let copy = |extension: &str| {
        let path = Some(path.with_added_extension(extension)).filter(|own| own.is_file());
        path.map(|own| Library::load(&own, RTLD_LAZY).with_context(|| format!("in its {extension} copy"))).transpose()
    };
    let traced = if spec.option(COVERAGE.key).is_none() { copy(TRACED)? } else { None };
    let lines = traced.as_ref().and_then(|_| std::fs::read(path.with_added_extension(LINES)).ok());
    let description = Description {
        version: setup::fingerprint(std::fs::read(&path)?)[..8].into(),
        device: gpu.as_ref().map(|gpu| gpu.context.name()).transpose()?,
        processor: gpu.is_some().then(|| "gpu".into()),
        is_selective: true,
        has_slow_grids: plain.has_shim(),
        takes_calls: plain.has_backward(),
        lines: lines.and_then(|list| serde_json::from_slice(&list).ok()).unwrap_or_default(),
        ..Description::default()
    };
    Ok(Box::new(Kernel { plain, traced, checked: copy(CHECKED)?, gpu, description }))
}

impl Kernel {
    /// A fault of the device ends the process. A read of memory that was never written counts only if an output
    /// depends on it.
    fn check(&self, task: &Task) -> Result<(), Failure> {
        let is_small = task.plan.work() <= CHECKED_WORK && task.outputs()[0].0 <= CHECKED_OUTPUTS;
        let Some(checked) = self.checked.as_ref().filter(|_| is_small && task.job.probes.is_none()) else {
            return Ok(());
        };
        let first = checked.on_cpu(task, POISON, false)?;
        let Some((line, log)) = first.unwritten_read else { return Ok(()) };
        let second = checked.on_cpu(task, OTHER_POISON, false)?.answers;
        let poison = task.job.case.dtype.read(&[POISON; 8], 0);
        let differs = |(&a, b): (&f64, &f64)| a.to_bits() != b.to_bits() && a != poison;
        if first.answers.iter().zip(&second).flat_map(|(a, b)| a.values.iter().zip(&b.values)).any(differs) {
            return Err(Failure::Crashed { how: "a read of unwritten memory".into(), log, site: Some(line) });
        }
        Ok(())
    }

    fn on_cpu(&self, task: &Task) -> Result<Vec<Answer>, Failure> {
        let run = self.plain.on_cpu(task, POISON, true)?;
        // Where blocks that were skipped may have had a part in the probes, only a whole run can accuse.
        let is_in_doubt =
            run.control.has_skipped != 0 && run.control.may_be_partial != 0 && !task.job.is_right(&run.answers[..1]);
        Ok(if is_in_doubt { self.plain.on_cpu(task, POISON, false)?.answers } else { run.answers })
    }

    fn on_gpu(&self, gpu: &mut Memory, task: &Task) -> Result<Vec<Answer>, Failure> {
        let (sizes, tensors) = (task.outputs(), task.tensors());
        let is_plain = tensors.iter().all(Placed::is_plain) && task.job.case.backward.is_none();
        let inputs = match is_plain {
            true => (0..tensors.len()).map(|slot| gpu.input(task.job, slot)).collect::<Result<Vec<_>>>()?,
            false => {
                task.inputs()?.into_iter().map(|own| gpu.upload(own.len(), vec![(0, own)])).collect::<Result<_>>()?
            }
        };
        let allocate =
            |&(count, width): &(i64, usize)| gpu.allocate(count as usize * width, &byte_ranges(count, width, None));
        let outputs = sizes.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        // The kernel may use streams of its own.
        let wait = || gpu.context.synchronize().map_err(anyhow::Error::from);
        wait()?;
        self.plain.call(&task.call(&inputs, &outputs), Control::PLAIN)?;
        wait()?;
        let download = |(&address, (count, width))| {
            gpu.download(address, count as usize * width, &byte_ranges(count, width, None))
        };
        Ok(task.answers(&outputs.iter().zip(sizes).map(download).collect::<Result<Vec<_>>>()?, false))
    }
}

impl Adapter for Kernel {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        match Problem::of(case) {
            Ok(problem) => {
                (!self.plain.accepts(problem, Gradients::of(case))).then(|| "convict_accepts declines it".into())
            }
            Err(why) => Some(why.into()),
        }
    }

    fn trace(&mut self, job: &Job) {
        if let Some((traced, Ok(task))) = self.traced.as_ref().map(|traced| (traced, traced.task(job))) {
            traced.accepts(task.problem, Gradients::of(&job.case));
            let _ = traced.on_cpu(&task, POISON, false);
        }
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let task = &self.plain.task(&jobs[0])?;
        if let Some(mut gpu) = self.gpu.take() {
            let answers = self.on_gpu(&mut gpu, task);
            self.gpu.insert(gpu).release()?;
            return Ok(vec![answers?]);
        }
        // Whichever build can name a line goes first.
        let sanitised = sanitizer::has_asan().then(|| self.on_cpu(task)).transpose()?;
        self.check(task)?;
        Ok(vec![sanitised.map_or_else(|| self.on_cpu(task), Ok)?])
    }
}

//! Calls a user's kernel.

use super::COVERAGE;
use super::build::{Build, LINES, TRACED};
use super::problem::{Call, Problem, VERSION};
use crate::adapter::{Adapter, Buffer, Failure, Job, Output, POISON, byte_ranges, fingerprint, poisoning};
use crate::protocol::Description;
use crate::runtimes::gpu::Memory;
use crate::runtimes::shim::{Control, Probe};
use crate::setup;
use crate::spec::Spec;
use anyhow::{Context, Result, ensure};
use convict_core::oracle::{Oracle, Plan};
use convict_core::{Answer, Case};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::ffi::{CStr, c_int};
use std::path::Path;

type Entry = unsafe extern "C" fn(&Call) -> c_int;

struct Kernel {
    accepts: Entry,
    run: Entry,
    /// That of the host shim, if the kernel was built with it.
    control: Option<*mut Control>,
    gpu: Option<Memory>,
    description: Description,
    /// The same kernel with SanitizerCoverage.
    traced: Option<Box<Self>>,
}

pub fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let gpu = spec.on_cuda().then(Memory::new).transpose()?;
    let path = Build::of(spec)?.library()?;
    let copy = Some(path.with_added_extension(TRACED)).filter(|_| spec.option(COVERAGE.key).is_none());
    let traced = copy.and_then(|copy| Kernel::load(&copy).ok()).map(Box::new);
    let lines = traced.as_ref().and_then(|_| std::fs::read(path.with_added_extension(LINES)).ok());
    let description = Description {
        version: setup::fingerprint(std::fs::read(&path)?)[..8].into(),
        device: gpu.as_ref().map(|gpu| gpu.context.name()).transpose()?,
        processor: gpu.is_some().then(|| "gpu".into()),
        is_selective: true,
        lines: lines.and_then(|list| serde_json::from_slice(&list).ok()).unwrap_or_default(),
        ..Description::default()
    };
    Ok(Box::new(Kernel { gpu, description, traced, ..Kernel::load(&path)? }))
}

/// What a kernel is run on.
struct Task<'a> {
    job: &'a Job,
    plan: Plan,
    problem: Problem,
}

impl<'a> Task<'a> {
    fn of(job: &'a Job) -> Option<Self> {
        Some(Self { job, plan: job.case.plan().ok()?, problem: Problem::of(&job.case).ok()? })
    }

    /// The bytes in an element of y, and of the indices if there are any.
    fn widths(&self) -> Vec<usize> {
        [self.job.case.dtype.bytes()].into_iter().chain(self.job.case.node.indices.then_some(8)).collect()
    }

    fn call(&self, inputs: &[u64], outputs: &[u64]) -> Call {
        let mut addresses = [0; 5];
        addresses[..inputs.len()].copy_from_slice(inputs);
        addresses[3..3 + outputs.len()].copy_from_slice(outputs);
        Call(self.problem, addresses)
    }

    fn answer(&self, outputs: &[Buffer], only_probes: bool) -> Answer {
        let output = |nth: usize| outputs.get(nth).map(|bytes| Output { shape: &self.plan.shape, bytes });
        let y = Output { shape: &self.plan.shape, bytes: &outputs[0] };
        if only_probes {
            self.job.answer_at(y, output(1), self.job.probes.clone())
        } else {
            self.job.answer(y, output(1))
        }
    }

    fn is_right(&self, answer: &Answer) -> bool {
        let Ok(oracle) = Oracle::new(&self.job.case) else { return false };
        (0..answer.values.len()).all(|nth| {
            let (position, index) = (answer.position(nth), answer.indices.get(nth));
            oracle.at(position).allows(answer.values[nth])
                && index.is_none_or(|&index| oracle.allows_index(position, index))
        })
    }
}

impl Kernel {
    fn load(path: &Path) -> Result<Self> {
        // SAFETY: running a kernel's initialisers is what a worker is for. The signatures are those in convict.h and in
        // launch.h, and the library is never unloaded.
        unsafe {
            let library =
                Box::leak(Box::new(Library::open(Some(path), RTLD_NOW | RTLD_LOCAL).context("it does not load")?));
            let lacks = |name: &str| format!("it has no `{name}`; include convict.h, and define its two functions");
            let version =
                **library.get::<*const c_int>(b"convict_version").ok().with_context(|| lacks("convict_version"))?;
            ensure!(
                (1..=VERSION).contains(&version),
                "it has version {version} of convict.h, and this convict knows up to {VERSION}"
            );
            let entry = |name: &str| {
                library.get::<Entry>(name.as_bytes()).map(|entry| *entry).ok().with_context(|| lacks(name))
            };
            let control =
                library.get::<unsafe extern "C" fn() -> *mut Control>(b"convict_control").ok().map(|get| get());
            let (accepts, run) = (entry("convict_accepts")?, entry("convict_run")?);
            Ok(Self { accepts, run, control, gpu: None, description: Description::default(), traced: None })
        }
    }

    /// Runs the kernel, and returns what the shim made of `control`.
    fn call(&self, call: &Call, control: Control) -> Result<Control, Failure> {
        // SAFETY: the call's buffers have the sizes that it states. The shim's control and its reasons are static.
        unsafe {
            self.control.iter().for_each(|own| own.write(control));
            let (code, control) = ((self.run)(call), self.control.map_or(control, |own| own.read()));
            let reason = (!control.reason.is_null()).then(|| CStr::from_ptr(control.reason).to_string_lossy());
            match reason {
                _ if code == 0 && control.pending_error == 0 => Ok(control),
                Some(reason) => Err(Failure::Refused(reason.into())),
                None => Err(Failure::Refused(format!("convict_run returned {code}"))),
            }
        }
    }

    fn on_cpu(&self, task: &Task, in_reverse: bool, may_skip: bool) -> Result<(Answer, Control), Failure> {
        let Task { job, plan, .. } = task;
        let output = |width: usize| {
            let mut buffer = Buffer::zeroed(plan.outputs() as usize * width)?;
            byte_ranges(plan.outputs(), width, job.probes.as_deref())
                .into_iter()
                .for_each(|range| buffer[range].fill(POISON));
            if !may_skip {
                buffer.use_huge_pages();
            }
            Ok(buffer)
        };
        let inputs = job.case.tensors().len();
        let buffers = (0..inputs).map(|slot| job.input(slot)).chain(task.widths().into_iter().map(output));
        let mut buffers = buffers.map(|buffer| Ok(buffer?.with_poison_around())).collect::<Result<Vec<_>>>()?;
        let addresses: Vec<u64> = buffers.iter_mut().map(|buffer| buffer.as_mut_ptr() as u64).collect();
        let width = job.case.dtype.bytes();
        let probe = |&at: &i64| Probe {
            address: &buffers[inputs][at as usize * width],
            place: at as f64 / plan.outputs() as f64,
        };
        let probes: Vec<Probe> = job.probes.iter().flatten().filter(|_| may_skip).map(probe).collect();
        let control = Control {
            in_reverse: in_reverse.into(),
            probes: probes.as_ptr(),
            probe_count: probes.len() as i64,
            element_size: width as i64,
            ..Control::default()
        };
        let prints = || Vec::from_iter(buffers[..inputs].iter().map(|buffer| fingerprint(job, buffer)));
        let before = prints();
        let control = poisoning(job.probes.is_none(), || {
            self.call(&task.call(&addresses[..inputs], &addresses[inputs..]), control)
        })?;
        let overwrote_input = prints() != before;
        if buffers.iter_mut().any(Buffer::is_overrun) {
            let log = "the option sanitize=on names the line".into();
            return Err(Failure::Crashed { how: "a write outside its buffers".into(), log, site: None });
        }
        Ok((Answer { overwrote_input, ..task.answer(&buffers[inputs..], control.has_skipped != 0) }, control))
    }

    fn on_gpu(&self, gpu: &mut Memory, task: &Task) -> Result<Answer, Failure> {
        let (count, widths) = (task.plan.outputs(), task.widths());
        let inputs =
            (0..task.job.case.tensors().len()).map(|slot| gpu.input(task.job, slot)).collect::<Result<Vec<_>>>()?;
        let allocate = |&width: &usize| gpu.allocate(count as usize * width, &byte_ranges(count, width, None));
        let outputs = widths.iter().map(allocate).collect::<Result<Vec<_>>>()?;
        // The kernel may use streams of its own.
        let wait = || gpu.context.synchronize().map_err(anyhow::Error::from);
        wait()?;
        self.call(&task.call(&inputs, &outputs), Control::default())?;
        wait()?;
        let download =
            |(&address, width)| gpu.download(address, count as usize * width, &byte_ranges(count, width, None));
        Ok(task.answer(&outputs.iter().zip(widths).map(download).collect::<Result<Vec<_>>>()?, false))
    }
}

impl Adapter for Kernel {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        // SAFETY: the header says that the buffers are null here.
        let is_accepted = |problem| unsafe { (self.accepts)(&Call(problem, [0; 5])) } != 0;
        match Problem::of(case).map(is_accepted) {
            Ok(is_accepted) => (!is_accepted).then(|| "convict_accepts declines it".into()),
            Err(why) => Some(why.into()),
        }
    }

    fn trace(&mut self, job: &Job) {
        if let (Some(traced), Some(task)) = (&mut self.traced, Task::of(job)) {
            traced.declines(&job.case);
            let _ = traced.on_cpu(&task, false, false);
        }
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let (job, task) = (&jobs[0], &Task::of(&jobs[0]).context("it was declined")?);
        if let Some(mut gpu) = self.gpu.take() {
            let answer = self.on_gpu(&mut gpu, task);
            self.gpu.insert(gpu).release()?;
            return Ok(vec![vec![answer?]]);
        }
        let (answer, control) = self.on_cpu(task, false, self.control.is_some())?;
        Ok(vec![match () {
            // Blocks that were skipped may have had a part in the probes, so only a whole run can accuse.
            () if control.has_skipped != 0 && !task.is_right(&answer) => vec![self.on_cpu(task, false, false)?.0],
            // Of two threads with no barrier between them, either may come first.
            () if control.has_shared != 0 && job.probes.is_none() => {
                let named = |answer, name: &str| Answer { kernel: Some(name.into()), ..answer };
                vec![named(answer, "threads in order"), named(self.on_cpu(task, true, false)?.0, "threads in reverse")]
            }
            () => vec![answer],
        }])
    }
}

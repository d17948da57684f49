//! One build of a kernel, loaded, and a run of it on the CPU.

use super::layout::Layout;
use super::problem::{Call, Gradients, Problem, VERSION};
use super::task::Task;
use crate::adapter::{Buffer, Failure, Job, byte_ranges, fingerprint, poisoning};
use crate::runtimes::shim::{Control, Lent, Probe};
use anyhow::{Context, Result, ensure};
use convict_core::{Answer, join};
use libloading::os::unix::{self, RTLD_LOCAL};
use std::ffi::{CStr, c_char, c_int};
use std::path::Path;

type Entry = unsafe extern "C" fn(&Call) -> c_int;
type BackwardEntry = unsafe extern "C" fn(&Call, &Gradients) -> c_int;
type Lend = unsafe extern "C" fn(*const Lent, usize);
type TakeBack = unsafe extern "C" fn() -> *const c_char;

pub struct Library {
    accepts: Entry,
    run: Entry,
    /// The same two for a backward pass.
    backward: Option<(BackwardEntry, BackwardEntry)>,
    choose_layout: Option<unsafe extern "C" fn(&Call, &mut Layout)>,
    /// That of the host shim, if the kernel was built with it.
    control: Option<*mut Control>,
    /// Those of a checked build.
    checks: Option<(Lend, TakeBack)>,
}

pub struct Run {
    pub answers: Vec<Answer>,
    pub control: Control,
    /// The line of its first read of memory that nothing had written, and a description.
    pub unwritten_read: Option<(String, String)>,
}

/// The last line in this worker's log after `start`.
fn printed_since(start: i64) -> Option<String> {
    let log = std::fs::read(Some("/proc/self/fd/2").filter(|_| start >= 0)?).ok()?;
    Some(String::from_utf8_lossy(log.get(start as usize..)?).trim().lines().last()?.into())
}

impl Library {
    /// `binding` is `RTLD_NOW` or `RTLD_LAZY`.
    pub fn load(path: &Path, binding: c_int) -> Result<Self> {
        // SAFETY: running a kernel's initialisers is what a worker is for. The signatures are those in convict.h and in
        // launch.h, and the library is never unloaded.
        unsafe {
            let library = unix::Library::open(Some(path), binding | RTLD_LOCAL).context("it does not load")?;
            let library = Box::leak(Box::new(library));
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
            let checks =
                library.get::<Lend>(b"convict_lend").ok().zip(library.get::<TakeBack>(b"convict_take_back").ok());
            let [accepts, run] = ["convict_accepts_backward", "convict_run_backward"]
                .map(|name| library.get::<BackwardEntry>(name.as_bytes()).ok().map(|own| *own));
            ensure!(
                accepts.is_some() == run.is_some(),
                "it has only one of `convict_accepts_backward` and `convict_run_backward`"
            );
            Ok(Self {
                backward: accepts.zip(run),
                accepts: entry("convict_accepts")?,
                run: entry("convict_run")?,
                choose_layout: library.get(b"convict_choose_layout").ok().map(|own| *own),
                control: library.get::<unsafe extern "C" fn() -> *mut Control>(b"convict_shim").ok().map(|get| get()),
                checks: checks.map(|(lend, take_back)| (*lend, *take_back)),
            })
        }
    }

    pub fn has_shim(&self) -> bool {
        self.control.is_some()
    }

    pub fn has_backward(&self) -> bool {
        self.backward.is_some()
    }

    pub fn accepts(&self, problem: Problem, gradients: Option<Gradients>) -> bool {
        let call = &Call(problem, [0; 5]);
        // SAFETY: the header says that the buffers are null here.
        unsafe {
            match gradients {
                Some(own) => self.backward.is_some_and(|(accepts, _)| accepts(call, &own) != 0),
                None => (self.accepts)(call) != 0,
            }
        }
    }

    pub fn task<'a>(&self, job: &'a Job) -> Result<Task<'a>> {
        let (problem, mut layout) = (Problem::of(&job.case).map_err(anyhow::Error::msg)?, Layout::default());
        // SAFETY: as in `accepts`. The layout is plain numbers, which are checked next.
        self.choose_layout.iter().for_each(|choose| unsafe { choose(&Call(problem, [0; 5]), &mut layout) });
        layout.check(&job.case)?;
        Ok(Task { job, plan: job.case.plan().ok().context("it was declined")?, problem, layout })
    }

    /// Runs the kernel, and returns what the shim made of `control`.
    pub fn call(&self, (call, gradients): &(Call, Option<Gradients>), control: Control) -> Result<Control, Failure> {
        // SAFETY: the call's buffers have the sizes that it states. The shim's control and its reasons are static.
        unsafe {
            self.control.iter().for_each(|own| own.write(control));
            let start = libc::lseek(2, 0, libc::SEEK_END);
            let (name, code) = match gradients.zip(self.backward) {
                Some((own, (_, run))) => ("convict_run_backward", run(call, &own)),
                None => ("convict_run", (self.run)(call)),
            };
            let control = self.control.map_or(control, |own| own.read());
            let reason = (!control.reason.is_null()).then(|| CStr::from_ptr(control.reason).to_string_lossy());
            if code == 0 && control.pending_error == 0 {
                return Ok(control);
            }
            libc::fflush(std::ptr::null_mut());
            let reason = reason.map_or(format!("{name} returned {code}"), String::from);
            Err(Failure::Refused(join([reason].into_iter().chain(printed_since(start)), ": ")))
        }
    }

    /// Does `work` while a checked build takes these buffers for device memory.
    fn lending<T>(
        &self,
        task: &Task,
        [inputs, outputs]: [&mut [Buffer]; 2],
        work: impl FnOnce() -> T,
    ) -> (T, Option<String>) {
        let Some((lend, take_back)) = self.checks else { return (work(), None) };
        let lent = |is_output: i64| {
            move |(own, name): (&mut Buffer, &CStr)| Lent {
                name: name.as_ptr(),
                start: own.as_mut_ptr(),
                size: own.len(),
                is_output,
            }
        };
        let [input_names, output_names] = task.names();
        let all = Vec::from_iter(
            inputs.iter_mut().zip(input_names).map(lent(0)).chain(outputs.iter_mut().zip(output_names).map(lent(1))),
        );
        // SAFETY: the buffers outlive both calls, and the text is the shim's own until the next one.
        unsafe {
            lend(all.as_ptr(), all.len());
            let (result, read) = (work(), take_back());
            (result, (!read.is_null()).then(|| CStr::from_ptr(read).to_string_lossy().into()))
        }
    }

    /// New memory holds `poison`. If it `may_skip`, a large grid runs only the blocks behind the probes.
    pub fn on_cpu(&self, task: &Task, poison: u8, may_skip: bool) -> Result<Run, Failure> {
        let (job, count, probed) = (task.job, task.outputs()[0].0, task.probed());
        let may_skip = may_skip && self.has_shim();
        let output = |(count, width): (i64, usize)| {
            let mut buffer = Buffer::zeroed(count as usize * width)?.with_poison_around();
            byte_ranges(count, width, probed.as_deref()).into_iter().for_each(|range| buffer[range].fill(poison));
            if !may_skip {
                buffer.use_huge_pages();
            }
            Ok(buffer)
        };
        let mut inputs = Vec::from_iter(task.inputs()?.into_iter().map(Buffer::with_poison_around));
        let mut outputs = task.outputs().into_iter().map(output).collect::<Result<Vec<_>>>()?;
        let width = job.case.dtype.bytes();
        let probe = |&at: &i64| Probe { address: &outputs[0][at as usize * width], place: at as f64 / count as f64 };
        let probes: Vec<Probe> = probed.iter().flatten().filter(|_| may_skip).map(probe).collect();
        let (poison, probe_count, element_size) = (poison.into(), probes.len() as i64, width as i64);
        let control = Control { poison, probes: probes.as_ptr(), probe_count, element_size, ..Control::PLAIN };
        let addresses = |all: &mut [Buffer]| Vec::from_iter(all.iter_mut().map(|own| own.as_mut_ptr() as u64));
        let prints = |all: &[Buffer]| Vec::from_iter(all.iter().map(|buffer| fingerprint(job, buffer)));
        let (call, before) = (task.call(&addresses(&mut inputs), &addresses(&mut outputs)), prints(&inputs));
        let is_poisoned = job.probes.is_none() && self.checks.is_none();
        let (control, read) =
            self.lending(task, [&mut inputs, &mut outputs], || poisoning(is_poisoned, || self.call(&call, control)));
        let (control, overwrote_input) = (control?, prints(&inputs) != before);
        if inputs.iter_mut().chain(&mut outputs).any(Buffer::is_overrun) {
            let log = "the option sanitize=on names the line".into();
            return Err(Failure::Crashed { how: "a write outside its buffers".into(), log, site: None });
        }
        let unwritten_read =
            read.and_then(|text| text.split_once(" | ").map(|(line, rest)| (line.into(), rest.into())));
        let mut answers = task.answers(&outputs, control.has_skipped != 0);
        answers[0].overwrote_input = overwrote_input;
        Ok(Run { answers, control, unwritten_read })
    }
}

//! Tells a kernel that ONNX Runtime lacks from a refusal, whichever way it is loaded.

use super::{CONFIG, Level, config, native, webgpu};
use crate::adapter::{Adapter, Failure, Job};
use crate::protocol::Description;
use crate::runtimes::emulator;
use crate::runtimes::python::Interpreter;
use crate::spec::Spec;
use anyhow::{Result, bail, ensure};
use convict_core::onnx::proto::Tensor;
use convict_core::{Answer, Case, DType, Op};
use serde_json::json;
use std::collections::HashMap;

/// The errors for a model that is not run at all.
const NOT_RUN: [&str; 7] = [
    "is not a registered function/op",
    "Could not find an implementation for",
    "fallback to CPU EP has been explicitly disabled",
    "Provider type for",
    "The Indices output is not supported yet",
    "is under development",
    "Unsupported model IR version",
];
/// The optimiser gives this too, when it has made a node that has no kernel. That is a bug.
const NO_KERNEL: &str = "Failed to find kernel for";

/// The C library, or the Python package.
pub trait Engine: Adapter {
    fn optimise(&mut self, level: Level);
}

impl Engine for Interpreter {
    fn optimise(&mut self, level: Level) {
        self.settings["level"] = level.constant().into();
    }
}

struct Ort {
    engine: Box<dyn Engine>,
    level: Level,
    /// By operator, opset and type: the error, if the plainest such node has no kernel. `None` if nothing but the
    /// cases may run.
    kernels: Option<HashMap<(Op, i64, DType), Option<String>>>,
}

pub fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let (level, mut engine) =
        (Level::of(spec), if emulator::is_wanted(spec) { emulated(spec)? } else { loaded(spec)? });
    engine.optimise(level);
    let kernels = spec.option(webgpu::SHADERS.key).is_none().then(HashMap::new);
    Ok(Box::new(Ort { engine, level, kernels }))
}

fn emulated(spec: &Spec) -> Result<Box<dyn Engine>> {
    let mut interpreter = emulator::start(spec)?;
    interpreter.description.pack = 32;
    interpreter.settings = json!({"threads": spec.threads().unwrap_or(0), "config": config(spec)});
    Ok(Box::new(interpreter))
}

/// A provider or a setting that fails must not pass for a refusal of every case.
fn loaded(spec: &Spec) -> Result<Box<dyn Engine>> {
    check_keys(spec)?;
    let (native, plain) = (native::open(spec)?, Case { opset: 12, ..Case::plain(Op::MaxPool, 2) });
    if !config(spec).is_empty()
        && let Err(error) = native.load(&convict_core::onnx::model(&[&plain]), &plain)
        && !is_not_run(error.message())
    {
        bail!("{}: {error}", webgpu::advice(spec));
    }
    Ok(Box::new(native))
}

/// ONNX Runtime passes over a key that it does not know. One that it knows is a string in its library, unless it is a provider's.
fn check_keys(spec: &Spec) -> Result<()> {
    let keys =
        Vec::from_iter(spec.family(CONFIG.key).into_iter().map(|own| own.0).filter(|key| !key.starts_with("ep.")));
    if keys.is_empty() {
        return Ok(());
    }
    // SAFETY: nothing writes to a library that is about to be loaded.
    let library = unsafe { memmap2::Mmap::map(&std::fs::File::open(crate::setup::library(spec)?)?) }?;
    for key in keys {
        let text = std::ffi::CString::new(&*key)?;
        let text = text.as_bytes_with_nul();
        // SAFETY: both are slices of these lengths.
        let found = unsafe { libc::memmem(library.as_ptr().cast(), library.len(), text.as_ptr().cast(), text.len()) };
        ensure!(!found.is_null() && key.contains('.'), "this release of ONNX Runtime has no configuration key `{key}`");
    }
    Ok(())
}

fn is_not_run(error: &str) -> bool {
    NOT_RUN.iter().any(|words| error.contains(words))
}

impl Ort {
    /// The result of `work`. A missing kernel is `unsupported`, unless it is one that only the optimiser asks for.
    fn telling_refusals<T>(
        &mut self,
        may_be_fused: bool,
        work: impl Fn(&mut dyn Engine) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        work(&mut *self.engine).map_err(|failure| match failure {
            Failure::Refused(text) | Failure::Unsupported(text)
                if text.contains(NO_KERNEL) || may_be_fused && is_not_run(&text) =>
            {
                self.engine.optimise(Level::Off);
                let plain = work(&mut *self.engine);
                self.engine.optimise(self.level);
                match plain {
                    Err(Failure::Refused(own) | Failure::Unsupported(own))
                        if own.contains(NO_KERNEL) || is_not_run(&own) =>
                    {
                        Failure::Unsupported(text)
                    }
                    _ => Failure::Refused(text),
                }
            }
            Failure::Refused(text) if is_not_run(&text) => Failure::Unsupported(text),
            other => other,
        })
    }

    fn lacks(&mut self, op: Op, opset: i64, dtype: DType) -> Option<String> {
        let mut plain = Case { opset, dtype, ..Case::plain(op, 2) };
        if op.schema().integer {
            plain.quantise(dtype);
        }
        match self.run(&[Job::new(plain, None)]) {
            Err(Failure::Unsupported(why)) => Some(why),
            _ => None,
        }
    }
}

impl Adapter for Ort {
    fn describe(&self) -> Description {
        self.engine.describe()
    }

    fn renew(&mut self) {
        self.engine.renew();
    }

    fn limit(&mut self, seconds: Option<f64>, bytes: Option<u64>) {
        self.engine.limit(seconds, bytes);
    }

    fn run_model(&mut self, model: &[u8], inputs: Option<&[Tensor]>) -> Result<Vec<Tensor>, Failure> {
        self.telling_refusals(true, |engine| engine.run_model(model, inputs))
    }

    /// A fifth of all cases have a type without a kernel, and each would cost a model of its own.
    fn declines(&mut self, case: &Case) -> Option<String> {
        let key = (case.op(), case.opset, case.node_type());
        if let Some(why) = self.engine.declines(case) {
            return Some(why);
        }
        case.plan().ok().filter(|_| case.network.is_none())?;
        let why = self.kernels.as_ref()?.get(&key).cloned().unwrap_or_else(|| self.lacks(key.0, key.1, key.2));
        self.kernels.as_mut()?.insert(key, why.clone());
        why
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        // Each node of a QDQ model may have a kernel, where the one that they are fused into has none.
        let may_be_fused = jobs.len() == 1 && (jobs[0].case.is_qdq() || jobs[0].case.network.is_some());
        self.telling_refusals(may_be_fused, |engine| engine.run(jobs))
    }
}

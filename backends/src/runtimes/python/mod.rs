//! Any module with the `onnx.backend` interface, and the runtimes that convict wraps in one (backends/python).
//!
//! The worker builds the model and the inputs as for any other runtime, and hands them to an interpreter that it starts.

use crate::adapter::{Adapter, Failure, Job, Output};
use crate::cost;
use crate::package::{Contents, Package};
use crate::protocol::{self, Description, Greeting};
use crate::setup;
use crate::spec::{DEVICE, Export, Purpose, Release, Runtime, Setting, Spec};
use anyhow::{Context, Result, anyhow, ensure};
use convict_core::{Answer, Case, onnx, volume};
use serde::Deserialize;
use serde_json::json;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

const SERVE: &str = include_str!("../../../python/serve.py");
/// Tensors reach the interpreter through a pipe, so holes save nothing.
const MOST_BYTES: u64 = 256 << 20;
const ONNX: &str = "onnx==1.24.0";

pub static PYTHON: Runtime = Runtime {
    name: "python",
    export: Export { script: include_str!("repro.py.j2"), context: export_context, ..Export::PLAIN },
    options: &[Setting { key: "module", purpose: Purpose::Required("pkg.backend"), read: module_name }, DEVICE],
    package: None,
    interpreted: true,
    finish_setup: |_| Ok(()),
    isa_environment: |_| vec![],
    footprint: |_, case, plan| 4 * (cost::input_bytes(case) + cost::output_bytes(case, plan)),
    documented_limit: |_, _| None,
    open,
};

pub static MNN: Runtime = Runtime {
    name: "mnn",
    options: &[DEVICE],
    package: Some(&Package {
        pinned: "3.6.1",
        oldest: "3.0.0",
        contents: Contents::Python {
            distribution: "MNN",
            with: &[ONNX],
            adapter: include_str!("../../../python/mnn_adapter.py"),
        },
    }),
    ..PYTHON
};

pub static ONNX2TORCH: Runtime = Runtime {
    name: "onnx2torch",
    options: &[],
    package: Some(&Package {
        pinned: "1.5.15",
        oldest: "1.5.0",
        contents: Contents::Python {
            distribution: "onnx2torch",
            with: &[ONNX, "torch==2.15.0", "torchvision"],
            adapter: include_str!("../../../python/onnx2torch_adapter.py"),
        },
    }),
    ..PYTHON
};

pub static REFERENCE: Runtime = Runtime {
    name: "onnx-reference",
    options: &[],
    package: Some(&Package {
        pinned: "1.24.0",
        oldest: "1.17.0",
        contents: Contents::Python {
            distribution: "onnx",
            with: &[],
            adapter: include_str!("../../../python/reference_adapter.py"),
        },
    }),
    ..PYTHON
};

fn module_name(text: &str) -> Result<Option<String>> {
    let is_identifier = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(text.split('.').all(is_identifier), "`{text}` is not the name of a Python module");
    Ok(Some(text.into()))
}

/// convict's own wrapper, for a runtime that has one.
fn wrapper(spec: &Spec) -> Option<&'static str> {
    let Contents::Python { adapter, .. } = spec.runtime.package?.contents else { return None };
    Some(adapter)
}

/// The lines of the exported script that define `prepare`.
fn export_context(spec: &Spec, _: &Case) -> Result<serde_json::Value> {
    let import = || format!("from {} import prepare", spec.option("module").unwrap_or_default());
    let source = wrapper(spec).map_or_else(import, String::from);
    Ok(json!({ "source": source.lines().collect::<Vec<_>>(), "module": spec.option("module") }))
}

struct Interpreter {
    child: Child,
    description: Description,
    /// The next case gets a new fork of the interpreter.
    fresh: bool,
    /// The seconds after which a fork is given up.
    time_limit: Option<f64>,
}

fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let program = if let Release::Path(path) = &spec.release { path.into() } else { setup::python() };
    let mut command = Command::new(&program);
    let (module, distribution) = match wrapper(spec).zip(spec.distribution()) {
        Some(wrapped) => wrapped,
        None => {
            let module = spec.option("module").context("name the backend's module, as in python:module=pkg.backend")?;
            (module, module.split('.').next().unwrap_or(module))
        }
    };
    if spec.runtime.package.is_some() && !matches!(spec.release, Release::Path(_)) {
        let root = Some(setup::root(spec)?).filter(|root| root.is_dir()).ok_or_else(|| setup::not_installed(spec))?;
        // The second keeps the working folder's files from passing for these packages.
        command.env("PYTHONPATH", root).env("PYTHONSAFEPATH", "1").env_remove("PYTHONDONTWRITEBYTECODE");
    }
    command.args(["-c", SERVE, module, distribution, if spec.on_gpu() { "CUDA" } else { "CPU" }]);
    command
        .env("OPENBLAS_NUM_THREADS", "1")
        .env("PYTHONWARNINGS", "ignore")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    // SAFETY: between fork and exec the closure makes one async-signal-safe system call.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            Ok(())
        })
    };
    let child = command.spawn().with_context(|| format!("cannot start the interpreter {}", program.display()))?;
    let mut interpreter = Interpreter { child, description: Description::default(), fresh: true, time_limit: None };
    let frame = interpreter.receive().with_context(|| format!("{} ended, or is not Python", program.display()))?;
    let greeting: Greeting = protocol::parse(&frame)?.0;
    let description = greeting.description().map_err(|why| anyhow!("{why} (in {})", program.display()))?;
    interpreter.description = Description { renews: true, ..description };
    Ok(Box::new(interpreter))
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Answered { shapes: Vec<Vec<i64>>, inferred: Option<Vec<i64>> },
    Refused(String),
    Unsupported(String),
    Crashed(String),
    Hung(u64),
}

impl Interpreter {
    fn receive(&mut self) -> Result<Vec<u8>> {
        let mut frame = Vec::new();
        ensure!(protocol::read(self.child.stdout.as_mut().context("no pipe")?, &mut frame)?, "it sent nothing");
        Ok(frame)
    }

    /// Ends this worker the way that the interpreter ended, so that the supervisor sees the runtime's own crash.
    fn die_likewise(&mut self) -> ! {
        drop(self.child.stdin.take());
        let status = self.child.wait().unwrap_or_default();
        if let Some(signal) = status.signal() {
            // SAFETY: it only signals this process.
            unsafe { libc::raise(signal) };
        }
        std::process::exit(status.code().unwrap_or(1))
    }
}

impl Adapter for Interpreter {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn renew(&mut self) {
        self.fresh = true;
    }

    fn limit_time(&mut self, seconds: Option<f64>) {
        self.time_limit = seconds;
    }

    fn declines(&self, case: &Case) -> Option<String> {
        let outputs = case.plan().map_or(0, |plan| cost::output_bytes(case, &plan));
        let inputs =
            case.tensors().iter().map(|tensor| tensor.elements() as u64 * case.dtype.bytes() as u64).sum::<u64>();
        (inputs.max(outputs) > MOST_BYTES).then(|| "a Python backend takes tensors of up to 256 MiB".into())
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let (job, case) = (&jobs[0], &jobs[0].case);
        let mut blob = onnx::model(&[case]);
        let (model, mut inputs) = (blob.len(), Vec::new());
        for (slot, tensor) in case.tensors().iter().enumerate().filter(|(_, tensor)| tensor.fed) {
            let buffer = job.input(slot)?;
            inputs.push(json!({"type": tensor.onnx_type(case.dtype), "shape": *tensor.shape, "bytes": buffer.len()}));
            blob.extend_from_slice(&buffer);
        }
        let (fresh, seconds) = (std::mem::take(&mut self.fresh), self.time_limit);
        let request =
            protocol::frame(&json!({"model": model, "inputs": inputs, "fresh": fresh, "seconds": seconds}), &blob);
        let sent = self.child.stdin.as_mut().is_some_and(|input| input.write_all(&request).is_ok());
        let Some(frame) = self.receive().ok().filter(|_| sent) else { self.die_likewise() };
        let (shapes, inferred, blob) = match protocol::parse(&frame)? {
            (Reply::Answered { shapes, inferred }, blob) => (shapes, inferred, blob),
            (Reply::Crashed(how), _) => return Err(Failure::Crashed(how)),
            (Reply::Hung(seconds), _) => return Err(Failure::Hung(seconds)),
            (Reply::Refused(text), _) => return Err(Failure::Refused(text)),
            (Reply::Unsupported(text), _) => return Err(Failure::Unsupported(text)),
        };
        let (y, indices) = blob.split_at(volume(&shapes[0]) as usize * case.dtype.bytes());
        let indices = shapes.get(1).map(|shape| Output { shape, bytes: indices });
        let mut answers = vec![job.answer(Output { shape: &shapes[0], bytes: y }, indices)];
        // A second answer that is a shape alone.
        answers.extend(inferred.filter(|shape| *shape != shapes[0]).map(|shape| Answer {
            indices_shape: case.node.indices.then(|| shape.clone()),
            shape,
            positions: Some(vec![]),
            kernel: Some("shape inference".into()),
            ..Answer::default()
        }));
        Ok(vec![answers])
    }
}

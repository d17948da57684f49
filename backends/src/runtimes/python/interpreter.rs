//! A Python process that runs `serve.py`. The worker builds the model and the inputs as for any other runtime.

use crate::adapter::{Adapter, Failure, Job, Model, Output, POISON, model_output};
use crate::cost;
use crate::protocol::{self, Description, Greeting};
use crate::setup;
use crate::spec::{Release, Spec};
use anyhow::{Context, Result, anyhow, ensure};
use convict_core::onnx::proto::{Tensor, ValueInfo};
use convict_core::{Answer, Case, onnx, volume};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

const SERVE: &str = include_str!("../../../python/serve.py");
/// Tensors reach the interpreter through a pipe, so holes save nothing.
const MOST_BYTES: u64 = 256 << 20;

pub struct Interpreter {
    child: Child,
    pub description: Description,
    /// The keyword arguments of `prepare`.
    pub settings: Value,
    /// Why a case is not to be run, besides its size.
    pub also_declines: fn(&Case) -> Option<String>,
    /// Whether a user's whole model may be sent.
    pub takes_models: bool,
    /// The next case gets a new fork of the interpreter.
    fresh: bool,
    /// The seconds and the bytes after which a fork is given up.
    limits: (Option<f64>, Option<u64>),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Answered(Answered),
    Refused(String),
    Unsupported(String),
    Unchecked(String),
    Crashed { how: String, log: Option<String>, site: Option<String> },
    Hung(u64),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answered {
    shapes: Vec<Vec<i64>>,
    inferred: Option<Vec<i64>>,
    pub overwritten: Vec<String>,
    rewritten: Option<Box<[String; 2]>>,
    /// Its kernels run in an interpreter of their own.
    pub is_slow: bool,
}

/// One input of a run. Its data goes into the request's blob.
#[derive(Serialize)]
struct Fed<'a> {
    name: &'a str,
    r#type: i32,
    shape: &'a [i64],
    bytes: usize,
    #[serde(skip)]
    data: &'a [u8],
}

impl<'a> Fed<'a> {
    fn new(name: &'a str, r#type: i32, shape: &'a [i64], data: &'a [u8]) -> Self {
        Self { name, r#type, shape, bytes: data.len(), data }
    }
}

impl Interpreter {
    /// Starts `spec`'s module in the Python that `command` runs.
    pub fn start(spec: &Spec, command: Command) -> Result<Self> {
        let (module, distribution) = match spec.wrapper().zip(spec.distribution()) {
            Some(wrapped) => wrapped,
            None => {
                let module = spec.option("module").context("name the module, as in python:module=pkg.backend")?;
                (module, module.split('.').next().unwrap_or(module))
            }
        };
        Self::start_with(spec, command, module, distribution)
    }

    /// `module` is a name or a source. The version is that of `distribution`, if there is one.
    pub fn start_with(spec: &Spec, command: Command, module: &str, distribution: &str) -> Result<Self> {
        let (program, mut command) = (PathBuf::from(command.get_program()), crate::process::tied(command));
        if spec.runtime.package.is_some() && !matches!(spec.release, Release::Path(_)) {
            let root =
                Some(setup::root(spec)?).filter(|root| root.is_dir()).ok_or_else(|| setup::not_installed(spec))?;
            // The second keeps the working folder's files from passing for these packages.
            command.env("PYTHONPATH", root).env("PYTHONSAFEPATH", "1").env_remove("PYTHONDONTWRITEBYTECODE");
        }
        command.args(["-c", SERVE, module, distribution, if spec.on_cuda() { "CUDA" } else { "CPU" }, protocol::PANIC]);
        command.env("OPENBLAS_NUM_THREADS", "1").env("PYTHONWARNINGS", "ignore");
        command.env("MALLOC_PERTURB_", (!POISON).to_string()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let child = command.spawn().with_context(|| format!("cannot start the interpreter {}", program.display()))?;
        let (description, settings) = (Description::default(), json!({}));
        let mut interpreter = Self {
            child,
            description,
            settings,
            also_declines: |_| None,
            takes_models: true,
            fresh: true,
            limits: (None, None),
        };
        let frame = interpreter.receive().with_context(|| format!("{} ended, or is not Python", program.display()))?;
        let greeting: Greeting = protocol::parse(&frame)?.0;
        let description = greeting.description().map_err(|why| anyhow!("{why} (in {})", program.display()))?;
        interpreter.description = Description { renews: true, ..description };
        Ok(interpreter)
    }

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

    /// Runs `model` on the inputs of each of `runs`, and returns these `outputs` of the last.
    fn exchange(&mut self, model: &[u8], runs: &[Vec<Fed>], outputs: &[&str]) -> Result<(Answered, Vec<u8>), Failure> {
        let blob =
            [model].into_iter().chain(runs.iter().flatten().map(|input| input.data)).collect::<Vec<_>>().concat();
        self.ask(json!({"model": model.len(), "runs": runs, "outputs": outputs, "settings": self.settings}), &blob)
    }

    /// Has a fork of the interpreter answer `request`, which is an object.
    pub fn ask(&mut self, mut request: Value, blob: &[u8]) -> Result<(Answered, Vec<u8>), Failure> {
        (request["seconds"], request["memory"]) = (json!(self.limits.0), json!(self.limits.1));
        request["fresh"] = std::mem::take(&mut self.fresh).into();
        let request = protocol::frame(&request, blob);
        let sent = self.child.stdin.as_mut().is_some_and(|input| input.write_all(&request).is_ok());
        let Some(frame) = self.receive().ok().filter(|_| sent) else { self.die_likewise() };
        match protocol::parse(&frame)? {
            (Reply::Answered(answered), blob) => Ok((answered, blob.into())),
            (Reply::Crashed { how, log, site }, _) => Err(Failure::Crashed { how, log: log.unwrap_or_default(), site }),
            (Reply::Hung(seconds), _) => Err(Failure::Hung(seconds)),
            (Reply::Refused(text), _) => Err(Failure::Refused(text)),
            (Reply::Unsupported(text), _) => Err(Failure::Unsupported(text)),
            (Reply::Unchecked(text), _) => Err(Failure::Unchecked(text)),
        }
    }
}

impl Adapter for Interpreter {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    fn renew(&mut self) {
        self.fresh = true;
    }

    fn limit(&mut self, seconds: Option<f64>, bytes: Option<u64>) {
        self.limits = (seconds, bytes);
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        let outputs = case.plan().map_or(0, |plan| cost::output_bytes(case, &plan));
        let inputs = case.tensors().iter().map(|tensor| tensor.bytes()).sum::<u64>();
        (inputs.max(outputs) > MOST_BYTES)
            .then(|| "a Python backend takes tensors of up to 256 MiB".into())
            .or_else(|| (self.also_declines)(case))
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let model = Model::new(jobs);
        let (inputs, names) =
            (model.runs()?, Vec::from_iter((0..jobs.len()).flat_map(|nth| Model::outputs(jobs, nth))));
        let runs: Vec<Vec<Fed>> = inputs
            .iter()
            .map(|run| run.iter().map(|own| Fed::new(&own.name, own.dtype.onnx(), &own.shape, &own.buffer)).collect())
            .collect();
        let (answered, blob) =
            self.exchange(&model.bytes(), &runs, &Vec::from_iter(names.iter().map(|(name, _)| &**name)))?;
        let mut answers = answered.answers(jobs, &blob).context("its outputs do not fit the model")?;
        let Answered { shapes, inferred, overwritten, rewritten, .. } = answered;
        answers[0].iter_mut().for_each(|answer| answer.rewritten = rewritten.clone());
        for (nth, own) in answers.iter_mut().enumerate() {
            own[0].overwrote_input = overwritten.iter().any(|name| name.starts_with(&onnx::prefix(nth, jobs.len())));
        }
        // A second answer that is a shape alone.
        answers[0].extend(inferred.filter(|shape| *shape != shapes[0]).map(|shape| Answer {
            indices_shape: jobs[0].case.node.indices.then(|| shape.clone()),
            shape,
            positions: Some(vec![]),
            kernel: Some("shape inference".into()),
            ..Answer::default()
        }));
        Ok(answers)
    }

    fn run_model(&mut self, model: &[u8], inputs: Option<&[Tensor]>) -> Result<Vec<Tensor>, Failure> {
        if !self.takes_models {
            return Err(Failure::Unsupported("it loads no ONNX model".into()));
        }
        let declared = onnx::read_model(model)?.graph.unwrap_or_default().output;
        let fed = inputs.unwrap_or(&[]).iter();
        let fed = fed.map(|own| Fed::new(&own.name, own.data_type, &own.dims, own.raw_data.as_deref().unwrap_or(&[])));
        let header = |own: &ValueInfo| {
            Some(Tensor { data_type: own.tensor_type()?.elem_type, ..Tensor::default() })
                .filter(|own| own.layout().is_some())
        };
        let headers: Option<Vec<Tensor>> = declared.iter().map(header).collect();
        let headers = headers.ok_or(Failure::Unsupported("an output is no tensor of numbers".into()))?;
        (self.fresh, self.limits) = (true, (None, None));
        let (answered, blob) =
            self.exchange(model, &[fed.collect()], &Vec::from_iter(declared.iter().map(|own| &*own.name)))?;
        let mut rest = &blob[..];
        let one = |(header, shape): (&Tensor, &Vec<i64>)| {
            let bytes =
                |width| Ok(rest.split_off(..volume(shape) as usize * width).context("an output is too short")?);
            model_output(header.data_type, shape, bytes)
        };
        headers.iter().zip(&answered.shapes).map(one).collect()
    }
}

impl Answered {
    /// Shares out the outputs, which follow each other in `blob`.
    pub fn answers(&self, jobs: &[Job], mut blob: &[u8]) -> Option<Vec<Vec<Answer>>> {
        let mut shapes = self.shapes.iter();
        let mut next = |width: usize| {
            let shape = shapes.next()?;
            Some(Output { shape, bytes: blob.split_off(..volume(shape) as usize * width)? })
        };
        let answer = |job: &Job| {
            let outputs = job.case.outputs().into_iter().map(|(_, dtype)| next(dtype.bytes()));
            Some(job.answers(&outputs.collect::<Option<Vec<_>>>()?))
        };
        jobs.iter().map(answer).collect()
    }
}

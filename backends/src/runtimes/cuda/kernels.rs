//! Computes a node with each algorithm that the kernels have for it.

use super::faults::Faults;
use super::geometry::Geometry;
use super::launch::{self, Arguments, Kernel, Launch};
use super::{Device, gpu, host};
use crate::adapter::{Adapter, Buffer, Failure, Job, Output, byte_ranges};
use crate::protocol::Description;
use crate::spec::Spec;
use anyhow::Result;
use convict_core::answer::Usage;
use convict_core::case::{MAX_ELEMENTS, Value};
use convict_core::{Answer, Attr, Case, Op, volume};
use std::time::Instant;

pub struct Kernels {
    device: Box<dyn Device>,
    /// The same kernels with SanitizerCoverage.
    traced: Option<Box<dyn Device>>,
    faults: Faults,
    /// Whether the one Conv algorithm that runs is im2col, unless both do.
    only_im2col: Option<bool>,
    /// A large case runs whole, and not only behind its probes.
    runs_every_thread: bool,
}

struct Computed {
    y: Buffer,
    indices: Option<Buffer>,
    usage: Usage,
}

impl Kernels {
    pub fn open(spec: &Spec) -> Result<Self> {
        let faults = Faults::of(spec)?;
        let sources = faults.sources()?;
        let device: Box<dyn Device> = if spec.on_cuda() {
            Box::new(gpu::Gpu::new(spec, &sources)?)
        } else {
            Box::new(host::Host::new(&sources, host::compile)?)
        };
        let only_im2col = spec.option(super::CONV.key).map(|only| only == "im2col");
        let runs_every_thread = spec.on_cuda() && spec.option(super::LARGE.key).is_none();
        let traced = super::is_traced(spec).then(|| host::Host::new(&sources, host::compile_traced)).transpose()?;
        Ok(Self { device, traced: traced.map(|host| Box::new(host) as _), faults, only_im2col, runs_every_thread })
    }

    /// Every output of a Conv, by the implicit GEMM.
    pub fn every_output(&mut self, job: &Job) -> Option<Buffer> {
        (job.case.op() == Op::Conv && self.declines(&job.case).is_none()).then_some(())?;
        let g = Geometry::new(&job.case).ok()?;
        Some(self.compute(job, &g, &launch::implicit_gemm(job.case.dtype, &g), None).ok()?.y)
    }

    /// Runs one algorithm: for every output, or for those at `probes`.
    fn compute(&mut self, job: &Job, g: &Geometry, kernels: &[Kernel], probes: Option<&[i64]>) -> Result<Computed> {
        let computed = self.allocate_and_launch(job, g, kernels, probes);
        self.device.release().and(computed)
    }

    fn allocate_and_launch(
        &mut self,
        job: &Job,
        g: &Geometry,
        kernels: &[Kernel],
        probes: Option<&[i64]>,
    ) -> Result<Computed> {
        let (case, device) = (&job.case, &mut *self.device);
        let input = |slot: usize| if slot < case.tensors().len() { device.input(job, slot) } else { Ok(0) };
        let [x, weights, bias] = [0, 1, 2].map(input);
        let widths = [case.dtype.bytes(), if case.node.indices { 8 } else { 0 }];
        let count = if case.backward.is_some() { g.inputs() } else { g.outputs() };
        let [y_bytes, index_bytes] = widths.map(|width| count as usize * width);
        let [y_ranges, index_ranges] = widths.map(|width| byte_ranges(count, width, probes));
        let workspace = kernels[0].workspace(case.dtype, g);
        let mut allocate = |bytes, poisoned: &[_]| if bytes > 0 { device.allocate(bytes, poisoned) } else { Ok(0) };
        let (y, indices) = (allocate(y_bytes, &y_ranges)?, allocate(index_bytes, &index_ranges)?);
        let columns = allocate(workspace, Vec::from_iter(probes.is_none().then_some(0..workspace)).as_slice())?;
        let all = Arguments {
            geometry: *g,
            first: 0,
            threads: 0,
            x: x?,
            weights: weights?,
            bias: bias?,
            columns,
            y,
            indices,
        };

        let start = Instant::now();
        for &kernel in kernels {
            let whole = self.faults.launch(Launch::new(kernel, g), g);
            for launch in
                probes.map_or(vec![whole], |probes| whole.behind(g, probes)).into_iter().filter(|one| one.blocks > 0)
            {
                device.launch(launch, case.dtype, Arguments { first: launch.first, threads: launch.threads, ..all })?;
            }
        }
        let inputs: u64 = case.tensors().iter().map(|tensor| tensor.bytes()).sum();
        let usage = Usage {
            seconds: start.elapsed().as_secs_f64(),
            bytes: inputs + (y_bytes + index_bytes + workspace) as u64,
        };

        let mut download = |address, bytes, wanted| {
            if bytes > 0 { device.download(address, bytes, wanted) } else { Buffer::zeroed(0) }
        };
        let indices = case.node.indices.then(|| download(indices, index_bytes, &index_ranges)).transpose()?;
        Ok(Computed { y: download(y, y_bytes, &y_ranges)?, indices, usage })
    }
}

impl Adapter for Kernels {
    fn describe(&self) -> Description {
        let device = self.device.name();
        let processor = device.is_some().then(|| "gpu".into());
        Description {
            version: env!("CARGO_PKG_VERSION").into(),
            device,
            processor,
            takes_calls: true,
            ..Description::default()
        }
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        declines(case)
    }

    fn trace(&mut self, job: &Job) {
        let Some(traced) = self.traced.take() else { return };
        let plain = std::mem::replace(&mut self.device, traced);
        let _ = self.run(std::slice::from_ref(job));
        self.traced = Some(std::mem::replace(&mut self.device, plain));
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let (job, case) = (&jobs[0], &jobs[0].case);
        let g = self.faults.geometry(Geometry::new(case).map_err(|why| Failure::Refused(why.into()))?, case);
        let shape = if case.backward.is_some() { case.x.clone() } else { g.shape(case.x.len()) };
        let probes = job.probes.as_deref().filter(|_| !self.runs_every_thread);
        let (mut answers, mut last_error) = (Vec::new(), None);
        let mut algorithms = launch::algorithms(case, &g);
        algorithms.retain(|kernels| case.op() != Op::Conv || self.only_im2col != Some(!kernels[0].is_im2col()));
        for kernels in algorithms {
            let computed = match self.compute(job, &g, &kernels, probes) {
                Ok(computed) => computed,
                // The im2col matrix may not fit where the implicit GEMM does.
                Err(error) if kernels[0].is_im2col() && job.probes.is_some() => {
                    last_error = Some(error);
                    continue;
                }
                Err(error) => return Err(Failure::Refused(format!("{error:#}"))),
            };
            let y = Output { shape: &shape, bytes: &computed.y };
            let indices = computed.indices.as_ref().map(|bytes| Output { shape: &shape, bytes });
            let answer = match probes {
                Some(probes) => job.answer_at(y, indices, Some(probes.to_vec())),
                None => job.answer(y, indices),
            };
            let usage = job.probes.is_some().then_some(computed.usage);
            let named = kernels.iter().find(|kernel| !kernel.packs() && **kernel != Kernel::ClearSums);
            answers.push(Answer { kernel: named.map(Kernel::to_string), usage, ..answer });
        }
        match last_error {
            Some(error) if answers.is_empty() => Err(error.into()),
            _ => Ok(vec![answers]),
        }
    }
}

pub(super) fn declines(case: &Case) -> Option<String> {
    if !Op::CORE.contains(&case.op()) || !case.is_bare() || !case.node.is_onnx() {
        return Some("the kernels take a MaxPool, an AveragePool or a Conv by itself".into());
    }
    if case.backward.is_some() && case.op() == Op::Conv {
        return Some("only the pools have a backward pass".into());
    }
    let is_huge = |value: &Value| match value {
        Value::Int(number) => number.unsigned_abs() > MAX_ELEMENTS as u64,
        Value::Ints(numbers) => numbers.iter().any(|number| number.unsigned_abs() > MAX_ELEMENTS as u64),
        Value::Text(_) => false,
    };
    let mut spans = case.node.kernel().unwrap_or(&[]).iter().zip(case.node.ints(Attr::Dilations).unwrap_or(&[]));
    if case.node.attrs.values().any(is_huge) || spans.any(|(&a, &b)| volume(&[a, b]) > MAX_ELEMENTS) {
        return Some("the kernels take attributes of up to 2^40".into());
    }
    (case.x.len() > 5).then(|| "the kernels take up to three spatial axes".into())
}

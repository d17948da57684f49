//! convict's own CUDA kernels: on a GPU as `cuda`, and compiled for the CPU as `cuda-host`.

pub mod faults;
mod geometry;
mod gpu;
mod host;
mod launch;

pub use gpu::present as gpu_present;

use crate::adapter::{Adapter, Buffer, Failure, Job, Output};
use crate::cost;
use crate::package::{Contents, Libraries, Package, Wheel};
use crate::protocol::Description;
use crate::spec::{Export, Purpose, Runtime, Setting, Spec, choice};
use anyhow::Result;
use convict_core::answer::Usage;
use convict_core::case::{MAX_ELEMENTS, Value};
use convict_core::{Answer, Attr, Case, DType, Op, volume};
use faults::Faults;
use geometry::Geometry;
use launch::{Arguments, Kernel, Launch};
use std::ops::Range;
use std::time::Instant;

const SOURCE: &str = concat!(
    include_str!("../../../kernels/common.cu"),
    include_str!("../../../kernels/pool.cu"),
    include_str!("../../../kernels/im2col.cu"),
    include_str!("../../../kernels/implicit_gemm.cu"),
);

const OPTIONS: &[Setting] = &[
    Setting { key: "fault", purpose: Purpose::Tuning, read: |names| Ok(Some(Faults::named(names)?.to_string())) },
    Setting { key: "conv", purpose: Purpose::Tuning, read: |value| choice(value, &["both", "im2col", "implicit"]) },
];

pub static HOST: Runtime = Runtime {
    name: "cuda-host",
    export: Export { script: include_str!("repro.py.j2"), ..Export::PLAIN },
    options: OPTIONS,
    finish_setup: |spec| host::compile(&Faults::of(spec)?.source()?).map(drop),
    open: |spec| Ok(Box::new(Kernels::open(spec)?)),
    ..Runtime::PLAIN
};

/// 13.0, so that the cubins load on every CUDA 13 driver.
const NVRTC: Wheel = Wheel {
    distribution: "nvidia-cuda-nvrtc",
    version: "13.0.88",
    sha256: "ad9b6d2ead2435f11cbb6868809d2adeeee302e9bb94bcf0539c7a40d80e8575",
    keep: &["libnvrtc.so", "libnvrtc-builtins.so"],
};

pub static GPU: Runtime = Runtime {
    name: "cuda",
    package: Some(&Package {
        pinned: NVRTC.version,
        oldest: "13.0.0",
        contents: Contents::Libraries(Libraries { wheels: &[NVRTC], library: ("nvidia/cu13/lib", "libnvrtc.so") }),
        editions: &[],
    }),
    listed: &["cuda"],
    finish_setup: |_| Ok(()),
    footprint: |_, case, plan| cost::output_bytes(case, plan),
    ..HOST
};

/// The kernels without a fault, compiled for the CPU.
pub(super) fn host_library() -> Result<std::path::PathBuf> {
    host::compile(&Faults::of(&Spec::plain(&HOST))?.source()?)
}

/// The cubin of `spec`'s kernels, faults included, for `sm_{architecture}`.
pub fn compile_for_gpu(spec: &Spec, architecture: i32) -> Result<Vec<u8>> {
    gpu::compile(spec, &Faults::of(spec)?.source()?, architecture)
}

/// Where kernels run. Addresses stay valid until `release`.
trait Device {
    /// Whether a launch ignores `only`.
    fn runs_every_thread(&self) -> bool;
    fn upload(&mut self, buffer: Buffer) -> Result<u64>;
    /// Memory in which at least the byte ranges `poisoned` hold poison.
    fn allocate(&mut self, bytes: usize, poisoned: &mut dyn Iterator<Item = Range<usize>>) -> Result<u64>;
    /// Runs the grid, or `only` these threads of it, and waits for the result.
    fn launch(&mut self, launch: Launch, dtype: DType, arguments: Arguments, only: Option<&[Range<i64>]>)
    -> Result<()>;
    fn download(&mut self, address: u64, bytes: usize) -> Result<Buffer>;
    fn release(&mut self);
}

struct Kernels {
    device: Box<dyn Device>,
    faults: Faults,
    /// The last kernel of the Conv algorithm that was switched off.
    skipped: Option<Kernel>,
}

struct Computed {
    y: Buffer,
    indices: Option<Buffer>,
    usage: Usage,
}

impl Kernels {
    fn open(spec: &Spec) -> Result<Self> {
        let faults = Faults::of(spec)?;
        let source = faults.source()?;
        let on_host = std::ptr::eq(spec.runtime, &HOST);
        let device: Box<dyn Device> =
            if on_host { Box::new(host::Host::new(&source)?) } else { Box::new(gpu::Gpu::new(spec, &source)?) };
        let skipped =
            spec.option("conv").map(|only| if only == "implicit" { Kernel::Gemm } else { Kernel::ImplicitGemm });
        Ok(Self { device, faults, skipped })
    }

    /// Runs one algorithm: for every output, or for those at `probes`.
    fn compute(&mut self, job: &Job, g: &Geometry, kernels: &[Kernel], probes: Option<&[i64]>) -> Result<Computed> {
        let (case, device) = (&job.case, &mut *self.device);
        device.release();
        let mut held = 0;
        let mut inputs = [0; 3];
        for (slot, address) in inputs.iter_mut().enumerate().take(case.tensors().len()) {
            let buffer = job.input(slot)?;
            held += buffer.len();
            *address = device.upload(buffer)?;
        }
        let mut allocate = |elements: i64, width: usize, probes: Option<&[i64]>| {
            let bytes = (elements as usize).saturating_mul(width);
            held = held.saturating_add(bytes);
            match probes {
                Some(probes) => {
                    device.allocate(bytes, &mut probes.iter().map(|&at| at as usize * width..(at as usize + 1) * width))
                }
                None => device.allocate(bytes, &mut std::iter::once(0..bytes)),
            }
        };
        let (width, [x, weights, bias]) = (case.dtype.bytes(), inputs);
        let y = allocate(g.outputs(), width, probes)?;
        let indices = if case.node.indices { allocate(g.outputs(), 8, probes)? } else { 0 };
        let columns =
            if kernels[0].is_im2col() { allocate(launch::columns(g), width, probes.map(|_| &[][..]))? } else { 0 };

        let start = Instant::now();
        for &kernel in kernels {
            let launch = self.faults.launch(Launch::new(kernel, g), g);
            let arguments = Arguments { geometry: *g, threads: launch.threads, x, weights, bias, columns, y, indices };
            let inside = probes.map(|probes| probes.iter().filter(|&&at| at < g.outputs()));
            let only = inside.map(|probes| probes.map(|&at| launch.kernel.threads_behind(g, at)).collect::<Vec<_>>());
            if launch.blocks > 0 {
                device.launch(launch, case.dtype, arguments, only.as_deref())?;
            }
        }
        let usage = Usage { seconds: start.elapsed().as_secs_f64(), bytes: held as u64 };
        let indices = case.node.indices.then(|| device.download(indices, g.outputs() as usize * 8)).transpose()?;
        let y = device.download(y, g.outputs() as usize * width)?;
        device.release();
        Ok(Computed { y, indices, usage })
    }
}

impl Adapter for Kernels {
    fn describe(&self) -> Description {
        Description { version: env!("CARGO_PKG_VERSION").into(), ..Description::default() }
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        if !Op::CORE.contains(&case.op()) || case.has_neighbours() || case.quantisation.is_some() {
            return Some("the kernels take a MaxPool, an AveragePool or a Conv by itself".into());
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

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        let (job, case) = (&jobs[0], &jobs[0].case);
        let g = self.faults.geometry(Geometry::new(case).map_err(|why| Failure::Refused(why.into()))?, case);
        let shape = g.shape(case.x.len());
        let probes = job.probes.as_deref().filter(|_| !self.device.runs_every_thread());
        let (mut answers, mut last_error) = (Vec::new(), None);
        let mut algorithms = launch::algorithms(case.op(), &g);
        algorithms.retain(|kernels| kernels.last() != self.skipped.as_ref());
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
            answers.push(Answer { kernel: Some(kernels[0].to_string()), usage, ..answer });
        }
        match last_error {
            Some(error) if answers.is_empty() => Err(error.into()),
            _ => Ok(vec![answers]),
        }
    }
}

/// Every output of a Conv, by the implicit GEMM on `spec`'s device.
pub(crate) fn every_output(spec: &Spec, job: &Job) -> Option<Buffer> {
    if job.case.op() != Op::Conv || job.case.x.len() > 5 {
        return None;
    }
    let geometry = Geometry::new(&job.case).ok()?;
    Some(Kernels::open(spec).ok()?.compute(job, &geometry, &[Kernel::ImplicitGemm], None).ok()?.y)
}

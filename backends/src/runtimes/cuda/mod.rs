//! convict's own CUDA kernels: on a GPU as `cuda`, and compiled for the CPU as `cuda-host`.

pub mod faults;
mod geometry;
mod gpu;
mod host;
mod kernels;
mod launch;
mod nvrtc;

pub use host::compile as compile_for_host;
pub(crate) use kernels::Kernels;

use crate::adapter::{Buffer, Job};
use crate::cost;
use crate::package::{Contents, Libraries, Package, Wheel};
use crate::spec::{Export, Origin, Purpose, Runtime, Setting, Spec, choice};
use anyhow::Result;
use convict_core::DType;
use faults::Faults;
use launch::{Arguments, Launch};
use std::ops::Range;
use std::path::PathBuf;

const COMMON: &str = include_str!("../../../kernels/common.cu");
/// Each is compiled by itself, after [`COMMON`], so that a fault in one does not rebuild the others.
const MODULES: [&str; 4] = [
    include_str!("../../../kernels/pool.cu"),
    include_str!("../../../kernels/im2col.cu"),
    include_str!("../../../kernels/implicit_gemm.cu"),
    include_str!("../../../kernels/pool_backward.cu"),
];

const FAULT: Setting =
    Setting { key: "fault", purpose: Purpose::Tuning, read: |names| Ok(Some(Faults::named(names)?.to_string())) };
const CONV: Setting =
    Setting { key: "conv", purpose: Purpose::Tuning, read: |value| choice(value, &["both", "im2col", "implicit"]) };
/// Which threads of a large case a GPU runs. The CPU only ever runs those behind the probes.
const LARGE: Setting =
    Setting { key: "large", purpose: Purpose::Tuning, read: |value| choice(value, &["whole", "probed"]) };

pub static HOST: Runtime = Runtime {
    name: "cuda-host",
    export: Export { script: include_str!("repro.py.j2"), test: crate::spec::Test::Script, ..Export::PLAIN },
    options: &[FAULT, CONV],
    author: |_| Some(Origin::Convict),
    finish_setup: |spec| host_libraries(spec).map(drop),
    open: |spec| Ok(Box::new(Kernels::open(spec)?)),
    loads_onnx: false,
    takes: |case| kernels::declines(case).is_none(),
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
    options: &[FAULT, CONV, LARGE],
    is_on_cuda: true,
    finish_setup: |_| Ok(()),
    footprint: |spec, case, plan| if spec.option(LARGE.key).is_some() { 0 } else { cost::output_bytes(case, plan) },
    ..HOST
};

/// Whether `spec` has an instrumented copy. With a planted fault it has none, which would double the selftest's builds.
fn is_traced(spec: &Spec) -> bool {
    !spec.on_cuda() && spec.option(FAULT.key).is_none()
}

/// The libraries of `spec`'s kernels, faults included, for the CPU.
pub(super) fn host_libraries(spec: &Spec) -> Result<Vec<PathBuf>> {
    let sources = Faults::of(spec)?.sources()?;
    let traced = sources.iter().filter(|_| is_traced(spec)).map(|source| host::compile_traced(source));
    sources.iter().map(|source| host::compile(source)).chain(traced).collect()
}

/// The cubin of each, for `sm_{architecture}`.
pub fn compile_for_gpu(spec: &Spec, architecture: i32) -> Result<Vec<PathBuf>> {
    Faults::of(spec)?.sources()?.iter().map(|source| nvrtc::cubin(spec, source, architecture)).collect()
}

/// Where kernels run. Addresses stay valid until `release`, and ranges are in bytes.
trait Device {
    /// That of the GPU.
    fn name(&self) -> Option<String> {
        None
    }
    /// Tensor `slot` of `job`.
    fn input(&mut self, job: &Job, slot: usize) -> Result<u64>;
    /// Zeros, but for poison in these ranges.
    fn allocate(&mut self, bytes: usize, poisoned: &[Range<usize>]) -> Result<u64>;
    /// Runs the grid, and waits for the result.
    fn launch(&mut self, launch: Launch, dtype: DType, arguments: Arguments) -> Result<()>;
    /// An allocation, of which at least the ranges that are `wanted` are right.
    fn download(&mut self, address: u64, bytes: usize, wanted: &[Range<usize>]) -> Result<Buffer>;
    fn release(&mut self) -> Result<()>;
}

//! Runs the kernels on a GPU.

use super::launch::{Arguments, Launch};
use super::{Device, nvrtc};
use crate::adapter::{Buffer, Job};
use crate::runtimes::gpu::Memory;
use crate::spec::Spec;
use anyhow::{Context, Result, ensure};
use convict_core::DType;
use cudarc::driver::{CudaModule, DeviceRepr, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use std::ops::Range;
use std::sync::Arc;

/// The least compute capability.
const OLDEST: (i32, i32) = (7, 5);

// SAFETY: it is `repr(C)`, holds only 64-bit integers, and mirrors the kernels' parameter.
unsafe impl DeviceRepr for Arguments {}

pub struct Gpu {
    memory: Memory,
    modules: Vec<Arc<CudaModule>>,
}

impl Gpu {
    pub fn new(spec: &Spec, sources: &[String]) -> Result<Self> {
        let memory = Memory::new()?;
        let (major, minor) = memory.context.compute_capability()?;
        ensure!(
            (major, minor) >= OLDEST,
            "this GPU has compute capability {major}.{minor}, and NVRTC 13 compiles only for 7.5 (Turing) or later"
        );
        let load = |source: &String| {
            let cubin = std::fs::read(nvrtc::cubin(spec, source, major * 10 + minor)?)?;
            Ok(memory.context.load_module(Ptx::from_binary(cubin))?)
        };
        Ok(Self { modules: sources.iter().map(load).collect::<Result<_>>()?, memory })
    }
}

impl Device for Gpu {
    fn name(&self) -> Option<String> {
        self.memory.context.name().ok()
    }

    fn input(&mut self, job: &Job, slot: usize) -> Result<u64> {
        self.memory.input(job, slot)
    }

    fn allocate(&mut self, bytes: usize, poisoned: &[Range<usize>]) -> Result<u64> {
        let address = self.memory.allocate(bytes, poisoned)?;
        // Filling goes on after the call, and must not be timed with the kernels.
        Ok(self.memory.context.synchronize().map(|()| address)?)
    }

    fn launch(&mut self, launch: Launch, dtype: DType, arguments: Arguments) -> Result<()> {
        let function = self.modules[launch.kernel.module()].load_function(&format!("{}_{dtype}", launch.kernel))?;
        let blocks = u32::try_from(launch.blocks).context("the grid is too large")?;
        let block_dim = (launch.kernel.block() as u32, 1, 1);
        let (config, stream) = (
            LaunchConfig { grid_dim: (blocks, 1, 1), block_dim, shared_mem_bytes: 0 },
            self.memory.context.default_stream(),
        );
        // SAFETY: the one argument mirrors the kernel's, and its pointers are live allocations.
        unsafe { stream.launch_builder(&function).arg(&arguments).launch(config) }.context("the launch failed")?;
        stream.synchronize().with_context(|| format!("{} failed", launch.kernel))
    }

    fn download(&mut self, address: u64, bytes: usize, wanted: &[Range<usize>]) -> Result<Buffer> {
        self.memory.download(address, bytes, wanted)
    }

    fn release(&mut self) -> Result<()> {
        self.memory.release()
    }
}

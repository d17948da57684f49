//! Runs the kernels on the CPU, compiled by the C++ compiler.

use super::Device;
use super::launch::{Arguments, Launch};
use crate::adapter::{Buffer, Job, POISON};
use crate::runtimes::{load, shim};
use crate::{coverage, setup};
use anyhow::{Context, Result, ensure};
use convict_core::DType;
use libloading::os::unix::Library;
use std::ffi::c_void;
use std::ops::Range;
use std::path::PathBuf;

pub struct Host {
    modules: Vec<&'static Library>,
    buffers: Vec<Buffer>,
}

/// The library that `kernels` compile to, from the cache if it is there.
pub fn compile(kernels: &str) -> Result<PathBuf> {
    compile_with(kernels, &["-O2"])
}

/// The same with SanitizerCoverage. Its lines are not reported, so it may be optimised a little.
pub fn compile_traced(kernels: &str) -> Result<PathBuf> {
    compile_with(kernels, &[&coverage::FLAGS[..], &["-Og", "-g0"]].concat())
}

fn compile_with(kernels: &str, own_flags: &[&str]) -> Result<PathBuf> {
    let source = [shim::HEADER, &shim::translate(kernels, false)?, include_str!("../../../kernels/host.h")].concat();
    let flags = [&shim::FLAGS[..], own_flags, &[shim::WRAPPING, "-shared", "-fPIC", "-Wl,-Bsymbolic", "-w"]].concat();
    // A release archive brings the library and not the shim's object, so its name depends on no path.
    let name = setup::fingerprint([flags.concat(), shim::source(false), source.clone()].concat());
    let library = setup::built("kernels", &format!("{name}.so"))?;
    if !library.is_file() {
        let runner = shim::object(false)?.display().to_string();
        setup::compile(&library, &source, &[&flags[..], &[&runner]].concat()).context("the kernels do not compile")?;
    }
    Ok(library)
}

impl Host {
    pub fn new(sources: &[String], compile: fn(&str) -> Result<PathBuf>) -> Result<Self> {
        let modules = sources.iter().map(|source| load(&compile(source)?)).collect::<Result<_>>()?;
        Ok(Self { modules, buffers: vec![] })
    }

    fn keep(&mut self, mut buffer: Buffer) -> u64 {
        let address = buffer.as_mut_ptr() as u64;
        self.buffers.push(buffer);
        address
    }
}

impl Device for Host {
    fn input(&mut self, job: &Job, slot: usize) -> Result<u64> {
        Ok(self.keep(job.input(slot)?))
    }

    fn allocate(&mut self, bytes: usize, poisoned: &[Range<usize>]) -> Result<u64> {
        let mut buffer = Buffer::zeroed(bytes)?;
        poisoned.iter().for_each(|range| buffer[range.clone()].fill(POISON));
        Ok(self.keep(buffer))
    }

    fn launch(&mut self, launch: Launch, dtype: DType, arguments: Arguments) -> Result<()> {
        type Entry = unsafe extern "C" fn(*const c_void, u32, u32, &Arguments) -> i32;
        let library = self.modules[launch.kernel.module()];
        let blocks = u32::try_from(launch.blocks).context("the grid is too large")?;
        // SAFETY: this is the signature in host.h. The arguments point into `self.buffers`. A planted fault may stray,
        // into their guard regions.
        let error = unsafe {
            let kernel = *library.get::<*const c_void>(format!("{}_{dtype}", launch.kernel).as_bytes())?;
            library.get::<Entry>(b"launch_on_host")?(kernel, blocks, launch.kernel.block() as u32, &arguments)
        };
        ensure!(error == 0, "the launch failed");
        Ok(())
    }

    fn download(&mut self, address: u64, _: usize, _: &[Range<usize>]) -> Result<Buffer> {
        let nth = self.buffers.iter().position(|buffer| buffer.as_ptr() as u64 == address);
        Ok(self.buffers.swap_remove(nth.context("no such buffer")?))
    }

    fn release(&mut self) -> Result<()> {
        self.buffers.clear();
        Ok(())
    }
}

//! Runs the kernels on the CPU, compiled by the C++ compiler.

use super::Device;
use super::launch::{Arguments, BLOCK, Launch};
use crate::adapter::{Buffer, POISON};
use crate::runtimes::load;
use crate::setup;
use anyhow::{Context, Result};
use convict_core::DType;
use libloading::os::unix::Library;
use std::ops::Range;
use std::path::PathBuf;

// Wrapping makes a planted int32 overflow do here what it does on a GPU.
const FLAGS: [&str; 7] = ["-std=c++17", "-O2", "-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-w"];

pub struct Host {
    library: &'static Library,
    buffers: Vec<Buffer>,
}

/// The library that `kernels` compile to, from the cache if it is there.
pub fn compile(kernels: &str) -> Result<PathBuf> {
    setup::compiled("kernels", &[include_str!("../../../kernels/host.h"), kernels].concat(), &FLAGS)
}

impl Host {
    pub fn new(kernels: &str) -> Result<Self> {
        Ok(Self { library: load(&compile(kernels)?)?, buffers: vec![] })
    }
}

impl Device for Host {
    fn runs_every_thread(&self) -> bool {
        false
    }

    fn upload(&mut self, mut buffer: Buffer) -> Result<u64> {
        let address = buffer.as_mut_ptr() as u64;
        self.buffers.push(buffer);
        Ok(address)
    }

    fn allocate(&mut self, bytes: usize, poisoned: &mut dyn Iterator<Item = Range<usize>>) -> Result<u64> {
        let mut buffer = Buffer::zeroed(bytes)?;
        poisoned.for_each(|range| buffer.get_mut(range).unwrap_or(&mut []).fill(POISON));
        self.upload(buffer)
    }

    fn launch(
        &mut self,
        launch: Launch,
        dtype: DType,
        arguments: Arguments,
        only: Option<&[Range<i64>]>,
    ) -> Result<()> {
        // SAFETY: these are the signatures in host.h and in common.cu's KERNEL.
        let (select, kernel) = unsafe {
            (
                *self.library.get::<unsafe extern "C" fn(u32, u32, u32)>(b"select_thread")?,
                *self
                    .library
                    .get::<unsafe extern "C" fn(Arguments)>(format!("{}_{dtype}", launch.kernel).as_bytes())?,
            )
        };
        let grid = 0..launch.blocks * BLOCK;
        for thread in only.unwrap_or(std::slice::from_ref(&grid)).iter().cloned().flatten().filter(|t| grid.contains(t))
        {
            // SAFETY: the arguments point into `self.buffers`. A planted fault may stray, into their guard regions.
            unsafe {
                select((thread / BLOCK) as u32, BLOCK as u32, (thread % BLOCK) as u32);
                kernel(arguments);
            }
        }
        Ok(())
    }

    fn download(&mut self, address: u64, _: usize) -> Result<Buffer> {
        let nth = self.buffers.iter().position(|buffer| buffer.as_ptr() as u64 == address);
        Ok(self.buffers.swap_remove(nth.context("no such buffer")?))
    }

    fn release(&mut self) {
        self.buffers.clear();
    }
}

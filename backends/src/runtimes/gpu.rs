//! NVIDIA's driver: whether there is a GPU, memory on it, and what its errors mean.

use crate::adapter::{Buffer, Job, POISON};
use crate::protocol::NoGpu;
use anyhow::{Context, Result};
use cudarc::driver::{CudaContext, result, sys};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// After one of these, every later call in the process fails. Each is as the driver, and as the runtime API, words it.
pub const STICKY_ERRORS: [&str; 14] = [
    "CUDA_ERROR_ILLEGAL_ADDRESS",
    "an illegal memory access was encountered",
    "CUDA_ERROR_MISALIGNED_ADDRESS",
    "misaligned address",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION",
    "an illegal instruction was encountered",
    "CUDA_ERROR_LAUNCH_FAILED",
    "unspecified launch failure",
    "CUDA_ERROR_ASSERT",
    "device-side assert triggered",
    "CUDA_ERROR_HARDWARE_STACK_ERROR",
    "hardware stack error",
    "CUDA_ERROR_INVALID_ADDRESS_SPACE",
    "operation not supported on global/shared address space",
];

/// An error unless NVIDIA's driver and a GPU are there.
pub fn present() -> Result<()> {
    static LACK: LazyLock<Option<String>> = LazyLock::new(|| {
        // SAFETY: it only tries to load libcuda. Every other call panics where that is missing.
        if !unsafe { sys::is_culib_present() } {
            return Some("NVIDIA's driver library, libcuda, is not installed".into());
        }
        let device = result::init().and_then(|()| result::device::get(0));
        device.err().map(|error| format!("NVIDIA's driver finds no device ({:?})", error.0))
    });
    LACK.clone().map_or(Ok(()), |why| Err(NoGpu(why).into()))
}

/// Ends the worker if a kernel of any library has spoilt the context, whatever that library made of the error.
pub fn abort_if_spoilt() {
    let error = result::ctx::synchronize().err().map(|error| format!("{:?}", error.0));
    if let Some(error) = error.filter(|error| STICKY_ERRORS.contains(&error.as_str())) {
        crate::tell!("{error}");
        std::process::abort();
    }
}

/// Allocations in the first GPU's primary context, which CUDA's runtime API uses too.
pub struct Memory {
    pub context: Arc<CudaContext>,
    allocations: Vec<u64>,
}

impl Memory {
    pub fn new() -> Result<Self> {
        present()?;
        let context = CudaContext::new(0).context("no GPU: the driver cannot open device 0")?;
        Ok(Self { context, allocations: vec![] })
    }

    /// Zeros, but for poison in these byte ranges.
    pub fn allocate(&mut self, bytes: usize, poisoned: &[Range<usize>]) -> Result<u64> {
        // SAFETY: the memory is filled before anything reads it, and the ranges lie within it.
        unsafe {
            let address = result::malloc_sync(bytes.max(1))?;
            self.allocations.push(address);
            result::memset_d8_sync(address, 0, bytes.max(1))?;
            for range in poisoned.iter().filter(|range| !range.is_empty()) {
                result::memset_d8_sync(address + range.start as u64, POISON, range.len())?;
            }
            Ok(address)
        }
    }

    /// Tensor `slot` of `job`. Of a sparse one, only the marks are sent.
    pub fn input(&mut self, job: &Job, slot: usize) -> Result<u64> {
        self.upload(job.case.tensors()[slot].bytes() as usize, job.pieces(slot)?)
    }

    /// An allocation of so many `bytes`, with zeros but for these `pieces`.
    pub fn upload(&mut self, bytes: usize, pieces: Vec<(usize, Buffer)>) -> Result<u64> {
        let address = self.allocate(bytes, &[])?;
        for (offset, bytes) in pieces.iter().filter(|(_, bytes)| !bytes.is_empty()) {
            // SAFETY: each piece lies within the tensor, and the copy is complete on return.
            unsafe { result::memcpy_htod_sync(address + *offset as u64, &bytes[..]) }?;
        }
        Ok(address)
    }

    /// An allocation of so many `bytes`, with zeros outside the ranges that are `wanted`.
    pub fn download(&self, address: u64, bytes: usize, wanted: &[Range<usize>]) -> Result<Buffer> {
        let mut buffer = Buffer::zeroed(bytes)?;
        if wanted.len() == 1 {
            buffer.use_huge_pages();
        }
        for range in wanted.iter().filter(|range| !range.is_empty()) {
            // SAFETY: the range lies within a live allocation, and the copy is complete on return.
            unsafe { result::memcpy_dtoh_sync(&mut buffer[range.clone()], address + range.start as u64) }?;
        }
        Ok(buffer)
    }

    /// Waits for every kernel, so that none goes on in memory that the next case has, and frees everything.
    pub fn release(&mut self) -> Result<()> {
        self.context.synchronize()?;
        // SAFETY: each address came from `malloc_sync`, and is forgotten here.
        Ok(self.allocations.drain(..).try_for_each(|address| unsafe { result::free_sync(address) })?)
    }
}

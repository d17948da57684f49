//! Runs the kernels on a GPU, compiled by NVRTC.

use super::Device;
use super::launch::{Arguments, BLOCK, Launch};
use crate::adapter::{Buffer, POISON};
use crate::protocol::NoGpu;
use crate::runtimes::load;
use crate::setup;
use crate::spec::{Release, Spec};
use anyhow::{Context, Result, anyhow, ensure};
use convict_core::DType;
use cudarc::driver::{CudaContext, CudaModule, CudaSlice, CudaStream, DevicePtr, DeviceRepr, LaunchConfig};
use cudarc::driver::{PushKernelArg, result, sys};
use cudarc::nvrtc::{self, Ptx};
use std::ops::Range;
use std::sync::Arc;

// SAFETY: it is `repr(C)`, holds only 64-bit integers, and mirrors the kernels' parameter.
unsafe impl DeviceRepr for Arguments {}

/// An error unless NVIDIA's driver and a GPU are there. Loads nothing into a process on a machine without them.
pub fn present() -> Result<()> {
    let nodes = ["/dev/nvidiactl", "/dev/dxg"];
    ensure!(
        nodes.iter().any(|node| std::path::Path::new(node).exists()),
        NoGpu("there is no NVIDIA device here".into())
    );
    // SAFETY: it only tries to load libcuda. Every other call panics where that is missing.
    ensure!(unsafe { sys::is_culib_present() }, NoGpu("NVIDIA's driver library, libcuda, is not installed".into()));
    Ok(())
}

/// Compiles `kernels` to a cubin for `sm_{architecture}`. Needs NVRTC, from `spec` or the system, and no GPU.
pub fn compile(spec: &Spec, kernels: &str, architecture: i32) -> Result<Vec<u8>> {
    match setup::library(spec) {
        Ok(path) => {
            // NVRTC asks for this one by name when it first compiles.
            path.parent()
                .and_then(|folder| setup::find_in(folder, "libnvrtc-builtins.so"))
                .map(|p| load(&p))
                .transpose()?;
            load(&path)?;
        }
        // SAFETY: it only tries to load libnvrtc.
        Err(_) if spec.release == Release::Pinned && unsafe { nvrtc::sys::is_culib_present() } => {}
        Err(error) => return Err(error),
    }
    let source = std::ffi::CString::new(kernels)?;
    let program = nvrtc::result::create_program(&source, Some(c"kernels.cu"))?;
    let options = [format!("--gpu-architecture=sm_{architecture}"), "--std=c++17".into()];
    // SAFETY: `program` is live until it is destroyed at the end, and the cubin's buffer has the size reported.
    unsafe {
        if nvrtc::result::compile_program(program, &options).is_err() {
            let log = nvrtc::result::get_program_log(program)?;
            return Err(anyhow!("NVRTC: {}", std::ffi::CStr::from_ptr(log.as_ptr()).to_string_lossy()));
        }
        let mut size = 0;
        nvrtc::sys::nvrtcGetCUBINSize(program, &mut size).result()?;
        let mut cubin = vec![0u8; size];
        nvrtc::sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result()?;
        nvrtc::result::destroy_program(program)?;
        Ok(cubin)
    }
}

pub struct Gpu {
    stream: Arc<CudaStream>,
    module: Arc<CudaModule>,
    allocations: Vec<CudaSlice<u8>>,
}

impl Gpu {
    pub fn new(spec: &Spec, kernels: &str) -> Result<Self> {
        present()?;
        let context = CudaContext::new(0).context("no GPU: the driver cannot open device 0")?;
        let (major, minor) = context.compute_capability()?;
        let module = context.load_module(Ptx::from_binary(compile(spec, kernels, major * 10 + minor)?))?;
        Ok(Self { stream: context.default_stream(), module, allocations: vec![] })
    }
}

impl Device for Gpu {
    fn runs_every_thread(&self) -> bool {
        true
    }

    fn upload(&mut self, buffer: Buffer) -> Result<u64> {
        let address = self.allocate(buffer.len(), &mut std::iter::empty())?;
        if !buffer.is_empty() {
            // SAFETY: the allocation is as long as the buffer, and the copy is complete on return.
            unsafe { result::memcpy_htod_sync(address, &buffer[..]) }?;
        }
        Ok(address)
    }

    fn allocate(&mut self, bytes: usize, _: &mut dyn Iterator<Item = Range<usize>>) -> Result<u64> {
        // SAFETY: the memory is filled before anything reads it.
        let slice = unsafe { self.stream.alloc::<u8>(bytes.max(1)) }?;
        let address = slice.device_ptr(&self.stream).0;
        self.allocations.push(slice);
        // SAFETY: the allocation has at least this many bytes.
        unsafe { result::memset_d8_async(address, POISON, bytes.max(1), self.stream.cu_stream()) }?;
        self.stream.synchronize()?;
        Ok(address)
    }

    fn launch(&mut self, launch: Launch, dtype: DType, arguments: Arguments, _: Option<&[Range<i64>]>) -> Result<()> {
        let function = self.module.load_function(&format!("{}_{dtype}", launch.kernel))?;
        let blocks = u32::try_from(launch.blocks).context("the grid is too large")?;
        let config = LaunchConfig { grid_dim: (blocks, 1, 1), block_dim: (BLOCK as u32, 1, 1), shared_mem_bytes: 0 };
        // SAFETY: the one argument mirrors the kernel's, and its pointers are live allocations.
        unsafe { self.stream.launch_builder(&function).arg(&arguments).launch(config) }.context("the launch failed")?;
        if let Err(error) = self.stream.synchronize() {
            // A fault inside a kernel spoils the context for good, which is this backend's way of crashing.
            eprintln!("{} failed: {error}", launch.kernel);
            std::process::abort();
        }
        Ok(())
    }

    fn download(&mut self, address: u64, bytes: usize) -> Result<Buffer> {
        let mut buffer = Buffer::zeroed(bytes)?;
        buffer.use_huge_pages();
        if bytes > 0 {
            // SAFETY: `address` is a live allocation of this many bytes, and the copy is complete on return.
            unsafe { result::memcpy_dtoh_sync(&mut buffer[..], address) }?;
        }
        Ok(buffer)
    }

    fn release(&mut self) {
        self.allocations.clear();
    }
}

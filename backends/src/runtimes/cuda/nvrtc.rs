//! Compiles the kernels for a GPU. That needs NVRTC, from the cache or the system, and no GPU.

use crate::runtimes::load;
use crate::setup;
use crate::spec::{Release, Spec};
use anyhow::{Result, anyhow};
use cudarc::nvrtc;
use std::fs;
use std::path::PathBuf;

/// The cubin of `kernels` for `sm_{architecture}`, from the cache if it is there. The source lies beside it.
pub fn cubin(spec: &Spec, kernels: &str, architecture: i32) -> Result<PathBuf> {
    let name = setup::fingerprint(format!("{:?} {kernels}", spec.release));
    let path = setup::home()?.join("cubins").join(format!("{name}-sm_{architecture}.cubin"));
    if !path.is_file() {
        load_nvrtc(spec)?;
        let cubin = compile(kernels, architecture)?;
        setup::make(&path.with_extension("cu"), |file| Ok(fs::write(file, kernels)?))?;
        setup::make(&path, |file| Ok(fs::write(file, cubin)?))?;
    }
    Ok(path)
}

fn load_nvrtc(spec: &Spec) -> Result<()> {
    match setup::library(spec) {
        Ok(path) => {
            // NVRTC asks for this one by name when it first compiles.
            let builtins = path.parent().and_then(|folder| setup::find_in(folder, "libnvrtc-builtins.so"));
            builtins.iter().chain([&path]).try_for_each(|library| load(library).map(drop))
        }
        // SAFETY: it only tries to load libnvrtc.
        Err(_) if spec.release == Release::Pinned && unsafe { nvrtc::sys::is_culib_present() } => Ok(()),
        Err(error) => Err(error),
    }
}

fn compile(kernels: &str, architecture: i32) -> Result<Vec<u8>> {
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

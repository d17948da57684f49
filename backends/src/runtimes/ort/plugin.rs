//! Execution providers that are libraries of their own.
//!
//! Their calls came with version 22 of the C API. Built for that version, the `ort` crate refuses older releases, so
//! the calls are taken from the API's table here. That table only ever grows at its end.

use anyhow::{Context, Result, ensure};
use ort::AsPointer;
use ort::environment::Environment;
use ort::session::builder::SessionBuilder;
use ort::sys::{OrtApiBase, OrtEnv, OrtSessionOptions, OrtStatusPtr};
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

type Device = *const c_void;
type Texts = *const *const c_char;

/// The places and the signatures of the calls, as in onnxruntime_c_api.h.
#[repr(C)]
struct Api {
    _earlier: [usize; 301],
    register_library: unsafe extern "system" fn(*const OrtEnv, *const c_char, *const c_char) -> OrtStatusPtr,
    _unregister_library: usize,
    devices: unsafe extern "system" fn(*const OrtEnv, *mut *const Device, *mut usize) -> OrtStatusPtr,
    append: unsafe extern "system" fn(
        *mut OrtSessionOptions,
        *const OrtEnv,
        *const Device,
        usize,
        Texts,
        Texts,
        usize,
    ) -> OrtStatusPtr,
    _policies_and_hardware: [usize; 7],
    provider_name: unsafe extern "system" fn(Device) -> *const c_char,
}

pub struct Plugin {
    api: &'static Api,
    environment: *const OrtEnv,
    device: Device,
}

impl Plugin {
    /// Registers the library at `path`, and takes the first device that it offers. `environment` must outlive it.
    pub fn register(base: &OrtApiBase, environment: &Environment, path: &Path) -> Result<Self> {
        ensure!(path.is_file(), "{} does not exist", path.display());
        // SAFETY: a release that has this version returns a static table, of which `Api` is the start.
        let api = unsafe { (base.GetApi)(22).cast::<Api>().as_ref() };
        let api = api.context("a plug-in needs ONNX Runtime 1.22 or later")?;
        let (environment, file) = (environment.ptr(), CString::new(path.as_os_str().as_bytes())?);
        let before = devices(api, environment)?;
        // SAFETY: the environment is live, and both texts are C strings.
        unsafe {
            ort::Error::result_from_status((api.register_library)(environment, c"convict".as_ptr(), file.as_ptr()))
        }
        .map_err(|error| anyhow::anyhow!("{} is no plug-in that this release can load: {error}", path.display()))?;
        let device = devices(api, environment)?.into_iter().find(|device| !before.contains(device));
        Ok(Self { api, environment, device: device.context("the plug-in offers no device on this machine")? })
    }

    pub fn name(&self) -> String {
        // SAFETY: the device is the environment's, and has a C string for a name.
        unsafe { CStr::from_ptr((self.api.provider_name)(self.device)) }.to_string_lossy().into_owned()
    }

    pub fn append(
        &self,
        builder: &mut SessionBuilder,
        keys: &[*const c_char],
        values: &[*const c_char],
    ) -> ort::Result<()> {
        let (options, count) = (builder.ptr_mut(), keys.len().min(values.len()));
        // SAFETY: there is one device, and `count` C strings in each list.
        unsafe {
            let append = self.api.append;
            ort::Error::result_from_status(append(
                options,
                self.environment,
                &self.device,
                1,
                keys.as_ptr(),
                values.as_ptr(),
                count,
            ))
        }
    }
}

fn devices(api: &Api, environment: *const OrtEnv) -> Result<Vec<Device>> {
    let (mut first, mut count) = (std::ptr::null(), 0);
    // SAFETY: after success the list has `count` devices. The CPU is always one.
    unsafe {
        ort::Error::result_from_status((api.devices)(environment, &mut first, &mut count))?;
        Ok(std::slice::from_raw_parts(first, count).to_vec())
    }
}

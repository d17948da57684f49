//! Finds the execution provider that a spec names, and adds it to a session.

use super::plugin::Plugin;
use super::webgpu;
use crate::spec::Spec;
use anyhow::{Context, Result};
use convict_core::join;
use ort::AsPointer;
use ort::environment::Environment;
use ort::ep::{self, ArbitrarilyConfigurableExecutionProvider, ExecutionProvider};
use ort::session::builder::SessionBuilder;
use std::ffi::{CStr, CString};
use std::path::Path;

pub const SUFFIX: &str = "ExecutionProvider";

pub enum Provider {
    Cpu,
    /// By its name without [`SUFFIX`].
    BuiltIn(String),
    Plugin(Plugin),
}

impl Provider {
    pub fn of(spec: &Spec, base: &ort::sys::OrtApiBase, environment: &Environment) -> Result<Self> {
        let Some(wanted) = super::provider(spec) else { return Ok(Self::Cpu) };
        let plugin = |path: &Path| Plugin::register(base, environment, path).map(Self::Plugin);
        if wanted.contains('/') {
            return plugin(Path::new(wanted));
        }
        let built_in = built_in()?;
        match built_in.iter().find(|name| name.eq_ignore_ascii_case(wanted)) {
            None if webgpu::is_wanted(spec) => plugin(&webgpu::library(spec)?),
            found => found.cloned().map(Self::BuiltIn).with_context(|| {
                let names = join(&built_in, ", ").to_lowercase();
                format!("this build has no provider `{wanted}`; it has {names}, and takes webgpu or a plug-in's path")
            }),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Cpu => format!("CPU{SUFFIX}"),
            Self::BuiltIn(name) => format!("{name}{SUFFIX}"),
            Self::Plugin(plugin) => plugin.name(),
        }
    }

    pub fn append(&self, builder: &mut SessionBuilder, options: &[(String, String)]) -> ort::Result<()> {
        let text = |text: &String| CString::new(text.as_str()).map_err(ort::Error::wrap);
        let texts: Vec<_> =
            options.iter().map(|(key, value)| Ok((text(key)?, text(value)?))).collect::<ort::Result<_>>()?;
        let (keys, values): (Vec<_>, Vec<_>) = texts.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr())).unzip();
        let name = match self {
            // The arena rounds a large output up to a power of two, and hands out memory that is not poisoned.
            Self::Cpu => return ep::CPU::default().with_arena_allocator(false).register(builder),
            Self::Plugin(plugin) => return plugin.append(builder, &keys, &values),
            Self::BuiltIn(name) => name,
        };
        let mut by_name = |name: &String| {
            let (name, append) = (text(name)?, ort::api().SessionOptionsAppendExecutionProvider);
            // SAFETY: the name is a C string, and so are the `keys.len()` items of each list.
            unsafe {
                ort::Error::result_from_status(append(
                    builder.ptr_mut(),
                    name.as_ptr(),
                    keys.as_ptr(),
                    values.as_ptr(),
                    keys.len(),
                ))
            }
        };
        // These have calls of their own in the C API.
        match name.as_str() {
            "CUDA" => configured::<ep::CUDA>(options).register(builder),
            "Tensorrt" => configured::<ep::TensorRT>(options).register(builder),
            "Dnnl" => configured::<ep::OneDNN>(options).register(builder),
            "ROCM" => configured::<ep::ROCm>(options).register(builder),
            "CANN" => configured::<ep::CANN>(options).register(builder),
            "ACL" => ep::ACL::default().register(builder),
            // Releases before 1.22 know only a short name, mostly in capitals.
            _ => by_name(&self.name())
                .or_else(|error| by_name(name).or_else(|_| by_name(&name.to_uppercase())).or(Err(error))),
        }
    }
}

fn configured<P: ArbitrarilyConfigurableExecutionProvider + Default>(options: &[(String, String)]) -> P {
    options.iter().fold(P::default(), |provider, (key, value)| provider.with_arbitrary_config(key, value))
}

/// The providers that the loaded library was built with, each without [`SUFFIX`].
fn built_in() -> Result<Vec<String>> {
    let (mut first, mut count) = (std::ptr::null_mut(), 0);
    // SAFETY: after success the list has `count` C strings. It is small, and is never freed.
    unsafe {
        ort::Error::result_from_status((ort::api().GetAvailableProviders)(&mut first, &mut count))?;
        let names = std::slice::from_raw_parts(first, count as usize).iter();
        Ok(names.map(|&name| CStr::from_ptr(name).to_string_lossy().trim_end_matches(SUFFIX).to_owned()).collect())
    }
}

//! `ep=webgpu`: the plug-in, and a Vulkan driver for it to run on.

use super::vulkan;
use crate::package::Wheel;
use crate::protocol::Description;
use crate::runtimes::load;
use crate::setup::{self, conda};
use crate::spec::{Purpose, Setting, Spec, choice};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

const PLUGIN: Wheel = Wheel {
    distribution: "onnxruntime-ep-webgpu",
    version: "0.4.0",
    sha256: "5d8c961eda91a88961cad1fb7621f389f006b18497d6ea9ecf96f729f066cbfb",
    keep: &[".so"],
};
const PLUGIN_FILE: &str = "onnxruntime_ep_webgpu/libonnxruntime_providers_webgpu.so";

const LAVAPIPE: conda::Environment = conda::Environment {
    folder: "tools/lavapipe",
    packages: &["mesa-lavapipe=26.2.3", "libvulkan-loader"],
    platform: "linux-64",
};
pub const NAME: &str = "WebGpuExecutionProvider";
const LOADER: &str = "libvulkan.so.1";
/// The loader and the manifest of each software driver. Lavapipe's are in the cache, and Chromium brings SwiftShader.
const LAVAPIPE_FILES: [&str; 2] = ["lib/libvulkan.so.1", "share/vulkan/icd.d/lvp_icd.x86_64.json"];
const SWIFTSHADER_FILES: [&str; 2] = ["/usr/lib/chromium/libvulkan.so.1", "/usr/lib/chromium/vk_swiftshader_icd.json"];
/// In the order in which they are tried. SwiftShader is several times slower than lavapipe.
const DRIVERS: [&str; 4] = ["any", "system", "lavapipe", "swiftshader"];
const ADVICE: &str = "no Vulkan driver serves. Install your GPU's driver and libvulkan1; or put micromamba, mamba or \
                      conda on PATH and run `convict setup ort:ep=webgpu`; or install Debian's chromium-common";

pub const DRIVER: Setting =
    Setting { key: "driver", purpose: Purpose::Detail(&["ep"]), read: |value| choice(value, &DRIVERS) };
/// A file that gets every shader.
pub const SHADERS: Setting = Setting { key: "shaders", purpose: Purpose::Detail(&["ep"]), read: crate::spec::path };

pub fn is_wanted(spec: &Spec) -> bool {
    super::provider(spec) == Some("webgpu")
}

fn software_driver(name: &str) -> Option<[PathBuf; 2]> {
    let files = match name {
        "lavapipe" => LAVAPIPE.root().map(|root| LAVAPIPE_FILES.map(|file| root.join(file))),
        "swiftshader" => Some(SWIFTSHADER_FILES.map(PathBuf::from)),
        _ => None,
    };
    files.filter(|files| files.iter().all(|file| file.is_file()))
}

/// A driver that the plug-in rejects stays loaded, so each is tried in a worker of its own.
pub fn attempts(spec: &Spec) -> Vec<Spec> {
    let present = DRIVERS[1..].iter().filter(|&&name| name == "system" || software_driver(name).is_some());
    let attempts: Vec<Spec> = present.filter_map(|name| spec.with(DRIVER.key, name).ok()).collect();
    if is_wanted(spec) && spec.option(DRIVER.key).is_none() { attempts } else { vec![spec.clone()] }
}

pub fn install(spec: &Spec) -> Result<()> {
    if !is_wanted(spec) {
        return Ok(());
    }
    setup::unpack_wheel(&PLUGIN)?;
    let system_serves = || spec.with(DRIVER.key, "system").and_then(|spec| load_in_a_worker(&spec)).is_ok();
    match spec.option(DRIVER.key) {
        Some("lavapipe") => LAVAPIPE.install(),
        None if conda::client().is_some() && LAVAPIPE.root().is_none() && !system_serves() => LAVAPIPE.install(),
        _ => Ok(()),
    }
}

pub fn library(spec: &Spec) -> Result<PathBuf> {
    let path = Some(setup::wheel_folder(&PLUGIN)?.join(PLUGIN_FILE)).filter(|path| path.is_file());
    let path = path.ok_or_else(|| setup::not_installed(spec))?;
    // It passes over an option that it does not know. Those that it does know, it holds as text.
    for (key, _) in spec.family(super::PROVIDER_OPTIONS.key) {
        let (bytes, name) = (std::fs::read(&path)?, format!("ep.webgpuexecutionprovider.{key}\0"));
        let known = bytes.windows(name.len()).any(|window| window == name.as_bytes());
        ensure!(known, "the WebGPU provider has no option `{key}`");
    }
    Ok(path)
}

fn set(variable: &str, value: &Path) {
    // SAFETY: the worker has no other thread until a driver is loaded.
    unsafe { std::env::set_var(variable, value) }
}

/// Sets what the provider reads when it is registered.
pub fn prepare(spec: &Spec) {
    set("ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER", "1".as_ref());
    spec.option(SHADERS.key).into_iter().for_each(|file| set("ORT_WEBGPU_EP_SHADER_DUMP_FILE", file.as_ref()));
}

/// Loads the driver that `spec` names, and says what it is.
pub fn load_driver(spec: &Spec, description: Description) -> Result<Description> {
    let name = spec.option(DRIVER.key).unwrap_or("system");
    set("LP_NUM_THREADS", "1".as_ref());
    set("MESA_SHADER_CACHE_DIR", &setup::home()?.join("shaders"));
    let loader = match (name, software_driver(name)) {
        (_, Some([loader, manifest])) => {
            ["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].iter().for_each(|key| set(key, &manifest));
            load(&loader)?
        }
        // The user may have named a driver by VK_ICD_FILENAMES on a system that has no loader.
        ("system", _) => {
            let others = DRIVERS.iter().filter_map(|name| software_driver(name)).map(|[loader, _]| loader);
            [LOADER.into()].into_iter().chain(others).find_map(|path| load(&path).ok()).context(ADVICE)?
        }
        _ => bail!("{name} is not installed, so {ADVICE}"),
    };
    let adapter = vulkan::preferred_adapter(loader).context(ADVICE)?;
    let (processor, what) = match adapter.is_software {
        true if adapter.name.contains("SwiftShader") => ("swiftshader", "a software driver"),
        true => ("lavapipe", "a software driver"),
        false => ("gpu", "a GPU"),
    };
    let (device, processor) = (Some(format!("WebGPU on {}, {what}", adapter.name)), Some(processor.into()));
    Ok(Description { device, processor, pack: 8, transforms: false, has_layouts: true, ..description })
}

/// For the error of a first model, which is how a driver that the plug-in rejects shows.
pub fn advice(spec: &Spec) -> &'static str {
    if is_wanted(spec) && spec.family(super::PROVIDER_OPTIONS.key).is_empty() { ADVICE } else { "a first model fails" }
}

/// The provider's options for a model, unless the user gives them.
pub fn default_options(prefers_nchw: bool) -> Vec<(&'static str, &'static str)> {
    // The device holds the compiled shaders, and would go with each session.
    [("preserveDevice", "1")].into_iter().chain(prefers_nchw.then_some(("preferredLayout", "NCHW"))).collect()
}

pub fn export_context(spec: &Spec) -> Value {
    let lavapipe = LAVAPIPE_FILES.map(|file| format!("{}/{file}", LAVAPIPE.folder));
    let package = format!("{}=={}", PLUGIN.distribution, PLUGIN.version);
    if is_wanted(spec) { json!({"package": package, "drivers": [lavapipe, SWIFTSHADER_FILES]}) } else { Value::Null }
}

/// A worker that is sent nothing greets, and ends.
fn load_in_a_worker(spec: &Spec) -> Result<Description> {
    let output = std::process::Command::new(std::env::current_exe()?).arg("worker").arg(spec.to_string()).output()?;
    let greeting: crate::protocol::Greeting = crate::protocol::parse(&output.stdout)?.0;
    greeting.description()
}

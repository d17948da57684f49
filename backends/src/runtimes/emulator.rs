//! `arch=aarch64`: the makers' ARM wheels, in an ARM Python under QEMU's user mode.

use super::python::Interpreter;
use crate::package::{Contents, Edition, Wheel};
use crate::setup::{self, conda::Environment};
use crate::spec::{Purpose, Release, Setting, Spec, choice};
use anyhow::{Context, Result, ensure};
use convict_core::{Case, DType};
use serde_json::{Value, json};
use std::process::Command;

const QEMU: Environment =
    Environment { folder: "tools/qemu", packages: &["qemu-execve-aarch64=10.2.2"], platform: "linux-64" };
const PYTHON: Environment =
    Environment { folder: "tools/python-aarch64", packages: &["python=3.11", "libstdcxx"], platform: "linux-aarch64" };
/// Inside those two: the emulator, the ARM C library that comes with it, and the interpreter.
const PROGRAM: &str = "bin/qemu-execve-aarch64";
const SYSROOT: &str = "aarch64-conda-linux-gnu/sysroot";
const INTERPRETER: &str = "bin/python3.11";
/// NEON with float16 arithmetic and no SVE, as in most phones and in Graviton 2.
const DEFAULT_MODEL: &str = "neoverse-n1";
/// A small case takes up to a second, where natively it takes 30 ms, and a new fork has its code to translate first.
const SLOWNESS: u32 = 4;

/// What the wheels need. Later releases of ml_dtypes take 12 s to import under QEMU.
const PACKAGES: &[&str] = &["numpy", super::python::ONNX, "ml_dtypes==0.5.4", "packaging"];

pub const ARCH: Setting =
    Setting { key: "arch", purpose: Purpose::Target, read: |value| choice(value, &["x86_64", "aarch64"]) };

pub const MODEL: Setting = Setting {
    key: "cpu",
    purpose: Purpose::Detail(&["arch"]),
    read: |value| {
        let plain = !value.is_empty() && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(plain, "`{value}` is not the name of one of QEMU's CPU models, such as cortex-a53");
        Ok(Some(value.to_ascii_lowercase()).filter(|model| model != DEFAULT_MODEL))
    },
};

/// A runtime's aarch64 `wheel`, behind its `wrapper`.
pub(crate) const fn edition(wheel: Wheel, wrapper: &'static str) -> Edition {
    Edition { name: "aarch64", example: "arch=aarch64", contents: Contents::Aarch64 { wheel, with: PACKAGES, wrapper } }
}

pub fn is_wanted(spec: &Spec) -> bool {
    spec.option(ARCH.key).is_some()
}

fn model(spec: &Spec) -> &str {
    spec.option(MODEL.key).unwrap_or(DEFAULT_MODEL)
}

pub fn check(spec: &Spec) -> Result<()> {
    anyhow::ensure!(!(is_wanted(spec) && super::fence::is_wanted(spec)), "an emulated runtime cannot be fenced");
    let is_own_build = matches!(spec.release, Release::Path(_));
    ensure!(!(is_wanted(spec) && is_own_build), "arch=aarch64 runs published releases; test @PATH on an ARM machine");
    ensure!(!is_wanted(spec) || spec.targets().count() == 1, "arch=aarch64 runs the CPU alone");
    Ok(())
}

/// Also installs the release for this machine, to tell which findings only ARM has.
pub fn install(spec: &Spec) -> Result<()> {
    if is_wanted(spec) {
        QEMU.install()?;
        PYTHON.install()?;
        setup::unpack(&spec.on_this_cpu())?;
    }
    Ok(())
}

/// Starts the wrapper of `spec` under the emulator.
pub fn start(spec: &Spec) -> Result<Interpreter> {
    let (qemu, python) = QEMU.root().zip(PYTHON.root()).with_context(|| setup::not_installed(spec))?;
    let models = Command::new(qemu.join(PROGRAM)).args(["-cpu", "help"]).output().context("cannot start QEMU")?.stdout;
    let models: Vec<_> = str::from_utf8(&models)?.lines().skip(1).map(str::trim).collect();
    ensure!(models.contains(&model(spec)), "QEMU has no CPU `{}`; it has {}", model(spec), models.join(", "));
    let mut command = Command::new(qemu.join(PROGRAM));
    command.arg("-L").arg(qemu.join(SYSROOT)).args(["-cpu", model(spec)]).arg(python.join(INTERPRETER));
    // These would bring this machine's libraries.
    for variable in ["LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONHOME"] {
        command.env_remove(variable);
    }
    command.env("PYTHONNOUSERSITE", "1");
    let mut interpreter = Interpreter::start(spec, command)?;
    interpreter.also_declines = declines;
    let description = &mut interpreter.description;
    description.device = Some(format!("aarch64, emulated: QEMU's {}", model(spec)));
    (description.processor, description.slowness) = (Some("aarch64".into()), Some(SLOWNESS));
    Ok(interpreter)
}

/// What the Python packages cannot carry.
pub fn declines(case: &Case) -> Option<String> {
    (case.dtype == DType::BF16).then(|| "bfloat16 is not passed to an emulated runtime".into())
}

/// Where an exported script finds all this in the cache, if `spec` is emulated.
pub fn export_context(spec: &Spec) -> Result<Value> {
    if !is_wanted(spec) {
        return Ok(Value::Null);
    }
    let root = setup::root(spec)?;
    Ok(json!({
        "qemu": format!("{}/{PROGRAM}", QEMU.folder),
        "sysroot": format!("{}/{SYSROOT}", QEMU.folder),
        "python": format!("{}/{INTERPRETER}", PYTHON.folder),
        "packages": root.strip_prefix(setup::home()?)?,
        "model": model(spec),
        "setup": spec.without_tuning().to_string(),
    }))
}

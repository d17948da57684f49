//! The list of runtimes, and what each must say about itself.

use crate::Spec;
use crate::adapters::{cuda, openvino, ort, python, torch};
use crate::setup::Package;
use crate::worker::Backend;
use anyhow::{Result, bail};
use convict_core::{Case, Isa, oracle::Plan};

pub(crate) static RUNTIMES: &[&Runtime] = &[
    &ort::RUNTIME,
    &openvino::RUNTIME,
    &torch::RUNTIME,
    &cuda::HOST,
    &cuda::GPU,
    &python::PYTHON,
    &python::MNN,
    &python::ONNX2TORCH,
    &python::REFERENCE,
];

/// Who maintains a runtime, which decides the form of a reproducer and of a bug report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Project {
    OnnxRuntime,
    OpenVino,
    PyTorch,
    /// Behind the `onnx.backend` interface: through this source of ours, or as the module that the user names.
    Python(Option<&'static str>),
    Convict,
}

impl Project {
    pub fn name(self) -> &'static str {
        match self {
            Self::OnnxRuntime => "OnnxRuntime",
            Self::OpenVino => "OpenVino",
            Self::PyTorch => "PyTorch",
            Self::Python(_) => "Python",
            Self::Convict => "Convict",
        }
    }
}

pub struct Runtime {
    pub name: &'static str,
    pub project: Project,
    pub(crate) options: &'static [Setting],
    /// Its published wheels.
    pub package: Option<&'static Package>,
    /// What `convict setup` does once the wheels are unpacked.
    pub(crate) finish_setup: fn(&Spec) -> Result<()>,
    /// The variables that hold it to an instruction set. A worker serves one such environment.
    pub isa_environment: fn(Isa) -> Vec<(&'static str, &'static str)>,
    /// The bytes that it is expected to touch for a large case, besides the case's own inputs.
    pub(crate) footprint: fn(&Spec, &Case, &Plan) -> u64,
    /// Loads it. Called in a worker only.
    pub(crate) open: fn(&Spec) -> Result<Box<dyn Backend>>,
}

/// A `KEY=VALUE` option.
pub(crate) struct Setting {
    pub key: &'static str,
    /// The value in its usual spelling, or `None` for the default.
    pub read: fn(&str) -> Result<Option<String>>,
}

/// Reads one of `choices`, of which the first is the default.
pub(crate) fn choice(value: &str, choices: &[&str]) -> Result<Option<String>> {
    match choices.iter().position(|choice| choice.eq_ignore_ascii_case(value)) {
        Some(0) => Ok(None),
        Some(nth) => Ok(Some(choices[nth].into())),
        None => bail!("`{value}` is not one of {}", choices.join(", ")),
    }
}

pub(crate) const DEVICE: Setting = Setting { key: "device", read: |value| choice(value, &["cpu", "cuda"]) };

fn parse(specs: &[&str]) -> Vec<Spec> {
    specs.iter().map(|spec| spec.parse().expect("a built-in spec")).collect()
}

/// The backends that run when none is named.
pub fn defaults() -> Vec<Spec> {
    let mut specs = parse(&["ort", "ort:opt=off", "openvino", "torch", "cuda-host"]);
    if cuda::gpu_present().is_ok() {
        specs.extend(parse(&["cuda"]));
    }
    specs
}

/// The backends worth listing that are not among the [`defaults`].
pub fn others() -> Vec<Spec> {
    let defaults = defaults();
    parse(&["cuda", "ort:device=cuda", "torch:device=cuda", "mnn", "onnx2torch", "onnx-reference"])
        .into_iter()
        .filter(|spec| !defaults.contains(spec))
        .collect()
}

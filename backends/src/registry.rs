//! The list of runtimes. A new one needs a line here, and nothing else outside its own folder.

use crate::runtimes::{self, cuda, gpu, openvino, ort, python, rewriters, torch};
use crate::setup::{home, interpreter_tag, root};
use crate::spec::{Runtime, Spec};
use anyhow::{Context, Result};
use convict_core::abridge;
use std::fs;

static RUNTIMES: &[&Runtime] = &[
    &ort::RUNTIME,
    &openvino::RUNTIME,
    &torch::RUNTIME,
    &cuda::HOST,
    &cuda::GPU,
    &runtimes::kernel::RUNTIME,
    &python::PYTHON,
    &python::MNN,
    &python::ONNX2TORCH,
    &python::REFERENCE,
    &runtimes::opencv::RUNTIME,
    &runtimes::tract::RUNTIME,
    &runtimes::ncnn::RUNTIME,
    &rewriters::OPTIMIZER,
    &rewriters::SLIM,
    &rewriters::SIM,
    &rewriters::OWN,
];

impl std::str::FromStr for Spec {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, RUNTIMES).with_context(|| format!("`{}` is not a backend", abridge(text, 200)))
    }
}

fn parse(specs: &[&str]) -> Vec<Spec> {
    specs.iter().map(|spec| spec.parse().expect("a built-in spec")).collect()
}

/// The backends that run when none is named.
pub fn defaults() -> Vec<Spec> {
    let mut specs = parse(&["ort", "ort:opt=off", "openvino", "torch", "cuda-host"]);
    if gpu::present().is_ok() {
        specs.extend(parse(&["cuda"]));
    }
    specs
}

/// The backend that works out the tensors of a user's model, node by node, and infers their shapes.
pub fn reference() -> Spec {
    parse(&["ort:opt=off"]).remove(0)
}

/// The backends worth listing that are not among the [`defaults`].
pub fn others() -> Vec<Spec> {
    let defaults = defaults();
    RUNTIMES.iter().flat_map(|runtime| parse(runtime.listed)).filter(|spec| !defaults.contains(spec)).collect()
}

/// The releases in the cache besides the pinned ones.
pub fn other_releases() -> Vec<Spec> {
    let list = |folder: &str| fs::read_dir(home().ok()?.join("runtimes").join(folder)).ok();
    let entries = [""].into_iter().chain(interpreter_tag()).filter_map(list).flatten().flatten();
    let spec = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (runtime, version) = name.rsplit_once('-')?;
        let editions = RUNTIMES.iter().filter_map(|one| one.package).flat_map(|package| package.editions);
        let mut named = editions.filter_map(|edition| {
            let runtime = runtime.strip_suffix(edition.name)?.strip_suffix('-')?;
            Some(format!("{runtime}@{version}:{}", edition.example))
        });
        let spec: Spec = named.next().unwrap_or(format!("{runtime}@{version}")).parse().ok()?;
        (spec.runtime.package?.pinned != version && root(&spec).ok()? == entry.path()).then_some(spec)
    };
    let mut specs: Vec<Spec> = entries.filter_map(spec).collect();
    specs.sort_by_key(Spec::to_string);
    specs
}

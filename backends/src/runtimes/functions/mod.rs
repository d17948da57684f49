//! `kernel@FILE.py`: a user's functions, named and shaped as in `torch.nn.functional` (docs/python-kernels.md).

mod adapter;
mod invocation;

use super::python::WRAPPED;
use super::torch;
use crate::spec::{DEVICE, Export, PathNames, Purpose, Runtime, Setting, Spec, verbatim};
use anyhow::{Context, Result, ensure};
use convict_core::{Case, join};
use invocation::Invocation;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const STARTER: &str = include_str!("../../../../examples/kernel/pool.py");

/// The one function to test, as `NAME` or as `NAME/OWN_NAME` if the file calls it something else.
pub const ONLY: Setting = Setting { key: "only", purpose: Purpose::Tuning, read: verbatim };

/// A spec of `kernel` gets this runtime in its place once its path is known.
pub static RUNTIME: Runtime = Runtime {
    name: "kernel",
    path: PathNames::Subject,
    export: Export {
        script: concat!(include_str!("repro.py.j2"), include_str!("../torch/tensors.py.j2")),
        report: include_str!("report.md.j2"),
        context: export_context,
        ..Export::PLAIN
    },
    options: &[DEVICE, ONLY],
    open: adapter::open,
    loads_onnx: false,
    takes: |case| Invocation::of(case).is_ok(),
    ..WRAPPED
};

pub fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case("py"))
}

fn file(spec: &Spec) -> Result<PathBuf> {
    Ok(std::path::absolute(spec.path().context("it names no file")?)?)
}

/// The file's own name for the function that `only` names. Empty without that option.
fn only(spec: &Spec) -> Result<BTreeMap<&str, &str>> {
    let Some(text) = spec.option(ONLY.key) else { return Ok(BTreeMap::new()) };
    let ((name, own), all) = (text.split_once('/').unwrap_or((text, text)), invocation::names());
    ensure!(all.iter().any(|one| one == name), "`{name}` is none of {}", join(all, ", "));
    Ok([(name, own)].into())
}

fn export_context(spec: &Spec, case: &Case) -> Result<serde_json::Value> {
    let call = Invocation::of(case).map_err(anyhow::Error::msg)?;
    let own_name = only(spec)?.get(&*call.name).map_or(call.name.clone(), |own| (*own).into());
    // A script loads the file just as a run does.
    let source = adapter::SOURCE.split("\n\n\n");
    let loader = source.filter(|part| part.starts_with("def import_file") || part.starts_with("def interpret_triton"));
    let loader = Vec::from_iter(join(loader, "\n\n\n").lines().map(String::from));
    Ok(
        json!({ "file": file(spec)?, "function": own_name, "call": call, "layouts": torch::layouts(case), "loader": loader }),
    )
}

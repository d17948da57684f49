//! Any module with the `onnx.backend` interface, and the runtimes that convict wraps in one (backends/python).

mod interpreter;

pub use interpreter::{Answered, Interpreter};

use crate::adapter::Adapter;
use crate::cost;
use crate::package::{Contents, Package};
use crate::setup;
use crate::spec::{DEVICE, Export, PathNames, Purpose, Release, Runtime, Setting, Spec};
use anyhow::{Result, ensure};
use convict_core::Case;
use serde_json::json;
use std::process::Command;

pub const ONNX: &str = "onnx==1.24.0";

/// What every runtime behind this interface has in common.
pub const WRAPPED: Runtime = Runtime {
    export: Export { script: include_str!("repro.py.j2"), context: export_context, ..Export::PLAIN },
    path: PathNames::Interpreter,
    footprint: |_, case, plan| 4 * (cost::input_bytes(case) + cost::output_bytes(case, plan)),
    open,
    ..Runtime::PLAIN
};

pub static PYTHON: Runtime = Runtime {
    name: "python",
    options: &[Setting { key: "module", purpose: Purpose::Required("pkg.backend"), read: module_name }, DEVICE],
    ..WRAPPED
};

pub static MNN: Runtime = Runtime {
    name: "mnn",
    listed: &["mnn"],
    options: &[DEVICE],
    package: Some(&Package {
        pinned: "3.6.1",
        oldest: "3.0.0",
        contents: Contents::Python {
            distribution: "MNN",
            with: &[ONNX],
            wrapper: include_str!("../../../python/mnn_adapter.py"),
        },
        editions: &[],
    }),
    ..WRAPPED
};

pub static ONNX2TORCH: Runtime = Runtime {
    name: "onnx2torch",
    listed: &["onnx2torch"],
    package: Some(&Package {
        pinned: "1.5.15",
        oldest: "1.5.0",
        contents: Contents::Python {
            distribution: "onnx2torch",
            with: &[ONNX, "torch==2.15.0", "torchvision"],
            wrapper: include_str!("../../../python/onnx2torch_adapter.py"),
        },
        editions: &[],
    }),
    ..WRAPPED
};

pub static REFERENCE: Runtime = Runtime {
    name: "onnx-reference",
    listed: &["onnx-reference"],
    package: Some(&Package {
        pinned: "1.24.0",
        oldest: "1.17.0",
        contents: Contents::Python {
            distribution: "onnx",
            with: &[],
            wrapper: include_str!("../../../python/reference_adapter.py"),
        },
        editions: &[],
    }),
    ..WRAPPED
};

pub fn module_name(text: &str) -> Result<Option<String>> {
    let is_identifier = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(text.split('.').all(is_identifier), "`{text}` is not the name of a Python module");
    Ok(Some(text.into()))
}

fn export_context(spec: &Spec, _: &Case) -> Result<serde_json::Value> {
    let import = || format!("from {} import prepare", spec.option("module").unwrap_or_default());
    Ok(script_context(&spec.wrapper().map_or_else(import, String::from), spec.option("module")))
}

/// What an exported script needs: the `source` that defines `prepare`, and the user's `module` if that imports one.
pub fn script_context(source: &str, module: Option<&str>) -> serde_json::Value {
    json!({ "source": source.lines().collect::<Vec<_>>(), "module": module })
}

/// The Python that has `spec`.
pub fn interpreter(spec: &Spec) -> Command {
    Command::new(if let Release::Path(path) = &spec.release { path.into() } else { setup::python() })
}

fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    Ok(Box::new(Interpreter::start(spec, interpreter(spec))?))
}

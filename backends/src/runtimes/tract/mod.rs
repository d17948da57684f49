//! tract, through its Python package.

use super::python::{ONNX, WRAPPED};
use crate::package::{Contents, Package};
use crate::spec::{Export, Runtime};

pub static RUNTIME: Runtime = Runtime {
    name: "tract",
    export: Export { report: include_str!("report.md.j2"), ..WRAPPED.export },
    package: Some(&Package {
        pinned: "0.23.9",
        // Before it, a model is loaded by another call.
        oldest: "0.23.0",
        contents: Contents::Python { distribution: "tract", with: &[ONNX], wrapper: include_str!("tract_wrapper.py") },
        editions: &[],
    }),
    listed: &["tract"],
    ..WRAPPED
};

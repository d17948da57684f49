//! OpenCV's `dnn` module, through its Python package.

use super::python::{ONNX, WRAPPED};
use crate::package::{Contents, Package};
use crate::spec::{Export, Runtime};

pub static RUNTIME: Runtime = Runtime {
    name: "opencv",
    export: Export { report: include_str!("report.md.j2"), ..WRAPPED.export },
    package: Some(&Package {
        pinned: "5.1.0.95",
        oldest: "4.8.0",
        contents: Contents::Python {
            distribution: "opencv-python-headless",
            with: &[ONNX],
            wrapper: include_str!("opencv_wrapper.py"),
        },
        editions: &[],
    }),
    listed: &["opencv"],
    ..WRAPPED
};

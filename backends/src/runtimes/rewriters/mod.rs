//! Functions from a model to a model. Only what a rewrite changes is its fault (docs/rewriters.md).

use super::python::{Interpreter, ONNX, WRAPPED, interpreter, module_name, script_context};
use crate::adapter::{Adapter, Failure, Job};
use crate::package::{Contents, Package};
use crate::protocol::Description;
use crate::spec::{Export, Purpose, Runtime, Setting, Spec};
use anyhow::{Context, Result};
use convict_core::{Answer, Case};
use serde_json::json;

const WITH: &[&str] = &[ONNX, "onnxruntime==1.32.0"];
const FUNCTION: Setting =
    Setting { key: "function", purpose: Purpose::Required("pkg.module.rewrite"), read: module_name };

/// rewriter.py, with the function `$name` of `$module`.
macro_rules! wrapper {
    ($module:literal, $name:literal) => {
        concat!(
            "from functools import partial\n\nfrom ",
            $module,
            " import ",
            $name,
            " as rewrite\n\n",
            include_str!("rewriter.py"),
            "\n\nprepare = partial(Prepared, rewrite)\n"
        )
    };
}

macro_rules! published {
    ($name:literal, $function:literal, $pinned:literal, $oldest:literal) => {
        Runtime {
            name: $name,
            listed: &[$name],
            package: Some(&Package {
                pinned: $pinned,
                oldest: $oldest,
                contents: Contents::Python { distribution: $name, with: WITH, wrapper: wrapper!($name, $function) },
                editions: &[],
            }),
            ..REWRITER
        }
    };
}

const REWRITER: Runtime = Runtime {
    export: Export {
        report: "{% extends 'base/report.md' %}{% set also_needs = 'onnxruntime' %}",
        context: |spec, _| Ok(script_context(&source(spec)?.0, spec.option(FUNCTION.key))),
        ..WRAPPED.export
    },
    open,
    ..WRAPPED
};

pub static OWN: Runtime = Runtime { name: "rewriter", options: &[FUNCTION], ..REWRITER };
pub static OPTIMIZER: Runtime = published!("onnxoptimizer", "optimize", "0.4.2", "0.3.13");
pub static SLIM: Runtime = published!("onnxslim", "slim", "0.1.99", "0.1.50");
pub static SIM: Runtime = published!("onnxsim", "simplify", "0.8.1", "0.4.36");

/// The source of its backend, and the distribution whose version counts.
fn source(spec: &Spec) -> Result<(String, String)> {
    if let Some((wrapper, distribution)) = spec.wrapper().zip(spec.distribution()) {
        return Ok((wrapper.into(), distribution.into()));
    }
    let path = spec.option(FUNCTION.key).and_then(|path| path.rsplit_once('.'));
    let (module, name) = path.context("name the function with its module, as in pkg.module.rewrite")?;
    let source = wrapper!("MODULE", "NAME").replacen("MODULE import NAME", &format!("{module} import {name}"), 1);
    Ok((source, module.split('.').next().unwrap_or(module).into()))
}

fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let (source, distribution) = source(spec)?;
    Ok(Box::new(Rewriter(Interpreter::start_with(spec, interpreter(spec), &source, &distribution)?)))
}

struct Rewriter(Interpreter);

impl Rewriter {
    fn at(&mut self, stage: &str, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        self.0.settings = json!({ "stage": stage });
        self.0.run(jobs)
    }
}

impl Adapter for Rewriter {
    fn describe(&self) -> Description {
        Description { is_selective: true, wants_graphs: true, ..self.0.describe() }
    }

    fn renew(&mut self) {
        self.0.renew();
    }

    fn limit(&mut self, seconds: Option<f64>, bytes: Option<u64>) {
        self.0.limit(seconds, bytes);
    }

    fn declines(&mut self, case: &Case) -> Option<String> {
        let is_graph = case.has_neighbours() || case.is_qdq();
        let is_sound = case.plan().is_ok_and(|plan| !plan.is_empty() && !plan.is_large()) && !case.has_undefined();
        (!(is_graph && is_sound)).then(|| "a rewriter gets small valid graphs, and no single node".into())
    }

    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure> {
        match self.at("original", jobs) {
            Ok(answers) if jobs[0].is_right(&answers[0]) => {}
            Err(failure @ Failure::Unchecked(_)) => return Err(failure),
            _ => {
                return Err(Failure::Unsupported(
                    "ONNX's checker or ONNX Runtime fails on it before any rewrite".into(),
                ));
            }
        }
        match self.at("both", jobs) {
            Err(Failure::Crashed { .. } | Failure::Hung(_)) => self.at("rewrite", jobs),
            answers => answers,
        }
    }
}

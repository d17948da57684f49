//! ncnn, through its Python package. It loads no ONNX model, so only a node that one of its layers states is sent.

use super::python::{Interpreter, ONNX, WRAPPED, interpreter};
use crate::adapter::Adapter;
use crate::package::{Contents, Package};
use crate::spec::{Runtime, Spec};
use anyhow::Result;
use convict_core::features::{Feature, Profile};
use convict_core::{Case, DType, Op};

pub static RUNTIME: Runtime = Runtime {
    name: "ncnn",
    package: Some(&Package {
        pinned: "1.0.20261020",
        oldest: "1.0.20240410",
        contents: Contents::Python { distribution: "ncnn", with: &[ONNX], wrapper: include_str!("ncnn_wrapper.py") },
        editions: &[],
    }),
    listed: &["ncnn"],
    open,
    ..WRAPPED
};

fn open(spec: &Spec) -> Result<Box<dyn Adapter>> {
    let mut python = Interpreter::start(spec, interpreter(spec))?;
    python.also_declines = |case| unmapped(case).map(String::from);
    (python.description.is_selective, python.takes_models) = (true, false);
    Ok(Box::new(python))
}

/// Why no layer of ncnn means just what `case` does.
fn unmapped(case: &Case) -> Option<&'static str> {
    use Feature::*;
    let Ok(plan) = case.plan() else { return Some("ncnn's layers do not check a node") };
    if !case.is_bare() || case.dtype != DType::F32 || plan.axes.len() > 3 {
        return Some("ncnn gets single float32 nodes of up to three axes");
    }
    let features = Profile::of(case).all;
    let has = |any: &[Feature]| any.iter().any(|&one| features.has(one));
    Some(match case.op() {
        _ if plan.is_empty() || has(&[HugeAttribute]) => "ncnn has no empty tensor, and 32-bit parameters",
        _ if plan.unsettled.is_some() || case.has_undefined() || has(&[NegativeSamePad]) => "it rests on a reading",
        Op::Conv | Op::GlobalMaxPool | Op::GlobalAveragePool => return None,
        Op::ConvTranspose if has(&[Same, OutputShape]) => "ncnn crops a deconvolution by a rule of its own",
        Op::ConvTranspose => return None,
        Op::MaxPool | Op::AveragePool if has(&[Dilation, Indices]) => "ncnn's pools have no dilation and no indices",
        Op::MaxPool | Op::AveragePool
            if has(&[DroppedWindow]) || has(&[Overhang]) && has(&[CountIncludePad, KernelPastInput]) =>
        {
            "ncnn's full padding is not ceil_mode here"
        }
        Op::MaxPool | Op::AveragePool => return None,
        _ => "ncnn has no such layer",
    })
}

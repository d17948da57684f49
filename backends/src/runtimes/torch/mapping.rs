//! Which ONNX nodes are a single call of `torch.nn.functional`, and with what arguments.
//!
//! Nothing is padded or sliced to make a node fit. That would change what is tested, and an error of the mapping
//! would be reported as libtorch's.

use convict_core::data::Source;
use convict_core::oracle::{Plan, Rule};
use convict_core::schema::Reduce;
use convict_core::{Attr, Case, Op};

/// The arguments of the call, each with one value for each spatial axis.
#[derive(serde::Serialize)]
pub struct Arguments {
    pub kernel: Vec<i64>,
    pub stride: Vec<i64>,
    pub padding: Vec<i64>,
    pub dilation: Vec<i64>,
    pub output_padding: Vec<i64>,
    pub ceil_mode: bool,
    /// `lp_pool` is the same function as this node. It has no pads, and takes no magnitudes.
    pub is_lp_pool: bool,
}

/// The arguments for `case`, or why it has no faithful mapping.
pub fn arguments(case: &Case) -> Result<Arguments, String> {
    let (node, rank) = (&case.node, case.x.len().saturating_sub(2));
    let (explicit, schema) = (node.has_explicit_pads(), case.op().schema());
    if case.has_neighbours() {
        return Err("libtorch runs each call by itself, so it has nothing to fuse".into());
    }
    if case.quantisation.is_some() {
        return Err("libtorch's quantised operators are not mapped".into());
    }
    if case.plan().is_ok_and(|plan| plan.unsettled.is_some()) {
        return Err("a node that rests on a reading is not mapped".into());
    }
    // The call for MaxUnpool takes the output's size and no window, and none takes an output_shape.
    let is_stated = explicit && schema.reduce != Reduce::Scatter && node.ints(Attr::OutputShape).is_none();
    let list = |attr, len, default| node.ints(attr).map_or(vec![default; len], <[i64]>::to_vec);
    let pads = match Plan::new(case) {
        Ok(plan) => plan.axes.iter().map(|a| a.pad_begin).chain(plan.axes.iter().map(|a| a.pad_end)).collect(),
        // These mean the same in the call as in the node. The other rules are about ONNX's own encoding.
        Err(
            Rule::KernelSize
            | Rule::StrideSize
            | Rule::DilationSize
            | Rule::NegativePad
            | Rule::GroupSize
            | Rule::Channels
            | Rule::Filters
            | Rule::Bias
            | Rule::OutputPaddingSize
            | Rule::NegativeOutput
            | Rule::OutputOverflow,
        ) if is_stated => list(Attr::Pads, 2 * rank, 0),
        Err(rule) => return Err(format!("libtorch has no counterpart of the rule `{rule}`")),
    };
    let kernel = node.kernel().unwrap_or(&case.x[case.x.len() - rank..]).to_vec();
    let (stride, dilation) = (list(Attr::Strides, rank, 1), list(Attr::Dilations, rank, 1));
    if !(1..=3).contains(&rank) || [kernel.len(), stride.len(), dilation.len()] != [rank; 3] || pads.len() != 2 * rank {
        return Err("libtorch takes one to three spatial axes, with an argument for each".into());
    }
    if schema.reduce == Reduce::Scatter && !stays_in_its_plane(case) {
        return Err("libtorch's indices count within one plane".into());
    }
    if pads[..rank] != pads[rank..] && schema.reduce != Reduce::Scatter {
        return Err("libtorch's pads are symmetric".into());
    }
    if matches!(schema.reduce, Reduce::Mean | Reduce::Norm) && dilation.iter().any(|&dilation| dilation != 1) {
        return Err("libtorch's average pool has no dilation".into());
    }
    // With auto_pad the specification's size does not depend on ceil_mode, and is the floor over these pads.
    let signs_vanish = || node.p() % 2 == 0 || !Source::of(case, 0).any(|x| x < 0.0);
    Ok(Arguments {
        is_lp_pool: case.op() == Op::LpPool && pads.iter().all(|&pad| pad == 0) && signs_vanish(),
        kernel,
        stride,
        padding: pads[..rank].to_vec(),
        dilation,
        output_padding: list(Attr::OutputPadding, rank, 0),
        ceil_mode: explicit && node.flag(Attr::CeilMode),
    })
}

fn stays_in_its_plane(case: &Case) -> bool {
    let (indices, Ok(plan)) = (Source::of(case, 1), case.plan()) else { return false };
    (0..plan.inputs()).all(|at| indices.at(at) as i64 / plan.pixels() == at / plan.plane())
}

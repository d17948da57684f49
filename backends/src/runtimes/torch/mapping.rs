//! Which cases are a single call of `torch.nn.functional`, and with what arguments.
//!
//! Nothing is padded or sliced to make a node fit. That would change what is tested, and an error of the mapping
//! would be reported as libtorch's.

use super::layout::Layout;
use super::quantised::Quantised;
use convict_core::backward::{Backward, Gradient};
use convict_core::data::Source;
use convict_core::oracle::Rule;
use convict_core::schema::Reduce;
use convict_core::{Answer, Attr, AutoPad, Case, Hint, Op, unravel, volume};
use serde::Serialize;

/// Batch, channels and three spatial axes.
const MAX_RANK: usize = 5;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    MaxPool,
    AvgPool,
    AdaptiveMaxPool,
    AdaptiveAvgPool,
    Conv,
    ConvTranspose,
    LpPool,
    /// The sum pool that `lp_pool` is built on, between two powers. Unlike that, it takes pads and magnitudes.
    PowersPooled,
    Norm,
    MaxUnpool,
}

/// The lists have a number for each spatial axis.
#[derive(Serialize)]
pub struct Call {
    pub function: Function,
    pub kernel: Vec<i64>,
    pub stride: Vec<i64>,
    pub padding: Vec<i64>,
    pub dilation: Vec<i64>,
    pub output_padding: Vec<i64>,
    pub output_size: Vec<i64>,
    pub groups: i64,
    pub p: i64,
    pub ceil_mode: bool,
    pub count_include_pad: bool,
    pub divisor_override: Option<i64>,
    pub has_indices: bool,
    /// It says `padding="same"` in place of `padding`.
    pub is_same: bool,
    /// The mode and the pads of the `pad` that a module with a `padding_mode` calls first.
    pub padded: Option<(String, Vec<i64>)>,
    /// What `torch.backends.mkldnn.enabled` is.
    pub onednn: bool,
    /// Those of a backward pass.
    pub gradients: Vec<Gradient>,
    /// The backward operator is called itself, and not by autograd.
    pub is_direct: bool,
    #[serde(skip)]
    pub indices_layout: Option<Layout>,
    pub quantised: Option<Quantised>,
}

impl Call {
    /// The call for `case`, or why it has no faithful mapping.
    pub fn of(case: &Case) -> Result<Self, String> {
        let quantised = case.quantisation.as_ref().map(|own| Quantised::of(case, own)).transpose()?;
        if case.has_neighbours() && quantised.is_none() {
            return Err("libtorch runs each call by itself, so it has nothing to fuse".into());
        }
        let (node, rank, pads) = (&case.node, case.x.len().saturating_sub(2), pads(case)?);
        let list = |attr, default| node.ints(attr).map_or(vec![default; rank], <[i64]>::to_vec);
        let kernel = node.kernel().unwrap_or(&case.x[case.x.len() - rank..]).to_vec();
        let [stride, dilation, output_padding] =
            [list(Attr::Strides, 1), list(Attr::Dilations, 1), list(Attr::OutputPadding, 0)];
        let has_lists = [&kernel, &stride, &dilation, &output_padding].iter().all(|own| own.len() == rank);
        if rank == 0
            || case.tensors().iter().any(|own| own.shape.len() > MAX_RANK)
            || !has_lists
            || pads.len() != 2 * rank
        {
            return Err("libtorch takes one to three spatial axes, with an argument for each".into());
        }
        let (begins, ends) = pads.split_at(rank);
        let is_same = node.auto_pad() == Some(AutoPad::SameUpper)
            && case.op() == Op::Conv
            && quantised.is_none()
            && stride.iter().all(|&own| own == 1);
        check_window(case, begins == ends || is_same, &dilation)?;
        // `pad` starts with the last axis.
        let reversed = || begins.iter().zip(ends).rev().flat_map(|(&begin, &end)| [begin, end]).collect();
        let padded = node.padding_mode().map(|mode| (mode.name().to_lowercase(), reversed()));
        let call = Self {
            function: function(case, &pads),
            padding: if padded.is_some() { vec![0; rank] } else { begins.into() },
            output_size: case.node_output().split_off(2),
            groups: node.group(),
            p: node.p(),
            // With auto_pad the specification's size does not depend on ceil_mode, and is the floor over these pads.
            ceil_mode: node.has_explicit_pads() && node.flag(Attr::CeilMode),
            count_include_pad: node.flag(Attr::CountIncludePad),
            divisor_override: node.int(Attr::DivisorOverride),
            has_indices: node.indices,
            is_same: is_same && padded.is_none(),
            onednn: !case.hints.contains(&Hint::NoOneDnn),
            gradients: case.backward.iter().flat_map(|own| &own.gradients).copied().collect(),
            is_direct: false,
            indices_layout: Layout::of_indices(case),
            kernel,
            stride,
            dilation,
            output_padding,
            padded,
            quantised,
        };
        let is_direct = case.backward.as_ref().map_or(Ok(false), |own| call.needs_the_operator(own))?;
        Ok(Self { is_direct, ..call })
    }

    pub fn axes(&self) -> usize {
        self.stride.len()
    }

    /// Autograd checks the shape of a gradient itself, and hands on the indices as they came.
    fn needs_the_operator(&self, backward: &Backward) -> Result<bool, &'static str> {
        let is_max = matches!(self.function, Function::MaxPool | Function::AdaptiveMaxPool);
        let has_operator = match self.function {
            Function::Conv | Function::ConvTranspose => !self.is_same && self.padded.is_none(),
            // It reads the output's size off the gradient.
            Function::AdaptiveAvgPool => self.axes() > 1 && backward.excess.iter().skip(2).all(|&own| own == 0),
            function => self.axes() > 1 && (is_max || function == Function::AvgPool),
        };
        match backward.excess.is_empty() {
            true => Ok(has_operator && is_max && self.indices_layout.is_some()),
            false => {
                has_operator.then_some(true).ok_or("libtorch has no backward operator that could check this gradient")
            }
        }
    }
}

/// The begin pads, and then the end pads.
fn pads(case: &Case) -> Result<Vec<i64>, String> {
    let node = &case.node;
    // The call for MaxUnpool takes the output's size and no window, and none takes an output_shape.
    let is_stated = node.has_explicit_pads()
        && node.kernel().is_some()
        && case.op() != Op::MaxUnpool
        && node.ints(Attr::OutputShape).is_none();
    match (Case { backward: None, ..case.clone() }).plan() {
        Ok(plan) if plan.unsettled.is_some() => Err("a node that rests on a reading is not mapped".into()),
        Ok(plan) => Ok(plan.axes.iter().map(|a| a.pad_begin).chain(plan.axes.iter().map(|a| a.pad_end)).collect()),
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
            | Rule::OutputOverflow
            | Rule::PaddingModeSize,
        ) if is_stated => Ok(node.ints(Attr::Pads).map_or(vec![0; 2 * (case.x.len() - 2)], Vec::from)),
        Err(rule) => Err(format!("libtorch has no counterpart of the rule `{rule}`")),
    }
}

fn check_window(case: &Case, takes_its_pads: bool, dilation: &[i64]) -> Result<(), &'static str> {
    let (reduce, has) = (case.op().schema().reduce, |attr| case.node.attrs.contains_key(&attr));
    Err(match reduce {
        _ if case.is_large() && case.hints.contains(&Hint::InputGaps) => "a large input cannot have gaps",
        Reduce::Scatter if !stays_in_its_plane(case) => "libtorch's indices count within one plane",
        Reduce::Scatter => return Ok(()),
        _ if !takes_its_pads => "libtorch's pads are symmetric",
        Reduce::Mean | Reduce::Norm if dilation.iter().any(|&own| own != 1) => {
            "libtorch's average pool has no dilation"
        }
        Reduce::Mean if has(Attr::DivisorOverride) && dilation.len() == 1 => "avg_pool1d has no divisor_override",
        // Its `pad` would crop.
        Reduce::Dot if has(Attr::PaddingMode) && case.plan() == Err(Rule::NegativePad) => {
            "a padding_mode is mapped only with pads of 0 or more"
        }
        _ => return Ok(()),
    })
}

fn function(case: &Case, pads: &[i64]) -> Function {
    let signs_vanish = || case.node.p() % 2 == 0 || !Source::of(case, 0).any(|x| x < 0.0);
    match case.op() {
        Op::MaxPool => Function::MaxPool,
        Op::AveragePool => Function::AvgPool,
        Op::GlobalMaxPool | Op::AdaptiveMaxPool => Function::AdaptiveMaxPool,
        Op::GlobalAveragePool | Op::AdaptiveAveragePool => Function::AdaptiveAvgPool,
        Op::Conv | Op::QLinearConv | Op::ConvInteger => Function::Conv,
        Op::ConvTranspose => Function::ConvTranspose,
        Op::LpPool if pads.iter().all(|&pad| pad == 0) && signs_vanish() => Function::LpPool,
        Op::LpPool => Function::PowersPooled,
        Op::GlobalLpPool => Function::Norm,
        Op::MaxUnpool => Function::MaxUnpool,
    }
}

fn stays_in_its_plane(case: &Case) -> bool {
    let (indices, Ok(plan)) = (Source::of(case, 1), case.plan()) else { return false };
    (0..plan.inputs()).all(|at| indices.at(at) as i64 / plan.pixels() == at / plan.plane())
}

/// libtorch counts indices row-major within one plane. One that is outside its plane is left as it came.
pub fn renumber(answer: &mut Answer, case: &Case) {
    let (sizes, pixels) = (&case.x[2..], volume(answer.shape.get(2..).unwrap_or(&[])));
    for nth in 0..answer.indices.len() {
        let mut index = answer.indices[nth];
        if (0..volume(sizes)).contains(&index) {
            if case.node.flag(Attr::StorageOrder) {
                index = unravel(index, sizes).iter().zip(sizes).rev().fold(0, |index, (at, size)| index * size + at);
            }
            answer.indices[nth] = index + answer.position(nth) / pixels * volume(sizes);
        }
    }
}

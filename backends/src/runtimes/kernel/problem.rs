//! A case as a kernel gets it.

use convict_core::backward::Gradient;
use convict_core::oracle::Axis;
use convict_core::{Attr, Case, Op};
use serde::Serialize;

/// The newest `CONVICT_VERSION`.
pub const VERSION: i32 = 2;
/// A small case with a number like this is a test of a model's reader, which a kernel does not have.
const HOSTILE: i64 = 1 << 24;

/// Mirrors `convict_problem` in convict.h, up to its buffers.
#[repr(C)]
#[derive(Clone, Copy, Serialize)]
pub struct Problem {
    #[serde(skip)]
    op: i32,
    #[serde(skip)]
    dtype: i32,
    rank: i64,
    batch: i64,
    channels: i64,
    filters: i64,
    groups: i64,
    input: [i64; 3],
    output: [i64; 3],
    kernel: [i64; 3],
    stride: [i64; 3],
    dilation: [i64; 3],
    pad_begin: [i64; 3],
    pad_end: [i64; 3],
    output_padding: [i64; 3],
    ceil_mode: i64,
    count_include_pad: i64,
    p: i64,
    has_bias: i64,
    has_indices: i64,
    column_major: i64,
}

/// Mirrors all of `convict_problem`. The addresses are those of x, the weights, the bias, y and the indices.
#[repr(C)]
pub struct Call(pub Problem, pub [u64; 5]);

/// Mirrors `convict_gradients`. Both arrays are in the order of the operands.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Gradients {
    wanted: [i64; 3],
    pub incoming: u64,
    pub outputs: [u64; 3],
}

impl Gradients {
    /// With no buffers. `None` for a forward pass.
    pub fn of(case: &Case) -> Option<Self> {
        let backward = case.backward.as_ref()?;
        let wanted = std::array::from_fn(|nth| backward.gradients.contains(&Gradient::ALL[nth]).into());
        Some(Self { wanted, ..Self::default() })
    }
}

/// Its number and its name in `convict_op`.
pub fn operator(op: Op) -> Option<(i32, &'static str)> {
    Some(match op {
        Op::MaxPool => (1, "MAX_POOL"),
        Op::AveragePool => (2, "AVERAGE_POOL"),
        Op::Conv => (3, "CONV"),
        Op::ConvTranspose => (4, "CONV_TRANSPOSE"),
        Op::LpPool => (5, "LP_POOL"),
        Op::GlobalMaxPool => (6, "GLOBAL_MAX_POOL"),
        Op::GlobalAveragePool => (7, "GLOBAL_AVERAGE_POOL"),
        Op::GlobalLpPool => (8, "GLOBAL_LP_POOL"),
        _ => return None,
    })
}

impl Problem {
    /// The problem, or why no kernel gets this case.
    pub fn of(case: &Case) -> Result<Self, &'static str> {
        let is_bare = case.is_bare() && case.node.is_onnx() && case.x.len() <= 5;
        let (op, _) = operator(case.op())
            .filter(|_| is_bare)
            .ok_or("a kernel gets one pool or float convolution by itself, with up to three spatial axes")?;
        let plan = case.plan().or(Err("a kernel gets only valid nodes"))?;
        let is_hostile = |axis: &Axis| {
            [axis.kernel, axis.stride, axis.dilation, axis.pad_begin, axis.pad_end].iter().any(|n| n.abs() > HOSTILE)
        };
        if !plan.is_large() && plan.axes.iter().any(is_hostile) {
            return Err("a kernel gets huge attributes only with a large tensor");
        }
        if plan.is_empty() || plan.unsettled.is_some() || case.has_undefined() {
            return Err("a kernel gets no empty tensor, and no node that the specification leaves open");
        }
        let spread = |number: fn(&Axis) -> i64, absent: i64| {
            std::array::from_fn(|nth| {
                (nth + plan.axes.len()).checked_sub(3).map_or(absent, |own| number(&plan.axes[own]))
            })
        };
        let node = &case.node;
        Ok(Self {
            op,
            dtype: case.dtype.onnx(),
            rank: plan.axes.len() as i64,
            batch: plan.batch,
            channels: plan.channels,
            filters: plan.filters,
            groups: plan.groups,
            input: spread(|axis| axis.size, 1),
            output: spread(|axis| axis.out, 1),
            kernel: spread(|axis| axis.kernel, 1),
            stride: spread(|axis| axis.stride, 1),
            dilation: spread(|axis| axis.dilation, 1),
            pad_begin: spread(|axis| axis.pad_begin, 0),
            pad_end: spread(|axis| axis.pad_end, 0),
            output_padding: spread(|axis| axis.output_padding, 0),
            // With auto_pad it changes nothing.
            ceil_mode: (node.flag(Attr::CeilMode) && node.has_explicit_pads()).into(),
            count_include_pad: node.flag(Attr::CountIncludePad).into(),
            p: node.p(),
            has_bias: node.bias.is_some().into(),
            has_indices: (node.indices || super::saved::has_indices(case)).into(),
            // A backward pass has no Indices output for it to be about.
            column_major: (node.flag(Attr::StorageOrder) && case.backward.is_none()).into(),
        })
    }
}

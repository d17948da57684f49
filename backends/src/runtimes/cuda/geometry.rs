//! Validates a node and sizes its output for the kernels.
//!
//! This is the second opinion on the oracle, so it deliberately shares none of its code, and no table.

use convict_core::{Attr, AutoPad, Case, DType, Op};

/// Mirrors `Geometry` in common.cu.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Geometry {
    pub batch: i64,
    pub channels: i64,
    pub filters: i64,
    pub groups: i64,
    pub input: [i64; 3],
    pub out: [i64; 3],
    pub kernel: [i64; 3],
    pub stride: [i64; 3],
    pub dilation: [i64; 3],
    pub pad_begin: [i64; 3],
    pub pad_end: [i64; 3],
    pub count_include_pad: i64,
    pub column_major: i64,
}

macro_rules! check {
    ($condition:expr, $message:literal) => {
        if !$condition {
            return Err($message);
        }
    };
}

impl Geometry {
    /// The case is one of [`Op::CORE`], with at most three spatial axes.
    pub fn new(case: &Case) -> Result<Self, &'static str> {
        check_opset(case)?;
        let node = &case.node;
        check!(case.x.len() > 2, "the input has no spatial axis");
        let rank = case.x.len() - 2;
        // Fills the last `rank` of three places.
        let spread = |values: Option<&[i64]>, default: i64| {
            let mut three = [default; 3];
            match values {
                Some(values) if values.len() != rank => return Err("an attribute does not match the input's rank"),
                Some(values) => three[3 - rank..].copy_from_slice(values),
                None => {}
            }
            Ok(three)
        };
        let pads = node.ints(Attr::Pads).map(|pads| pads.split_at(pads.len() / 2));
        let mut g = Self {
            batch: case.x[0],
            channels: case.x[1],
            filters: case.x[1],
            groups: node.group(),
            input: spread(Some(&case.x[2..]), 1)?,
            kernel: spread(node.ints(Attr::KernelShape), 1)?,
            stride: spread(node.ints(Attr::Strides), 1)?,
            dilation: spread(node.ints(Attr::Dilations), 1)?,
            pad_begin: spread(pads.map(|pads| pads.0), 0)?,
            pad_end: spread(pads.map(|pads| pads.1), 0)?,
            count_include_pad: node.flag(Attr::CountIncludePad).into(),
            column_major: node.flag(Attr::StorageOrder).into(),
            out: [1; 3],
        };
        let declares_kernel = node.ints(Attr::KernelShape).is_some();
        if let Some(weights) = &node.weights {
            check!(weights.shape.len() == case.x.len(), "the weights and the input differ in rank");
            let kernel = spread(Some(&weights.shape[2..]), 1)?;
            check!(!declares_kernel || kernel == g.kernel, "kernel_shape contradicts the weights");
            (g.kernel, g.filters) = (kernel, weights.shape[0]);
            check!(g.groups > 0 && g.channels % g.groups == 0 && g.filters % g.groups == 0, "group does not divide");
            check!(g.channels / g.groups == weights.shape[1], "the weights are for other channels");
            check!(node.bias.as_ref().is_none_or(|bias| bias.shape == [g.filters]), "the bias is for other filters");
        } else {
            check!(declares_kernel, "a pool needs kernel_shape");
        }
        check!([g.kernel, g.stride, g.dilation].as_flattened().iter().all(|&n| n > 0), "a step is not positive");
        check!([g.pad_begin, g.pad_end].as_flattened().iter().all(|&n| n >= 0), "a pad is negative");
        check!(pads.is_none() || node.has_explicit_pads(), "pads contradicts auto_pad");
        let auto_pad = node.auto_pad().ok_or("auto_pad is unknown")?;
        (3 - rank..3).try_for_each(|axis| g.size_axis(axis, auto_pad, node.flag(Attr::CeilMode)))?;
        check!(
            case.incoming_shape().is_none_or(|shape| shape == g.shape(case.x.len())),
            "the gradient is not the output's"
        );
        Ok(g)
    }

    fn size_axis(&mut self, axis: usize, auto_pad: AutoPad, ceil_mode: bool) -> Result<(), &'static str> {
        let (size, stride) = (self.input[axis], self.stride[axis]);
        let reach = self.dilation[axis] * (self.kernel[axis] - 1);
        if auto_pad.is_same() {
            self.out[axis] = (size + stride - 1) / stride;
            let missing = ((self.out[axis] - 1) * stride + reach - (size - 1)).max(0);
            let (less, more) = (missing >> 1, (missing + 1) >> 1);
            (self.pad_begin[axis], self.pad_end[axis]) =
                if auto_pad == AutoPad::SameUpper { (less, more) } else { (more, less) };
            return Ok(());
        }
        // The places where a window can start, and with ceil_mode those from which it overhangs by under a stride.
        let rounds_up = ceil_mode && auto_pad == AutoPad::NotSet;
        let places = self.pad_begin[axis] + size + self.pad_end[axis] - reach + if rounds_up { stride - 1 } else { 0 };
        check!(places > -stride, "the kernel is too large for the input");
        self.out[axis] = (places + stride - 1) / stride;
        if rounds_up && self.out[axis] > 0 && (self.out[axis] - 1) * stride >= self.pad_begin[axis] + size {
            self.out[axis] -= 1;
        }
        Ok(())
    }

    pub fn pixels(&self) -> i64 {
        self.out.iter().product()
    }

    pub fn inputs(&self) -> i64 {
        self.batch * self.channels * self.input.iter().product::<i64>()
    }

    pub fn outputs(&self) -> i64 {
        self.batch * self.filters * self.pixels()
    }

    /// The elements of one pixel's row of the im2col matrix.
    pub fn row(&self) -> i64 {
        self.kernel.iter().product::<i64>() * self.channels
    }

    pub fn shape(&self, rank: usize) -> Vec<i64> {
        [&[self.batch, self.filters], &self.out[5 - rank..]].concat()
    }
}

fn check_opset(case: &Case) -> Result<(), &'static str> {
    const NEVER: i64 = i64::MAX;
    let since = |max_pool, average_pool, conv| match case.op() {
        Op::MaxPool => max_pool,
        Op::AveragePool => average_pool,
        _ => conv,
    };
    let attribute = |attr: &Attr| match attr {
        Attr::KernelShape | Attr::Strides | Attr::Pads | Attr::AutoPad => 1,
        Attr::Dilations => since(10, 19, 1),
        Attr::CeilMode => since(10, 10, NEVER),
        Attr::CountIncludePad => since(NEVER, 7, NEVER),
        Attr::StorageOrder => since(8, NEVER, NEVER),
        Attr::Group => since(NEVER, NEVER, 1),
        _ => NEVER,
    };
    let dtype = match case.dtype {
        DType::F16 | DType::F32 | DType::F64 => 1,
        DType::BF16 => 22,
        DType::U8 | DType::I8 => since(12, NEVER, NEVER),
        _ => NEVER,
    };
    let indices = if case.node.indices { since(8, NEVER, NEVER) } else { 1 };
    let needed = case.node.attrs.keys().map(attribute).fold(dtype.max(indices), i64::max);
    check!(needed <= case.opset, "the node uses something that its opset lacks");
    Ok(())
}

//! Validation and shapes.

use super::{Axis, Padding, Reading, Rule, Window};
use crate::case::FAR;
use crate::schema::{Form, Reduce};
use crate::{Attr, AutoPad, Case, Data, PaddingMode, volume};

/// The geometry of a valid node. A pool is treated as having one group for each channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub batch: i64,
    pub channels: i64,
    /// Output channels.
    pub filters: i64,
    pub groups: i64,
    pub axes: Vec<Axis>,
    /// The shape of the node's output.
    pub shape: Vec<i64>,
    /// A reading by which the node may not be valid at all.
    pub unsettled: Option<Reading>,
}

fn require(condition: bool, rule: Rule) -> Result<(), Rule> {
    if condition { Ok(()) } else { Err(rule) }
}

impl Plan {
    /// The plan, or the first rule that the node breaks.
    pub fn new(case: &Case) -> Result<Self, Rule> {
        let plan = Self::of_node(case)?;
        require(case.backward.as_ref().is_none_or(|own| own.excess.is_empty()), Rule::GradientShape).map(|()| plan)
    }

    /// The same, whatever gradient the case has.
    pub(super) fn of_node(case: &Case) -> Result<Self, Rule> {
        if let Some(network) = &case.network {
            return Self::new(&network.windows[network.subject]);
        }
        let (op, node) = (case.op(), &case.node);
        require(op.has_type(case.node_type(), case.opset), Rule::Type)?;
        require(node.attrs.keys().all(|&attr| op.has_attr(attr, case.opset)), Rule::Attribute)?;
        require(!node.indices || op.has_indices(case.opset), Rule::Indices)?;
        require(case.x.len() >= 3, Rule::InputRank)?;
        let (batch, channels) = (case.x[0], case.x[1]);
        let (filters, groups) =
            if op.schema().weighted() { filters_and_groups(case)? } else { (channels, channels.max(1)) };
        let mut axes = match op.schema().form {
            Form::Global => case.x[2..].iter().map(whole).collect(),
            Form::Adaptive => adaptive_axes(case)?,
            _ => axes(case)?,
        };
        node.padding_mode().into_iter().try_for_each(|mode| fill(&mut axes, mode))?;
        let unsettled = match (op.schema().form, op.schema().reduce) {
            (_, Reduce::Scatter) => resize_unpooled(case, &mut axes),
            (Form::Transposed, _) => axes.iter().find_map(|axis| unsettled_transposed(axis, case.opset)),
            _ => None,
        };
        require(axes.iter().all(|axis| axis.out >= 0), Rule::NegativeOutput)?;
        let shape: Vec<i64> = [batch, filters].into_iter().chain(axes.iter().map(|axis| axis.out)).collect();
        require(op.schema().reduce != Reduce::Scatter || has_room_for_indices(case, volume(&shape)), Rule::IndexRange)?;
        Ok(Self { batch, channels, filters, groups, axes, shape, unsettled })
    }

    pub fn outputs(&self) -> i64 {
        volume(&self.shape)
    }

    /// Outputs in one channel of one image.
    pub fn pixels(&self) -> i64 {
        volume(&self.shape[2..])
    }

    /// Input elements in one channel of one image.
    pub fn plane(&self) -> i64 {
        self.axes.iter().map(|axis| axis.size).product()
    }

    /// Taps in one channel of a window, padding included.
    pub fn taps(&self) -> i64 {
        self.axes.iter().fold(1, |taps, axis| axis.kernel.saturating_mul(taps))
    }

    /// Terms of one output, padding included.
    pub fn terms(&self) -> i64 {
        self.taps().saturating_mul(self.channels / self.groups)
    }

    pub fn inputs(&self) -> i64 {
        self.batch * self.channels * self.plane()
    }

    pub fn is_empty(&self) -> bool {
        self.inputs() == 0 || self.outputs() == 0
    }

    /// With another geometry on its axes.
    pub fn with_axes(&self, axes: Vec<Axis>) -> Self {
        let shape = [self.batch, self.filters].into_iter().chain(axes.iter().map(|axis| axis.out)).collect();
        Self { axes, shape, ..self.clone() }
    }

    /// The terms of all its outputs.
    pub fn work(&self) -> i64 {
        self.outputs().saturating_mul(self.terms())
    }

    /// It has the channels and the pixels of a real network's layer, and is still checked whole.
    pub fn is_layer(&self) -> bool {
        self.channels.max(self.filters) >= 16 && self.inputs().max(self.outputs()) > 2048 && !self.is_large()
    }

    /// Too large to send back or to check whole: such a case is probed. A layer of ResNet-18 is just within this.
    pub fn is_large(&self) -> bool {
        self.inputs().max(self.outputs()) > 1 << 20 || self.work() > 1 << 27
    }

    /// Which of the weights' kernels joins `channel` to `filter`. They are laid out by filter, or when transposed by channel.
    pub fn kernel(&self, filter: i64, channel: i64) -> i64 {
        let (outer, inner, count) =
            if self.axes[0].transposed { (channel, filter, self.filters) } else { (filter, channel, self.channels) };
        let each = count / self.groups;
        outer * each + inner % each
    }

    /// The window of the output at row-major offset `position`.
    pub fn window(&self, position: i64) -> Window<'_> {
        Window::new(self, position)
    }
}

fn filters_and_groups(case: &Case) -> Result<(i64, i64), Rule> {
    let weights = &case.node.weights.as_ref().ok_or(Rule::WeightRank)?.shape;
    require(weights.len() == case.x.len(), Rule::WeightRank)?;
    let (groups, transposed) = (case.node.group(), case.op().schema().form == Form::Transposed);
    require(groups >= 1, Rule::GroupSize)?;
    let [mut filters, mut channels] = [weights[0], weights[1].saturating_mul(groups)];
    if transposed {
        (filters, channels) = (channels, filters);
    }
    require(channels == case.x[1] && channels % groups == 0, Rule::Channels)?;
    require(filters % groups == 0, Rule::Filters)?;
    require(case.node.bias.as_ref().is_none_or(|bias| bias.shape == [filters]), Rule::Bias)?;
    Ok((filters, groups))
}

fn axes(case: &Case) -> Result<Vec<Axis>, Rule> {
    let (node, sizes) = (&case.node, &case.x[2..]);
    let rank = sizes.len();
    let list = |attr, len, wrong_length, least, too_small| {
        let values = node.ints(attr);
        require(values.is_none_or(|values| values.len() == len), wrong_length)?;
        require(values.is_none_or(|values| values.iter().all(|&value| value >= least)), too_small)?;
        Ok(move |index: usize| values.map_or(least, |values| values[index]))
    };
    let kernel = node.kernel().ok_or(Rule::KernelMissing)?;
    let declared = node.ints(Attr::KernelShape).unwrap_or(kernel);
    require(declared.len() == rank, Rule::KernelLength)?;
    require(declared == kernel, Rule::KernelMismatch)?;
    require(kernel.iter().all(|&extent| extent >= 1), Rule::KernelSize)?;
    let stride = list(Attr::Strides, rank, Rule::StridesLength, 1, Rule::StrideSize)?;
    let dilation = list(Attr::Dilations, rank, Rule::DilationsLength, 1, Rule::DilationSize)?;
    let pad = list(Attr::Pads, 2 * rank, Rule::PadsLength, 0, Rule::NegativePad)?;
    let automatic = match node.auto_pad().ok_or(Rule::UnknownAutoPad)? {
        AutoPad::NotSet => None,
        AutoPad::Valid => Some(Padding::Valid),
        AutoPad::SameUpper => Some(Padding::SameUpper),
        AutoPad::SameLower => Some(Padding::SameLower),
    };
    require(automatic.is_none() || node.ints(Attr::Pads).is_none(), Rule::PadsWithAutoPad)?;
    let extra = list(Attr::OutputPadding, rank, Rule::OutputPaddingLength, 0, Rule::OutputPaddingSize)?;
    let out = list(Attr::OutputShape, rank, Rule::OutputShapeLength, 0, Rule::NegativeOutput)?;
    require(case.opset < 11 || (0..rank).all(|i| extra(i) < stride(i).max(dilation(i))), Rule::OutputPaddingSize)?;
    let schema = case.op().schema();
    // Hostile numbers overflow anything narrower, so the rules about the output's size are checked in 128 bits.
    let exact_out = |i: usize| {
        let [size, kernel, stride, dilation, begin, end, extra] =
            [sizes[i], kernel[i], stride(i), dilation(i), pad(i), pad(rank + i), extra(i)].map(i128::from);
        let span = (kernel - 1) * dilation + 1;
        let rounding = if node.flag(Attr::CeilMode) && automatic.is_none() { stride - 1 } else { 0 };
        match schema.form {
            Form::Transposed => (size - 1) * stride + span + extra - begin - end,
            _ => (size + begin + end - span + rounding).div_euclid(stride) + 1,
        }
    };
    if !node.has_same_pads() && node.ints(Attr::OutputShape).is_none() {
        require((0..rank).all(|i| exact_out(i) >= 0), Rule::NegativeOutput)?;
        require((0..rank).all(|i| exact_out(i) <= i64::MAX.into()), Rule::OutputOverflow)?;
    }
    // What is left is valid. Its steps act the same once they pass everything else, and the limits refuse other numbers
    // of that size.
    let tame = |number: i64| number.min(FAR);
    let (stride, pad, extra, out) = (|i| tame(stride(i)), |i| tame(pad(i)), |i| tame(extra(i)), |i| tame(out(i)));
    let kernel: Vec<i64> = kernel.iter().copied().map(tame).collect();
    let dilation = |i: usize| dilation(i).min(FAR / (kernel[i] - 1).max(1));
    let axis = |i: usize| {
        let mut padding = automatic.unwrap_or_else(|| Padding::Explicit(pad(i), pad(rank + i)));
        if schema.weighted() && node.ints(Attr::OutputShape).is_some() {
            padding = Padding::Fitted { out: out(i), upper: padding == Padding::SameUpper };
        }
        match schema.form {
            Form::Transposed => Axis::transposed(sizes[i], kernel[i], stride(i), dilation(i), padding, extra(i)),
            _ => Axis::new(sizes[i], kernel[i], stride(i), dilation(i), padding, node.flag(Attr::CeilMode)),
        }
    };
    Ok((0..rank).map(axis).collect())
}

fn adaptive_axes(case: &Case) -> Result<Vec<Axis>, Rule> {
    let (sizes, outs) = (&case.x[2..], case.node.ints(Attr::OutputSize).unwrap_or(&[]));
    require(outs.len() == sizes.len(), Rule::OutputShapeLength)?;
    let axis = |(&size, &out): (&i64, &i64)| Axis::new(size, 1, 1, 1, Padding::Adaptive { out: out.min(FAR) }, false);
    Ok(sizes.iter().zip(outs).map(axis).collect())
}

fn fill(axes: &mut [Axis], mode: PaddingMode) -> Result<(), Rule> {
    axes.iter_mut().try_for_each(|axis| {
        let widest = match mode {
            PaddingMode::Reflect => axis.size - 1,
            PaddingMode::Circular => axis.size,
            PaddingMode::Replicate => i64::MAX,
        };
        axis.fill = Some(mode);
        require(axis.size > 0 && axis.pad_begin.max(axis.pad_end) <= widest, Rule::PaddingModeSize)
    })
}

/// An axis of a global pool.
fn whole(&size: &i64) -> Axis {
    Axis { out: 1, ..Axis::new(size, size.max(1), 1, 1, Padding::Explicit(0, 0), false) }
}

fn unsettled_transposed(axis: &Axis, opset: i64) -> Option<Reading> {
    axis.unsettled_crop(opset).or((axis.output_padding >= axis.stride).then_some(Reading::WideOutputPadding))
}

/// Gives MaxUnpool its `output_shape`. Behind a MaxPool it is that one's inverse, which settles what the indices mean.
fn resize_unpooled(case: &Case, axes: &mut [Axis]) -> Option<Reading> {
    let mut differs = false;
    for (axis, &out) in axes.iter_mut().zip(case.node.ints(Attr::OutputShape)?) {
        differs |= std::mem::replace(&mut axis.out, out) != out;
    }
    (differs && case.before.is_empty()).then_some(Reading::UnpoolShape)
}

fn has_room_for_indices(case: &Case, outputs: i64) -> bool {
    match &case.data {
        Data::Literal(literal) if case.before.is_empty() => {
            literal.0.get(1).is_none_or(|indices| indices.iter().all(|&index| (0..outputs).contains(&(index as i64))))
        }
        _ => outputs > 0 || volume(&case.x) == 0,
    }
}

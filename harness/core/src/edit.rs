//! Structural edits of a case that keep its parts in step. They also work on invalid nodes.

use crate::backward::Gradient;
use crate::case::{FAR, Value};
use crate::neighbour::{Extent, Other};
use crate::oracle::{Axis, Padding};
use crate::quantisation::Bias;
use crate::schema::Form;
use crate::{Attr, AutoPad, Case, DType, Data, Neighbour, Op, Recipe};

/// One spatial axis as the node states it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AxisParams {
    pub size: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pad_begin: i64,
    pub pad_end: i64,
}

impl AxisParams {
    pub const PLAIN: Self = Self { size: 1, kernel: 1, stride: 1, dilation: 1, pad_begin: 0, pad_end: 0 };

    /// With the pads that `auto_pad` worked out.
    pub fn of(axis: &Axis) -> Self {
        let Axis { size, kernel, stride, dilation, pad_begin, pad_end, .. } = *axis;
        Self { size, kernel, stride, dilation, pad_begin, pad_end }
    }

    pub fn span(&self) -> i64 {
        (self.kernel - 1).saturating_mul(self.dilation).clamp(-FAR, FAR) + 1
    }

    /// Whether the geometry can be worked out. An extreme stride or dilation allows that only while it is never taken.
    pub fn is_within_reach(&self, transposed: bool) -> bool {
        let strided = if transposed { (self.size - 1).saturating_mul(self.stride) } else { self.size };
        strided < FAR && self.span() < FAR
    }

    /// How far its numbers are from those of `other`, in all.
    pub fn distance(&self, other: &Self) -> i64 {
        let numbers = |one: &Self| [one.size, one.kernel, one.stride, one.dilation, one.pad_begin, one.pad_end];
        numbers(self).into_iter().zip(numbers(other)).map(|(a, b)| (a - b).abs()).sum()
    }

    /// The geometry that this gives under the padding mode and `ceil_mode` of `like`.
    pub fn axis(&self, like: &Axis) -> Axis {
        let padding = match like.padding {
            Padding::Explicit(..) => Padding::Explicit(self.pad_begin, self.pad_end),
            automatic => automatic,
        };
        match like.transposed {
            true => Axis::transposed(self.size, self.kernel, self.stride, self.dilation, padding, like.output_padding),
            false => Axis::new(self.size, self.kernel, self.stride, self.dilation, padding, like.ceil_mode),
        }
    }
}

/// Whether leaving the attribute out would describe the same node.
pub fn is_redundant(op: Op, attr: Attr, value: &Value) -> bool {
    match (attr, value) {
        (Attr::KernelShape, _) => op.schema().weighted(),
        (Attr::OutputShape | Attr::OutputSize | Attr::DivisorOverride | Attr::PaddingMode, _) => false,
        (Attr::P, _) => *value == Value::Int(2),
        (Attr::Pads | Attr::OutputPadding, Value::Ints(pads)) => pads.iter().all(|&pad| pad == 0),
        (_, Value::Ints(steps)) => steps.iter().all(|&step| step == 1),
        (_, Value::Int(number)) => *number == i64::from(attr == Attr::Group),
        (_, Value::Text(_)) => *value == AutoPad::NotSet.into(),
    }
}

pub trait Edit {
    /// The number of spatial axes.
    fn rank(&self) -> usize;
    /// A hostile number is cut down to one that can be computed with. Setting it again leaves it as it was.
    fn axis_params(&self, axis: usize) -> AxisParams;
    /// An attribute that this turns into its default is left out, and one that it needs is added.
    fn set_axis_params(&mut self, axis: usize, params: AxisParams);
    fn remove_axis(&mut self, axis: usize);
    /// Adds a last axis of extent 2, which the node leaves as it is.
    fn add_axis(&mut self);
    /// A quantised case stays so in an 8-bit type. In a float type it becomes its node alone, if there is such a node.
    fn set_type(&mut self, dtype: DType);
    /// Literal data has a list for each constant and fits one type, so it cannot outlive a change of those.
    fn forget_literal(&mut self);
    /// Channels and filters are counted for one group. A pool takes the channels only.
    fn set_channels(&mut self, groups: i64, channels: i64, filters: i64);
    fn drop_redundant_attrs(&mut self);
    /// Takes a Pad just before the node for the node's own pads.
    fn fold_pad(&mut self);
    /// A copy with one change, and without the settings that this leaves with nothing to set.
    fn with(&self, change: impl FnOnce(&mut Case)) -> Case;
}

impl Edit for Case {
    fn rank(&self) -> usize {
        self.x.len().saturating_sub(2)
    }

    fn axis_params(&self, axis: usize) -> AxisParams {
        let get = |list: Option<&[i64]>, at: usize, default| {
            list.and_then(|list| list.get(at).copied()).unwrap_or(default).clamp(-FAR, FAR)
        };
        let node = &self.node;
        AxisParams {
            size: self.x[2 + axis],
            kernel: get(node.kernel(), axis, 1),
            stride: get(node.ints(Attr::Strides), axis, 1),
            dilation: get(node.ints(Attr::Dilations), axis, 1),
            pad_begin: get(node.ints(Attr::Pads), axis, 0),
            pad_end: get(node.ints(Attr::Pads), self.rank() + axis, 0),
        }
    }

    fn set_axis_params(&mut self, axis: usize, params: AxisParams) {
        let (old, rank, op) = (self.axis_params(axis), self.rank(), self.op());
        self.x[2 + axis] = params.size;
        // An output_shape keeps its distance from what the windows reach.
        if let Some(Value::Ints(sizes)) = self.node.attrs.get_mut(&Attr::OutputShape)
            && let Some(size) = sizes.get_mut(axis)
        {
            let reach =
                |params: AxisParams| (params.size - 1).saturating_mul(params.stride).saturating_add(params.span());
            *size = size.saturating_add(reach(params).saturating_sub(reach(old)));
        }
        if let Some(extent) = self.node.weights.as_mut().and_then(|weights| weights.shape.get_mut(2 + axis)) {
            *extent = params.kernel;
        }
        for (attr, at, was, value, default) in [
            (Attr::KernelShape, axis, old.kernel, params.kernel, None),
            (Attr::Strides, axis, old.stride, params.stride, Some((1, rank))),
            (Attr::Dilations, axis, old.dilation, params.dilation, Some((1, rank))),
            (Attr::Pads, axis, old.pad_begin, params.pad_begin, Some((0, 2 * rank))),
            (Attr::Pads, rank + axis, old.pad_end, params.pad_end, Some((0, 2 * rank))),
        ] {
            if was == value {
                continue;
            }
            if let Some((default, len)) = default {
                self.node.attrs.entry(attr).or_insert_with(|| vec![default; len].into());
            }
            let Some(list) = self.node.attrs.get_mut(&attr) else { continue };
            if let Value::Ints(values) = list
                && let Some(place) = values.get_mut(at)
            {
                *place = value;
            }
            if default.is_some() && is_redundant(op, attr, list) {
                self.node.attrs.remove(&attr);
            }
        }
    }

    fn remove_axis(&mut self, axis: usize) {
        let (rank, op) = (self.rank(), self.op());
        let remove = |list: &mut Vec<i64>, at: usize| {
            if !list.is_empty() {
                list.remove(at.min(list.len() - 1));
            }
        };
        remove(&mut self.x, 2 + axis);
        if let Some(backward) = &mut self.backward {
            let mut excess = std::mem::take(&mut backward.excess);
            remove(&mut excess, 2 + axis);
            backward.set_excess(excess);
        }
        for neighbour in self.before.iter_mut().chain(&mut self.after) {
            match neighbour {
                Neighbour::Pad { pads, .. } => [rank + axis, axis].into_iter().for_each(|at| remove(pads, at)),
                Neighbour::MaxPool { dilations } => remove(dilations, axis),
                Neighbour::Binary(_, Other { axes, .. }) if axes.len() + axis >= rank => {
                    axes.remove(axes.len() + axis - rank);
                }
                _ => {}
            }
        }
        self.node.weights.iter_mut().for_each(|weights| remove(&mut weights.shape, 2 + axis));
        self.node.attrs.retain(|&attr, value| {
            let was_redundant = is_redundant(op, attr, value);
            if let Value::Ints(list) = value {
                if attr == Attr::Pads {
                    remove(list, rank + axis);
                }
                remove(list, axis);
            }
            was_redundant || !is_redundant(op, attr, value)
        });
    }

    fn add_axis(&mut self) {
        let rank = self.rank();
        let add_pads = |pads: &mut Vec<i64>| {
            pads.insert(rank.min(pads.len()), 0);
            pads.push(0);
        };
        self.x.push(2);
        self.backward.iter_mut().filter(|own| !own.excess.is_empty()).for_each(|own| own.excess.push(0));
        self.node.weights.iter_mut().for_each(|weights| weights.shape.push(1));
        for neighbour in self.before.iter_mut().chain(&mut self.after) {
            match neighbour {
                Neighbour::Pad { pads, .. } => add_pads(pads),
                Neighbour::MaxPool { dilations } => dilations.push(1),
                Neighbour::Binary(_, Other { axes, .. }) if !axes.is_empty() => axes.push(Extent::One),
                _ => {}
            }
        }
        for (attr, value) in &mut self.node.attrs {
            match (attr, value) {
                (Attr::Pads, Value::Ints(pads)) => add_pads(pads),
                (Attr::OutputPadding, Value::Ints(list)) => list.push(0),
                (Attr::OutputShape | Attr::OutputSize, Value::Ints(list)) => list.push(2),
                (_, Value::Ints(list)) => list.push(1),
                _ => {}
            }
        }
    }

    fn set_channels(&mut self, groups: i64, channels: i64, filters: i64) {
        let transposed = self.op().schema().form == Form::Transposed;
        let Some(extent) = self.x.get_mut(1) else { return };
        let Some([all, each, ..]) = self.node.weights.as_mut().map(|weights| &mut weights.shape[..]) else {
            *extent = channels;
            return;
        };
        *extent = groups.saturating_mul(channels);
        (*all, *each) = if transposed { (*extent, filters) } else { (groups.saturating_mul(filters), channels) };
        self.node.bias.iter_mut().for_each(|bias| bias.shape = vec![groups.saturating_mul(filters)]);
        match groups {
            _ if groups == self.node.group() => {}
            1 => drop(self.node.attrs.remove(&Attr::Group)),
            _ => self.node.set(Attr::Group, groups),
        }
    }

    fn set_type(&mut self, dtype: DType) {
        let old = std::mem::replace(&mut self.dtype, dtype);
        self.quantisation.take_if(|_| !dtype.is_8_bit());
        let Some(quantisation) = &mut self.quantisation else { return };
        for quantiser in
            [Some(&mut quantisation.x), quantisation.y.as_mut()].into_iter().flatten().filter(|one| one.dtype == old)
        {
            let moved = |zero: i64| {
                if dtype.round(zero as f64) == zero as f64 {
                    zero
                } else {
                    zero + (dtype.lowest() - old.lowest()) as i64
                }
            };
            quantiser.dtype = dtype;
            quantiser.zero_points.iter_mut().for_each(|zero| *zero = moved(*zero));
        }
    }

    fn forget_literal(&mut self) {
        if matches!(self.data, Data::Literal(_)) {
            self.data = Data::Recipe(Recipe::Ints, 1);
        }
    }

    fn drop_redundant_attrs(&mut self) {
        let op = self.op();
        self.node.attrs.retain(|&attr, value| !is_redundant(op, attr, value));
    }

    fn fold_pad(&mut self) {
        let Some(Neighbour::Pad { pads, .. }) = self.before.last().cloned() else { return };
        self.before.pop();
        for axis in 0..self.rank() {
            let (params, begin, end) = (self.axis_params(axis), pads[axis], pads[self.rank() + axis]);
            let (size, pad_begin, pad_end) =
                (params.size - begin - end, params.pad_begin + begin, params.pad_end + end);
            self.set_axis_params(axis, AxisParams { size, pad_begin, pad_end, ..params });
        }
    }

    fn with(&self, change: impl FnOnce(&mut Case)) -> Case {
        let mut copy = self.clone();
        change(&mut copy);
        let has_constants = copy.neighbours().any(Neighbour::has_constants_to_feed);
        copy.feeds_constants &= has_constants;
        copy.quantisation.iter_mut().filter(|_| copy.node.bias.is_none()).for_each(|own| own.b = Bias::Product);
        copy.backward.iter_mut().filter(|_| copy.node.bias.is_none()).for_each(|own| {
            own.gradients.remove(&Gradient::Bias);
        });
        copy
    }
}

//! Whether a node is valid, its shapes, and which inputs each output reads.

mod alternatives;
mod axis;
mod plan;
mod reading;
mod rule;
mod sweep;
mod window;

pub use axis::{Axis, Padding, Taps};
pub use plan::Plan;
pub use reading::Reading;
pub use rule::Rule;
pub use window::Window;

use crate::neighbour::Extent;
use crate::recipe::Literal;
use crate::schema::{Form, Reduce};
use crate::{Attr, Case, Data, Neighbour, Node, Op};

impl Case {
    /// Its geometry, or the first rule that it breaks.
    pub fn plan(&self) -> Result<Plan, Rule> {
        Plan::new(self)
    }

    /// The other fair readings of one of its axes.
    pub fn alternatives_of(&self, axis: &Axis) -> Vec<(Reading, Axis)> {
        // A call's sizes are PyTorch's, which are the oracle's.
        if !self.is_onnx() {
            return vec![];
        }
        // No other operator's text has ever said that a window is dropped.
        axis.alternatives(self.opset, self.opset >= 22 && matches!(self.op(), Op::MaxPool | Op::AveragePool))
    }

    /// Every other fair geometry than `plan` whose axes all `fit`, each with a reading that it departs from.
    pub fn other_plans(&self, plan: &Plan, fits: impl Fn(usize, &Axis) -> bool) -> Vec<(Reading, Plan)> {
        let mut geometries: Vec<(Option<Reading>, Vec<Axis>)> = vec![(None, vec![])];
        for (nth, axis) in plan.axes.iter().enumerate() {
            let others = self.alternatives_of(axis).into_iter().map(|(reading, other)| (Some(reading), other));
            let fitting: Vec<_> = [(None, *axis)].into_iter().chain(others).filter(|(_, one)| fits(nth, one)).collect();
            let extended = geometries.iter().flat_map(|(earlier, axes)| {
                fitting.iter().map(move |&(reading, one)| (earlier.or(reading), [&axes[..], &[one]].concat()))
            });
            geometries = extended.collect();
        }
        geometries.into_iter().filter_map(|(reading, axes)| Some((reading?, plan.with_axes(axes)))).collect()
    }

    /// Whether some window of its node has no element, where the operator then gives it no value.
    pub fn has_undefined(&self) -> bool {
        let needs_an_element = matches!(self.op().schema().reduce, Reduce::Max | Reduce::Mean | Reduce::Norm)
            && !self.node.flag(Attr::CountIncludePad);
        needs_an_element && self.plan().is_ok_and(|plan| plan.axes.iter().any(Axis::has_empty_window))
    }

    /// The spatial axes along which a constant after the node has the output's extent.
    pub fn axes_spanned_after(&self) -> impl Iterator<Item = usize> {
        let others = self.after.iter().filter_map(Neighbour::other);
        let extents = others.flat_map(|other| other.lined_up(self.x.len()));
        extents.filter(|&(_, extent)| extent != Extent::One).filter_map(|(axis, _)| axis.checked_sub(2))
    }

    /// Whether it is valid, and too large to check whole.
    pub fn is_large(&self) -> bool {
        self.plan().is_ok_and(|plan| plan.is_large())
    }

    /// The shape that goes into neighbour `nth` of those before the node. For 0, that is the model's input.
    pub fn shape_before(&self, nth: usize) -> Vec<i64> {
        let mut shape = self.x.clone();
        for neighbour in self.before.iter().skip(nth).rev() {
            match neighbour {
                Neighbour::Pad { pads, .. } => {
                    let (begins, ends) = pads.split_at(pads.len() / 2);
                    shape.iter_mut().skip(2).zip(begins.iter().zip(ends)).for_each(|(size, (a, b))| *size -= a + b);
                }
                Neighbour::MaxPool { .. } => shape = self.plan().map_or(shape, |plan| plan.shape),
                Neighbour::Binary(_, other) => {
                    let widened = other.lined_up(self.x.len()).filter(|&(_, extent)| extent == Extent::Widens);
                    widened.for_each(|(axis, _)| shape[axis] = 1);
                }
                _ => {}
            }
        }
        shape
    }

    /// What the first `count` neighbours after the node make of its output, which has the shape `own`.
    pub fn shape_after(&self, count: usize, own: &[i64]) -> Vec<i64> {
        let mut shape = own.to_vec();
        for other in self.after.iter().take(count).filter_map(Neighbour::other) {
            for (axis, extent) in other.lined_up(own.len()) {
                if let Extent::WidensTo(extent) = extent {
                    shape[axis] = extent;
                }
            }
        }
        shape
    }

    /// The shape of the node's output. An invalid node has none, and its neighbours then see one pixel of each filter.
    pub fn node_output(&self) -> Vec<i64> {
        let extent = |(axis, &extent): (usize, &i64)| match axis {
            0 => extent,
            1 => self.filters(),
            _ => 1,
        };
        Plan::of_node(self).map_or_else(|_| self.x.iter().enumerate().map(extent).collect(), |plan| plan.shape)
    }

    /// The shape of the gradient that its backward pass is given.
    pub fn incoming_shape(&self) -> Option<Vec<i64>> {
        let excess = self.backward.as_ref()?.excess.iter().chain(std::iter::repeat(&0));
        Some(self.node_output().iter().zip(excess).map(|(extent, more)| extent.saturating_add(*more)).collect())
    }

    /// The channels of the node's output, as far as it states them.
    pub fn filters(&self) -> i64 {
        let extent = |shape: &[i64], axis: usize| shape.get(axis).copied().unwrap_or(1);
        match (&self.node.weights, self.op().schema().form) {
            // Each group has a channel, so more groups than channels are invalid.
            (Some(weights), Form::Transposed) => {
                extent(&weights.shape, 1).saturating_mul(self.node.group().clamp(1, extent(&self.x, 1).max(1)))
            }
            (Some(weights), _) => extent(&weights.shape, 0),
            (None, _) => extent(&self.x, 1),
        }
    }

    /// The MaxPool that feeds this MaxUnpool, as a case of its own.
    pub fn feeder(&self) -> Option<Self> {
        let [Neighbour::MaxPool { dilations }] = &self.before[..] else { return None };
        let mut node = Node { attrs: self.node.attrs.clone(), indices: true, ..Node::new(Op::MaxPool) };
        node.attrs.remove(&Attr::OutputShape);
        if dilations.iter().any(|&dilation| dilation != 1) {
            node.set(Attr::Dilations, dilations.clone());
        }
        let data = match &self.data {
            // The other lists are those of the nodes after it.
            Data::Literal(literal) => Data::Literal(Literal(literal.0.iter().take(1).cloned().collect())),
            recipe => recipe.clone(),
        };
        Some(Self { node, x: self.shape_before(0), before: vec![], after: vec![], data, ..self.clone() })
    }
}

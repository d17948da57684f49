//! Whether a node is valid, its shapes, and which inputs each output reads.

mod alternatives;
mod axis;
mod plan;
mod reading;
mod rule;
mod window;

pub use axis::{Axis, Padding, Taps};
pub use plan::Plan;
pub use reading::Reading;
pub use rule::Rule;
pub use window::Window;

use crate::neighbour::Broadcast;
use crate::{Attr, Case, Neighbour, Node, Op};

impl Case {
    /// Its geometry, or the first rule that it breaks.
    pub fn plan(&self) -> Result<Plan, Rule> {
        Plan::new(self)
    }

    /// The other fair readings of one of its axes.
    pub fn alternatives_of(&self, axis: &Axis) -> Vec<(Reading, Axis)> {
        // LpPool's text has never said that a window is dropped.
        axis.alternatives(self.opset, self.opset >= 22 && self.op() != Op::LpPool)
    }

    /// The spatial axes along which a constant after the node has the output's extent.
    pub fn axes_spanned_after(&self) -> impl Iterator<Item = usize> {
        let rank = self.x.len().saturating_sub(2);
        (0..rank).filter(move |axis| {
            self.after.iter().any(|neighbour| match neighbour {
                Neighbour::Mul(Broadcast(axes)) | Neighbour::Add(Broadcast(axes)) => {
                    axes.iter().rev().nth(rank - 1 - axis) == Some(&true)
                }
                _ => false,
            })
        })
    }

    /// Whether it is valid, and too large to check whole.
    pub fn is_large(&self) -> bool {
        self.plan().is_ok_and(|plan| plan.is_large())
    }

    /// The shape that goes into neighbour `nth` of those before the node. For 0, that is the model's input.
    pub fn shape_before(&self, nth: usize) -> Vec<i64> {
        let mut shape = self.x.clone();
        for neighbour in self.before.iter().skip(nth) {
            match neighbour {
                Neighbour::Pad { pads, .. } => {
                    let (begins, ends) = pads.split_at(pads.len() / 2);
                    shape.iter_mut().skip(2).zip(begins.iter().zip(ends)).for_each(|(size, (a, b))| *size -= a + b);
                }
                Neighbour::MaxPool { .. } => shape = self.plan().map_or(shape, |plan| plan.shape),
                _ => {}
            }
        }
        shape
    }

    /// The MaxPool that feeds this MaxUnpool, as a case of its own.
    pub fn feeder(&self) -> Option<Self> {
        let [Neighbour::MaxPool { dilations }] = &self.before[..] else { return None };
        let mut node = Node { attrs: self.node.attrs.clone(), indices: true, ..Node::new(Op::MaxPool) };
        node.attrs.remove(&Attr::OutputShape);
        if dilations.iter().any(|&dilation| dilation != 1) {
            node.set(Attr::Dilations, dilations.clone());
        }
        Some(Self { node, x: self.shape_before(0), before: vec![], after: vec![], ..self.clone() })
    }
}

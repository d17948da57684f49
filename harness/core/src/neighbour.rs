//! The nodes that optimisers fuse into a pool or a convolution.

use crate::oracle::Plan;
use crate::schema::Reduce;
use crate::tensor::{Role, Tensor};
use crate::{Attr, Case, Node, Op, volume};
use anyhow::{Result, bail, ensure};

/// From here on Pad and Clip take their numbers as inputs, which is the only form that a case has.
pub const FIRST_OPSET: i64 = 11;
/// The most neighbours on each side of the node.
const MOST: usize = 3;

crate::named_enum! {
    pub enum Kind {
        Pad = "Pad",
        Mul = "Mul",
        Add = "Add",
        BatchNormalization = "BatchNormalization",
        Relu = "Relu",
        Clip = "Clip",
        MaxPool = "MaxPool",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Neighbour {
    /// A begin value for each spatial axis, and then an end value for each. A negative one crops.
    Pad {
        pads: Vec<i64>,
        fill: Fill,
    },
    Mul(Broadcast),
    Add(Broadcast),
    BatchNormalization {
        epsilon: Number,
    },
    Relu,
    Clip {
        min: Option<Number>,
        max: Option<Number>,
    },
    /// Gives a MaxUnpool its values and its indices. Its kernel, strides and pads are the MaxUnpool's.
    MaxPool {
        dilations: Vec<i64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fill {
    /// Zero where no value is given.
    Constant(Option<Number>),
    Edge,
    Reflect,
}

/// The shape of a constant: for each of the last axes of the other operand, whether it has that extent or 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Broadcast(pub Vec<bool>);

/// A finite float32 that can be compared and hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Number(u32);

impl Number {
    pub fn new(value: f32) -> Self {
        Self(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f32::from_bits(self.0).into()
    }
}

impl Broadcast {
    pub fn shape(&self, other: &[i64]) -> Vec<i64> {
        let extents = self.0.iter().rev().zip(other.iter().rev()).map(|(&full, &extent)| if full { extent } else { 1 });
        let mut shape: Vec<i64> = extents.collect();
        shape.reverse();
        shape
    }

    /// The offset in the constant of what meets the element at `offset` of the other operand.
    pub fn offset(&self, other: &[i64], mut offset: i64) -> i64 {
        let (mut own, mut step) = (0, 1);
        for (&full, &extent) in self.0.iter().rev().zip(other.iter().rev()) {
            if full {
                (own, step) = (own + offset % extent * step, step * extent);
            }
            offset /= extent;
        }
        own
    }
}

impl Neighbour {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Pad { .. } => Kind::Pad,
            Self::Mul(_) => Kind::Mul,
            Self::Add(_) => Kind::Add,
            Self::BatchNormalization { .. } => Kind::BatchNormalization,
            Self::Relu => Kind::Relu,
            Self::Clip { .. } => Kind::Clip,
            Self::MaxPool { .. } => Kind::MaxPool,
        }
    }

    /// Whether it can round.
    pub fn is_arithmetic(&self) -> bool {
        matches!(self, Self::Mul(_) | Self::Add(_) | Self::BatchNormalization { .. })
    }

    /// The tensors that it reads beside one of shape `other`. `nth` is its place among the case's neighbours.
    pub fn constants(&self, nth: usize, other: &[i64]) -> Vec<Tensor<'static>> {
        let name = ["c0", "c1", "c2", "c3", "c4", "c5"][nth % (2 * MOST)];
        let constant = |name, role, shape: Vec<i64>| Tensor { name, role, shape: shape.into(), fed: false };
        match self {
            Self::Mul(broadcast) => vec![constant(name, Role::Factor, broadcast.shape(other))],
            Self::Add(broadcast) => vec![constant(name, Role::Offset, broadcast.shape(other))],
            Self::BatchNormalization { .. } => {
                [("scale", Role::Factor), ("shift", Role::Offset), ("mean", Role::Offset), ("variance", Role::Variance)]
                    .map(|(name, role)| constant(name, role, other.iter().skip(1).take(1).copied().collect()))
                    .into()
            }
            _ => vec![],
        }
    }

    fn check(&self, input: &[i64]) -> Result<()> {
        let (kind, rank) = (self.kind(), input.len() - 2);
        let finite = |numbers: &[Option<Number>]| numbers.iter().flatten().all(|number| number.get().is_finite());
        ensure!(input.iter().all(|&extent| extent > 0), "nothing is left of the input of {kind}");
        let sound = match self {
            Self::Pad { pads, fill: Fill::Constant(value) } => {
                finite(&[*value])
                    && (0..rank).all(|axis| input[2 + axis] + pads[axis].min(0) + pads[rank + axis].min(0) > 0)
            }
            Self::Pad { pads, fill } => {
                let most = |nth: usize| if *fill == Fill::Reflect { input[2 + nth % rank] } else { i64::MAX };
                pads.iter().enumerate().all(|(nth, pad)| (0..most(nth)).contains(pad))
            }
            Self::Mul(broadcast) | Self::Add(broadcast) => broadcast.0.len() <= input.len(),
            Self::BatchNormalization { epsilon } => finite(&[Some(*epsilon)]) && epsilon.get() >= 0.0,
            Self::Clip { min, max } => {
                finite(&[*min, *max]) && min.zip(*max).is_none_or(|(min, max)| min.get() <= max.get())
            }
            Self::Relu | Self::MaxPool { .. } => true,
        };
        ensure!(sound, "the numbers of {kind} do not fit its input");
        Ok(())
    }
}

impl Case {
    pub fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        self.before.iter().chain(&self.after)
    }

    pub fn has_neighbours(&self) -> bool {
        self.neighbours().next().is_some()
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

    /// A neighbour is always valid: only the node is ever tested for what it refuses.
    pub(crate) fn check_neighbours(&self) -> Result<()> {
        if !self.has_neighbours() {
            return Ok(());
        }
        let plan = self.plan().ok().filter(|plan| !plan.is_large() && !plan.is_empty());
        let Some(Plan { shape, axes, .. }) = plan else {
            bail!("only a valid, small and non-empty node can have neighbours")
        };
        ensure!(
            self.opset >= FIRST_OPSET && self.dtype.is_float(),
            "neighbours need a float type, and opset {FIRST_OPSET} or later"
        );
        ensure!(self.before.len().max(self.after.len()) <= MOST, "there can be {MOST} neighbours on each side");
        let unpools = self.op().schema().reduce == Reduce::Scatter;
        for neighbour in &self.before {
            let (numbers, each) = match neighbour {
                Neighbour::Pad { pads, .. } if !unpools => (pads, 2),
                Neighbour::MaxPool { dilations } if unpools && self.before.len() == 1 => (dilations, 1),
                Neighbour::Mul(_) | Neighbour::Add(_) if !unpools => continue,
                _ => bail!("{} cannot come before {} here", neighbour.kind(), self.op()),
            };
            let fits =
                numbers.len() == each * axes.len() && numbers.iter().all(|number| (-4096..=4096).contains(number));
            ensure!(fits, "{} needs {} numbers of at most 4096", neighbour.kind(), each * axes.len());
        }
        for (nth, neighbour) in self.before.iter().enumerate() {
            neighbour.check(&self.shape_before(nth))?;
            ensure!(volume(&self.shape_before(nth)) <= 1 << 20, "the input of {} is too large", neighbour.kind());
        }
        for neighbour in &self.after {
            ensure!(!matches!(neighbour.kind(), Kind::Pad | Kind::MaxPool), "{} cannot come after", neighbour.kind());
            neighbour.check(&shape)?;
        }
        let normalisations = self.after.iter().filter(|neighbour| neighbour.kind() == Kind::BatchNormalization);
        ensure!(normalisations.count() <= 1, "there can be one BatchNormalization");
        let gives_x = |plan: Plan| plan.shape == self.x && !plan.axes.iter().any(|axis| axis.has_empty_window());
        ensure!(
            self.feeder().is_none_or(|pool| pool.plan().is_ok_and(gives_x)),
            "a MaxPool of the output's shape does not give x"
        );
        Ok(())
    }
}

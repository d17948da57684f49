//! The nodes that optimisers fuse into a pool or a convolution.

/// From here on Pad and Clip take their numbers as inputs, which is the only form that a case has.
pub const FIRST_OPSET: i64 = 11;
/// The most neighbours on each side of the node.
pub(crate) const MOST: usize = 3;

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

    pub fn is_mul_or_add(&self) -> bool {
        matches!(self, Self::Mul(_) | Self::Add(_))
    }

    /// Whether it can round.
    pub fn is_arithmetic(&self) -> bool {
        matches!(self, Self::Mul(_) | Self::Add(_) | Self::BatchNormalization { .. })
    }
}

//! The nodes that optimisers fuse into a pool or a convolution.

use crate::Dynamic;

/// From here on Pad and Clip take their numbers as inputs, which is the only form that a case has.
pub const FIRST_OPSET: i64 = 11;
/// The most neighbours on each side of the node.
pub const MOST: usize = 3;

crate::named_enum! {
    pub enum Kind {
        Pad = "Pad",
        Mul = "Mul",
        Add = "Add",
        BatchNormalization = "BatchNormalization",
        Relu = "Relu",
        Clip = "Clip",
        MaxPool = "MaxPool",
        Sub = "Sub",
        Div = "Div",
        LeakyRelu = "LeakyRelu",
        Abs = "Abs",
        Neg = "Neg",
        /// No node: see [`Neighbour::Output`].
        Output = "Output",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Neighbour {
    /// A begin value for each spatial axis, and then an end value for each. A negative one crops.
    Pad {
        pads: Vec<i64>,
        fill: Fill,
    },
    /// Add, Mul, Sub or Div.
    Binary(Kind, Other),
    BatchNormalization {
        epsilon: Number,
    },
    /// Relu, Abs or Neg.
    Unary(Kind),
    LeakyRelu {
        alpha: Number,
    },
    /// The tensor that flows past here is a graph output too.
    Output,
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

/// The other operand of a binary node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Other {
    /// Lined up from the last axis of the tensor that flows through the node.
    pub axes: Vec<Extent>,
    /// How the model declares it, if it is a graph input.
    pub input: Option<Dynamic>,
    /// It is the node's first input.
    pub first: bool,
}

/// One extent of the [`Other`] operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    One,
    /// That of the flowing tensor.
    Full,
    /// Before the node: the flowing tensor comes in with 1, and is widened to what the next node reads.
    Widens,
    /// After the node: the flowing tensor comes in with 1, and is widened to this.
    WidensTo(i64),
}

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

impl Other {
    pub fn constant(axes: Vec<Extent>) -> Self {
        Self { axes, ..Self::default() }
    }

    /// Its extents, each with the axis that it meets in a tensor of `rank` axes.
    pub fn lined_up(&self, rank: usize) -> impl DoubleEndedIterator<Item = (usize, Extent)> {
        (0..rank).rev().zip(self.axes.iter().copied().rev()).rev()
    }

    /// Its shape, where the node's result has the shape `result`.
    pub fn shape(&self, result: &[i64]) -> Vec<i64> {
        self.lined_up(result.len()).map(|(axis, own)| if own == Extent::One { 1 } else { result[axis] }).collect()
    }
}

impl Kind {
    pub const BINARY: [Self; 4] = [Self::Add, Self::Mul, Self::Sub, Self::Div];
    pub const UNARY: [Self; 3] = [Self::Relu, Self::Abs, Self::Neg];
}

impl Neighbour {
    pub const RELU: Self = Self::Unary(Kind::Relu);

    pub fn kind(&self) -> Kind {
        match self {
            Self::Pad { .. } => Kind::Pad,
            Self::Binary(kind, _) | Self::Unary(kind) => *kind,
            Self::BatchNormalization { .. } => Kind::BatchNormalization,
            Self::LeakyRelu { .. } => Kind::LeakyRelu,
            Self::Clip { .. } => Kind::Clip,
            Self::MaxPool { .. } => Kind::MaxPool,
            Self::Output => Kind::Output,
        }
    }

    pub fn other(&self) -> Option<&Other> {
        if let Self::Binary(_, other) = self { Some(other) } else { None }
    }

    pub fn is_mul_or_add(&self) -> bool {
        matches!(self.kind(), Kind::Mul | Kind::Add)
    }

    /// Whether a case's `feeds_constants` changes it.
    pub fn has_constants_to_feed(&self) -> bool {
        match self {
            Self::Pad { .. } | Self::BatchNormalization { .. } => true,
            Self::Clip { min, max } => min.or(*max).is_some(),
            _ => false,
        }
    }

    /// Whether it can round.
    pub fn is_arithmetic(&self) -> bool {
        matches!(self, Self::Binary(..) | Self::BatchNormalization { .. } | Self::LeakyRelu { .. })
    }
}

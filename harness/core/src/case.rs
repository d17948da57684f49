//! A case: a node, its neighbours, how its model is presented, and its data. Invalid nodes are representable.

use crate::schema::{Form, LATEST};
use crate::{Attr, DType, Data, Neighbour, Op};
use std::collections::BTreeMap;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 8;
/// The most elements that a tensor may have, and the largest attribute value.
pub const MAX_ELEMENTS: i64 = 1 << 40;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub opset: i64,
    pub dtype: DType,
    /// The shape of the node's own input: batch, channels, then the spatial axes.
    pub x: Vec<i64>,
    pub node: Node,
    /// The nodes between the model's input and this one, and between this one and the model's output.
    pub before: Vec<Neighbour>,
    pub after: Vec<Neighbour>,
    pub dynamic: Dynamic,
    /// The input's memory layout, for the backends that take one.
    pub channels_last: bool,
    /// The provider is asked for NCHW, where it would choose another layout for itself.
    pub prefers_nchw: bool,
    pub isa: Isa,
    pub data: Data,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub op: Op,
    /// An attribute that is absent differs from one that is set to its default.
    pub attrs: BTreeMap<Attr, Value>,
    pub weights: Option<Operand>,
    pub bias: Option<Operand>,
    /// Whether the node has MaxPool's second output.
    pub indices: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Int(i64),
    Ints(Vec<i64>),
    Text(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub shape: Vec<i64>,
    /// Fed as a graph input, rather than stored as an initializer.
    pub fed: bool,
}

crate::named_enum! {
    /// Which extents of the input the model leaves symbolic.
    pub enum Dynamic {
        None = "none",
        Batch = "batch",
        /// The batch and every spatial axis.
        All = "all",
    }
}

crate::named_enum! {
    /// A limit on the instruction set, which makes some runtimes choose other kernels.
    pub enum Isa {
        Native = "native",
        Avx2 = "avx2",
        Sse41 = "sse41",
    }
}

crate::named_enum! {
    pub enum AutoPad {
        NotSet = "NOTSET",
        Valid = "VALID",
        SameUpper = "SAME_UPPER",
        SameLower = "SAME_LOWER",
    }
}

impl AutoPad {
    pub fn is_same(self) -> bool {
        matches!(self, Self::SameUpper | Self::SameLower)
    }
}

impl From<AutoPad> for Value {
    fn from(mode: AutoPad) -> Self {
        mode.name().into()
    }
}

impl Operand {
    pub fn stored(shape: Vec<i64>) -> Self {
        Self { shape, fed: false }
    }
}

impl Node {
    pub fn new(op: Op) -> Self {
        Self { op, attrs: BTreeMap::new(), weights: None, bias: None, indices: false }
    }

    pub fn ints(&self, attr: Attr) -> Option<&[i64]> {
        match self.attrs.get(&attr)? {
            Value::Ints(values) => Some(values),
            _ => None,
        }
    }

    pub fn int(&self, attr: Attr) -> Option<i64> {
        match self.attrs.get(&attr)? {
            Value::Int(value) => Some(*value),
            _ => None,
        }
    }

    pub fn flag(&self, attr: Attr) -> bool {
        self.int(attr).is_some_and(|value| value != 0)
    }

    /// `None` for a text that the specification does not list.
    pub fn auto_pad(&self) -> Option<AutoPad> {
        match self.attrs.get(&Attr::AutoPad) {
            Some(Value::Text(text)) => AutoPad::ALL.iter().copied().find(|mode| mode.name() == text),
            _ => Some(AutoPad::NotSet),
        }
    }

    /// Whether `pads` decides its padding, and not `auto_pad`.
    pub fn has_explicit_pads(&self) -> bool {
        self.auto_pad() == Some(AutoPad::NotSet)
    }

    pub fn has_same_pads(&self) -> bool {
        self.auto_pad().is_some_and(AutoPad::is_same)
    }

    pub fn group(&self) -> i64 {
        self.int(Attr::Group).unwrap_or(1)
    }

    pub fn p(&self) -> i64 {
        self.int(Attr::P).unwrap_or(2)
    }

    /// The kernel's extents: those of the weights, or else the attribute.
    pub fn kernel(&self) -> Option<&[i64]> {
        match &self.weights {
            Some(weights) => weights.shape.get(2..),
            None => self.ints(Attr::KernelShape),
        }
    }

    pub fn set(&mut self, attr: Attr, value: impl Into<Value>) {
        self.attrs.insert(attr, value.into());
    }
}

impl Case {
    /// A float32 case of the latest opset, presented plainly.
    pub fn new(node: Node, x: Vec<i64>) -> Self {
        Self {
            opset: LATEST,
            dtype: DType::F32,
            x,
            node,
            before: vec![],
            after: vec![],
            dynamic: Dynamic::None,
            channels_last: false,
            prefers_nchw: false,
            isa: Isa::Native,
            data: Data::CANONICAL,
        }
    }

    /// A node of `rank` spatial axes with every extent 1.
    pub fn plain(op: Op, rank: usize) -> Self {
        let mut node = Node::new(op);
        if op.schema().weighted() {
            node.weights = Some(Operand::stored(vec![1; rank + 2]));
        } else if op.schema().form != Form::Global {
            node.set(Attr::KernelShape, vec![1; rank]);
        }
        Self::new(node, vec![1; rank + 2])
    }

    pub fn op(&self) -> Op {
        self.node.op
    }

    pub fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        self.before.iter().chain(&self.after)
    }

    pub fn has_neighbours(&self) -> bool {
        self.neighbours().next().is_some()
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<Vec<i64>> for Value {
    fn from(values: Vec<i64>) -> Self {
        Self::Ints(values)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

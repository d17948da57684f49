//! A case: a node, its neighbours, how its model is presented, and its data. Invalid nodes are representable.

use crate::oracle::{Plan, Rule};
use crate::schema::{Form, LATEST, NEWEST_KNOWN, Reduce};
use crate::tensor::Tensor;
use crate::{Attr, DType, Data, Neighbour, Op, volume};
use anyhow::{Result, ensure};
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

    pub fn auto_pad(&self) -> &str {
        match self.attrs.get(&Attr::AutoPad) {
            Some(Value::Text(text)) => text,
            _ => "NOTSET",
        }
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

    /// Its geometry, or the first rule that it breaks.
    pub fn plan(&self) -> Result<Plan, Rule> {
        Plan::new(self)
    }

    /// Whether it is valid, and too large to check whole.
    pub fn is_large(&self) -> bool {
        self.plan().is_ok_and(|plan| plan.is_large())
    }

    /// Refuses what convict cannot represent or compute with. An invalid node passes.
    pub fn check_limits(&self) -> Result<()> {
        let (op, node) = (self.op(), &self.node);
        let first = op.schema().versions[0];
        ensure!(
            (first..=NEWEST_KNOWN).contains(&self.opset),
            "opset {} is outside {first} to {NEWEST_KNOWN} for {op}",
            self.opset
        );
        if op.schema().weighted() {
            ensure!(node.weights.is_some(), "{op} needs weights, such as w=1x1x3");
        } else {
            ensure!(node.weights.is_none() && node.bias.is_none(), "{op} takes no weights or bias");
        }
        for Tensor { name, shape, .. } in &self.operands() {
            ensure!(shape.len() <= MAX_RANK, "{name} has more than {MAX_RANK} axes");
            ensure!(shape.iter().all(|&extent| extent >= 0), "{name} has a negative extent");
            let extents: Vec<i64> = shape.iter().map(|&extent| extent.max(1)).collect();
            ensure!(volume(&extents) <= MAX_ELEMENTS, "{name} is too large: the limit is 2^40 elements");
        }
        for (attr, value) in &node.attrs {
            let numbers = match value {
                Value::Int(number) => std::slice::from_ref(number),
                Value::Ints(numbers) => numbers,
                Value::Text(_) => &[],
            };
            ensure!(numbers.len() <= 2 * MAX_RANK, "{attr} has more than {} values", 2 * MAX_RANK);
            let limit = -MAX_ELEMENTS..=MAX_ELEMENTS;
            ensure!(numbers.iter().all(|number| limit.contains(number)), "{attr} is too large: the limit is 2^40");
        }
        let kernel = node.kernel().unwrap_or(&[]);
        ensure!(volume(kernel) <= MAX_ELEMENTS, "the kernel is too large: the limit is 2^40 elements");
        for (&extent, &dilation) in kernel.iter().zip(node.ints(Attr::Dilations).unwrap_or(&[])) {
            let span = volume(&[extent.abs(), dilation.abs()]);
            ensure!(span <= MAX_ELEMENTS, "the dilated kernel is too large: the limit is 2^40");
        }
        ensure!((1..=64).contains(&node.p()), "p is outside 1 to 64");
        if op.schema().form == Form::Transposed {
            let mut steps =
                [Attr::Strides, Attr::Dilations].into_iter().flat_map(|attr| node.ints(attr).unwrap_or(&[]));
            ensure!(steps.all(|step| step.abs() <= 4096), "a step of {op} is too large: the limit is 4096");
        }
        let small = volume(&self.x) <= 1 << 20 && !self.is_large();
        ensure!(small || op.schema().reduce != Reduce::Scatter, "{op} is too large: the limit is 2^20 elements");
        self.check_neighbours()?;
        if let Data::Literal(literal) = &self.data {
            let tensors = self.tensors();
            let (given, wanted) = (literal.0.len(), tensors.len());
            ensure!(given == wanted, "the model reads {wanted} tensors, but there is data for {given}");
            for (Tensor { name, shape, .. }, values) in tensors.iter().zip(literal.0.iter()) {
                let (given, wanted) = (values.len() as i64, volume(shape));
                ensure!(given == wanted, "{name} has {wanted} elements, but its data has {given}");
            }
        }
        if let Ok(plan) = self.plan() {
            let extents: Vec<i64> = plan.shape.iter().map(|&extent| extent.max(1)).collect();
            ensure!(volume(&extents) <= MAX_ELEMENTS, "the output is too large: the limit is 2^40 elements");
        }
        Ok(())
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

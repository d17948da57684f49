//! A case: a recipe for a small graph, how its model is presented, and its data. Invalid nodes are representable.

use crate::backward::{Backward, Gradient};
use crate::graph::Graph;
use crate::quantisation::{self, Quantisation};
use crate::schema::{Form, LATEST};
use crate::{Attr, DType, Data, Dynamic, Neighbour, Op};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The most axes that a tensor may have.
pub const MAX_RANK: usize = 8;
/// The most elements that a tensor may have, and the largest kernel or pad of a valid node.
pub const MAX_ELEMENTS: i64 = 1 << 40;

/// More than a tensor and its pads together, and small enough to compute with.
pub const FAR: i64 = 4 * MAX_ELEMENTS;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub opset: i64,
    /// The element type of the model's input.
    pub dtype: DType,
    /// The shape of the node's own input: batch, channels, then the spatial axes.
    pub x: Vec<i64>,
    pub node: Node,
    /// The nodes between the model's input and this one, and between this one and the model's output.
    pub before: Vec<Neighbour>,
    pub after: Vec<Neighbour>,
    /// The constants of Pad, Clip and BatchNormalization are graph inputs, not initializers.
    pub feeds_constants: bool,
    pub quantisation: Option<Box<Quantisation>>,
    /// What is judged is then the gradients of the node's operands.
    pub backward: Option<Backward>,
    pub dynamic: Dynamic,
    /// The input's memory layout, for the backends that take one.
    pub channels_last: bool,
    /// The provider is asked for NCHW, where it would choose another layout for itself.
    pub prefers_nchw: bool,
    pub hints: BTreeSet<Hint>,
    pub isa: Isa,
    pub data: Data,
    /// A graph that is no chain. The other fields then only describe it, and `node` is its last window node.
    pub network: Option<Arc<Network>>,
    /// The user's model that it was read from.
    pub file: Option<Arc<File>>,
}

/// A graph that has been checked, with what that showed.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Network {
    pub graph: Graph,
    /// Each window node as a float node by itself.
    pub windows: Vec<Case>,
    /// Which of those is the first invalid one, or else the last.
    pub subject: usize,
    /// The type and the shape of each output.
    pub outputs: Vec<(DType, Vec<i64>)>,
}

/// A model as the user saved it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct File {
    pub bytes: Vec<u8>,
    /// Its names for the case's graph inputs, and for [`Case::outputs`].
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The one case that it stands for.
    pub case: Case,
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
    pub dynamic: Dynamic,
}

crate::named_enum! {
    /// How a case is run. Those before `Rerun` make libtorch choose another kernel for the same call.
    pub enum Hint {
        NoOneDnn = "no_onednn",
        /// Every other element of its memory is skipped.
        InputGaps = "x_gaps",
        WeightGaps = "w_gaps",
        WeightsChannelsLast = "w_channels_last",
        /// Its axes of extent 1 have strides that no dense layout would give them.
        InputFreeStrides = "x_free_strides",
        WeightFreeStrides = "w_free_strides",
        /// These are about the gradient that a backward pass is given.
        GradientChannelsLast = "dy_channels_last",
        GradientGaps = "dy_gaps",
        GradientFreeStrides = "dy_free_strides",
        /// The indices of a backward pass lie so, and not as the forward pass left them.
        IndicesChannelsLast = "i_channels_last",
        IndicesChannelsFirst = "i_channels_first",
        IndicesGaps = "i_gaps",
        /// The engine of a quantised call.
        X86 = "engine_x86",
        Fbgemm = "engine_fbgemm",
        Qnnpack = "engine_qnnpack",
        OneDnn = "engine_onednn",
        /// Its session has run once before, on other data. See [`Case::earlier_run`].
        Rerun = "rerun",
        /// The runtime gets every core.
        Threads = "threads",
    }
}

impl Hint {
    pub const OF_INDICES: &[Self] = &[Self::IndicesChannelsLast, Self::IndicesChannelsFirst, Self::IndicesGaps];
    pub const ENGINES: &[Self] = &[Self::X86, Self::Fbgemm, Self::Qnnpack, Self::OneDnn];
}

crate::named_enum! {
    /// What a Conv's padding holds in place of zeros.
    pub enum PaddingMode {
        Reflect = "REFLECT",
        Replicate = "REPLICATE",
        Circular = "CIRCULAR",
    }
}

crate::named_enum! {
    /// A limit on the instruction set, which makes some runtimes choose other kernels.
    pub enum Isa {
        Native = "native",
        /// AVX-512 without VNNI.
        Avx512 = "avx512",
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
        Self { shape, fed: false, dynamic: Dynamic::None }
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

    pub fn padding_mode(&self) -> Option<PaddingMode> {
        if let Value::Text(text) = self.attrs.get(&Attr::PaddingMode)? { PaddingMode::named(text) } else { None }
    }

    /// Whether ONNX has its operator and its attributes.
    pub fn is_onnx(&self) -> bool {
        self.op.is_onnx() && self.attrs.keys().all(|attr| attr.is_onnx())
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
            feeds_constants: false,
            quantisation: None,
            backward: None,
            dynamic: Dynamic::None,
            channels_last: false,
            hints: BTreeSet::new(),
            prefers_nchw: false,
            isa: Isa::Native,
            data: Data::CANONICAL,
            network: None,
            file: None,
        }
    }

    /// A node of `rank` spatial axes with every extent 1.
    pub fn plain(op: Op, rank: usize) -> Self {
        let mut node = Node::new(op);
        if op.schema().weighted() {
            node.weights = Some(Operand::stored(vec![1; rank + 2]));
        } else if op.schema().form == Form::Adaptive {
            node.set(Attr::OutputSize, vec![1; rank]);
        } else if op.schema().form != Form::Global {
            node.set(Attr::KernelShape, vec![1; rank]);
        }
        let mut case = Self::new(node, vec![1; rank + 2]);
        if op.schema().integer {
            case.quantise(DType::U8);
        }
        case
    }

    /// Gives it an input of this 8-bit type, and the plainest scales and zero points.
    pub fn quantise(&mut self, dtype: DType) {
        let mut plain = Quantisation::plain(dtype, self.op().schema().weighted());
        plain.y.take_if(|_| self.op() == Op::ConvInteger);
        (self.dtype, self.quantisation) = (dtype, Some(plain.into()));
    }

    /// Whether an ONNX model can express it.
    pub fn is_onnx(&self) -> bool {
        self.backward.is_none() && self.node.is_onnx()
    }

    /// Those that a backward pass of its node can be asked for.
    pub fn possible_gradients(&self) -> Vec<Gradient> {
        let present = [true, self.node.weights.is_some(), self.node.bias.is_some()];
        Gradient::ALL.iter().zip(present).filter(|own| own.1).map(|own| *own.0).collect()
    }

    /// The quantised engine that it asks for.
    pub fn engine(&self) -> Option<Hint> {
        Hint::ENGINES.iter().copied().find(|own| self.hints.contains(own) && self.quantisation.is_some())
    }

    /// Whether DequantizeLinear nodes feed a float node.
    pub fn is_qdq(&self) -> bool {
        self.quantisation.is_some() && !self.op().schema().integer
    }

    /// Whether its output is rounded to 8 bits.
    pub fn is_requantised(&self) -> bool {
        self.quantisation.as_ref().is_some_and(|quantisation| quantisation.y.is_some())
    }

    /// The element type that the node itself and its neighbours read.
    pub fn node_type(&self) -> DType {
        if self.is_qdq() { DType::F32 } else { self.dtype }
    }

    /// The element type of the model's first output.
    pub fn output_type(&self) -> DType {
        if let Some(network) = &self.network {
            return network.outputs[0].0;
        }
        match self.quantisation.as_ref().and_then(|quantisation| quantisation.y.as_ref()) {
            Some(quantiser) => quantiser.dtype,
            None if self.op() == Op::ConvInteger => DType::I32,
            None => self.node_type(),
        }
    }

    /// The opsets in which its node, or the nodes that quantise it, changed. Oldest first.
    pub fn versions(&self) -> BTreeSet<i64> {
        let around = if self.is_qdq() { quantisation::VERSIONS } else { &[] };
        self.op().schema().versions.iter().chain(around).chain(&[LATEST]).copied().collect()
    }

    pub fn op(&self) -> Op {
        self.node.op
    }

    pub fn neighbours(&self) -> impl Iterator<Item = &Neighbour> {
        self.before.iter().chain(&self.after)
    }

    /// Whether it has other nodes than the window node and those that quantise it.
    pub fn has_neighbours(&self) -> bool {
        self.network.is_some() || self.neighbours().next().is_some()
    }

    /// Whether it is one float node, or a pool of integers.
    pub fn is_bare(&self) -> bool {
        !self.has_neighbours() && self.quantisation.is_none()
    }

    /// The window nodes of a network, and otherwise itself.
    pub fn windows(&self) -> &[Self] {
        self.network.as_ref().map_or(std::slice::from_ref(self), |network| &network.windows)
    }

    /// The model that it was read from, unless it has been changed since.
    pub fn own_file(&self) -> Option<&File> {
        self.file.as_deref().filter(|file| file.case == Self { file: None, ..self.clone() })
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

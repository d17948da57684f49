//! Writes cases as one ONNX model.

use super::proto::{self, Attribute, Dimension, Graph, ValueInfo};
use crate::case::Value;
use crate::data::Source;
use crate::neighbour::Fill;
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use crate::schema::Reduce;
use crate::tensor::{INTERMEDIATE, Quantised, Tensor};
use crate::{Attr, Case, Dynamic, Neighbour, Op};
use prost::Message;

/// What the names of case `nth` begin with, in a model of `count` cases.
pub fn prefix(nth: usize, count: usize) -> String {
    if count == 1 { String::new() } else { format!("case{nth}_") }
}

/// A model with one independent chain of nodes for each case. The cases must share an opset.
///
/// Outputs declare their rank and no extents: no runtime is told the answer, and ONNX's checker is content. Where the
/// input has no rank, nor have they.
pub fn model(cases: &[&Case]) -> Vec<u8> {
    let graph = graph(cases);
    let opset = cases.first().map_or(crate::schema::LATEST, |case| case.opset);
    proto::Model {
        ir_version: ir_version(opset),
        producer_name: "convict".into(),
        graph: Some(graph),
        opset_import: vec![proto::OperatorSet { domain: String::new(), version: opset }],
        functions: vec![],
    }
    .encode_to_vec()
}

/// A `TensorProto`, as the backend tests store their inputs and outputs.
pub fn tensor(name: &str, data_type: i32, shape: &[i64], bytes: Vec<u8>) -> Vec<u8> {
    raw_tensor(name.into(), data_type, shape, bytes).encode_to_vec()
}

pub fn raw_tensor(name: String, data_type: i32, shape: &[i64], bytes: Vec<u8>) -> proto::Tensor {
    proto::Tensor { name, data_type, dims: shape.to_vec(), raw_data: Some(bytes), ..proto::Tensor::default() }
}

/// The lowest that fits, or old releases refuse the model. Before 4, initializers had to be inputs too.
pub fn ir_version(opset: i64) -> i64 {
    match opset {
        ..=9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23 => 11,
        24 => 12,
        25..=27 => 13,
        _ => 14,
    }
}

/// The graph of [`model`].
pub fn graph(cases: &[&Case]) -> Graph {
    let mut graph = Graph { name: "convict".into(), ..Graph::default() };
    for (nth, case) in cases.iter().enumerate() {
        Writer { graph: &mut graph, case, prefix: prefix(nth, cases.len()) }.write();
    }
    graph
}

/// Adds one case to a graph.
struct Writer<'a> {
    graph: &'a mut Graph,
    case: &'a Case,
    prefix: String,
}

/// A node of the chain, which still lacks the tensor that flows through it.
struct Link {
    node: proto::Node,
    /// Which of its inputs that tensor will be.
    place: usize,
    /// What it writes is a graph output too.
    is_output: bool,
}

impl From<proto::Node> for Link {
    fn from(node: proto::Node) -> Self {
        Self { node, place: 0, is_output: false }
    }
}

impl Writer<'_> {
    fn name(&self, name: &str) -> String {
        if name.is_empty() { String::new() } else { [&self.prefix, name].concat() }
    }

    fn names(&self, tensors: &[Tensor]) -> Vec<String> {
        tensors.iter().map(|tensor| self.name(&tensor.name)).collect()
    }

    fn write(&mut self) {
        let case = self.case;
        case.model_tensors().iter().enumerate().for_each(|(slot, tensor)| self.declare(slot, tensor));
        let (links, mut flowing) = (self.links(), self.name("x"));
        let count = links.len();
        for (Link { mut node, place, is_output }, nth) in links.into_iter().zip(1..) {
            node.input.insert(place, flowing);
            flowing = self.name(&match () {
                () if nth == count => "y".into(),
                () if is_output => INTERMEDIATE.into(),
                () => format!("t{nth}"),
            });
            node.output.insert(0, flowing.clone());
            self.graph.node.push(node);
        }
        let shape = (case.dynamic != Dynamic::Rank).then(|| vec![Dimension::default(); case.x.len()]);
        for (name, dtype) in case.outputs() {
            self.graph.output.push(ValueInfo::new(self.name(name), dtype.onnx(), shape.clone()));
        }
    }

    /// Adds a graph input or an initializer.
    fn declare(&mut self, slot: usize, tensor: &Tensor) {
        let (name, data_type) = (self.name(&tensor.name), tensor.dtype.onnx());
        if !tensor.fed {
            let bytes = tensor.encode(&Source::of_tensor(self.case, slot, tensor));
            return self.graph.initializer.push(raw_tensor(name, data_type, &tensor.shape, bytes));
        }
        // MaxUnpool's indices have the input's shape. Any other input has symbolic extents of its own.
        let owner = if matches!(&*tensor.name, "x" | "i") { self.prefix.clone() } else { format!("{name}_") };
        let dimension = |(axis, dim_value): (usize, Option<i64>)| Dimension {
            dim_value,
            dim_param: dim_value.is_none().then(|| format!("{owner}d{axis}")),
        };
        let shape =
            tensor.dynamic.declared(&tensor.shape).map(|all| all.into_iter().enumerate().map(dimension).collect());
        self.graph.input.push(ValueInfo::new(name, data_type, shape));
    }

    /// The nodes from the model's input to its output. Those beside them go into the graph at once.
    fn links(&mut self) -> Vec<Link> {
        let case = self.case;
        let quantised = if case.is_qdq() { case.quantised() } else { vec![] };
        let mut links = Vec::from_iter(quantised.first().map(|x| self.quantiser_node(DEQUANTIZE, x).into()));
        (0..case.before.len()).for_each(|nth| self.add_neighbour(&mut links, nth, &case.before[nth]));
        links.push(proto::Node { name: self.name("node"), ..self.window_node(case, "indices") }.into());
        for (neighbour, nth) in case.after.iter().zip(case.before.len()..) {
            self.add_neighbour(&mut links, nth, neighbour);
        }
        links.extend(quantised.last().filter(|y| y.name == "y").map(|y| self.quantiser_node(QUANTIZE, y).into()));
        links
    }

    /// A QuantizeLinear or a DequantizeLinear, without its first input and its output.
    fn quantiser_node(&self, op: &str, quantised: &Quantised) -> proto::Node {
        let axis = quantised.quantiser.per_channel.then(|| attribute("axis", &Value::Int(quantised.axis as i64)));
        proto::Node {
            name: self.name(&format!("{}_{}", quantised.name, op.to_lowercase())),
            op_type: op.into(),
            input: self.names(&quantised.settings()),
            attribute: axis.into_iter().collect(),
            ..proto::Node::default()
        }
    }

    fn add_neighbour(&mut self, links: &mut Vec<Link>, nth: usize, neighbour: &Neighbour) {
        let (case, op_type) = (self.case, neighbour.kind().name().into());
        let input = self.names(&[case.constants_of(nth), case.settings_of(nth)].concat());
        let mut node = proto::Node { op_type, input, ..proto::Node::default() };
        let float = |name: &str, value: f64| Attribute {
            name: name.into(),
            r#type: Attribute::FLOAT,
            f: Some(value as f32),
            ..Attribute::default()
        };
        match neighbour {
            Neighbour::Output => return links.last_mut().into_iter().for_each(|link| link.is_output = true),
            Neighbour::MaxPool { .. } => node = case.feeder().map_or(node, |pool| self.window_node(&pool, "i")),
            Neighbour::Pad { fill: Fill::Edge, .. } => node.attribute.push(attribute("mode", &"edge".into())),
            Neighbour::Pad { fill: Fill::Reflect, .. } => node.attribute.push(attribute("mode", &"reflect".into())),
            Neighbour::BatchNormalization { epsilon } => node.attribute.push(float("epsilon", epsilon.get())),
            Neighbour::LeakyRelu { alpha } => node.attribute.push(float("alpha", alpha.get())),
            Neighbour::Clip { min: None, max: Some(_) } => node.input.insert(0, String::new()),
            _ => {}
        }
        node.name = self.name(&format!("neighbour{nth}"));
        links.push(Link { place: usize::from(neighbour.other().is_some_and(|other| other.first)), ..node.into() });
    }

    /// The node of `case`, without its first input and its first output.
    fn window_node(&mut self, case: &Case, indices: &str) -> proto::Node {
        let unpools = case.op().schema().reduce == Reduce::Scatter;
        let attrs = case.node.attrs.iter().filter(|(attr, _)| !unpools || **attr != Attr::OutputShape);
        proto::Node {
            op_type: case.op().name().into(),
            attribute: attrs.map(|(attr, value)| attribute(attr.name(), value)).collect(),
            input: match case.op() {
                Op::MaxUnpool => self.unpool_inputs(case),
                Op::QLinearConv | Op::ConvInteger => self.integer_inputs(case),
                _ => case.operands()[1..].iter().map(|tensor| self.dequantised(&tensor.name)).collect(),
            },
            output: case.node.indices.then(|| self.name(indices)).into_iter().collect(),
            ..proto::Node::default()
        }
    }

    fn unpool_inputs(&mut self, case: &Case) -> Vec<String> {
        let Some(sizes) = case.node.ints(Attr::OutputShape) else { return vec![self.name("i")] };
        let (name, shape) = (self.name("output_shape"), Vec::from_iter(case.x.iter().take(2).chain(sizes)));
        let bytes = shape.iter().flat_map(|extent| extent.to_le_bytes()).collect();
        self.graph.initializer.push(raw_tensor(name.clone(), proto::INT64, &[shape.len() as i64], bytes));
        vec![self.name("i"), name]
    }

    fn integer_inputs(&self, case: &Case) -> Vec<String> {
        let tensors = case.model_tensors();
        let name = |name: &&str| self.name(if tensors.iter().any(|tensor| tensor.name == *name) { name } else { "" });
        let mut names: Vec<String> = integer_inputs(case.op())[1..].iter().map(name).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        names
    }

    /// The name under which the node reads `operand`, behind a DequantizeLinear if it is quantised.
    fn dequantised(&mut self, operand: &str) -> String {
        let Some(quantised) = self.case.quantised().into_iter().find(|one| one.name == operand) else {
            return self.name(operand);
        };
        let (mut node, output) = (self.quantiser_node(DEQUANTIZE, &quantised), self.name(&format!("{operand}_float")));
        node.input.insert(0, self.name(operand));
        node.output.push(output.clone());
        self.graph.node.push(node);
        output
    }
}

/// The inputs of QLinearConv or ConvInteger, in order.
pub fn integer_inputs(op: Op) -> &'static [&'static str] {
    match op {
        Op::ConvInteger => &["x", "w", "x_zero_point", "w_zero_point"],
        _ => &["x", "x_scale", "x_zero_point", "w", "w_scale", "w_zero_point", "y_scale", "y_zero_point", "b"],
    }
}

pub fn attribute(name: &str, value: &Value) -> Attribute {
    let named = Attribute { name: name.into(), ..Attribute::default() };
    match value {
        Value::Int(number) => Attribute { r#type: Attribute::INT, i: Some(*number), ..named },
        Value::Ints(numbers) => Attribute { r#type: Attribute::INTS, ints: numbers.clone(), ..named },
        Value::Text(text) => Attribute { r#type: Attribute::STRING, s: Some(text.clone().into_bytes()), ..named },
    }
}

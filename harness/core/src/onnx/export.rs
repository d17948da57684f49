//! Writes cases as one ONNX model.

use super::proto::{self, Attribute, Dimension, Graph, ValueInfo};
use crate::case::Value;
use crate::data::Source;
use crate::neighbour::Number;
use crate::schema::Reduce;
use crate::{Attr, Case, Dynamic, Neighbour};
use prost::Message;

/// What the names of case `nth` begin with, in a model of `count` cases.
pub fn prefix(nth: usize, count: usize) -> String {
    if count == 1 { String::new() } else { format!("case{nth}_") }
}

/// A model with one independent chain of nodes for each case. The cases must share an opset.
///
/// Outputs declare their rank and no extents: no runtime is told the answer, and ONNX's checker is content.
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

fn raw_tensor(name: String, data_type: i32, shape: &[i64], bytes: Vec<u8>) -> proto::Tensor {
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
        _ => 13,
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
pub(super) struct Writer<'a> {
    graph: &'a mut Graph,
    case: &'a Case,
    prefix: String,
}

impl Writer<'_> {
    pub fn name(&self, name: &str) -> String {
        [&self.prefix, name].concat()
    }

    fn constant(&mut self, name: &str, data_type: i32, shape: &[i64], bytes: Vec<u8>) -> String {
        self.graph.initializer.push(raw_tensor(self.name(name), data_type, shape, bytes));
        self.name(name)
    }

    pub fn integers(&mut self, name: &str, values: &[i64]) -> String {
        self.constant(name, proto::INT64, &[values.len() as i64], values.iter().flat_map(|n| n.to_le_bytes()).collect())
    }

    pub fn scalar(&mut self, name: &str, value: Number) -> String {
        self.constant(name, self.case.dtype.onnx(), &[], self.case.dtype.encode(&[value.get()]))
    }

    fn write(&mut self) {
        let (case, dtype) = (self.case, self.case.dtype);
        for (slot, tensor) in case.tensors().iter().enumerate() {
            if tensor.fed {
                let dynamic = if matches!(tensor.name, "x" | "i") { case.dynamic } else { Dynamic::None };
                let dimensions = dimensions(&tensor.shape, dynamic, &self.prefix);
                self.graph.input.push(ValueInfo::new(self.name(tensor.name), tensor.onnx_type(dtype), dimensions));
            } else {
                self.constant(tensor.name, dtype.onnx(), &tensor.shape, tensor.encode(dtype, &Source::of(case, slot)));
            }
        }
        // Step `nth` reads what the one before it wrote.
        let steps = case.before.len() + 1 + case.after.len();
        let flowing = |nth: usize| match nth {
            0 => "x".to_owned(),
            _ if nth == steps => "y".to_owned(),
            _ => format!("t{nth}"),
        };
        let mut neighbours = case.neighbours().enumerate();
        for step in 0..steps {
            let neighbour = if step == case.before.len() { None } else { neighbours.next() };
            let mut node = match (neighbour, case.feeder()) {
                (None, _) => self.window_node(case, "indices"),
                (Some((_, Neighbour::MaxPool { .. })), Some(pool)) => self.window_node(&pool, "i"),
                (Some((nth, neighbour)), _) => {
                    let (input, attribute) = self.operands_of(nth, neighbour);
                    proto::Node { op_type: neighbour.kind().name().into(), input, attribute, ..proto::Node::default() }
                }
            };
            node.name = self.name(&neighbour.map_or("node".into(), |(nth, _)| format!("neighbour{nth}")));
            node.input.insert(0, self.name(&flowing(step)));
            node.output.insert(0, self.name(&flowing(step + 1)));
            self.graph.node.push(node);
        }
        let outputs = [("y", dtype.onnx()), ("indices", proto::INT64)];
        for (name, elem_type) in &outputs[..1 + usize::from(case.node.indices)] {
            self.graph.output.push(ValueInfo::new(
                self.name(name),
                *elem_type,
                vec![Dimension::default(); case.x.len()],
            ));
        }
    }

    /// The node of `case`, without its first input and its first output.
    fn window_node(&mut self, case: &Case, indices: &str) -> proto::Node {
        let unpools = case.op().schema().reduce == Reduce::Scatter;
        let mut input: Vec<String> = case.operands()[1..].iter().map(|tensor| self.name(tensor.name)).collect();
        if unpools {
            input = vec![self.name("i")];
            let sizes = case.node.ints(Attr::OutputShape);
            let shape = sizes.map(|sizes| case.x.iter().take(2).chain(sizes).copied().collect::<Vec<_>>());
            input.extend(shape.map(|shape| self.integers("output_shape", &shape)));
        }
        let attrs = case.node.attrs.iter().filter(|(attr, _)| !unpools || **attr != Attr::OutputShape);
        proto::Node {
            op_type: case.op().name().into(),
            attribute: attrs.map(|(attr, value)| attribute(attr.name(), value)).collect(),
            input,
            output: case.node.indices.then(|| self.name(indices)).into_iter().collect(),
            ..proto::Node::default()
        }
    }
}

fn dimensions(shape: &[i64], dynamic: Dynamic, prefix: &str) -> Vec<Dimension> {
    let dimension = |(axis, &extent): (usize, &i64)| match (axis, dynamic) {
        (0, Dynamic::Batch | Dynamic::All) | (2.., Dynamic::All) => {
            Dimension { dim_value: None, dim_param: Some(format!("{prefix}d{axis}")) }
        }
        _ => Dimension { dim_value: Some(extent), dim_param: None },
    };
    shape.iter().enumerate().map(dimension).collect()
}

pub(super) fn attribute(name: &str, value: &Value) -> Attribute {
    let named = Attribute { name: name.into(), ..Attribute::default() };
    match value {
        Value::Int(number) => Attribute { r#type: Attribute::INT, i: Some(*number), ..named },
        Value::Ints(numbers) => Attribute { r#type: Attribute::INTS, ints: numbers.clone(), ..named },
        Value::Text(text) => Attribute { r#type: Attribute::STRING, s: Some(text.clone().into_bytes()), ..named },
    }
}

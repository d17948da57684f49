//! Writes cases as one ONNX model.

use super::proto::{self, Attribute, Dimension, Graph, ValueInfo};
use crate::case::Value;
use crate::data::Source;
use crate::{Case, Dynamic, volume};
use prost::Message;

/// What the names of case `nth` begin with, in a model of `count` cases.
pub fn prefix(nth: usize, count: usize) -> String {
    if count == 1 { String::new() } else { format!("case{nth}_") }
}

/// A model with one independent node for each case. The cases must share an opset.
///
/// Outputs declare their rank and no extents: no runtime is told the answer, and ONNX's checker is content.
pub fn model(cases: &[&Case]) -> Vec<u8> {
    let mut graph = Graph { name: "convict".into(), ..Graph::default() };
    for (nth, case) in cases.iter().enumerate() {
        add(&mut graph, case, &prefix(nth, cases.len()));
    }
    let opset = cases.first().map_or(crate::schema::LATEST, |case| case.opset);
    proto::Model {
        ir_version: ir_version(opset),
        producer_name: "convict".into(),
        graph: Some(graph),
        opset_import: vec![proto::OperatorSet { domain: String::new(), version: opset }],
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

fn add(graph: &mut Graph, case: &Case, prefix: &str) {
    let mut node = proto::Node {
        name: format!("{prefix}node"),
        op_type: case.op().name().into(),
        attribute: case.node.attrs.iter().map(|(attr, value)| attribute(attr.name(), value)).collect(),
        ..proto::Node::default()
    };
    let tensors = case.tensors();
    for (slot, tensor) in tensors.iter().enumerate() {
        let name = format!("{prefix}{}", tensor.name);
        node.input.push(name.clone());
        if tensor.fed {
            let dynamic = if slot == 0 { case.dynamic } else { Dynamic::None };
            graph.input.push(ValueInfo::new(name, case.dtype.onnx(), dimensions(tensor.shape, dynamic, prefix)));
        } else {
            let bytes = Source::of(case, slot).encode(case.dtype, volume(tensor.shape));
            graph.initializer.push(raw_tensor(name, case.dtype.onnx(), tensor.shape, bytes));
        }
    }
    let outputs = [("y", case.dtype.onnx()), ("indices", proto::INT64)];
    for (name, elem_type) in &outputs[..1 + usize::from(case.node.indices)] {
        node.output.push(format!("{prefix}{name}"));
        graph.output.push(ValueInfo::new(
            format!("{prefix}{name}"),
            *elem_type,
            vec![Dimension::default(); case.x.len()],
        ));
    }
    graph.node.push(node);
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

fn attribute(name: &str, value: &Value) -> Attribute {
    let named = Attribute { name: name.into(), ..Attribute::default() };
    match value {
        Value::Int(number) => Attribute { r#type: Attribute::INT, i: Some(*number), ..named },
        Value::Ints(numbers) => Attribute { r#type: Attribute::INTS, ints: numbers.clone(), ..named },
        Value::Text(text) => Attribute { r#type: Attribute::STRING, s: Some(text.clone().into_bytes()), ..named },
    }
}

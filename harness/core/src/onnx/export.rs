//! Writes cases as one ONNX model.

use crate::data::Source;
use crate::proto::{self, Dimension, Graph, ValueInfo};
use crate::tensor::Tensor;
use crate::{Case, Dynamic};
use prost::Message;
use std::collections::BTreeSet;

/// What the names of case `nth` begin with, in a model of `count` cases.
pub fn prefix(nth: usize, count: usize) -> String {
    if count == 1 { String::new() } else { format!("case{nth}_") }
}

/// A model with one independent graph for each case. The cases must share an opset.
///
/// Outputs declare their rank and no extents: no runtime is told the answer, and ONNX's checker is content. Where the
/// input has no rank, nor have they.
pub fn model(cases: &[&Case]) -> Vec<u8> {
    let graph = graph(cases);
    let opset = cases.first().map_or(crate::schema::LATEST, |case| case.opset);
    let custom = graph.node.iter().filter(|node| !node.is_standard()).map(|node| (node.domain.clone(), 1));
    let sets: BTreeSet<(String, i64)> = custom.chain([(String::new(), opset)]).collect();
    proto::Model {
        ir_version: ir_version(opset),
        producer_name: "convict".into(),
        graph: Some(graph),
        opset_import: sets.into_iter().map(|(domain, version)| proto::OperatorSet { domain, version }).collect(),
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
        add(&mut graph, case, &prefix(nth, cases.len()));
    }
    graph
}

fn add(graph: &mut Graph, case: &Case, prefix: &str) {
    let own = case.graph();
    for (slot, tensor) in own.tensors.iter().enumerate() {
        let (name, data_type) = ([prefix, &tensor.name].concat(), tensor.dtype.onnx());
        if tensor.fed {
            graph.input.push(ValueInfo::new(name, data_type, declared_shape(tensor, prefix)));
        } else {
            let bytes = tensor.encode(&Source::of_tensor(case, slot, tensor));
            graph.initializer.push(raw_tensor(name, data_type, &tensor.shape, bytes));
        }
    }
    for mut node in own.into_owned().nodes {
        let names = node.input.iter_mut().chain(&mut node.output).chain([&mut node.name]);
        names.filter(|name| !name.is_empty()).for_each(|name| name.insert_str(0, prefix));
        graph.node.push(node);
    }
    for (nth, (name, dtype)) in case.outputs().into_iter().enumerate() {
        let rank = case.network.as_ref().map_or(case.x.len(), |network| network.outputs[nth].1.len());
        let shape = (case.dynamic != Dynamic::Rank).then(|| vec![Dimension::default(); rank]);
        graph.output.push(ValueInfo::new([prefix, &name].concat(), dtype.onnx(), shape));
    }
}

fn declared_shape(input: &Tensor, prefix: &str) -> Option<Vec<Dimension>> {
    // MaxUnpool's indices have the input's shape. Any other input has symbolic extents of its own.
    let owner = if matches!(&*input.name, "x" | "i") { prefix.into() } else { format!("{prefix}{}_", input.name) };
    let dimension = |(axis, dim_value): (usize, Option<i64>)| Dimension {
        dim_value,
        dim_param: dim_value.is_none().then(|| format!("{owner}d{axis}")),
    };
    input.dynamic.declared(&input.shape).map(|all| all.into_iter().enumerate().map(dimension).collect())
}

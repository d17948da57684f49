//! Reads a model as a case.

use super::found::{Finder, Found, Skipped};
use super::proto::{self, Graph};
use super::raw_tensor;
use crate::case::File;
use crate::data::Source;
use crate::neighbour::Kind;
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use crate::tensor::{Role, Tensor};
use crate::{Case, Data, Op, abridge, join};
use anyhow::{Context, Result, bail, ensure};
use prost::Message;

/// A well-formed model that convict has no oracle for.
#[derive(Debug)]
pub struct Unsupported {
    pub op: String,
    pub why: String,
}

pub type Imported = Result<Case, Unsupported>;

pub fn read_model(bytes: &[u8]) -> Result<proto::Model> {
    proto::check_parts(bytes)?;
    let model = proto::Model::decode(bytes).context("it is truncated, or not an ONNX model")?;
    ensure!(model.graph.is_some(), "it is not an ONNX model: it has no graph");
    ensure!(!model.opset_import.is_empty(), "it is truncated, or not an ONNX model: it names no opset");
    Ok(model)
}

pub fn read_tensor(bytes: &[u8]) -> Result<proto::Tensor> {
    let tensor = proto::Tensor::decode(bytes).context("it is truncated, or not an ONNX tensor")?;
    ensure!(tensor.data_type > 0, "it is not an ONNX tensor: it has no element type");
    Ok(tensor)
}

/// The case that `model` computes on `inputs`, given in the order of its graph inputs. Without inputs, they are made up.
///
/// It is a chain if it can be, since every backend takes a bare node, and the catalogue's words are about chains.
pub fn case_from(model: &proto::Model, inputs: &[proto::Tensor]) -> Result<Imported> {
    let graph = model.graph.as_ref().context("the model has no graph")?;
    let (finder, opset) =
        (&Finder { graph, inputs }, || model.opset().context("the model imports no opset of the default domain"));
    let has_window = graph.node.iter().any(|node| node.op().is_some());
    let case = match chain(finder, opset()) {
        Err(error) if error.is::<Skipped>() && (graph.node.len() > 1 || !has_window) => {
            super::network::read(finder, model.opset().unwrap_or(crate::schema::LATEST))
        }
        read => read,
    };
    let op = abridge(&join(graph.node.iter().map(|node| &node.op_type), "+"), 60);
    let advice = if graph.node.len() > 1 { "; for a whole network, use `convict scan`" } else { "" };
    match case.map_err(anyhow::Error::downcast::<Skipped>) {
        Ok(case) => Ok(Ok(case)),
        Err(skipped) => Ok(Err(Unsupported { op, why: skipped?.0 + advice })),
    }
}

fn chain(finder: &Finder, opset: Result<i64>) -> Result<Case> {
    finder.check_size()?;
    read_chain(finder, opset).and_then(|(case, found)| Ok(Case { data: super::chain::data(&case, &found)?, ..case }))
}

/// The chain that has the graph and the data of a `network`, if there is one.
pub fn as_chain(network: &Case) -> Option<Case> {
    let tensors = network.tensors();
    let given = |(slot, tensor): (usize, &Tensor)| {
        let bytes = tensor.encode(&Source::of_tensor(network, slot, tensor));
        tensor.fed.then(|| raw_tensor(String::new(), tensor.dtype.onnx(), &tensor.shape, bytes))
    };
    let (graph, inputs) = (&super::graph(&[network]), &Vec::from_iter(tensors.iter().enumerate().filter_map(given)));
    let chain = chain(&Finder { graph, inputs }, Ok(network.opset)).ok()?;
    Some(Case { hints: network.hints.clone(), isa: network.isa, ..chain })
}

/// `case`, which was read from `graph`, with the `bytes` of that model for a runtime to load. A case goes without them if
/// it has made-up weights, or if the model has an input or an output that a runtime's API cannot be asked for.
pub fn with_file(case: Case, graph: &Graph, bytes: Vec<u8>, outputs: Vec<String>) -> Case {
    let is_fed = |name: &&String| graph.initializer.iter().all(|tensor| tensor.name != **name);
    let declared: Vec<&String> = graph.input.iter().map(|input| &input.name).filter(is_fed).collect();
    let inputs: Vec<String> = input_order(&case, graph, &declared).into_iter().cloned().collect();
    let tensors = case.model_tensors();
    let is_stored = |tensor: &Tensor| !tensor.fed && tensor.role == Role::Operand;
    let has_its_weights = matches!(case.data, Data::Literal(_)) || !tensors.iter().any(is_stored);
    let counts = [tensors.iter().filter(|tensor| tensor.fed).count(), declared.len(), case.outputs().len()];
    let is_named = inputs.iter().chain(&outputs).all(|name| !name.contains(char::REPLACEMENT_CHARACTER));
    let fits = has_its_weights && is_named && counts == [inputs.len(), inputs.len(), outputs.len()];
    Case { file: fits.then(|| File { bytes, inputs, outputs, case: case.clone() }.into()), ..case }
}

/// The names in `graph` of the graph inputs of `case`, in its order. Each is found by the node that reads it.
fn input_order<'a>(case: &Case, graph: &'a Graph, declared: &[&'a String]) -> Vec<&'a String> {
    if case.network.is_some() {
        return declared.into();
    }
    let own = case.graph();
    let mut pairs = vec![(own.writer("y"), graph.node.last())];
    let mut names = std::collections::HashMap::new();
    while let Some(pair) = pairs.pop() {
        let (Some(ours), Some(theirs)) = pair else { continue };
        for (ours, theirs) in ours.input.iter().zip(&theirs.input) {
            names.insert(&**ours, theirs);
            pairs.push((own.writer(ours), graph.node.iter().find(|node| node.output.contains(theirs))));
        }
    }
    let fed = own.tensors.iter().filter(|tensor| tensor.fed);
    fed.filter_map(|tensor| names.get(&*tensor.name).copied().filter(|name| declared.contains(name))).collect()
}

/// A part of a user's model as a network, with the `inputs` that it really gets. Its tensors may have any size.
pub fn cut_from(graph: &Graph, inputs: &[proto::Tensor], opset: i64) -> Result<Case> {
    Case::of_cut(super::network::graph(&Finder { graph, inputs })?, opset)
}

fn read_chain<'a>(finder: &Finder<'a>, opset: Result<i64>) -> Result<(Case, Vec<Found<'a>>)> {
    let nodes = &finder.graph.node;
    let main = nodes.iter().rposition(|node| node.op().is_some());
    let main = main.ok_or(Skipped("the model has no node that convict has an oracle for".into()))?;
    let is_around = |node: &&proto::Node| match node.op() {
        Some(op) => op == Op::MaxPool && nodes[main].op() == Some(Op::MaxUnpool),
        None => Kind::ALL.iter().map(|kind| kind.name()).chain([QUANTIZE, DEQUANTIZE]).any(|op| node.is(op)),
    };
    if let Some(other) = nodes[..main].iter().chain(&nodes[main + 1..]).find(|node| !is_around(node)) {
        bail!(Skipped(format!(
            "a case cannot have a {} beside its {}",
            abridge(&other.op_type, 60),
            nodes[main].op_type
        )));
    }
    super::chain::read(finder, main, opset?)
}

/// Where each of [`Case::outputs`] is among the outputs of the graph that it was read from.
pub fn output_order(case: &Case, graph: &Graph) -> Vec<usize> {
    let writes = |node: &proto::Node, nth: usize, name: &String| node.output.get(nth) == Some(name);
    let role = |name: &String| match () {
        () if case.network.is_some() => 0,
        () if graph.node.last().is_some_and(|last| writes(last, 0, name)) => 0,
        () if graph.node.iter().any(|node| writes(node, 1, name)) => 1,
        () => 2,
    };
    let mut order: Vec<usize> = (0..graph.output.len()).collect();
    order.sort_by_key(|&nth| role(&graph.output[nth].name));
    order
}

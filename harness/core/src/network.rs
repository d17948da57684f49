//! Makes a case of a graph.

use crate::case::{MAX_ELEMENTS, MAX_RANK, Network};
use crate::evaluate::{Evaluation, Manner};
use crate::graph::Graph;
use crate::oracle::evaluate;
use crate::proto::{self, Attribute};
use crate::schema::NEWEST_KNOWN;
use crate::tensor::{Filling, Role, Tensor};
use crate::{Case, DType, Node, Op, abridge};
use anyhow::{Context, Result, ensure};

pub const MOST_NODES: usize = 512;
/// In one tensor, in all of them, and the terms of all window nodes. The oracle keeps 48 bytes for each element.
const MOST_ELEMENTS: i64 = 1 << 22;
const MOST_IN_ALL: i64 = 1 << 24;
const MOST_WORK: i64 = 1 << 29;

impl Case {
    /// The case of any small graph that has a window node. The error says why convict cannot judge it.
    pub fn of_graph(graph: Graph, opset: i64) -> Result<Self> {
        Self::checked(graph, opset, check_is_small)
    }

    /// The same for a part of a user's model. It may be too large to check whole, and need have no window node.
    pub fn of_cut(mut graph: Graph, opset: i64) -> Result<Self> {
        let has_window = graph.nodes.iter().any(|node| node.op_type.contains("Conv") || node.op_type.contains("Pool"));
        if !has_window || !graph.tensors.iter().any(|tensor| tensor.fed) {
            add_bystander(&mut graph);
        }
        Self::checked(graph, opset, |_| Ok(()))
    }

    fn checked(graph: Graph, opset: i64, check_size: fn(&Evaluation) -> Result<()>) -> Result<Self> {
        ensure!((1..=NEWEST_KNOWN).contains(&opset), "opset {opset} is outside 1 to {NEWEST_KNOWN}");
        ensure!(graph.nodes.len() <= MOST_NODES, "a graph has at most {MOST_NODES} nodes");
        check_parts(&graph)?;
        let blank = Self { opset, ..Self::plain(Op::MaxPool, 1) };
        let shapes = |graph: &Graph| evaluate(&blank, graph, None, Manner { is_lazy: true, ..Manner::default() });
        // Tidying gives names to whatever is read, and would hide a name that nothing writes.
        shapes(&graph)?;
        let graph = graph.tidied();
        let evaluation = shapes(&graph)?;
        check_size(&evaluation)?;
        check_tensors(&evaluation)?;
        let windows: Vec<Self> = evaluation.windows.iter().map(|window| window.case.clone()).collect();
        let subject = windows.iter().position(|window| window.plan().is_err()).or(windows.len().checked_sub(1));
        let subject = subject.context("the graph has no pooling or convolution node")?;
        let x = graph.tensors.first().filter(|x| x.fed).context("the graph has no input")?;
        let (dtype, dynamic, own) = (x.dtype, x.dynamic, windows[subject].clone());
        let outputs = evaluation.outputs.iter().map(|output| (output.dtype, output.shape.clone())).collect();
        let network = Some(Network { graph, windows, subject, outputs }.into());
        Ok(Self { opset, dtype, dynamic, node: Node { indices: false, ..own.node }, network, ..own })
    }

    /// With another graph, and run as it is.
    pub fn with_graph(&self, graph: Graph) -> Result<Self> {
        Ok(Self { hints: self.hints.clone(), isa: self.isa, ..Self::of_graph(graph, self.opset)? })
    }

    /// The type and the shape of each tensor of its graph, by name.
    pub fn shapes(&self) -> Vec<(String, DType, Vec<i64>)> {
        let evaluation = evaluate(self, &self.graph(), None, Manner { is_lazy: true, ..Manner::default() });
        let tensors = evaluation.map_or(vec![], |own| own.tensors);
        tensors.into_iter().map(|(name, flow)| (name, flow.dtype, flow.shape.clone())).collect()
    }
}

fn check_parts(graph: &Graph) -> Result<()> {
    for tensor in &graph.tensors {
        let (name, is_sound) = (abridge(&tensor.name, 60), tensor.shape.len() <= MAX_RANK);
        ensure!(
            is_sound && (1..=MAX_ELEMENTS).contains(&tensor.elements()),
            "`{name}` must have from 1 to 2^40 elements"
        );
        ensure!(!(tensor.fed && tensor.dtype.is_4_bit()), "a graph input cannot have 4 bits");
    }
    let is_plain = |own: &Attribute| {
        own.f.iter().chain(&own.floats).all(|number| number.is_finite())
            && own.s.iter().all(|text| !text.is_empty() && text.iter().all(|c| c.is_ascii_alphabetic() || *c == b'_'))
    };
    ensure!(graph.nodes.iter().flat_map(|node| &node.attribute).all(is_plain), "an attribute has no plain value");
    let is_computed = |name: &String| graph.writer(name).is_some();
    ensure!(!graph.outputs.is_empty() && graph.outputs.iter().all(is_computed), "each output must be a node's");
    Ok(())
}

/// A case needs an input and a window node. These have nothing to do with the rest of `graph`.
fn add_bystander(graph: &mut Graph) {
    let (input, output) = ("convict bystander", "convict bystander's maximum");
    let zero = Tensor::stored(input, Role::Given(Filling::listed(vec![0.0])), DType::F32, vec![1; 3]);
    let (op_type, names) = (Op::GlobalMaxPool.to_string(), |name: &str| vec![name.to_owned()]);
    graph.tensors.push(Tensor { fed: true, ..zero });
    graph.nodes.insert(0, proto::Node { op_type, input: names(input), output: names(output), ..Default::default() });
    graph.outputs.push(output.into());
}

fn check_is_small(evaluation: &Evaluation) -> Result<()> {
    let sizes = || evaluation.tensors.iter().map(|(_, flow)| flow.len());
    let plans = || evaluation.windows.iter().filter_map(|window| window.plan.as_ref().ok());
    let is_small = sizes().all(|size| size <= MOST_ELEMENTS) && !plans().any(|plan| plan.is_large());
    ensure!(
        is_small && sizes().sum::<i64>() <= MOST_IN_ALL && plans().map(|plan| plan.work()).sum::<i64>() <= MOST_WORK,
        "the graph is too large to check whole: a tensor has at most 2^22 elements"
    );
    Ok(())
}

fn check_tensors(evaluation: &Evaluation) -> Result<()> {
    ensure!(!evaluation.outputs.iter().any(|output| output.dtype.is_4_bit()), "a graph output cannot have 4 bits");
    ensure!(evaluation.tensors.iter().all(|(_, flow)| flow.len() > 0), "the graph has an empty tensor");
    evaluation.windows.iter().try_for_each(|window| window.case.check_limits())
}

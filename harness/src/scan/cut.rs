//! Some nodes of a network as a model of their own, with the inputs that they really get.

use super::network::{Network, dimensions, fixed, is_quantiser};
use super::trace::Trace;
use super::values::{declaration, distance, elements};
use anyhow::Result;
use convict_core::onnx::proto::{Graph, INT64, Node, Tensor, ValueInfo};
use convict_core::quantisation::DEQUANTIZE;
use convict_core::{DType, Dynamic, operators, volume};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

/// An int64 tensor of so few elements is a shape or pads. It is stored, so that a runtime can infer the shapes.
const SETTING: i64 = 16;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Every tensor is an output, and every shape is static.
    Trace,
    /// As the backend meets the nodes in the model: with the nodes on their weights, and with their open axes.
    Check(&'a OpenAxes),
}

pub struct Cut {
    pub nodes: Vec<usize>,
    pub graph: Graph,
    pub inputs: Vec<Tensor>,
    /// The reference's value of each output. Empty in a cut for the trace.
    pub reference: Vec<Arc<Tensor>>,
}

/// Which axes of each tensor a runtime does not know before it runs.
#[derive(Default)]
pub struct OpenAxes {
    known: HashMap<String, Dynamic>,
    otherwise: Dynamic,
}

fn dynamic_of(info: &ValueInfo) -> Dynamic {
    let extents: Option<Vec<_>> = dimensions(info).map(|all| all.iter().map(fixed).collect());
    Dynamic::of(extents.as_deref())
}

impl OpenAxes {
    /// By the reference's shape inference. Where that gives up, the axes are as open as the inputs' are.
    pub fn new(trace: &mut Trace) -> Result<Self> {
        let network = trace.network;
        let known: HashMap<_, _> = network.inputs.iter().map(|own| (own.name.clone(), dynamic_of(own))).collect();
        let mut axes = Self { otherwise: known.values().copied().max().unwrap_or_default().min(Dynamic::All), known };
        let nodes = Vec::from_iter(network.main_nodes().into_iter().filter(|nth| !trace.failures.contains_key(nth)));
        if axes.otherwise == Dynamic::None {
            return Ok(axes);
        }
        let Ok(mut cut) = super::or_gap(Cut::new(trace, &nodes, Purpose::Trace))? else { return Ok(axes) };
        cut.graph.input = cut.inputs.iter().map(|input| declaration(input, axes.of(input))).collect();
        let inferred = trace.reference.run_model(&cut.model(network), None, Duration::from_secs(60))?;
        for tensor in cut.named(inferred.unwrap_or_default()).into_iter().filter(|own| !own.dims.is_empty()) {
            let is_open = |(axis, &extent): (usize, &i64)| extent < 0 && (axis != 1 || tensor.dims.len() < 3);
            let extents = Vec::from_iter(tensor.dims.iter().enumerate().map(|one| (!is_open(one)).then_some(1)));
            axes.known.insert(tensor.name, Dynamic::of(Some(&extents)));
        }
        Ok(axes)
    }

    pub fn of(&self, tensor: &Tensor) -> Dynamic {
        self.known.get(&tensor.name).copied().unwrap_or(self.otherwise)
    }
}

/// `nodes`, and the writers of what they read and cannot be handed, or must see computed.
fn completed(trace: &mut Trace, nodes: &[usize], purpose: Purpose) -> Result<BTreeSet<usize>> {
    let network = trace.network;
    let (mut all, mut open) = (BTreeSet::from_iter(nodes.iter().copied()), Vec::from_iter(nodes.iter().rev().copied()));
    while let Some(nth) = open.pop() {
        for name in &network.members[nth].reads {
            let Some(writer) = network.writer(name).filter(|writer| !all.contains(writer)) else { continue };
            let is_on_weights = network.is_constant(name) && operators::of(network.node(writer)).is_some();
            if is_on_weights && matches!(purpose, Purpose::Check(_)) || trace.is_opaque(name)? {
                all.insert(writer);
                open.push(writer);
            }
        }
    }
    Ok(all)
}

/// Nodes may share a name once their functions are inlined, and runtimes refuse that.
fn renamed(mut node: Node, name: String) -> Node {
    for body in node.attribute.iter_mut().flat_map(|attribute| &mut attribute.g) {
        body.node = body.node.drain(..).map(|inner| renamed(inner, String::new())).collect();
    }
    Node { name, ..node }
}

impl Cut {
    pub fn new(trace: &mut Trace, nodes: &[usize], purpose: Purpose) -> Result<Self> {
        let (network, all) = (trace.network, completed(trace, nodes, purpose)?);
        let node = all.iter().map(|&nth| renamed(network.node(nth).clone(), format!("node{nth}"))).collect();
        let graph = Graph { name: "cut".into(), node, ..Graph::default() };
        let (mut cut, mut seen) =
            (Self { nodes: nodes.into(), graph, inputs: vec![], reference: vec![] }, HashSet::new());
        for name in all.iter().flat_map(|&nth| &network.members[nth].reads) {
            if network.writer(name).is_none_or(|writer| !all.contains(&writer)) && seen.insert(name) {
                cut.take_in(Arc::unwrap_or_clone(trace.value(name)?), network, purpose);
            }
        }
        for name in nodes.iter().flat_map(|&nth| network.members[nth].writes()) {
            match purpose {
                Purpose::Trace => cut.graph.output.push(ValueInfo { name: name.clone(), r#type: None }),
                Purpose::Check(_) if leaves(network, name, &all) && !trace.is_opaque(name)? => {
                    let value = trace.value(name)?;
                    cut.graph.output.push(declaration(&value, Dynamic::Axes(u8::MAX)));
                    cut.reference.push(value);
                }
                Purpose::Check(_) => {}
            }
        }
        Ok(cut)
    }

    fn take_in(&mut self, tensor: Tensor, network: &Network, purpose: Purpose) {
        let is_setting = tensor.data_type == INT64 && tensor.dims.len() < 2 && volume(&tensor.dims) <= SETTING;
        let dynamic = match purpose {
            _ if network.is_constant(&tensor.name) => None,
            Purpose::Trace => Some(Dynamic::None),
            Purpose::Check(_) if is_setting && network.writer(&tensor.name).is_some() => None,
            Purpose::Check(axes) => Some(axes.of(&tensor)),
        };
        let Some(dynamic) = dynamic else { return self.graph.initializer.push(tensor) };
        self.graph.input.push(declaration(&tensor, dynamic));
        self.inputs.push(tensor);
    }

    pub fn model(&self, network: &Network) -> Vec<u8> {
        network.model_of(&self.graph)
    }

    /// The `outputs` of a run, with their names.
    pub fn named(&self, outputs: Vec<Tensor>) -> Vec<Tensor> {
        outputs
            .into_iter()
            .zip(&self.graph.output)
            .map(|(own, info)| Tensor { name: info.name.clone(), ..own })
            .collect()
    }
}

/// Whether the tensor `name` is an output of a cut of these `nodes`.
///
/// One that is read on both sides stops a fusion, as it does in the model. A runtime copies a quantiser instead.
fn leaves(network: &Network, name: &String, nodes: &BTreeSet<usize>) -> bool {
    let Some(writer) = network.writer(name).map(|nth| &network.members[nth]) else { return false };
    let readers = network.readers(name).iter().filter(|&&nth| network.members[nth].body == writer.body);
    let (inside, outside): (Vec<usize>, Vec<usize>) = readers.partition(|nth| nodes.contains(nth));
    network.outputs.contains(name) || inside.is_empty() || !outside.is_empty() && !is_quantiser(&writer.node)
}

/// How far each of `outputs` is from the `reference`, apart from single steps of a quantised tensor.
pub fn distances(network: &Network, reference: &[Arc<Tensor>], outputs: &[Tensor]) -> Vec<f64> {
    let step = |tensor: &Tensor| {
        let writer = network.writer(&tensor.name).map(|nth| network.node(nth)).filter(|own| own.op_type == DEQUANTIZE);
        let scales = writer.and_then(|node| network.stored.get(node.input.get(1)?)).map(|own| elements(own));
        let is_quantised = |dtype: DType| dtype.is_8_bit() || dtype.is_4_or_16_bit_integer();
        let of_its_type = f64::from(u8::from(DType::from_onnx(tensor.data_type).is_some_and(is_quantised)));
        scales.into_iter().flatten().map(f64::abs).fold(of_its_type, f64::max)
    };
    let one = |(nth, right): (usize, &Arc<Tensor>)| {
        outputs.get(nth).map_or(f64::INFINITY, |actual| distance(right, actual, step(right)))
    };
    reference.iter().enumerate().map(one).collect()
}

/// The largest of the [`distances`].
pub fn farthest(network: &Network, reference: &[Arc<Tensor>], outputs: &[Tensor]) -> f64 {
    distances(network, reference, outputs).into_iter().fold(0.0, f64::max)
}

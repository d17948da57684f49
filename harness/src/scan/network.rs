//! A user's model as one flat list of nodes, with who writes each tensor and who reads it.
//!
//! The body of an If, a Loop or a Scan is listed too, before its owner, as it runs the first time.

use super::inline::{Inliner, Scope, defined, is_plain};
use super::values;
use anyhow::{Context, Result, ensure};
use convict_core::onnx::proto::{Attribute, BOOL, Dimension, Graph, INT64, Message, Model, Node, Tensor, ValueInfo};
use convict_core::onnx::raw_tensor;
use convict_core::quantisation::{DEQUANTIZE, QUANTIZE};
use convict_core::schema::NEWEST_KNOWN;
use convict_core::{abridge, volume};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The most weights that are made up for missing external data.
const MOST_MADE_UP: i64 = 1 << 28;

pub struct Member {
    pub node: Node,
    /// Its place in the model's own graph, unless it is in a function or a body.
    pub place: Option<usize>,
    /// A number for the body that it is in. 0 is the main graph.
    pub body: usize,
    /// Its inputs, and the outer tensors that its bodies name.
    pub reads: Vec<String>,
}

#[derive(Default)]
pub struct Network {
    /// The model without its graph and its functions.
    shell: Model,
    pub members: Vec<Member>,
    /// The members that pool or convolve.
    pub windows: Vec<usize>,
    pub stored: HashMap<String, Arc<Tensor>>,
    /// Without those that have an initializer.
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<String>,
    pub declared: HashMap<String, ValueInfo>,
    pub has_made_up_weights: bool,
    pub has_plain_names: bool,
    writers: HashMap<String, usize>,
    readers: HashMap<String, Vec<usize>>,
    /// What each Identity's output, and each input of a body, is a copy of.
    sources: HashMap<String, String>,
    constants: HashSet<String>,
    bodies: usize,
}

pub fn dimensions(info: &ValueInfo) -> Option<&[Dimension]> {
    Some(&info.tensor_type()?.shape.as_ref()?.dim)
}

/// Some exporters write 0 or -1 for an extent that is not known.
pub fn fixed(dimension: &Dimension) -> Option<i64> {
    dimension.dim_value.filter(|&extent| extent > 0)
}

fn bodies(node: &Node) -> impl Iterator<Item = &Graph> {
    node.attribute.iter().filter_map(|attribute| attribute.g.as_deref())
}

/// Whether `holds` for `node`, or for one in its bodies.
fn contains(node: &Node, holds: fn(&Node) -> bool) -> bool {
    holds(node) || bodies(node).flat_map(|body| &body.node).any(|inner| contains(inner, holds))
}

fn reads(node: &Node) -> Vec<String> {
    let mut names = node.input.clone();
    for body in bodies(node) {
        let own: HashSet<&String> = defined(body).collect();
        let named = body.node.iter().flat_map(reads).chain(body.output.iter().map(|one| one.name.clone()));
        names.extend(named.filter(|name| !own.contains(name)));
    }
    names.retain(|name| !name.is_empty());
    names
}

/// By its name, so that other domains' pools are listed too.
pub fn slides_a_window(node: &Node) -> bool {
    let name = node.op_type.replace("Convert", "");
    ["Conv", "Pool", "Unpool"].iter().any(|word| name.contains(word))
}

pub fn is_quantiser(node: &Node) -> bool {
    [QUANTIZE, DEQUANTIZE].contains(&&*node.op_type)
}

pub fn is_random(node: &Node) -> bool {
    contains(node, |node| ["Random", "Bernoulli", "Multinomial"].iter().any(|start| node.op_type.starts_with(start)))
}

impl Member {
    pub fn writes(&self) -> impl Iterator<Item = &String> {
        self.node.output.iter().filter(|name| !name.is_empty())
    }

    /// Its operator and its name.
    pub fn title(&self) -> String {
        format!("{} `{}`", abridge(&self.node.op_type, 60), abridge(&self.node.name, 80))
    }
}

impl Network {
    pub fn new(model: &Model) -> Result<Self> {
        let graph = model.graph.as_ref().context("the model has no graph")?;
        let (mut inliner, mut scope) = (Inliner::new(&model.functions), Scope::default());
        inliner.define(defined(graph), &mut scope);
        let renamed = |info: &ValueInfo| ValueInfo { name: scope.resolve(&info.name), ..info.clone() };
        let mut network = Self { shell: shell(model), ..Self::default() };
        graph.initializer.iter().for_each(|tensor| network.store(scope.resolve(&tensor.name), tensor.clone()));
        network.inputs = graph.input.iter().map(renamed).filter(|one| !network.is_constant(&one.name)).collect();
        for (nth, node) in graph.node.iter().enumerate() {
            let place = inliner.function(node).is_none().then_some(nth);
            inliner.node(node, &scope)?.into_iter().try_for_each(|own| network.add(own, place, 0))?;
        }
        network.outputs = graph.output.iter().map(|one| network.source(&scope.resolve(&one.name))).collect();
        let declared = graph.value_info.iter().chain(&graph.output).map(renamed);
        network.declared = declared.map(|info| (network.source(&info.name), info)).collect();
        network.has_plain_names = graph.input.iter().chain(&graph.output).all(|info| is_plain(&info.name));
        network.make_up_missing_weights()?;
        Ok(network)
    }

    fn store(&mut self, name: String, tensor: Tensor) {
        self.constants.insert(name.clone());
        self.stored.insert(name.clone(), Tensor { name, ..tensor }.into());
    }

    fn make_up_missing_weights(&mut self) -> Result<()> {
        let mut room = MOST_MADE_UP;
        for tensor in self.stored.values_mut().filter(|tensor| tensor.location().is_some()).map(Arc::make_mut) {
            if let Some(file) = tensor.missing_file() {
                room = room.saturating_sub(volume(&tensor.dims));
                ensure!(room >= 0, "there is no file `{file}` beside it, which holds too many weights to make up");
                (tensor.raw_data, self.has_made_up_weights) = (values::weights(tensor), true);
            }
            tensor.external_data.clear();
        }
        Ok(())
    }

    fn source(&self, name: &str) -> String {
        self.sources.get(name).map_or(name, |own| own).into()
    }

    /// Makes `node` read past Identity nodes, and takes the external data of its bodies inside.
    fn rewire(&self, node: &mut Node) {
        node.input.iter_mut().for_each(|name| *name = self.source(name));
        for attribute in &mut node.attribute {
            let tensors =
                attribute.g.iter_mut().flat_map(|body| &mut body.initializer).chain(attribute.t.as_deref_mut());
            tensors.filter(|own| own.raw_data.is_some()).for_each(|own| own.external_data.clear());
            attribute.g.iter_mut().flat_map(|body| &mut body.node).for_each(|inner| self.rewire(inner));
        }
    }

    fn add(&mut self, mut node: Node, place: Option<usize>, body: usize) -> Result<()> {
        self.rewire(&mut node);
        match (node.constant(), &node.input[..], &node.output[..]) {
            (Some(tensor), _, [name]) => self.store(name.clone(), tensor.into_owned()),
            (_, [input], [output]) if node.is("Identity") => _ = self.sources.insert(output.clone(), input.clone()),
            _ => {
                let has_windows = |body: &&Graph| body.node.iter().any(|inner| contains(inner, slides_a_window));
                bodies(&node).filter(has_windows).try_for_each(|inner| self.add_body(&node, inner))?;
                return self.push(Member { reads: reads(&node), node, place, body });
            }
        }
        Ok(())
    }

    fn push(&mut self, member: Member) -> Result<()> {
        let nth = self.members.len();
        member.reads.iter().for_each(|name| self.readers.entry(name.clone()).or_default().push(nth));
        for name in member.writes() {
            let is_new = !self.readers.contains_key(name) && self.writers.insert(name.clone(), nth).is_none();
            let name = abridge(name, 80);
            ensure!(is_new, "`{name}` is written twice, or read before it is written: the nodes must be sorted");
        }
        if !is_random(&member.node) && member.reads.iter().all(|name| self.is_constant(name)) {
            self.constants.extend(member.writes().cloned());
        }
        self.windows.extend(slides_a_window(&member.node).then_some(nth));
        self.members.push(member);
        Ok(())
    }

    /// The inputs of an `owner` that is no Loop or Scan stay unknown.
    fn add_body(&mut self, owner: &Node, graph: &Graph) -> Result<()> {
        self.bodies += 1;
        let (body, scanned) = (self.bodies, owner.int("num_scan_inputs").unwrap_or(0).max(0) as usize);
        graph.initializer.iter().for_each(|tensor| self.store(tensor.name.clone(), tensor.clone()));
        let zero = raw_tensor(String::new(), INT64, &[], vec![0; 8]);
        for (nth, (inner, outer)) in graph.input.iter().map(|input| input.name.clone()).zip(&owner.input).enumerate() {
            match (&*owner.op_type, nth, (nth + scanned).checked_sub(owner.input.len())) {
                ("Loop", 0, _) => self.store(inner, zero.clone()),
                ("Loop", 1, _) => self.store(inner, raw_tensor(String::new(), BOOL, &[], vec![1])),
                ("Loop" | "Scan", _, None) => _ = self.sources.insert(inner, outer.clone()),
                ("Scan", _, Some(which)) => {
                    let axis = owner.find("scan_input_axes").and_then(|axes| axes.ints.get(which).copied());
                    let first = format!("{inner}~first");
                    self.store(first.clone(), zero.clone());
                    self.add(slice(outer.clone(), axis.unwrap_or(0), first, inner), None, body)?;
                }
                _ => {}
            }
        }
        graph.node.iter().try_for_each(|node| self.add(node.clone(), None, body))
    }

    pub fn opset(&self) -> i64 {
        self.shell.opset().unwrap_or(NEWEST_KNOWN)
    }

    /// A model like the user's, of another `graph`.
    pub fn model_of(&self, graph: &Graph) -> Vec<u8> {
        Model { graph: Some(graph.clone()), ..self.shell.clone() }.encode_to_vec()
    }

    pub fn node(&self, nth: usize) -> &Node {
        &self.members[nth].node
    }

    pub fn writer(&self, name: &str) -> Option<usize> {
        self.writers.get(name).copied()
    }

    /// In order, with those in bodies.
    pub fn readers(&self, name: &str) -> &[usize] {
        self.readers.get(name).map_or(&[], |all| all)
    }

    /// Whether a runtime can work it out before it has any input.
    pub fn is_constant(&self, name: &str) -> bool {
        self.constants.contains(name)
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.is_constant(name) || self.writers.contains_key(name) || self.sources.contains_key(name)
    }

    /// Member `nth` itself, or the one in whose body it is.
    pub fn in_main_graph(&self, nth: usize) -> usize {
        (nth..self.members.len()).find(|&own| self.members[own].body == 0).unwrap_or(nth)
    }

    /// The members of the main graph that depend on an input, and that an output depends on.
    pub fn main_nodes(&self) -> Vec<usize> {
        let (mut needed, mut nodes): (HashSet<&String>, _) = (self.outputs.iter().collect(), Vec::new());
        for (nth, member) in self.members.iter().enumerate().rev() {
            if member.writes().any(|name| needed.contains(name) && !self.is_constant(name)) {
                needed.extend(&member.reads);
                nodes.push(nth);
            }
        }
        nodes.reverse();
        nodes
    }

    /// The largest product of strides along any path. Sizes that differ by it leave every node the same remainders.
    pub fn period(&self) -> i64 {
        let mut periods: HashMap<&String, i64> = HashMap::new();
        for Member { node, reads, .. } in &self.members {
            let stride = node.find("strides").and_then(|strides| strides.ints.iter().copied().max()).unwrap_or(1);
            let before = reads.iter().filter_map(|name| periods.get(name).copied()).max().unwrap_or(1);
            periods.extend(node.output.iter().map(|name| (name, before.saturating_mul(stride.max(1)))));
        }
        periods.into_values().max().unwrap_or(1)
    }
}

/// Before version 4 of the format, each initializer had to be an input too.
fn shell(model: &Model) -> Model {
    let mut opset_import = model.opset_import.clone();
    for set in model.functions.iter().flat_map(|function| &function.opset_import) {
        opset_import.extend(opset_import.iter().all(|own| own.domain != set.domain).then(|| set.clone()));
    }
    Model { ir_version: model.ir_version.max(4), producer_name: "convict".into(), opset_import, ..Model::default() }
}

fn slice(whole: String, axis: i64, index: String, part: String) -> Node {
    let attribute =
        vec![Attribute { name: "axis".into(), r#type: Attribute::INT, i: Some(axis), ..Attribute::default() }];
    let (name, op_type) = (part.clone(), "Gather".into());
    Node { name, op_type, input: vec![whole, index], output: vec![part], attribute, ..Node::default() }
}

//! A user's model as a graph: which node writes each tensor, and which read it.

use crate::model_file::ModelFile;
use anyhow::{Context, Result};
use convict_core::onnx::Parts;
use convict_core::onnx::proto::{Dimension, Graph, Model, Node, ValueInfo};
use convict_core::schema::NEWEST_KNOWN;
use std::collections::{HashMap, HashSet};

pub struct Network<'a> {
    pub model: &'a Model,
    pub graph: &'a Graph,
    pub parts: Parts<'a>,
    pub opset: i64,
    /// Without those that have an initializer.
    pub inputs: Vec<&'a ValueInfo>,
    writers: HashMap<&'a str, usize>,
    /// By the tensor's [`Self::source`].
    readers: HashMap<&'a str, Vec<&'a Node>>,
    sources: HashMap<&'a str, &'a str>,
    constants: HashSet<&'a str>,
}

pub fn dimensions(info: &ValueInfo) -> Option<&[Dimension]> {
    Some(&info.tensor_type()?.shape.as_ref()?.dim)
}

/// Some exporters write 0 or -1 for an extent that is not known.
pub fn fixed(dimension: &Dimension) -> Option<i64> {
    dimension.dim_value.filter(|&extent| extent > 0)
}

/// The nodes in the subgraphs of `node`, at any depth.
pub fn nested(node: &Node) -> Vec<&Node> {
    let inner = node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()).flat_map(|graph| &graph.node);
    inner.flat_map(|node| [node].into_iter().chain(nested(node))).collect()
}

/// The tensors that `node` reads, with those that its subgraphs name.
pub fn reads(node: &Node) -> impl Iterator<Item = &str> {
    [node]
        .into_iter()
        .chain(nested(node))
        .flat_map(|node| &node.input)
        .map(String::as_str)
        .filter(|name| !name.is_empty())
}

/// By its name, so that other domains' pools are listed too.
pub fn slides_a_window(node: &Node) -> bool {
    let name = node.op_type.replace("Convert", "");
    ["Conv", "Pool", "Unpool"].iter().any(|word| name.contains(word))
}

pub fn is_random(node: &Node) -> bool {
    ["Random", "Bernoulli", "Multinomial"].iter().any(|start| node.op_type.starts_with(start))
}

impl<'a> Network<'a> {
    pub fn new(file: &'a ModelFile) -> Result<Self> {
        let (model, graph) = (&file.model, file.model.graph.as_ref().context("the model has no graph")?);
        let constants: HashSet<&str> = graph.initializer.iter().map(|tensor| &*tensor.name).collect();
        let mut network = Self {
            model,
            graph,
            parts: Parts::of(&file.bytes)?,
            opset: model.opset().unwrap_or(NEWEST_KNOWN),
            inputs: graph.input.iter().filter(|input| !constants.contains(&*input.name)).collect(),
            writers: HashMap::new(),
            readers: HashMap::new(),
            sources: HashMap::new(),
            constants,
        };
        let is_fixed =
            |input: &&ValueInfo| dimensions(input).is_some_and(|all| all.iter().all(|one| fixed(one).is_some()));
        let is_static = network.inputs.iter().all(is_fixed);
        graph.node.iter().enumerate().for_each(|(nth, node)| network.add(nth, node, is_static));
        Ok(network)
    }

    fn add(&mut self, nth: usize, node: &'a Node, is_static: bool) {
        let outputs = || node.output.iter().map(String::as_str).filter(|name| !name.is_empty());
        self.writers.extend(outputs().map(|name| (name, nth)));
        if is_static && node.is("Shape") || !is_random(node) && reads(node).all(|name| self.constants.contains(name)) {
            self.constants.extend(outputs());
        }
        match (&node.input[..], &node.output[..]) {
            ([input], [output]) if node.is("Identity") => drop(self.sources.insert(output, self.source(input))),
            _ => reads(node).for_each(|name| self.readers.entry(self.source(name)).or_default().push(node)),
        }
    }

    /// The tensor that `name` is a copy of, through any Identity nodes.
    pub fn source(&self, name: &'a str) -> &'a str {
        self.sources.get(name).unwrap_or(&name)
    }

    /// The place in the graph of the node that writes `name`.
    pub fn place_of_writer(&self, name: &str) -> Option<usize> {
        self.writers.get(name).copied()
    }

    pub fn writer(&self, name: &'a str) -> Option<&'a Node> {
        self.place_of_writer(self.source(name)).map(|nth| &self.graph.node[nth])
    }

    pub fn only_reader(&self, name: &'a str) -> Option<&'a Node> {
        self.readers.get(self.source(name)).filter(|all| all.len() == 1).map(|all| all[0])
    }

    pub fn is_output(&self, name: &'a str) -> bool {
        self.graph.output.iter().any(|output| self.source(&output.name) == self.source(name))
    }

    /// Whether a runtime can work it out before it has any input.
    pub fn is_constant(&self, name: &str) -> bool {
        self.constants.contains(name)
    }

    /// Whether `node` is a custom operator, which no stock runtime has.
    pub fn is_foreign(&self, node: &Node) -> bool {
        let is_stock = node.is_standard() || ["com.microsoft", "ai.onnx.ml"].contains(&&*node.domain);
        !is_stock && self.model.functions.iter().all(|function| function.name != node.op_type)
    }

    /// The largest product of strides along any path. Sizes that differ by it leave every node the same remainders.
    pub fn period(&self) -> i64 {
        let mut periods: HashMap<&str, i64> = HashMap::new();
        for node in &self.graph.node {
            let stride = node.find("strides").and_then(|strides| strides.ints.iter().copied().max()).unwrap_or(1);
            let before = reads(node).filter_map(|name| periods.get(name).copied()).max().unwrap_or(1);
            periods.extend(node.output.iter().map(|name| (&**name, before.saturating_mul(stride.max(1)))));
        }
        periods.into_values().max().unwrap_or(1)
    }
}

//! The part of a network that computes some of its tensors, as a model that a runtime can be given.

use super::network::{Network, reads};
use super::rules::Value;
use crate::judge::gist;
use anyhow::{Context, Result, anyhow, bail, ensure};
use convict_backends::Supervisor;
use convict_core::onnx::proto::{Dimension, Node, Tensor, ValueInfo};
use convict_core::onnx::{Part, part, raw_tensor};
use convict_core::random::mix;
use convict_core::{DType, Dynamic, volume};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

const BOOL: i32 = 9;
/// The inputs of a model that is run go to its worker in one frame.
const MOST_INPUTS: i64 = 1 << 26;

/// Its inputs and outputs have names of convict's own, since a user's may not be UTF-8.
pub struct Excerpt<'a> {
    network: &'a Network<'a>,
    wanted: Vec<&'a str>,
    nodes: BTreeSet<usize>,
    initializers: BTreeSet<usize>,
    inputs: BTreeMap<&'a str, Value<'a>>,
}

fn copy(from: &str, to: &str) -> Part<'static> {
    part(&Node { op_type: "Identity".into(), input: vec![from.into()], output: vec![to.into()], ..Node::default() })
}

pub fn declaration(name: &str, value: &Value) -> ValueInfo {
    let extent = |dim_value| Dimension { dim_value, dim_param: None };
    ValueInfo::new(
        name.into(),
        value.dtype,
        value.dynamic.declared(&value.shape).map(|all| all.into_iter().map(extent).collect()),
    )
}

/// With its external data inside it.
fn inlined(tensor: &Tensor) -> Result<Tensor> {
    match tensor.missing_file() {
        Some(file) => bail!("it needs the external data in `{file}`"),
        None => Ok(Tensor { external_data: vec![], ..tensor.clone() }),
    }
}

/// An image or a signal gets random values from -1 to 1. Lengths, ids and factors get 1, which any model takes.
fn made_up(nth: usize, value: &Value) -> Result<Tensor> {
    let dtype = DType::from_onnx(value.dtype).or((value.dtype == BOOL).then_some(DType::U8));
    let dtype = dtype.with_context(|| format!("convict cannot make up an input of element type {}", value.dtype))?;
    let random = |at: i64| (mix(nth as u64, at as u64) % 257) as f64;
    let element = |at: i64| match value.shape.len() {
        3.. if dtype.is_float() => random(at) / 128.0 - 1.0,
        3.. if dtype.is_8_bit() && value.dtype != BOOL => random(at) + dtype.lowest(),
        _ => 1.0,
    };
    let elements: Vec<f64> = (0..volume(&value.shape)).map(element).collect();
    Ok(raw_tensor(format!("convict_input_{nth}"), value.dtype, &value.shape, dtype.encode(&elements)))
}

impl<'a> Excerpt<'a> {
    /// What `wanted` depends on, back to the tensors that `as_input` gives.
    pub fn new(network: &'a Network<'a>, wanted: &[&'a str], as_input: &dyn Fn(&str) -> Option<Value<'a>>) -> Self {
        let initializers: HashMap<&str, usize> =
            network.graph.initializer.iter().map(|one| &*one.name).zip(0..).collect();
        let mut own =
            Self { network, wanted: wanted.into(), nodes: [].into(), initializers: [].into(), inputs: [].into() };
        let (mut open, mut seen) = (wanted.to_vec(), HashSet::new());
        while let Some(name) = open.pop() {
            match (as_input(name), network.place_of_writer(name)) {
                _ if !seen.insert(name) => {}
                (Some(value), _) => drop(own.inputs.insert(name, value)),
                (None, Some(nth)) => {
                    own.nodes.insert(nth);
                    open.extend(reads(&network.graph.node[nth]));
                }
                (None, None) => own.initializers.extend(initializers.get(name)),
            }
        }
        // A node may be there for the sake of its other output.
        own.inputs.retain(|name, _| network.place_of_writer(name).is_none_or(|nth| !own.nodes.contains(&nth)));
        own
    }

    /// `is_open`: its inputs keep their symbolic extents.
    fn model(&self, is_open: bool) -> Result<Vec<u8>> {
        let (Network { graph, parts: whole, .. }, mut parts) = (self.network, self.network.parts.emptied());
        for (nth, (name, value)) in self.inputs.iter().enumerate() {
            let (own, dynamic) = (format!("convict_input_{nth}"), if is_open { value.dynamic } else { Dynamic::None });
            parts.inputs.push(part(&declaration(&own, &Value { dynamic, ..value.clone() })));
            parts.nodes.push(copy(&own, name));
        }
        for &nth in &self.nodes {
            match (
                graph.node[nth].constant().filter(|tensor| tensor.location().is_some()),
                graph.node[nth].output.first(),
            ) {
                (Some(tensor), Some(name)) => {
                    parts.initializers.push(part(&Tensor { name: name.clone(), ..inlined(&tensor)? }))
                }
                _ => parts.nodes.push(whole.nodes[nth].clone()),
            }
        }
        for (tensor, raw) in self.initializers.iter().map(|&nth| (&graph.initializer[nth], &whole.initializers[nth])) {
            parts.initializers.push(if tensor.location().is_some() { part(&inlined(tensor)?) } else { raw.clone() });
        }
        for (nth, name) in self.wanted.iter().enumerate() {
            let own = format!("convict_output_{nth}");
            parts.nodes.push(copy(name, &own));
            parts.outputs.push(part(&ValueInfo { name: own, r#type: None }));
        }
        Ok(parts.encode())
    }

    /// The wanted tensors by the shape inference of `runtime`, where -1 is an extent that it cannot tell.
    pub fn infer(&self, runtime: &Supervisor, is_open: bool) -> Result<Vec<Tensor>> {
        runtime.run_model(&self.model(is_open)?, vec![], None).map_err(|error| anyhow!(gist(&error.to_string())))
    }

    /// The wanted tensors in a run on made-up inputs, each with so many of its `elements`.
    pub fn run(&self, runtime: &Supervisor, elements: Vec<usize>) -> Result<Vec<Tensor>> {
        let total = self.inputs.values().fold(0, |total, value| volume(&value.shape).saturating_add(total));
        ensure!(total <= MOST_INPUTS, "its inputs have over 2^26 elements");
        let inputs = self.inputs.values().enumerate().map(|(nth, value)| made_up(nth, value)).collect::<Result<_>>()?;
        runtime.run_model(&self.model(true)?, inputs, Some(elements)).map_err(|error| anyhow!(gist(&error.to_string())))
    }
}

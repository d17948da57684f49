//! Writes a float network as a graph, in one of the forms that tools give it.

use super::quantiser::Quantiser;
use super::{Dice, FloatNetwork, Layer, Weights};
use crate::generate::{Narrowing, Qdq};
use crate::graph::Graph;
use crate::tensor::Random;
use crate::{DType, join};
use anyhow::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Float,
    /// As ONNX Runtime saves a model that it has optimised.
    Fused,
    /// Float nodes between DequantizeLinear and QuantizeLinear.
    Qdq,
    /// Integer operators, where there are some.
    QOperator,
}

/// The share of float convolutions whose weights are computed by a node.
const COMPUTED_PERCENT: i64 = 8;

/// Adds `name=op(arguments)`, without the arguments that are empty.
pub fn add(graph: &mut Graph, name: &str, op: &str, arguments: &[&str]) -> Result<String> {
    graph.add(&format!("{name}={op}({})", join(arguments.iter().filter(|one| !one.is_empty()), ",")))?;
    Ok(name.into())
}

pub fn constant(dtype: DType, shape: &[i64], values: Random) -> String {
    format!("{dtype}:{}:{values}", join(shape, "x"))
}

impl Form {
    pub fn roll(dice: &mut Dice, narrowing: &Narrowing) -> Self {
        let all = [(Self::Float, 6), (Self::Fused, 1), (Self::Qdq, 8), (Self::QOperator, 5)];
        dice.weighted(match narrowing.qdq {
            Qdq::Never => &all[..2],
            Qdq::Sometimes => &all,
            Qdq::Always => &all[2..],
        })
    }

    pub fn is_quantised(self) -> bool {
        matches!(self, Self::Qdq | Self::QOperator)
    }

    pub fn write(self, dice: &mut Dice, float: &FloatNetwork) -> Result<Graph> {
        if self.is_quantised() {
            return Quantiser::new(dice, float, self == Self::QOperator)?.write();
        }
        let mut graph = float.start(&constant(DType::F32, &float.input.0, float.input.1))?;
        let mut layers = float.layers.iter().peekable();
        while let Some(layer) = layers.next() {
            let weights =
                layer.weights.as_ref().map(|own| float_weights(dice, &mut graph, &layer.name, own)).transpose()?;
            let fused = layers
                .peek()
                .filter(|next| self == Self::Fused && layer.op == "Conv" && float.only_reader(layer, next));
            match fused.and_then(|next| Some((&next.name, fusion(next)?))) {
                Some((name, activation)) => {
                    add(
                        &mut graph,
                        name,
                        "FusedConv",
                        &[&layer.inputs[0], &weights.unwrap_or_default(), &layer.arguments, &activation],
                    )?;
                    layers.next();
                }
                None => layer.add_to(&mut graph, &weights.unwrap_or_default())?,
            }
        }
        Ok(graph)
    }
}

/// The attributes by which a FusedConv has the activation `layer`.
fn fusion(layer: &Layer) -> Option<String> {
    let numbers = match layer.op {
        "Relu" | "Sigmoid" | "Tanh" => return Some(format!("activation={}", layer.op)),
        "Clip" | "LeakyRelu" => layer.arguments.trim_start_matches("alpha="),
        _ => return None,
    };
    Some(format!("activation={},activation_params=[{numbers}]", layer.op))
}

impl Weights {
    pub fn float_bias(&self) -> String {
        self.bias.map_or(String::new(), |bias| constant(DType::F32, &[self.filters], bias))
    }

    /// With the bias, as arguments.
    pub fn as_floats(&self) -> String {
        format!("{},{}", constant(DType::F32, &self.shape, self.values), self.float_bias()).trim_end_matches(',').into()
    }
}

/// As [`Weights::as_floats`], now and then behind a node that an exporter has not folded.
fn float_weights(dice: &mut Dice, graph: &mut Graph, layer: &str, weights: &Weights) -> Result<String> {
    if !dice.percent(COMPUTED_PERCENT) {
        return Ok(weights.as_floats());
    }
    let (Weights { shape, values, .. }, name) = (weights, &format!("{layer}_w"));
    let floats = |shape: &[i64]| constant(DType::F32, shape, *values);
    match dice.range(0..=3) {
        0 => add(graph, name, "Cast", &[&constant(DType::F16, shape, *values), "to=1"]),
        1 => {
            add(graph, name, "Mul", &[&floats(shape), &format!("{}{}:[1,0.5]", shape[0], "x1".repeat(shape.len() - 1))])
        }
        2 => add(graph, name, "Transpose", &[&floats(&Vec::from_iter(shape.iter().rev().copied()))]),
        _ => add(graph, name, "Reshape", &[&floats(&[crate::volume(shape)]), &format!("int64:[{}]", join(shape, ","))]),
    }?;
    Ok(format!("{name},{}", weights.float_bias()).trim_end_matches(',').into())
}

impl Layer {
    pub fn add_to(&self, graph: &mut Graph, weights: &str) -> Result<()> {
        add(graph, &self.name, self.op, &[&self.inputs.join(","), weights, &self.arguments]).map(drop)
    }
}

impl FloatNetwork {
    /// A graph with its outputs named, and with this `input`.
    pub fn start(&self, input: &str) -> Result<Graph> {
        let mut graph = Graph { outputs: self.outputs.clone(), ..Graph::default() };
        add(&mut graph, "x", "Input", &[input, &format!("dynamic={}", self.dynamic)]).map(|_| graph)
    }

    /// Whether nothing but `reader` needs what `layer` writes.
    pub fn only_reader(&self, layer: &Layer, reader: &Layer) -> bool {
        let mut readers = self.layers.iter().filter(|other| other.inputs.contains(&layer.name));
        !self.outputs.contains(&layer.name)
            && readers.next().is_some_and(|own| own.name == reader.name)
            && readers.next().is_none()
    }
}

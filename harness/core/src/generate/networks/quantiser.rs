//! Quantises a float network as the usual tools do: each activation gets the range that it has in a run.

use super::forms::{add, constant};
use super::{Dice, FloatNetwork, Layer, Weights};
use crate::evaluate::{Evaluation, Manner};
use crate::graph::Graph;
use crate::operators::{self, MICROSOFT};
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use crate::tensor::Random;
use crate::{Case, DType, Op, join};
use anyhow::Result;
use std::collections::HashMap;

/// These only pick or move elements, so their output keeps the scale of their input.
const MOVERS: [&str; 3] = ["MaxPool", "Reshape", "Transpose"];
/// 8-bit weights are multiples of this, which keeps them even and within ±64: see [`crate::evaluate::Loss`].
const WEIGHT_STEP: f32 = 8.0;

#[derive(Clone, Copy)]
struct Scale {
    scale: f32,
    dtype: DType,
    zero_point: i64,
}

impl std::fmt::Display for Scale {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:e},{}:{}", self.scale, self.dtype, self.zero_point)
    }
}

pub struct Quantiser<'a, 'b> {
    dice: &'a mut Dice<'b>,
    float: &'a FloatNetwork,
    calibration: Evaluation,
    graph: Graph,
    uses_integer_operators: bool,
    activations: DType,
    weights: DType,
    is_symmetric: bool,
    is_per_filter: bool,
    /// The tensors that stand for each of the float network's, so far.
    floats: HashMap<String, String>,
    integers: HashMap<String, (String, Scale)>,
}

impl<'a, 'b> Quantiser<'a, 'b> {
    pub fn new(dice: &'a mut Dice<'b>, float: &'a FloatNetwork, uses_integer_operators: bool) -> Result<Self> {
        let mut plain = float.start(&constant(DType::F32, &float.input.0, float.input.1))?;
        for layer in &float.layers {
            layer.add_to(&mut plain, &layer.weights.as_ref().map_or(String::new(), Weights::as_floats))?;
        }
        let blank = Case { opset: float.opset, ..Case::plain(Op::MaxPool, 1) };
        let calibration = crate::oracle::evaluate(&blank, &plain, None, Manner::default())?;
        // The integer operators take 8 bits only, which are the first two of each list.
        let count = if uses_integer_operators { 2 } else { 5 };
        let activations = dice
            .weighted(&[(DType::U8, 20), (DType::I8, 16), (DType::U16, 3), (DType::I16, 2), (DType::U4, 1)][..count]);
        let weights =
            dice.weighted(&[(DType::I8, 30), (DType::U8, 3), (DType::I4, 3), (DType::U4, 1), (DType::I16, 1)][..count]);
        let (is_symmetric, is_per_filter) = (activations.lowest() < 0.0 && dice.percent(40), dice.percent(25));
        let (graph, floats, integers) = (Graph::default(), HashMap::new(), HashMap::new());
        Ok(Self {
            dice,
            float,
            calibration,
            graph,
            uses_integer_operators,
            activations,
            weights,
            is_symmetric,
            is_per_filter,
            floats,
            integers,
        })
    }

    pub fn write(mut self) -> Result<Graph> {
        self.write_input()?;
        let float = self.float;
        for (nth, layer) in float.layers.iter().enumerate() {
            // The range of a Relu's output does its work, if that starts at the lowest integer.
            let relu = float.layers.get(nth + 1).filter(|next| next.op == "Relu" && float.only_reader(layer, next));
            match () {
                () if self.integers.contains_key(&layer.name) => {}
                () if self.uses_integer_operators => {
                    self.write_integer(layer, relu.filter(|_| !self.is_symmetric).unwrap_or(layer))?
                }
                () => self.write_float(layer, relu.is_some())?,
            }
        }
        let ends_in_integers = self.dice.percent(15) && !self.activations.is_4_bit();
        let output = |name: &String| if ends_in_integers { Ok(self.integer(name)?.0) } else { self.real(name) };
        self.graph.outputs = float.outputs.iter().map(output).collect::<Result<_>>()?;
        Ok(self.graph)
    }

    /// Most models take floats and quantise them, which makes runtimes choose other kernels.
    fn write_input(&mut self) -> Result<()> {
        let ((shape, values), dtype) = (&self.float.input, self.activations);
        if self.dice.percent(80) || dtype.is_4_bit() {
            self.graph = self.float.start(&constant(DType::F32, shape, *values))?;
            self.floats.insert("x".into(), "x".into());
            return self.requantise("x");
        }
        let all = Random { seed: values.seed, ..Random::between(dtype.lowest() as i32, dtype.highest() as i32) };
        self.graph = self.float.start(&constant(dtype, shape, all))?;
        self.integers.insert("x".into(), ("x".into(), self.scale_of("x")?));
        Ok(())
    }

    fn scale_of(&self, name: &str) -> Result<Scale> {
        let (flow, dtype) = (self.calibration.flow(name)?, self.activations);
        let (low, high) =
            flow.all().fold((0.0f64, 0.0f64), |(low, high), own| (low.min(own.value), high.max(own.value)));
        let step = if self.is_symmetric {
            high.max(-low) / dtype.highest()
        } else {
            (high - low) / (dtype.highest() - dtype.lowest())
        };
        let scale = if step > 1e-12 { step } else { 1.0 };
        let zero_point = if self.is_symmetric { 0.0 } else { (dtype.lowest() - low / scale).round() };
        Ok(Scale { scale: scale as f32, dtype, zero_point: zero_point as i64 })
    }

    /// `op` is QuantizeLinear or DequantizeLinear. Before opset 21, only ONNX Runtime's own take 4 and 16 bits.
    fn convert(&mut self, op: &str, dtype: DType, arguments: &[&str]) -> Result<String> {
        let domain = if dtype.is_4_or_16_bit_integer() && self.float.opset < 21 {
            format!("{MICROSOFT}.")
        } else {
            String::new()
        };
        let name = format!("q{}", self.graph.nodes.len());
        add(&mut self.graph, &name, &(domain + op), arguments)
    }

    /// The integers of a tensor of the float network.
    fn integer(&mut self, name: &str) -> Result<(String, Scale)> {
        if !self.integers.contains_key(name) {
            self.quantise(name, self.scale_of(name)?)?;
        }
        Ok(self.integers[name].clone())
    }

    fn quantise(&mut self, name: &str, scale: Scale) -> Result<()> {
        let integers = self.convert(QUANTIZE, scale.dtype, &[&self.floats[name].clone(), &scale.to_string()])?;
        self.integers.insert(name.into(), (integers, scale));
        Ok(())
    }

    /// From here on, the tensor is read through its integers.
    fn requantise(&mut self, name: &str) -> Result<()> {
        self.integer(name).map(|_| _ = self.floats.remove(name))
    }

    fn real(&mut self, name: &str) -> Result<String> {
        if !self.floats.contains_key(name) {
            let (integers, scale) = self.integers[name].clone();
            let real = self.convert(DEQUANTIZE, scale.dtype, &[&integers, &scale.to_string()])?;
            self.floats.insert(name.into(), real);
        }
        Ok(self.floats[name].clone())
    }

    fn write_float(&mut self, layer: &Layer, feeds_a_relu: bool) -> Result<()> {
        let inputs = layer.inputs.iter().map(|name| self.real(name)).collect::<Result<Vec<_>>>()?;
        let known = self.integers.get(&layer.inputs[0]).map(|(_, scale)| *scale);
        let weights = layer.weights.as_ref().map(|own| self.dequantised_weights(layer, own, known)).transpose()?;
        add(
            &mut self.graph,
            &layer.name,
            layer.op,
            &[&inputs.join(","), &weights.unwrap_or_default(), &layer.arguments],
        )?;
        self.floats.insert(layer.name.clone(), layer.name.clone());
        // A tool fuses a Relu with the node before it, and may be told to leave any node in float.
        let is_float32 = self.calibration.flow(&layer.name)?.dtype == DType::F32;
        if !is_float32 || self.dice.percent(if feeds_a_relu { 75 } else { 4 }) {
            return Ok(());
        }
        known.filter(|_| MOVERS.contains(&layer.op)).map_or(Ok(()), |scale| self.quantise(&layer.name, scale))?;
        self.requantise(&layer.name)
    }

    /// The weights and the bias of a float node whose `input` has this scale, if it is quantised.
    fn dequantised_weights(&mut self, layer: &Layer, weights: &Weights, input: Option<Scale>) -> Result<String> {
        let axis = usize::from(layer.op == "ConvTranspose");
        let (own, dtype) = (self.quantised(weights, axis), self.weights);
        let along = if own.scales.len() > 1 { format!("axis={axis}") } else { String::new() };
        let integers = match self.dice.weighted(&[(0, 44), (1, 3), (2, 1)]) {
            0 => own.integers.clone(),
            // As training with quantisation exports them.
            1 => self.convert(
                QUANTIZE,
                dtype,
                &[&constant(DType::F32, &weights.shape, weights.values), &own.settings, &along],
            )?,
            _ => return Ok(weights.as_floats()),
        };
        let real = self.convert(DEQUANTIZE, dtype, &[&integers, &own.settings, &along])?;
        let bias = match input.and_then(|input| own.bias(weights, input)).filter(|_| self.dice.percent(92)) {
            Some((integers, scales)) => self.convert(DEQUANTIZE, DType::I32, &[&integers, &scales, "axis=0"])?,
            None => weights.float_bias(),
        };
        Ok(format!("{real},{bias}").trim_end_matches(',').into())
    }

    fn quantised(&self, weights: &Weights, axis: usize) -> QuantisedWeights {
        let dtype = self.weights;
        let step = if dtype.is_4_bit() { 1.0 } else { WEIGHT_STEP };
        let centre = if dtype.lowest() == 0.0 { (dtype.highest() as f32 + 1.0) / 2.0 } else { 0.0 };
        let filters =
            weights.shape.get(axis).copied().filter(|&filters| self.is_per_filter && filters == weights.filters);
        let factors = &[1.0, 0.5, 0.75][..filters.map_or(1, |filters| filters.min(3) as usize)];
        let scales: Vec<f32> = factors.iter().map(|factor| factor * weights.values.step / step).collect();
        let zero_points = list(&format!("{dtype}:"), weights.filters, &vec![centre; scales.len()]);
        QuantisedWeights {
            integers: constant(dtype, &weights.shape, Random { step, centre, ..weights.values }),
            settings: format!("{},{zero_points}", list("", weights.filters, &scales)),
            scales,
        }
    }

    /// `layer`, with the range of `last`, which is itself or the Relu after it.
    fn write_integer(&mut self, layer: &Layer, last: &Layer) -> Result<()> {
        let is_on_activations = layer.weights.is_some()
            || layer.arguments.is_empty()
            || layer.arguments.contains('=') && !layer.arguments.contains(':');
        let operator = operators::ALL.iter().find(|own| own.quantises == Some(layer.op) && is_on_activations);
        if operator.is_none() && !MOVERS.contains(&layer.op) {
            return self.write_float(layer, false);
        }
        let inputs = layer.inputs.iter().map(|name| self.integer(name)).collect::<Result<Vec<_>>>()?;
        let operands = join(inputs.iter().map(|(name, scale)| format!("{name},{scale}")), ",");
        let (last, scale) = if operator.is_some() { (last, self.scale_of(&last.name)?) } else { (layer, inputs[0].1) };
        let arguments = match &layer.weights {
            _ if operator.is_none() => inputs[0].0.clone(),
            _ if layer.op == "Concat" => format!("{scale},{operands}"),
            Some(weights) => {
                let own = self.quantised(weights, 0);
                let bias = own.bias(weights, inputs[0].1).map(|(integers, _)| format!(",{integers}"));
                format!("{operands},{},{},{scale}{}", own.integers, own.settings, bias.unwrap_or_default())
            }
            None => format!("{operands},{scale}"),
        };
        let op = operator.map_or(layer.op, |operator| operator.name);
        let name = add(&mut self.graph, &layer.name, op, &[&arguments, &layer.arguments])?;
        self.integers.insert(last.name.clone(), (name, scale));
        Ok(())
    }
}

/// As arguments of a node.
struct QuantisedWeights {
    integers: String,
    /// The scales and the zero points.
    settings: String,
    scales: Vec<f32>,
}

impl QuantisedWeights {
    /// The int32 bias and its scales.
    fn bias(&self, weights: &Weights, input: Scale) -> Option<(String, String)> {
        let (bias, scales) = (weights.bias?, Vec::from_iter(self.scales.iter().map(|scale| scale * input.scale)));
        let step = (bias.step / scales[0]).round().clamp(1.0, 1048576.0);
        Some((constant(DType::I32, &[weights.filters], Random { step, ..bias }), list("", weights.filters, &scales)))
    }
}

/// One number, or several that are repeated for so many `filters`. `dtype` is empty, or ends in a colon.
fn list(dtype: &str, filters: i64, numbers: &[f32]) -> String {
    let text = join(numbers.iter().map(|number| format!("{number:e}")), ",");
    if numbers.len() == 1 { format!("{dtype}{text}") } else { format!("{dtype}{filters}:[{text}]") }
}

//! The tensors that a case's model reads and writes.

use crate::backward::INCOMING;
use crate::graph::output_name;
use crate::neighbour::{Fill, Kind, Number};
use crate::quantisation::Bias;
use crate::schema::{Form, Reduce};
use crate::tensor::{INTERMEDIATE, Quantised, Role, Tensor};
use crate::{Case, DType, Dynamic, Neighbour, Op};

impl Case {
    /// The model's input, the node's other operands, and then the neighbours' constants or the incoming gradient.
    /// Data is numbered in this order.
    pub fn tensors(&self) -> Vec<Tensor<'_>> {
        if let Some(network) = &self.network {
            return network.graph.tensors.clone();
        }
        let mut tensors = self.operands();
        if self.has_neighbours() {
            tensors[0].shape = self.shape_before(0).into();
            tensors.extend((0..self.neighbours().count()).flat_map(|nth| self.constants_of(nth)));
        }
        let incoming = |shape| Tensor { fed: true, ..Tensor::stored(INCOMING, Role::Operand, self.dtype, shape) };
        tensors.extend(self.incoming_shape().map(incoming));
        tensors
    }

    /// [`Self::tensors`], and then the settings.
    pub fn model_tensors(&self) -> Vec<Tensor<'_>> {
        let mut tensors = self.tensors();
        tensors.extend((0..self.neighbours().count()).flat_map(|nth| self.settings_of(nth)));
        // QLinearConv implies the scale of its bias, and ConvInteger has no scales.
        let is_written = |tensor: &Tensor| match self.op() {
            Op::QLinearConv => !tensor.name.starts_with("b_"),
            Op::ConvInteger => tensor.dtype != DType::F32,
            _ => true,
        };
        let fed = self.quantisation.as_ref().is_some_and(|quantisation| quantisation.fed);
        let settings = self.quantised().into_iter().flat_map(|quantised| quantised.settings());
        tensors.extend(settings.filter(is_written).map(|tensor| Tensor { fed, ..tensor }));
        tensors
    }

    /// The names and the types of the model's outputs, in order.
    pub fn outputs(&self) -> Vec<(String, DType)> {
        if let Some(network) = &self.network {
            return network.outputs.iter().enumerate().map(|(nth, (dtype, _))| (output_name(nth), *dtype)).collect();
        }
        if let Some(backward) = &self.backward {
            return backward.gradients.iter().map(|own| (own.output(), self.dtype)).collect();
        }
        let indices = self.node.indices.then_some(("indices", DType::I64));
        let intermediate = self.has_intermediate_output().then_some((INTERMEDIATE, self.node_type()));
        let all = [("y", self.output_type())].into_iter().chain(indices).chain(intermediate);
        all.map(|(name, dtype)| (name.into(), dtype)).collect()
    }

    pub fn has_intermediate_output(&self) -> bool {
        self.neighbours().any(|neighbour| *neighbour == Neighbour::Output)
    }

    /// Whether some shape in its model is only known when that runs.
    pub fn is_dynamic(&self) -> bool {
        let pads = self.feeds_constants && self.before.iter().any(|neighbour| neighbour.kind() == Kind::Pad);
        let others = self.neighbours().filter_map(|neighbour| neighbour.other()?.input);
        let operands = [&self.node.weights, &self.node.bias].into_iter().flatten().map(|operand| operand.dynamic);
        let inputs = self.network.iter().flat_map(|network| &network.graph.tensors).map(|tensor| tensor.dynamic);
        pads || others.chain(operands).chain(inputs).chain([self.dynamic]).any(|dynamic| dynamic != Dynamic::None)
    }

    /// What the node itself reads, but for indices that a MaxPool gives it. Quantised ones are still integers.
    pub fn operands(&self) -> Vec<Tensor<'_>> {
        let input = |name, role, dtype| Tensor {
            fed: true,
            dynamic: self.dynamic,
            ..Tensor::stored(name, role, dtype, &self.x[..])
        };
        let types = self.quantisation.as_ref().map_or([self.dtype; 2], |quantisation| {
            let bias = if quantisation.b == Bias::Float { DType::F32 } else { DType::I32 };
            [quantisation.w.as_ref().map_or(DType::F32, |w| w.dtype), bias]
        });
        let mut tensors = vec![input("x", Role::Operand, self.dtype)];
        for (name, operand, dtype) in [("w", &self.node.weights, types[0]), ("b", &self.node.bias, types[1])] {
            tensors.extend(operand.iter().map(|operand| Tensor {
                fed: operand.fed,
                dynamic: operand.dynamic,
                ..Tensor::stored(name, Role::Operand, dtype, &operand.shape[..])
            }));
        }
        if self.op().schema().reduce == Reduce::Scatter && self.before.is_empty() {
            tensors.push(input("i", Role::Indices, DType::I64));
        }
        tensors
    }

    /// Those of x, w, b and y that are quantised.
    pub fn quantised(&self) -> Vec<Quantised> {
        let Some(quantisation) = &self.quantisation else { return vec![] };
        let one = |name, quantiser, shape: &[i64], axis| Quantised { name, quantiser, shape: shape.into(), axis };
        let filter_axis = usize::from(self.op().schema().form == Form::Transposed);
        let w = self.node.weights.as_ref().zip(quantisation.w.clone());
        let w = w.map(|(weights, quantiser)| one("w", quantiser, &weights.shape, filter_axis));
        let b = self.node.bias.as_ref().zip(w.as_ref().and_then(|w| quantisation.of_bias(w.channels())));
        let b = b.map(|(bias, quantiser)| one("b", quantiser, &bias.shape, 0));
        let output = || self.shape_after(self.after.len(), &self.node_output());
        let y = quantisation.y.clone().map(|quantiser| one("y", quantiser, &output(), 1));
        [Some(one("x", quantisation.x.clone(), &self.shape_before(0), 1)), w, b, y].into_iter().flatten().collect()
    }

    /// The shape that neighbour `nth` writes, counting through both sides.
    pub fn result_of(&self, nth: usize) -> Vec<i64> {
        match nth.checked_sub(self.before.len()) {
            None => self.shape_before(nth + 1),
            Some(nth) => self.shape_after(nth + 1, &self.node_output()),
        }
    }

    /// The tensors of neighbour `nth` that the case's data fills.
    pub fn constants_of(&self, nth: usize) -> Vec<Tensor<'static>> {
        match self.neighbours().nth(nth) {
            Some(Neighbour::Binary(kind, other)) => {
                let role = if matches!(kind, Kind::Mul | Kind::Div) { Role::Factor } else { Role::Offset };
                let tensor =
                    Tensor::stored(format!("c{nth}"), role, self.node_type(), other.shape(&self.result_of(nth)));
                vec![Tensor { fed: other.input.is_some(), dynamic: other.input.unwrap_or_default(), ..tensor }]
            }
            Some(Neighbour::BatchNormalization { .. }) => {
                let channels = Vec::from_iter(self.result_of(nth).get(1).copied());
                let constant = |(name, role)| Tensor {
                    fed: self.feeds_constants,
                    ..Tensor::stored(name, role, self.node_type(), channels.clone())
                };
                [("scale", Role::Factor), ("shift", Role::Offset), ("mean", Role::Offset), ("variance", Role::Variance)]
                    .map(constant)
                    .into()
            }
            _ => vec![],
        }
    }

    /// The numbers that neighbour `nth` takes as inputs.
    pub fn settings_of(&self, nth: usize) -> Vec<Tensor<'static>> {
        let setting = |name: &str, dtype, shape: Vec<i64>, elements| Tensor {
            fed: self.feeds_constants,
            ..Tensor::stored(format!("{name}{nth}"), Role::Setting(elements), dtype, shape)
        };
        let scalar = |name: &str, number: &Option<Number>| {
            number.map(|number| setting(name, self.node_type(), vec![], vec![self.node_type().round(number.get())]))
        };
        match self.neighbours().nth(nth) {
            Some(Neighbour::Pad { pads, fill }) => {
                let (begins, ends) = pads.split_at(pads.len() / 2);
                let all: Vec<f64> =
                    [&[0, 0], begins, &[0, 0], ends].concat().into_iter().map(|pad| pad as f64).collect();
                let value = if let Fill::Constant(value) = fill { scalar("value", value) } else { None };
                [setting("pads", DType::I64, vec![all.len() as i64], all)].into_iter().chain(value).collect()
            }
            Some(Neighbour::Clip { min, max }) => scalar("min", min).into_iter().chain(scalar("max", max)).collect(),
            _ => vec![],
        }
    }
}

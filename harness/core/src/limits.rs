//! What convict can represent and compute with.

use crate::backward::{Backward, INCOMING};
use crate::case::{MAX_ELEMENTS, MAX_RANK, Value};
use crate::geometry::Plan;
use crate::neighbour::{Extent, FIRST_OPSET, Fill, Kind, MOST, Number};
use crate::quantisation::{self, Bias, PER_CHANNEL_OPSET, Quantiser};
use crate::schema::{Form, NEWEST_KNOWN, Reduce};
use crate::tensor::Tensor;
use crate::{Attr, Case, DType, Data, Hint, Neighbour, Op, PaddingMode, join, volume};
use anyhow::{Result, bail, ensure};

/// The most elements in a tensor that a neighbour or a DequantizeLinear computes.
const MOST_STORED: i64 = 1 << 24;

impl Case {
    /// Refuses what convict cannot represent or compute with. An invalid node passes.
    pub fn check_limits(&self) -> Result<()> {
        // A network was checked when it was made.
        if self.network.is_some() {
            return Ok(());
        }
        ensure!(!self.dtype.is_4_or_16_bit_integer(), "only a Graph can have {}", self.dtype);
        let (op, node) = (self.op(), &self.node);
        let first = op.schema().versions[0];
        ensure!(
            (first..=NEWEST_KNOWN).contains(&self.opset),
            "opset {} is outside {first} to {NEWEST_KNOWN} for {op}",
            self.opset
        );
        if op.schema().weighted() {
            ensure!(node.weights.is_some(), "{op} needs weights, such as w=1x1x3");
            ensure!(node.bias.is_none() || op.has_bias(), "{op} takes no bias");
        } else {
            ensure!(node.weights.is_none() && node.bias.is_none(), "{op} takes no weights or bias");
        }
        for Tensor { name, shape, .. } in &self.operands() {
            ensure!(shape.len() <= MAX_RANK, "{name} has more than {MAX_RANK} axes");
            ensure!(shape.iter().all(|&extent| extent >= 0), "{name} has a negative extent");
            let extents: Vec<i64> = shape.iter().map(|&extent| extent.max(1)).collect();
            ensure!(volume(&extents) <= MAX_ELEMENTS, "{name} is too large: the limit is 2^40 elements");
        }
        for (attr, value) in &node.attrs {
            let fits = !matches!(value, Value::Ints(numbers) if numbers.len() > 2 * MAX_RANK);
            ensure!(fits, "{attr} has more than {} values", 2 * MAX_RANK);
        }
        ensure!((1..=64).contains(&node.p()), "p is outside 1 to 64");
        if self.plan().is_ok() {
            self.check_numbers()?;
        }
        let small = volume(&self.x) <= 1 << 20 && !self.is_large();
        ensure!(small || op.schema().reduce != Reduce::Scatter, "{op} is too large: the limit is 2^20 elements");
        self.check_call()?;
        self.check_neighbours()?;
        self.check_quantisation()?;
        if let Data::Literal(literal) = &self.data {
            let tensors = self.tensors();
            let (given, wanted) = (literal.0.len(), tensors.len());
            ensure!(given == wanted, "the model reads {wanted} tensors, but there is data for {given}");
            for (Tensor { name, shape, .. }, values) in tensors.iter().zip(literal.0.iter()) {
                let (given, wanted) = (values.len() as i64, volume(shape));
                ensure!(given == wanted, "{name} has {wanted} elements, but its data has {given}");
            }
        }
        if let Ok(plan) = self.plan() {
            let extents: Vec<i64> = plan.shape.iter().map(|&extent| extent.max(1)).collect();
            ensure!(volume(&extents) <= MAX_ELEMENTS, "the output is too large: the limit is 2^40 elements");
        }
        Ok(())
    }

    /// An invalid node may have any numbers. A valid one may have any step that it takes at most once.
    fn check_numbers(&self) -> Result<()> {
        let (op, node) = (self.op(), &self.node);
        for attr in [Attr::Pads, Attr::OutputPadding, Attr::OutputShape] {
            let fits = node.ints(attr).unwrap_or(&[]).iter().all(|&number| number <= MAX_ELEMENTS);
            ensure!(fits, "{attr} is too large: the limit is 2^40");
        }
        let kernel = node.kernel().unwrap_or(&[]);
        ensure!(volume(kernel) <= MAX_ELEMENTS, "the kernel is too large: the limit is 2^40 elements");
        let steps = |attr, extents: &[i64]| -> Vec<(i64, i64)> {
            let pairs = extents.iter().copied().zip(node.ints(attr).unwrap_or(&[]).iter().copied());
            pairs.filter(|&(extent, _)| extent != 1 || attr == Attr::Strides && node.has_same_pads()).collect()
        };
        let dilations = steps(Attr::Dilations, kernel);
        let fits = dilations.iter().all(|&(extent, dilation)| volume(&[extent, dilation]) <= MAX_ELEMENTS);
        ensure!(fits, "the dilated kernel is too large: the limit is 2^40");
        if op.schema().form == Form::Transposed {
            let fits = steps(Attr::Strides, &self.x[2..]).iter().chain(&dilations).all(|&(_, step)| step <= 4096);
            ensure!(fits, "a step of {op} is too large: the limit is 4096");
        }
        Ok(())
    }

    /// What ONNX lacks is one small float node by itself.
    fn check_call(&self) -> Result<()> {
        let (node, count) = (&self.node, |hints: &[Hint]| hints.iter().filter(|own| self.hints.contains(own)).count());
        ensure!(count(Hint::ENGINES) <= 1, "there can be one engine");
        ensure!(count(Hint::OF_INDICES) <= 1, "the indices can have one layout");
        if self.is_onnx() {
            return Ok(());
        }
        ensure!(self.is_bare(), "a backward pass, or a node that ONNX lacks, has no neighbours and no quantisation");
        let is_small = !self.is_large() && self.tensors().iter().all(|tensor| tensor.elements() <= 1 << 20);
        ensure!(
            is_small,
            "a backward pass, or a node that ONNX lacks, has tensors of up to 2^20 elements, and 2^27 terms"
        );
        let has_mode = node.padding_mode().is_some() || !node.attrs.contains_key(&Attr::PaddingMode);
        ensure!(has_mode, "padding_mode is one of {}", join(PaddingMode::ALL, ", ").to_lowercase());
        let has_divisor = node.int(Attr::DivisorOverride).is_none_or(|own| (1..=1 << 20).contains(&own));
        ensure!(has_divisor, "divisor_override is outside 1 to 2^20");
        let sizes = node.ints(Attr::OutputSize);
        ensure!(sizes.is_some() || self.op().is_onnx(), "{} needs an output_size", self.op());
        ensure!(sizes.unwrap_or(&[]).iter().all(|&own| own <= 1 << 20), "output_size is too large: the limit is 2^20");
        self.backward.iter().try_for_each(|own| self.check_backward(own))
    }

    fn check_backward(&self, backward: &Backward) -> Result<()> {
        ensure!(self.dtype.is_float() && !self.node.indices, "a backward pass has a float type, and no indices");
        let possible = self.possible_gradients();
        let is_possible = !backward.gradients.is_empty() && backward.gradients.iter().all(|own| possible.contains(own));
        ensure!(is_possible, "backward names some of this node's operands: {}", join(possible, ","));
        ensure!([0, self.x.len()].contains(&backward.excess.len()), "{INCOMING} has as many axes as x");
        let extents = self.incoming_shape().unwrap_or_default();
        ensure!(extents.iter().all(|own| (0..=1 << 20).contains(own)), "an extent of {INCOMING} is outside 0 to 2^20");
        Ok(())
    }

    /// A neighbour is always valid: only the node is ever tested for what it refuses.
    fn check_neighbours(&self) -> Result<()> {
        if self.has_neighbours() {
            let fits = |plan: Plan| plan.inputs().max(plan.outputs()) <= MOST_STORED && !plan.is_empty();
            ensure!(
                self.plan().map_or(self.x.len() >= 3 && volume(&self.x) <= 1 << 20, fits),
                "neighbours need a non-empty node with a spatial axis, and tensors of at most 2^24 elements"
            );
            ensure!(
                !self.has_intermediate_output() || !self.is_large(),
                "a large node cannot have an Output beside it"
            );
            ensure!(
                self.opset >= FIRST_OPSET && self.node_type().is_float(),
                "neighbours need a float type, and opset {FIRST_OPSET} or later"
            );
            ensure!(self.before.len().max(self.after.len()) <= MOST, "there can be {MOST} neighbours on each side");
            for kind in [Kind::BatchNormalization, Kind::Output] {
                ensure!(self.neighbours().filter(|one| one.kind() == kind).count() <= 1, "there can be one {kind}");
            }
            self.check_before()?;
            self.check_after()?;
        }
        let feeds_some = !self.feeds_constants || self.neighbours().any(Neighbour::has_constants_to_feed);
        ensure!(feeds_some, "fed names `constants`, but no Pad, Clip or BatchNormalization has any");
        Ok(())
    }

    /// Of a tensor between its neighbours. A small case is compared whole, so all of it has to be small.
    fn most_elements(&self) -> i64 {
        if self.is_large() { MOST_STORED } else { 1 << 20 }
    }

    fn check_before(&self) -> Result<()> {
        let (unpools, rank) = (self.op().schema().reduce == Reduce::Scatter, self.x.len() - 2);
        let follows_a_node = self.is_qdq() || self.before.first() != Some(&Neighbour::Output);
        ensure!(follows_a_node, "Output must follow a node");
        for neighbour in &self.before {
            let (numbers, each) = match neighbour {
                Neighbour::Pad { pads, .. } if !unpools => (pads, 2),
                Neighbour::MaxPool { dilations } if unpools && self.before.len() == 1 => (dilations, 1),
                _ if unpools || neighbour.kind() == Kind::MaxPool => {
                    bail!("{} cannot come before {} here", neighbour.kind(), self.op())
                }
                _ => continue,
            };
            let fits = numbers.len() == each * rank && numbers.iter().all(|number| (-4096..=4096).contains(number));
            ensure!(fits, "{} needs {} numbers of at most 4096", neighbour.kind(), each * rank);
        }
        for (nth, neighbour) in self.before.iter().enumerate() {
            neighbour.check(&self.shape_before(nth))?;
            ensure!(
                volume(&self.shape_before(nth)) <= self.most_elements(),
                "the input of {} is too large",
                neighbour.kind()
            );
            let mut extents = neighbour.other().into_iter().flat_map(|other| &other.axes);
            ensure!(!extents.any(|one| matches!(one, Extent::WidensTo(_))), "before the node, W widens an axis");
        }
        let gives_x = |plan: Plan| plan.shape == self.x && !plan.axes.iter().any(|axis| axis.has_empty_window());
        let is_fed = |pool: Self| self.plan().is_ok() && pool.check_limits().is_ok() && pool.plan().is_ok_and(gives_x);
        ensure!(self.feeder().is_none_or(is_fed), "a MaxPool of the output's shape does not give x");
        Ok(())
    }

    fn check_after(&self) -> Result<()> {
        let (own, ends_in_a_node) = (self.node_output(), self.after.last() != Some(&Neighbour::Output));
        ensure!(ends_in_a_node || self.output_type() != self.node_type(), "a node must follow Output");
        for (nth, neighbour) in self.after.iter().enumerate() {
            let (kind, input) = (neighbour.kind(), self.shape_after(nth, &own));
            ensure!(!matches!(kind, Kind::Pad | Kind::MaxPool), "{kind} cannot come after");
            neighbour.check(&input)?;
            let may_widen = !self.node.indices && self.op().schema().reduce != Reduce::Scatter && !self.is_large();
            let fits = |(axis, extent)| match extent {
                Extent::WidensTo(extent) => may_widen && input[axis] == 1 && extent > 1,
                _ => extent != Extent::Widens,
            };
            ensure!(
                neighbour.other().is_none_or(|other| other.lined_up(input.len()).all(fits)),
                "after the node, a number widens an axis of extent 1, and only where there are no indices"
            );
            ensure!(
                volume(&self.shape_after(nth + 1, &own)) <= self.most_elements(),
                "the output of {kind} is too large"
            );
        }
        Ok(())
    }

    /// As with neighbours, the scales and zero points are always valid.
    fn check_quantisation(&self) -> Result<()> {
        let (op, schema) = (self.op(), self.op().schema());
        let Some(own) = &self.quantisation else {
            ensure!(!schema.integer, "{op} needs its zero points, as in qx=1:0");
            return Ok(());
        };
        ensure!(self.dtype.is_8_bit() && own.x.dtype == self.dtype, "a quantised input is uint8 or int8");
        ensure!(self.opset >= quantisation::VERSIONS[0], "quantisation needs opset 10 or later");
        ensure!(own.w.is_some() == schema.weighted(), "qw goes with weights, and only with them");
        ensure!(own.b == Bias::Product || self.node.bias.is_some(), "qb needs a bias");
        ensure!(self.feeder().is_none(), "a MaxUnpool behind its MaxPool cannot be quantised");
        let has_one_scale = !own.x.per_channel || own.b != Bias::Product || self.node.bias.is_none();
        ensure!(has_one_scale, "with an input scale for each channel, the bias needs its own, as in qb=1");
        let is_small =
            self.tensors().iter().all(|tensor| tensor.elements() <= MOST_STORED && !tensor.shape.contains(&0));
        ensure!(is_small && self.filters() <= MOST_STORED, "a quantised operand has from 1 to 2^24 elements");
        for (name, quantiser) in own.quantisers() {
            quantiser.check(name)?;
            let may_have_several = if schema.integer { name == "w" } else { self.opset >= PER_CHANNEL_OPSET };
            ensure!(!quantiser.per_channel || may_have_several, "{name} of {op} has one scale at opset {}", self.opset);
        }
        let is_whole = |(_, one): (&str, &Quantiser)| match op {
            Op::QLinearConv => !one.zero_points.is_empty() && own.y.is_some() && own.b == Bias::Product,
            Op::ConvInteger => one.scales == [Number::new(1.0)] && own.y.is_none(),
            _ => true,
        };
        ensure!(
            own.quantisers().all(is_whole),
            "QLinearConv takes qx, qw and qy with zero points, and ConvInteger qx and qw with scales of 1"
        );
        Ok(())
    }
}

impl Quantiser {
    fn check(&self, name: &str) -> Result<()> {
        let (scales, zero_points) = (&self.scales, &self.zero_points);
        ensure!(
            if name == "b" { self.dtype == DType::I32 } else { self.dtype.is_8_bit() },
            "{name} cannot be {}",
            self.dtype
        );
        let is_usual = |scale: &Number| (1e-15..=1e15).contains(&scale.get().abs());
        ensure!(!scales.is_empty() && scales.iter().all(is_usual), "a scale of {name} is outside 1e-15 to 1e15");
        let fits = |&zero: &i64| self.dtype.round(zero as f64) == zero as f64 && (name != "b" || zero == 0);
        ensure!(zero_points.iter().all(fits), "a zero point of {name} does not fit it");
        ensure!(self.per_channel || scales.len().max(zero_points.len()) == 1, "several numbers need brackets");
        ensure!(name != "y" || !zero_points.is_empty() || self.dtype == DType::U8, "an int8 output needs a zero point");
        Ok(())
    }
}

impl Neighbour {
    fn check(&self, input: &[i64]) -> Result<()> {
        let (kind, rank) = (self.kind(), input.len() - 2);
        let finite = |numbers: &[Option<Number>]| numbers.iter().flatten().all(|number| number.get().is_finite());
        ensure!(input.iter().all(|&extent| extent > 0), "nothing is left of the input of {kind}");
        let sound = match self {
            Self::Pad { pads, fill: Fill::Constant(value) } => {
                finite(&[*value])
                    && (0..rank).all(|axis| input[2 + axis] + pads[axis].min(0) + pads[rank + axis].min(0) > 0)
            }
            Self::Pad { pads, fill } => {
                let most = |nth: usize| if *fill == Fill::Reflect { input[2 + nth % rank] } else { i64::MAX };
                pads.iter().enumerate().all(|(nth, pad)| (0..most(nth)).contains(pad))
            }
            Self::Binary(_, other) => other.axes.len() <= input.len() && !(other.first && kind == Kind::Div),
            Self::LeakyRelu { alpha } => alpha.get().abs() <= 1.0,
            Self::BatchNormalization { epsilon } => finite(&[Some(*epsilon)]) && epsilon.get() >= 0.0,
            Self::Clip { min, max } => {
                finite(&[*min, *max]) && min.zip(*max).is_none_or(|(min, max)| min.get() <= max.get())
            }
            Self::Unary(_) | Self::Output | Self::MaxPool { .. } => true,
        };
        ensure!(sound, "the numbers of {kind} do not fit its input");
        Ok(())
    }
}

//! Calls that no ONNX model can express: backward passes, PyTorch's own options, and its quantised engines.

use super::dice::Dice;
use super::small::{self, Swarm};
use super::{Generator, Tier, layers};
use crate::backward::{Backward, Gradient};
use crate::edit::{AxisParams, Edit};
use crate::neighbour::Kind;
use crate::random::mix;
use crate::schema::{Form, Reduce};
use crate::{Attr, AutoPad, Case, DType, Data, Dynamic, Hint, Neighbour, Op, PaddingMode, Recipe};

/// Of the cases that a backend takes, one in this many makes way for a call too.
const REPLACED: u64 = 4;
/// How many calls are offered to a backend in place of one case.
const OFFERS: usize = 12;
const LAYER_PERCENT: i64 = 2;
/// The oracle's adjoint takes each term by itself, so a layer may have this many.
const MOST_LAYER_TERMS: i64 = 1 << 21;
/// The share of sliding nodes with a real layer's window. Those have kernels of their own, which an odd axis never reaches.
const ORDINARY_PERCENT: i64 = 35;
const MISSHAPEN_PERCENT: i64 = 2;

impl Generator {
    /// What a backend that `takes` calls runs in place of `case`, which is number `index` of the stream `seed`.
    pub fn call_in_place_of(&self, case: &Case, seed: u64, index: u64) -> Option<Case> {
        let takes = self.takes.filter(|_| matches!(self.tier, Tier::Mixed | Tier::Calls))?;
        if takes(case) && (self.tier == Tier::Calls || !mix(seed, index).is_multiple_of(REPLACED)) {
            return None;
        }
        let calls = Self { tier: Tier::Calls, ..self.clone() };
        let mut offers = calls.attempts(mix(seed, 1), index, 0).take(OFFERS);
        offers.find(|own| Tier::of(own) == Tier::Calls && calls.allows(own) && takes(own))
    }

    pub(super) fn call(&self, dice: &mut Dice, op: Op, swarm: &Swarm) -> Case {
        let layer =
            (super::can_grow(&op) && dice.percent(LAYER_PERCENT)).then(|| layers::case(dice, op, &self.narrowing));
        let layer = layer.filter(|own| own.plan().is_ok_and(|plan| plan.work() <= MOST_LAYER_TERMS));
        let is_small = layer.is_none();
        let plain = layer.unwrap_or_else(|| small::case(dice, op, swarm, &self.narrowing));
        let call = plain.with(|case| {
            present_as_a_call(case);
            if is_small && op.schema().form == Form::Sliding && dice.percent(ORDINARY_PERCENT) {
                shape_as_in_training(dice, case);
            }
            match case.quantisation.is_some() {
                true => self.for_an_engine(dice, case),
                false => self.for_floats(dice, case),
            }
        });
        if call.check_limits().is_ok() { call } else { plain }
    }

    /// As PyTorch quantises: signed weights, and a pool that keeps its scale.
    fn for_an_engine(&self, dice: &mut Dice, case: &mut Case) {
        if case.node.weights.is_some() {
            case.set_type(DType::U8);
            let has_relu = case.is_qdq() && self.neighbours.contains(&Kind::Relu) && dice.percent(25);
            case.after.extend(has_relu.then_some(Neighbour::Unary(Kind::Relu)));
        }
        let Some(own) = &mut case.quantisation else { return };
        match &mut own.w {
            Some(w) if w.dtype == DType::U8 => (w.dtype, w.zero_points) = (DType::I8, vec![0]),
            Some(_) => {}
            None => own.y = Some(own.x.clone()),
        }
        own.fed = false;
        case.node.indices = false;
        case.hints.insert(dice.pick(Hint::ENGINES));
    }

    fn for_floats(&self, dice: &mut Dice, case: &mut Case) {
        if case.op() == Op::AveragePool && dice.percent(30) {
            case.node.set(Attr::DivisorOverride, dice.pick(&[1, 2, 3, 7]));
        }
        if case.op() == Op::Conv && dice.percent(12) {
            pad_to_the_same_size(case);
        }
        if case.op() == Op::Conv && dice.percent(20) {
            let filled = case.with(|case| case.node.set(Attr::PaddingMode, dice.pick(PaddingMode::ALL).name()));
            *case = if filled.plan().is_ok() { filled } else { case.clone() };
        }
        if case.dtype.is_float() && (case.is_onnx() || dice.percent(60)) {
            self.turn_backward(dice, case);
        }
    }

    fn turn_backward(&self, dice: &mut Dice, case: &mut Case) {
        let possible = case.possible_gradients();
        let mut wanted = Vec::from_iter(possible.iter().copied().filter(|_| dice.percent(60)));
        wanted.extend(wanted.is_empty().then(|| dice.pick(&possible)));
        let mut backward = Backward::of(wanted);
        if dice.percent(MISSHAPEN_PERCENT) && !self.narrowing.valid_only {
            let (axis, by) = (dice.range(0..=case.x.len() as i64 - 1) as usize, dice.pick(&[1, 2, -1]));
            backward.set_excess((0..case.x.len()).map(|own| if own == axis { by } else { 0 }).collect());
        }
        let (reduce, has_weights) = (case.op().schema().reduce, backward.gradients.contains(&Gradient::Weights));
        (case.backward, case.node.indices) = (Some(backward), false);
        case.node.attrs.remove(&Attr::StorageOrder);
        // Only a maximum has a gradient to judge on special values.
        if let Data::Recipe(recipe, _) = &mut case.data {
            *recipe = if *recipe > Recipe::Real && reduce != Reduce::Max { Recipe::Ints } else { *recipe };
        }
        case.channels_last |= dice.percent(25);
        let hints = [
            (Hint::WeightsChannelsLast, if has_weights { 15 } else { 0 }),
            (Hint::GradientChannelsLast, 35),
            (Hint::GradientGaps, 12),
            (Hint::GradientFreeStrides, 10),
            (dice.pick(Hint::OF_INDICES), if matches!(reduce, Reduce::Max | Reduce::Scatter) { 45 } else { 0 }),
        ];
        case.hints.extend(hints.into_iter().filter(|&(_, percent)| dice.percent(percent)).map(|(hint, _)| hint));
    }
}

/// A call has no model to declare shapes in.
fn present_as_a_call(case: &mut Case) {
    case.dynamic = Dynamic::None;
    [&mut case.node.weights, &mut case.node.bias].into_iter().flatten().for_each(|operand| operand.fed = false);
    case.drop_redundant_attrs();
}

/// A batch of several, and one of the usual windows on every axis.
fn shape_as_in_training(dice: &mut Dice, case: &mut Case) {
    let (kernel, stride) = dice.pick(&[(1, 1), (1, 2), (3, 1), (3, 2), (2, 2), (5, 1)]);
    let (size, pad) = (dice.pick(&[4, 6, 7, 8, 14]), (kernel - 1) / 2);
    let params = AxisParams { size, kernel, stride, dilation: 1, pad_begin: pad, pad_end: pad };
    (0..case.rank()).for_each(|axis| case.set_axis_params(axis, params));
    case.x[0] = 2;
    small::fit(case);
}

/// PyTorch's `padding="same"` takes no stride, and puts the odd pad at the end.
fn pad_to_the_same_size(case: &mut Case) {
    case.node.attrs.retain(|attr, _| ![Attr::Pads, Attr::Strides].contains(attr));
    case.node.set(Attr::AutoPad, AutoPad::SameUpper);
    small::fit(case);
}

/// Gives each axis of an adaptive pool a size, and an output that divides it, is 1, is as long, or is none of these.
pub(super) fn size_adaptive_axes(dice: &mut Dice, case: &mut Case) {
    if case.op().schema().form != Form::Adaptive {
        return;
    }
    let mut outs = Vec::new();
    for axis in 0..case.rank() {
        let out = dice.weighted(&[(1, 4), (2, 4), (3, 3), (5, 1), (7, 1)]);
        let size = match dice.range(0..=5) {
            0 => out,
            1 => out * dice.range(2..=4),
            2 => dice.pick(small::WIDTHS),
            _ => dice.range(1..=3 * out),
        };
        case.set_axis_params(axis, AxisParams { size, ..AxisParams::PLAIN });
        outs.push(out);
    }
    case.node.set(Attr::OutputSize, outs);
}

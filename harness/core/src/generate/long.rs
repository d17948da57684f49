//! Windows of hundreds or thousands of taps, where counters wrap and narrow sums stall.

use super::dice::Dice;
use crate::edit::{AxisParams, Edit};
use crate::schema::{Form, Reduce};
use crate::{Attr, Case, Data, Recipe};

/// The share of small cases that get a long window.
pub const PERCENT: i64 = 2;

/// Around what 8 bits count, and what the significands of the 16-bit types do.
const KERNELS: [&[i64]; 2] =
    [&[40, 64, 65, 127, 128, 129, 255, 256, 257, 300, 1025, 2049, 2500, 4096], &[16, 17, 40, 48, 64, 65]];

/// `valid` with a few long windows on its last one or two axes, or as it is if that cannot be done.
pub fn lengthen(dice: &mut Dice, valid: Case) -> Case {
    let (schema, mut case) = (valid.op().schema(), valid.clone());
    let (rank, groups) = (case.rank(), case.node.group().min(2));
    let long_axes = dice.range(1..=rank.min(2) as i64) as usize;
    case.x[0] = 1;
    case.set_channels(groups, dice.pick(&[1, 1, 2, 5]), dice.pick(&[1, 2]));
    [Attr::OutputShape, Attr::OutputPadding].iter().for_each(|attr| drop(case.node.attrs.remove(attr)));
    for axis in 0..rank {
        let params = if axis + long_axes < rank { AxisParams::PLAIN } else { long_axis(dice, &case, axis, long_axes) };
        case.set_axis_params(axis, params);
    }
    // Terms of one sign are those that stall.
    if dice.percent(50) {
        case.data = Data::Recipe(Recipe::Positive, dice.range(1..=255) as u32);
    }
    let is_cheap = case.plan().is_ok_and(|plan| plan.outputs() * plan.terms() <= 1 << 18 && !plan.is_empty());
    if schema.reduce != Reduce::Scatter && is_cheap && case.check_limits().is_ok() { case } else { valid }
}

fn long_axis(dice: &mut Dice, case: &Case, axis: usize, long_axes: usize) -> AxisParams {
    let (own, kernel) = (case.axis_params(axis), dice.pick(KERNELS[long_axes - 1]));
    match case.op().schema().form {
        Form::Global | Form::Adaptive => AxisParams { size: kernel, ..AxisParams::PLAIN },
        // The pads crop it to the few outputs that nearly every input reaches.
        Form::Transposed => {
            let pad = if case.node.has_explicit_pads() { kernel - dice.range(1..=2) } else { 0 };
            AxisParams { size: kernel, kernel, pad_begin: pad, pad_end: pad, ..AxisParams::PLAIN }
        }
        Form::Sliding => {
            let stride = if case.node.has_same_pads() { kernel } else { dice.pick(&[own.stride, kernel]) };
            let params = AxisParams { kernel, stride, ..own };
            AxisParams { size: params.span() + dice.range(0..=2) * stride + dice.range(0..=1), ..params }
        }
    }
}

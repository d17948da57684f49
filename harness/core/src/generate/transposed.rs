//! The geometry of ConvTranspose and MaxUnpool, where the kernel slides over the output.

use super::dice::Dice;
use super::small::WIDTHS;
use crate::edit::{AxisParams, Edit};
use crate::{Attr, Case};

/// Sizes the input of an axis whose other numbers are chosen, so that its pads leave an output.
pub fn size(dice: &mut Dice, params: AxisParams, innermost: bool) -> AxisParams {
    let size = if dice.percent(if innermost { 20 } else { 3 }) { dice.pick(&WIDTHS[..12]) } else { dice.range(1..=3) };
    let short = (params.pad_begin + params.pad_end + 1 - params.span()).max(0);
    AxisParams { size: size.max(1 + (short + params.stride - 1) / params.stride), ..params }
}

/// Now and then adds `output_padding`, and an `output_shape` at or around the size that the node has anyway.
pub fn lengthen(dice: &mut Dice, case: &mut Case) {
    let (op, opset) = (case.op(), case.opset);
    let all_params: Vec<AxisParams> = (0..case.rank()).map(|axis| case.axis_params(axis)).collect();
    if op.has_attr(Attr::OutputPadding, opset) && dice.percent(35) {
        let most = |dice: &mut Dice, params: &AxisParams| {
            if dice.percent(10) { params.dilation.max(params.stride) } else { params.stride }
        };
        let extra = all_params.iter().map(|params| (most(dice, params) - 1).min(dice.pick(&[1, 0, 9])));
        case.node.set(Attr::OutputPadding, extra.collect::<Vec<_>>());
    }
    if let Some(plan) = case.plan().ok().filter(|_| dice.percent(20)) {
        let changes: &[i64] = if op.schema().weighted() { &[0, 0, -1, -1, -2, -3, 1] } else { &[0, 0, 0, 1] };
        let sizes = plan.axes.iter().map(|axis| (axis.out + dice.pick(changes)).max(1));
        case.node.set(Attr::OutputShape, sizes.collect::<Vec<_>>());
    }
}

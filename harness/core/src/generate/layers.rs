//! Nodes of the sizes that real networks have, around the sizes at which runtimes change kernels.

use super::dice::Dice;
use super::{Narrowing, present_as_programs_do};
use crate::edit::{AxisParams, Edit};
use crate::schema::Form;
use crate::{Attr, Case, Data, Dynamic, Op, Operand, Recipe};

const CHANNELS: &[i64] = &[16, 16, 24, 32, 32, 48, 64, 64, 96, 128, 160, 256, 384, 512];
const SIZES: &[i64] = &[7, 8, 13, 14, 14, 16, 19, 28, 28, 32, 56, 64, 112];
const BATCHES: &[(i64, i64)] = &[(1, 10), (2, 2), (4, 1), (8, 4), (9, 1), (16, 1), (17, 1), (32, 1)];
/// The logarithm of a layer's terms, with its weight. The largest layers take a hundred times as long as the smallest.
const BUDGETS: &[(u32, i64)] = &[(19, 20), (20, 20), (21, 16), (22, 12), (23, 8), (24, 5), (25, 3), (26, 2), (27, 2)];
/// An element costs as much to make, send and check as this many terms do to compute.
const TERMS_FOR_AN_ELEMENT: i64 = 32;

/// A kernel, a stride, and the pad on each side.
pub type Window = (i64, i64, i64);

const POOLS: &[Window] = &[(2, 2, 0), (3, 2, 1), (3, 2, 0), (3, 1, 1), (5, 1, 2)];
const TRANSPOSED: &[Window] = &[(2, 2, 0), (4, 2, 1), (3, 2, 1), (3, 1, 1)];
const CONVOLUTIONS: &[(Window, i64)] =
    &[((3, 1, 1), 8), ((1, 1, 0), 5), ((3, 2, 1), 2), ((1, 2, 0), 1), ((5, 1, 2), 1), ((7, 1, 3), 1), ((3, 1, 0), 1)];

/// The windows that real layers of `op` have, the commonest first.
pub fn usual_windows(op: Op) -> Vec<Window> {
    match op.schema().form {
        Form::Global | Form::Adaptive => vec![(1, 1, 0)],
        Form::Transposed => TRANSPOSED.into(),
        _ if op.schema().weighted() => CONVOLUTIONS.iter().map(|own| own.0).collect(),
        _ => POOLS.into(),
    }
}

pub fn case(dice: &mut Dice, op: Op, narrowing: &Narrowing) -> Case {
    let rank = dice.weighted(&[(2, 16), (1, 2), (3, 2)]);
    let mut case = Case::plain(op, narrowing.rank(dice, rank));
    case.opset = dice.pick(&[13, 17, 19, 22]);
    narrowing.settle(dice, &mut case, 0);
    let is_stem = case.node.weights.is_some() && dice.percent(12);
    case.x[0] = dice.weighted(BATCHES);
    channels(dice, &mut case, is_stem);
    let size = if is_stem { dice.pick(&[32, 64, 112, 224, 227]) } else { dice.pick(SIZES) };
    let params = window(dice, &case, is_stem);
    for axis in 0..case.rank() {
        let size = if case.rank() == 1 { size * size } else { near(dice, size) };
        case.set_axis_params(axis, AxisParams { size: size.max(params.span()), ..params });
    }
    for attr in [Attr::CeilMode, Attr::CountIncludePad] {
        case.node.attrs.extend((op.has_attr(attr, case.opset) && dice.percent(25)).then(|| (attr, 1.into())));
    }
    fit(&mut case, 1 << dice.weighted(BUDGETS));
    case.dynamic = dice.weighted(&[(Dynamic::None, 7), (Dynamic::Batch, 2), (Dynamic::All, 1)]);
    case.channels_last = dice.percent(30);
    // Only integers can be checked quickly.
    case.data = Data::Recipe(Recipe::Ints, dice.range(1..=255) as u32);
    present_as_programs_do(dice, &mut case);
    case
}

/// `number`, and now and then one more or less.
fn near(dice: &mut Dice, number: i64) -> i64 {
    number + dice.weighted(&[(0, 14), (1, 1), (-1, 1)])
}

fn channels(dice: &mut Dice, case: &mut Case, is_stem: bool) {
    let count = dice.pick(CHANNELS);
    let count = near(dice, count).max(CHANNELS[0]);
    let filters = (count * dice.pick(&[2, 2, 2, 1, 4, 8]) / 2).clamp(CHANNELS[0], 512);
    if case.op().has_bias() && dice.percent(50) {
        case.node.bias = Some(Operand::stored(vec![1]));
    }
    let (groups, channels, filters) = match dice.weighted(&[(0, 7), (1, 2), (2, 1)]) {
        _ if is_stem => (1, dice.pick(&[3, 3, 1, 4]), dice.pick(&[16, 32, 64, 96])),
        1 if case.node.weights.is_some() => (count, 1, 1),
        2 if case.node.weights.is_some() => {
            let groups = dice.pick(&[2, 4, 8]);
            (groups, count / groups, filters / groups)
        }
        _ => (1, count, filters),
    };
    case.set_channels(groups, channels, filters);
}

/// The kernel, the stride, the dilation and the pads of each axis.
fn window(dice: &mut Dice, case: &Case, is_stem: bool) -> AxisParams {
    let (kernel, stride, pad) = match (case.op().schema().form, case.node.weights.is_some()) {
        (Form::Global, _) => (1, 1, 0),
        (Form::Transposed, _) => dice.pick(TRANSPOSED),
        _ if is_stem => dice.pick(&[(7, 2, 3), (3, 2, 1), (3, 1, 1), (4, 4, 0), (11, 4, 2), (16, 16, 0)]),
        (_, true) => dice.weighted(CONVOLUTIONS),
        (_, false) => dice.pick(POOLS),
    };
    let dilation =
        if case.op() == Op::Conv && (kernel, stride) == (3, 1) && dice.percent(12) { dice.pick(&[2, 4]) } else { 1 };
    AxisParams { size: 1, kernel, stride, dilation, pad_begin: pad * dilation, pad_end: pad * dilation }
}

/// Halves its longest axis, or else its channels, until it costs no more than `budget` terms.
fn fit(case: &mut Case, budget: i64) {
    while let Ok(plan) = case.plan() {
        let weights = plan.filters * plan.terms();
        let elements = plan.inputs().max(plan.outputs()).max(weights);
        if plan.work().max(elements * TERMS_FOR_AN_ELEMENT) <= budget && !plan.is_large() {
            return;
        }
        let axis = (0..case.rank()).max_by_key(|&axis| case.x[2 + axis]).unwrap_or(0);
        let (params, groups) = (case.axis_params(axis), case.node.group());
        let (channels, filters) = (plan.channels / groups, plan.filters / groups);
        match () {
            () if params.size / 2 >= params.span().max(7) => {
                case.set_axis_params(axis, AxisParams { size: params.size / 2, ..params })
            }
            () if groups >= 32 => case.set_channels(groups / 2, channels, filters),
            () if plan.filters >= 32 && filters > channels => case.set_channels(groups, channels, filters / 2),
            () if plan.channels >= 32 && channels > 1 => case.set_channels(groups, channels / 2, filters),
            () if plan.is_large() && plan.batch > 1 => case.x[0] /= 2,
            () if plan.is_large() && case.rank() > 1 => case.remove_axis(0),
            () => return,
        }
    }
}

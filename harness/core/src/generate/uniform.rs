//! Plain random generation, which the benchmark measures the aimed generator against.

use super::dice::Dice;
use super::small::{fit, types};
use super::{Generator, Narrowing, invalid, quantised};
use crate::edit::{AxisParams, Edit};
use crate::oracle::Plan;
use crate::oracle::Rule;
use crate::random::{bytes, mix};
use crate::{Attr, AutoPad, Case, DType, Data, Dynamic, Op, Operand, Recipe};

impl Generator {
    /// Case `index` of a stream in which every choice is uniform. It has the same share of invalid nodes.
    pub fn uniform(&self, seed: u64, index: u64) -> Case {
        let attempt = |nth| {
            let random = bytes::<256>(mix(mix(seed, index), nth));
            let dice = &mut Dice::new(&random);
            let op = dice.pick(&self.own_ops());
            let mut case = node(dice, op, &self.narrowing);
            Plan::new(&case).ok()?;
            fit(&mut case);
            quantised::roll(dice, &mut case);
            Some(if dice.percent(invalid::PERCENT) {
                self.break_rule(dice, case, Rule::OF_ONNX)
            } else {
                self.surround(dice, case, super::neighbours::PERCENT)
            })
        };
        (0..super::ATTEMPTS).filter_map(attempt).find(|case| self.allows(case)).unwrap_or_else(|| self.nth(seed, index))
    }
}

fn node(dice: &mut Dice, op: Op, narrowing: &Narrowing) -> Case {
    let mut case = Case::plain(op, dice.range(1..=3) as usize);
    case.opset = dice.pick(op.schema().versions);
    case.dtype =
        if narrowing.allows_qdq(case.opset) { dice.pick(&DType::ALL[..6]) } else { dice.pick(&types(op, case.opset)) };
    let key = case.opset as usize;
    narrowing.settle(dice, &mut case, key);
    case.x[0] = dice.range(1..=3);
    if op.has_bias() && dice.percent(50) {
        case.node.bias = Some(Operand::stored(vec![1]));
    }
    case.set_channels(dice.range(1..=3), dice.range(1..=16), dice.range(1..=16));
    let opset = case.opset;
    let has = |attr| op.has_attr(attr, opset);
    case.node.indices = op.has_indices(opset) && dice.percent(50);
    for flag in [Attr::CeilMode, Attr::CountIncludePad, Attr::StorageOrder].into_iter().filter(|&flag| has(flag)) {
        case.node.set(flag, dice.range(0..=1));
    }
    let auto_pad = dice.pick(&[AutoPad::NotSet, AutoPad::Valid, AutoPad::SameUpper, AutoPad::SameLower]);
    if has(Attr::AutoPad) {
        case.node.set(Attr::AutoPad, auto_pad);
    }
    let most_pad = if auto_pad == AutoPad::NotSet && has(Attr::Pads) { 3 } else { 0 };
    for axis in 0..case.rank() {
        let params = AxisParams {
            size: dice.range(1..=16),
            kernel: dice.range(1..=5),
            stride: dice.range(1..=if has(Attr::Strides) { 4 } else { 1 }),
            dilation: dice.range(1..=if has(Attr::Dilations) { 3 } else { 1 }),
            pad_begin: dice.range(0..=most_pad),
            pad_end: dice.range(0..=most_pad),
        };
        case.set_axis_params(axis, params);
    }
    (case.dynamic, case.channels_last) = (dice.pick(&Dynamic::USUAL), dice.percent(50));
    case.data = Data::Recipe(dice.pick(Recipe::ALL), dice.range(0..=255) as u32);
    case
}

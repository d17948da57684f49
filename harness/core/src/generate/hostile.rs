//! What a runtime meets in a model that nobody has checked: no declared rank, and attributes at the ends of their type.

use super::dice::Dice;
use crate::case::Value;
use crate::edit::Edit;
use crate::{Attr, Case, Dynamic};

/// The share of small cases that get an extreme attribute.
pub const PERCENT: i64 = 1;

/// Where 32 and 64 bits wrap, and where a double or a sum of two does.
const EXTREMES: [i64; 14] = [
    (1 << 31) - 1,
    1 << 31,
    (1 << 31) + 1,
    (1 << 32) - 1,
    1 << 32,
    (1 << 32) + 1,
    1 << 62,
    i64::MAX - 1,
    i64::MAX,
    i64::MAX,
    -(1 << 31),
    -(1 << 32),
    i64::MIN + 1,
    i64::MIN,
];

/// Runtimes check most things in shape inference, and skip that where a rank is not declared.
pub fn hide_rank(dice: &mut Dice, case: Case) -> Case {
    if dice.percent(35) { Case { dynamic: Dynamic::Rank, ..case } } else { case }
}

/// `valid` with one extreme number. It may then be invalid, but it is never large.
pub fn extreme(dice: &mut Dice, valid: Case) -> Case {
    use Attr::*;
    let attrs = [Strides, Strides, Dilations, Pads, Pads, KernelShape, Group, OutputPadding, OutputShape];
    let attrs: Vec<Attr> = attrs.into_iter().filter(|&attr| valid.op().has_attr(attr, valid.opset)).collect();
    if attrs.is_empty() {
        return valid;
    }
    let mut attempts = (0..4).map(|_| {
        let attr = dice.pick(&attrs);
        valid.with(|case| set_extreme(dice, case, attr))
    });
    let found = attempts.find(|case| case.check_limits().is_ok() && !case.is_large());
    found.map_or(valid, |case| hide_rank(dice, case))
}

fn set_extreme(dice: &mut Dice, case: &mut Case, attr: Attr) {
    let (rank, number) = (case.rank(), dice.pick(&EXTREMES));
    let usual = match attr {
        Attr::Group => return case.node.set(attr, number),
        Attr::Pads => vec![0; 2 * rank],
        Attr::OutputPadding => vec![0; rank],
        _ => vec![1; rank],
    };
    let Value::Ints(numbers) = case.node.attrs.entry(attr).or_insert(usual.into()) else { return };
    let axis = dice.range(0..=rank as i64 - 1) as usize;
    let places: &[usize] = if attr == Attr::Pads { dice.pick(&[&[0][..], &[1], &[0, 1]]) } else { &[0] };
    places.iter().for_each(|end| numbers[end * rank + axis] = number);
}

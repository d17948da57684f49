//! Puts the nodes that optimisers fuse around a valid node.

use super::dice::Dice;
use crate::edit::Edit;
use convict_core::neighbour::{Broadcast, Fill, Kind, Number};
use convict_core::schema::Reduce;
use convict_core::{Attr, Case, Data, Neighbour, Recipe};

/// The share of cases that get neighbours, where their opset and type allow it. That makes a fifth of all cases.
pub const PERCENT: i64 = 30;

/// `case` with some neighbours of these `kinds`, or as it is if they do not fit.
pub fn surround(dice: &mut Dice, case: Case, kinds: &[Kind]) -> Case {
    let mut chain = case.clone();
    let side = |dice: &mut Dice, choices: &[(Kind, i64)], counts: &[i64]| {
        let kinds = (0..dice.pick(counts)).map(|_| dice.weighted(choices)).filter(|kind| kinds.contains(kind));
        let kinds: Vec<Kind> = kinds.collect();
        kinds.into_iter().map(|kind| neighbour(dice, kind, &case)).collect::<Vec<_>>()
    };
    chain.before = match case.op().schema().reduce {
        Reduce::Scatter => side(dice, &[(Kind::MaxPool, 1)], &[1]),
        _ => side(dice, &[(Kind::Pad, 4), (Kind::Mul, 1), (Kind::Add, 1)], &[0, 0, 1, 1, 1, 2]),
    };
    let after = [(Kind::BatchNormalization, 3), (Kind::Add, 3), (Kind::Mul, 3), (Kind::Relu, 2), (Kind::Clip, 2)];
    chain.after = side(dice, &after, if chain.before.is_empty() { &[1, 1, 2, 3] } else { &[0, 0, 0, 1, 2] });
    if let [Neighbour::MaxPool { dilations }] = &chain.before[..] {
        // The size that the pool started from, which may have had a remainder that no window covered.
        let size = |(axis, dilation): (usize, &i64)| {
            let params = case.axis_params(axis);
            let reach = (params.size - 1) * params.stride + (params.kernel - 1) * dilation + 1;
            reach - params.pad_begin - params.pad_end + dice.range(0..=params.stride - 1)
        };
        let sizes: Vec<i64> = dilations.iter().enumerate().map(size).collect();
        chain.node.set(Attr::OutputShape, sizes);
    }
    // Special values are the node's own business, and leave little of a chain to judge.
    if matches!(chain.data, Data::Recipe(recipe, _) if recipe > Recipe::Real) {
        chain.data = Data::Recipe(Recipe::Ints, dice.range(1..=255) as u32);
    }
    if chain.has_neighbours() && chain.check_limits().is_ok() { chain } else { case }
}

fn neighbour(dice: &mut Dice, kind: Kind, case: &Case) -> Neighbour {
    let rank = case.rank();
    let number = |dice: &mut Dice, choices: &[Option<f32>]| dice.pick(choices).map(Number::new);
    match kind {
        Kind::Pad => {
            let value = number(dice, &[None, None, Some(0.0), Some(0.0), Some(1.0), Some(-3.0)]);
            let fill = dice.weighted(&[(Fill::Constant(value), 8), (Fill::Edge, 1), (Fill::Reflect, 1)]);
            let crop = -i64::from(fill == Fill::Constant(value) && dice.percent(10));
            let mut pads = vec![0; 2 * rank];
            for axis in 0..rank {
                let room = (case.x[2 + axis] - 1) / if fill == Fill::Reflect { 2 } else { 1 };
                pads[axis] = dice.pick(&[1, 0, 1, 2, crop]).min(room);
                pads[rank + axis] = dice.pick(&[pads[axis], pads[axis], 0, 1, crop]).min(room - pads[axis].max(0));
            }
            Neighbour::Pad { pads, fill }
        }
        Kind::Mul => Neighbour::Mul(broadcast(dice, rank)),
        Kind::Add => Neighbour::Add(broadcast(dice, rank)),
        Kind::BatchNormalization => Neighbour::BatchNormalization { epsilon: Number::new(dice.pick(&[1e-5, 0.5])) },
        Kind::Relu => Neighbour::Relu,
        Kind::Clip => Neighbour::Clip {
            min: number(dice, &[Some(0.0), Some(0.0), Some(-20.0), Some(2.0), None]),
            max: number(dice, &[Some(6.0), Some(6.0), Some(50.0), None]),
        },
        Kind::MaxPool => Neighbour::MaxPool { dilations: (0..rank).map(|_| dice.pick(&[1, 1, 2])).collect() },
    }
}

/// The shapes that can be folded into weights, and those that only look as if they could.
fn broadcast(dice: &mut Dice, rank: usize) -> Broadcast {
    let only = |len: usize, full: usize| (0..len).map(|axis| axis == full).collect();
    Broadcast(match dice.range(0..=7) {
        0 => vec![],
        1 => vec![false; dice.range(1..=rank as i64 + 2) as usize],
        2 | 3 => only(rank + 1, 0),
        4 => only(rank + 2, 1),
        5 => only(dice.range(1..=rank as i64 + 2) as usize, 0),
        _ => (0..dice.range(1..=rank as i64 + 2)).map(|_| dice.percent(50)).collect(),
    })
}

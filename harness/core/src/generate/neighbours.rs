//! Puts the nodes that optimisers fuse around a node.

use super::dice::Dice;
use crate::edit::Edit;
use crate::neighbour::{Extent, Fill, Kind, Number, Other};
use crate::schema::Reduce;
use crate::{Attr, Case, Data, Dynamic, Neighbour, Recipe};

/// The share of cases that get neighbours, where their opset and type allow it. A crowded block has twice that.
pub const PERCENT: i64 = 30;

const ACTIVATIONS: &[(Kind, i64)] = &[(Kind::Relu, 5), (Kind::Clip, 4), (Kind::LeakyRelu, 1)];

#[rustfmt::skip]
const BEFORE: &[(Kind, i64)] = &[
    (Kind::Pad, 20), (Kind::Relu, 12), (Kind::Mul, 6), (Kind::Add, 5), (Kind::Clip, 2), (Kind::BatchNormalization, 2),
    (Kind::LeakyRelu, 1), (Kind::Sub, 1), (Kind::Div, 1), (Kind::Abs, 1), (Kind::Neg, 1),
];

#[rustfmt::skip]
const AFTER: &[(Kind, i64)] = &[
    (Kind::BatchNormalization, 9), (Kind::Add, 9), (Kind::Mul, 9), (Kind::Relu, 6), (Kind::Clip, 6),
    (Kind::LeakyRelu, 2), (Kind::Sub, 2), (Kind::Div, 2), (Kind::Abs, 1), (Kind::Neg, 1),
];

/// `case` with some neighbours of these `kinds`, or as it is if they do not fit.
pub fn surround(dice: &mut Dice, case: Case, kinds: &[Kind]) -> Case {
    let mut chain = case.clone();
    if case.x.len() < 3 {
        return case;
    }
    let side = |dice: &mut Dice, choices: &[(Kind, i64)], counts: &[i64]| {
        let kinds = (0..dice.pick(counts)).map(|_| dice.weighted(choices)).filter(|kind| kinds.contains(kind));
        let kinds: Vec<Kind> = kinds.collect();
        kinds.into_iter().map(|kind| neighbour(dice, kind, &case)).collect::<Vec<_>>()
    };
    (chain.before, chain.after) = match case.op().schema().reduce {
        _ if case.quantisation.is_some() && dice.percent(10) => (side(dice, ACTIVATIONS, &[1]), vec![]),
        _ if case.quantisation.is_some() => (vec![], side(dice, ACTIVATIONS, &[1])),
        Reduce::Scatter => (side(dice, &[(Kind::MaxPool, 1)], &[1]), side(dice, AFTER, &[0, 0, 0, 1, 2])),
        _ if kinds.contains(&Kind::Add) && dice.percent(15) => {
            (vec![], [vec![residual(dice, &case)], side(dice, ACTIVATIONS, &[0, 0, 1])].concat())
        }
        _ => {
            let before = side(dice, BEFORE, &[0, 0, 1, 1, 1, 1, 2]);
            let after = side(dice, AFTER, if before.is_empty() { &[1, 1, 2, 3] } else { &[0, 0, 0, 1, 2] });
            (before, after)
        }
    };
    if let ([Neighbour::MaxPool { dilations }], Ok(_)) = (&chain.before[..], case.plan()) {
        // The size that the pool started from, which may have had a remainder that no window covered.
        let size = |(axis, dilation): (usize, &i64)| {
            let params = case.axis_params(axis);
            let reach = (params.size - 1) * params.stride + (params.kernel - 1) * dilation + 1;
            reach - params.pad_begin - params.pad_end + dice.range(0..=params.stride - 1)
        };
        let sizes: Vec<i64> = dilations.iter().enumerate().map(size).collect();
        chain.node.set(Attr::OutputShape, sizes);
    }
    // Special values leave little of a chain to judge.
    if matches!(chain.data, Data::Recipe(recipe, _) if recipe > Recipe::Real) && !dice.percent(25) {
        chain.data = Data::Recipe(Recipe::Ints, dice.range(1..=255) as u32);
    }
    if !chain.has_neighbours() || chain.check_limits().is_err() {
        return case;
    }
    type Branch = fn(&mut Dice, &mut Case);
    let branches: [(Branch, i64); 3] = [
        (widen, 25),
        (|_, chain| chain.feeds_constants = true, 8),
        (expose, if kinds.contains(&Kind::Output) { 12 } else { 0 }),
    ];
    for (branch, percent) in branches {
        let branched = dice.percent(percent).then(|| chain.with(|chain| branch(dice, chain)));
        chain = branched.filter(|branched| branched.check_limits().is_ok()).unwrap_or(chain);
    }
    chain
}

/// Makes some tensor between two nodes a graph output too.
fn expose(dice: &mut Dice, chain: &mut Case) {
    match dice.range(0..=chain.neighbours().count() as i64 - 1) as usize {
        nth if nth < chain.before.len() => chain.before.insert(nth + 1, Neighbour::Output),
        nth => chain.after.insert(nth - chain.before.len(), Neighbour::Output),
    }
}

/// Lets the first binary node widen the flowing tensor along one axis.
fn widen(dice: &mut Dice, chain: &mut Case) {
    let (output, before) = (chain.node_output(), chain.before.len());
    let mut all = chain.before.iter_mut().chain(&mut chain.after).enumerate();
    let Some((nth, Neighbour::Binary(_, other))) = all.find(|(_, neighbour)| neighbour.other().is_some()) else {
        return;
    };
    let can_widen = |axis: &usize| if nth < before { chain.x[*axis] > 1 } else { output[*axis] == 1 };
    let axes: Vec<usize> = (0..output.len()).chain([1]).filter(can_widen).collect();
    if !axes.is_empty() {
        other.axes.splice(..0, vec![Extent::One; output.len() - other.axes.len()]);
        other.axes[dice.pick(&axes)] = if nth < before { Extent::Widens } else { Extent::WidensTo(dice.range(2..=3)) };
    }
}

/// An Add of a second graph input, which has the output's shape or is broadcast along some axes.
fn residual(dice: &mut Dice, case: &Case) -> Neighbour {
    let percent = dice.pick(&[0, 30, 30]);
    let axes = case.x.iter().map(|_| if dice.percent(percent) { Extent::One } else { Extent::Full }).collect();
    let input = Some(dice.pick(&[Dynamic::None, Dynamic::Batch, Dynamic::All]));
    Neighbour::Binary(Kind::Add, Other { axes, input, first: dice.percent(30) })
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
        Kind::Mul | Kind::Add | Kind::Sub | Kind::Div => {
            let (input, first) =
                (dice.percent(12).then(|| dice.pick(&Dynamic::USUAL)), kind != Kind::Div && dice.percent(15));
            Neighbour::Binary(kind, Other { axes: broadcast(dice, rank), input, first })
        }
        Kind::BatchNormalization => Neighbour::BatchNormalization { epsilon: Number::new(dice.pick(&[1e-5, 0.5])) },
        Kind::Relu | Kind::Abs | Kind::Neg => Neighbour::Unary(kind),
        Kind::LeakyRelu => Neighbour::LeakyRelu { alpha: Number::new(dice.pick(&[0.5, 0.125])) },
        Kind::Output => Neighbour::Output,
        Kind::Clip => Neighbour::Clip {
            min: number(dice, &[Some(0.0), Some(0.0), Some(-20.0), Some(2.0), None]),
            max: number(dice, &[Some(6.0), Some(6.0), Some(50.0), None]),
        },
        Kind::MaxPool => Neighbour::MaxPool { dilations: (0..rank).map(|_| dice.pick(&[1, 1, 2])).collect() },
    }
}

/// The shapes that can be folded into weights, and those that only look as if they could.
fn broadcast(dice: &mut Dice, rank: usize) -> Vec<Extent> {
    let only = |len: usize, full: usize| (0..len).map(|axis| axis == full).collect();
    let spanned: Vec<bool> = match dice.range(0..=7) {
        0 => vec![],
        1 => vec![false; dice.range(1..=rank as i64 + 2) as usize],
        2 | 3 => only(rank + 1, 0),
        4 => only(rank + 2, 1),
        5 => only(dice.range(1..=rank as i64 + 2) as usize, 0),
        _ => (0..dice.range(1..=rank as i64 + 2)).map(|_| dice.percent(50)).collect(),
    };
    spanned.into_iter().map(|full| if full { Extent::Full } else { Extent::One }).collect()
}

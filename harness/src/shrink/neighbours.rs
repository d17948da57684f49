//! Drops the neighbours that a failure does not need, and simplifies the others.

use crate::edit::Edit;
use convict_core::neighbour::{Extent, Fill, Kind, Number, Other};
use convict_core::schema::Form;
use convict_core::{Case, Dynamic, Neighbour};

pub fn candidates(case: &Case) -> Vec<Case> {
    let base = if case.has_neighbours() { case.with(Case::forget_literal) } else { return vec![] };
    let mut candidates = vec![base.with(|case| (case.before, case.after) = (vec![], vec![]))];
    // An optimiser does the same, and the bug may be in the node that it gets.
    if base.op().schema().form == Form::Sliding {
        candidates.push(base.with(Case::fold_pad));
    }
    let sides: [fn(&mut Case) -> &mut Vec<Neighbour>; 2] = [|case| &mut case.before, |case| &mut case.after];
    for side in sides {
        for (nth, neighbour) in side(&mut base.clone()).iter().enumerate() {
            candidates.push(base.with(|case| drop(side(case).remove(nth))));
            candidates
                .extend(simpler(neighbour).into_iter().map(|simpler| base.with(|case| side(case)[nth] = simpler)));
        }
    }
    candidates
}

fn simpler(neighbour: &Neighbour) -> Vec<Neighbour> {
    let nearer = |numbers: &[i64], plain: i64| -> Vec<Vec<i64>> {
        let set = |nth: usize, value: i64| [&numbers[..nth], &[value], &numbers[nth + 1..]].concat();
        (0..numbers.len())
            .flat_map(|nth| [set(nth, plain), set(nth, plain + (numbers[nth] - plain).signum())])
            .collect()
    };
    match neighbour {
        Neighbour::Pad { pads, fill } => {
            let fills = [Fill::Constant(None), Fill::Edge].map(|fill| Neighbour::Pad { pads: pads.clone(), fill });
            fills
                .into_iter()
                .chain(nearer(pads, 0).into_iter().map(|pads| Neighbour::Pad { pads, fill: *fill }))
                .collect()
        }
        // Many rewrites take any elementwise neighbour, and Add stands for them all.
        Neighbour::Binary(kind, other) => {
            let adds = [Other::default(), other.clone()].map(|other| Neighbour::Binary(Kind::Add, other));
            let mul = (*kind == Kind::Div).then(|| Neighbour::Binary(Kind::Mul, other.clone()));
            adds.into_iter()
                .chain(mul)
                .chain(plainer(other).into_iter().map(|other| Neighbour::Binary(*kind, other)))
                .collect()
        }
        Neighbour::BatchNormalization { .. } => {
            vec![Neighbour::RELU, Neighbour::BatchNormalization { epsilon: Number::new(1e-5) }]
        }
        &Neighbour::Clip { min, max } => {
            vec![Neighbour::RELU, Neighbour::Clip { min: None, max }, Neighbour::Clip { min, max: None }]
        }
        Neighbour::MaxPool { dilations } => {
            nearer(dilations, 1).into_iter().map(|dilations| Neighbour::MaxPool { dilations }).collect()
        }
        Neighbour::Unary(_) | Neighbour::LeakyRelu { .. } => vec![Neighbour::RELU],
        Neighbour::Output => vec![],
    }
}

fn plainer(other: &Other) -> Vec<Other> {
    let with = |nth: usize, extent| [&other.axes[..nth], &[extent], &other.axes[nth + 1..]].concat();
    let each = (0..other.axes.len())
        .flat_map(|nth| [with(nth, Extent::One), with(nth, Extent::Full), with(nth, Extent::WidensTo(2))]);
    let shapes = [vec![], other.axes.iter().skip(1).copied().collect()].into_iter().chain(each);
    let inputs = [None, Some(Dynamic::None), Some(Dynamic::Batch)].map(|input| Other { input, ..other.clone() });
    let shapes = shapes.map(|axes| Other { axes, ..other.clone() });
    inputs.into_iter().chain([Other { first: false, ..other.clone() }]).chain(shapes).collect()
}

/// Orders the forms of a neighbour from simple to complicated.
pub fn weight(neighbour: &Neighbour) -> i64 {
    let count = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count() as i64;
    64 + match neighbour {
        Neighbour::Pad { pads, fill } => {
            pads.iter().map(|pad| pad.abs()).sum::<i64>()
                + count(&[*fill != Fill::Constant(None), *fill == Fill::Reflect])
        }
        Neighbour::Binary(kind, Other { axes, input, first }) => {
            let extent = |extent: &Extent| match *extent {
                Extent::One => 1,
                Extent::Full => 2,
                Extent::Widens => 3,
                Extent::WidensTo(extent) => 1 + extent,
            };
            let declared = [Dynamic::None, Dynamic::Batch, Dynamic::All].map(|least| *input >= Some(least));
            axes.iter().map(extent).sum::<i64>()
                + count(&declared)
                + count(&[*first, *kind != Kind::Add, *kind == Kind::Div])
        }
        Neighbour::BatchNormalization { epsilon } => 1 + i64::from(*epsilon != Number::new(1e-5)),
        Neighbour::Clip { min, max } => 1 + count(&[min.is_some(), max.is_some()]),
        Neighbour::MaxPool { dilations } => dilations.iter().sum(),
        Neighbour::Unary(Kind::Relu) | Neighbour::Output => 0,
        Neighbour::Unary(_) | Neighbour::LeakyRelu { .. } => 1,
    }
}

//! Drops the neighbours that a failure does not need, and simplifies the others.

use crate::edit::Edit;
use convict_core::neighbour::{Broadcast, Fill, Number};
use convict_core::schema::Form;
use convict_core::{Case, Data, Neighbour, Recipe};

pub fn candidates(case: &Case) -> Vec<Case> {
    // Literal data has a list for each constant, so it cannot outlive a neighbour.
    let base = case.with(|case| {
        if matches!(case.data, Data::Literal(_)) && case.has_neighbours() {
            case.data = Data::Recipe(Recipe::Ints, 1);
        }
    });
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
    let smaller = |Broadcast(axes): &Broadcast| {
        let without = |nth: usize| axes.iter().enumerate().map(|(other, &full)| full && other != nth).collect();
        let shorter = [vec![], axes.iter().skip(1).copied().collect()];
        shorter.into_iter().chain((0..axes.len()).map(without)).map(Broadcast).collect::<Vec<_>>()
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
        Neighbour::Mul(broadcast) => [Broadcast(vec![]), broadcast.clone()]
            .map(Neighbour::Add)
            .into_iter()
            .chain(smaller(broadcast).into_iter().map(Neighbour::Mul))
            .collect(),
        Neighbour::Add(broadcast) => smaller(broadcast).into_iter().map(Neighbour::Add).collect(),
        Neighbour::BatchNormalization { .. } => vec![Neighbour::BatchNormalization { epsilon: Number::new(1e-5) }],
        &Neighbour::Clip { min, max } => vec![Neighbour::Clip { min: None, max }, Neighbour::Clip { min, max: None }],
        Neighbour::MaxPool { dilations } => {
            nearer(dilations, 1).into_iter().map(|dilations| Neighbour::MaxPool { dilations }).collect()
        }
        Neighbour::Relu => vec![],
    }
}

/// Orders the forms of a neighbour from simple to complicated.
pub fn weight(neighbour: &Neighbour) -> i64 {
    let count = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count() as i64;
    64 + match neighbour {
        Neighbour::Pad { pads, fill } => {
            pads.iter().map(|pad| pad.abs()).sum::<i64>()
                + count(&[*fill != Fill::Constant(None), *fill == Fill::Reflect])
        }
        Neighbour::Add(Broadcast(axes)) => axes.len() as i64 + count(axes),
        Neighbour::Mul(Broadcast(axes)) => 1 + axes.len() as i64 + count(axes),
        Neighbour::BatchNormalization { epsilon } => (*epsilon != Number::new(1e-5)).into(),
        Neighbour::Clip { min, max } => count(&[min.is_some(), max.is_some()]),
        Neighbour::MaxPool { dilations } => dilations.iter().sum(),
        Neighbour::Relu => 0,
    }
}

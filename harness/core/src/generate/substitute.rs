//! Changes one number of a case so that a value which the code under test computes from it may become another.

use crate::edit::{AxisParams, Edit};
use crate::oracle::Plan;
use crate::{Case, Data};

/// A number beyond this, or a case of more terms, is the large tier's business.
const LARGEST: i64 = 4096;
const MOST_TERMS: i64 = 1 << 18;

#[derive(Clone, Copy)]
enum Number {
    Batch,
    /// The groups, and the channels and the filters of each.
    Channels(usize),
    Axis(usize, fn(&mut AxisParams) -> &mut i64),
    Output(usize),
}

const FIELDS: [fn(&mut AxisParams) -> &mut i64; 6] = [
    |axis| &mut axis.size,
    |axis| &mut axis.kernel,
    |axis| &mut axis.stride,
    |axis| &mut axis.dilation,
    |axis| &mut axis.pad_begin,
    |axis| &mut axis.pad_end,
];

fn channels(case: &Case) -> [i64; 3] {
    let groups = case.node.group();
    [groups, case.x[1] / groups, case.filters() / groups]
}

impl Number {
    fn all(case: &Case) -> impl Iterator<Item = Self> + use<> {
        let of_axis = |axis| FIELDS.into_iter().map(move |field| Self::Axis(axis, field)).chain([Self::Output(axis)]);
        [Self::Batch].into_iter().chain((0..3).map(Self::Channels)).chain((0..case.rank()).flat_map(of_axis))
    }

    fn get(self, case: &Case, plan: &Plan) -> i64 {
        match self {
            Self::Batch => case.x[0],
            Self::Channels(nth) => channels(case)[nth],
            Self::Axis(axis, field) => *field(&mut case.axis_params(axis)),
            Self::Output(axis) => plan.axes[axis].out,
        }
    }

    fn add(self, case: &mut Case, plan: &Plan, step: i64) {
        let mut counts = channels(case);
        let mut change = |axis: usize, field: fn(&mut AxisParams) -> &mut i64, step: i64| {
            let mut params = case.axis_params(axis);
            *field(&mut params) += step;
            case.set_axis_params(axis, params);
        };
        match self {
            Self::Axis(axis, field) => change(axis, field, step),
            Self::Output(axis) => change(axis, FIELDS[0], step * plan.axes[axis].stride.min(LARGEST)),
            Self::Batch => case.x[0] += step,
            Self::Channels(nth) => {
                counts[nth] = (counts[nth] + step).max(1);
                case.set_channels(counts[0], counts[1], counts[2]);
            }
        }
    }
}

/// The valid cases that have `to` for one number that is `from` in `case`. If it has none, `from` may be a sum or a
/// remainder, and each number is moved by the difference.
pub fn substitutions(case: &Case, from: i64, to: i64) -> Vec<Case> {
    let is_small = |plan: &Plan| !plan.is_empty() && !plan.is_large() && plan.outputs() * plan.terms() <= MOST_TERMS;
    let is_usable = [from, to].iter().all(|own| (0..=LARGEST).contains(own))
        && !matches!(case.data, Data::Literal(_))
        && case.network.is_none();
    let Some(plan) = case.plan().ok().filter(|plan| is_usable && is_small(plan)) else { return vec![] };
    let (equal, others): (Vec<_>, Vec<_>) = Number::all(case).partition(|number| number.get(case, &plan) == from);
    let numbers = if equal.is_empty() { others } else { equal };
    let cases = numbers.into_iter().map(|number| case.with(|case| number.add(case, &plan, to - from)));
    cases
        .filter(|new| new != case && new.check_limits().is_ok() && new.plan().is_ok_and(|plan| is_small(&plan)))
        .collect()
}

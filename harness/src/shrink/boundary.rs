//! Shrinks the huge numbers of a large case to the point where it starts to fail.

use super::Shrinker;
use super::candidates::HUGE;
use crate::edit::{AxisParams, Edit};
use crate::features::{Features, Quantity, Threshold, Unit, of_size};
use anyhow::Result;
use convict_core::Case;
use convict_core::oracle::Plan;
use serde::{Deserialize, Serialize};

/// A huge number of a case, and how to build the case with another value for it.
struct Knob<'a> {
    value: i64,
    set: Box<dyn Fn(i64) -> Case + 'a>,
}

/// The number that makes an axis long, and the axis with another value for it and its windows in step.
fn driver(params: AxisParams, windows: i64) -> (i64, impl Fn(i64) -> AxisParams) {
    let (by_dilation, by_stride) = (params.dilation >= HUGE && params.kernel > 1, params.stride >= HUGE && windows > 1);
    let value = if by_dilation {
        params.dilation
    } else if by_stride {
        params.stride
    } else {
        params.size
    };
    let set = move |new: i64| match () {
        () if by_dilation => {
            AxisParams { dilation: new, size: params.size - (params.kernel - 1) * (value - new), ..params }
        }
        () if by_stride => AxisParams { stride: new, size: params.size - (windows - 1) * (value - new), ..params },
        () => AxisParams { size: new, stride: params.stride.min(new), ..params },
    };
    (value, set)
}

/// Makes every huge number of a large case small.
pub fn miniature(case: &mut Case, plan: &Plan) {
    case.x[0] = case.x[0].min(3);
    for (nth, axis) in plan.axes.iter().enumerate() {
        let params = case.axis_params(nth);
        let (value, set) = driver(params, axis.out);
        let small = if value == params.size { params.span() + 3 } else { params.kernel + 1 };
        case.set_axis_params(nth, set(value.min(small)));
    }
}

/// All the long axes together, which keeps a square square, and then each number alone.
fn knobs<'a>(case: &'a Case, plan: &'a Plan) -> Vec<Knob<'a>> {
    let driver = |axis: usize| driver(case.axis_params(axis), plan.axes[axis].out);
    let long: Vec<usize> = (0..case.rank()).filter(|&axis| driver(axis).0 >= HUGE).collect();
    let of_axes = |axes: Vec<usize>| Knob {
        value: driver(axes[0]).0,
        set: Box::new(move |value| {
            case.with(|new| axes.iter().for_each(|&a| new.set_axis_params(a, driver(a).1(value))))
        }),
    };
    let alike = long.len() > 1 && long.iter().all(|&axis| driver(axis).0 == driver(long[0]).0);
    let mut knobs: Vec<Knob> =
        if alike { vec![of_axes(long)] } else { long.iter().map(|&a| of_axes(vec![a])).collect() };
    if case.x[0] >= HUGE {
        knobs.push(Knob { value: case.x[0], set: Box::new(|batch| case.with(|case| case.x[0] = batch)) });
    }
    knobs
}

fn thresholds(case: &Case) -> Option<Features> {
    Plan::new(case).ok().map(|plan| of_size(case, &plan))
}

/// Whether `candidate` falls a little short of the 2³¹ elements that `case` passes. A kernel that pads its rows overflows
/// there already, so a shrink stays above, where the quantity can be named.
pub fn is_just_under(case: &Case, candidate: &Case) -> bool {
    let (Ok(plan), Ok(other)) = (Plan::new(case), Plan::new(candidate)) else { return false };
    let all = || Threshold::all().filter(|own| own.bits == 31 && own.unit == Unit::Elements);
    // At half of it, two-byte elements pass a threshold of their own.
    let is_near =
        |own: Threshold| own.is_passed_by(case, &plan) && own.measure(candidate, &other) > (1 << 31) / 20 * 11;
    all().any(is_near) && !all().any(|own| own.is_passed_by(candidate, &other))
}

impl Shrinker<'_> {
    pub(super) fn find_boundaries(&mut self) -> Result<()> {
        let start = self.case.clone();
        let Ok(plan) = Plan::new(&start) else { return Ok(()) };
        for knob in knobs(&start, &plan) {
            self.turn_down(&knob)?;
            if self.case != start {
                break;
            }
        }
        Ok(())
    }

    /// Bisects. The values at which some size crosses a boundary cost no run to find, and are tried first.
    fn turn_down(&mut self, knob: &Knob) -> Result<()> {
        let (mut passes, mut fails) = (0, knob.value);
        let mut guesses = vec![fails - 1];
        let mut above = fails;
        while above > 1 && thresholds(&(knob.set)(above)).is_some_and(|passed| !passed.is_empty()) {
            let passed = thresholds(&(knob.set)(above));
            above = convict_core::least(0, above, |value| thresholds(&(knob.set)(value)) == passed) - 1;
            guesses.extend([above, above + 1, above + 2]);
        }
        // A case that is already at its boundary costs one run.
        let mut next = Some(fails - 1);
        while fails - passes > 1 {
            guesses.retain(|guess| (passes + 1..fails).contains(guess));
            guesses.sort_unstable();
            let value =
                next.take().or(guesses.get(guesses.len() / 2).copied()).unwrap_or(passes + (fails - passes) / 2);
            if self.attempt((knob.set)(value))? { fails = value } else { passes = value }
        }
        Ok(())
    }
}

/// The size at which a large case starts to fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boundary {
    pub quantity: Quantity,
    pub unit: Unit,
    pub right_at: i64,
    pub wrong_at: i64,
    /// The power of two that it lies at, if there is one.
    pub bits: Option<u32>,
}

impl Boundary {
    /// `None` unless `failing` is large and some size of `passing` is a little smaller.
    pub fn between(passing: &Case, failing: &Case) -> Option<Self> {
        let (below, above) = (Plan::new(passing).ok()?, Plan::new(failing).ok().filter(Plan::is_large)?);
        let across = |threshold: Threshold| {
            let (right_at, wrong_at) = (threshold.measure(passing, &below), threshold.measure(failing, &above));
            // A kernel overflows in an offset, which trails the size by a row or so.
            let near = |size: i64| (size - (1 << threshold.bits)).abs() <= (1 << threshold.bits) / 32;
            let bits = (near(right_at) && near(wrong_at)).then_some(threshold.bits);
            (wrong_at / 2..wrong_at).contains(&right_at).then_some(Self {
                quantity: threshold.quantity,
                unit: threshold.unit,
                right_at,
                wrong_at,
                bits,
            })
        };
        // The range of the indices is the size of the input, which is the plainer name for it.
        let all =
            Threshold::all().filter(|t| t.quantity != Quantity::Indices || t.unit == Unit::Bytes).filter_map(across);
        // Where another size passes 2^24 by chance, an overflow is the likelier cause.
        all.min_by_key(|own| (own.bits.is_none(), own.bits == Some(24), own.quantity == Quantity::Indices))
    }

    pub fn threshold(&self) -> Option<Threshold> {
        self.bits.map(|bits| Threshold { quantity: self.quantity, unit: self.unit, bits })
    }
}

impl std::fmt::Display for Boundary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [right, wrong] = [self.right_at, self.wrong_at].map(|size| indicatif::HumanCount(size as u64));
        write!(f, "right at {right}, wrong at {wrong} {} of {}", self.unit, self.quantity)
    }
}

//! Clip.

use super::Operator;
use crate::evaluate::{Call, Fair, Flow, Manner};
use crate::geometry::Reading;
use anyhow::{Result, ensure};

pub const OPERATORS: &[Operator] = &[Operator {
    name: "Clip",
    since: 11,
    inputs: 1..=3,
    compute,
    python: "
def Clip(x, low=None, high=None):
    return np.minimum(np.maximum(x, -np.inf if low is None else low), np.inf if high is None else high)",
    samples: &["0,6", "-1,1"],
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let bound = |nth: usize| call.optional(nth).map(|_| call.float_input(nth)).transpose();
    let (bounds, manner) = ([bound(1)?, bound(2)?], call.manner());
    ensure!(bounds.iter().flatten().all(|bound| bound.shape.is_empty()), "a bound is no scalar");
    call.map(move |x| {
        let at = |nth: usize, absent| bounds[nth].as_ref().map_or(Fair::exactly(absent), |bound| bound.at(0));
        let clipped = clipped(x, at(0, f64::NEG_INFINITY), at(1, f64::INFINITY), manner);
        let is_infinite = clipped.may_be(f64::INFINITY) || clipped.may_be(f64::NEG_INFINITY);
        if is_infinite { manner.allowing(Reading::OpenClip, clipped, clipped.or_clamped()) } else { clipped }
    })
}

/// `x` between two bounds. A NaN may become either.
pub fn clipped(x: Fair, low: Fair, high: Fair, manner: Manner) -> Fair {
    let own = x.max(low).min(high);
    if x.may_be_nan() { manner.allowing(Reading::NanActivation, own, own.or_any_of(low).or_any_of(high)) } else { own }
}

//! The data that a node of a network is run on.

use crate::edit::Edit;
use crate::features::{Quantity, Threshold, Unit};
use convict_core::data::Source;
use convict_core::neighbour::Number;
use convict_core::random::mix;
use convict_core::recipe::Literal;
use convict_core::{Case, Data, Neighbour, Recipe};
use std::sync::Arc;

/// A convolution of more terms takes seconds, and is checked with fewer filters.
const MOST_TERMS: i64 = 1 << 32;
/// A node of fewer terms costs no more than its compilation, so it gets several kinds of data.
const CHEAP_TERMS: i64 = 1 << 20;
/// A larger input would take over 256 MiB in float32, and is sparse.
const DENSE: i64 = 1 << 26;

/// The real weights and bias of a quantised convolution. Empty for any other node, and where they are not known.
pub type Weights = Vec<Arc<[f64]>>;

/// The cases that stand for `case`. Small integers replace float weights, which would hide a wrong tap in rounding.
pub fn trials(case: &Case, weights: &Weights) -> Vec<Case> {
    let Ok(plan) = case.plan() else { return vec![] };
    if case.quantisation.is_some() && (!weights.is_empty() || case.node.weights.is_none()) {
        return quantised(case, weights);
    }
    let recipes: &[Recipe] = match () {
        () if plan.inputs() > DENSE => &[Recipe::Sparse],
        // Among outputs that are not negative, an unwritten one stands out.
        () if plan.is_large() && !case.has_neighbours() => &[Recipe::Positive],
        () if plan.outputs().saturating_mul(plan.terms()) > CHEAP_TERMS => &[Recipe::Ints],
        () => &[Recipe::Ints, Recipe::Positive, Recipe::Negative],
    };
    let mut cases: Vec<Case> =
        recipes.iter().map(|&recipe| Case { data: Data::Recipe(recipe, 1), ..affordable(case) }).collect();
    cases.extend(Some(cases[0].with(widen_clips)).filter(|wide| *wide != cases[0]));
    cases
}

/// Sums of small integers lie far outside a Clip's usual bounds, where every error would be cut off.
fn widen_clips(case: &mut Case) {
    let most = case.node_type().highest().min(1e30) as f32;
    for neighbour in &mut case.after {
        if let Neighbour::Clip { min, max } = neighbour {
            (*min, *max) = (min.map(|_| Number::new(-most)), max.map(|_| Number::new(most)));
        }
    }
}

/// The real scales were chosen for activations that mostly lie near their zero point. Sums saturate in 16 bits only at
/// the top of the range, so a convolution gets that too.
fn quantised(case: &Case, weights: &Weights) -> Vec<Case> {
    let (low, high) = (case.dtype.lowest(), case.dtype.highest());
    let zero = case.quantisation.as_ref().map_or(0.0, |own| own.x.zero_point(0));
    let uniform = |at: i64, stream: u64| (mix(stream, at as u64) % 256) as f64 + low;
    let near_zero =
        |at: i64| zero + ((uniform(at, 0) - zero) * (uniform(at, 1) - low) * (uniform(at, 2) - low) / 65536.0).round();
    let with_input = |element: &dyn Fn(i64) -> f64| {
        let list = |(slot, tensor): (usize, &convict_core::tensor::Tensor)| match slot {
            0 => (0..tensor.elements()).map(element).collect(),
            _ => weights.get(slot - 1).cloned().unwrap_or_else(|| {
                let source = Source::of(case, slot);
                (0..tensor.elements()).map(|at| source.at(at)).collect()
            }),
        };
        Case { data: Data::Literal(Literal(case.tensors().iter().enumerate().map(list).collect())), ..case.clone() }
    };
    let other = if weights.is_empty() { with_input(&|at| uniform(at, 0)) } else { with_input(&|_| high) };
    vec![with_input(&near_zero), other]
}

/// The derived sizes that reach 2³¹. An im2col matrix is indexed by element, and may never be built.
pub fn overflows(case: &Case) -> Vec<(Threshold, i64)> {
    let Ok(plan) = case.plan() else { return vec![] };
    let counted = |t: &Threshold| t.bits == 31 && (t.quantity, t.unit) != (Quantity::Im2col, Unit::Bytes);
    Threshold::all()
        .filter(|t| counted(t) && t.is_passed_by(case, &plan))
        .map(|t| (t, t.measure(case, &plan)))
        .collect()
}

/// What is run for `case`: itself, or if that would take minutes, the same with fewer filters and the same overflows.
pub fn affordable(case: &Case) -> Case {
    let (groups, terms) =
        (case.node.group(), case.plan().map_or(0, |plan| plan.outputs().saturating_mul(plan.terms())));
    if !case.op().schema().weighted() || terms <= MOST_TERMS {
        return case.clone();
    }
    let filters = (case.filters() / groups / (terms / MOST_TERMS + 1)).max(1);
    let fewer = case.with(|fewer| fewer.set_channels(groups, case.x[1] / groups, filters));
    if overflows(&fewer) == overflows(case) { fewer } else { case.clone() }
}

//! A window node by itself on small integers, for a backend that loads no ONNX model.

use super::cut::OpenAxes;
use super::ruling::{self, Ruling};
use super::trace::Trace;
use crate::edit::Edit;
use crate::features::{Quantity, Threshold, Unit};
use crate::judge::Verdict;
use crate::run::{Backend, RunSettings};
use anyhow::{Context, Result};
use convict_core::{Case, DType, Data, Recipe};

/// A convolution of more terms takes seconds, and is checked with fewer filters.
const MOST_TERMS: i64 = 1 << 32;
/// A node of fewer terms costs no more than its compilation, so it gets several kinds of data.
const CHEAP_TERMS: i64 = 1 << 20;
/// A larger input would take over 256 MiB in float32, and is sparse.
const DENSE: i64 = 1 << 26;

/// Window node `nth` without its neighbours. A quantised one becomes a float one.
pub fn bare(trace: &mut Trace, nth: usize, axes: &OpenAxes) -> Result<Case> {
    let (outline, member) = (ruling::valid(trace.outline(nth)?)?, &trace.network.members[nth]);
    let own = outline.windows().last().context("a case has a window node")?.clone();
    let is_plain = member.node.op().is_some_and(|op| !op.schema().integer);
    let dynamic = axes.of(&trace.header(member.reads.first().context("a window node has an input")?)?);
    Ok(Case { dtype: if is_plain { own.dtype } else { DType::F32 }, dynamic, ..own })
}

/// The cases that stand for `case`. Small integers replace float weights, which would hide a wrong tap in rounding.
pub fn trials(case: &Case) -> Vec<Case> {
    let Ok(plan) = case.plan() else { return vec![] };
    let recipes: &[Recipe] = match () {
        () if plan.inputs() > DENSE => &[Recipe::Sparse],
        // Among outputs that are not negative, an unwritten one stands out.
        () if plan.is_large() => &[Recipe::Positive],
        () if plan.outputs().saturating_mul(plan.terms()) > CHEAP_TERMS => &[Recipe::Ints],
        () => &[Recipe::Ints, Recipe::Positive, Recipe::Negative],
    };
    recipes.iter().map(|&recipe| Case { data: Data::Recipe(recipe, 1), ..affordable(case) }).collect()
}

/// The first trial that fails, or else the worst that is judged.
pub fn judge(case: &Case, backend: &Backend) -> Result<Ruling> {
    let (executor, mut results) = (&mut backend.executor(), Vec::new());
    for trial in trials(case) {
        results.push(executor.run_one(&trial.into(), RunSettings::ALONE)?);
        // A worker that died of an earlier trial is no all-clear.
        results.append(&mut executor.displaced);
        if results.iter().any(|own| own.judgement.verdict < Verdict::Ambiguous) {
            break;
        }
    }
    let rank = |verdict: Verdict| (verdict == Verdict::Unsupported, verdict);
    let worst = results.into_iter().min_by_key(|own| rank(own.judgement.verdict));
    Ok(Ruling::from_observed(worst.with_context(|| format!("{case} is invalid"))?, &backend.target))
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

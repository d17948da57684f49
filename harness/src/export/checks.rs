//! Which outputs an export compares, and how closely.

use crate::finding::{Finding, KEPT_OUTPUTS};
use crate::judge::Verdict;
use convict_core::oracle::{Expected, Oracle};
use convict_core::{DType, unravel};
use minijinja::{Value, context};
use std::collections::BTreeSet;

/// A Python loop checks up to this many terms, at some microseconds each.
const MOST_TERMS: i64 = 200_000;
/// How many outputs a script holds to a range. It lists each.
const RANGES: usize = 8;

/// For a script that works the outputs out. No `positions` means all of them.
pub fn checks(finding: &Finding, oracle: &Oracle) -> Value {
    let (outputs, differing) = (oracle.outputs(), differing(finding, oracle));
    let cheap = !oracle.is_large() && (oracle.node.plan.work() <= MOST_TERMS || !finding.case.is_bare());
    let tolerances = |positions: &mut dyn Iterator<Item = i64>| -> Vec<(i64, f64)> {
        positions.filter_map(|at| Some((at, tolerance(finding, oracle, at)?))).collect()
    };
    let mut checked = tolerances(&mut (0..if cheap { outputs } else { 0 }));
    let is_all = checked.len() as i64 == outputs;
    let first = checked.iter().map(|own| own.0).take(if differing.is_empty() { KEPT_OUTPUTS } else { 0 });
    let some: BTreeSet<i64> = differing.iter().copied().take(4).chain([0, outputs - 1]).chain(first).collect();
    if !is_all {
        checked = tolerances(&mut some.iter().copied());
    }
    let others = (0..if cheap && differing.is_empty() { outputs } else { 0 }).filter(|at| !some.contains(at));
    let ranges = some
        .iter()
        .copied()
        .chain(others)
        .filter_map(|at| range(finding, oracle, at).map(|[low, high]| (unravel(at, &oracle.shape), low, high)));
    context! {
        positions => (!is_all).then(|| Vec::from_iter(checked.iter().map(|&(at, _)| unravel(at, &oracle.shape)))),
        tolerance => widest(checked.iter().map(|own| own.1)),
        ranges => Vec::from_iter(ranges.take(RANGES)),
    }
}

/// The first positions at which the finding's backend was wrong. They are known for the first output only.
pub fn differing<'a>(finding: &'a Finding, oracle: &Oracle) -> &'a [i64] {
    finding.own_behaviour().filter(|_| oracle.place() == 0).map_or(&[], |own| &own.differing)
}

/// The right values of the first outputs and of those that differed, for a reproducer that does not work them out.
pub fn expected(finding: &Finding, oracle: &Oracle) -> Vec<Value> {
    let positions = BTreeSet::from_iter((0..KEPT_OUTPUTS as i64).chain(differing(finding, oracle).iter().copied()));
    let one = |at: i64| {
        let (value, tolerance) = match range(finding, oracle, at) {
            // A hundredth more, since the tolerance is written with three digits.
            Some([low, high]) => (f64::midpoint(low, high), 0.505 * (high - low)),
            None => tolerance(finding, oracle, at).and_then(|own| Some((oracle.at(at).value()?, own)))?,
        };
        let indices = if finding.case.node.indices { oracle.indices_of(at) } else { vec![] };
        Some(context!(at, value => DType::F64.show(value), tolerance => widest([tolerance]), indices))
    };
    positions.into_iter().filter_map(one).collect()
}

/// What the exports of `finding` hold the output at `position` to, if anything.
fn held_to(finding: &Finding, oracle: &Oracle, position: i64) -> Option<Expected> {
    let differing = differing(finding, oracle);
    let has_reading = |&at: &i64| at < oracle.outputs() && oracle.at(at).reading().is_some();
    // An output that rests on a reading counts only where nothing else differs.
    let is_needed = || differing.contains(&position) && differing.iter().all(has_reading) && !finding.case.is_bare();
    match (0..oracle.outputs()).contains(&position).then(|| oracle.at(position))? {
        own if own.reading().is_none() || finding.verdict == Verdict::Ambiguous => Some(own),
        _ => is_needed().then(|| oracle.leniently_at(position)),
    }
}

/// How far a right output may be from its one value, which a script does not round to the element type.
pub fn tolerance(finding: &Finding, oracle: &Oracle, position: i64) -> Option<f64> {
    let Expected::Value { value, tolerance, .. } = held_to(finding, oracle, position)? else { return None };
    let is_rounded = tolerance > 0.0 && value.is_finite() && oracle.output_type.is_float();
    Some(tolerance + if is_rounded { oracle.node.dtype.ulp(value) } else { 0.0 })
}

/// The lowest and the highest right value of an output that has several, as at a tie.
pub fn range(finding: &Finding, oracle: &Oracle, position: i64) -> Option<[f64; 2]> {
    let Expected::Between { low, high, .. } = held_to(finding, oracle, position)? else { return None };
    (high - low).is_finite().then_some([low, high])
}

/// The largest of `tolerances`, as Python reads it.
pub fn widest(tolerances: impl IntoIterator<Item = f64>) -> String {
    format!("{:.2e}", tolerances.into_iter().fold(0.0, f64::max)).replace("0.00e0", "0")
}

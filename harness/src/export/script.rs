//! Fills in `repro.py`. The script works out the right answer by itself, as a second witness beside the oracle.

use super::calls;
use super::model::model;
use crate::edit::Edit;
use crate::finding::{Finding, KEPT_OUTPUTS};
use crate::judge::{Kind, OVERWRITTEN, Verdict};
use crate::report::story::Story;
use crate::signature::Symptom;
use anyhow::Result;
use convict_backends::Spec;
use convict_core::data::Source;
use convict_core::oracle::{Expected, Oracle};
use convict_core::{Attr, Case, DType, unravel};
use minijinja::{Value, context};
use std::collections::BTreeSet;

/// A Python loop checks up to this many terms, at some microseconds each.
const MOST_TERMS: i64 = 200_000;

/// The variables that the finding needs set.
pub fn environment(case: &Case, spec: &Spec) -> Vec<(&'static str, &'static str)> {
    let mut variables = spec.isa_environment(case.isa);
    variables.extend(spec.on_cuda().then_some(("NVIDIA_TF32_OVERRIDE", "0")));
    variables
}

/// How a script reaches the emulator, if the finding is an emulated one.
pub fn emulator(finding: &Finding, spec: &Spec) -> Result<serde_json::Value> {
    convict_backends::emulator_context(&super::release_of(finding, spec))
}

/// How a script sets up guard pages, if it needs them.
pub fn fence(finding: &Finding, spec: &Spec) -> serde_json::Value {
    convict_backends::fence_context(spec, finding.case.backward.is_some() && finding.verdict == Verdict::Crashes)
}

/// What the templates of a reproducer see.
pub fn context(finding: &Finding, spec: &Spec) -> Result<Value> {
    let case = &finding.case;
    let lowered =
        |oracle: Oracle| spec.precision().and_then(|narrow| oracle.in_precision(case, narrow)).unwrap_or(oracle);
    let oracle = Oracle::new(case).ok().map(lowered);
    let refused = finding.own_behaviour().is_some_and(|own| own.shape.is_none());
    // What counts as the bug being gone.
    let wants = match (&oracle, finding.verdict) {
        _ if finding.then.is_some() => "survival",
        (None, _) => "error",
        (Some(_), Verdict::Ambiguous) if finding.kind == Some(Kind::Validation) => {
            if refused {
                "answer"
            } else {
                "error"
            }
        }
        (Some(oracle), verdict)
            if oracle.node.plan.is_empty() && verdict != Verdict::RefusesValid
                || oracle.node.plan.unsettled.is_some() && verdict == Verdict::Wrong =>
        {
            "error or outputs"
        }
        (Some(oracle), Verdict::Crashes | Verdict::Hangs) if oracle.has_undefined => "error or outputs",
        (Some(_), _) => "outputs",
    };
    let all_params: Vec<_> = (0..case.rank()).map(|axis| case.axis_params(axis)).collect();
    let list = |field: fn(&crate::edit::AxisParams) -> i64| all_params.iter().map(field).collect::<Vec<_>>();
    let steps_of = |attr| case.node.ints(attr).map_or(vec![1; case.rank()], Vec::from);
    Ok(context! {
                    finding,
                    wants,
            title => Story::new(finding).title,
            name => format!("{}_{}", case.op().name().to_lowercase(), finding.id.replace('-', "_")),
            right => super::right::outputs(finding, oracle.as_ref()),
            has_special_values => has_special_values(finding, oracle.as_ref()),
                    tries => if varies(finding) { 5 } else { 1 },
                    package => spec.distribution(),
                    own => (spec.runtime.export.context)(spec, case)?,
                    gpu => spec.on_cuda(),
                    emulator => emulator(finding, spec)?,
                    threads => spec.threads_for(case),
    earlier => case.earlier_run().filter(|_| finding.company.is_empty()).map(|own| model(&[&own], 0, spec, "earlier_")).transpose()?,
        fence => fence(finding, spec),
                    optimiser => !spec.has_optimiser_off(),
                    environment => environment(case, spec),
                    large => oracle.as_ref().is_some_and(|oracle| oracle.is_large()),
                    model => model(&finding.model(), finding.place.min(finding.company.len()), spec, "")?,
                    then => finding.then.as_ref().map(|then| model(&[then], 0, spec, "next_")).transpose()?,
                    sizes => list(|axis| axis.size),
                    kernel => list(|axis| axis.kernel),
                    strides => steps_of(Attr::Strides), dilations => steps_of(Attr::Dilations),
                    pads_begin => list(|axis| axis.pad_begin),
                    pads_end => list(|axis| axis.pad_end),
                    auto_pad => case.node.auto_pad(),
                    ceil_mode => case.node.flag(Attr::CeilMode),
                    count_include_pad => case.node.flag(Attr::CountIncludePad),
                    column_major => case.node.flag(Attr::StorageOrder),
                    group => case.node.group(),
                    p => case.node.p(),
                    form => format!("{:?}", case.op().schema().form),
                    reduce => format!("{:?}", case.op().schema().reduce),
                    output_padding => case.node.ints(Attr::OutputPadding).map_or(vec![0; case.rank()], Vec::from),
                    output_shape => case.node.ints(Attr::OutputShape),
                    shape => oracle.as_ref().map(|oracle| &oracle.shape),
            graph => oracle.as_ref().filter(|_| spec.runtime.loads_onnx).and_then(|oracle| super::graph::reference(finding, oracle)),
            overwrites => finding.message == OVERWRITTEN,
            checks => oracle.as_ref().map(|oracle| checks(finding, oracle)),
            expected => oracle.as_ref().map(|oracle| expected(finding, oracle)),
            sticky_errors => convict_backends::STICKY_ERRORS,
            allocation_errors => convict_backends::ALLOCATION_ERRORS,
            output_size => case.node.ints(Attr::OutputSize),
            divisor_override => case.node.int(Attr::DivisorOverride),
            padding_mode => case.node.padding_mode(),
            ..context!(..calls::gradients(finding, oracle.as_ref()), ..calls::quantisation(case))
        })
}

/// Whether a script may have to spell an infinity or a NaN.
fn has_special_values(finding: &Finding, oracle: Option<&Oracle>) -> bool {
    let mut sources = finding.model().into_iter().chain(&finding.then).flat_map(Source::all);
    let is_special = |oracle: &Oracle, at: i64| oracle.at(at).value().is_some_and(|value| !value.is_finite());
    sources.any(|source| source.any(|value| !value.is_finite()))
        || oracle
            .is_some_and(|oracle| super::right::positions(finding, oracle).into_iter().any(|at| is_special(oracle, at)))
}

/// Whether it may hang on stray memory, which differs between processes.
fn varies(finding: &Finding) -> bool {
    let unexplained = finding.verdict == Verdict::Wrong && !finding.symptom.as_ref().is_some_and(Symptom::is_explained);
    (finding.flaky || finding.verdict == Verdict::Crashes || unexplained) && !finding.case.is_large()
}

/// Which outputs the script compares, and how closely. No positions means all of them.
pub(super) fn checks(finding: &Finding, oracle: &Oracle) -> Value {
    let (outputs, differing) = (oracle.outputs(), differing(finding, oracle));
    let cheap = !oracle.is_large() && (oracle.node.plan.work() <= MOST_TERMS || !finding.case.is_bare());
    let tolerances = |positions: &mut dyn Iterator<Item = i64>| -> Vec<(i64, f64)> {
        positions
            .filter(|at| (0..outputs).contains(at))
            .filter_map(|at| Some((at, tolerance(finding, oracle, at)?)))
            .collect()
    };
    // The tolerance of an output that may be either of two integers would hide an error of one step in another.
    let most = tolerances(&mut differing.iter().copied()).into_iter().map(|own| own.1).reduce(f64::min);
    let is_close = |&(at, tolerance): &(i64, f64)| {
        matches!(oracle.at(at), Expected::Value { .. }) || most.is_none_or(|most| tolerance <= most)
    };
    let mut checked =
        Vec::from_iter(tolerances(&mut (0..if cheap { outputs } else { 0 })).into_iter().filter(is_close));
    let is_all = checked.len() as i64 == outputs;
    if !is_all {
        let first = checked.iter().map(|own| own.0).take(if differing.is_empty() { KEPT_OUTPUTS } else { 0 });
        let some: BTreeSet<i64> = differing.iter().copied().take(4).chain([0, outputs - 1]).chain(first).collect();
        checked = tolerances(&mut some.into_iter()).into_iter().filter(is_close).collect();
    }
    let positions = (!is_all).then(|| Vec::from_iter(checked.iter().map(|&(at, _)| unravel(at, &oracle.shape))));
    context!(positions, tolerance => widest(checked.iter().map(|own| own.1)))
}

/// The first positions at which the finding's backend was wrong. They are known for the first output only.
pub(super) fn differing<'a>(finding: &'a Finding, oracle: &Oracle) -> &'a [i64] {
    finding.own_behaviour().filter(|_| oracle.place() == 0).map_or(&[], |own| &own.differing)
}

/// The right values of the first outputs and of those that differed, for a reproducer that does not work them out.
fn expected(finding: &Finding, oracle: &Oracle) -> Vec<Value> {
    let differing = differing(finding, oracle);
    let first = 0..oracle.outputs().min(KEPT_OUTPUTS as i64);
    let positions: BTreeSet<i64> = first.chain(differing.iter().copied()).filter(|&at| at < oracle.outputs()).collect();
    let one = |at: i64| {
        let tolerance = widest([tolerance(finding, oracle, at)?]);
        let indices = if finding.case.node.indices { oracle.indices_of(at) } else { vec![] };
        Some(context!(at, value => DType::F64.show(oracle.at(at).value()?), tolerance, indices))
    };
    positions.into_iter().filter_map(one).collect()
}

/// How closely the script of `finding` compares the output at `position`, if at all.
pub(super) fn tolerance(finding: &Finding, oracle: &Oracle, position: i64) -> Option<f64> {
    let differing = differing(finding, oracle);
    let has_reading = |&at: &i64| at < oracle.outputs() && oracle.at(at).reading().is_some();
    // A tie may go either way. That loosens the other outputs too, so it counts only where nothing else differs.
    let is_loose = || differing.contains(&position) && differing.iter().all(has_reading) && !finding.case.is_bare();
    match oracle.at(position) {
        own if own.reading().is_none() || finding.verdict == Verdict::Ambiguous => bound(oracle, own),
        _ => bound(oracle, Some(oracle.leniently_at(position)).filter(|_| is_loose())?),
    }
}

/// How far a right output may be from the one that the script works out, which it does not round to the element type.
fn bound(oracle: &Oracle, expected: Expected) -> Option<f64> {
    let rounding = |value: f64| if oracle.output_type.is_float() { oracle.node.dtype.ulp(value) } else { 0.0 };
    match expected {
        Expected::Value { value, tolerance, .. } if tolerance > 0.0 && value.is_finite() => {
            Some(tolerance + rounding(value))
        }
        Expected::Value { tolerance, .. } => Some(tolerance),
        Expected::Between { low, high, .. } => Some(high - low),
        Expected::Undefined | Expected::Unjudged => None,
    }
}

/// The largest of `tolerances`, as Python reads it.
pub(super) fn widest(tolerances: impl IntoIterator<Item = f64>) -> String {
    format!("{:.2e}", tolerances.into_iter().fold(0.0, f64::max)).replace("0.00e0", "0")
}

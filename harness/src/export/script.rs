//! Fills in `repro.py`. The script works out the right answer by itself, as a second witness beside the oracle.

use super::model::model;
use crate::edit::Edit;
use crate::finding::{Finding, KEPT_OUTPUTS};
use crate::judge::{Kind, Verdict};
use crate::report::story::Story;
use crate::signature::Symptom;
use anyhow::Result;
use convict_backends::Spec;
use convict_core::data::Source;
use convict_core::neighbour::{Fill, Number};
use convict_core::oracle::{Expected, Oracle, Reading};
use convict_core::tensor::Quantised;
use convict_core::{Attr, Case, DType, Neighbour, unravel};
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
            if oracle.plan.is_empty() || oracle.plan.unsettled.is_some() && verdict == Verdict::Wrong =>
        {
            "error or outputs"
        }
        (Some(oracle), Verdict::Crashes | Verdict::Hangs) if oracle.has_undefined() => "error or outputs",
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
                threads => spec.threads(),
    fence => convict_backends::fence_context(spec),
                optimiser => !spec.has_optimiser_off(),
                environment => environment(case, spec),
                large => oracle.as_ref().is_some_and(|oracle| oracle.plan.is_large()),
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
                shape => oracle.as_ref().map(|oracle| &oracle.plan.shape),
                before => steps(case, &case.before, 0),
                after => steps(case, &case.after, case.before.len()),
                widened => oracle.as_ref().is_some_and(|oracle| oracle.plan.shape != case.node_output()),
        quantisers => case.quantised().iter().map(quantiser).collect::<Vec<_>>(),
        intermediate => oracle.as_ref().and_then(|oracle| intermediate(case, oracle)),
        checks => oracle.as_ref().map(|oracle| checks(finding, oracle)),
        expected => oracle.as_ref().map(|oracle| expected(finding, oracle)),
        sticky_errors => convict_backends::STICKY_ERRORS,
        allocation_errors => convict_backends::ALLOCATION_ERRORS,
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
fn checks(finding: &Finding, oracle: &Oracle) -> Value {
    let plan = &oracle.plan;
    let tolerance = |position| tolerance(finding, oracle, position);
    let cheap = !plan.is_large() && plan.outputs() * plan.terms() <= MOST_TERMS;
    let all = cheap && (0..plan.outputs()).all(|position| tolerance(position).is_some());
    let differing = finding.own_behaviour().map_or(&[][..], |own| &own.differing);
    let mut positions: Vec<i64> = if all {
        (0..plan.outputs()).collect()
    } else {
        differing.iter().take(4).copied().chain([0, plan.outputs() - 1]).collect()
    };
    positions.retain(|&position| (0..plan.outputs()).contains(&position) && tolerance(position).is_some());
    positions.sort_unstable();
    positions.dedup();
    let widest = widest(positions.iter().filter_map(|&position| tolerance(position)));
    let positions =
        (!all).then(|| positions.iter().map(|&position| unravel(position, &plan.shape)).collect::<Vec<_>>());
    context!(positions, tolerance => widest)
}

/// The right values of the first outputs and of those that differed, for a reproducer that does not work them out.
fn expected(finding: &Finding, oracle: &Oracle) -> Vec<Value> {
    let differing = finding.own_behaviour().map_or(&[][..], |own| &own.differing);
    let first = 0..oracle.plan.outputs().min(KEPT_OUTPUTS as i64);
    let positions: BTreeSet<i64> =
        first.chain(differing.iter().copied()).filter(|&at| at < oracle.plan.outputs()).collect();
    let one = |at: i64| {
        let tolerance = widest([tolerance(finding, oracle, at)?]);
        let indices = if finding.case.node.indices { oracle.indices_of(at) } else { vec![] };
        Some(context!(at, value => DType::F64.show(oracle.at(at).value()?), tolerance, indices))
    };
    positions.into_iter().filter_map(one).collect()
}

/// How closely the script of `finding` compares the output at `position`, if at all.
pub(super) fn tolerance(finding: &Finding, oracle: &Oracle, position: i64) -> Option<f64> {
    let differing = finding.own_behaviour().map_or(&[][..], |own| &own.differing);
    let is_tie = |&at: &i64| at < oracle.plan.outputs() && oracle.at(at).reading() == Some(Reading::Tie);
    // A tie may go either way. That loosens the other outputs too, so it counts only where nothing else differs.
    let as_tie = || (differing.contains(&position) && differing.iter().all(is_tie)).then_some(1.0);
    bound(oracle, position, finding.verdict == Verdict::Ambiguous).or_else(as_tie)
}

/// The oracle's own bound at `position`, if it has one value there. `is_question`: a reading is the very subject.
fn bound(oracle: &Oracle, position: i64, is_question: bool) -> Option<f64> {
    match oracle.at(position) {
        // The script does not round its own result to the element type.
        Expected::Value { value, tolerance, reading } if reading.is_none() || is_question => {
            Some(if tolerance > 0.0 && value.is_finite() { tolerance + oracle.dtype.ulp(value) } else { tolerance })
        }
        _ => None,
    }
}

/// The largest of `tolerances`, as Python reads it.
pub(super) fn widest(tolerances: impl IntoIterator<Item = f64>) -> String {
    format!("{:.2e}", tolerances.into_iter().fold(0.0, f64::max)).replace("0.00e0", "0")
}

/// What the script's own loop needs to know of some neighbours, the first of which is number `first`.
fn steps(case: &Case, neighbours: &[Neighbour], first: usize) -> Vec<Value> {
    let number = |number: Option<Number>| number.map(|number| case.node_type().round(number.get()));
    let step = |(neighbour, nth): (&Neighbour, usize)| {
        let details = match neighbour {
            Neighbour::Pad { pads, fill } => {
                let (mode, value) = match fill {
                    Fill::Constant(value) => ("constant", number(*value)),
                    Fill::Edge => ("edge", None),
                    Fill::Reflect => ("reflect", None),
                };
                context!(begins => pads[..case.rank()], ends => pads[case.rank()..], mode, value)
            }
            Neighbour::BatchNormalization { epsilon } => context!(epsilon => epsilon.get()),
            Neighbour::LeakyRelu { alpha } => context!(alpha => alpha.get()),
            Neighbour::Clip { min, max } => context!(min => number(*min), max => number(*max)),
            Neighbour::MaxPool { dilations } => context!(dilations, shape => case.x),
            Neighbour::Binary(_, other) => context!(constant => case.constants_of(nth)[0].name, first => other.first),
            Neighbour::Unary(_) | Neighbour::Output => context!(),
        };
        context!(kind => neighbour.kind(), ..details)
    };
    neighbours.iter().zip(first..).map(step).collect()
}

fn quantiser(tensor: &Quantised) -> Value {
    let Quantised { name, quantiser, axis, .. } = tensor;
    let channels = 0..if quantiser.per_channel { tensor.channels() } else { 1 };
    context! {
        name, axis,
        scales => channels.clone().map(|channel| quantiser.scale(channel)).collect::<Vec<_>>(),
        zero_points => channels.map(|channel| quantiser.zero_point(channel) as i64).collect::<Vec<_>>(),
        range => [quantiser.dtype.lowest() as i64, quantiser.dtype.highest() as i64],
    }
}

/// The shape of the intermediate output and how closely it is compared, if every element of it has a right value.
fn intermediate(case: &Case, oracle: &Oracle) -> Option<Value> {
    let oracle = oracle.of_intermediate(case)?;
    let tolerances = (0..oracle.plan.outputs()).map(|position| bound(&oracle, position, false));
    Some(context!(shape => oracle.plan.shape, tolerance => widest(tolerances.collect::<Option<Vec<_>>>()?)))
}

//! Fills in `repro.py`. The script works out the right answer by itself, as a second witness beside the oracle.

use super::calls;
use super::checks::{checks, expected};
use super::model::model;
use crate::edit::Edit;
use crate::explain::general_limit;
use crate::finding::Finding;
use crate::judge::{Kind, OVERWRITTEN, Subject, Tolerance, Verdict};
use crate::report::story::Story;
use crate::signature::Symptom;
use anyhow::Result;
use convict_backends::Spec;
use convict_core::data::Source;
use convict_core::oracle::Oracle;
use convict_core::{Attr, Case, Outcome};
use minijinja::{Value, context};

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
    let graph = oracle.as_ref().filter(|_| spec.runtime.loads_onnx);
    let earlier = case.earlier_run().filter(|_| finding.company.is_empty());
    Ok(context! {
        finding,
        wants => wants(finding, spec),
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
        earlier => earlier.map(|own| model(&[&own], 0, spec, "earlier_")).transpose()?,
        fence => fence(finding, spec),
        optimiser => !spec.has_optimiser_off(),
        environment => environment(case, spec),
        large => oracle.as_ref().is_some_and(|oracle| oracle.is_large()),
        model => model(&finding.model(), finding.place.min(finding.company.len()), spec, "")?,
        then => finding.then.as_ref().map(|then| model(&[then], 0, spec, "next_")).transpose()?,
        shape => oracle.as_ref().map(|oracle| &oracle.shape),
        graph => graph.and_then(|oracle| super::graph::reference(finding, oracle)),
        overwrites => finding.message == OVERWRITTEN,
        checks => oracle.as_ref().map(|oracle| checks(finding, oracle)),
        expected => oracle.as_ref().map(|oracle| expected(finding, oracle)),
        sticky_errors => convict_backends::STICKY_ERRORS,
        allocation_errors => convict_backends::ALLOCATION_ERRORS,
        ..context!(..node(case), ..calls::gradients(finding, oracle.as_ref()), ..calls::quantisation(case))
    })
}

/// What a script's own loop needs of the window node.
fn node(case: &Case) -> Value {
    let all_params: Vec<_> = (0..case.rank()).map(|axis| case.axis_params(axis)).collect();
    let list = |field: fn(&crate::edit::AxisParams) -> i64| all_params.iter().map(field).collect::<Vec<_>>();
    let steps_of = |attr| case.node.ints(attr).map_or(vec![1; case.rank()], Vec::from);
    context! {
        sizes => list(|axis| axis.size),
        kernel => list(|axis| axis.kernel),
        strides => steps_of(Attr::Strides),
        dilations => steps_of(Attr::Dilations),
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
        output_size => case.node.ints(Attr::OutputSize),
        divisor_override => case.node.int(Attr::DivisorOverride),
        padding_mode => case.node.padding_mode(),
    }
}

/// What counts as the bug being gone.
fn wants(finding: &Finding, spec: &Spec) -> &'static str {
    let subject = Subject::new(finding.case.clone());
    let (Ok(oracle), None) = (&subject.oracle, &finding.then) else {
        return if finding.then.is_some() { "survival" } else { "error" };
    };
    let (case, plan) = (&subject.case, &oracle.node.plan);
    let may_refuse = || {
        subject.judge(&Outcome::Refused(String::new()), Tolerance::PLAIN).verdict != Verdict::RefusesValid
            || general_limit(case, "").or((spec.runtime.documented_limit)(case, plan)).is_some()
    };
    match finding.verdict {
        Verdict::Ambiguous if finding.kind == Some(Kind::Validation) => {
            if finding.own_behaviour().is_some_and(|own| own.shape.is_none()) { "answer" } else { "error" }
        }
        Verdict::RefusesValid | Verdict::Unsupported => "outputs",
        _ if plan.is_empty() => "error or outputs",
        Verdict::Wrong | Verdict::Crashes | Verdict::Hangs if may_refuse() => "error or outputs",
        _ => "outputs",
    }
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

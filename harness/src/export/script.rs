//! Fills in `repro.py`. The script works out the right answer by itself, as a second witness beside the oracle.

use crate::edit::Edit;
use crate::judge::{Kind, Verdict};
use crate::report::templates;
use crate::signature::Symptom;
use crate::store::Finding;
use anyhow::{Result, bail};
use convict_backends::Spec;
use convict_core::data::{Formula, Source};
use convict_core::neighbour::{Fill, Number};
use convict_core::onnx::proto;
use convict_core::oracle::{Expected, Oracle};
use convict_core::tensor::Role;
use convict_core::{Attr, Case, DType, Dynamic, Neighbour, Recipe, join, onnx, unravel};
use minijinja::{Value, context};

/// Tensors up to this many elements, which is four lines, are written out as numbers.
const LITERAL: i64 = 64;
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

pub fn render(finding: &Finding, spec: &Spec) -> Result<String> {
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
    let context = context! {
        finding,
        wants,
        tries => if varies(finding) { 5 } else { 1 },
        package => spec.distribution(),
        own => (spec.runtime.export.context)(spec, case)?,
        gpu => spec.on_cuda(),
        emulator => emulator(finding, spec)?,
        threads => spec.threads(),
        optimiser => !spec.has_optimiser_off(),
        environment => environment(case, spec),
        large => oracle.as_ref().is_some_and(|oracle| oracle.plan.is_large()),
        model => model(case, spec, "")?,
        then => finding.then.as_ref().map(|then| model(then, spec, "next_")).transpose()?,
        sizes => list(|axis| axis.size),
        kernel => list(|axis| axis.kernel),
        strides => list(|axis| axis.stride),
        dilations => list(|axis| axis.dilation),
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
        checks => oracle.as_ref().map(|oracle| checks(finding, oracle)),
    };
    templates::render_source("repro.py", spec.runtime.export.script, &context)
}

/// Whether it may hang on stray memory, which differs between processes.
fn varies(finding: &Finding) -> bool {
    let unexplained = finding.verdict == Verdict::Wrong && !finding.symptom.as_ref().is_some_and(Symptom::is_explained);
    (finding.flaky || finding.verdict == Verdict::Crashes || unexplained) && !finding.case.is_large()
}

/// Which outputs the script compares, and how closely. No positions means all of them.
fn checks(finding: &Finding, oracle: &Oracle) -> Value {
    let plan = &oracle.plan;
    let tolerance = |position| match oracle.at(position) {
        Expected::Value { tolerance, reading, .. } if reading.is_none() || finding.verdict == Verdict::Ambiguous => {
            Some(tolerance)
        }
        _ => None,
    };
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
    // The script does not round its own result to the element type.
    let rounding =
        |position| oracle.at(position).value().filter(|v| v.is_finite()).map_or(0.0, |v| oracle.dtype.ulp(v));
    let widest = positions
        .iter()
        .filter_map(|&at| tolerance(at).filter(|&t| t > 0.0).map(|t| t + rounding(at)))
        .fold(0.0, f64::max);
    let positions =
        (!all).then(|| positions.iter().map(|&position| unravel(position, &plan.shape)).collect::<Vec<_>>());
    context!(positions, tolerance => format!("{widest:.2e}").replace("0.00e0", "0"))
}

/// What the script's own loop needs to know of some neighbours, the first of which is number `first`.
fn steps(case: &Case, neighbours: &[Neighbour], first: usize) -> Vec<Value> {
    let number = |number: Option<Number>| number.map(|number| case.dtype.round(number.get()));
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
            Neighbour::Clip { min, max } => context!(min => number(*min), max => number(*max)),
            Neighbour::MaxPool { dilations } => context!(dilations, shape => case.x),
            _ => context!(constant => neighbour.constants(nth, &[]).first().map(|tensor| tensor.name)),
        };
        context!(kind => neighbour.kind(), ..details)
    };
    neighbours.iter().zip(first..).map(step).collect()
}

fn model(case: &Case, spec: &Spec, prefix: &str) -> Result<Value> {
    let attribute = |attribute: &proto::Attribute| {
        let value = match (attribute.i, attribute.f, &attribute.s) {
            (Some(number), ..) => Value::from(number),
            (_, Some(number), _) => Value::from(f64::from(number)),
            (.., Some(text)) => Value::from(String::from_utf8_lossy(text).into_owned()),
            _ => Value::from(attribute.ints.clone()),
        };
        (attribute.name.clone(), value)
    };
    let graph = onnx::graph(&[case]);
    let node = |node: &proto::Node| {
        let attributes: Vec<_> = node.attribute.iter().map(attribute).collect();
        context!(op => node.op_type, inputs => node.input, outputs => node.output, attributes)
    };
    // The numbers that Pad, Clip and MaxUnpool take as inputs.
    let mut settings = Vec::new();
    for tensor in graph.initializer.iter().filter(|tensor| case.tensors().iter().all(|own| own.name != tensor.name)) {
        settings.push(match tensor.integers() {
            Ok(integers) => context!(name => tensor.name, value => integers, integer => true),
            Err(_) => context!(name => tensor.name, value => tensor.values(case.dtype)?[0], integer => false),
        });
    }
    let declared = |(axis, &extent): (usize, &i64)| match (axis, case.dynamic) {
        (0, Dynamic::Batch | Dynamic::All) | (2.., Dynamic::All) => Value::from(format!("d{axis}")),
        _ => Value::from(extent),
    };
    let mut tensors = Vec::new();
    for (slot, (tensor, source)) in case.tensors().into_iter().zip(Source::all(case)).enumerate() {
        let declared: Vec<Value> = tensor
            .shape
            .iter()
            .enumerate()
            .map(|(axis, e)| if matches!(tensor.name, "x" | "i") { declared((axis, e)) } else { (*e).into() })
            .collect();
        let elements = elements(case, slot, &source, tensor.elements())?;
        tensors.push(context!(name => tensor.name, shape => *tensor.shape, fed => tensor.fed, integer => tensor.role == Role::Indices, declared, variable => format!("{prefix}{}", tensor.name), ..elements));
    }
    let onnx_type = match case.dtype {
        DType::F32 => "FLOAT".into(),
        DType::F64 => "DOUBLE".into(),
        other => other.name().to_uppercase(),
    };
    Ok(context! {
        prefix, tensors, onnx_type,
        opset => case.opset,
        dtype => case.dtype,
        channels_last => case.channels_last,
        own => (spec.runtime.export.context)(spec, case)?,
        indices => case.node.indices,
        op => case.op(),
        ir_version => onnx::ir_version(case.opset),
        nodes => graph.node.iter().map(node).collect::<Vec<_>>(),
        settings,
    })
}

/// How the script gets one tensor's elements.
fn elements(case: &Case, slot: usize, source: &Source, len: i64) -> Result<Value> {
    let show = |value: f64| case.tensors()[slot].value_type(case.dtype).show(value);
    let lines = |items: Vec<String>, each: usize| items.chunks(each).map(|line| join(line, ", ")).collect::<Vec<_>>();
    let formula = Formula::of(case, slot).filter(|_| len > LITERAL);
    Ok(match (source, formula) {
        (Source::Sparse(marks), _) => {
            let shape = &case.x;
            let mark = |(&at, &value)| format!("({}): {}", join(unravel(at, shape), ", "), show(value));
            context!(how => "marks", lines => lines(marks.iter().map(mark).collect(), 4))
        }
        (_, Some(Formula { recipe: Recipe::Ramp, bound, .. })) => context!(how => "ramp", len, bound),
        (_, Some(Formula { recipe: Recipe::Positive, bound, key, .. })) => context!(how => "random", len, bound, key),
        (Source::Stored(values), _) => {
            context!(how => "values", lines => lines(values.iter().map(|&v| show(v)).collect(), 16))
        }
        (Source::Computed(formula), _) => {
            bail!("a script cannot build {len} elements of the recipe `{}`", formula.recipe)
        }
    })
}

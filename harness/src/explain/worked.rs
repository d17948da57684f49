//! One output, worked out the way a person would on paper.

use crate::judge::{Subject, show_shape};
use convict_core::oracle::{Axis, Expected, Oracle, Padding, Step, WindowOracle};
use convict_core::quantisation::Quantiser;
use convict_core::schema::Reduce;
use convict_core::tensor::Quantised;
use convict_core::{Attr, Case, Neighbour, abridge, join, unravel, volume};

/// How many taps of a window are spelt out: all of a 3×3×3 kernel.
const SHOWN: usize = 27;
/// How many elements of each tensor of a network are.
const LISTED: usize = 4;

/// One tap of a window, in its first channel.
pub struct Tap {
    /// Its input coordinates on the spatial axes.
    pub at: Vec<i64>,
    /// Absent on padding and on the overhang.
    pub value: Option<f64>,
    pub overhang: bool,
    pub weight: Option<f64>,
}

/// The first `limit` taps of the window at `position`.
pub fn taps(oracle: &WindowOracle, position: i64, limit: usize) -> Vec<Tap> {
    let (plan, window) = (&oracle.plan, oracle.plan.window(position));
    let (channels, extents) =
        (window.channels(), |extent: fn(&Axis) -> i64| plan.axes.iter().map(extent).collect::<Vec<_>>());
    let weight = |at: i64| {
        oracle.sources.get(1).filter(|_| oracle.reduce == Reduce::Dot && !channels.is_empty()).map(|w| w.at(at))
    };
    if plan.axes[0].transposed {
        // Only the taps that meet the input have a place in it.
        let (mut taps, each) = (Vec::new(), window.len() / (channels.end - channels.start).max(1));
        window.for_each(|offset, tap| {
            let named = oracle.reduce == Reduce::Dot || oracle.sources[1].at(offset) == position as f64;
            if named && taps.len() < limit.min(each as usize) {
                let (at, value) = (unravel(offset, &extents(|axis| axis.size)), Some(oracle.sources[0].at(offset)));
                taps.push(Tap { at, value, overhang: false, weight: weight(tap) });
            }
        });
        return taps;
    }
    let length = |(nth, axis): (usize, &Axis)| {
        if axis.is_adaptive() { axis.taps(window.coordinate(nth)).count } else { axis.kernel }
    };
    let kernel = Vec::from_iter(plan.axes.iter().enumerate().map(length));
    let tap = |nth: i64| {
        let steps = plan.axes.iter().zip(unravel(nth, &kernel)).enumerate();
        let at: Vec<i64> =
            steps.map(|(a, (axis, tap))| axis.source(axis.start(window.coordinate(a)) + tap * axis.dilation)).collect();
        let axes = || plan.axes.iter().zip(&at);
        let plane = window.image * plan.channels + window.channels().start;
        let inside = axes().all(|(axis, at)| (0..axis.size).contains(at)) && !window.channels().is_empty();
        let value =
            inside.then(|| oracle.sources[0].at(axes().fold(plane, |offset, (axis, at)| offset * axis.size + at)));
        Tap {
            weight: weight(window.filter * plan.terms() + nth),
            overhang: axes().any(|(axis, &at)| at >= axis.size + axis.pad_end),
            value,
            at,
        }
    };
    (0..volume(&kernel)).take(limit).map(tap).collect()
}

/// `stride` is as the node states it. The axis has a tamer one in place of a hostile number.
fn size_of(axis: &Axis, stride: i64) -> String {
    let Axis { size, pad_begin, pad_end, out, .. } = *axis;
    let span = axis.span();
    if axis.transposed {
        let natural = (size - 1) * axis.stride + span + axis.output_padding - pad_begin - pad_end;
        let sum =
            format!("({size} - 1) x {stride} + {span} + {} - {pad_begin} - {pad_end} = {natural}", axis.output_padding);
        return if natural == out { sum } else { format!("{sum}, which output_shape makes {out}") };
    }
    let formula = match axis.padding {
        Padding::Adaptive { .. } => {
            return format!(
                "{out}, of which number o covers floor(o x {size} / {out}) up to ceil((o + 1) x {size} / {out})"
            );
        }
        Padding::SameUpper | Padding::SameLower => {
            return format!(
                "ceil({size} / {stride}) = {out}, and the span of {span} needs pads {pad_begin} and {pad_end}"
            );
        }
        Padding::Explicit(..) if axis.ceil_mode => "ceil",
        _ => "floor",
    };
    let count = out + i64::from(axis.dropped);
    let dropped = format!(
        "; the last would start at {}, past the input, which leaves {out}",
        i128::from(out) * i128::from(stride) - i128::from(pad_begin)
    );
    let sum = format!("{formula}(({size} + {pad_begin} + {pad_end} - {span}) / {stride}) + 1 = {count}");
    if axis.dropped { sum + &dropped } else { sum }
}

/// The output's shape, and then the output at `position`, line by line. Nothing for an invalid node.
pub fn worked(subject: &Subject, position: Option<i64>) -> Vec<String> {
    let (case, Ok(oracle)) = (&subject.case, &subject.oracle) else { return vec![] };
    let position = position.filter(|position| (0..oracle.outputs()).contains(position));
    if case.network.is_some() {
        return node_by_node(case, oracle, position);
    }
    let stride = |nth: usize| case.node.ints(Attr::Strides).map_or(1, |strides| strides[nth]);
    let mut lines: Vec<String> = case.quantised().iter().filter(|tensor| tensor.name != "y").map(real_values).collect();
    if !case.before.is_empty() {
        let (input, kinds) = (show_shape(&case.shape_before(0)), nodes(&case.before));
        lines.push(format!("x is what {kinds} makes of the model's input of {input}"));
    }
    let axes = oracle.node.plan.axes.iter().enumerate();
    lines.extend(axes.map(|(nth, axis)| format!("windows on axis {nth}: {}", size_of(axis, stride(nth)))));
    if let Some(adjoint) = oracle.adjoint() {
        return [lines, super::gradient::worked(oracle, adjoint, position)].concat();
    }
    lines.push(format!("so the output is {}", show_shape(&oracle.shape)));
    if let Some((position, own)) = position.and_then(|position| Some((position, oracle.node_position(position)?))) {
        lines.extend(one_window(case, &oracle.node, own));
        lines.extend(after_the_node(case, oracle, position));
    }
    lines
}

/// Each node of a network with its shape and a few values. Those are from `position` on, where the shape is the output's.
fn node_by_node(case: &Case, oracle: &Oracle, position: Option<i64>) -> Vec<String> {
    let (graph, steps) = (case.graph(), oracle.steps());
    let activations = graph.activations();
    let line = |step: &Step| {
        let first = position.filter(|_| step.shape == oracle.shape).unwrap_or(0);
        let values = (first..volume(&step.shape)).take(LISTED).map(|at| step.dtype.show(step.values.at(at)));
        let source = graph.writer(&step.name).map_or("the input".into(), |node| {
            format!("{}({})", node.op_type, join(node.input.iter().filter(|name| activations.contains(&***name)), ", "))
        });
        let (name, shape, at) = (&step.name, show_shape(&step.shape), join(unravel(first, &step.shape), ","));
        format!("{name} is {source}, {} of {shape}, with {} from [{at}] on", step.dtype, join(values, ", "))
    };
    steps.iter().filter(|step| activations.contains(&*step.name)).map(line).collect()
}

/// What the window at `position` reads, and what it makes of that.
fn one_window(case: &Case, oracle: &WindowOracle, position: i64) -> Vec<String> {
    let (plan, show) = (&oracle.plan, |value| oracle.dtype.show(value));
    let (window, at) = (plan.window(position), join(unravel(position, &plan.shape), ","));
    let (channels, taps) = (window.channels(), taps(oracle, position, SHOWN));
    let mut lines = vec![format!("y[{at}] reads:")];
    for tap in &taps {
        let what = match tap.value {
            Some(value) => format!("= {}", show(value)),
            None if tap.overhang => "is past the end pad".into(),
            None => "is padding".into(),
        };
        let times = tap.weight.map_or(String::new(), |weight| format!(", times {}", show(weight)));
        lines.push(format!("  x[{},{},{}] {what}{times}", window.image, channels.start, join(&tap.at, ",")));
    }
    let all = if plan.axes[0].transposed || plan.axes[0].is_adaptive() { window.len() } else { plan.terms() };
    let rest = if oracle.reduce == Reduce::Scatter { 0 } else { all - taps.len() as i64 };
    if rest > 0 {
        lines.push(format!("  and {rest} more taps"));
    }
    lines.push(match (oracle.at(position), oracle.reduce) {
        (Expected::Undefined, _) => "no tap lies on the input, so it has no defined value".into(),
        (Expected::Unjudged | Expected::Between { .. }, _) => {
            format!("its terms are too large or too many for {}", oracle.dtype)
        }
        (Expected::Value { value, .. }, Reduce::Max) => {
            let index = oracle.index_at(position).filter(|_| case.node.indices);
            format!(
                "the largest is {}{}",
                show(value),
                index.map_or(String::new(), |index| format!(", at index {index}"))
            )
        }
        (Expected::Value { value, .. }, Reduce::Mean) => {
            let mut sum = 0.0;
            window.for_each(|offset, _| sum += oracle.sources[0].at(offset));
            let counted = match () {
                () if case.node.int(Attr::DivisorOverride).is_some() => "divisor_override",
                () if case.node.flag(Attr::CountIncludePad) => "the taps on the input or its pads",
                () => "the taps on the input",
            };
            let divisor = oracle.divisor(&window);
            format!("the sum is {}, and the divisor, {counted}, is {divisor}, which gives {}", show(sum), show(value))
        }
        (Expected::Value { value, .. }, Reduce::Norm) => format!("their {}-norm is {}", case.node.p(), show(value)),
        (Expected::Value { value, .. }, Reduce::Scatter) => {
            format!("what has the index {position} goes here, and otherwise 0, which gives {}", show(value))
        }
        (Expected::Value { value, .. }, Reduce::Dot) => {
            let bias =
                oracle.sources.get(2).map_or(String::new(), |b| format!(" and the bias {}", show(b.at(window.filter))));
            format!("the products{bias} add up to {}", show(value))
        }
    });
    lines
}

/// What the neighbours after the node and a QuantizeLinear make of the output at `position`.
fn after_the_node(case: &Case, oracle: &Oracle, position: i64) -> Vec<String> {
    let (steps, show) = (oracle.steps(), |value| oracle.node.dtype.show(value));
    // An integer operator rounds by itself.
    let real = match steps.iter().rfind(|step| step.dtype.is_float() && step.shape == oracle.shape) {
        Some(step) if !case.after.is_empty() => Some(step.values.at(position)),
        _ => oracle.node_position(position).and_then(|own| oracle.node.at(own).value()),
    };
    let Some(real) = real.filter(|_| oracle.at(position).value().is_some()) else { return vec![] };
    let after = (!case.after.is_empty()).then(|| format!("after {}, that is {}", nodes(&case.after), show(real)));
    let rounded = case.quantised().pop().filter(|tensor| tensor.name == "y").map(|y| {
        let (quantiser, channel) = (&y.quantiser, y.channel(position));
        let (scale, zero_point) = (show(quantiser.scale(channel)), quantiser.zero_point(channel));
        let integer = quantiser.quantise(channel, real);
        format!("round({} / {scale}) + {zero_point}, within {}, is {integer}", show(real), quantiser.dtype)
    });
    after.into_iter().chain(rounded).collect()
}

fn nodes(neighbours: &[Neighbour]) -> String {
    join(neighbours.iter().filter(|one| **one != Neighbour::Output).map(Neighbour::kind), " and ")
}

/// What the integers of a tensor stand for.
fn real_values(tensor: &Quantised) -> String {
    let (Quantised { name, quantiser, .. }, channels) = (tensor, tensor.channels());
    let list = |number: fn(&Quantiser, i64) -> f64| match quantiser.per_channel {
        true => {
            format!("[{}]", abridge(&join((0..channels).map(|channel| number(quantiser, channel) as f32), ", "), 60))
        }
        false => (number(quantiser, 0) as f32).to_string(),
    };
    format!("{name} is (its {} - {}) x {}", quantiser.dtype, list(Quantiser::zero_point), list(Quantiser::scale))
}

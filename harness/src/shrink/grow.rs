//! The opposite of a shrink: a minimal case at a real layer's size, with a usual window and calibrated scales.

use super::variations::counts;
use crate::edit::{AxisParams, Edit};
use crate::generate::{Window, output_step, usual_windows};
use crate::judge::Subject;
use crate::signature::Trigger;
use convict_core::graph::Graph;
use convict_core::neighbour::Number;
use convict_core::schema::{Form, Reduce};
use convict_core::tensor::{Filling, Random, Role, Tensor};
use convict_core::{Attr, Case, Data, Neighbour, Recipe};

const CHANNELS: i64 = 32;
/// The extent of each axis, by the number of spatial axes.
const EXTENTS: [i64; 3] = [196, 14, 8];
/// How many windows of each layout are tried.
const WINDOWS: usize = 2;

/// The ordinary layers that are like `minimal` and have its `trigger`. The most ordinary comes first.
pub fn grown(minimal: &Subject, trigger: &Trigger) -> Vec<Subject> {
    let (case, needs) = (&minimal.case, trigger.in_common(&Trigger::of(minimal)));
    if minimal.oracle.is_err() || !(1..=EXTENTS.len()).contains(&case.rank()) || minimal.is_large() {
        return vec![];
    }
    let fit = |case: Case| {
        let is_layer = case.check_limits().is_ok() && case.plan().is_ok_and(|plan| plan.is_layer());
        let subject = is_layer.then(|| Subject::new(calibrated(case)));
        subject.filter(|own| own.is_ordinary() && needs.is_in(&Trigger::of(own)))
    };
    if case.network.is_some() {
        return Vec::from_iter(case.with_graph(widened(case)).ok().and_then(fit));
    }
    let (mut all, case) = (Vec::new(), as_exported(case));
    let ranks = (case.rank() == 1).then(|| case.with(Case::add_axis)).into_iter().chain([case.clone()]);
    for layout in ranks.flat_map(|own| layouts(&own)) {
        let with = |window| with_window(&layout, &case, window);
        all.extend(usual_windows(case.op()).into_iter().map(with).filter_map(fit).take(WINDOWS));
        all.extend(own_windows(&case).into_iter().map(with).find_map(fit));
    }
    all.dedup_by(|a, b| a.case == b.case);
    all.sort_by_key(|own| (own.case.rank() != 2, own.profile.all.count_seldom()));
    all
}

/// With varied data, and with ReLU6 for a Clip that lacks a bound.
fn as_exported(case: &Case) -> Case {
    case.with(|case| {
        let is_real = matches!(case.data, Data::Recipe(Recipe::Real, _));
        case.data = Data::Recipe(if is_real { Recipe::Real } else { Recipe::Ints }, 1);
        for neighbour in case.before.iter_mut().chain(&mut case.after) {
            if matches!(neighbour, Neighbour::Clip { min: None, .. } | Neighbour::Clip { max: None, .. }) {
                *neighbour = Neighbour::Clip { min: Some(Number::new(0.0)), max: Some(Number::new(6.0)) };
            }
        }
    })
}

/// With a layer's channels and extents: even, odd, and then as a stem or in wider groups.
fn layouts(case: &Case) -> [Case; 3] {
    let (groups, _, filters) = counts(case);
    let (usual, other) = match groups {
        1 => ((1, CHANNELS, filters.max(CHANNELS)), (1, 3, CHANNELS)),
        _ => ((CHANNELS, 1, filters), (groups, CHANNELS / 2, CHANNELS / 2)),
    };
    [(usual, 0), (usual, 1), (other, 0)].map(|((groups, channels, filters), odd)| {
        case.with(|case| {
            case.set_channels(groups, channels, filters);
            for axis in 0..case.rank() {
                let size = EXTENTS[case.rank() - 1] + odd;
                case.set_axis_params(axis, AxisParams { size, ..case.axis_params(axis) });
            }
        })
    })
}

/// The window of the minimal case, and those that are a step wider. No real pool has a kernel of 1.
fn own_windows(case: &Case) -> Vec<Window> {
    let axes = (0..case.rank()).map(|axis| case.axis_params(axis));
    let widest = |number: fn(AxisParams) -> i64| axes.clone().map(number).max().unwrap_or(1);
    let (kernel, stride) = (widest(|own| own.kernel), widest(|own| own.stride));
    let pad = widest(|own| own.pad_begin.max(own.pad_end));
    let is_real = |own: &Window| {
        let has_window = !matches!(case.op().schema().form, Form::Global | Form::Adaptive);
        has_window && (own.0 > 1 || case.node.weights.is_some()) && own.0.max(own.1) <= 16
    };
    [(kernel, stride, pad), (kernel + 1, stride, pad), (kernel + 1, stride, pad + 1)]
        .into_iter()
        .filter(is_real)
        .collect()
}

/// `layout` with this window on every axis. An axis that `minimal` dilates stays dilated.
fn with_window(layout: &Case, minimal: &Case, (kernel, stride, pad): Window) -> Case {
    let has_pads = layout.node.has_explicit_pads() && !layout.node.attrs.contains_key(&Attr::OutputShape);
    layout.with(|case| {
        for axis in 0..case.rank() {
            let dilation = minimal.axis_params(axis.min(minimal.rank() - 1)).dilation.min(2);
            let (size, pad) = (case.x[2 + axis], if has_pads { pad * dilation } else { 0 });
            case.set_axis_params(axis, AxisParams { size, kernel, stride, dilation, pad_begin: pad, pad_end: pad });
        }
        // As a converter from TensorFlow states it.
        if case.op().schema().form == Form::Transposed && case.node.attrs.contains_key(&Attr::OutputShape) {
            case.node.set(Attr::OutputShape, Vec::from_iter(case.x[2..].iter().map(|size| size * stride)));
        }
    })
}

/// With the output scale that a quantiser would give a convolution of its size.
fn calibrated(mut case: Case) -> Case {
    let plan = case.plan().ok().filter(|_| case.op().schema().reduce == Reduce::Dot && case.network.is_none());
    let step =
        plan.zip(case.quantisation.as_ref()).map(|(plan, own)| output_step(&case, &plan, &own.x, own.w.as_ref()));
    if let Some((step, y)) = step.zip(case.quantisation.as_mut().and_then(|own| own.y.as_mut())) {
        y.scales = vec![Number::new(step)];
    }
    case
}

/// The graph of a network, with more channels throughout and longer inputs.
fn widened(case: &Case) -> Graph {
    let mut graph = case.graph().into_owned();
    let axes = Vec::from_iter(graph.tensors.iter().map(|tensor| operand_of(&graph, &tensor.name)));
    for (tensor, operand) in graph.tensors.iter_mut().zip(axes) {
        let (is_fed, shape) = (tensor.fed, tensor.shape.to_mut());
        match (operand, &mut shape[..]) {
            (Some(1), [filters, channels, ..]) => (*filters, *channels) = (*filters * CHANNELS, *channels * CHANNELS),
            (Some(2), [filters]) => *filters *= CHANNELS,
            (_, [_, channels, axes @ ..]) if is_fed => {
                *channels *= CHANNELS;
                axes.iter_mut().for_each(|extent| *extent += EXTENTS[case.rank() - 1] - 1);
            }
            _ => continue,
        }
        vary(tensor);
    }
    graph
}

/// 1 if `name` ends up as a convolution's weights, and 2 as its bias.
fn operand_of(graph: &Graph, name: &str) -> Option<usize> {
    let reader = graph.readers(name).next()?;
    let place = reader.input.iter().position(|input| input == name)?;
    match &*reader.op_type {
        "Conv" | "ConvTranspose" | "FusedConv" => Some(place),
        _ if place == 0 => operand_of(graph, reader.output.first()?).filter(|&place| place > 0),
        _ => None,
    }
}

/// Draws the elements of a listed tensor from up to the size of its first.
fn vary(tensor: &mut Tensor) {
    let Role::Given(listed @ Filling::Listed(_)) = &tensor.role else { return };
    let size = Some(listed.at(0).abs()).filter(|size| size.is_normal()).unwrap_or(1.0);
    let step = if tensor.dtype.is_float() { size / 8.0 } else { (size / 8.0).floor().max(1.0) };
    let low = if tensor.dtype.lowest() < 0.0 { -7 } else { 0 };
    let one_in = if tensor.fed { 1 } else { 8 };
    tensor.role = Role::Given(Filling::Random(Random { step: step as f32, one_in, ..Random::between(low, 7) }));
}

//! Plausible misreadings of the specification. Each is a general variation of the oracle, and is named only when it
//! reproduces every output that the backend gave.

use crate::edit::{AxisParams, Edit};
use crate::features::Feature;
use crate::judge::{OVERWRITTEN, Subject};
use convict_backends::POISON;
use convict_core::neighbour::{FIRST_OPSET, Fill, Number};
use convict_core::oracle::{Axis, Expected, Oracle, Padding, Plan, Reading};
use convict_core::quantisation::{Bias, Quantisation};
use convict_core::schema::Reduce;
use convict_core::{Answer, Attr, Case, DType, Neighbour, Op, unravel, volume};

enum Variation {
    /// The backend computed another node.
    Node(fn(&mut Case)),
    /// It has another geometry on each axis.
    Axis(fn(&Axis) -> Axis),
    /// It turns the right value at an offset into this.
    Value(fn(&Case, &Oracle, i64, f64) -> f64),
    /// It takes a maximum over the inputs at these offsets.
    Taps(fn(&Oracle, i64) -> Vec<i64>),
    /// It turns the right index at an offset into this.
    Index(fn(&Oracle, i64, i64) -> i64),
}

fn explicit(axis: &Axis, pad_begin: i64, pad_end: i64, ceil_mode: bool) -> Axis {
    AxisParams { pad_begin, pad_end, ..AxisParams::of(axis) }.axis(&Axis {
        padding: Padding::Explicit(0, 0),
        ceil_mode,
        ..*axis
    })
}

/// As if `auto_pad` were given, or as if it were not. The other kind of axis is left as it is.
fn where_automatic(automatic: bool, axis: &Axis, varied: Axis) -> Axis {
    if matches!(axis.padding, Padding::Explicit(..)) == automatic { *axis } else { varied }
}

/// The pads for an undilated kernel, which may be negative, around a dilated one.
fn same_without_dilation(axis: &Axis, clamped: bool) -> Axis {
    let total = ((axis.out - 1) * axis.stride + axis.kernel - axis.size).max(if clamped { 0 } else { i64::MIN });
    let begin = if axis.padding == Padding::SameLower { (total + 1) / 2 } else { total / 2 };
    let varied = explicit(axis, begin, total - begin, axis.ceil_mode);
    // C's division, which rounds a negative quotient up.
    let out = varied.out.max((axis.size + total - axis.span()) / axis.stride + 1 - i64::from(varied.dropped));
    if axis.is_same() && axis.dilation > 1 && !axis.transposed { Axis { out, ..varied } } else { *axis }
}

fn ceil_over_auto_pad(axis: &Axis) -> Axis {
    where_automatic(true, axis, explicit(axis, axis.pad_begin, axis.pad_end, axis.ceil_mode))
}

fn kept(axis: &Axis) -> Axis {
    Axis { out: axis.out + i64::from(axis.dropped), ..*axis }
}

fn without(case: &mut Case, attr: Attr) {
    case.node.attrs.remove(&attr);
}

/// `value` for a maximum, and otherwise the right one.
fn of_maximum(oracle: &Oracle, right: f64, value: f64) -> f64 {
    if oracle.node.reduce == Reduce::Max { value } else { right }
}

fn without_magnitudes(case: &Case, oracle: &Oracle, position: i64, right: f64) -> f64 {
    let (p, mut sum) = (case.node.p() as i32, 0.0);
    oracle.node.plan.window(position).for_each(|offset, _| sum += oracle.node.sources[0].at(offset).powi(p));
    if oracle.node.reduce == Reduce::Norm { oracle.node.dtype.round(sum.powf(1.0 / f64::from(p))) } else { right }
}

/// Changes the scales and zero points of a case that has some.
fn requantised(case: &mut Case, change: fn(&mut Quantisation)) {
    case.quantisation.iter_mut().for_each(|quantisation| change(quantisation));
}

/// With a Pad of the integer 0 in place of the node's own pads.
fn padded_with_zeros(case: &mut Case) {
    let (Some(quantisation), Ok(plan)) = (&case.quantisation, case.plan()) else { return };
    let value = Number::new(quantisation.x.dequantise(0, 0.0) as f32);
    if plan.axes[0].transposed || value.get() == 0.0 || !case.before.is_empty() {
        return;
    }
    let pads = plan.axes.iter().map(|axis| axis.pad_begin).chain(plan.axes.iter().map(|axis| axis.pad_end)).collect();
    case.x.iter_mut().skip(2).zip(&plan.axes).for_each(|(size, axis)| *size += axis.pad_begin + axis.pad_end);
    case.node.attrs.retain(|attr, _| ![Attr::Pads, Attr::AutoPad].contains(attr));
    case.before.push(Neighbour::Pad { pads, fill: Fill::Constant(Some(value)) });
    case.opset = case.opset.max(FIRST_OPSET);
}

/// This tells what happened and not why, and shows only where the memory was fresh.
pub const UNWRITTEN: &str = "part of the output is never written";
pub const SWALLOWED: &str = "an error is swallowed, and the output is left empty";
pub const SATURATED: &str = "pairs of products saturate in 16 bits, as documented for a CPU without VNNI";
pub const UNEVEN_TIE: &str = "a tie is not rounded to even";
pub const STRAY_STEPS: &str = "quantised tensors are a step off";
const TRANSPOSED: &str = "the Indices tensor is transposed instead of renumbered";

/// Known lists store these names.
const MISREADINGS: &[(&str, Variation)] = &[
    ("the dilation is ignored", Variation::Axis(|a| AxisParams { dilation: 1, ..AxisParams::of(a) }.axis(a))),
    ("the dilation is ignored inside the window", Variation::Axis(|a| Axis { dilation: 1, ..*a })),
    ("SAME pads are worked out without the dilation", Variation::Axis(|a| same_without_dilation(a, true))),
    ("SAME pads are worked out without the dilation", Variation::Axis(|a| same_without_dilation(a, false))),
    ("the begin pad is lost", Variation::Axis(|a| Axis { pad_begin: 0, ..*a })),
    (
        "the begin and end pads are swapped",
        Variation::Axis(|a| Axis { pad_begin: a.pad_end, pad_end: a.pad_begin, ..*a }),
    ),
    (
        "the begin pad is used at both ends",
        Variation::Axis(|a| where_automatic(false, a, explicit(a, a.pad_begin, a.pad_begin, a.ceil_mode))),
    ),
    ("the pads are ignored", Variation::Axis(|a| where_automatic(false, a, explicit(a, 0, 0, a.ceil_mode)))),
    ("ceil_mode is ignored", Variation::Node(|case| without(case, Attr::CeilMode))),
    ("the window that starts past the input is kept", Variation::Axis(kept)),
    ("ceil_mode is applied on top of auto_pad", Variation::Axis(ceil_over_auto_pad)),
    (
        "ceil_mode is applied on top of auto_pad",
        Variation::Axis(|a| where_automatic(true, a, kept(&ceil_over_auto_pad(a)))),
    ),
    ("the overhang past the end pad is counted", Variation::Axis(|a| Axis { pad_end: a.pad_end + a.stride, ..*a })),
    ("the end pad is not counted", Variation::Axis(|a| Axis { pad_end: 0, ..*a })),
    ("count_include_pad is ignored", Variation::Node(|case| without(case, Attr::CountIncludePad))),
    (
        "padding is counted without count_include_pad",
        Variation::Node(|case| {
            case.node.attrs.extend((case.op() == Op::AveragePool).then_some((Attr::CountIncludePad, 1.into())))
        }),
    ),
    ("output_padding is ignored", Variation::Node(|case| without(case, Attr::OutputPadding))),
    ("output_shape is ignored", Variation::Node(|case| without(case, Attr::OutputShape))),
    ("auto_pad is ignored", Variation::Node(|case| without(case, Attr::AutoPad))),
    ("divisor_override is ignored", Variation::Node(|case| without(case, Attr::DivisorOverride))),
    ("padding_mode is ignored", Variation::Node(|case| without(case, Attr::PaddingMode))),
    ("p is ignored", Variation::Node(|case| without(case, Attr::P))),
    ("the powers are taken of the values, not of their magnitudes", Variation::Value(without_magnitudes)),
    ("the Pad is folded into the node's own pads", Variation::Node(Case::fold_pad)),
    ("storage_order is ignored", Variation::Node(|case| without(case, Attr::StorageOrder))),
    ("padding counts as the integer 0, not as the zero point", Variation::Node(padded_with_zeros)),
    ("the input's zero point is ignored", Variation::Node(|case| requantised(case, |q| q.x.zero_points.fill(0)))),
    (
        "the weights' zero point is ignored",
        Variation::Node(|case| requantised(case, |q| q.w.iter_mut().for_each(|w| w.zero_points.fill(0)))),
    ),
    (
        "the first channel's scale is used for all",
        Variation::Node(|case| requantised(case, |q| q.quantisers_mut().for_each(|one| one.scales.truncate(1)))),
    ),
    (
        "the first channel's zero point is used for all",
        Variation::Node(|case| requantised(case, |q| q.quantisers_mut().for_each(|one| one.zero_points.truncate(1)))),
    ),
    (
        "the bias's own scale is ignored",
        Variation::Node(|case| {
            requantised(case, |q| {
                if q.b != Bias::Float {
                    q.b = Bias::Product
                }
            })
        }),
    ),
    (
        "the scales are taken to be positive",
        Variation::Node(|case| {
            requantised(case, |q| {
                q.quantisers_mut()
                    .flat_map(|one| &mut one.scales)
                    .for_each(|scale| *scale = Number::new(scale.get().abs() as f32))
            })
        }),
    ),
    (
        "the activation is dropped",
        Variation::Node(|case| case.after.retain(|one| case.quantisation.is_none() || one.is_arithmetic())),
    ),
    (
        "the bias is dropped",
        Variation::Value(|_, o, at, right| {
            right - o.node.sources.get(2).map_or(0.0, |b| b.at(o.node.plan.window(at).filter))
        }),
    ),
    (
        "padding takes part as 0",
        Variation::Value(|_, o, at, right| match o.node.plan.window(at).len() < o.node.plan.taps() {
            true => of_maximum(o, right, right.max(0.0)),
            false => right,
        }),
    ),
    ("the maximum starts at 0", Variation::Value(|_, o, _, right| of_maximum(o, right, right.max(0.0)))),
    (
        "the maximum starts at the lowest finite value",
        Variation::Value(|_, o, _, right| of_maximum(o, right, right.max(o.node.dtype.lowest()))),
    ),
    (
        "the maximum starts at float16's lowest value",
        Variation::Value(|_, o, _, right| match DType::F16.lowest() {
            floor if floor > o.node.dtype.lowest() => of_maximum(o, right, right.max(floor)),
            _ => right,
        }),
    ),
    (
        "the values pass through float32",
        Variation::Value(|_, o, _, right| of_maximum(o, right, DType::F32.round(right))),
    ),
    (
        "+inf is clamped to the highest finite value",
        Variation::Value(|_, o, _, right| right.min(o.node.dtype.highest())),
    ),
    ("a negative window start is clamped to 0, which shifts the dilated taps", Variation::Taps(clamped_start)),
    (
        "a maximum of the lowest finite value gets the first index of its plane",
        Variation::Index(|o, at, right| {
            if o.at(at).value().is_some_and(|maximum| maximum <= o.node.dtype.lowest()) {
                right - right % o.node.plan.plane()
            } else {
                right
            }
        }),
    ),
    ("indices count within one plane", Variation::Index(|o, _, right| right % o.node.plan.plane())),
    (
        "indices count within one image",
        Variation::Index(|o, _, right| right % (o.node.plan.plane() * o.node.plan.channels)),
    ),
    ("the index wraps at 32 bits", Variation::Index(|_, _, right| (right as i32).into())),
    ("the index wraps at 32 unsigned bits", Variation::Index(|_, _, right| (right as u32).into())),
    ("the index passes through a float32", Variation::Index(|_, _, right| right as f32 as i64)),
    (TRANSPOSED, Variation::Index(transposed)),
];

fn clamped_start(oracle: &Oracle, position: i64) -> Vec<i64> {
    let window = oracle.node.plan.window(position);
    let mut plan = oracle.node.plan.clone();
    for (nth, axis) in plan.axes.iter_mut().enumerate() {
        let start = axis.start(window.coordinate(nth)).min(0);
        axis.pad_begin += start;
        axis.kernel = (axis.span() + start - 1).div_euclid(axis.dilation).max(0) + 1;
    }
    let mut offsets = Vec::new();
    plan.window(position).for_each(|offset, _| offsets.push(offset));
    offsets
}

/// The row-major index of the output whose spatial coordinates are these, read in reverse.
fn transposed(oracle: &Oracle, position: i64, right: i64) -> i64 {
    let (extents, pixel) = (&oracle.shape[2..], position % oracle.node.plan.pixels());
    let reversed: Vec<i64> = extents.iter().rev().copied().collect();
    let source =
        unravel(pixel, &reversed).iter().rev().zip(extents).fold(0, |offset, (at, extent)| offset * extent + at);
    oracle.node.offset_of_maximum(position - pixel + source).unwrap_or(right)
}

/// The misreadings that give exactly `answer`, which must differ from the oracle's.
pub fn misreadings(subject: &Subject, answer: &Answer) -> Vec<String> {
    let (case, Ok(oracle)) = (&subject.case, &subject.oracle) else { return vec![] };
    let outputs = answer.values.iter().enumerate().map(|(nth, &value)| (answer.position(nth), value));
    let gives_all = |own: &Oracle| outputs.clone().all(|(at, value)| is_allowed(own, at, value));
    let differs = || !gives_all(oracle);
    let has_own_shape = answer.shape == oracle.shape;
    // Where only a tie or the intermediate output is off, every variation that changes nothing would pass for an explanation.
    let has_its_indices = || {
        let is_allowed = |(nth, &index): (usize, &i64)| oracle.allows_index(answer.position(nth), index);
        answer.indices_shape.iter().all(|shape| *shape == answer.shape)
            && answer.indices.iter().enumerate().all(is_allowed)
    };
    if has_own_shape && !differs() && has_its_indices() {
        return Vec::from_iter(answer.overwrote_input.then(|| OVERWRITTEN.into()));
    }
    // Saturated outputs are often what some misreading would give too.
    if has_own_shape && differs() && oracle.saturated().any(|lossy| gives_all(&lossy)) {
        return vec![SATURATED.into()];
    }
    if has_own_shape && subject.profile.all.has(Feature::Quantised) && differs() && gives_all(&oracle.moving_ties()) {
        return vec![UNEVEN_TIE.into()];
    }
    if has_own_shape
        && case.network.is_some()
        && differs()
        && is_slight(case, oracle, answer)
        && gives_all(&oracle.straying())
    {
        return vec![STRAY_STEPS.into()];
    }
    // A quantised case's recipe follows its zero points.
    let fixed = if case.quantisation.is_some() && !oracle.is_large() { &case.spelt_out() } else { case };
    let reproduces = |variation: &Variation| match variation {
        // Each is about one node. Working a layer out again for each would take seconds, and its minimal case will tell.
        _ if case.network.is_some() || oracle.node.plan.is_layer() && oracle.node.plan.work() > 1 << 20 => false,
        Variation::Node(change) => {
            let varied = fixed.with(change);
            varied != *fixed
                && varied.incoming_shape() == case.incoming_shape()
                && varied.check_limits().is_ok()
                && Oracle::new(&varied).is_ok_and(|varied| gives(case, &varied, variation, answer))
        }
        // Indices, and constants after the node, were made for the right shape.
        Variation::Axis(_) if oracle.node.reduce == Reduce::Scatter || case.axes_spanned_after().next().is_some() => {
            false
        }
        Variation::Axis(_) if !case.node.is_onnx() => false,
        Variation::Axis(change) => {
            let axes: Vec<Axis> = oracle.node.plan.axes.iter().map(change).collect();
            let plan = oracle.node.plan.with_axes(axes);
            let fits = case.incoming_shape().is_none_or(|shape| shape == plan.shape);
            fits && plan != oracle.node.plan && gives(case, &Oracle::with_plan(case, plan), variation, answer)
        }
        // The rest are about a forward pass.
        _ if case.backward.is_some() => false,
        Variation::Taps(_) if oracle.node.reduce != Reduce::Max => false,
        // With the node's own taps, it would only be another reading of a NaN.
        Variation::Taps(taps) if !outputs.clone().any(|(at, _)| moves_a_tap(oracle, at, *taps)) => false,
        // These compute on the node's own values, which a quantised output does not hold.
        Variation::Taps(_) | Variation::Value(_) if case.is_requantised() || oracle.shape != oracle.node.plan.shape => {
            false
        }
        _ => gives(case, oracle, variation, answer),
    };
    // If the elements are right as they stand and only the shape of Indices is off, every variation that changes
    // nothing here would pass for an explanation.
    let misshapen = answer.indices_shape.as_ref().is_some_and(|shape| *shape != answer.shape);
    let reversed = answer.indices_shape.as_deref().unwrap_or(&[]).iter().skip(2).rev().eq(answer.shape.iter().skip(2));
    let possible = |name: &str| !misshapen || reversed && name == TRANSPOSED;
    let mut found: Vec<String> = MISREADINGS
        .iter()
        .filter(|(name, variation)| possible(name) && reproduces(variation))
        .map(|(name, _)| (*name).into())
        .collect();
    found.dedup();
    if found.is_empty() && volume(&answer.shape) == 0 && answer.shape.first() != oracle.shape.first() {
        found.push(SWALLOWED.into());
    }
    let poison = case.output_type().read(&[POISON; 8], 0);
    let unwritten = |(nth, &value): (usize, &f64)| value == poison || oracle.at(answer.position(nth)).allows(value);
    if answer.shape == oracle.shape
        && answer.values.contains(&poison)
        && answer.values.iter().enumerate().all(unwritten)
    {
        found.extend(case.output_type().is_float().then(|| UNWRITTEN.into()));
    }
    found
}

fn moves_a_tap(oracle: &Oracle, position: i64, taps: fn(&Oracle, i64) -> Vec<i64>) -> bool {
    let mut own = Vec::new();
    if position < oracle.node.plan.outputs() {
        oracle.node.plan.window(position).for_each(|offset, _| own.push(offset));
    }
    !own.is_empty() && own != taps(oracle, position)
}

/// Through many layers, steps could add up to anything. In sound networks they come to a small part of the range.
fn is_slight(case: &Case, oracle: &Oracle, answer: &Answer) -> bool {
    let right =
        Vec::from_iter((0..answer.values.len()).map(|nth| oracle.at(answer.position(nth)).value().unwrap_or(0.0)));
    let range = right.iter().copied().fold(0.0, f64::max) - right.iter().copied().fold(0.0, f64::min);
    let squares: f64 = right.iter().zip(&answer.values).map(|(right, actual)| (right - actual).powi(2)).sum();
    case.windows().len() == 1 || (squares / right.len() as f64).sqrt() <= 0.02 * range
}

/// A tie may go either way.
fn is_allowed(oracle: &Oracle, position: i64, actual: f64) -> bool {
    let expected = oracle.at(position);
    let is_other_side = || oracle.is_alternative(Reading::Tie, position, actual, None) == Some(true);
    expected.allows(actual) || expected.reading() == Some(Reading::Tie) && is_other_side()
}

fn gives(case: &Case, oracle: &Oracle, variation: &Variation, answer: &Answer) -> bool {
    let right = case.plan();
    let compared = std::cell::Cell::new(!right.as_ref().is_ok_and(|right| right.shape == oracle.node.plan.shape));
    let matches = |(nth, &actual): (usize, &f64)| {
        let position = answer.position(nth);
        let Expected::Value { value, tolerance, reading } = oracle.at(position) else {
            // A variation that moves a window off the input accounts for what an empty window gives.
            let is_filled = |plan: &Plan| position < plan.outputs() && plan.window(position).len() > 0;
            let emptied = |right: &Plan| is_filled(right) && !is_filled(&oracle.node.plan);
            let is_empty_value = actual == 0.0 || actual.is_nan() || actual <= case.dtype.lowest();
            compared.set(
                compared.get()
                    || oracle.at(position).value().is_some()
                    || is_empty_value && right.as_ref().is_ok_and(emptied),
            );
            return oracle.at(position).allows(actual);
        };
        compared.set(true);
        let index = answer.indices.get(nth).copied();
        match variation {
            // Where the value is off, so may the index be.
            Variation::Value(change) => {
                let changed = change(case, oracle, position, value);
                let moved = changed != value && !(changed.is_nan() && value.is_nan());
                let index_fits = moved || index.is_none_or(|index| oracle.allows_index(position, index));
                Expected::Value { value: changed, tolerance, reading }.allows(actual) && index_fits
            }
            Variation::Taps(taps) => {
                let (offsets, at) = (taps(oracle, position), |offset: i64| oracle.node.sources[0].at(offset));
                let maximum = offsets.iter().map(|&offset| at(offset)).fold(f64::NEG_INFINITY, f64::max);
                let holds_it =
                    |index| offsets.iter().any(|&one| at(one) == maximum && oracle.node.index_of(one) == index);
                let keeps_nan = actual.is_nan() && offsets.iter().any(|&offset| at(offset).is_nan());
                keeps_nan || actual == maximum && index.is_none_or(holds_it)
            }
            Variation::Index(change) => {
                let changed = |right| Some(change(oracle, position, right)) == index;
                oracle.at(position).allows(actual) && oracle.indices_of(position).into_iter().any(changed)
            }
            _ => is_allowed(oracle, position, actual) && index.is_none_or(|index| oracle.allows_index(position, index)),
        }
    };
    oracle.shape == answer.shape && answer.values.iter().enumerate().all(matches) && compared.get()
}

//! Plausible misreadings of the specification. Each is a general variation of the oracle, and is named only when it
//! reproduces every output that the backend gave.

use crate::edit::{AxisParams, Edit};
use crate::judge::Subject;
use convict_backends::POISON;
use convict_core::neighbour::{FIRST_OPSET, Fill, Number};
use convict_core::oracle::{Axis, Expected, Oracle, Padding, Plan};
use convict_core::quantisation::{Bias, Quantisation};
use convict_core::schema::Reduce;
use convict_core::{Answer, Attr, Case, Neighbour, Op, unravel, volume};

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
    if oracle.reduce == Reduce::Max { value } else { right }
}

fn without_magnitudes(case: &Case, oracle: &Oracle, position: i64, right: f64) -> f64 {
    let (p, mut sum) = (case.node.p() as i32, 0.0);
    oracle.plan.window(position).for_each(|offset, _| sum += oracle.sources[0].at(offset).powi(p));
    if oracle.reduce == Reduce::Norm { oracle.dtype.round(sum.powf(1.0 / f64::from(p))) } else { right }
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
        Variation::Value(|_, o, at, right| right - o.sources.get(2).map_or(0.0, |b| b.at(o.plan.window(at).filter))),
    ),
    (
        "padding takes part as 0",
        Variation::Value(|_, o, at, right| match o.plan.window(at).len() < o.plan.taps() {
            true => of_maximum(o, right, right.max(0.0)),
            false => right,
        }),
    ),
    ("the maximum starts at 0", Variation::Value(|_, o, _, right| of_maximum(o, right, right.max(0.0)))),
    (
        "the maximum starts at the lowest finite value",
        Variation::Value(|_, o, _, right| of_maximum(o, right, right.max(o.dtype.lowest()))),
    ),
    ("+inf is clamped to the highest finite value", Variation::Value(|_, o, _, right| right.min(o.dtype.highest()))),
    ("a negative window start is clamped to 0, which shifts the dilated taps", Variation::Taps(clamped_start)),
    (
        "a maximum of the lowest finite value gets the first index of its plane",
        Variation::Index(|o, at, right| {
            if o.at(at).value().is_some_and(|maximum| maximum <= o.dtype.lowest()) {
                right - right % o.plan.plane()
            } else {
                right
            }
        }),
    ),
    ("indices count within one plane", Variation::Index(|o, _, right| right % o.plan.plane())),
    ("indices count within one image", Variation::Index(|o, _, right| right % (o.plan.plane() * o.plan.channels))),
    ("the index wraps at 32 bits", Variation::Index(|_, _, right| (right as i32).into())),
    ("the index wraps at 32 unsigned bits", Variation::Index(|_, _, right| (right as u32).into())),
    ("the index passes through a float32", Variation::Index(|_, _, right| right as f32 as i64)),
    (TRANSPOSED, Variation::Index(transposed)),
];

fn clamped_start(oracle: &Oracle, position: i64) -> Vec<i64> {
    let window = oracle.plan.window(position);
    let mut plan = oracle.plan.clone();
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
    let (extents, pixel) = (&oracle.plan.shape[2..], position % oracle.plan.pixels());
    let reversed: Vec<i64> = extents.iter().rev().copied().collect();
    let source =
        unravel(pixel, &reversed).iter().rev().zip(extents).fold(0, |offset, (at, extent)| offset * extent + at);
    oracle.offset_of_maximum(position - pixel + source).unwrap_or(right)
}

/// The misreadings that give exactly `answer`, which must differ from the oracle's.
pub fn misreadings(subject: &Subject, answer: &Answer) -> Vec<String> {
    let (case, Ok(oracle)) = (&subject.case, &subject.oracle) else { return vec![] };
    let differing = |(nth, &value): (usize, &f64)| {
        Some((answer.position(nth), value)).filter(|&(at, _)| !is_allowed(oracle, at, value))
    };
    let differing = || answer.values.iter().enumerate().filter_map(differing);
    let has_own_shape = answer.shape == oracle.plan.shape;
    // Where only a tie or the intermediate output is off, every variation that changes nothing would pass for an explanation.
    let has_its_indices = || {
        let is_allowed = |(nth, &index): (usize, &i64)| oracle.allows_index(answer.position(nth), index);
        answer.indices_shape.iter().all(|shape| *shape == answer.shape)
            && answer.indices.iter().enumerate().all(is_allowed)
    };
    if has_own_shape && differing().next().is_none() && has_its_indices() {
        return vec![];
    }
    // Saturated outputs are often what some misreading would give too.
    if has_own_shape && differing().next().is_some() && oracle.saturation_explains(case, differing()) {
        return vec![SATURATED.into()];
    }
    // A quantised case's recipe follows its zero points.
    let fixed = if case.quantisation.is_some() && !oracle.plan.is_large() { &case.spelt_out() } else { case };
    let reproduces = |variation: &Variation| match variation {
        Variation::Node(change) => {
            let varied = fixed.with(change);
            varied != *fixed
                && varied.check_limits().is_ok()
                && Oracle::new(&varied).is_ok_and(|varied| gives(case, &varied, variation, answer))
        }
        // Indices, and constants after the node, were made for the right shape.
        Variation::Axis(_) if oracle.reduce == Reduce::Scatter || case.axes_spanned_after().next().is_some() => false,
        Variation::Axis(change) => {
            let axes: Vec<Axis> = oracle.plan.axes.iter().map(change).collect();
            let shape = oracle.plan.shape[..2].iter().copied().chain(axes.iter().map(|axis| axis.out)).collect();
            gives(case, &Oracle::with_plan(case, Plan { axes, shape, ..oracle.plan.clone() }), variation, answer)
        }
        Variation::Taps(_) if oracle.reduce != Reduce::Max => false,
        // These compute on the node's own values, which a quantised output does not hold.
        Variation::Taps(_) | Variation::Value(_) if oracle.quantiser.is_some() => false,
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
    if found.is_empty() && volume(&answer.shape) == 0 && answer.shape.first() != oracle.plan.shape.first() {
        found.push(SWALLOWED.into());
    }
    let poison = case.output_type().read(&[POISON; 8], 0);
    let unwritten = |(nth, &value): (usize, &f64)| value == poison || oracle.at(answer.position(nth)).allows(value);
    if answer.shape == oracle.plan.shape
        && answer.values.contains(&poison)
        && answer.values.iter().enumerate().all(unwritten)
    {
        found.extend(case.output_type().is_float().then(|| UNWRITTEN.into()));
    }
    found
}

/// A tie may go either way.
fn is_allowed(oracle: &Oracle, position: i64, actual: f64) -> bool {
    oracle.at(position).allows(actual) || oracle.other_side_of_tie(position) == Some(actual)
}

fn gives(case: &Case, oracle: &Oracle, variation: &Variation, answer: &Answer) -> bool {
    let right = case.model_plan();
    let compared = std::cell::Cell::new(!right.as_ref().is_ok_and(|right| right.shape == oracle.plan.shape));
    let matches = |(nth, &actual): (usize, &f64)| {
        let position = answer.position(nth);
        let Expected::Value { value, tolerance, reading } = oracle.at(position) else {
            // A variation that moves a window off the input accounts for what an empty window gives.
            let emptied = |right: &Plan| right.window(position).len() > 0 && oracle.plan.window(position).len() == 0;
            let is_empty_value = actual == 0.0 || actual.is_nan() || actual <= case.dtype.lowest();
            compared.set(compared.get() || is_empty_value && right.as_ref().is_ok_and(emptied));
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
                let (offsets, at) = (taps(oracle, position), |offset: i64| oracle.sources[0].at(offset));
                let maximum = offsets.iter().map(|&offset| at(offset)).fold(f64::NEG_INFINITY, f64::max);
                let holds_it = |index| offsets.iter().any(|&one| at(one) == maximum && oracle.index_of(one) == index);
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
    oracle.plan.shape == answer.shape && answer.values.iter().enumerate().all(matches) && compared.get()
}

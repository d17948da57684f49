//! QuantizeLinear and DequantizeLinear. ONNX Runtime's quantiser writes its own for 4 and 16 bits before opset 21.

use super::{MICROSOFT, Operator};
use crate::evaluate::{Call, Fair, Flow, Integers, Manner, Values};
use crate::geometry::Reading;
use crate::proto::Attribute;
use crate::quantisation::{DEQUANTIZE, PER_CHANNEL_OPSET, QUANTIZE, VERSIONS};
use crate::{DType, volume};
use anyhow::{Result, ensure};

/// The roundings of a requantisation: two products of scales, a quotient, a conversion and a product.
const ROUNDINGS: f64 = 5.0;
/// From here on they take 4 and 16 bits.
const WIDTHS_OPSET: i64 = 21;

const EITHER: Operator = Operator { since: VERSIONS[0], inputs: 2..=3, ..Operator::PLAIN };
const FORWARD: Operator = Operator {
    name: QUANTIZE,
    attributes: &[("axis", Attribute::INT), ("saturate", Attribute::INT)],
    compute: quantise,
    python: "
def QuantizeLinear(x, scale, zero_point=np.uint8(0), axis=1, saturate=1):
    bits, is_signed = int(str(zero_point.dtype).lstrip('uint')), str(zero_point.dtype).startswith('int')
    lowest = -(2 ** (bits - 1)) if is_signed else 0
    steps = np.round(x / along(scale, x, axis))  # a tie rounds to even
    return np.clip(steps + along(zero_point, x, axis), lowest, lowest + 2**bits - 1)",
    ..EITHER
};
const BACK: Operator = Operator {
    name: DEQUANTIZE,
    attributes: &[("axis", Attribute::INT)],
    compute: dequantise,
    python: "
def DequantizeLinear(x, scale, zero_point=None, axis=1):
    return (x.astype(np.float64) - along(0 if zero_point is None else zero_point, x, axis)) * along(scale, x, axis)",
    ..EITHER
};

pub const OPERATORS: &[Operator] =
    &[FORWARD, BACK, Operator { domain: MICROSOFT, ..FORWARD }, Operator { domain: MICROSOFT, ..BACK }];

/// A scale and a zero point for each element of the first input, whose integers are of `dtype`.
fn settings(call: &Call, dtype: DType) -> Result<[Flow; 2]> {
    let (shape, scale) = (call.input(0)?.shape.clone(), call.input(1)?);
    let zero_point = call.optional(2).unwrap_or_else(|| Values::scalar(dtype, 0.0));
    let is_own = !call.node.is_standard();
    let has_type = dtype.is_8_bit() || dtype.is_4_or_16_bit_integer() && (is_own || call.opset >= WIDTHS_OPSET);
    ensure!(has_type || dtype == DType::I32 && call.node.op_type == DEQUANTIZE, "it takes no {dtype} at this opset");
    // Only ConvInteger's inner nodes have a float64 scale.
    ensure!(scale.dtype == DType::F32 || call.is_inner(), "convict knows it for float32 scales only");
    ensure!(zero_point.dtype == dtype, "its zero point has another type");
    ensure!(
        call.optional(2).is_none() || call.is_inner() || scale.len() == zero_point.len(),
        "its settings differ in size"
    );
    let spread = |setting: Flow| {
        if setting.len() == 1 && setting.shape.len() <= 1 {
            return if shape.is_empty() { Ok(setting) } else { setting.broadcast(&shape) };
        }
        let axis = call.axis(call.node.int("axis").unwrap_or(1), shape.len())?;
        let (channels, plane) = (shape[axis], volume(&shape[axis + 1..]));
        let fits = setting.shape == [channels] && (is_own || call.opset >= PER_CHANNEL_OPSET);
        ensure!(fits, "a scale or a zero point is neither one number nor one for each channel");
        Ok(setting.view(shape.clone(), move |position| position / plane % channels))
    };
    Ok([spread(scale)?, spread(zero_point)?])
}

fn dequantise(call: &Call) -> Result<Vec<Flow>> {
    let values = call.input(0)?;
    let [scales, zero_points] = settings(call, values.dtype)?;
    let (dtype, shape) = (scales.dtype, values.shape.clone());
    let integers = Integers { values: values.clone(), scales: scales.clone(), zero_points: zero_points.clone() };
    // Its magnitude has the zero point in it, since a kernel may compute on the integers and subtract that after.
    // Behind a QuantizeLinear it has the ends of the type too, from which a fused pair counts its steps.
    let ends = if values.stored.is_some() { values.dtype.highest() - values.dtype.lowest() } else { 0.0 };
    let real = call.values(dtype, shape, move |position| {
        let scale = scales.at(position);
        let mut real = (values.at(position) - zero_points.at(position)) * scale;
        if scale.is_power_of_two() && real.is_exact_in(dtype) {
            real.roundings = 0;
            return real;
        }
        real.magnitude += ends * scale.magnitude;
        Call::folded(real)
    })?;
    Ok(vec![Values { quantised: Some(integers), ..real }.into()])
}

fn quantise(call: &Call) -> Result<Vec<Flow>> {
    let (x, manner) = (call.input(0)?, call.manner());
    ensure!(x.dtype == DType::F32, "convict knows it for float32 only");
    let dtype = call.optional(2).map_or(DType::U8, |zero_point| zero_point.dtype);
    let [scales, zero_points] = settings(call, dtype)?;
    call.output(dtype, x.shape.clone(), move |at| rounded(x.at(at), scales.at(at), zero_points.at(at), dtype, manner))
}

fn rounded(x: Fair, scale: Fair, zero_point: Fair, dtype: DType, manner: Manner) -> Fair {
    let settled = x.settled(manner.precision_of(DType::F32));
    if !(settled.is_finite() && scale.is_point() && scale.value != 0.0 && zero_point.is_point()) {
        return Fair::UNJUDGED;
    }
    let integer = |steps: f64| (steps.round_ties_even() + zero_point.value).clamp(dtype.lowest(), dtype.highest());
    let (steps, ends) = (DType::F32.round(x.value) / scale.value, settled.through(|end| end / scale.value));
    // A kernel may add the zero point before it rounds, so the error is that of a number larger by the type's range.
    let slack = ROUNDINGS * DType::F32.unit_roundoff() * (steps.abs() + dtype.highest() - dtype.lowest());
    let slack = slack + f64::from(u8::from(manner.strays));
    let [value, low, high] = [steps, ends.low - slack, ends.high + slack].map(integer);
    let [even, either] =
        [(value, value), (low, high)].map(|(low, high)| Fair::integer(value, low, high).resting_on(x.reading));
    match x.is_point() && steps.fract().abs() == 0.5 && high - low == 1.0 && !manner.strays {
        // Neither a sum nor a rescaling can have moved this tie.
        true if x.roundings == 0 && scale.is_power_of_two() && manner.precision.is_none() && !manner.moves_ties => even,
        true => manner.allowing(Reading::Tie, even, either),
        false => either,
    }
}

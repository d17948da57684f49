//! QLinearConv and ConvInteger, as the float convolution of the values that their integers stand for.

use super::{Operator, window};
use crate::evaluate::{Call, Flow, Values};
use crate::lower::attribute;
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use crate::{DType, case::Value};
use anyhow::{Result, ensure};

const INTEGER: Operator = Operator { since: 10, attributes: window::ATTRIBUTES, ..Operator::PLAIN };

pub const OPERATORS: &[Operator] = &[
    Operator {
        name: "QLinearConv",
        inputs: 8..=9,
        compute: requantised,
        python: "
def QLinearConv(x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, b=None, **attributes):
    x, w = DequantizeLinear(x, x_scale, x_zero), DequantizeLinear(w, w_scale, w_zero, axis=0)
    return QuantizeLinear(Conv(x, w, None if b is None else b * x_scale * w_scale, **attributes), y_scale, y_zero)",
        quantises: Some("Conv"),
        ..INTEGER
    },
    Operator {
        name: "ConvInteger",
        inputs: 2..=4,
        compute: unscaled,
        python: "
def ConvInteger(x, w, x_zero=None, w_zero=None, **attributes):
    return Conv(DequantizeLinear(x, 1, x_zero), DequantizeLinear(w, 1, w_zero, axis=0), **attributes)",
        ..INTEGER
    },
];

/// Only the weights and the bias may have a scale for each filter.
fn real(call: &Call, integers: Flow, scale: Flow, zero_point: Option<Flow>) -> Result<Option<Flow>> {
    let along_filters = vec![attribute("axis", &Value::Int(0))];
    call.apply(DEQUANTIZE, &[Some(integers), Some(scale), zero_point], along_filters).map(Some)
}

/// The operands at `bytes` have 8 bits, and the settings at `scalars` are one number.
fn check(call: &Call, bytes: &[usize], scalars: &[usize]) -> Result<()> {
    let all = |places: &[usize]| Vec::from_iter(places.iter().filter_map(|&nth| call.optional(nth)));
    ensure!(all(bytes).iter().all(|one| one.dtype.is_8_bit()), "it takes uint8 and int8");
    ensure!(all(scalars).iter().all(|one| one.len() == 1), "only its weights can be quantised for each filter");
    Ok(())
}

fn requantised(call: &Call) -> Result<Vec<Flow>> {
    check(call, &[0, 3, 7], &[1, 2, 6, 7])?;
    let operand = |nth: usize| real(call, call.input(nth)?, call.input(nth + 1)?, Some(call.input(nth + 2)?));
    let bias = |b: Flow| {
        ensure!(b.dtype == DType::I32, "its bias is not int32");
        real(call, b, call.apply("Mul", &[call.optional(1), call.optional(4)], vec![])?, None)
    };
    let operands = [operand(0)?, operand(3)?, call.optional(8).map_or(Ok(None), bias)?];
    let y = call.apply("Conv", &operands, call.attributes_but(&[]))?;
    Ok(vec![call.apply(QUANTIZE, &[Some(y), call.optional(6), Some(call.input(7)?)], vec![])?])
}

/// float64 holds every int32 sum exactly.
fn unscaled(call: &Call) -> Result<Vec<Flow>> {
    check(call, &[0, 1], &[2])?;
    let operand = |nth: usize| real(call, call.input(nth)?, Values::scalar(DType::F64, 1.0), call.optional(nth + 2));
    let y = call.apply("Conv", &[operand(0)?, operand(1)?], call.attributes_but(&[]))?;
    Ok(vec![call.apply("Cast", &[Some(y)], vec![attribute("to", &Value::Int(DType::I32.onnx().into()))])?])
}

//! ONNX Runtime's own quantised operators. Each is a float one between DequantizeLinear and QuantizeLinear.

use super::{MICROSOFT, Operator};
use crate::case::Value;
use crate::evaluate::{Call, Flow};
use crate::lower::attribute;
use crate::proto::Attribute;
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use anyhow::{Result, ensure};

const UNARY: Operator = Operator { domain: MICROSOFT, since: 1, inputs: 5..=5, compute: in_floats, ..Operator::PLAIN };
const BINARY: Operator = Operator { inputs: 8..=8, ..UNARY };
const CHANNELS_LAST: (&str, i32) = ("channels_last", Attribute::INT);

pub const OPERATORS: &[Operator] = &[
    Operator { name: "QLinearAdd", quantises: Some("Add"), python: "QLinearAdd = in_floats(Add)", ..BINARY },
    Operator { name: "QLinearMul", quantises: Some("Mul"), python: "QLinearMul = in_floats(Mul)", ..BINARY },
    Operator {
        name: "QLinearSigmoid",
        quantises: Some("Sigmoid"),
        python: "QLinearSigmoid = in_floats(Sigmoid)",
        ..UNARY
    },
    Operator {
        name: "QLinearLeakyRelu",
        attributes: &[("alpha", Attribute::FLOAT)],
        quantises: Some("LeakyRelu"),
        python: "QLinearLeakyRelu = in_floats(LeakyRelu)",
        ..UNARY
    },
    Operator {
        name: "QLinearAveragePool",
        attributes: &[
            ("kernel_shape", Attribute::INTS),
            ("strides", Attribute::INTS),
            ("pads", Attribute::INTS),
            ("auto_pad", Attribute::STRING),
            ("ceil_mode", Attribute::INT),
            ("count_include_pad", Attribute::INT),
            CHANNELS_LAST,
        ],
        quantises: Some("AveragePool"),
        python: "QLinearAveragePool = in_floats(AveragePool)",
        ..UNARY
    },
    Operator {
        name: "QLinearGlobalAveragePool",
        attributes: &[CHANNELS_LAST],
        quantises: Some("GlobalAveragePool"),
        python: "QLinearGlobalAveragePool = in_floats(GlobalAveragePool)",
        ..UNARY
    },
    Operator {
        name: "QLinearConcat",
        inputs: 5..=194,
        attributes: &[("axis", Attribute::INT)],
        compute: |call| between(call, "Concat", &call.inputs[2..], &call.inputs[..2]),
        quantises: Some("Concat"),
        python: "
def QLinearConcat(scale, zero_point, *parts, axis):
    return in_floats(Concat)(*parts, scale, zero_point, axis=axis)",
        ..UNARY
    },
];

fn in_floats(call: &Call) -> Result<Vec<Flow>> {
    let (inputs, output) = call.inputs.split_at(call.inputs.len() - 2);
    between(call, call.node.op_type.trim_start_matches("QLinear"), inputs, output)
}

/// `inputs` are each operand with its scale and its zero point, and `output` is those two of the result.
fn between(call: &Call, op: &str, inputs: &[Option<Flow>], output: &[Option<Flow>]) -> Result<Vec<Flow>> {
    let dtype = output[1].as_ref().map(|zero_point| zero_point.dtype).filter(|dtype| dtype.is_8_bit());
    let has_its_type = |operand: &[Option<Flow>]| operand.len() == 3 && operand[0].as_ref().map(|x| x.dtype) == dtype;
    ensure!(dtype.is_some() && inputs.chunks(3).all(has_its_type), "its inputs and its output share one 8-bit type");
    let mut settings = inputs.chunks(3).flat_map(|operand| &operand[1..]).chain(output).flatten();
    ensure!(settings.all(|setting| setting.len() == 1), "each scale and zero point is one number");
    let is_channels_last = call.node.int(CHANNELS_LAST.0).unwrap_or(0) != 0;
    let real = |operand| {
        Ok(Some(rotated(call, call.apply(DEQUANTIZE, operand, vec![])?, is_channels_last, <[i64]>::rotate_right)?))
    };
    let operands = inputs.chunks(3).map(real).collect::<Result<Vec<_>>>()?;
    let y = call.apply(op, &operands, call.attributes_but(&[CHANNELS_LAST.0]))?;
    let y = rotated(call, y, is_channels_last, <[i64]>::rotate_left)?;
    Ok(vec![call.apply(QUANTIZE, &[&[Some(y)], output].concat(), vec![])?])
}

/// `x`, with the axes after its batch rotated by one if that `is_wanted`.
fn rotated(call: &Call, x: Flow, is_wanted: bool, rotate: fn(&mut [i64], usize)) -> Result<Flow> {
    if !is_wanted || x.shape.len() < 3 {
        return Ok(x);
    }
    let mut order: Vec<i64> = (0..x.shape.len() as i64).collect();
    rotate(&mut order[1..], 1);
    call.apply("Transpose", &[Some(x)], vec![attribute("perm", &Value::Ints(order))])
}

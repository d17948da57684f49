//! Cast.

use super::Operator;
use crate::DType;
use crate::evaluate::{Call, Fair, Flow};
use crate::proto::Attribute;
use anyhow::{Context, Result, ensure};

pub const OPERATORS: &[Operator] = &[Operator {
    name: "Cast",
    attributes: &[("to", Attribute::INT), ("saturate", Attribute::INT)],
    compute,
    python: "
def Cast(x, to, saturate=1):
    is_float = to in (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
    return x.astype(np.float64) if is_float else np.trunc(x.astype(np.float64))",
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let (x, to) = (call.input(0)?, call.node.int("to").and_then(|to| DType::from_onnx(to.try_into().ok()?)));
    let (to, from) = (to.context("convict has no such element type")?, call.manner().precision_of(x.dtype));
    let since = |dtype: DType| match dtype {
        DType::BF16 => 13,
        DType::U4 | DType::I4 => 21,
        _ => 1,
    };
    ensure!(call.opset >= since(to).max(since(x.dtype)), "its opset lacks that element type");
    call.output(to, x.shape.clone(), move |position| match x.at(position).settled(from) {
        // A runtime may keep the wider type, so the rounding is an error that it may or may not make.
        x if to.is_float() => x.after(1),
        x if x.is_finite() && x.low.trunc() >= to.lowest() && x.high.trunc() <= to.highest() => {
            Fair::integer(x.value.trunc(), x.low.trunc(), x.high.trunc()).resting_on(x.reading)
        }
        _ => Fair::UNJUDGED,
    })
}

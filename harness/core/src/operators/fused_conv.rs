//! ONNX Runtime's FusedConv: a Conv, an optional sum, and an activation.

use super::{MICROSOFT, Operator};
use crate::DType;
use crate::evaluate::{Call, Flow, Values};
use crate::proto::Attribute;
use anyhow::{Result, bail, ensure};

const ACTIVATION: &str = "activation";
const PARAMETERS: &str = "activation_params";

pub const OPERATORS: &[Operator] = &[Operator {
    name: "FusedConv",
    domain: MICROSOFT,
    since: 1,
    inputs: 2..=4,
    attributes: &[
        ("kernel_shape", Attribute::INTS),
        ("strides", Attribute::INTS),
        ("dilations", Attribute::INTS),
        ("pads", Attribute::INTS),
        ("auto_pad", Attribute::STRING),
        ("group", Attribute::INT),
        (ACTIVATION, Attribute::STRING),
        (PARAMETERS, Attribute::FLOATS),
    ],
    compute,
    python: "
def FusedConv(x, w, b=None, z=0, activation='', activation_params=(), **attributes):
    activations = {'Relu': Relu, 'Tanh': Tanh, 'Sigmoid': Sigmoid, 'LeakyRelu': LeakyRelu, 'Clip': Clip, 'HardSigmoid': HardSigmoid}
    return activations[activation](Conv(x, w, b, **attributes) + z, *activation_params)",
    ..Operator::PLAIN
}];

fn compute(call: &Call) -> Result<Vec<Flow>> {
    let operands = [0, 1, 2].map(|nth| call.optional(nth));
    let mut y = call.apply("Conv", &operands, call.attributes_but(&[ACTIVATION, PARAMETERS]))?;
    ensure!(y.dtype == DType::F32, "convict knows it for float32 only");
    if let Some(addend) = call.optional(3) {
        ensure!(addend.shape == y.shape, "its fourth input has another shape than its output");
        y = call.apply("Add", &[Some(y), Some(addend)], vec![])?;
    }
    let name = call.node.text(ACTIVATION).unwrap_or_default();
    let numbers: Vec<f64> =
        call.node.find(PARAMETERS).iter().flat_map(|own| &own.floats).map(|&one| one.into()).collect();
    let (bounds, attributes) = match (&*name, &numbers[..]) {
        ("Relu" | "Tanh" | "Sigmoid", []) => (vec![], vec![]),
        ("LeakyRelu", &[alpha]) => (vec![], vec![Attribute::float("alpha", alpha)]),
        ("HardSigmoid", &[alpha, beta]) => {
            (vec![], vec![Attribute::float("alpha", alpha), Attribute::float("beta", beta)])
        }
        ("Clip", [_, _]) => (numbers.iter().map(|&bound| Some(Values::scalar(y.dtype, bound))).collect(), vec![]),
        _ => bail!("convict has no oracle for that activation"),
    };
    Ok(vec![call.apply(&name, &[vec![Some(y)], bounds].concat(), attributes)?])
}

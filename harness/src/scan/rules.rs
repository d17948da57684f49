//! The shapes that need no runtime: those of the window nodes themselves, and of what usually lies between them.

use convict_core::case::{MAX_ELEMENTS, MAX_RANK};
use convict_core::onnx::proto::{INT64, Node, Tensor};
use convict_core::quantisation::{DEQUANTIZE, QUANTIZE};
use convict_core::schema::Form;
use convict_core::{Attr, Case, DType, Dynamic, Op, Operand};
use std::borrow::Cow;

/// Operators whose first output has the shape and the type of their first input.
const SAME: &str = "Abs BatchNormalization Clip Dropout Elu Erf Gelu HardSigmoid HardSwish InstanceNormalization LRN \
                    LeakyRelu Neg PRelu Relu Sigmoid Softplus Tanh";

/// What is known of a tensor.
#[derive(Clone)]
pub struct Value<'a> {
    pub dtype: i32,
    pub shape: Vec<i64>,
    /// Which of its extents a runtime knows only when the model runs.
    pub dynamic: Dynamic,
    pub elements: Option<Cow<'a, Tensor>>,
}

impl<'a> Value<'a> {
    /// `None` for a shape that convict cannot compute with.
    pub fn new(dtype: i32, shape: Vec<i64>, dynamic: Dynamic) -> Option<Self> {
        let is_sound = shape.len() <= MAX_RANK && shape.iter().all(|extent| (0..=MAX_ELEMENTS).contains(extent));
        is_sound.then_some(Self { dtype, shape, dynamic, elements: None })
    }

    pub fn of(tensor: Cow<'a, Tensor>) -> Option<Self> {
        let value = Self::new(tensor.data_type, tensor.dims.clone(), Dynamic::None)?;
        Some(Self { elements: Some(tensor).filter(|tensor| tensor.missing_file().is_none()), ..value })
    }

    /// With each extent, and whether it is open.
    fn from_axes(dtype: i32, axes: Vec<(i64, bool)>, inputs: &[&Value]) -> Option<Self> {
        let declared: Vec<_> = axes.iter().map(|&(extent, is_open)| (!is_open).then_some(extent)).collect();
        let has_rank = inputs.iter().all(|input| input.dynamic != Dynamic::Rank);
        Self::new(
            dtype,
            axes.into_iter().map(|(extent, _)| extent).collect(),
            Dynamic::of(has_rank.then_some(&declared)),
        )
    }

    fn is_open(&self, axis: usize) -> bool {
        self.dynamic.declared(&self.shape).is_none_or(|all| all[axis].is_none())
    }

    fn integers(&self) -> Option<Vec<i64>> {
        self.elements.as_ref()?.integers().ok()
    }
}

/// The first output of `node`, if there is a rule for it. `input` gives an input that is there and known.
pub fn output<'a: 'b, 'b>(
    node: &'a Node,
    opset: i64,
    input: &dyn Fn(usize) -> Option<&'b Value<'a>>,
) -> Option<Value<'a>> {
    if let Some(tensor) = node.constant() {
        return Value::of(tensor);
    }
    let x = input(0).filter(|_| node.is_standard())?;
    let typed = |dtype| Value::new(dtype, x.shape.clone(), x.dynamic);
    match &*node.op_type {
        "Identity" => Some(x.clone()),
        "Cast" => typed(node.int("to")? as i32),
        QUANTIZE if node.input.len() > 2 => typed(input(2)?.dtype),
        DEQUANTIZE => typed(input(1)?.dtype),
        // Before opset 7 the second operand is lined up by an attribute, and never widens the first.
        "Add" | "Sub" | "Mul" | "Div" if opset >= 7 => broadcast(x, input(1)?),
        "Pad" if node.input.len() <= 3 => {
            pad(x, node.find("pads").map(|own| own.ints.clone()).or_else(|| input(1)?.integers())?)
        }
        op if SAME.split(' ').any(|same| same == op) => typed(x.dtype),
        _ => window(node, opset, input),
    }
}

/// The second output of a MaxPool, whose first is `y`.
pub fn indices<'a>(y: &Value) -> Option<Value<'a>> {
    Value::new(INT64, y.shape.clone(), y.dynamic)
}

fn broadcast<'a>(a: &Value, b: &Value) -> Option<Value<'a>> {
    let rank = a.shape.len().max(b.shape.len());
    let at = |one: &Value, axis: usize| {
        (axis + one.shape.len()).checked_sub(rank).map_or((1, false), |own| (one.shape[own], one.is_open(own)))
    };
    let axis = |axis| match (at(a, axis), at(b, axis)) {
        ((1, false), other) | (other, (1, false)) => Some(other),
        ((1, true), other) | (other, (1, true)) => Some(other),
        ((extent, is_open), other) => (extent == other.0).then_some((extent, is_open && other.1)),
    };
    Value::from_axes(a.dtype, (0..rank).map(axis).collect::<Option<_>>()?, &[a, b])
}

fn pad<'a>(x: &Value, pads: Vec<i64>) -> Option<Value<'a>> {
    let axis = |(axis, extent): (usize, &i64)| {
        Some((extent.checked_add(*pads.get(axis)?)?.checked_add(*pads.get(x.shape.len() + axis)?)?, x.is_open(axis)))
    };
    Value::from_axes(x.dtype, x.shape.iter().enumerate().map(axis).collect::<Option<_>>()?, &[x])
}

/// The oracle's own shape, so that a runtime's wrong one does not spoil the nodes after it.
fn window<'a: 'b, 'b>(node: &Node, opset: i64, input: &dyn Fn(usize) -> Option<&'b Value<'a>>) -> Option<Value<'a>> {
    let x = input(0)?;
    let mut case = Case { opset, ..Case::new(node.to_node().ok()?, x.shape.clone()) };
    let (op, schema) = (case.op(), case.op().schema());
    if schema.weighted() {
        case.node.weights = Some(Operand::stored(input(if op == Op::QLinearConv { 3 } else { 1 })?.shape.clone()));
    } else if node.input.get(2).is_some_and(|name| !name.is_empty()) {
        case.node.set(Attr::OutputShape, input(2)?.integers()?.get(2..)?.to_vec());
    }
    if schema.integer {
        case.quantise(DType::U8);
    }
    case.check_limits().ok()?;
    let dtype = match op {
        Op::QLinearConv => input(7)?.dtype,
        Op::ConvInteger => DType::I32.onnx(),
        _ => x.dtype,
    };
    let is_open = |axis: usize| {
        x.is_open(axis) && if axis == 1 { !schema.weighted() } else { axis == 0 || schema.form != Form::Global }
    };
    Value::from_axes(
        dtype,
        case.plan().ok()?.shape.into_iter().enumerate().map(|(axis, own)| (own, is_open(axis))).collect(),
        &[x],
    )
}

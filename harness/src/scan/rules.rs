//! The shapes that common operators give, and the values of the small tensors that exporters compute shapes with.
//!
//! Anything unexpected gives `None`, and the caller falls back on what the model declares.

use convict_core::case::{MAX_ELEMENTS, MAX_RANK};
use convict_core::onnx::proto::{self, INT64, Node, ValueInfo};
use convict_core::{DType, volume};

/// The elements of a tensor are followed up to this many.
const FOLLOWED: i64 = 64;
const BOOL: i32 = 9;

/// Operators whose first output has the shape and the type of their first input.
const SAME: &str = "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization Ceil Celu Clip Cos Cosh CumSum Dropout Elu Erf \
    Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Hardmax Identity InstanceNormalization LRN \
    LayerNormalization LeakyRelu Log LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg Not PRelu \
    RMSNormalization Reciprocal Relu Round ScatterElements ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus \
    Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu";
const BROADCASTING: &str =
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor";

#[derive(Clone)]
pub struct Value {
    pub dtype: i32,
    pub shape: Vec<i64>,
    /// It does not depend on the model's inputs.
    pub constant: bool,
    elements: Option<Vec<f64>>,
}

pub fn is_sound(shape: &[i64]) -> bool {
    shape.len() <= MAX_RANK && shape.iter().all(|extent| (0..=MAX_ELEMENTS).contains(extent))
}

impl Value {
    pub fn new(dtype: i32, shape: Vec<i64>) -> Self {
        Self { dtype, shape, constant: false, elements: None }
    }

    pub fn fed(info: &ValueInfo, shape: Vec<i64>) -> Self {
        Self::new(info.tensor_type().map_or(0, |tensor| tensor.elem_type), shape)
    }

    pub fn of(tensor: &proto::Tensor) -> Option<Self> {
        let read = || match DType::from_onnx(tensor.data_type) {
            Some(dtype) => tensor.values(dtype).ok(),
            None => Some(tensor.integers().ok()?.into_iter().map(|n| n as f64).collect()),
        };
        let elements = if volume(&tensor.dims) <= FOLLOWED { read() } else { None };
        is_sound(&tensor.dims).then(|| Self {
            dtype: tensor.data_type,
            shape: tensor.dims.clone(),
            constant: true,
            elements,
        })
    }

    fn list(dtype: i32, elements: Vec<f64>) -> Self {
        Self { elements: Some(elements.clone()), ..Self::new(dtype, vec![elements.len() as i64]) }
    }

    pub fn integers(&self) -> Option<Vec<i64>> {
        Some(self.elements.as_ref()?.iter().map(|&n| bounded(n as i64)).collect())
    }

    /// The same elements in another shape.
    fn reshaped(&self, shape: Vec<i64>) -> Self {
        Self { shape, ..self.clone() }
    }

    /// Other elements of the same type.
    fn resized(&self, shape: Vec<i64>) -> Self {
        Self::new(self.dtype, shape)
    }
}

/// Past any extent, and small enough that sums of a few do not overflow.
fn bounded(number: i64) -> i64 {
    number.clamp(-2 * MAX_ELEMENTS, 2 * MAX_ELEMENTS)
}

fn broadcast(a: &[i64], b: &[i64]) -> Option<Vec<i64>> {
    let rank = a.len().max(b.len());
    let at = |shape: &[i64], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let extent = |(a, b)| if a == 1 { Some(b) } else { (a == b || b == 1).then_some(a) };
    (0..rank).map(|axis| extent((at(a, axis), at(b, axis)))).collect()
}

/// An axis that may count from the end.
fn place(axis: i64, rank: usize) -> Option<usize> {
    (-(rank as i64)..rank as i64).contains(&axis).then(|| axis.rem_euclid(rank as i64) as usize)
}

struct Call<'a> {
    node: &'a Node,
    inputs: &'a [Option<&'a Value>],
    opset: i64,
}

pub fn outputs(node: &Node, inputs: &[Option<&Value>], opset: i64) -> Option<Vec<Value>> {
    let call = node.is_standard().then_some(Call { node, inputs, opset })?;
    let mut outputs = if node.op_type == "Split" { call.split()? } else { vec![call.output()?] };
    for output in &mut outputs {
        output.constant = inputs.iter().flatten().all(|input| input.constant);
        let len = volume(&output.shape);
        output.elements.take_if(|elements| elements.len() as i64 != len || len > FOLLOWED);
    }
    outputs.iter().all(|output| is_sound(&output.shape)).then_some(outputs)
}

impl Call<'_> {
    fn input(&self, nth: usize) -> Option<&Value> {
        *self.inputs.get(nth)?
    }

    fn int(&self, name: &str, default: i64) -> i64 {
        bounded(self.node.int(name).unwrap_or(default))
    }

    /// A list that older opsets have as an attribute, and newer ones as input `nth`. The inner `None` is for neither.
    fn list(&self, name: &str, nth: usize) -> Option<Option<Vec<i64>>> {
        match (self.node.find(name), self.input(nth)) {
            (Some(attribute), _) => Some(Some(attribute.ints.iter().copied().map(bounded).collect())),
            (None, Some(input)) => input.integers().map(Some),
            (None, None) => Some(None),
        }
    }

    /// Such a list of axes, or else all of them.
    fn axes(&self, nth: usize, rank: usize) -> Option<Vec<usize>> {
        self.list("axes", nth)?
            .map_or(Some((0..rank).collect()), |axes| axes.iter().map(|&axis| place(axis, rank)).collect())
    }

    fn output(&self) -> Option<Value> {
        let op = &*self.node.op_type;
        if op == "Constant" {
            let value = self.node.attribute.first()?;
            return match &*value.name {
                "value_int" => Some(Value::list(INT64, vec![value.i? as f64]).reshaped(vec![])),
                "value_ints" => Some(Value::list(INT64, value.ints.iter().map(|&n| n as f64).collect())),
                "value_float" => Some(Value::list(DType::F32.onnx(), vec![value.f?.into()]).reshaped(vec![])),
                "value_floats" => {
                    Some(Value::list(DType::F32.onnx(), value.floats.iter().map(|&n| n.into()).collect()))
                }
                _ => Value::of(value.t.as_ref()?),
            };
        }
        let (x, is_in) = (self.input(0)?, |names: &str| names.split(' ').any(|name| name == op));
        let (shape, rank) = (&x.shape, x.shape.len());
        let mapped = |dtype, f: fn(f64) -> f64| Value {
            dtype,
            elements: x.elements.as_ref().map(|all| all.iter().copied().map(f).collect()),
            ..x.clone()
        };
        Some(match op {
            "Identity" => x.clone(),
            "Floor" => mapped(x.dtype, f64::floor),
            "Ceil" => mapped(x.dtype, f64::ceil),
            "Neg" => mapped(x.dtype, |n| -n),
            "Cast" | "CastLike" => {
                let to = self.input(1).map_or(self.int("to", 0) as i32, |like| like.dtype);
                mapped(to, if DType::from_onnx(to).is_some_and(DType::is_float) { |n| n } else { f64::trunc })
            }
            "QuantizeLinear" => Value::new(self.input(2).map_or(DType::U8.onnx(), |zero| zero.dtype), shape.clone()),
            "DequantizeLinear" => Value::new(self.input(1)?.dtype, shape.clone()),
            _ if is_in(SAME) => x.resized(shape.clone()),
            _ if is_in(BROADCASTING) => self.elementwise(op)?,
            "Shape" => {
                let [start, end] = [("start", 0), ("end", rank as i64)]
                    .map(|(name, default)| clip(self.int(name, default), rank as i64, 0));
                Value::list(INT64, shape.get(start as usize..end as usize)?.iter().map(|&n| n as f64).collect())
            }
            "ConstantOfShape" => {
                let (fill, shape) =
                    (self.node.find("value").and_then(|value| Value::of(value.t.as_ref()?)), x.integers()?);
                let (dtype, element) =
                    fill.map_or(Some((DType::F32.onnx(), 0.0)), |fill| Some((fill.dtype, *fill.elements?.first()?)))?;
                Value::list(dtype, vec![element; volume(&shape).min(FOLLOWED + 1) as usize]).reshaped(shape)
            }
            "Concat" => {
                let (axis, mut joined) = (place(self.int("axis", 1), rank)?, x.clone());
                for other in self.inputs[1..].iter().flatten() {
                    joined.shape[axis] = bounded(joined.shape[axis] + other.shape.get(axis)?);
                    joined.elements =
                        joined.elements.zip(other.elements.clone()).filter(|_| axis == 0).map(|(a, b)| [a, b].concat());
                }
                joined
            }
            "Reshape" => {
                let mut new = self.list("shape", 1)??;
                new.iter_mut()
                    .zip(shape)
                    .filter(|(new, _)| **new == 0 && self.int("allowzero", 0) == 0)
                    .for_each(|(new, old)| *new = *old);
                if let Some(open) = new.iter().position(|&extent| extent == -1) {
                    new[open] = 1;
                    new[open] = volume(shape).checked_div(volume(&new))?;
                }
                (volume(&new) == volume(shape)).then(|| x.reshaped(new))?
            }
            "Flatten" => {
                let (outer, inner) = shape.split_at(clip(self.int("axis", 1), rank as i64, 0) as usize);
                x.reshaped(vec![volume(outer), volume(inner)])
            }
            "Squeeze" => {
                let axes = self.axes(1, rank)?;
                x.reshaped(
                    (0..rank)
                        .filter(|axis| !axes.contains(axis) || shape[*axis] != 1)
                        .map(|axis| shape[axis])
                        .collect(),
                )
            }
            "Unsqueeze" => {
                let (wider, mut old) = (rank + self.list("axes", 1)??.len(), shape.iter().copied());
                let axes = self.axes(1, wider)?;
                x.reshaped(
                    (0..wider)
                        .map(|axis| if axes.contains(&axis) { Some(1) } else { old.next() })
                        .collect::<Option<_>>()?,
                )
            }
            "Transpose" => {
                let order = self.list("perm", 1)?.unwrap_or((0..rank as i64).rev().collect());
                let new: Vec<i64> = order.iter().map(|&axis| Some(shape[place(axis, rank)?])).collect::<Option<_>>()?;
                // Exporters build Pad's list by transposing a matrix.
                let moved = x.elements.as_ref().filter(|_| order == [1, 0] && rank == 2).map(|all| {
                    (0..all.len() as i64).map(|at| all[(at % shape[0] * shape[1] + at / shape[0]) as usize]).collect()
                });
                Value { elements: moved, ..x.resized(new) }
            }
            "Expand" => x.reshaped(broadcast(shape, &self.input(1)?.integers()?)?),
            "Tile" => {
                x.resized(shape.iter().zip(self.input(1)?.integers()?).map(|(a, b)| a.saturating_mul(b)).collect())
            }
            "Gather" => {
                let (axis, indices) = (place(self.int("axis", 0), rank)?, self.input(1)?);
                let pick =
                    |all: &Vec<f64>| indices.integers()?.iter().map(|&at| Some(all[place(at, all.len())?])).collect();
                let elements = x.elements.as_ref().filter(|_| rank == 1).and_then(pick);
                Value { elements, ..x.resized([&shape[..axis], &indices.shape, &shape[axis + 1..]].concat()) }
            }
            "Slice" => self.slice(x)?,
            "Pad" => {
                let (pads, axes, mut new) = (self.list("pads", 1)??, self.axes(3, rank)?, shape.clone());
                for (nth, &axis) in axes.iter().enumerate() {
                    new[axis] = shape[axis] + pads.get(nth)? + pads.get(axes.len() + nth)?;
                }
                x.resized(new)
            }
            "Resize" | "Upsample" => x.resized(self.resize(shape)?),
            "DepthToSpace" | "SpaceToDepth" => {
                let (&[batch, channels, height, width], block @ 1..=1024) = (&shape[..], self.int("blocksize", 0))
                else {
                    return None;
                };
                x.resized(match op {
                    "DepthToSpace" => vec![batch, channels / (block * block), height * block, width * block],
                    _ => vec![batch, channels * block * block, height / block, width / block],
                })
            }
            "MatMul" => {
                let ([a @ .., rows, _], [b @ .., _, columns]) = (&shape[..], &self.input(1)?.shape[..]) else {
                    return None;
                };
                x.resized([broadcast(a, b)?, vec![*rows, *columns]].concat())
            }
            "Gemm" => {
                let [a, b] = ["transA", "transB"].map(|name| usize::from(self.int(name, 0) != 0));
                x.resized(vec![*shape.get(a)?, *self.input(1)?.shape.get(1 - b)?])
            }
            _ if op.starts_with("Reduce") && self.int("noop_with_empty_axes", 0) == 0 => {
                let (axes, keeps) = (self.axes(1, rank)?, self.int("keepdims", 1) != 0);
                x.resized(
                    (0..rank)
                        .filter_map(|axis| if axes.contains(&axis) { keeps.then_some(1) } else { Some(shape[axis]) })
                        .collect(),
                )
            }
            _ => return None,
        })
    }

    fn elementwise(&self, op: &str) -> Option<Value> {
        let inputs: Vec<&Value> = self.inputs.iter().copied().collect::<Option<_>>()?;
        // Before opset 7 the second operand is lined up by an attribute, and never widens the first.
        let widening = if self.opset < 7 { &inputs[..1] } else { &inputs[..] };
        let shape = widening.iter().try_fold(vec![], |shape, input| broadcast(&shape, &input.shape))?;
        let compares = ["Equal", "Greater", "Less"].iter().any(|name| op.starts_with(name));
        let dtype = if compares { BOOL } else { inputs.get(usize::from(op == "Where"))?.dtype };
        let element = |at: usize| {
            let operand = |input: &&Value| {
                let all = input.elements.as_ref()?;
                if all.len() == 1 {
                    Some(all[0])
                } else {
                    all.get(at).copied().filter(|_| volume(&shape) == all.len() as i64)
                }
            };
            Some(match (op, &inputs.iter().map(operand).collect::<Option<Vec<f64>>>()?[..]) {
                ("Add", [a, b]) => a + b,
                ("Sub", [a, b]) => a - b,
                ("Mul", [a, b]) => a * b,
                ("Div", [a, b]) if dtype == INT64 => (a / b).trunc(),
                ("Div", [a, b]) => a / b,
                ("Mod", [a, b]) => a.rem_euclid(*b),
                ("Max", [a, b]) => a.max(*b),
                ("Min", [a, b]) => a.min(*b),
                ("Equal", [a, b]) => f64::from(a == b),
                ("Where", [condition, a, b]) => *if *condition != 0.0 { a } else { b },
                _ => return None,
            })
        };
        Some(Value {
            elements: (0..volume(&shape).min(FOLLOWED) as usize).map(element).collect(),
            ..Value::new(dtype, shape)
        })
    }

    fn slice(&self, x: &Value) -> Option<Value> {
        let (starts, ends, steps) = (self.list("starts", 1)??, self.list("ends", 2)??, self.list("steps", 4)?);
        let mut sliced = x.clone();
        for (nth, axis) in self.axes(3, x.shape.len())?.into_iter().take(starts.len()).enumerate() {
            let (size, step) = (sliced.shape[axis], steps.as_ref().map_or(Some(1), |steps| steps.get(nth).copied())?);
            let back = i64::from(step < 0);
            let (start, end) =
                (clip(starts[nth], size, 0).min(size - back), clip(*ends.get(nth)?, size, -back).min(size - back));
            let count = (end - start + step - step.signum()).checked_div(step)?.max(0);
            let rows = |all: Vec<f64>| {
                let row = volume(&sliced.shape[1..]);
                (0..count * row)
                    .map(|at| all.get(((start + at / row * step) * row + at % row) as usize).copied())
                    .collect()
            };
            sliced.elements = sliced.elements.clone().filter(|_| axis == 0).and_then(rows);
            sliced.shape[axis] = count;
        }
        Some(sliced)
    }

    fn resize(&self, shape: &[i64]) -> Option<Vec<i64>> {
        let (axes, mut new) = (self.axes(usize::MAX, shape.len())?, shape.to_vec());
        if let Some(sizes) = self.input(3).filter(|sizes| volume(&sizes.shape) > 0) {
            self.node.text("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch").then_some(())?;
            axes.iter().zip(sizes.integers()?).for_each(|(&axis, size)| new[axis] = size);
            return Some(new);
        }
        let scales = match self.node.find("scales") {
            Some(scales) => scales.floats.iter().map(|&scale| scale.into()).collect(),
            None => self.input(2).or(self.input(1))?.elements.clone()?,
        };
        axes.iter().zip(scales).for_each(|(&axis, scale)| new[axis] = (shape[axis] as f32 * scale as f32) as i64);
        Some(new)
    }

    fn split(&self) -> Option<Vec<Value>> {
        let (x, count) = (self.input(0)?, self.node.output.len().max(1) as i64);
        let axis = place(self.int("axis", 0), x.shape.len())?;
        let each = (x.shape[axis] + count - 1) / count;
        let sizes =
            self.list("split", 1)?.unwrap_or((0..count).map(|nth| each.min(x.shape[axis] - nth * each)).collect());
        Some(
            sizes
                .into_iter()
                .map(|size| x.resized([&x.shape[..axis], &[size], &x.shape[axis + 1..]].concat()))
                .collect(),
        )
    }
}

/// A position that may count from the end, held to `least..=size`.
fn clip(position: i64, size: i64, least: i64) -> i64 {
    (if position < 0 { position + size } else { position }).clamp(least, size)
}

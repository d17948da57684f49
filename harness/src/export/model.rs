//! What a script needs to build a case's model and its tensors.

use anyhow::{Result, bail};
use convict_backends::Spec;
use convict_core::data::{Formula, Source};
use convict_core::onnx::proto;
use convict_core::tensor::Tensor;
use convict_core::{Case, DType, Recipe, join, onnx, unravel};
use minijinja::{Value, context};
use std::collections::BTreeSet;

/// Tensors up to this many elements, which is four lines, are written out as numbers.
const LITERAL: i64 = 64;
/// A test in C++ lists every element, so its tensors may have this many.
pub const LISTED: i64 = 1 << 14;

/// The model of `cases`, which is about the one at `place`. `prefix` starts the names of the script's variables.
pub fn model(cases: &[&Case], place: usize, spec: &Spec, prefix: &str) -> Result<Value> {
    let (graph, case) = (onnx::graph(cases), cases[place]);
    // A runtime that loads no model gets the scales and the zero points as numbers.
    let tensors_of = if spec.runtime.loads_onnx { Case::model_tensors } else { Case::tensors };
    let of_case =
        |nth: usize| tensors_of(cases[nth]).into_iter().enumerate().map(move |(slot, tensor)| (nth, slot, tensor));
    let tensors: Vec<(usize, usize, Tensor)> = (0..cases.len()).flat_map(of_case).collect();
    let name = |nth: usize, tensor: &Tensor| onnx::prefix(nth, cases.len()) + &tensor.name;
    let tensor = |&(nth, slot, ref tensor): &(usize, usize, Tensor)| {
        let (case, name, is_own) = (cases[nth], name(nth, tensor), nth == place);
        let variable = format!("{prefix}{}", if is_own { &*tensor.name } else { &name });
        let is_listed = tensor.elements() <= LISTED;
        let source = is_listed.then(|| Source::of(case, slot));
        let values: Vec<f64> =
            source.iter().flat_map(|source| (0..tensor.elements()).map(|at| source.at(at))).collect();
        let bits: Vec<u16> =
            tensor.dtype.encode(&values).as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
        let values: Vec<String> = values.iter().map(|&value| tensor.dtype.show(value)).collect();
        let own = context!(values, bits, name, is_own, shape => *tensor.shape, fed => tensor.fed, dtype => tensor.dtype, onnx_type => onnx_type(tensor.dtype), elements => tensor.elements(), variable);
        Ok(context!(..own, ..elements(case, slot, tensor)?))
    };
    // MaxUnpool's output_shape.
    let shapes = graph
        .initializer
        .iter()
        .filter(|shape| spec.runtime.loads_onnx && tensors.iter().all(|(nth, _, own)| name(*nth, own) != shape.name));
    let shapes = shapes.map(|shape| {
        let (value, dtype) = (shape.integers()?, DType::I64);
        let values: Vec<String> = value.iter().map(i64::to_string).collect();
        Ok(context!(name => shape.name, shape => shape.dims, fed => false, dtype, value, values))
    });
    Ok(context! {
        prefix,
        tensors => tensors.iter().map(tensor).collect::<Result<Vec<_>>>()?,
        shapes => shapes.collect::<Result<Vec<_>>>()?,
        first_output => (cases.len() > 1).then(|| cases[..place].iter().map(|own| own.outputs().len()).sum::<usize>()),
        output_count => case.outputs().len(),
        has_bfloat16 => cases.iter().any(|own| own.dtype == DType::BF16),
        onnx_type => onnx_type(case.dtype),
        opset => case.opset,
        domains => BTreeSet::from_iter(graph.node.iter().filter(|node| !node.is_standard()).map(|node| &node.domain)),
        dtype => case.dtype,
        own => (spec.runtime.export.context)(spec, case)?,
        indices => case.node.indices,
        op => case.op(),
        is_dynamic => case.is_dynamic(),
        ir_version => onnx::ir_version(case.opset),
        nodes => graph.node.iter().map(node).collect::<Vec<_>>(),
        inputs => graph.input.iter().filter_map(declaration).collect::<Vec<_>>(),
        outputs => graph.output.iter().filter_map(declaration).collect::<Vec<_>>(),
    })
}

/// Its name in `TensorProto`.
fn onnx_type(dtype: DType) -> String {
    match dtype {
        DType::F32 => "FLOAT".into(),
        DType::F64 => "DOUBLE".into(),
        other => other.name().to_uppercase(),
    }
}

fn declaration(info: &proto::ValueInfo) -> Option<Value> {
    let declared = info.tensor_type()?;
    let extent = |dim: &proto::Dimension| dim.dim_value.map_or_else(|| Value::from(dim.dim_param.clone()), Value::from);
    let shape = declared.shape.as_ref().map(|shape| shape.dim.iter().map(extent).collect::<Vec<_>>());
    let dtype = DType::from_onnx(declared.elem_type)?;
    Some(context!(name => info.name, onnx_type => onnx_type(dtype), dtype, shape))
}

pub(super) fn node(node: &proto::Node) -> Value {
    let attribute = |attribute: &proto::Attribute| {
        let value = match (attribute.i, attribute.f, &attribute.s) {
            (Some(number), ..) => Value::from(number),
            (_, Some(number), _) => Value::from(f64::from(number)),
            (.., Some(text)) => Value::from(String::from_utf8_lossy(text).into_owned()),
            _ if !attribute.floats.is_empty() => {
                Value::from_iter(attribute.floats.iter().map(|&number| f64::from(number)))
            }
            _ => Value::from(attribute.ints.clone()),
        };
        (attribute.name.clone(), value)
    };
    let attributes: Vec<_> = node.attribute.iter().map(attribute).collect();
    context!(op => node.op_type, domain => node.domain, inputs => node.input, outputs => node.output, attributes)
}

/// How the script gets the elements of `tensor`, which is at `slot`.
fn elements(case: &Case, slot: usize, tensor: &Tensor) -> Result<Value> {
    let (len, show) = (tensor.elements(), |value: f64| tensor.dtype.show(value));
    let lines = |items: Vec<String>, each: usize| items.chunks(each).map(|line| join(line, ", ")).collect::<Vec<_>>();
    let formula = (len > LITERAL && case.quantisation.is_none()).then(|| Formula::of(case, slot)).flatten();
    Ok(match (Source::of(case, slot), formula) {
        (Source::Sparse(marks), _) => {
            let mark = |(&at, &value)| format!("({}): {}", join(unravel(at, &tensor.shape), ", "), show(value));
            let offsets: Vec<_> = marks.iter().map(|(at, &value)| (at, show(value))).collect();
            context!(how => "marks", lines => lines(marks.iter().map(mark).collect(), 4), marks => offsets)
        }
        (_, Some(Formula { recipe: Recipe::Ramp, bound, .. })) => context!(how => "ramp", len, bound),
        (_, Some(Formula { recipe: Recipe::Positive, bound, key, .. })) => context!(how => "random", len, bound, key),
        (_, Some(Formula { recipe: Recipe::Ints, bound, key, .. })) if len > LISTED && tensor.dtype != DType::U8 => {
            context!(how => "random", signed => true, len, bound, key)
        }
        (source, _) if matches!(source, Source::Stored(_)) || case.network.is_some() => {
            context!(how => "values", lines => lines((0..len).map(|at| show(source.at(at))).collect(), 16))
        }
        _ => bail!("a script cannot build {len} elements of that recipe"),
    })
}

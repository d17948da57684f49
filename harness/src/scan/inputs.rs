//! What a model is fed: the user's own tensors, or values that suit it.

use super::network::{Network, dimensions, fixed};
use super::values::{self, bell, elements, filled, noise};
use crate::judge::show_shape;
use anyhow::{Context, Result, bail, ensure};
use convict_core::onnx::proto::{BOOL, Tensor, ValueInfo};
use convict_core::quantisation::QUANTIZE;
use convict_core::random::mix;
use convict_core::{DType, abridge, join, volume};

/// In one input that is made up.
const MOST_ELEMENTS: i64 = 1 << 28;
/// A float input of so few elements holds factors, such as a speed.
const FACTORS: i64 = 4;
const SAMPLE_RATE: f64 = 16000.0;

/// The user's `tensors`, each with the name and the type of the input that it is for.
///
/// One without a name goes by its place, and so does NumPy's `arr_0`.
pub fn matched(network: &Network, tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let one = |(nth, tensor): (usize, Tensor)| {
        let is_unnamed = tensor.name.is_empty() || tensor.name == format!("arr_{nth}");
        let named = network.inputs.iter().find(|input| input.name == tensor.name);
        let Some(input) = named.or(network.inputs.get(nth).filter(|_| is_unnamed)) else {
            let names = abridge(&join(network.inputs.iter().map(|input| &input.name), ", "), 400);
            bail!("the model has no input `{}`; it has {names}", abridge(&tensor.name, 80))
        };
        converted(&tensor, input).with_context(|| format!("in the data for input `{}`", input.name))
    };
    tensors.into_iter().enumerate().map(one).collect()
}

/// NumPy makes float64 and int64 unless it is told otherwise, so floats are rounded and integers must fit.
fn converted(tensor: &Tensor, input: &ValueInfo) -> Result<Tensor> {
    let declared = dimensions(input);
    let fits = declared.is_none_or(|all| {
        all.len() == tensor.dims.len()
            && all.iter().zip(&tensor.dims).all(|(one, &own)| fixed(one).unwrap_or(own) == own)
    });
    let wanted = join(declared.unwrap_or(&[]).iter().map(|one| fixed(one).map_or("?".into(), |n| n.to_string())), "x");
    ensure!(fits, "its shape is {}, and the model declares [{wanted}]", show_shape(&tensor.dims));
    let (like, own) = (like(input, &tensor.dims), elements(tensor));
    let dtype = like.layout().context("convict cannot feed an input of its type")?;
    ensure!(own.len() as i64 == volume(&tensor.dims), "its elements do not fill its shape");
    let is_held = |&value: &f64| value.fract() == 0.0 && (dtype.lowest()..=dtype.highest()).contains(&value);
    ensure!(dtype.is_float() || own.iter().all(is_held), "it has values that {dtype} cannot hold");
    filled(&like, |at| own[at as usize]).context("convict cannot feed an input of its type")
}

fn like(input: &ValueInfo, shape: &[i64]) -> Tensor {
    let data_type = input.tensor_type().map_or(0, |own| own.elem_type);
    Tensor { name: input.name.clone(), data_type, dims: shape.into(), ..Tensor::default() }
}

/// A tensor for each input that can have one, in these `shapes`. It is one of the `samples` if that has the shape.
pub fn feeds(network: &Network, shapes: &[Vec<i64>], samples: &[Tensor]) -> Result<Vec<Tensor>> {
    let length = shapes.iter().find(|shape| shape.len() > 1).and_then(|shape| shape.last()).copied().unwrap_or(1);
    let one = |(input, shape): (&ValueInfo, &Vec<i64>)| {
        ensure!(volume(shape) <= MOST_ELEMENTS, "input `{}` would have more than 2^28 elements", input.name);
        let sample = samples.iter().find(|sample| sample.name == input.name && sample.dims == *shape);
        Ok(sample.cloned().or_else(|| made_up(network, &like(input, shape), length)))
    };
    network.inputs.iter().zip(shapes).filter_map(|both| one(both).transpose()).collect()
}

/// `length` is the last extent of the model's main input.
fn made_up(network: &Network, like: &Tensor, length: i64) -> Option<Tensor> {
    let (dtype, name, seed) = (like.layout()?, like.name.to_lowercase(), values::seed(like));
    let reader = |op: &str, slot: usize| {
        let mut readers = network.readers(&like.name).iter().map(|&nth| network.node(nth));
        readers.find(|node| node.op_type == op && node.input.get(slot) == Some(&like.name))
    };
    let stored = |op, slot, which: usize| network.stored.get(reader(op, slot)?.input.get(which)?);
    let rows = stored("Gather", 1, 0).and_then(|table| table.dims.first().copied()).filter(|&rows| rows > 0);
    match (stored(QUANTIZE, 0, 1).and_then(|scale| elements(scale).first().copied()), rows) {
        (Some(scale), _) => {
            let zero = stored(QUANTIZE, 0, 2);
            let own = zero.and_then(|zero| DType::from_onnx(zero.data_type)).unwrap_or(DType::U8);
            let zero = zero.and_then(|zero| elements(zero).first().copied()).unwrap_or(0.0);
            let (middle, half) = ((own.highest() + own.lowest()) / 2.0, (own.highest() - own.lowest()) / 2.0);
            filled(like, |at| (middle - zero + bell(seed, at) * half / 3.5) * scale)
        }
        (_, Some(rows)) => filled(like, |at| (mix(seed, at as u64) % rows as u64) as f64),
        _ if like.data_type == BOOL => filled(like, |_| 1.0),
        _ if like.dims.len() > 2 || volume(&like.dims) > FACTORS => noise(like, 1.0),
        _ if !dtype.is_float() && name.contains("len") => filled(like, |_| length as f64),
        _ if !dtype.is_float() && (name == "sr" || name.contains("rate")) => filled(like, |_| SAMPLE_RATE),
        _ => filled(like, |_| 1.0),
    }
}

//! The elements of a model's tensors: making them up, and measuring how far two runs are apart.

use convict_core::onnx::proto::{BOOL, Dimension, Tensor, ValueInfo};
use convict_core::onnx::raw_tensor;
use convict_core::random::mix;
use convict_core::{DType, Dynamic, volume};

/// Empty for a type that convict cannot read.
pub fn elements(tensor: &Tensor) -> Vec<f64> {
    match DType::from_onnx(tensor.data_type) {
        Some(dtype) => tensor.values(dtype).unwrap_or_default(),
        None => DType::U8.decode(tensor.raw_data.as_deref().filter(|_| tensor.data_type == BOOL).unwrap_or(&[])),
    }
}

/// A tensor with the name, the type and the shape of `like`. `None` for a type that convict cannot write.
pub fn filled(like: &Tensor, element: impl Fn(i64) -> f64) -> Option<Tensor> {
    let (dtype, count) = (like.layout()?, volume(&like.dims));
    let mut bytes = vec![0; count as usize * dtype.bytes()];
    (0..count).for_each(|at| dtype.write(&mut bytes, at as usize, dtype.round(element(at))));
    Some(raw_tensor(like.name.clone(), like.data_type, &like.dims, bytes))
}

/// `tensor` without its elements.
pub fn header(tensor: &Tensor) -> Tensor {
    Tensor { name: tensor.name.clone(), data_type: tensor.data_type, dims: tensor.dims.clone(), ..Tensor::default() }
}

pub fn declaration(tensor: &Tensor, dynamic: Dynamic) -> ValueInfo {
    let extent = |dim_value| Dimension { dim_value, dim_param: None };
    let shape = dynamic.declared(&tensor.dims).map(|all| all.into_iter().map(extent).collect());
    ValueInfo::new(tensor.name.clone(), tensor.data_type, shape)
}

/// A seed that depends on nothing but the tensor's name.
pub fn seed(tensor: &Tensor) -> u64 {
    tensor.name.bytes().fold(0, |seed, byte| mix(seed, byte.into()))
}

/// Nearly normal, with a deviation of 1. It lies within ±3.5.
pub fn bell(seed: u64, at: i64) -> f64 {
    let bits = mix(seed, at as u64);
    let sum: u64 = (0..4).map(|part| bits >> (16 * part) & 0xffff).sum();
    (sum as f64 / 65535.0 - 2.0) * 3f64.sqrt()
}

/// Floats of this `deviation`. Integers of 8 bits fill their range, and other types are 1.
pub fn noise(like: &Tensor, deviation: f64) -> Option<Tensor> {
    let (dtype, seed) = (like.layout()?, seed(like));
    filled(like, |at| match () {
        () if dtype.is_float() => bell(seed, at) * deviation,
        () if dtype.is_8_bit() && like.data_type != BOOL => (mix(seed, at as u64) % 256) as f64 + dtype.lowest(),
        () => 1.0,
    })
}

/// Data for weights that are missing. They keep a layer's output as large as its input. A vector may be a variance.
pub fn weights(like: &Tensor) -> Option<Vec<u8>> {
    match &like.dims[..] {
        [_, terms @ ..] if !terms.is_empty() => noise(like, (volume(terms).max(1) as f64).sqrt().recip()),
        _ => filled(like, |at| 1.0 + bell(0, at) / 8.0),
    }?
    .raw_data
}

/// How far `actual` is from `reference`, as a part of that one's L2 norm. Another shape is infinitely far.
///
/// An element that is off by at most one `step` counts as equal. Quantised integers are measured from their mean.
pub fn distance(reference: &Tensor, actual: &Tensor, step: f64) -> f64 {
    if reference.layout().is_none() || reference.dims == actual.dims && reference.raw_data == actual.raw_data {
        return 0.0;
    }
    let (right, own) = (elements(reference), elements(actual));
    if reference.dims != actual.dims || right.len() != own.len() {
        return f64::INFINITY;
    }
    let is_quantised = step > 0.0 && reference.layout().is_some_and(|dtype| !dtype.is_float());
    let centre = if is_quantised { right.iter().sum::<f64>() / right.len() as f64 } else { 0.0 };
    let norm: f64 = right.iter().filter(|value| value.is_finite()).map(|value| (value - centre).powi(2)).sum();
    let gaps = right.iter().zip(&own).map(|(&right, &own)| gap(right, own)).filter(|&gap| gap > step * 1.01);
    let squares: f64 = gaps.map(|gap| gap * gap).sum();
    if squares == 0.0 { 0.0 } else { (squares / norm).sqrt() }
}

/// Equal infinities and two NaNs are no distance apart.
pub fn gap(a: f64, b: f64) -> f64 {
    match (a - b).abs() {
        _ if a == b || a.is_nan() && b.is_nan() => 0.0,
        gap if gap.is_nan() => f64::INFINITY,
        gap => gap,
    }
}

/// A distance, for people.
pub fn percent(distance: f64) -> String {
    match distance * 100.0 {
        percent if percent < 0.01 => "less than 0.01%".into(),
        percent if percent < 10.0 => format!("{percent:.2}%"),
        percent if percent < 1e4 => format!("{percent:.0}%"),
        _ => "more than 10000%".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(values: &[f64]) -> Tensor {
        raw_tensor("y".into(), DType::F32.onnx(), &[values.len() as i64], DType::F32.encode(values))
    }

    #[test]
    fn a_distance_is_relative_and_overlooks_one_step_but_no_nan_or_shape() {
        let right = floats(&[3.0, 4.0]);
        assert_eq!(distance(&right, &floats(&[3.0, 5.0]), 0.0), 0.2);
        assert_eq!(distance(&right, &floats(&[3.0, 5.0]), 1.0), 0.0);
        assert_eq!(distance(&right, &floats(&[3.0, 6.0]), 1.0), 0.4);
        assert_eq!(distance(&right, &floats(&[3.0, f64::NAN]), 1.0), f64::INFINITY);
        assert_eq!(distance(&right, &floats(&[3.0]), 1.0), f64::INFINITY);
        assert_eq!(distance(&floats(&[f64::NAN, 5.0]), &floats(&[f64::NAN, 6.0]), 0.0), 0.2);
    }
}

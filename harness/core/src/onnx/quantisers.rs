//! Reads the scales and zero points of a model.

use super::found::{Finder, Found, Skipped, skip_unless};
use super::proto;
use crate::lower::integer_inputs;
use crate::neighbour::Number;
use crate::quantisation::{Bias, PER_CHANNEL_OPSET, QUANTIZE, Quantisation, Quantiser};
use crate::{Case, DType, Op};
use anyhow::{Context, Result};

/// Collects the quantisers of one model, and whether their numbers are graph inputs.
pub struct Reader<'a, 'b> {
    finder: &'b Finder<'a>,
    opset: i64,
    fed: Vec<bool>,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub fn new(finder: &'b Finder<'a>, opset: i64) -> Self {
        Self { finder, opset, fed: vec![] }
    }

    /// That of a QuantizeLinear or a DequantizeLinear, whose tensor has `shape`, with its channels along `axis`.
    pub fn of_node(&mut self, node: &proto::Node, shape: &[i64], axis: usize) -> Result<Quantiser> {
        let is_plain = |attribute: &proto::Attribute| {
            matches!(&*attribute.name, "axis" | "saturate") || attribute.i.unwrap_or(0) == 0
        };
        skip_unless(node.attribute.iter().all(is_plain), "convict has no oracle for blocks or an output_dtype")?;
        let scale = self.finder.input(node, 1)?.with_context(|| format!("a {} has no scale", node.op_type))?;
        let zero_point = self.finder.input(node, 2)?;
        let typed = if node.op_type == QUANTIZE { zero_point.clone() } else { self.finder.input(node, 0)? };
        let is_its_axis = [axis as i64, axis as i64 - shape.len() as i64].contains(&node.int("axis").unwrap_or(1));
        let channels = shape.get(axis).copied().filter(|_| is_its_axis && self.opset >= PER_CHANNEL_OPSET);
        self.quantiser(typed.map_or(DType::U8, |found| found.dtype), Some(scale), zero_point, channels)
    }

    /// The quantisation of a QLinearConv or a ConvInteger. `case` has its operands, and `w_type` is that of its weights.
    pub fn of_integer_node(&mut self, node: &proto::Node, case: &Case, w_type: DType) -> Result<Quantisation> {
        let mut read = |tensor: &str, dtype: Option<DType>, channels| {
            let input = |suffix: &str| {
                let nth = integer_inputs(case.op()).iter().position(|name| *name == format!("{tensor}_{suffix}"));
                nth.map_or(Ok(None), |nth| self.finder.input(node, nth))
            };
            let (scale, zero_point) = (input("scale")?, input("zero_point")?);
            let dtype = dtype.or(zero_point.as_ref().map(|found| found.dtype)).unwrap_or(DType::U8);
            self.quantiser(dtype, scale, zero_point, channels)
        };
        let (x, w) = (read("x", Some(case.dtype), None)?, read("w", Some(w_type), Some(case.filters()))?);
        let y = (case.op() == Op::QLinearConv).then(|| read("y", None, None)).transpose()?;
        Ok(Quantisation { x, w: Some(w), b: Bias::Product, y, fed: false })
    }

    /// `channels` is how many numbers it may have, where that can be more than one.
    fn quantiser(
        &mut self,
        dtype: DType,
        scale: Option<Found>,
        zero_point: Option<Found>,
        channels: Option<i64>,
    ) -> Result<Quantiser> {
        skip_unless(scale.as_ref().is_none_or(|scale| scale.dtype == DType::F32), "a scale is not float32")?;
        skip_unless(zero_point.as_ref().is_none_or(|zero| zero.dtype == dtype), "a zero point has another type")?;
        let given = || scale.iter().chain(&zero_point).map(|found| &found.operand);
        let per_channel = given().any(|one| channels.is_some_and(|channels| one.shape == [channels]));
        let fits = given().all(|one| crate::volume(&one.shape) == 1 || channels.is_some_and(|all| one.shape == [all]));
        skip_unless(fits, "a scale or a zero point is neither one number nor one for each channel")?;
        self.fed.extend(given().map(|one| one.fed));
        let numbers = |found: &Option<Found>, absent| found.as_ref().map_or(Ok(absent), Found::values).map(shortest);
        Ok(Quantiser {
            dtype,
            scales: numbers(&scale, vec![1.0])?.into_iter().map(|scale| Number::new(scale as f32)).collect(),
            zero_points: numbers(&zero_point, vec![])?.into_iter().map(|zero| zero as i64).collect(),
            per_channel,
        })
    }

    /// Whether the numbers that were read are graph inputs.
    pub fn are_fed(&self) -> Result<bool, Skipped> {
        let mixed = self.fed.contains(&true) && self.fed.contains(&false);
        skip_unless(!mixed, "some of its scales and zero points are graph inputs, and some are not")?;
        Ok(self.fed.contains(&true))
    }
}

/// The shortest list that gives `numbers` when it is repeated, if that is short.
fn shortest(mut numbers: Vec<f64>) -> Vec<f64> {
    let period = (1..=8).find(|&period| numbers.iter().zip(numbers.iter().skip(period)).all(|(a, b)| a == b));
    numbers.truncate(period.unwrap_or(numbers.len()));
    numbers
}

/// `own` is the quantiser of the bias's DequantizeLinear. The weights have scales for so many `filters`.
pub fn bias(own: Quantiser, quantisation: &Quantisation, filters: i64, elements: i64) -> Bias {
    let is_same = |product: Quantiser| {
        let alike = (product.per_channel, &product.zero_points) == (own.per_channel, &own.zero_points);
        alike && !quantisation.x.per_channel && (0..elements).all(|at| product.scale(at) == own.scale(at))
    };
    let is_product = Quantisation { b: Bias::Product, ..quantisation.clone() }.of_bias(filters).is_some_and(is_same);
    if is_product { Bias::Product } else { Bias::Own(own) }
}

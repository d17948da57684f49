//! Which quantised nodes are one of libtorch's quantised operators, and with what numbers.

use convict_core::data::Source;
use convict_core::neighbour::Kind;
use convict_core::quantisation::{Bias, Quantisation, Quantiser};
use convict_core::{Case, DType, Neighbour, Op};
use serde::Serialize;

#[derive(Serialize)]
pub struct Quantised {
    /// Absent for the build's default.
    pub engine: Option<&'static str>,
    /// A scale and a zero point each.
    pub x: (f64, i64),
    pub y: (f64, i64),
    pub weights: Option<Weights>,
    /// libtorch takes the real values. These are the case's bias times `bias_scales`.
    #[serde(skip)]
    pub bias: Option<Vec<f32>>,
    bias_scales: Vec<f64>,
    pub has_relu: bool,
}

#[derive(Serialize)]
pub struct Weights {
    pub scales: Vec<f64>,
    pub zero_points: Vec<i64>,
    /// Along which it has several of those.
    pub axis: Option<i64>,
}

fn pair(quantiser: &Quantiser) -> (f64, i64) {
    (quantiser.scale(0), quantiser.zero_point(0) as i64)
}

impl Quantised {
    pub fn of(case: &Case, own: &Quantisation) -> Result<Self, &'static str> {
        let y = own
            .y
            .as_ref()
            .filter(|y| y.dtype == case.dtype)
            .ok_or("libtorch's output is quantised, in its input's type")?;
        let is_positive = own.quantisers().all(|(_, one)| one.scales.iter().all(|scale| scale.get() > 0.0));
        if own.x.per_channel || y.per_channel || !is_positive {
            return Err("libtorch's scales are positive, and an activation has one");
        }
        if case.node.indices || !case.plan().is_ok_and(|plan| !plan.is_large()) {
            return Err("only a valid, small node without Indices is mapped to libtorch's quantised operators");
        }
        let is_conv = matches!(case.op(), Op::Conv | Op::QLinearConv);
        let has_relu = is_conv && case.before.is_empty() && case.after == [Neighbour::Unary(Kind::Relu)];
        if case.has_neighbours() && !has_relu {
            return Err("libtorch fuses nothing but a Relu into a quantised Conv");
        }
        let is_pool = matches!(case.op(), Op::MaxPool | Op::AveragePool | Op::GlobalAveragePool);
        if own.w.is_none() && !(is_pool && pair(y) == pair(&own.x)) {
            return Err("libtorch's quantised pools are the max and the average ones, and keep their scale");
        }
        let bias_scales = bias_scales(case, own)?;
        let real = |b: Source| (0..).zip(&bias_scales).map(|(at, scale)| (b.at(at) * scale) as f32).collect();
        Ok(Self {
            engine: case.engine().map(|hint| hint.name().trim_start_matches("engine_")),
            x: pair(&own.x),
            y: pair(y),
            weights: own.w.as_ref().map(|w| Weights::of(case, w)).transpose()?,
            bias: case.node.bias.as_ref().map(|_| real(Source::of(case, 2))),
            bias_scales,
            has_relu,
        })
    }
}

/// One for each filter, if there is a bias.
fn bias_scales(case: &Case, own: &Quantisation) -> Result<Vec<f64>, &'static str> {
    if matches!(own.b, Bias::Own(_)) {
        return Err("libtorch rounds a bias to the scale of the sum");
    }
    let (quantiser, filters) = (own.of_bias(case.filters()), case.node.bias.as_ref().map_or(0, |_| case.filters()));
    Ok((0..filters).map(|filter| quantiser.as_ref().map_or(1.0, |own| own.scale(filter))).collect())
}

impl Weights {
    fn of(case: &Case, w: &Quantiser) -> Result<Self, &'static str> {
        if (case.dtype, w.dtype) != (DType::U8, DType::I8) {
            return Err("libtorch's quantised convolutions take a uint8 input and int8 weights");
        }
        if w.per_channel && case.op() == Op::ConvTranspose {
            return Err("libtorch's quantised ConvTranspose has one scale for its weights");
        }
        let filters = 0..if w.per_channel { case.filters() } else { 1 };
        Ok(Self {
            scales: filters.clone().map(|filter| w.scale(filter)).collect(),
            zero_points: filters.map(|filter| w.zero_point(filter) as i64).collect(),
            axis: w.per_channel.then_some(0),
        })
    }
}

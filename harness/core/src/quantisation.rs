//! The scales and zero points of a quantised case.

use crate::DType;
use crate::neighbour::Number;

/// The opsets in which QuantizeLinear and DequantizeLinear changed.
pub const VERSIONS: &[i64] = &[10, 13, 19, 21, 23, 24, 25, 28];

/// From here on they take a scale for each channel.
pub const PER_CHANNEL_OPSET: i64 = 13;

pub const QUANTIZE: &str = "QuantizeLinear";
pub const DEQUANTIZE: &str = "DequantizeLinear";

/// An integer operator takes these numbers as inputs. Any other gets a DequantizeLinear on each of its operands, and a
/// QuantizeLinear at the end of its chain.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantisation {
    pub x: Quantiser,
    pub w: Option<Quantiser>,
    pub b: Bias,
    /// Without it the output is float32, or ConvInteger's int32.
    pub y: Option<Quantiser>,
    /// The scales and zero points are graph inputs, not initializers.
    pub fed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Bias {
    /// int32, whose scale is the input's times the weights'.
    Product,
    Own(Quantiser),
    /// It is float32, and is not quantised.
    Float,
}

/// An integer `q` of one tensor stands for `(q - zero point) * scale`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantiser {
    pub dtype: DType,
    /// Both lists are repeated for as many channels as there are.
    pub scales: Vec<Number>,
    /// Empty where the model leaves that optional input out.
    pub zero_points: Vec<i64>,
    pub per_channel: bool,
}

impl Quantiser {
    pub fn new(dtype: DType, scale: f32, zero_point: i64) -> Self {
        Self { dtype, scales: vec![Number::new(scale)], zero_points: vec![zero_point], per_channel: false }
    }

    /// Each integer stands for itself.
    pub fn plain(dtype: DType) -> Self {
        Self::new(dtype, 1.0, 0)
    }

    pub fn scale(&self, channel: i64) -> f64 {
        self.scales[channel as usize % self.scales.len()].get()
    }

    pub fn zero_point(&self, channel: i64) -> f64 {
        (channel as usize).checked_rem(self.zero_points.len()).map_or(0.0, |nth| self.zero_points[nth] as f64)
    }

    pub fn dequantise(&self, channel: i64, integer: f64) -> f64 {
        DType::F32.round((integer - self.zero_point(channel)) * self.scale(channel))
    }

    /// The integer that lies a whole number of `steps` from the zero point, or the nearest that the type has.
    pub fn saturate(&self, channel: i64, steps: f64) -> f64 {
        (steps + self.zero_point(channel)).clamp(self.dtype.lowest(), self.dtype.highest())
    }

    pub fn quantise(&self, channel: i64, value: f64) -> f64 {
        self.saturate(channel, (value / self.scale(channel)).round_ties_even())
    }
}

impl Quantisation {
    /// uint8 or int8 in and out, where each integer stands for itself.
    pub fn plain(dtype: DType, weighted: bool) -> Self {
        let (x, w) = (Quantiser::plain(dtype), weighted.then(|| Quantiser::plain(DType::I8)));
        Self { y: Some(x.clone()), x, w, b: Bias::Product, fed: false }
    }

    /// How the bias is quantised, where the weights have scales for so many `filters`.
    pub fn of_bias(&self, filters: i64) -> Option<Quantiser> {
        match &self.b {
            Bias::Float => None,
            Bias::Own(own) => Some(own.clone()),
            Bias::Product => {
                let w = self.w.as_ref()?;
                let product = |filter| Number::new((self.x.scale(0) * w.scale(filter)) as f32);
                let scales = (0..if w.per_channel { filters.max(1) } else { 1 }).map(product).collect();
                Some(Quantiser { scales, per_channel: w.per_channel, ..Quantiser::plain(DType::I32) })
            }
        }
    }

    /// Those that it states, by the tensor's name.
    pub fn quantisers(&self) -> impl Iterator<Item = (&'static str, &Quantiser)> {
        let b = if let Bias::Own(own) = &self.b { Some(own) } else { None };
        let all = [("x", Some(&self.x)), ("w", self.w.as_ref()), ("b", b), ("y", self.y.as_ref())];
        all.into_iter().filter_map(|(name, quantiser)| Some((name, quantiser?)))
    }

    pub fn quantisers_mut(&mut self) -> impl Iterator<Item = &mut Quantiser> {
        let b = if let Bias::Own(own) = &mut self.b { Some(own) } else { None };
        [Some(&mut self.x), self.w.as_mut(), b, self.y.as_mut()].into_iter().flatten()
    }
}

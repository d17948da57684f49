//! The value of any single output of a window node, and how far a correct implementation may be from it.

use super::scatter;
use crate::data::Source;
use crate::expected::Expected;
use crate::geometry::{Axis, Plan, Reading, Window};
use crate::schema::Reduce;
use crate::{Attr, Case, DType};

fn same(a: f64, b: f64) -> bool {
    a == b || a.is_nan() && b.is_nan()
}

/// A valid window node with its operands, ready to be evaluated.
#[derive(Clone)]
pub struct WindowOracle {
    pub plan: Plan,
    /// What the node reads: its input, and then the weights and the bias, or the indices.
    pub sources: Vec<Source>,
    pub reduce: Reduce,
    /// The type that the node computes in.
    pub dtype: DType,
    /// Every output of a MaxUnpool.
    pub(super) unpooled: Vec<Expected>,
    pub(super) p: i32,
    pub(super) count_include_pad: bool,
    pub(super) divisor_override: Option<i64>,
    pub(super) column_major: bool,
    /// Its operands are integers.
    pub(super) integral: bool,
    pub(super) finite_weights: bool,
}

/// A sum, with what bounds its rounding error.
#[derive(Clone, Default)]
pub(super) struct Sum {
    pub total: f64,
    /// Σ|term| over the terms with finite factors.
    pub magnitude: f64,
    pub nonzero_terms: i64,
    /// Σ|term| over the terms that are subnormal, or have a factor that is.
    pub flushable: Option<f64>,
}

impl Sum {
    /// The factor on a bound. Sums are kept in float64 here, so for that type they err as much as the backend may.
    pub fn sides(dtype: DType) -> f64 {
        if dtype == DType::F64 { 2.0 } else { 1.0 }
    }

    #[inline]
    pub fn add(&mut self, x: f64, weight: f64, min_normal: f64) {
        let term = x * weight;
        self.total += term;
        if x.is_finite() && weight.is_finite() && x != 0.0 && weight != 0.0 {
            self.magnitude += term.abs();
            self.nonzero_terms += 1;
            if x.abs().min(weight.abs()).min(term.abs()) < min_normal {
                *self.flushable.get_or_insert(0.0) += term.abs();
            }
        }
    }
}

impl WindowOracle {
    /// The node of `case` on these operands, with a geometry that need not be its own.
    pub fn new(case: &Case, plan: Plan, sources: Vec<Source>) -> Self {
        let reduce = case.op().schema().reduce;
        Self {
            unpooled: if reduce == Reduce::Scatter { scatter::unpooled(&plan, &sources, case.dtype) } else { vec![] },
            plan,
            reduce,
            p: case.node.p() as i32,
            dtype: case.dtype,
            count_include_pad: case.node.flag(Attr::CountIncludePad),
            divisor_override: case.node.int(Attr::DivisorOverride),
            column_major: case.node.flag(Attr::StorageOrder),
            integral: !sources.iter().any(|source| source.any(|v| v.abs() < 9e15 && v != v as i64 as f64)),
            finite_weights: sources.get(1).is_none_or(|weights| !weights.any(|value| !value.is_finite())),
            sources,
        }
    }

    /// The output at row-major offset `position`.
    pub fn at(&self, position: i64) -> Expected {
        let window = self.plan.window(position);
        match self.reduce {
            Reduce::Max => self.max_pool(&window),
            Reduce::Mean => self.average_pool(&window),
            Reduce::Norm => self.norm(&window),
            Reduce::Dot => self.conv(&window),
            Reduce::Scatter => self.unpooled[position as usize],
        }
    }

    /// The first largest element of a window and its offset in the input. NaN is larger than any number.
    fn maximum(&self, window: &Window) -> Option<(f64, i64)> {
        let mut best: Option<(f64, i64)> = None;
        window.for_each(|offset, _| {
            let x = self.sources[0].at(offset);
            if best.is_none_or(|(best, _)| x > best || x.is_nan() && !best.is_nan()) {
                best = Some((x, offset));
            }
        });
        best
    }

    fn max_pool(&self, window: &Window) -> Expected {
        let Some((value, _)) = self.maximum(window) else { return Expected::Undefined };
        let mut subnormal = self.dtype.is_subnormal(value);
        if value == 0.0 {
            // Flushed, a negative subnormal ties with this zero.
            window.for_each(|offset, _| subnormal |= self.dtype.is_subnormal(self.sources[0].at(offset)));
        }
        let reading = if value.is_nan() { Some(Reading::Nan) } else { subnormal.then_some(Reading::Subnormal) };
        Expected::Value { value, tolerance: 0.0, reading }
    }

    fn average_pool(&self, window: &Window) -> Expected {
        let divisor = self.divisor(window);
        if divisor == 0 {
            return Expected::Undefined;
        }
        self.rounded(&self.sum(window), divisor as f64, None)
    }

    /// The terms of a mean, or those of a convolution with its bias.
    fn sum(&self, window: &Window) -> Sum {
        let (x, mut sum, min_normal) = (&self.sources[0], Sum::default(), self.dtype.min_normal());
        match self.sources.get(1) {
            Some(weights) => window.for_each(|offset, tap| sum.add(x.at(offset), weights.at(tap), min_normal)),
            None => window.for_each(|offset, _| sum.add(x.at(offset), 1.0, min_normal)),
        }
        if let Some(bias) = self.sources.get(2) {
            sum.add(bias.at(window.filter), 1.0, min_normal);
        }
        sum
    }

    /// A mean or a convolution in which any factor, term or partial sum that is subnormal may have become 0.
    pub(super) fn flushed(&self, window: &Window) -> Expected {
        let (sum, divisor) = (self.sum(window), if self.reduce == Reduce::Mean { self.divisor(window) } else { 1 });
        let mut expected = self.rounded(&sum, divisor as f64, None);
        if let Expected::Value { tolerance, .. } = &mut expected {
            *tolerance += sum.flushable.unwrap_or(0.0) + (sum.nonzero_terms + 1) as f64 * self.dtype.min_normal();
        }
        expected
    }

    /// The p-th root of the sum of |x|^p.
    fn norm(&self, window: &Window) -> Expected {
        if window.len() == 0 {
            return Expected::Undefined;
        }
        // As with terms that overflow, a power that underflows leaves nothing to judge.
        let (dtype, mut sum, mut subnormal, mut finite) = (self.dtype, 0.0, false, true);
        window.for_each(|offset, _| {
            let x = self.sources[0].at(offset);
            let power = x.abs().powi(self.p);
            (sum, finite) = (sum + power, finite && x.is_finite());
            subnormal |= x != 0.0 && power < dtype.min_normal();
        });
        let value = dtype.round(sum.powf(1.0 / f64::from(self.p)));
        // No term is negative, so the sum errs by γₙ of itself, and a root only lessens that. Powers computed as
        // exp(p·log x), and the rounded 1/p, err by as many roundings as the logarithm is large. 16 cover the rest.
        let logarithm = if finite && sum > 0.0 { sum.ln().abs() } else { 0.0 };
        let nu = (window.len() as f64 + 16.0 + 2.0 * logarithm) * dtype.unit_roundoff();
        if nu >= 0.5 || subnormal || finite && sum * 2.0 > dtype.highest() {
            return Expected::Unjudged;
        }
        let tolerance = if finite { value * gamma(nu) } else { 0.0 };
        Expected::Value { value, tolerance, reading: None }
    }

    /// What AveragePool divides by. The overhang that `ceil_mode` adds past the end pad is never counted.
    pub fn divisor(&self, window: &Window) -> i64 {
        let counted = || if self.count_include_pad { window.len_with_pads() } else { window.len() };
        self.divisor_override.unwrap_or_else(counted)
    }

    fn conv(&self, window: &Window) -> Expected {
        let mut sum = self.sum(window);
        let reading = self.has_special_weight_on_padding(window).then_some(Reading::WeightOnPadding);
        if reading.is_some() && !self.plan.axes[0].transposed {
            sum.total = f64::NAN;
        }
        self.rounded(&sum, 1.0, reading)
    }

    pub(super) fn conv_skipping_padding(&self, window: &Window) -> Expected {
        self.rounded(&self.sum(window), 1.0, None)
    }

    pub fn has_special_weight_on_padding(&self, window: &Window) -> bool {
        if self.finite_weights {
            return false;
        }
        let (each, special) = (self.plan.taps(), |tap| !self.sources[1].at(tap).is_finite());
        let firsts = window.channels().map(|channel| self.plan.kernel(window.filter, channel) * each);
        let mut on_padding = firsts.flat_map(|first| first..first + each).filter(|&tap| special(tap)).count();
        window.for_each(|_, tap| on_padding -= usize::from(special(tap)));
        on_padding > 0
    }

    /// `sum / divisor` in the element type.
    fn rounded(&self, sum: &Sum, divisor: f64, reading: Option<Reading>) -> Expected {
        let (dtype, u) = (self.dtype, self.dtype.unit_roundoff());
        // Integers whose magnitudes add up to 2^precision or less are summed exactly in any order. An average may be
        // a mean of means, or a sum of scaled terms, and neither is exact.
        let exact = self.integral && self.reduce == Reduce::Dot && sum.magnitude * u <= 1.0;
        // Otherwise each term rounds once, and the two more are for a product and a division.
        let n = (sum.nonzero_terms + 2) as f64;
        let gamma = if exact { 0.0 } else { gamma(n * u) };
        if !exact && (n * u >= 0.5 || sum.magnitude * (1.0 + gamma) > dtype.highest()) {
            return self.long_sum(sum, divisor, reading);
        }
        let value = dtype.round(sum.total / divisor);
        let subnormal = sum.flushable.is_some() || dtype.is_subnormal(sum.total / divisor);
        let mut tolerance = 0.0;
        if value.is_finite() && !exact {
            let underflow = if subnormal { n * dtype.ulp(0.0) } else { 0.0 };
            // A mean may multiply by a rounded reciprocal, which is 2 ulps from dividing.
            let last = if self.reduce == Reduce::Mean { 3.0 } else { 1.0 } * dtype.ulp(value);
            tolerance = Sum::sides(dtype) * gamma * (sum.magnitude / divisor) + last + underflow;
        }
        Expected::Value { value, tolerance, reading: reading.or(subnormal.then_some(Reading::Subnormal)) }
    }

    /// A sum whose terms are too many or too large for its type, as a wider type gives it. Nothing bounds how far a
    /// narrow one may be from that, so the tolerance only says what is surely right.
    fn long_sum(&self, sum: &Sum, divisor: f64, reading: Option<Reading>) -> Expected {
        if reading.is_some() || !sum.total.is_finite() || sum.magnitude * 2.0 > DType::F32.highest() {
            return Expected::Unjudged;
        }
        let (value, roundings) = (self.dtype.round(sum.total / divisor), (sum.nonzero_terms + 2).min(4096) as f64);
        let error = gamma(roundings * DType::F32.unit_roundoff()) * sum.magnitude / divisor;
        let tolerance = if value.is_finite() { error + 3.0 * self.dtype.ulp(value) } else { 0.0 };
        Expected::Value { value, tolerance, reading: Some(Reading::NarrowSum) }
    }

    /// The index of the first maximum of the window at `position`.
    pub fn index_at(&self, position: i64) -> Option<i64> {
        self.offset_of_maximum(position).map(|offset| self.index_of(offset))
    }

    /// The row-major offset in the input of the first maximum of the window at `position`.
    pub fn offset_of_maximum(&self, position: i64) -> Option<i64> {
        self.maximum(&self.plan.window(position)).map(|(_, offset)| offset)
    }

    /// The index of every maximum of the window at `position`. Any of them is right.
    pub fn indices_of(&self, position: i64) -> Vec<i64> {
        let (window, mut indices) = (self.plan.window(position), Vec::new());
        let Some((maximum, _)) = self.maximum(&window) else { return indices };
        window.for_each(|offset, _| {
            indices.extend(same(self.sources[0].at(offset), maximum).then(|| self.index_of(offset)))
        });
        indices
    }

    /// The offsets that a backward pass may take for the maximum at `position`. Beside a NaN any element can win.
    pub(super) fn possible_maxima(&self, position: i64) -> Vec<i64> {
        let (window, mut offsets) = (self.plan.window(position), Vec::new());
        let Some((maximum, _)) = self.maximum(&window) else { return offsets };
        let may_win = |offset: &i64| maximum.is_nan() || self.sources[0].at(*offset) == maximum;
        window.for_each(|offset, _| offsets.extend(Some(offset).filter(may_win)));
        offsets
    }

    pub fn allows_index(&self, position: i64, index: i64) -> bool {
        self.index_at(position) == Some(index) || self.indices_of(position).contains(&index)
    }

    /// How Indices numbers the input element at `offset`. `storage_order` reverses the spatial axes only.
    pub fn index_of(&self, offset: i64) -> i64 {
        if !self.column_major {
            return offset;
        }
        let (mut rest, mut index) = (offset, 0);
        for axis in self.plan.axes.iter().rev() {
            (rest, index) = (rest / axis.size, index * axis.size + rest % axis.size);
        }
        rest * self.plan.plane() + index
    }

    /// Bounds what Winograd or FFT mix into one output, which is every element of a tile. `None` where they save no work.
    pub fn transformed_magnitude(&self) -> Option<f64> {
        // A strided ConvTranspose is several dense Convs.
        let is_dense = |axis: &Axis| axis.kernel == 1 || axis.dilation == 1 && (axis.stride == 1 || axis.transposed);
        let applies = self.reduce == Reduce::Dot && self.plan.taps() > 1 && self.plan.axes.iter().all(is_dense);
        applies.then(|| self.plan.terms() as f64 * self.sources[0].largest() * self.sources[1].largest())
    }

    /// The error allowed to a Conv that may have used those.
    pub fn transform_tolerance(&self) -> f64 {
        let nu = (self.plan.terms() + TRANSFORM_ROUNDINGS) as f64 * self.dtype.unit_roundoff();
        let is_bounded = |magnitude: f64| nu < 0.5 && magnitude < self.dtype.highest();
        self.transformed_magnitude().map_or(0.0, |own| if is_bounded(own) { gamma(nu) * own } else { f64::INFINITY })
    }

    /// Whether its operands are all integers.
    pub fn is_integral(&self) -> bool {
        self.integral
    }
}

/// What the transforms of Winograd or FFT add to the roundings of a sum.
pub const TRANSFORM_ROUNDINGS: i64 = 64;

/// n roundings of unit `u`, in any order, err by at most γₙ·Σ|term| (Higham, Accuracy and Stability of Numerical
/// Algorithms, §3.1).
pub fn gamma(nu: f64) -> f64 {
    nu / (1.0 - nu)
}

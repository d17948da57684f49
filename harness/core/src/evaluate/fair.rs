//! The fair values of one element of a tensor.
//!
//! An optimiser may fold constants and regroup sums in any order. So nothing is rounded between nodes. An element
//! counts the roundings behind it and the magnitudes of its terms, and its error is that of one long sum. That error
//! becomes part of its interval only where nothing can be folded across: see [`Fair::settled`].

use crate::DType;
use crate::expected::Expected;
use crate::geometry::Reading;
use crate::window::gamma;

const NAN: u8 = 1;
const INFINITY: u8 = 2;
const NEG_INFINITY: u8 = 4;
/// A huge finite value may stand in place of an infinity.
const CLAMPED: u8 = 8;
/// These two spread to whatever is computed from them.
const UNJUDGED: u8 = 16;
const UNDEFINED: u8 = 32;

/// The grain of 0, and that of a term which some way of computing it rounds.
const ANY_GRAIN: i32 = 1 << 12;
const NO_GRAIN: i32 = -(1 << 20);

#[derive(Clone, Copy, Debug)]
pub struct Fair {
    /// What the oracle's own reading gives.
    pub value: f64,
    /// Its finite values lie from here to there, before any rounding error. It has none if `low > high`.
    pub low: f64,
    pub high: f64,
    /// Bounds the sum of the magnitudes of its terms.
    pub magnitude: f64,
    pub roundings: u32,
    /// Each of its terms is a multiple of 2 to this power.
    pub grain: i32,
    specials: u8,
    /// A reading that it rests on.
    pub reading: Option<Reading>,
}

/// The exponent of the lowest bit that is set.
fn grain_of(value: f64) -> i32 {
    let bits = value.to_bits();
    let exponent = (bits >> 52 & 0x7ff) as i32;
    if value == 0.0 || !value.is_finite() {
        ANY_GRAIN
    } else {
        exponent - 1075 + (bits | 1 << 52).trailing_zeros() as i32
    }
}

impl Fair {
    const NOTHING: Self = Self {
        value: f64::NAN,
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
        magnitude: 0.0,
        roundings: 0,
        grain: ANY_GRAIN,
        specials: 0,
        reading: None,
    };
    /// See [`Expected::Unjudged`] and [`Expected::Undefined`].
    pub const UNJUDGED: Self = Self { specials: UNJUDGED, ..Self::NOTHING };
    pub const UNDEFINED: Self = Self { specials: UNDEFINED, ..Self::NOTHING };

    #[inline]
    pub fn exactly(value: f64) -> Self {
        let magnitude = if value.is_finite() { value.abs() } else { 0.0 };
        Self { value, magnitude, grain: grain_of(value), ..Self::NOTHING }.or(value)
    }

    /// An integer that may be any from `low` to `high`.
    pub fn integer(value: f64, low: f64, high: f64) -> Self {
        Self { value, low, high, magnitude: low.abs().max(high.abs()), grain: 0, ..Self::NOTHING }
    }

    pub fn resting_on(self, reading: Option<Reading>) -> Self {
        Self { reading: self.reading.or(reading), ..self }
    }

    /// It may also be `other`.
    #[inline]
    pub fn or(mut self, other: f64) -> Self {
        match other {
            _ if other.is_finite() => (self.low, self.high) = (self.low.min(other), self.high.max(other)),
            f64::INFINITY => self.specials |= INFINITY,
            f64::NEG_INFINITY => self.specials |= NEG_INFINITY,
            _ => self.specials |= NAN,
        }
        self
    }

    /// It may also be whatever `other` may be.
    pub fn or_any_of(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        Self { low, high, specials: self.specials | other.specials, ..self }.behind(&other)
    }

    /// Its infinities may be the type's last finite values instead.
    pub fn or_clamped(self) -> Self {
        Self { specials: self.specials | CLAMPED, ..self }
    }

    pub fn is_open(&self) -> bool {
        self.specials & (UNJUDGED | UNDEFINED) != 0
    }

    pub fn is_finite(&self) -> bool {
        self.specials == 0
    }

    pub fn is_point(&self) -> bool {
        self.is_finite() && self.low == self.high
    }

    pub fn may_be_nan(&self) -> bool {
        self.specials & NAN != 0
    }

    pub fn may_be(&self, infinity: f64) -> bool {
        self.specials & if infinity > 0.0 { INFINITY } else { NEG_INFINITY } != 0
    }

    pub fn is_power_of_two(&self) -> bool {
        self.is_point() && self.value.abs() == self.unit()
    }

    /// 2 to the power of its grain, as far as float64 has that.
    fn unit(&self) -> f64 {
        f64::from_bits(((self.grain + 1023).clamp(0, 2047) as u64) << 52)
    }

    /// The ends of its interval, the `turn` if that lies between them, and its other values.
    fn corners(&self, turn: f64) -> impl Iterator<Item = f64> + Clone + use<> {
        let (is_finite, has) = (self.low <= self.high, |special: u8| self.specials & special != 0);
        let all = [
            (self.low, is_finite),
            (self.high, self.low < self.high),
            (turn, self.low < turn && turn < self.high),
            (f64::NAN, has(NAN)),
            (f64::INFINITY, has(INFINITY)),
            (f64::NEG_INFINITY, has(NEG_INFINITY)),
        ];
        all.into_iter().filter(|&(_, is_fair)| is_fair).map(|(value, _)| value)
    }

    /// With the worse of both errors, as for the larger of the two.
    fn behind(self, other: &Self) -> Self {
        Self {
            magnitude: self.magnitude.max(other.magnitude),
            roundings: self.roundings.max(other.roundings),
            grain: self.grain.min(other.grain),
            reading: self.reading.or(other.reading),
            ..self
        }
    }

    /// `function` of both, which must be monotonic in each on either side of 0. Its error is the worse of theirs.
    #[inline]
    pub fn combine(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        let (value, both) = (function(self.value, other.value), self.specials | other.specials);
        let Self { low, high, .. } = Self::NOTHING;
        let empty = Self { value, low, high, specials: both & (CLAMPED | UNJUDGED | UNDEFINED), ..self }.behind(&other);
        if self.is_point() && other.is_point() {
            return empty.or(function(self.low, other.low));
        }
        let pairs = self.corners(0.0).flat_map(|a| other.corners(0.0).map(move |b| (a, b)));
        pairs.fold(empty, |all, (a, b)| match function(a, b) {
            // Huge values that cancel may leave anything.
            result if result.is_nan() && both & CLAMPED != 0 && !a.is_nan() && !b.is_nan() => Self::UNJUDGED,
            result => all.or(result),
        })
    }

    /// `function` of it, which must be monotonic on either side of 0, and no steeper than 1.
    pub fn through(self, function: impl Fn(f64) -> f64) -> Self {
        self.combine(Self::exactly(0.0), |value, _| function(value))
    }

    /// The larger of the two, or NaN if either is.
    pub fn max(self, other: Self) -> Self {
        self.combine(other, |a, b| if a > b || a.is_nan() { a } else { b })
    }

    pub fn min(self, other: Self) -> Self {
        -(-self).max(-other)
    }

    /// After so many more roundings, none of which changes a result that the type holds exactly.
    pub fn after(self, roundings: u32) -> Self {
        Self { roundings: self.roundings.saturating_add(roundings), ..self }
    }

    /// Some way of computing it rounds, whatever its terms are.
    pub fn inexact(self) -> Self {
        Self { grain: NO_GRAIN, ..self.after(1) }
    }

    /// Its interval reaches `error` further on both sides.
    pub fn widened(self, error: f64) -> Self {
        if self.low > self.high { self } else { Self { low: self.low - error, high: self.high + error, ..self } }
    }

    /// Its terms are what its interval says, and no longer what it was computed from.
    pub fn afresh(self) -> Self {
        Self { magnitude: if self.low > self.high { 0.0 } else { self.low.abs().max(self.high.abs()) }, ..self }
    }

    /// Terms of one grain whose magnitudes add up to 2^precision grains or less are summed exactly in any order.
    pub fn is_exact_in(&self, dtype: DType) -> bool {
        self.roundings == 0
            || self.unit() >= dtype.min_normal() && self.magnitude * dtype.unit_roundoff() <= self.unit()
    }

    /// With the error of computing it in `dtype` made part of its interval.
    pub fn settled(self, dtype: DType) -> Self {
        let (n, u) = (f64::from(self.roundings), dtype.unit_roundoff());
        if !dtype.is_float() || self.is_open() || self.is_exact_in(dtype) {
            return self;
        }
        if n * u >= 0.5 {
            return Self::UNJUDGED;
        }
        // This runs in float64, so for that type it errs as much as the backend may.
        let sides = if dtype == DType::F64 { 2.0 } else { 1.0 };
        let error = sides * gamma(n * u) * self.magnitude + dtype.ulp(self.afresh().magnitude) + n * dtype.min_normal();
        Self { roundings: 1, grain: NO_GRAIN, ..self.widened(error).afresh() }
    }

    /// Nothing is left to judge where its terms may overflow `dtype`.
    pub fn within(self, dtype: DType) -> Self {
        let overflows = self.roundings > 0 && dtype.is_float() && self.magnitude * 2.0 > dtype.highest();
        if overflows && !self.is_open() { Self::UNJUDGED } else { self }
    }

    /// As a graph output of `dtype`, which was computed in `precision`.
    pub fn expected(self, dtype: DType, precision: DType) -> Expected {
        let (settled, value, reading) = (self.settled(precision), dtype.round(self.value), self.reading);
        let Self { low, high, .. } = settled;
        match () {
            () if self.specials & UNDEFINED != 0 => Expected::Undefined,
            () if settled.is_open() => Expected::Unjudged,
            () if !value.is_finite() => Expected::Value { value, tolerance: 0.0, reading },
            () if self.low < self.high => Expected::Between { value, low, high, reading },
            () => Expected::Value { value, tolerance: (high - low) / 2.0, reading },
        }
    }

    /// Whether `actual` is one of its values as a graph output. `None` if nothing bounds them.
    pub fn admits(self, dtype: DType, actual: f64) -> Option<bool> {
        let settled = Some(self.settled(dtype)).filter(|settled| !settled.is_open())?;
        // Later nodes may have divided a clamped infinity, but not by this much.
        let is_huge =
            actual.is_infinite() || self.specials & CLAMPED != 0 && actual.abs() >= dtype.highest().powf(0.25);
        let is_special = if actual.is_nan() { self.may_be_nan() } else { is_huge && self.may_be(actual) };
        Some(is_special || (settled.low..=settled.high).contains(&actual))
    }
}

impl std::ops::Neg for Fair {
    type Output = Self;

    fn neg(self) -> Self {
        if self.is_finite() {
            return Self { value: -self.value, low: -self.high, high: -self.low, ..self };
        }
        self.through(|value| -value)
    }
}

impl std::ops::Add for Fair {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = Self { magnitude: self.magnitude + other.magnitude, ..self.combine(other, |a, b| a + b) };
        sum.after((self.magnitude > 0.0 && other.magnitude > 0.0).into())
    }
}

impl std::ops::Sub for Fair {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl std::ops::Mul for Fair {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            magnitude: self.magnitude * other.magnitude,
            roundings: self.roundings.saturating_add(other.roundings).saturating_add(1),
            grain: (self.grain + other.grain).clamp(NO_GRAIN, ANY_GRAIN),
            ..self.combine(other, |a, b| a * b)
        }
    }
}

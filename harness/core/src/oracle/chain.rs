//! What the neighbours do to the node's input and to each of its outputs.
//!
//! An optimiser may fold their constants into the weights, in any order. So nothing is rounded in between, and the error
//! is bounded by the magnitudes of all the terms, as for one long sum.

use super::value::gamma;
use super::{Expected, Oracle, Window, scatter};
use crate::data::Source;
use crate::neighbour::{Fill, Neighbour, Number};
use crate::schema::Reduce;
use crate::{Case, DType, unravel, volume};

/// The roundings allowed to one neighbour. BatchNormalization needs the most: a root, a division and four more steps.
const ROUNDINGS: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Chain {
    after: Vec<(Neighbour, Vec<Source>)>,
    /// How many neighbours can round.
    arithmetic: usize,
    /// Every constant and every element of the model's input is an integer.
    integral: bool,
    /// Bounds the magnitudes that went into any input of the node. 0 if nothing was computed before it.
    floor: f64,
    indices: bool,
    /// A Pad's zeros meet a weight that is not finite. Fused, they are padding, on which the text is unclear.
    pads_meet_special: bool,
    /// The outputs that a tie in the MaxPool before leaves open.
    pub ties: Vec<i64>,
}

impl Chain {
    /// Also returns the node's operands. `sources` has one for each of [`Case::tensors`].
    pub fn new(case: &Case, mut sources: Vec<Source>) -> (Self, Vec<Source>) {
        let integral = !sources.iter().any(|source| source.any(|value| value.fract() != 0.0));
        let mut constants = sources.split_off(case.operands().len()).into_iter();
        let mut take =
            |neighbour: &Neighbour| constants.by_ref().take(neighbour.constants(0, &[]).len()).collect::<Vec<_>>();
        let mut chain = Self { integral, indices: case.node.indices, ..Self::default() };
        let mut bound = sources[0].largest();
        for (nth, neighbour) in case.before.iter().enumerate() {
            let (shape, own, x) = (case.shape_before(nth), take(neighbour), &sources[0]);
            let each = |f: &dyn Fn(i64) -> f64| Source::Stored((0..volume(&shape)).map(f).collect());
            sources[0] = match neighbour {
                Neighbour::Mul(broadcast) => {
                    bound *= own[0].largest().max(1.0);
                    each(&|at| x.at(at) * own[0].at(broadcast.offset(&shape, at)))
                }
                Neighbour::Add(broadcast) => {
                    bound += own[0].largest();
                    each(&|at| x.at(at) + own[0].at(broadcast.offset(&shape, at)))
                }
                Neighbour::Pad { pads, fill } => {
                    let padded = pad(x, &shape, &case.shape_before(nth + 1), pads, *fill, case.dtype);
                    (bound, chain.integral) =
                        (bound.max(padded.largest()), chain.integral && !padded.any(|v| v.fract() != 0.0));
                    padded
                }
                _ => continue,
            };
        }
        if let Some(pool) = case.feeder() {
            (sources, chain.ties) = scatter::pooled(&pool, sources.remove(0));
        }
        chain.floor = if case.before.iter().any(Neighbour::is_arithmetic) { bound } else { 0.0 };
        let special = case.node.weights.is_some() && sources[1].any(|weight| !weight.is_finite());
        chain.pads_meet_special = special && !case.before.is_empty();
        chain.arithmetic = case.neighbours().filter(|neighbour| neighbour.is_arithmetic()).count();
        chain.after = case.after.iter().map(|neighbour| (neighbour.clone(), take(neighbour))).collect();
        (chain, sources)
    }

    /// With `neighbours` in place of those after the node, and the same constants.
    pub fn with_after(&self, neighbours: Vec<Neighbour>) -> Self {
        let constants = self.after.iter().map(|(_, constants)| constants.clone());
        Self { after: neighbours.into_iter().zip(constants).collect(), ..self.clone() }
    }

    pub fn is_idle(&self) -> bool {
        self.after.is_empty() && self.arithmetic == 0 && !self.pads_meet_special
    }

    /// The most by which the neighbours after the node can multiply an error. A variance is taken to be 1/4 or more.
    pub fn gain(&self) -> f64 {
        self.after
            .iter()
            .filter_map(|(_, constants)| constants.first())
            .map(|factor| 2.0 * factor.largest().max(1.0))
            .product()
    }

    /// The model's output at `position`, where the node's is `own`.
    pub fn finish(&self, oracle: &Oracle, position: i64, own: Expected) -> Expected {
        let Expected::Value { mut value, mut tolerance, reading } = own else { return own };
        let (dtype, shape, window) = (oracle.dtype, &oracle.plan.shape, oracle.plan.window(position));
        let mut magnitude = self.magnitude(oracle, &window).max(value.abs());
        let (mut exact, mut peak) = (self.integral && tolerance == 0.0, magnitude.max(self.floor));
        // Nothing says what Relu and Clip do with NaN, and folding a constant may turn an infinity into one.
        if !value.is_finite() || reading.is_some() {
            return Expected::Unjudged;
        }
        for (neighbour, constants) in &self.after {
            // Each step is `value * gain + offset`, where the offset is made of terms of magnitude `spread`.
            let (gain, offset, spread) = match neighbour {
                Neighbour::Mul(broadcast) => (constants[0].at(broadcast.offset(shape, position)), 0.0, 0.0),
                Neighbour::Add(broadcast) => {
                    let offset = constants[0].at(broadcast.offset(shape, position));
                    (1.0, offset, offset.abs())
                }
                Neighbour::BatchNormalization { epsilon } => {
                    let [scale, shift, mean, variance] = std::array::from_fn(|nth| constants[nth].at(window.filter));
                    let gain = scale / (variance + epsilon.get()).sqrt();
                    exact = false;
                    (gain, shift - mean * gain, shift.abs() + (mean * gain).abs())
                }
                Neighbour::Clip { min, max } => {
                    let bound = |bound: &Option<Number>| bound.map(|bound| dtype.round(bound.get()));
                    value = value.max(bound(min).unwrap_or(value));
                    value = value.min(bound(max).unwrap_or(value));
                    (magnitude, exact) = (magnitude.max(value.abs()), exact && value.fract() == 0.0);
                    continue;
                }
                _ => {
                    value = value.max(0.0);
                    continue;
                }
            };
            (value, tolerance) = (value * gain + offset, tolerance * gain.abs());
            magnitude = magnitude * gain.abs() + spread;
            peak = peak.max(magnitude);
        }
        let u = dtype.unit_roundoff();
        if self.arithmetic > 0 && !(exact && peak * u <= 1.0) {
            let n = (window.len() as usize + ROUNDINGS * self.arithmetic) as f64;
            // Rounded inputs may tie where exact ones do not, which moves an index.
            let movable = self.indices && self.floor > 0.0;
            if n * u >= 0.5 || !value.is_finite() || peak.is_nan() || peak * 2.0 > dtype.highest() || movable {
                return Expected::Unjudged;
            }
            let sides = if dtype == DType::F64 { 2.0 } else { 1.0 };
            tolerance += sides * gamma(n * u) * magnitude + dtype.ulp(value) + n * dtype.min_normal();
        }
        Expected::Value { value: dtype.round(value), tolerance, reading }
    }

    /// Bounds what the node adds up for one output.
    fn magnitude(&self, oracle: &Oracle, window: &Window) -> f64 {
        let (sources, mut sum) = (&oracle.sources, 0.0);
        let x = |offset| sources[0].at(offset).abs().max(self.floor);
        match oracle.reduce {
            Reduce::Dot => {
                window.for_each(|offset, tap| sum += x(offset) * sources[1].at(tap).abs());
                sum + sources.get(2).map_or(0.0, |bias| bias.at(window.filter).abs())
            }
            Reduce::Mean => {
                window.for_each(|offset, _| sum += x(offset));
                sum / oracle.divisor(window).max(1) as f64
            }
            Reduce::Norm => self.floor * window.len() as f64,
            Reduce::Max | Reduce::Scatter => self.floor,
        }
    }
}

fn pad(x: &Source, input: &[i64], output: &[i64], pads: &[i64], fill: Fill, dtype: DType) -> Source {
    let element = |offset: i64| {
        let mut from = offset / volume(&output[2..]);
        for ((at, begin), &size) in unravel(offset, &output[2..]).into_iter().zip(pads).zip(&input[2..]) {
            let at = match (at - begin, fill) {
                (at, _) if (0..size).contains(&at) => at,
                (at, Fill::Edge) => at.clamp(0, size - 1),
                (at, Fill::Reflect) => size - 1 - (size - 1 - at.abs()).abs(),
                (_, Fill::Constant(value)) => return value.map_or(0.0, |value| dtype.round(value.get())),
            };
            from = from * size + at;
        }
        x.at(from)
    };
    Source::Stored((0..volume(output)).map(element).collect())
}

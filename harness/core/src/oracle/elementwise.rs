//! What an element-wise neighbour does to one value.

use crate::data::Source;
use crate::neighbour::{Kind, Neighbour, Number};
use crate::{Case, DType};

/// A neighbour with its constants.
#[derive(Clone)]
pub(super) struct Step {
    pub neighbour: Neighbour,
    /// Each with its shape, lined up from the last axis of the flowing tensor.
    constants: Vec<(Vec<i64>, Source)>,
    dtype: DType,
}

/// The result of a step, with what bounds its error.
pub(super) struct Effect {
    pub value: f64,
    /// By how much it may multiply an error.
    pub gain: f64,
    /// The magnitude of the terms that it adds.
    pub spread: f64,
    /// Integers stay integers in every way of computing it.
    pub integral: bool,
}

impl Step {
    /// Neighbour `nth` of `case`, which takes its constants from `sources`.
    pub fn new(case: &Case, nth: usize, neighbour: &Neighbour, sources: &mut impl Iterator<Item = Source>) -> Self {
        // BatchNormalization's have the channels only.
        let trailing = if neighbour.other().is_some() { 0 } else { case.x.len() - 2 };
        let shapes = case.constants_of(nth).into_iter().map(|tensor| [&tensor.shape[..], &vec![1; trailing]].concat());
        Self { neighbour: neighbour.clone(), constants: shapes.zip(sources).collect(), dtype: case.node_type() }
    }

    /// Whether its constants broadcast to `shape`.
    pub fn fits(&self, shape: &[i64]) -> bool {
        let fits = |own: &[i64]| own.iter().rev().zip(shape.iter().rev()).all(|(own, other)| *own == 1 || own == other);
        self.constants.iter().all(|(own, _)| fits(own))
    }

    /// The most by which it can multiply an error. A variance is taken to be 1/4 or more.
    pub fn gain(&self) -> f64 {
        self.constants.first().map_or(1.0, |(_, factor)| 2.0 * factor.largest().max(1.0))
    }

    /// The element of constant `nth` that meets the one at `position` of a tensor of `shape`.
    fn constant(&self, nth: usize, shape: &[i64], mut position: i64) -> f64 {
        let ((own, source), mut offset, mut step) = (&self.constants[nth], 0, 1);
        for (&own, &extent) in own.iter().rev().zip(shape.iter().rev()) {
            (offset, step) = (offset + position % extent % own * step, step * own);
            position /= extent;
        }
        source.at(offset)
    }

    /// `x` is the element at `position` of a tensor that has been broadcast to `shape`.
    pub fn apply(&self, x: f64, shape: &[i64], position: i64) -> Effect {
        let constant = |nth| self.constant(nth, shape, position);
        let affine = |gain: f64, offset: f64| Effect {
            value: x * gain + offset,
            gain: gain.abs(),
            spread: offset.abs(),
            integral: true,
        };
        let exactly = |value: f64| Effect { value, gain: 1.0, spread: 0.0, integral: true };
        match (&self.neighbour, self.neighbour.kind()) {
            (_, Kind::Mul) => affine(constant(0), 0.0),
            (_, Kind::Div) => Effect { integral: false, ..affine(1.0 / constant(0), 0.0) },
            (_, Kind::Add) => affine(1.0, constant(0)),
            (Neighbour::Binary(_, other), _) if other.first => affine(-1.0, constant(0)),
            (_, Kind::Sub) => affine(1.0, -constant(0)),
            (Neighbour::BatchNormalization { epsilon }, _) => {
                let [scale, shift, mean, variance] = std::array::from_fn(constant);
                let gain = scale / (variance + epsilon.get()).sqrt();
                Effect {
                    spread: shift.abs() + (mean * gain).abs(),
                    integral: false,
                    ..affine(gain, shift - mean * gain)
                }
            }
            (Neighbour::LeakyRelu { alpha }, _) => {
                Effect { integral: false, ..exactly(if x < 0.0 { x * alpha.get() } else { x }) }
            }
            (Neighbour::Clip { min, max }, _) => {
                let bound =
                    |bound: &Option<Number>, absent| bound.map_or(absent, |bound| self.dtype.round(bound.get()));
                exactly(x.max(bound(min, f64::NEG_INFINITY)).min(bound(max, f64::INFINITY)))
            }
            (_, Kind::Relu) => exactly(x.max(0.0)),
            (_, Kind::Abs) => exactly(x.abs()),
            (_, Kind::Neg) => exactly(-x),
            _ => exactly(x),
        }
    }
}

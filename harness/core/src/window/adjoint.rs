//! The gradient of one operand of a window node. Each output hands its own gradient back along its taps.

use super::routing::{Routed, Routing};
use super::value::Sum;
use super::{TRANSFORM_ROUNDINGS, WindowOracle, gamma};
use crate::backward::Gradient;
use crate::data::Source;
use crate::expected::Expected;
use crate::schema::Reduce;
use crate::volume;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

/// What the powers and the root of a norm and of its derivative add to the roundings of a sum.
const NORM_ROUNDINGS: i64 = 128;

pub struct Adjoint {
    node: Arc<WindowOracle>,
    /// The gradient of the node's output.
    pub incoming: Source,
    pub gradient: Gradient,
    pub shape: Vec<i64>,
    computed: OnceLock<(Vec<Expected>, Option<Routing>)>,
}

/// The incoming gradient at `position`, times `factor`, is added to the element `at`.
#[derive(Clone, Copy)]
pub struct Term {
    pub position: i64,
    pub at: i64,
    /// NaN where the node has no derivative.
    pub factor: f64,
}

impl Adjoint {
    pub fn new(node: Arc<WindowOracle>, incoming: Source, gradient: Gradient, shape: Vec<i64>) -> Self {
        Self { node, incoming, gradient, shape, computed: OnceLock::new() }
    }

    pub fn at(&self, offset: i64) -> Expected {
        self.computed().0[offset as usize]
    }

    /// Whether some choice among the equal maxima of each window gives all of `actual`.
    pub fn routes(&self, actual: &[f64]) -> Routed {
        self.computed().1.as_ref().map_or(Routed::Fairly, |routing| routing.check(actual))
    }

    /// Every term. Among equal maxima it takes the first.
    pub fn for_each_term(&self, mut visit: impl FnMut(Term)) {
        let node = &*self.node;
        if node.reduce == Reduce::Scatter {
            return self.for_each_unpooled(visit);
        }
        for position in 0..node.plan.outputs() {
            let (window, mut add) = (node.plan.window(position), |at, factor| visit(Term { position, at, factor }));
            match (self.gradient, node.reduce) {
                (Gradient::Bias, _) => add(window.filter, 1.0),
                (Gradient::Weights, _) => window.for_each(|offset, tap| add(tap, node.sources[0].at(offset))),
                (_, Reduce::Dot) => window.for_each(|offset, tap| add(offset, node.sources[1].at(tap))),
                (_, Reduce::Mean) => {
                    let share = 1.0 / node.divisor(&window) as f64;
                    window.for_each(|offset, _| add(offset, share));
                }
                (_, Reduce::Norm) => {
                    let slope = self.slope_of_norm(position);
                    window.for_each(|offset, _| add(offset, slope(node.sources[0].at(offset))));
                }
                _ => node.offset_of_maximum(position).into_iter().for_each(|offset| add(offset, 1.0)),
            }
        }
    }

    /// Nothing says which of the elements with one index stands in the output, so those have no derivative.
    fn for_each_unpooled(&self, mut visit: impl FnMut(Term)) {
        let (all, index) = (0..self.node.plan.inputs(), |at| self.node.sources[1].at(at) as i64);
        let mut counts: HashMap<i64, u32> = HashMap::new();
        all.clone().for_each(|at| *counts.entry(index(at)).or_default() += 1);
        let factor = |at| if counts[&index(at)] == 1 { 1.0 } else { f64::NAN };
        all.for_each(|at| visit(Term { position: index(at), at, factor: factor(at) }));
    }

    /// The derivative of the norm at `position` by an element. In 16 bits its powers leave the type's range.
    fn slope_of_norm(&self, position: i64) -> impl Fn(f64) -> f64 {
        let (node, mut sum) = (&self.node, 0.0);
        node.plan.window(position).for_each(|offset, _| sum += node.sources[0].at(offset).abs().powi(node.p));
        let is_judged = !node.dtype.is_half() && node.at(position).value().is_some_and(f64::is_normal);
        let (p, norm) = (node.p, sum.powf(1.0 / f64::from(node.p)));
        move |x| if !is_judged || x == 0.0 && p == 1 { f64::NAN } else { x.signum() * (x.abs() / norm).powi(p - 1) }
    }

    fn computed(&self) -> &(Vec<Expected>, Option<Routing>) {
        self.computed.get_or_init(|| {
            let (node, len) = (&self.node, volume(&self.shape) as usize);
            // A kernel may multiply padding, or the zeros between strides, by a value that is not finite.
            let factors = node.sources.iter().filter(|_| node.reduce == Reduce::Dot).chain([&self.incoming]);
            if factors.into_iter().any(|source| source.largest().is_infinite()) {
                return (vec![Expected::Unjudged; len], None);
            }
            let (mut sums, min_normal) = (vec![Sum::default(); len], node.dtype.min_normal());
            self.for_each_term(|own| sums[own.at as usize].add(self.incoming.at(own.position), own.factor, min_normal));
            let is_whole = !self.incoming.any(|value| value.fract() != 0.0)
                && (node.reduce == Reduce::Dot && node.integral
                    || matches!(node.reduce, Reduce::Max | Reduce::Scatter));
            let rounded = |sum: &Sum| self.rounded(sum, is_whole);
            let routing = (node.reduce == Reduce::Max).then(|| Routing::new(node, &self.incoming, &sums, rounded));
            let one = |(at, sum)| routing.as_ref().and_then(|own| own.expected(at)).unwrap_or_else(|| rounded(sum));
            (sums.iter().enumerate().map(one).collect(), routing)
        })
    }

    /// `sum` in the element type. If its terms are whole numbers, and small enough, it is exact in any order.
    fn rounded(&self, sum: &Sum, is_whole: bool) -> Expected {
        let (dtype, u) = (self.node.dtype, self.node.dtype.unit_roundoff());
        if is_whole && sum.magnitude * u <= 1.0 && sum.total.is_finite() {
            return Expected::exactly(sum.total);
        }
        // Each term rounds once, and a mean may divide by each extent in turn.
        let more = if self.node.reduce == Reduce::Norm { self.node.plan.taps() + NORM_ROUNDINGS } else { 4 };
        let nu = (sum.nonzero_terms + more) as f64 * u;
        if nu >= 0.5 || !sum.total.is_finite() || sum.flushable.is_some() || sum.magnitude * 2.0 > dtype.highest() {
            return Expected::Unjudged;
        }
        let value = dtype.round(sum.total);
        let tolerance = Sum::sides(dtype) * gamma(nu) * sum.magnitude + dtype.ulp(value);
        Expected::Value { value, tolerance, reading: None }
    }

    /// The error allowed to a pass that may have used Winograd or FFT.
    pub fn transform_tolerance(&self) -> f64 {
        let (node, plan) = (&self.node, &self.node.plan);
        let (terms, other) = match self.gradient {
            Gradient::Input => (plan.taps() * plan.filters / plan.groups, &node.sources[1]),
            Gradient::Weights => (plan.batch * plan.pixels().max(plan.plane()), &node.sources[0]),
            Gradient::Bias => return 0.0,
        };
        let nu = (terms + TRANSFORM_ROUNDINGS) as f64 * node.dtype.unit_roundoff();
        if nu < 0.5 { gamma(nu) * terms as f64 * self.incoming.largest() * other.largest() } else { f64::INFINITY }
    }
}

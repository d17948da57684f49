//! What else a backend may answer: where the text is unclear, or with the kernels that it is known to have.

use super::{Adjoint, Axis, Expected, Oracle, Plan, Reading};
use crate::data::Source;
use crate::evaluate::{Loss, Manner};
use crate::schema::Reduce;
use crate::{Case, DType};
use std::sync::Arc;

impl Oracle {
    /// The oracles of every other fair reading of `case` whose output has `shape`, each with one that it departs from.
    pub fn alternatives<'a>(&'a self, case: &'a Case, shape: &'a [i64]) -> impl Iterator<Item = (Reading, Self)> + 'a {
        let plan = &self.node.plan;
        let unpools = plan.unsettled == Some(Reading::UnpoolShape) && self.graph.is_none();
        let by_default = unpools.then(|| Self { node: self.node.unpooling_by_default(case).into(), ..self.clone() });
        let others = self.other_plans(case, shape).into_iter().map(move |(nth, reading, other)| {
            let own = if self.graph.is_some() { plan } else { &other };
            (
                reading,
                Self::of(
                    case,
                    own.clone(),
                    Some((nth, other)),
                    Manner { is_lazy: self.is_on_demand(), ..Manner::default() },
                ),
            )
        });
        by_default
            .map(|own| (Reading::UnpoolShape, own))
            .into_iter()
            .chain(others)
            .filter(move |own| own.1.shape == shape)
    }

    /// The geometries that may give `shape`, each with the number of the window node that it is for.
    fn other_plans(&self, case: &Case, shape: &[i64]) -> Vec<(usize, Reading, Plan)> {
        // An axis that a neighbour widens may have had one window, or as many as it is widened to.
        let gives_it = |nth: usize, axis: &Axis| {
            case.network.is_some() || [shape.get(2 + nth), Some(&1)].contains(&Some(&axis.out))
        };
        let of_window = |(nth, window): (usize, &Case)| {
            let plan = window.plan().ok().filter(|_| window.op().schema().reduce != Reduce::Scatter);
            let others = plan.map_or(vec![], |plan| window.other_plans(&plan, gives_it));
            others.into_iter().map(move |(reading, other)| (nth, reading, other))
        };
        case.windows().iter().enumerate().flat_map(of_window).collect()
    }

    /// Whether `actual`, with its `index`, is one of the other values that `reading` allows at `position`. `None` if
    /// no list holds all of those.
    pub fn is_alternative(&self, reading: Reading, position: i64, actual: f64, index: Option<i64>) -> Option<bool> {
        let Some(lenient) = self.graph.as_ref().map(|graph| graph.lenient()) else {
            let is_listed = self.node.is_alternative(reading, position, actual, index);
            // No bound holds for such a sum, so one that no usual order explains is not judged.
            return Some(is_listed).filter(|_| is_listed || reading != Reading::NarrowSum);
        };
        let indices = lenient.pool.as_ref().and_then(|pool| pool.indices_of(position));
        let has_index = index.zip(indices).is_none_or(|(index, indices)| indices.contains(&index));
        lenient.admits(self.output, position, actual).map(|admits| admits && has_index)
    }

    /// As [`Self::at`], with whatever the readings allow besides. For a bare node they are left out.
    pub fn leniently_at(&self, position: i64) -> Expected {
        self.graph.as_ref().map_or_else(|| self.at(position), |graph| graph.lenient().at(self.output, position))
    }

    /// The oracle of a backend that may compute in the type `narrow`. `None` unless that holds all of `case`'s data.
    pub fn in_precision(&self, case: &Case, narrow: DType) -> Option<Self> {
        let is_rounded = |x: f64| narrow.round(x) != x && !x.is_nan();
        let fits = !Source::all(case).iter().any(|source| source.any(is_rounded));
        let mut node = (*self.node).clone();
        node.dtype = if node.dtype.is_float() { narrow } else { node.dtype };
        fits.then(|| Self { node: Arc::new(node), ..self.in_manner(|manner| manner.precision = Some(narrow)) })
    }

    /// For a backend that gave `outputs` and may have used Winograd or FFT: whether an output at a position is within
    /// what those may give. That is `None` where their bound admits anything. They are no excuse if this returns `None`.
    pub fn by_transforms(&self, outputs: &[f64]) -> Option<impl Fn(i64, f64) -> Option<bool> + '_> {
        // Rounding in 32 bits leaves fractions, so whole numbers out of whole numbers were not rounded.
        let is_whole = self.node.is_integral() && outputs.iter().all(|y| y.fract() == 0.0 && y.abs() < 1e6);
        let is_dense = |node: &super::WindowOracle| node.transformed_magnitude().is_some();
        let has_dense = match &self.graph {
            Some(graph) => graph.windows().iter().filter_map(|window| window.oracle()).any(|node| is_dense(node)),
            None => is_dense(&self.node),
        };
        if !has_dense || is_whole && !self.node.dtype.is_half() {
            return None;
        }
        let graph = self
            .graph
            .as_ref()
            .map(|own| own.in_manner(|manner| (manner.transforms, manner.is_lenient) = (true, true)));
        let slack = self.adjoint().map_or_else(|| self.node.transform_tolerance(), Adjoint::transform_tolerance);
        Some(move |position: i64, actual: f64| {
            let is_within = match &graph {
                _ if slack.is_infinite() => None,
                Some(graph) => graph.admits(self.output, position, actual),
                None => Some((self.at(position).value()? - actual).abs() <= slack),
            };
            // In 16 bits the bound is a large part of the largest value that the data could give.
            is_within.filter(|&is_within| !(is_within && self.node.dtype.is_half()))
        })
    }

    /// The oracle of a backend that may round any tie either way.
    pub fn moving_ties(&self) -> Self {
        self.in_manner(|manner| manner.moves_ties = true)
    }

    /// The oracle of a backend whose quantised tensors may each be a step off.
    pub fn straying(&self) -> Self {
        self.in_manner(|manner| manner.strays = true)
    }

    fn in_manner(&self, change: impl FnOnce(&mut Manner)) -> Self {
        Self { graph: self.graph.as_ref().map(|graph| graph.in_manner(change).into()), ..self.clone() }
    }

    /// The oracle of each way in which a kernel without VNNI may lose precision on this case.
    pub fn saturated(&self) -> impl Iterator<Item = Self> {
        let windows = self.graph.as_ref().map_or(vec![], |graph| graph.windows());
        let losses = Loss::all().filter(move |loss| windows.iter().any(|window| loss.applies_to(window)));
        losses.map(|loss| self.in_manner(|manner| manner.loss = Some(loss)))
    }
}

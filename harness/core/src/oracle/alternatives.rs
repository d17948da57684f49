//! What else a backend may answer where the text is unclear. Each [`Reading`] has a closed list.

use super::{Axis, Expected, Oracle, Plan, Reading, Window, scatter};
use crate::data::Source;
use crate::neighbour::Broadcast;
use crate::schema::Reduce;
use crate::{Case, DType, Neighbour};

impl Oracle {
    /// The oracles of every other fair reading of `case` whose output has `shape`, each with one that it departs from.
    pub fn alternatives<'a>(&'a self, case: &'a Case, shape: &[i64]) -> Box<dyn Iterator<Item = (Reading, Self)> + 'a> {
        if shape.len() != self.plan.shape.len() || shape[..2] != self.plan.shape[..2] {
            return Box::new(std::iter::empty());
        }
        if self.reduce == Reduce::Scatter {
            let applies = self.plan.unsettled == Some(Reading::UnpoolShape) && shape == self.plan.shape;
            return Box::new(applies.then(|| (Reading::UnpoolShape, self.unpooling_by_default(case))).into_iter());
        }
        let mut geometries: Vec<(Option<Reading>, Vec<Axis>)> = vec![(None, vec![])];
        for (axis, &out) in self.plan.axes.iter().zip(&shape[2..]) {
            let others = case.alternatives_of(axis).into_iter().map(|(reading, other)| (Some(reading), other));
            let fitting: Vec<_> = [(None, *axis)].into_iter().chain(others).filter(|(_, one)| one.out == out).collect();
            let extended = geometries.iter().flat_map(|(earlier, axes)| {
                fitting.iter().map(move |&(reading, one)| (earlier.or(reading), [&axes[..], &[one]].concat()))
            });
            geometries = extended.collect();
        }
        let shape = shape.to_vec();
        Box::new(geometries.into_iter().filter_map(move |(reading, axes)| {
            let (reading, plan) = (reading?, Plan { axes, shape: shape.clone(), ..self.plan.clone() });
            let after = case.after.iter().map(|one| refitted(one, &self.plan.shape, &shape)).collect::<Option<_>>()?;
            Some((reading, Self { plan, chain: self.chain.with_after(after), ..self.clone() }))
        }))
    }

    /// The oracle of a backend that may compute in the type `narrow`. `None` unless that holds all of `case`'s data.
    pub fn in_precision(&self, case: &Case, narrow: DType) -> Option<Self> {
        let is_rounded = |x: f64| narrow.round(x) != x && !x.is_nan();
        let fits = !Source::all(case).iter().chain(&self.sources).any(|source| source.any(is_rounded));
        fits.then(|| Self { dtype: if self.dtype.is_float() { narrow } else { self.dtype }, ..self.clone() })
    }

    /// MaxUnpool as ONNX's node test has it: scattered into the default shape, which is then padded at the end.
    fn unpooling_by_default(&self, case: &Case) -> Self {
        let mut plain = case.clone();
        plain.node.attrs.remove(&crate::Attr::OutputShape);
        let mut unpooled = vec![Expected::exactly(0.0); self.plan.outputs() as usize];
        let Ok(default) = plain.plan() else { return self.clone() };
        for (at, expected) in scatter::unpooled(&default, self, &[]).into_iter().enumerate() {
            let mut places = crate::unravel(at as i64, &default.shape).into_iter().zip(&self.plan.shape);
            if let Some(offset) =
                places.try_fold(0, |offset, (at, &extent)| (at < extent).then(|| offset * extent + at))
            {
                unpooled[offset as usize] = expected;
            }
        }
        Self { unpooled, ..self.clone() }
    }

    /// Whether `actual`, with its `index`, is one of the other values that `reading` allows at `position`.
    pub fn is_alternative(&self, reading: Reading, position: i64, actual: f64, index: Option<i64>) -> bool {
        let window = self.plan.window(position);
        match (self.reduce, reading) {
            (Reduce::Max, _) => self.is_other_maximum(reading, &window, actual, index),
            (Reduce::Scatter, Reading::Subnormal) => actual == 0.0,
            (Reduce::Scatter, _) => self.is_sent_to(position, actual),
            (_, Reading::WeightOnPadding) => actual.is_nan() || self.conv_skipping_padding(&window).allows(actual),
            _ => self.flushed(&window).allows(actual),
        }
    }

    /// Each comparison with a NaN may go either way, so any element can win, and so can the starting value, which has
    /// no index. Flushed subnormals tie with zero.
    fn is_other_maximum(&self, reading: Reading, window: &Window, actual: f64, index: Option<i64>) -> bool {
        let (dtype, mut wins) = (self.dtype, false);
        let flushed = |x: f64| if dtype.is_subnormal(x) { 0.0 } else { x };
        window.for_each(|offset, _| {
            let x = self.sources[0].at(offset);
            let may_win = reading == Reading::Nan || flushed(x) == 0.0;
            let gives = actual == x || actual == flushed(x) || actual.is_nan() && x.is_nan();
            wins |= may_win && gives && index.is_none_or(|index| index == self.index_of(offset));
        });
        wins || reading == Reading::Nan && actual <= dtype.lowest()
    }

    /// Whether some element of MaxUnpool's input has this index and this value.
    fn is_sent_to(&self, position: i64, actual: f64) -> bool {
        let sent = (0..self.plan.inputs()).filter(|&offset| self.sources[1].at(offset) == position as f64);
        sent.map(|offset| self.sources[0].at(offset))
            .any(|x| Expected::exactly(x).allows(actual) || self.dtype.is_subnormal(x) && actual == 0.0)
    }
}

/// A neighbour after the node, for an output of shape `other`. Its constant was made for `own`, and may not fit.
fn refitted(neighbour: &Neighbour, own: &[i64], other: &[i64]) -> Option<Neighbour> {
    let refit = |Broadcast(axes): &Broadcast| {
        let first = own.len() - axes.len().min(own.len());
        let spans = |(&full, (&own, &other)): (&bool, (&i64, &i64))| match full && own != other {
            true => (own == 1).then_some(false),
            false => Some(full),
        };
        axes.iter().zip(own[first..].iter().zip(&other[first..])).map(spans).collect::<Option<_>>().map(Broadcast)
    };
    match neighbour {
        Neighbour::Mul(broadcast) => refit(broadcast).map(Neighbour::Mul),
        Neighbour::Add(broadcast) => refit(broadcast).map(Neighbour::Add),
        other => Some(other.clone()),
    }
}

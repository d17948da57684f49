//! What else a backend may answer where the text is unclear. Each [`Reading`] has a closed list.

use super::{Axis, Expected, Oracle, Plan, Reading, Window, scatter};
use crate::data::Source;
use crate::schema::Reduce;
use crate::{Case, DType};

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
        for ((axis, &out), &own) in self.plan.axes.iter().zip(&shape[2..]).zip(&self.plan.shape[2..]) {
            // An axis that a neighbour widens may have had one window, or as many as it is widened to.
            let gives_out = |one: &Axis| one.out == out || one.out == 1 && own != axis.out;
            let others = case.alternatives_of(axis).into_iter().map(|(reading, other)| (Some(reading), other));
            let fitting: Vec<_> = [(None, *axis)].into_iter().chain(others).filter(|(_, one)| gives_out(one)).collect();
            let extended = geometries.iter().flat_map(|(earlier, axes)| {
                fitting.iter().map(move |&(reading, one)| (earlier.or(reading), [&axes[..], &[one]].concat()))
            });
            geometries = extended.collect();
        }
        let shape = shape.to_vec();
        Box::new(geometries.into_iter().filter_map(move |(reading, axes)| {
            let (reading, plan) = (reading?, Plan { axes, shape: shape.clone(), ..self.plan.clone() });
            self.chain.fits(&shape).then(|| (reading, Self { plan, ..self.clone() }))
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
            (_, Reading::Tie) => {
                self.other_side_of_tie(position) == Some(actual)
                    && index.is_none_or(|index| self.allows_index(position, index))
            }
            (_, Reading::NarrowSum) => self.is_narrow_sum(&window, actual),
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

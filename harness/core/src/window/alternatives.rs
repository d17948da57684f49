//! What else a backend may answer where the text is unclear. Each [`Reading`] has a closed list.

use super::{WindowOracle, scatter};
use crate::Case;
use crate::expected::Expected;
use crate::geometry::{Reading, Window};
use crate::schema::Reduce;

impl WindowOracle {
    /// MaxUnpool as ONNX's node test has it: scattered into the default shape, which is then padded at the end.
    pub fn unpooling_by_default(&self, case: &Case) -> Self {
        let mut plain = case.clone();
        plain.node.attrs.remove(&crate::Attr::OutputShape);
        let mut unpooled = vec![Expected::exactly(0.0); self.plan.outputs() as usize];
        let Ok(default) = plain.plan() else { return self.clone() };
        for (at, expected) in scatter::unpooled(&default, &self.sources, self.dtype).into_iter().enumerate() {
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

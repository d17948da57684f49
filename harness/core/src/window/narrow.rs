//! Sums that are kept in the element type, where they stall or overflow.

use super::WindowOracle;
use crate::geometry::Window;
use crate::schema::Reduce;

/// How many partial sums a kernel keeps, each of every so-many-th term: the widths of vectors, and their unrollings.
const LANES: [usize; 8] = [1, 2, 4, 8, 16, 32, 64, 128];

impl WindowOracle {
    /// Whether one of the usual orders of adding up `window` in the element type gives `actual`.
    pub(super) fn is_narrow_sum(&self, window: &Window, actual: f64) -> bool {
        let (dtype, mut terms) = (self.dtype, Vec::new());
        let weight = |tap| self.sources.get(1).map_or(1.0, |weights| weights.at(tap));
        window.for_each(|offset, tap| terms.push(dtype.round(self.sources[0].at(offset) * weight(tap))));
        let (channels, bias) =
            (window.channels().count().max(1), self.sources.get(2).map_or(0.0, |b| b.at(window.filter)));
        let divisor = if self.reduce == Reduce::Mean { self.divisor(window) as f64 } else { 1.0 };
        let add = |terms: &mut dyn Iterator<Item = f64>| terms.fold(0.0, |sum, term| dtype.round(sum + term));
        let in_lanes = |terms: &[f64], lanes: usize| {
            add(&mut (0..lanes).map(|lane| add(&mut terms.iter().copied().skip(lane).step_by(lanes))))
        };
        let taps = terms.len() / channels;
        let channels_last: Vec<f64> =
            (0..terms.len()).map(|nth| terms[nth % channels * taps + nth / channels]).collect();
        // A matrix product may add each tap's channels in a wider type.
        let by_tap: Vec<f64> = channels_last.chunks(channels).map(|tap| dtype.round(tap.iter().sum())).collect();
        let gives = |sum: f64| {
            let value = dtype.round((sum + bias) / divisor);
            value == actual
                || value.is_nan() && actual.is_nan()
                || value.is_finite() && (value - actual).abs() <= 2.0 * dtype.ulp(value)
        };
        [terms, channels_last, by_tap].into_iter().any(|terms| {
            gives(add(&mut terms.iter().copied().rev()))
                || LANES.into_iter().any(|lanes| gives(in_lanes(&terms, lanes)))
        })
    }
}

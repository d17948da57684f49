//! Checks every output of a big layer for less than it costs a runtime to compute them.

use super::WindowOracle;
use crate::data::Source;
use crate::geometry::Plan;
use crate::random::mix;
use crate::schema::Reduce;
use rayon::prelude::*;

/// The filters are combined with factors up to this. Errors in several filters cancel with a chance of one in as many.
const FACTORS: u64 = 1 << 16;
/// Below this many terms, the plain loop is as quick.
const LEAST_WORK: i64 = 1 << 14;

impl WindowOracle {
    /// True only if all `outputs` are right. False says nothing: each then has to be worked out by itself.
    pub fn confirms(&self, outputs: &[f64]) -> bool {
        let (plan, Source::Stored(x)) = (&self.plan, &self.sources[0]) else { return false };
        let is_ordinary = |source: &Source| source.largest() < 1e6;
        let is_worth_it = plan.work() >= LEAST_WORK && plan.taps() <= plan.plane().max(256);
        let has_rows = plan.axes.iter().all(|axis| !axis.is_adaptive() && axis.fill.is_none());
        if !(is_worth_it
            && has_rows
            && self.divisor_override.is_none()
            && self.integral
            && self.sources.iter().all(is_ordinary))
        {
            return false;
        }
        match self.reduce {
            Reduce::Max => plan.sweep(x, f64::NEG_INFINITY, |_| Some(()), |most, x, ()| *most = most.max(x)) == outputs,
            Reduce::Mean => self.confirms_means(&plan.sweep(x, 0.0, |_| Some(()), |sum, x, ()| *sum += x), outputs),
            Reduce::Dot => self.confirms_sums(x, outputs),
            Reduce::Norm if self.p == 2 => {
                let squares = plan.sweep(x, 0.0, |_| Some(()), |sum, x, ()| *sum += x * x);
                self.are_close(squares.into_iter().map(f64::sqrt), outputs)
            }
            Reduce::Norm | Reduce::Scatter => false,
        }
    }

    fn confirms_means(&self, sums: &[f64], outputs: &[f64]) -> bool {
        let divisors: Vec<f64> = (0..self.plan.pixels()).map(|at| self.divisor(&self.plan.window(at)) as f64).collect();
        let means = sums.iter().zip(divisors.iter().cycle()).map(|(sum, divisor)| sum / divisor);
        self.are_close(means, outputs)
    }

    /// Within less than the bound that any mean or norm has.
    fn are_close(&self, values: impl Iterator<Item = f64>, outputs: &[f64]) -> bool {
        values.zip(outputs).all(|(value, output)| (value - output).abs() <= 2.0 * self.dtype.ulp(value))
    }

    /// A convolution is linear. So a random combination of a group's outputs is what the same combination of its
    /// filters gives, which costs one filter. On integers, float64 computes both sides exactly.
    fn confirms_sums(&self, x: &[f64], outputs: &[f64]) -> bool {
        let (plan, each) = (&self.plan, self.plan.filters / self.plan.groups);
        let bias = |filter: i64| self.sources.get(2).map_or(0.0, |bias| bias.at(filter));
        let largest = plan.terms() as f64 * self.sources[0].largest() * self.sources[1].largest() + 1e6;
        let is_sound = |y: &f64| y.abs() <= largest && *y == *y as i64 as f64;
        if largest * (each as u64 * FACTORS) as f64 >= 2f64.powi(53) || !outputs.iter().all(is_sound) {
            return false;
        }
        let factors: Vec<f64> = (0..plan.filters as u64).map(|filter| (1 + mix(0, filter) % FACTORS) as f64).collect();
        let combined = self.combined_filters(&factors);
        let one_filter = Plan { filters: plan.groups, ..plan.clone() }.with_axes(plan.axes.clone());
        let mut rests = one_filter.sweep(x, 0.0, |tap| Some(combined[tap as usize]), |sum, x, w| *sum += x * w);
        let pixels = plan.pixels() as usize;
        for (plane, nth) in outputs.chunks(pixels).zip(0..) {
            let (factor, bias) = (factors[(nth % plan.filters) as usize], bias(nth % plan.filters));
            let group = &mut rests[(nth / each) as usize * pixels..];
            group.iter_mut().zip(plane).for_each(|(rest, y)| *rest -= factor * (y - bias));
        }
        rests.iter().all(|&rest| rest == 0.0)
    }

    /// The weights of the node that has one filter for each group.
    fn combined_filters(&self, factors: &[f64]) -> Vec<f64> {
        let (plan, taps) = (&self.plan, self.plan.taps());
        let (each, channels) = (plan.filters / plan.groups, plan.channels / plan.groups);
        let mut combined = vec![0.0; (plan.channels * taps) as usize];
        let kernels = combined.par_chunks_mut(taps as usize).with_min_len((1 << 16) / (each * taps) as usize + 1);
        kernels.enumerate().for_each(|(channel, kernel)| {
            let group = channel as i64 / channels;
            for filter in group * each..(group + 1) * each {
                let first = plan.kernel(filter, channel as i64) * taps;
                let factor = factors[filter as usize];
                kernel.iter_mut().zip(first..).for_each(|(sum, tap)| *sum += factor * self.sources[1].at(tap));
            }
        });
        combined
    }
}

//! The input elements that one output reads.

use super::{Plan, Taps};
use crate::case::MAX_RANK;

/// One axis of a window.
#[derive(Clone, Copy, Default)]
struct Run {
    /// The output coordinate.
    window: i64,
    taps: Taps,
}

pub struct Window<'a> {
    plan: &'a Plan,
    pub image: i64,
    pub filter: i64,
    runs: [Run; MAX_RANK - 2],
}

impl<'a> Window<'a> {
    pub(super) fn new(plan: &'a Plan, mut position: i64) -> Self {
        let mut runs = [Run::default(); MAX_RANK - 2];
        for (run, axis) in runs.iter_mut().zip(&plan.axes).rev() {
            let window = position % axis.out;
            position /= axis.out;
            *run = Run { window, taps: axis.taps(window) }
        }
        Self { plan, image: position / plan.filters, filter: position % plan.filters, runs }
    }

    fn runs(&self) -> &[Run] {
        &self.runs[..self.plan.axes.len()]
    }

    /// Its coordinate on spatial axis `axis` of the output.
    pub fn coordinate(&self, axis: usize) -> i64 {
        self.runs[axis].window
    }

    /// The input channels that it reads: those of its filter's group.
    pub fn channels(&self) -> std::ops::Range<i64> {
        let each = self.plan.channels / self.plan.groups;
        let group = self.filter / (self.plan.filters / self.plan.groups);
        group * each..(group + 1) * each
    }

    /// How many input elements it reads.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> i64 {
        self.runs().iter().map(|run| run.taps.count).product::<i64>() * (self.plan.channels / self.plan.groups)
    }

    /// How many taps of one channel lie on the input or on its pads.
    pub fn len_with_pads(&self) -> i64 {
        let taps = self.plan.axes.iter().zip(self.runs()).map(|(axis, run)| axis.taps_on_input_or_pad(run.window));
        taps.map(|taps| taps.end - taps.start).product()
    }

    /// The offset in the input of the `nth` element that it reads.
    pub fn nth(&self, mut nth: i64) -> i64 {
        let (mut offset, mut step) = (0, 1);
        for (axis, run) in self.plan.axes.iter().zip(self.runs()).rev() {
            offset += step * axis.source(run.taps.first_input + nth % run.taps.count * run.taps.input_step);
            nth /= run.taps.count;
            step *= axis.size;
        }
        offset + step * (self.image * self.plan.channels + self.channels().start + nth)
    }

    /// Calls `visit` with the offsets in the input and in the weights of each tap on the input, in row-major order.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(i64, i64)) {
        for channel in self.channels() {
            let kernel = self.plan.kernel(self.filter, channel);
            self.descend(0, self.image * self.plan.channels + channel, kernel, &mut visit);
        }
    }

    fn descend(&self, depth: usize, input: i64, weight: i64, visit: &mut impl FnMut(i64, i64)) {
        let (axis, taps) = (&self.plan.axes[depth], self.runs[depth].taps);
        let (input, weight) = (input * axis.size, weight * axis.kernel + taps.first);
        let pair = |nth| (input + axis.source(taps.first_input + nth * taps.input_step), weight + nth * taps.step);
        let pairs = (0..taps.count).map(pair);
        if depth + 1 == self.plan.axes.len() {
            pairs.for_each(|(input, weight)| visit(input, weight));
        } else {
            pairs.for_each(|(input, weight)| self.descend(depth + 1, input, weight, visit));
        }
    }
}

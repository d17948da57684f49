//! The input elements that one output reads.

use super::Plan;
use crate::case::MAX_RANK;

/// The taps of one axis that lie on the input.
#[derive(Clone, Copy, Default)]
struct Run {
    /// The output coordinate.
    window: i64,
    first_tap: i64,
    count: i64,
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
            let taps = axis.taps_on_input(window);
            *run = Run { window, first_tap: taps.start, count: taps.end - taps.start };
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
        self.runs().iter().map(|run| run.count).product::<i64>() * (self.plan.channels / self.plan.groups)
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
            offset += step * (axis.start(run.window) + (run.first_tap + nth % run.count) * axis.dilation);
            nth /= run.count;
            step *= axis.size;
        }
        offset + step * (self.image * self.plan.channels + self.channels().start + nth)
    }

    /// Calls `visit` with the offsets in the input and in the weights of each tap on the input, in row-major order.
    #[inline]
    pub fn for_each(&self, mut visit: impl FnMut(i64, i64)) {
        let channels = self.channels();
        let first_input = self.image * self.plan.channels + channels.start;
        let count = channels.end - channels.start;
        for channel in 0..count {
            self.descend(0, first_input + channel, self.filter * count + channel, &mut visit);
        }
    }

    fn descend(&self, depth: usize, input: i64, weight: i64, visit: &mut impl FnMut(i64, i64)) {
        let (axis, run) = (&self.plan.axes[depth], self.runs[depth]);
        let (input, weight) = (input * axis.size + axis.start(run.window), weight * axis.kernel);
        let taps = run.first_tap..run.first_tap + run.count;
        if depth + 1 == self.plan.axes.len() {
            taps.for_each(|tap| visit(input + tap * axis.dilation, weight + tap));
        } else {
            taps.for_each(|tap| self.descend(depth + 1, input + tap * axis.dilation, weight + tap, visit));
        }
    }
}

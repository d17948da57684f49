//! The geometry of one spatial axis.

use crate::PaddingMode;
use crate::case::FAR;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    Explicit(i64, i64),
    Valid,
    SameUpper,
    SameLower,
    /// Whatever pads give a transposed axis this many outputs. `upper` puts the odd one at the end.
    Fitted {
        out: i64,
        upper: bool,
    },
    /// None: this many windows share the input. The axis's kernel is the longest that they can be.
    Adaptive {
        out: i64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub size: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pad_begin: i64,
    pub pad_end: i64,
    /// The number of windows. Negative for an invalid node.
    pub out: i64,
    pub padding: Padding,
    pub ceil_mode: bool,
    /// `ceil_mode` gave a last window that starts past the input, and `out` leaves it out.
    pub dropped: bool,
    /// The kernel slides over the output. Then the pads crop it, and the end pad may be negative.
    pub transposed: bool,
    pub output_padding: i64,
    /// What the pads hold, if that is elements of the input.
    pub fill: Option<PaddingMode>,
}

/// Evenly spaced taps, and the input coordinates that they meet.
#[derive(Clone, Copy, Default)]
pub struct Taps {
    pub count: i64,
    pub first: i64,
    pub step: i64,
    pub first_input: i64,
    pub input_step: i64,
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

fn ceil_div(a: i64, b: i64) -> i64 {
    -(-a).div_euclid(b)
}

impl Axis {
    /// `kernel`, `stride` and `dilation` must be positive.
    pub fn new(size: i64, kernel: i64, stride: i64, dilation: i64, padding: Padding, ceil_mode: bool) -> Self {
        let mut axis = Self {
            size,
            kernel,
            stride,
            dilation,
            pad_begin: 0,
            pad_end: 0,
            out: 0,
            padding,
            ceil_mode,
            dropped: false,
            transposed: false,
            output_padding: 0,
            fill: None,
        };
        match padding {
            Padding::Adaptive { out } => {
                let parts = out.max(1);
                let longest = ceil_div(size, parts) + i64::from(size % parts != 0);
                (axis.out, axis.kernel, axis.stride, axis.dilation) = (out, longest.min(size).max(1), 1, 1);
            }
            Padding::SameUpper | Padding::SameLower => {
                axis.out = ceil_div(size, stride);
                let total = axis.total_pad_needed().max(0);
                // The odd one goes at the end for SAME_UPPER, and at the beginning for SAME_LOWER.
                axis.pad_begin = if padding == Padding::SameUpper { total / 2 } else { total - total / 2 };
                axis.pad_end = total - axis.pad_begin;
            }
            // The text's two formulas for VALID are equal, so ceil_mode changes nothing.
            Padding::Valid | Padding::Fitted { .. } => axis.out = axis.floor_formula(),
            Padding::Explicit(begin, end) => {
                (axis.pad_begin, axis.pad_end) = (begin, end);
                axis.out = if ceil_mode { axis.ceil_formula() } else { axis.floor_formula() };
                axis.dropped = ceil_mode && axis.out > 0 && axis.start(axis.out - 1) >= size;
                axis.out -= i64::from(axis.dropped);
            }
        }
        axis
    }

    /// An axis of ConvTranspose or MaxUnpool.
    pub fn transposed(
        size: i64,
        kernel: i64,
        stride: i64,
        dilation: i64,
        padding: Padding,
        output_padding: i64,
    ) -> Self {
        let plain = Self::new(size, kernel, stride, dilation, Padding::Valid, false);
        let full = (size - 1).saturating_mul(stride).min(FAR << 8) + plain.span() + output_padding;
        let fitted = |out: i64, upper: bool| {
            let total = full - out;
            let begin = if upper { total / 2 } else { total - total / 2 }.max(0);
            (begin, total - begin)
        };
        let (pad_begin, pad_end) = match padding {
            Padding::Explicit(begin, end) => (begin, end),
            Padding::Valid | Padding::Adaptive { .. } => (0, 0),
            Padding::SameUpper | Padding::SameLower => {
                fitted(size.saturating_mul(stride).min(FAR << 8), padding == Padding::SameUpper)
            }
            Padding::Fitted { out, upper } => fitted(out, upper),
        };
        Self { pad_begin, pad_end, out: full - pad_begin - pad_end, padding, transposed: true, output_padding, ..plain }
    }

    /// The taps of a window that meet the input.
    pub fn taps(&self, window: i64) -> Taps {
        if !self.transposed {
            let taps = self.taps_on_input(window);
            let first_input = self.start(window) + taps.start * self.dilation;
            return Taps {
                count: taps.end - taps.start,
                first: taps.start,
                step: 1,
                first_input,
                input_step: self.dilation,
            };
        }
        // Input `i` reaches this output through tap `t` where i * stride + t * dilation = reach.
        let (reach, Self { stride, dilation, .. }) = (window + self.pad_begin, *self);
        let step = stride / gcd(stride, dilation);
        let low = ceil_div(reach - (self.size - 1) * stride, dilation).max(0);
        let high = self.kernel.min(reach.div_euclid(dilation) + 1);
        let first = (low..high.min(low + step)).find(|tap| (reach - tap * dilation) % stride == 0).unwrap_or(high);
        let (first_input, input_step) = ((reach - first * dilation) / stride, -dilation / (stride / step));
        Taps { count: ceil_div(high - first, step), first, step, first_input, input_step }
    }

    /// The extent of the dilated kernel.
    pub fn span(&self) -> i64 {
        (self.kernel - 1).saturating_mul(self.dilation).min(FAR << 8) + 1
    }

    pub fn floor_formula(&self) -> i64 {
        (self.size + self.pad_begin + self.pad_end - self.span()).div_euclid(self.stride) + 1
    }

    pub fn ceil_formula(&self) -> i64 {
        ceil_div(self.size + self.pad_begin + self.pad_end - self.span(), self.stride) + 1
    }

    /// By how much `out` windows reach past the bare input.
    pub(super) fn total_pad_needed(&self) -> i64 {
        (self.out - 1) * self.stride + self.span() - self.size
    }

    pub fn is_same(&self) -> bool {
        matches!(self.padding, Padding::SameUpper | Padding::SameLower)
    }

    pub fn is_adaptive(&self) -> bool {
        matches!(self.padding, Padding::Adaptive { .. })
    }

    /// The input coordinate that a tap at `at` reads. It differs only on pads that hold elements of the input.
    #[inline]
    pub fn source(&self, at: i64) -> i64 {
        match self.fill {
            None => at,
            Some(PaddingMode::Reflect) => at.abs().min(2 * (self.size - 1) - at),
            Some(PaddingMode::Replicate) => at.clamp(0, self.size - 1),
            Some(PaddingMode::Circular) => at.rem_euclid(self.size),
        }
    }

    pub fn has_negative_same_pad(&self) -> bool {
        self.is_same() && if self.transposed { self.pad_end } else { self.total_pad_needed() } < 0
    }

    /// The last window reaches past the end pad.
    pub fn has_overhang(&self) -> bool {
        !self.transposed
            && !self.is_adaptive()
            && self.out > 0
            && self.total_pad_needed() > self.pad_begin + self.pad_end
    }

    /// The input coordinate of a window's first tap: negative in the begin pad.
    pub fn start(&self, window: i64) -> i64 {
        if self.is_adaptive() { window * self.size / self.out } else { window * self.stride - self.pad_begin }
    }

    /// The taps of a window whose coordinates lie in `low..high`.
    fn taps_within(&self, window: i64, low: i64, high: i64) -> std::ops::Range<i64> {
        let start = self.start(window);
        if self.is_adaptive() {
            return 0..ceil_div((window + 1) * self.size, self.out) - start;
        }
        if start >= low && start + self.span() <= high {
            return 0..self.kernel;
        }
        let first = ceil_div(low - start, self.dilation).clamp(0, self.kernel);
        first..ceil_div(high - start, self.dilation).clamp(first, self.kernel)
    }

    fn taps_on_input(&self, window: i64) -> std::ops::Range<i64> {
        if self.fill.is_some() { 0..self.kernel } else { self.taps_within(window, 0, self.size) }
    }

    /// Leaves out only the overhang.
    pub fn taps_on_input_or_pad(&self, window: i64) -> std::ops::Range<i64> {
        self.taps_within(window, -self.pad_begin, self.size + self.pad_end)
    }

    pub fn has_empty_window(&self) -> bool {
        let empty = |window| self.taps(window).count == 0;
        // Between the two ends a window misses the input only by stepping over it, in a pattern that repeats
        // every `dilation` windows. Past 2^20 windows this may miss one, which is then simply not judged.
        let period = if self.dilation > self.size { self.dilation.min(1 << 20) } else { 1 };
        let period = if self.transposed { self.stride.min(1 << 20) } else { period };
        self.out > 0 && (empty(self.out - 1) || (0..self.out.min(period)).any(empty))
    }

    pub(super) fn windows_starting_before_the_end(&self) -> i64 {
        ceil_div(self.size + self.pad_begin, self.stride)
    }
}

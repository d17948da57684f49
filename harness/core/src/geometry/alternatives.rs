//! The other geometries that the text allows an axis. An answer that fits none of them is wrong.

use super::{Axis, Padding, Reading};

impl Axis {
    /// Each other way to read this axis, with the reading that it departs from.
    /// `settles_dropped`: the text says that a window which starts in the end pad is dropped.
    pub fn alternatives(&self, opset: i64, settles_dropped: bool) -> Vec<(Reading, Self)> {
        let mut all = if self.transposed { self.other_crops(opset) } else { self.other_windows(settles_dropped) };
        all.extend(self.as_inferred().map(|other| (Reading::SameOutputPadding, other)));
        // C's division rounds a negative quotient up, which leaves one window that is cut short. Its missing taps
        // may count as padding.
        for pad_end in [self.pad_end, self.pad_end + self.stride].into_iter().filter(|_| self.out == 0) {
            all.push((Reading::EmptyTensor, Self { out: 1, pad_end, ..*self }));
        }
        all.retain(|(_, other)| other != self && other.out >= 0);
        all
    }

    fn other_windows(&self, settles_dropped: bool) -> Vec<(Reading, Self)> {
        let with = |reading, out| (reading, Self { out, ..*self });
        let mut all = Vec::new();
        match self.padding {
            Padding::Valid if self.ceil_mode => all.push(with(Reading::ValidCeil, self.ceil_formula())),
            Padding::Explicit(..) => {
                all.extend(self.other_counts(settles_dropped).map(|out| with(Reading::DroppedWindow, out)))
            }
            _ if self.has_negative_same_pad() => all.extend(
                self.halved(self.total_pad_needed()).into_iter().map(|other| (Reading::NegativeSamePad, other)),
            ),
            _ => {}
        }
        all
    }

    /// How many windows are left if those that start past the input are all kept, or all dropped, or only the last is.
    fn other_counts(&self, settled: bool) -> impl Iterator<Item = i64> {
        let on_the_input = self.windows_starting_before_the_end();
        let keeps = (self.dropped && !settled).then_some(self.out + 1);
        let drops_all = (on_the_input < self.out && (self.ceil_mode || settled)).then_some(on_the_input);
        let drops_in_floor_mode = (!self.ceil_mode && settled && on_the_input < self.out).then_some(self.out - 1);
        [keeps, drops_all, drops_in_floor_mode].into_iter().flatten()
    }

    /// ONNX's shape inference works out the SAME pads of a transposed axis first, and then adds `output_padding`.
    fn as_inferred(&self) -> Option<Self> {
        let total = (self.span() - self.stride).max(0);
        let pad_begin = if self.padding == Padding::SameUpper { total / 2 } else { total - total / 2 };
        let out = self.out + self.pad_begin + self.pad_end - total;
        (self.is_same() && self.output_padding > 0).then_some(Self {
            pad_begin,
            pad_end: total - pad_begin,
            out,
            ..*self
        })
    }

    fn other_crops(&self, opset: i64) -> Vec<(Reading, Self)> {
        let Some(reading) = self.unsettled_crop(opset) else { return vec![] };
        let total = self.pad_begin + self.pad_end;
        let mut all = self.halved(total);
        if self.is_same() && total < 0 {
            all.push(Self { pad_begin: 0, pad_end: 0, out: self.out + total, ..*self });
        }
        if self.is_same() && opset < 11 {
            all.extend(Self { out: self.size, ..*self }.halved(total + self.out - self.size));
        }
        all.into_iter().map(|other| (reading, other)).collect()
    }

    /// The reading that the pads of a transposed axis rest on.
    pub(super) fn unsettled_crop(&self, opset: i64) -> Option<Reading> {
        let fitted = matches!(self.padding, Padding::Fitted { .. });
        let uneven = (fitted || self.is_same()) && self.pad_begin != self.pad_end;
        match () {
            () if fitted && self.pad_end < 0 => Some(Reading::LongOutput),
            () if opset < 11 && (uneven || self.is_same() && self.stride > 1) => Some(Reading::OldSplit),
            () => self.has_negative_same_pad().then_some(Reading::NegativeSamePad),
        }
    }

    /// With a `total` pad whose odd one goes to either end. Nothing says how a negative one is rounded, so that may be
    /// one more off centre.
    fn halved(&self, total: i64) -> Vec<Self> {
        let half = total / 2;
        let begins = if total < 0 { (half - 1).max(total)..=(half + 1).min(0) } else { half..=total - half };
        begins.map(|pad_begin| Self { pad_begin, pad_end: total - pad_begin, ..*self }).collect()
    }
}

//! Computes every output of a node at once, a row at a time. That is many times quicker than window by window.

use super::{Axis, Plan};
use rayon::prelude::*;

/// A thread is not worth waking for fewer terms.
const LEAST_SHARE: i64 = 1 << 18;

/// Evenly spaced outputs of one plane, and the inputs that one tap of the kernel meets for them.
#[derive(Clone, Copy)]
struct Row {
    output: usize,
    input: usize,
    len: usize,
    output_step: usize,
    input_step: usize,
}

/// For each tap along `axis`, each output that it counts for, with its input.
fn meetings(axis: &Axis) -> Vec<Vec<(usize, usize)>> {
    let mut all = vec![vec![]; axis.kernel as usize];
    for (output, taps) in (0..axis.out).map(|output| (output, axis.taps(output))) {
        for nth in 0..taps.count {
            let input = taps.first_input + nth * taps.input_step;
            all[(taps.first + nth * taps.step) as usize].push((output as usize, input as usize));
        }
    }
    all
}

impl Plan {
    /// The rows of each tap of the kernel.
    fn rows(&self) -> Vec<Vec<Row>> {
        let (last, outer) = self.axes.split_last().expect("a valid node has a spatial axis");
        let row = |pairs: &Vec<(usize, usize)>| {
            let &(output, input) = pairs.first()?;
            let (output_step, input_step) = pairs.get(1).map_or((1, 1), |next| (next.0 - output, next.1 - input));
            Some(Row { output, input, len: pairs.len(), output_step, input_step })
        };
        let mut taps: Vec<Vec<Row>> = meetings(last).iter().map(|pairs| Vec::from_iter(row(pairs))).collect();
        let (mut outputs, mut inputs) = (last.out as usize, last.size as usize);
        for axis in outer.iter().rev() {
            let moved = |row: &Row, &(output, input): &(usize, usize)| Row {
                output: row.output + output * outputs,
                input: row.input + input * inputs,
                ..*row
            };
            let spread = |pairs: &[(usize, usize)], rows: &[Row]| {
                pairs.iter().flat_map(|pair| rows.iter().map(|row| moved(row, pair))).collect()
            };
            taps = meetings(axis).iter().flat_map(|pairs| taps.iter().map(|rows| spread(pairs, rows))).collect();
            (outputs, inputs) = (outputs * axis.out as usize, inputs * axis.size as usize);
        }
        taps
    }

    /// Every output: `start`, with each element of its window folded in. `weight` gives what lies at an offset in the
    /// weights, or `None` to skip that tap.
    pub fn sweep<X: Copy + Sync, W: Copy, Y: Copy + Send>(
        &self,
        x: &[X],
        start: Y,
        weight: impl Fn(i64) -> Option<W> + Sync,
        fold: impl Fn(&mut Y, X, W) + Sync,
    ) -> Vec<Y> {
        let (mut y, taps, pixels) = (vec![start; self.outputs() as usize], self.rows(), self.pixels().max(1));
        let fill = |(nth, plane): (usize, &mut [Y])| {
            let window = self.window(nth as i64 * pixels);
            for channel in window.channels() {
                let x = &x[((window.image * self.channels + channel) * self.plane()) as usize..];
                let first = self.kernel(window.filter, channel) * taps.len() as i64;
                for (rows, weight) in taps.iter().zip(first..).filter_map(|(rows, tap)| Some((rows, weight(tap)?))) {
                    rows.iter().for_each(|row| row.fold(plane, x, |y, x| fold(y, x, weight)));
                }
            }
        };
        let planes = LEAST_SHARE / pixels.saturating_mul(self.terms()).max(1) + 1;
        y.par_chunks_mut(pixels as usize).with_min_len(planes as usize).enumerate().for_each(fill);
        y
    }
}

impl Row {
    #[inline]
    fn fold<X: Copy, Y>(&self, y: &mut [Y], x: &[X], fold: impl Fn(&mut Y, X)) {
        let (y, x) = (&mut y[self.output..], &x[self.input..]);
        if (self.output_step, self.input_step) == (1, 1) {
            y[..self.len].iter_mut().zip(x).for_each(|(y, &x)| fold(y, x));
        } else {
            let pairs = y.iter_mut().step_by(self.output_step).zip(x.iter().step_by(self.input_step));
            pairs.take(self.len).for_each(|(y, &x)| fold(y, x));
        }
    }
}

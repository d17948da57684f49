//! The layouts that a kernel may ask for.

use anyhow::{Result, ensure};
use convict_core::oracle::Plan;
use convict_core::{Case, Op, volume};

const CHANNELS_LAST: i64 = 1;
const CHANNEL_BLOCKS: i64 = 2;
const TAPS_CHANNELS: i64 = 2;
const LARGEST_MULTIPLE: i64 = 1024;

/// Mirrors `convict_axis` in convict.h.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Axis {
    order: i64,
    multiple: i64,
}

/// Mirrors `convict_layout`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Layout {
    x: Axis,
    weights: Axis,
    y: Axis,
    im2col: i64,
}

/// A tensor in a layout. repro.c.j2 has the same rule.
#[derive(Clone, Copy)]
pub struct Placed {
    images: i64,
    channels: i64,
    pixels: i64,
    /// The channels with their padding, and how many of them lie side by side.
    padded: i64,
    block: i64,
}

impl Placed {
    fn new(axis: Axis, [images, channels, pixels]: [i64; 3]) -> Self {
        let multiple = axis.multiple.max(1);
        let padded = (channels + multiple - 1) / multiple * multiple;
        let block = match axis.order {
            CHANNELS_LAST => padded,
            CHANNEL_BLOCKS => multiple,
            _ => 1,
        };
        Self { images, channels, pixels, padded, block }
    }

    pub fn elements(&self) -> i64 {
        volume(&[self.images, self.padded, self.pixels])
    }

    /// Whether it lies as in ONNX.
    pub fn is_plain(&self) -> bool {
        self.block == 1 && self.padded == self.channels
    }

    /// Where the element at row-major `offset` lies.
    pub fn place(&self, offset: i64) -> i64 {
        let (row, pixel) = (offset / self.pixels, offset % self.pixels);
        let channel = row / self.channels * self.padded + row % self.channels;
        (channel / self.block * self.pixels + pixel) * self.block + channel % self.block
    }

    /// The inverse of [`Self::place`]. `None` in the padding.
    pub fn offset(&self, place: i64) -> Option<i64> {
        let (run, lane) = (place / self.block, place % self.block);
        let channel = run / self.pixels * self.block + lane;
        let (image, channel) = (channel / self.padded, channel % self.padded);
        (channel < self.channels).then(|| (image * self.channels + channel) * self.pixels + run % self.pixels)
    }
}

impl Layout {
    pub fn check(&self, case: &Case) -> Result<()> {
        let is_sound =
            |own: &Axis| (0..=CHANNEL_BLOCKS).contains(&own.order) && (0..=LARGEST_MULTIPLE).contains(&own.multiple);
        let is_known =
            [self.x, self.weights, self.y].iter().all(is_sound) && (0..=TAPS_CHANNELS).contains(&self.im2col);
        ensure!(is_known, "convict_choose_layout gives an unknown order, or a multiple over {LARGEST_MULTIPLE}");
        let is_conv = case.op() == Op::Conv && case.node.group() == 1 && case.backward.is_none();
        ensure!(
            is_conv || !self.is_im2col(),
            "convict_choose_layout asks for im2col, which is for the forward pass of a Conv of one group"
        );
        Ok(())
    }

    pub fn is_im2col(&self) -> bool {
        self.im2col != 0
    }

    /// Tensor `slot` of a case: x, the weights or the bias.
    pub fn input(&self, slot: usize, shape: &[i64]) -> Placed {
        match shape {
            [images, channels, rest @ ..] => {
                Placed::new([self.x, self.weights][slot], [*images, *channels, volume(rest)])
            }
            _ => Placed::new(Axis::default(), [1, 1, volume(shape)]),
        }
    }

    /// What the kernel writes: y, or the im2col matrix.
    pub fn output(&self, plan: &Plan) -> Placed {
        let channels = if self.is_im2col() { plan.terms() } else { plan.filters };
        Placed::new(self.y, [plan.batch, channels, plan.pixels()])
    }

    /// The places in the im2col matrix that the output at `position` is made of, in the order of its weights.
    pub fn row(&self, plan: &Plan, position: i64) -> impl Iterator<Item = i64> + use<> {
        let (matrix, taps, channels, is_turned) =
            (self.output(plan), plan.taps(), plan.channels, self.im2col == TAPS_CHANNELS);
        let (image, pixel) = (position / matrix.pixels / plan.filters, position % matrix.pixels);
        let column = move |term: i64| if is_turned { term % taps * channels + term / taps } else { term };
        (0..matrix.channels)
            .map(move |term| matrix.place((image * matrix.channels + column(term)) * matrix.pixels + pixel))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_channels_of_two_pixels_lie_as_each_order_says() {
        for (order, multiple, places) in
            [(0, 0, [0, 1, 2, 3, 4, 5]), (1, 4, [0, 4, 1, 5, 2, 6]), (2, 2, [0, 2, 1, 3, 4, 6])]
        {
            let placed = Placed::new(Axis { order, multiple }, [2, 3, 2]);
            assert_eq!(std::array::from_fn(|at| placed.place(at as i64)), places);
            assert_eq!(placed.place(6), placed.elements() / 2);
            let mut offsets = Vec::from_iter((0..placed.elements()).filter_map(|place| placed.offset(place)));
            assert!(offsets.iter().all(|&at| placed.offset(placed.place(at)) == Some(at)));
            offsets.sort_unstable();
            assert_eq!(offsets, Vec::from_iter(0..12));
        }
    }
}

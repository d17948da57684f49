//! How a tensor lies in memory. libtorch picks its kernels by the strides, even on axes of extent 1.

use crate::adapter::{Buffer, Job, POISON};
use anyhow::Result;
use convict_core::{Case, Hint, volume};

#[derive(Clone, Copy, Default)]
pub struct Layout {
    channels_last: bool,
    gaps: bool,
    free_strides: bool,
}

impl Layout {
    /// That of tensor `slot` of [`Case::tensors`].
    pub fn of(case: &Case, slot: usize) -> Self {
        let has = |hint| case.hints.contains(&hint);
        match slot {
            0 => Self {
                channels_last: case.channels_last,
                gaps: has(Hint::InputGaps),
                free_strides: has(Hint::InputFreeStrides),
            },
            1 if case.node.weights.is_some() => Self {
                channels_last: has(Hint::WeightsChannelsLast),
                gaps: has(Hint::WeightGaps),
                free_strides: has(Hint::WeightFreeStrides),
            },
            _ if case.backward.is_some() && slot == case.operands().len() => Self {
                channels_last: has(Hint::GradientChannelsLast),
                gaps: has(Hint::GradientGaps),
                free_strides: has(Hint::GradientFreeStrides),
            },
            _ => Self::default(),
        }
    }

    /// That of a backward pass's indices, if the case states one.
    pub fn of_indices(case: &Case) -> Option<Self> {
        let hint = *Hint::OF_INDICES.iter().find(|own| case.hints.contains(own) && case.backward.is_some())?;
        Some(Self {
            channels_last: hint == Hint::IndicesChannelsLast,
            gaps: hint == Hint::IndicesGaps,
            free_strides: false,
        })
    }

    /// In elements.
    pub fn strides(self, shape: &[i64]) -> Vec<i64> {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if self.channels_last && shape.len() > 1 {
            order[1..].rotate_left(1);
        }
        // No element is reached through such a stride. Each layout gets the one that makes it look like the other.
        let free = if self.channels_last { volume(shape) + 1 } else { 1 };
        let mut strides = vec![0; shape.len()];
        order.iter().rev().fold(1 + i64::from(self.gaps), |stride, &axis| {
            strides[axis] = if self.free_strides && shape[axis] == 1 { free } else { stride };
            stride * shape[axis].max(1)
        });
        strides
    }

    /// Tensor `slot` of `job`. Its gaps hold poison.
    pub fn build(self, job: &Job, slot: usize) -> Result<Buffer> {
        let dense = if self.channels_last { job.input_channels_last(slot) } else { job.input(slot) }?;
        if !self.gaps {
            return Ok(dense);
        }
        let (width, mut spread) = (job.case.dtype.bytes(), Buffer::zeroed(2 * dense.len())?);
        spread.fill(POISON);
        spread.chunks_mut(2 * width).zip(dense.chunks(width)).for_each(|(to, from)| to[..width].copy_from_slice(from));
        Ok(spread)
    }
}

//! A case inside a worker: builds its inputs from the recipe, and reads its outputs into an answer.

use super::{Buffer, sample};
use crate::protocol::OwnModel;
use anyhow::Result;
use convict_core::data::Source;
use convict_core::oracle::Oracle;
use convict_core::tensor::Tensor;
use convict_core::{Answer, Case, volume};
use rayon::prelude::*;
use std::ops::Range;

/// An output with more elements is sampled even if nobody asked: a runtime can get the shape very wrong.
const WHOLE: usize = 1 << 22;
/// An invalid node has no plan to estimate its cost from. This many float64 elements are a worker's base memory.
const LARGEST_INVALID: i64 = 1 << 26;

pub(crate) struct Job {
    pub case: Case,
    pub probes: Option<Vec<i64>>,
    /// The whole output, as another implementation computed it.
    pub second_opinion: Option<Buffer>,
    /// What the runtime loads in place of the model that the case gives.
    pub file: Option<OwnModel>,
}

/// A contiguous tensor that a runtime returned.
#[derive(Clone, Copy)]
pub(crate) struct Output<'a> {
    pub shape: &'a [i64],
    pub bytes: &'a [u8],
}

/// The bytes of an output of so many `elements` that are judged: those at `probes`, or all.
pub(crate) fn byte_ranges(elements: i64, width: usize, probes: Option<&[i64]>) -> Vec<Range<usize>> {
    let bytes = |elements: Range<i64>| elements.start as usize * width..elements.end as usize * width;
    match probes {
        Some(probes) => probes.iter().filter(|&&at| at < elements).map(|&at| bytes(at..at + 1)).collect(),
        None => vec![bytes(0..elements)],
    }
}

impl Job {
    pub fn new(case: Case, probes: Option<Vec<i64>>) -> Self {
        Self { case, probes, second_opinion: None, file: None }
    }

    /// What its session runs first, if it is judged on a second run.
    pub fn earlier(&self) -> Option<Self> {
        self.case.earlier_run().map(|case| Self::new(case, None))
    }

    /// Why its tensors are not to be built, if they are too large for a case that has no probes.
    pub fn excess(&self) -> Option<String> {
        let small = self.case.tensors().iter().all(|tensor| tensor.elements() <= LARGEST_INVALID);
        (!small && self.probes.is_none()).then(|| "an invalid node with a tensor of over 2^26 elements".into())
    }

    /// Tensor `slot` of [`Case::tensors`], in row-major order.
    pub fn input(&self, slot: usize) -> Result<Buffer> {
        self.build_plainly(slot, &self.case.tensors()[slot])
    }

    /// The same in so many `elements`. Each has its `place`, and a place with no `offset` holds 0.
    pub fn input_in_layout(
        &self,
        slot: usize,
        elements: i64,
        place: impl Fn(i64) -> i64,
        offset: impl Fn(i64) -> Option<i64> + Sync,
    ) -> Result<Buffer> {
        self.build(slot, &self.case.tensors()[slot], elements, place, offset)
    }

    /// The parts of tensor `slot` that may not be zero, each at its offset in bytes.
    pub fn pieces(&self, slot: usize) -> Result<Vec<(usize, Buffer)>> {
        let Source::Sparse(marks) = Source::of(&self.case, slot) else { return Ok(vec![(0, self.input(slot)?)]) };
        let dtype = self.case.dtype;
        let piece = |(at, value): (i64, f64)| {
            let mut buffer = Buffer::zeroed(dtype.bytes())?;
            dtype.write(&mut buffer, 0, value);
            Ok((at as usize * dtype.bytes(), buffer))
        };
        marks.into_iter().map(piece).collect()
    }

    /// The model's graph inputs, in order.
    pub fn graph_inputs(&self) -> Result<Vec<(Tensor<'_>, Buffer)>> {
        let fed = self.case.model_tensors().into_iter().enumerate().filter(|(_, tensor)| tensor.fed);
        fed.map(|(slot, tensor)| self.build_plainly(slot, &tensor).map(|buffer| (tensor, buffer))).collect()
    }

    /// Tensor `slot`, with its second axis as the fastest.
    pub fn input_channels_last(&self, slot: usize) -> Result<Buffer> {
        let tensor = &self.case.tensors()[slot];
        let (channels, plane) = (tensor.shape[1], volume(&tensor.shape[2..]));
        let transpose = |rows: i64, columns: i64| {
            move |at: i64| {
                let within = at % (rows * columns);
                at - within + within % columns * rows + within / columns
            }
        };
        self.build(slot, tensor, tensor.elements(), transpose(channels, plane), |at| {
            Some(transpose(plane, channels)(at))
        })
    }

    fn build_plainly(&self, slot: usize, tensor: &Tensor) -> Result<Buffer> {
        self.build(slot, tensor, tensor.elements(), |offset| offset, Some)
    }

    fn build(
        &self,
        slot: usize,
        tensor: &Tensor,
        elements: i64,
        place: impl Fn(i64) -> i64,
        offset: impl Fn(i64) -> Option<i64> + Sync,
    ) -> Result<Buffer> {
        let (dtype, source) = (tensor.dtype, &Source::of_tensor(&self.case, slot, tensor));
        let mut buffer = Buffer::zeroed(elements as usize * dtype.bytes())?;
        if let Source::Sparse(marks) = source {
            marks.iter().for_each(|(&at, &value)| dtype.write(&mut buffer, place(at) as usize, value));
            buffer.use_huge_pages();
            return Ok(buffer);
        }
        const CHUNK: usize = 1 << 20;
        let fill = |(nth, chunk): (usize, &mut [u8])| {
            for index in 0..chunk.len() / dtype.bytes() {
                dtype.write(chunk, index, offset((nth * CHUNK + index) as i64).map_or(0.0, |at| source.at(at)));
            }
        };
        buffer.use_huge_pages();
        match source {
            Source::Computed(_) => buffer.par_chunks_mut(CHUNK * dtype.bytes()).enumerate().for_each(fill),
            _ => buffer.chunks_mut(CHUNK * dtype.bytes()).enumerate().for_each(fill),
        }
        Ok(buffer)
    }

    /// The answers that the model's `outputs` give, which are those of [`Case::outputs`].
    pub fn answers(&self, outputs: &[Output]) -> Vec<Answer> {
        let further = outputs.iter().zip(self.case.outputs()).skip(1 + usize::from(self.case.node.indices));
        let further = further.map(|(output, (_, dtype))| Answer {
            shape: output.shape.into(),
            values: dtype.decode(&output.bytes[..output.bytes.len().min(8 * WHOLE)]),
            intermediate: true,
            ..Answer::default()
        });
        let indices = outputs.get(1).filter(|_| self.case.node.indices).copied();
        [self.answer(outputs[0], indices)].into_iter().chain(further).collect()
    }

    /// Whether the oracle allows every element of `answers`, which are those of its first outputs.
    pub fn is_right(&self, answers: &[Answer]) -> bool {
        let allows = |(oracle, answer): (&Oracle, &Answer)| {
            oracle.shape == answer.shape
                && (0..answer.values.len()).all(|nth| {
                    let (position, index) = (answer.position(nth), answer.indices.get(nth));
                    oracle.at(position).allows(answer.values[nth])
                        && index.is_none_or(|&index| oracle.allows_index(position, index))
                })
        };
        Oracle::new(&self.case).is_ok_and(|whole| whole.of_each_output().iter().zip(answers).all(allows))
    }

    /// The answer that these outputs give: all of it, or for a large one the probes and whatever stands out.
    pub fn answer(&self, y: Output, indices: Option<Output>) -> Answer {
        let width = self.case.output_type().bytes();
        let positions = (self.probes.is_some() || y.bytes.len() / width > WHOLE).then(|| {
            let mut positions = self.probes.clone().unwrap_or_default();
            positions.extend(sample::extremes(y.bytes, width));
            positions.extend(indices.iter().flat_map(|indices| sample::extremes(indices.bytes, 8)));
            positions.extend(self.second_opinion.iter().flat_map(|other| sample::differences(y.bytes, other, width)));
            positions
        });
        self.answer_at(y, indices, positions)
    }

    /// The answer at `positions` only, or everywhere.
    pub fn answer_at(&self, y: Output, indices: Option<Output>, mut positions: Option<Vec<i64>>) -> Answer {
        let dtype = self.case.output_type();
        let len = y.bytes.len() / dtype.bytes();
        if let Some(positions) = &mut positions {
            positions.retain(|&position| (position as usize) < len);
            positions.sort_unstable();
            positions.dedup();
        }
        let count = positions.as_ref().map_or(len, Vec::len);
        let indices_shape = indices.map(|indices| indices.shape.to_vec());
        let mut answer = Answer { shape: y.shape.to_vec(), indices_shape, positions, ..Answer::default() };
        answer.values = (0..count).map(|nth| dtype.read(y.bytes, answer.position(nth) as usize)).collect();
        if let Some(indices) = indices.filter(|indices| volume(indices.shape) == volume(y.shape)) {
            let all = indices.bytes.as_chunks().0;
            answer.indices = (0..count).map(|nth| i64::from_le_bytes(all[answer.position(nth) as usize])).collect();
        }
        answer
    }
}

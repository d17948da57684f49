//! One case for a kernel: its buffers in the kernel's layout, and the answer that they hold afterwards.

use super::layout::{Layout, Placed};
use super::problem::{Call, Problem};
use crate::adapter::{Buffer, Job, Output};
use anyhow::Result;
use convict_core::data::Source;
use convict_core::oracle::{Oracle, Plan};
use convict_core::{Answer, DType};

pub struct Task<'a> {
    pub job: &'a Job,
    pub plan: Plan,
    pub problem: Problem,
    pub layout: Layout,
}

impl Task<'_> {
    pub fn inputs(&self) -> Result<Vec<Buffer>> {
        let one = |(slot, tensor): (usize, &convict_core::tensor::Tensor)| match self.layout.input(slot, &tensor.shape)
        {
            own if own.is_plain() => self.job.input(slot),
            own => {
                self.job.input_in_layout(slot, own.elements(), |offset| own.place(offset), |place| own.offset(place))
            }
        };
        self.job.case.tensors().iter().enumerate().map(one).collect()
    }

    pub fn output(&self) -> Placed {
        self.layout.output(&self.plan)
    }

    /// The bytes in an element of y, and of the indices if there are any.
    pub fn widths(&self) -> Vec<usize> {
        [self.job.case.dtype.bytes()].into_iter().chain(self.job.case.node.indices.then_some(8)).collect()
    }

    /// The places in the kernel's output that the probes are read from. `None` if all outputs are judged.
    pub fn probed(&self) -> Option<Vec<i64>> {
        let (probes, output) = (self.job.probes.as_ref()?, self.output());
        Some(match self.layout.is_im2col() {
            true => probes.iter().flat_map(|&at| self.layout.row(&self.plan, at)).collect(),
            false => probes.iter().map(|&at| output.place(at)).collect(),
        })
    }

    pub fn call(&self, inputs: &[u64], outputs: &[u64]) -> Call {
        let mut addresses = [0; 5];
        addresses[..inputs.len()].copy_from_slice(inputs);
        addresses[3..3 + outputs.len()].copy_from_slice(outputs);
        Call(self.problem, addresses)
    }

    /// With `only_probes`, nothing else of the `outputs` has been written.
    pub fn answer(&self, outputs: &[Buffer], only_probes: bool) -> Answer {
        let (job, shape, placed) = (self.job, &self.plan.shape, self.output());
        if placed.is_plain() && !self.layout.is_im2col() {
            let (y, indices) =
                (Output { shape, bytes: &outputs[0] }, outputs.get(1).map(|bytes| Output { shape, bytes }));
            return if only_probes { job.answer_at(y, indices, job.probes.clone()) } else { job.answer(y, indices) };
        }
        let positions = job.probes.clone().unwrap_or_else(|| (0..self.plan.outputs()).collect());
        let read = |dtype: DType, bytes: &[u8]| {
            Vec::from_iter(positions.iter().map(|&at| dtype.read(bytes, placed.place(at) as usize)))
        };
        let values = if self.layout.is_im2col() {
            self.product(&outputs[0], &positions)
        } else {
            read(job.case.dtype, &outputs[0])
        };
        let indices =
            outputs.get(1).map_or(vec![], |bytes| read(DType::I64, bytes).iter().map(|&own| own as i64).collect());
        let indices_shape = job.case.node.indices.then(|| shape.clone());
        Answer {
            shape: shape.clone(),
            indices_shape,
            positions: job.probes.clone(),
            values,
            indices,
            ..Answer::default()
        }
    }

    /// The Conv's outputs at `positions`, from its im2col `matrix`.
    fn product(&self, matrix: &[u8], positions: &[i64]) -> Vec<f64> {
        let (case, plan) = (&self.job.case, &self.plan);
        let (weights, bias) = (Source::of(case, 1), case.node.bias.is_some().then(|| Source::of(case, 2)));
        let one = |&position: &i64| {
            let filter = position / plan.pixels() % plan.filters;
            let terms = self.layout.row(plan, position).zip(filter * plan.terms()..);
            let sum: f64 = terms.map(|(place, tap)| case.dtype.read(matrix, place as usize) * weights.at(tap)).sum();
            case.dtype.round(sum + bias.as_ref().map_or(0.0, |bias| bias.at(filter)))
        };
        positions.iter().map(one).collect()
    }

    pub fn is_right(&self, answer: &Answer) -> bool {
        let Ok(oracle) = Oracle::new(&self.job.case) else { return false };
        (0..answer.values.len()).all(|nth| {
            let (position, index) = (answer.position(nth), answer.indices.get(nth));
            oracle.at(position).allows(answer.values[nth])
                && index.is_none_or(|&index| oracle.allows_index(position, index))
        })
    }
}

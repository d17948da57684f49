//! One case for a kernel: its buffers in the kernel's layout, and the answer that they hold afterwards.

use super::layout::{Layout, Placed};
use super::problem::{Call, Gradients, Problem};
use super::saved::saved;
use crate::adapter::{Buffer, Job, Output};
use anyhow::Result;
use convict_core::data::Source;
use convict_core::oracle::Plan;
use convict_core::{Answer, DType, volume};
use std::ffi::CStr;

pub struct Task<'a> {
    pub job: &'a Job,
    pub plan: Plan,
    pub problem: Problem,
    pub layout: Layout,
}

impl Task<'_> {
    /// The case's tensors, and then what a forward pass saved.
    pub fn inputs(&self) -> Result<Vec<Buffer>> {
        let one = |(slot, own): (usize, Placed)| match own.is_plain() {
            true => self.job.input(slot),
            false => {
                self.job.input_in_layout(slot, own.elements(), |offset| own.place(offset), |place| own.offset(place))
            }
        };
        let like_y = |(dtype, values): (DType, Vec<f64>)| {
            let placed = self.layout.output(&self.plan);
            let mut buffer = Buffer::zeroed(placed.elements() as usize * dtype.bytes())?;
            (0..).zip(values).for_each(|(at, value)| dtype.write(&mut buffer, placed.place(at) as usize, value));
            Ok(buffer)
        };
        self.tensors().into_iter().enumerate().map(one).chain(saved(&self.job.case).into_iter().map(like_y)).collect()
    }

    /// How each of the case's tensors lies.
    pub fn tensors(&self) -> Vec<Placed> {
        let (case, operands) = (&self.job.case, self.job.case.operands());
        let own = operands.iter().enumerate().map(|(slot, tensor)| self.layout.input(slot, &tensor.shape));
        own.chain(case.backward.as_ref().map(|_| self.layout.output(&self.plan))).collect()
    }

    /// The number of elements in each output, and the bytes in one of those.
    pub fn outputs(&self) -> Vec<(i64, usize)> {
        let (case, tensors) = (&self.job.case, self.tensors());
        let placed =
            |nth: usize| self.gradients().nth(nth).map_or(self.layout.output(&self.plan), |slot| tensors[slot]);
        case.outputs().iter().enumerate().map(|(nth, (_, dtype))| (placed(nth).elements(), dtype.bytes())).collect()
    }

    /// The slot of each operand whose gradient is wanted.
    fn gradients(&self) -> impl Iterator<Item = usize> {
        self.job.case.backward.iter().flat_map(|own| &own.gradients).map(|&own| own as usize)
    }

    /// What a finding calls its inputs, and its outputs.
    pub fn names(&self) -> [Vec<&'static CStr>; 2] {
        let operands = &[c"x", c"the weights", c"the bias"][..self.job.case.operands().len()];
        let (results, gradients) = ([c"y", c"the indices"], [c"dx", c"dweights", c"dbias"]);
        match self.job.case.backward {
            None => [operands.into(), results.into()],
            Some(_) => {
                [[operands, &[c"dy"], &results].concat(), self.gradients().map(|slot| gradients[slot]).collect()]
            }
        }
    }

    /// The places in the kernel's output that the probes are read from. `None` if all outputs are judged.
    pub fn probed(&self) -> Option<Vec<i64>> {
        let (probes, output) = (self.job.probes.as_ref()?, self.layout.output(&self.plan));
        Some(match self.layout.is_im2col() {
            true => probes.iter().flat_map(|&at| self.layout.row(&self.plan, at)).collect(),
            false => probes.iter().map(|&at| output.place(at)).collect(),
        })
    }

    pub fn call(&self, inputs: &[u64], outputs: &[u64]) -> (Call, Option<Gradients>) {
        let ((operands, rest), mut gradients) =
            (inputs.split_at(self.job.case.operands().len()), Gradients::of(&self.job.case));
        let results = if gradients.is_some() { &rest[1..] } else { outputs };
        let mut addresses = [0; 5];
        addresses[..operands.len()].copy_from_slice(operands);
        addresses[3..3 + results.len()].copy_from_slice(results);
        if let Some(own) = &mut gradients {
            own.incoming = rest[0];
            self.gradients().zip(outputs).for_each(|(slot, &address)| own.outputs[slot] = address);
        }
        (Call(self.problem, addresses), gradients)
    }

    /// With `only_probes`, nothing else of the `outputs` has been written.
    pub fn answers(&self, outputs: &[Buffer], only_probes: bool) -> Vec<Answer> {
        let (case, tensors) = (&self.job.case, self.tensors());
        let gradient = |(nth, (slot, bytes)): (usize, (usize, &Buffer))| {
            let shape = case.operands()[slot].shape.to_vec();
            let values =
                (0..volume(&shape)).map(|at| case.dtype.read(bytes, tensors[slot].place(at) as usize)).collect();
            Answer { shape, values, intermediate: nth > 0, ..Answer::default() }
        };
        match case.backward {
            Some(_) => self.gradients().zip(outputs).enumerate().map(gradient).collect(),
            None => vec![self.forward_answer(outputs, only_probes)],
        }
    }

    fn forward_answer(&self, outputs: &[Buffer], only_probes: bool) -> Answer {
        let (job, shape, placed) = (self.job, &self.plan.shape, self.layout.output(&self.plan));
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
}

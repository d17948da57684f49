//! Runs a model as programs do: perhaps more than once, and on inputs that they expect to find unchanged.

use super::{Buffer, Failure, Job};
use convict_core::{Answer, Case, DType, Hint, Op, onnx};
use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// One graph input of a run.
pub(crate) struct Input {
    /// Which of the jobs it belongs to.
    job: usize,
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<i64>,
    pub buffer: Buffer,
}

/// The model of some jobs.
pub(crate) struct Model<'a> {
    pub jobs: &'a [Job],
    /// A runtime may refer to them for as long as its session lives, so the session is dropped first.
    inputs: Vec<Vec<Input>>,
}

/// How many threads a runtime gets for `case`, where its spec `asks` for a number or leaves that open.
pub(crate) fn threads(case: &Case, asks: Option<usize>) -> usize {
    let cores = || std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    asks.unwrap_or_else(|| if case.hints.contains(&Hint::Threads) { cores() } else { 1 })
}

/// A case that asks for the settings which a user's model gets: every core.
pub(crate) fn like_a_program() -> Case {
    Case { hints: [Hint::Threads].into(), ..Case::plain(Op::Conv, 2) }
}

/// What shows whether an input was overwritten. A large one is mostly holes, which reading would fill.
pub(crate) fn fingerprint(job: &Job, buffer: &[u8]) -> Option<u64> {
    job.probes.is_none().then(|| BuildHasherDefault::<DefaultHasher>::new().hash_one(buffer))
}

impl<'a> Model<'a> {
    pub fn new(jobs: &'a [Job]) -> Self {
        Self { jobs, inputs: vec![] }
    }

    pub fn bytes(&self) -> Cow<'a, [u8]> {
        match &self.jobs[0].file {
            Some(file) => file.bytes[..].into(),
            None => onnx::model(&Vec::from_iter(self.jobs.iter().map(|job| &job.case))).into(),
        }
    }

    /// The name and the type of each output of job `nth`.
    pub fn outputs(jobs: &[Job], nth: usize) -> Vec<(String, DType)> {
        let name = |(place, (name, dtype)): (usize, (String, DType))| match &jobs[nth].file {
            Some(file) => (file.outputs[place].clone(), dtype),
            None => (onnx::prefix(nth, jobs.len()) + &name, dtype),
        };
        jobs[nth].case.outputs().into_iter().enumerate().map(name).collect()
    }

    /// The inputs of each run in turn. There are two if a job is to be judged on a second one.
    pub fn runs(&self) -> Result<Vec<Vec<Input>>, Failure> {
        let earlier: Vec<Option<Job>> = self.jobs.iter().map(Job::earlier).collect();
        let first = earlier.iter().zip(self.jobs).map(|(earlier, job)| earlier.as_ref().unwrap_or(job));
        let second = earlier.iter().any(Option::is_some).then(|| self.inputs_of(self.jobs.iter()));
        [self.inputs_of(first)].into_iter().chain(second).collect()
    }

    fn inputs_of<'b>(&self, jobs: impl Iterator<Item = &'b Job>) -> Result<Vec<Input>, Failure> {
        let mut inputs = Vec::new();
        for (nth, job) in jobs.enumerate() {
            for (place, (tensor, buffer)) in job.graph_inputs()?.into_iter().enumerate() {
                let own = || onnx::prefix(nth, self.jobs.len()) + &tensor.name;
                let name = job.file.as_ref().map_or_else(own, |file| file.inputs[place].clone());
                inputs.push(Input { job: nth, name, dtype: tensor.dtype, shape: tensor.shape.into(), buffer });
            }
        }
        Ok(inputs)
    }

    /// The answers of each job. `infer` runs the session once, and gives those of the jobs that it is asked for.
    pub fn run(
        &mut self,
        mut infer: impl FnMut(&mut [Input], &[usize]) -> Result<Vec<Vec<Answer>>, Failure>,
    ) -> Result<Vec<Vec<Answer>>, Failure> {
        self.inputs = self.runs()?;
        let (jobs, last) = (self.jobs, self.inputs.len() - 1);
        let mut answers = vec![vec![]; jobs.len()];
        for (run, inputs) in self.inputs.iter_mut().enumerate() {
            let is_due = |nth: &usize| run == if jobs[*nth].case.hints.contains(&Hint::Rerun) { last } else { 0 };
            let (due, print) = (Vec::from_iter((0..jobs.len()).filter(is_due)), |own: &Input| {
                fingerprint(&jobs[own.job], &own.buffer)
            });
            let before: Vec<_> = inputs.iter().map(print).collect();
            due.iter().zip(infer(inputs, &due)?).for_each(|(&nth, own)| answers[nth] = own);
            for (input, _) in inputs.iter().zip(before).filter(|(input, before)| print(input) != *before) {
                answers[input.job].iter_mut().take(1).for_each(|answer| answer.overwrote_input = true);
            }
        }
        Ok(answers)
    }
}

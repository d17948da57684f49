//! Sends a user's model, or a part of one, to a worker.

use super::outcome::{excuse_lack_of_memory, outcome_of};
use super::{Supervisor, worker};
use crate::protocol::{self, Request, WholeModel};
use anyhow::Result;
use convict_core::onnx::proto::{Graph, Message, Tensor};
use convict_core::{Case, Outcome};
use std::fs;
use std::time::Duration;

/// A model gets the time of this many small cases, besides what it is known to need.
const CASES: u32 = 4;

/// A model's outputs in order, or how it failed. An output that has no [`Tensor::layout`] has no data.
pub type Ran = Result<Vec<Tensor>, Outcome>;

impl Supervisor {
    /// Runs `model`, which may take `more` time than a small one. `inputs` are as in [`WholeModel`], and have names.
    pub fn run_model(&mut self, model: &[u8], inputs: Option<&[Tensor]>, more: Duration) -> Result<Ran> {
        let folder = tempfile::tempdir()?;
        let [path, fed, outputs] = ["model", "inputs", "outputs"].map(|name| folder.path().join(name));
        fs::write(&path, model)?;
        fs::write(&fed, Graph { initializer: inputs.unwrap_or(&[]).into(), ..Graph::default() }.encode_to_vec())?;
        let model = Some(WholeModel { model: path, inputs: inputs.map(|_| fed), outputs: outputs.clone() });
        let time = (self.limits.time * CASES + more).saturating_mul(self.description.slowness.unwrap_or(1));
        let watch = self.limits.watch(time, self.limits.memory.max(self.base_memory()));
        let process = worker(&mut self.workers, &self.loading, &self.limits, &vec![])?;
        process.is_used = true;
        let failure =
            match process.exchange(&protocol::frame(&Request::<Case> { model, ..Request::of(vec![]) }, &[]), &watch) {
                Ok(frame) => protocol::parse::<Option<Outcome>>(&frame)?.0,
                Err(trouble) => Some(outcome_of(trouble, &process.log(), &watch)?),
            };
        let Some(mut failure) = failure else { return Ok(Ok(Graph::decode(&fs::read(outputs)?[..])?.initializer)) };
        self.workers.remove(&vec![]);
        excuse_lack_of_memory(&mut failure);
        Ok(Err(failure))
    }
}

//! Sends a user's whole model to a worker.

use super::{Supervisor, worker};
use crate::process::Trouble;
use crate::protocol::{self, Request, WholeModel};
use anyhow::{Result, anyhow, bail};
use convict_core::Case;
use convict_core::onnx::proto::{Graph, Message, Tensor};

/// A whole model gets the time of this many small cases.
const CASES: u32 = 4;

impl Supervisor {
    /// The outputs of `model`, from a worker that runs nothing else. `elements` is as in [`WholeModel`].
    pub fn run_model(&self, model: &[u8], inputs: Vec<Tensor>, elements: Option<Vec<usize>>) -> Result<Vec<Tensor>> {
        let (file, mut own) = (tempfile::NamedTempFile::new()?, self.fork());
        std::fs::write(&file, model)?;
        let request =
            Request::<Case> { model: Some(WholeModel { path: file.path().into(), elements }), ..Request::of(vec![]) };
        let request = protocol::frame(&request, &Graph { initializer: inputs, ..Graph::default() }.encode_to_vec());
        let (time, memory) = (self.limits.time * CASES, self.limits.memory.max(self.base_memory()));
        let process = worker(&mut own.workers, &self.loading, &self.limits, &vec![])?;
        let frame = process.exchange(&request, &self.limits.watch(time, memory));
        let frame = frame.map_err(|trouble| match trouble {
            Trouble::Died(how) | Trouble::Garbage(how) => anyhow!("it crashes: {how}"),
            Trouble::TimedOut(_) => anyhow!("it takes over {} s; give a longer --timeout", time.as_secs()),
            Trouble::OverMemory => anyhow!("it needs more --memory"),
            Trouble::Starved => anyhow!("the machine ran out of memory"),
            Trouble::Cancelled | Trouble::Overdue => anyhow!("interrupted"),
        })?;
        match protocol::parse::<Option<String>>(&frame)? {
            (Some(error), _) => bail!(error),
            (None, blob) => Ok(Graph::decode(blob)?.initializer),
        }
    }
}

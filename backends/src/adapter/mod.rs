//! What every runtime's adapter implements, and the jobs and buffers that it works with.

mod buffer;
pub mod fence;
mod job;
mod sample;
mod session;

pub(crate) use buffer::Buffer;
pub(crate) use job::{Job, Output, byte_ranges};
pub(crate) use session::{Input, Model, fingerprint, like_a_program, threads};

use crate::protocol::Description;
use convict_core::onnx::proto::Tensor;
use convict_core::{Answer, Case, Outcome};

/// What fills memory that a runtime has not written: far from any value that a recipe gives.
pub const POISON: u8 = 0x7b;

/// A loaded runtime.
pub(crate) trait Adapter {
    fn describe(&self) -> Description;

    /// Why `case` is not to be judged on this backend, if that is known without running it.
    fn declines(&mut self, case: &Case) -> Option<String>;

    /// Whether a run of `case` would decline it, although [`Self::declines`] does not. Only a dry run asks.
    fn would_decline(&mut self, _case: &Case) -> bool {
        false
    }

    /// Forgets what earlier cases did to it. Only a backend that `renews` has to.
    fn renew(&mut self) {}

    /// How long the child of a backend that `renews` may take for each case, and by how much it may grow.
    fn limit(&mut self, _seconds: Option<f64>, _bytes: Option<u64>) {}

    /// Runs the jobs as one model, and gives each its answers. Only a backend that packs gets more than one job.
    fn run(&mut self, jobs: &[Job]) -> Result<Vec<Vec<Answer>>, Failure>;

    /// Runs `job` again on an instrumented copy of the code, if there is one. Only its coverage is of interest.
    fn trace(&mut self, _job: &Job) {}

    /// Each output of a user's `model`. `inputs` are as in [`crate::protocol::WholeModel`].
    fn run_model(&mut self, _model: &[u8], _inputs: Option<&[Tensor]>) -> Result<Vec<Tensor>, Failure> {
        Err(Failure::Unsupported("it loads no ONNX model".into()))
    }
}

/// An output of a user's model. Its `bytes`, for elements of a given width, are read only if it has a layout.
pub(crate) fn model_output<'a>(
    data_type: i32,
    shape: &[i64],
    bytes: impl FnOnce(usize) -> Result<&'a [u8], Failure>,
) -> Result<Tensor, Failure> {
    let header = Tensor { data_type, dims: shape.into(), ..Tensor::default() };
    let raw_data = header.layout().map(|layout| bytes(layout.bytes())).transpose()?.map(Vec::from);
    Ok(Tensor { raw_data, ..header })
}

pub(crate) enum Failure {
    /// The runtime's own error.
    Refused(String),
    /// The runtime has no such thing.
    Unsupported(String),
    /// The adapter's own error.
    Unchecked(String),
    /// Its child died. The fields are those of [`Outcome::Crashed`].
    Crashed { how: String, log: String, site: Option<String> },
    /// Its child gave no answer in this many seconds.
    Hung(u64),
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Crashed { how, log, site } => Self::Crashed { how, log, site },
            Failure::Hung(seconds) => Self::Hung { seconds },
            Failure::Refused(text) => Self::Refused(text),
            Failure::Unsupported(text) => Self::Unsupported(text),
            Failure::Unchecked(text) => Self::Unchecked(text),
        }
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Unchecked(format!("convict's adapter failed: {error:#}"))
    }
}

/// Runs `work` while glibc fills every new allocation with [`POISON`]. This reaches the output buffers of runtimes
/// that allocate their own, and makes reads of uninitialised memory repeatable.
pub(crate) fn poisoning<T>(wanted: bool, work: impl FnOnce() -> T) -> T {
    // SAFETY: mallopt only sets a parameter of the allocator.
    let set = |byte: u8| unsafe { libc::mallopt(libc::M_PERTURB, byte.into()) };
    if !wanted {
        return work();
    }
    set(!POISON);
    let result = work();
    set(0);
    result
}

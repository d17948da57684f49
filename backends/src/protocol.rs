//! What a supervisor and a worker say to each other (docs/architecture.md).
//!
//! A frame is `CVT1`, two little-endian u32 lengths, a JSON text and a blob. The blob of a reply holds, for each
//! answer in order, a u32 count and that many f64 values, then a u32 count and that many i64 indices.

use anyhow::{Context, Result, ensure};
use convict_core::{Answer, Outcome};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::Read;
use std::path::PathBuf;

const MAGIC: &[u8; 4] = b"CVT1";
const HEADER: usize = 12;
/// More than any reply holds, so that a garbled length is refused before it is waited for.
const MAX_PART: usize = 1 << 29;

/// Marks a worker's own bug in its log, so that no runtime is blamed for it.
pub(crate) const PANIC: &str = "convict worker panicked";

/// A worker's first frame.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Greeting {
    Ready(Description),
    /// Why the runtime could not be loaded.
    Unavailable(String),
    /// It needs a GPU, and why there is none.
    NoGpu(String),
}

/// The error of a backend that needs a GPU, on a machine without one.
#[derive(Debug)]
pub struct NoGpu(pub String);

impl std::fmt::Display for NoGpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "no GPU: {}", self.0)
    }
}

impl std::error::Error for NoGpu {}

impl Greeting {
    pub(crate) fn description(self) -> Result<Description> {
        match self {
            Self::Ready(description) => Ok(description),
            Self::Unavailable(why) => anyhow::bail!(why),
            Self::NoGpu(why) => Err(NoGpu(why).into()),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub version: String,
    /// How many cases are worth putting in one model. 0 for a backend that runs a request's cases one by one.
    pub pack: usize,
    /// Even a model of one small node takes it many milliseconds.
    pub compiles_slowly: bool,
    /// Its Conv may use Winograd or FFT, which round differently from a sum.
    pub transforms: bool,
    /// It runs cases in a child that it can replace, which is far quicker than replacing the worker.
    pub renews: bool,
    /// What it computes on, in words, unless that is this machine's CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// The kind of that device, as a known list names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processor: Option<String>,
    /// How many times the usual time limits it needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowness: Option<u32>,
    /// A model as a whole prefers NCHW or not, so only cases that agree in that can share one.
    pub has_layouts: bool,
    /// It takes only a few kinds of case, and says quickly which.
    pub is_selective: bool,
    /// Those cases are graphs, and not single nodes.
    pub wants_graphs: bool,
    /// It may take minutes to pass a large case, since it runs a GPU's threads one by one.
    pub has_slow_grids: bool,
    /// It runs some of what no ONNX model can express.
    pub takes_calls: bool,
    /// The lines of its source, if it has a traced copy of that.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<Line>,
}

/// A line of source that has code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub number: u32,
    /// The offsets of the basic blocks that its code lies in.
    pub blocks: Vec<u32>,
}

/// Cases that share one model, on a backend that packs. `C` is a case, or its one-line form.
#[derive(Serialize, Deserialize)]
pub struct Request<C> {
    pub cases: Vec<Item<C>>,
    /// A CUDA backend whose implicit GEMM is compared with every output of a probed Conv.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second_opinion: Option<String>,
    /// A worker that `renews` must not use a child that has run anything.
    #[serde(default)]
    pub fresh: bool,
    /// A worker that `renews` gives its child this many seconds for each case, and then reports a hang.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    /// It lets its child grow by this many bytes in each case, and then reports a crash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<u64>,
    /// A worker that `is_selective` runs nothing, and answers each case that it would take with no elements.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Each answer is to say what its case reached, if the code is instrumented.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub traced: bool,
    /// The seed of the holes that the worker first makes in its heap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap: Option<u64>,
    /// In place of cases.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<WholeModel>,
    /// The model that the only case was read from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<OwnModel>,
}

/// As a [`convict_core::case::File`]. Its bytes are the request's blob.
#[derive(Serialize, Deserialize)]
pub struct OwnModel {
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl<C> Request<C> {
    pub fn of(cases: Vec<Item<C>>) -> Self {
        Self {
            cases,
            second_opinion: None,
            fresh: false,
            seconds: None,
            memory: None,
            dry_run: false,
            traced: false,
            heap: None,
            model: None,
            file: None,
        }
    }
}

/// A user's model, or a part of one. Its tensors may be too large for a frame, so they lie in files, as the
/// initializers of a graph. The reply is null, or the [`Outcome`] of a failure.
#[derive(Serialize, Deserialize)]
pub struct WholeModel {
    pub model: PathBuf,
    /// Without them nothing runs, and the outputs have the shapes that the runtime infers, with -1 for an open extent.
    pub inputs: Option<PathBuf>,
    pub outputs: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Item<C> {
    pub case: C,
    /// Output offsets to send back instead of the whole output. The worker may add more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probes: Option<Vec<i64>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// An outcome for each case, in order.
    Each(Vec<Outcome>),
    /// The request failed as a whole, and any of its cases may be the cause.
    Whole(Outcome),
}

pub fn frame(message: &impl Serialize, blob: &[u8]) -> Vec<u8> {
    let mut frame = vec![0; HEADER];
    serde_json::to_writer(&mut frame, message).expect("messages have string keys");
    let text = frame.len() - HEADER;
    frame[..4].copy_from_slice(MAGIC);
    frame[4..8].copy_from_slice(&(text as u32).to_le_bytes());
    frame[8..HEADER].copy_from_slice(&(blob.len() as u32).to_le_bytes());
    frame.extend_from_slice(blob);
    frame
}

/// The length of the frame that `start` begins, once enough of it is there to tell.
pub fn frame_len(start: &[u8]) -> Result<Option<usize>> {
    ensure!(start.iter().zip(MAGIC).all(|(a, b)| a == b), "it does not start with CVT1");
    let Some(header) = start.get(..HEADER) else { return Ok(None) };
    let [_, text, blob] = std::array::from_fn(|nth| u32::from_le_bytes(header.as_chunks().0[nth]) as usize);
    ensure!(text.max(blob) <= MAX_PART, "it claims to be longer than {MAX_PART} bytes");
    Ok(Some(HEADER + text + blob))
}

/// Reads the next frame into `frame`. False if `input` ends before its header does.
pub fn read(input: &mut impl Read, frame: &mut Vec<u8>) -> Result<bool> {
    frame.resize(HEADER, 0);
    if input.read_exact(frame).is_err() {
        return Ok(false);
    }
    frame.resize(frame_len(frame)?.context("a short header")?, 0);
    input.read_exact(&mut frame[HEADER..])?;
    Ok(true)
}

/// The message and the blob of one whole frame.
pub fn parse<T: DeserializeOwned>(frame: &[u8]) -> Result<(T, &[u8])> {
    ensure!(frame_len(frame)? == Some(frame.len()), "its length is not the one that it states");
    let (text, blob) = frame[HEADER..].split_at(u32::from_le_bytes(frame.as_chunks().0[1]) as usize);
    Ok((serde_json::from_slice(text)?, blob))
}

impl Reply {
    pub(crate) fn outcomes(&mut self) -> &mut [Outcome] {
        match self {
            Self::Each(outcomes) => outcomes,
            Self::Whole(outcome) => std::slice::from_mut(outcome),
        }
    }

    fn answers(&mut self) -> impl Iterator<Item = &mut Answer> {
        self.outcomes().iter_mut().flat_map(|outcome| match outcome {
            Outcome::Answered(answers) => &mut answers[..],
            _ => &mut [],
        })
    }

    pub fn into_frame(mut self) -> Vec<u8> {
        let mut blob = Vec::new();
        for answer in self.answers() {
            blob.extend((answer.values.len() as u32).to_le_bytes());
            blob.extend(answer.values.iter().flat_map(|value| value.to_le_bytes()));
            blob.extend((answer.indices.len() as u32).to_le_bytes());
            blob.extend(answer.indices.iter().flat_map(|index| index.to_le_bytes()));
        }
        frame(&self, &blob)
    }

    /// Reads the reply to a request of `cases` cases. What passes can be judged without further checks.
    pub fn from_frame(frame: &[u8], cases: usize) -> Result<Self> {
        let (mut reply, mut blob): (Self, _) = parse(frame)?;
        let outcomes = match &reply {
            Self::Each(outcomes) => &outcomes[..],
            Self::Whole(Outcome::Answered(_)) => anyhow::bail!("it gives one answer for a whole request"),
            Self::Whole(_) => &[],
        };
        ensure!(matches!(reply, Self::Whole(_)) || outcomes.len() == cases, "it has the wrong number of outcomes");
        ensure!(!outcomes.contains(&Outcome::Answered(vec![])), "it has an empty list of answers");
        for answer in reply.answers() {
            answer.values = take(&mut blob)?.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect();
            answer.indices = take(&mut blob)?.iter().map(|&bytes| i64::from_le_bytes(bytes)).collect();
            let len = convict_core::volume(&answer.shape);
            let positions = answer.positions.as_deref();
            ensure!(positions.unwrap_or(&[]).iter().all(|at| (0..len).contains(at)), "it reads outside its output");
            let count = positions.map_or(len as usize, <[i64]>::len);
            ensure!(answer.values.len() == count, "its values do not fill its shape");
            let indexed = answer.indices_shape.as_ref() == Some(&answer.shape);
            ensure!(!indexed || answer.indices.len() == count, "its indices do not fill their shape");
        }
        Ok(reply)
    }
}

fn take<'a>(blob: &mut &'a [u8]) -> Result<&'a [[u8; 8]]> {
    let (count, rest) = blob.split_first_chunk().context("its blob is too short")?;
    let (items, rest) =
        rest.split_at_checked(u32::from_le_bytes(*count) as usize * 8).context("its blob is too short")?;
    *blob = rest;
    Ok(items.as_chunks().0)
}

//! The value of each tensor of a network on one set of inputs, as the reference computes it.
//!
//! The reference has its optimiser off, so it gives the same values piece by piece as in one run. Where it fails a
//! node, the oracle stands in for it.

use super::cut::{Cut, Purpose};
use super::network::{Network, dimensions, fixed, is_random};
use super::values::{self, header};
use super::{Gap, or_gap, ruling};
use crate::judge::{Subject, Tolerance, Verdict, gist};
use crate::run::Backend;
use anyhow::{Result, bail};
use convict_core::onnx::proto::Tensor;
use convict_core::{Answer, Case, Outcome, abridge, operators, volume};
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// The most nodes that run at once. A window node ends a piece too.
const PIECE: usize = 32;
/// Past so many bytes, large tensors are dropped, and computed again if they are needed.
const KEPT_BYTES: usize = 1 << 30;
const LARGE_BYTES: usize = 1 << 16;
/// What a piece may take besides the usual limit.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_MADE_UP: i64 = 1 << 28;

pub struct Trace<'a> {
    pub network: &'a Network,
    pub reference: &'a Backend,
    pub feeds: Vec<Tensor>,
    /// The nodes whose outputs are random, or were made up. No other run gives the same.
    pub unrepeatable: BTreeSet<usize>,
    /// The nodes that the reference failed, and how.
    pub failures: HashMap<usize, Outcome>,
    /// Each tensor that was ever asked for, without its elements, or why it has no value.
    headers: HashMap<String, Result<Tensor, Gap>>,
    values: HashMap<String, Arc<Tensor>>,
    /// The tensors that may be dropped, the oldest first, with their sizes.
    large: VecDeque<(String, usize)>,
    outlines: HashMap<usize, Result<Case, Gap>>,
}

impl<'a> Trace<'a> {
    pub fn new(network: &'a Network, reference: &'a Backend, feeds: Vec<Tensor>) -> Self {
        let fed = feeds.iter().map(|tensor| (tensor.name.clone(), Arc::new(tensor.clone())));
        let values: HashMap<String, Arc<Tensor>> = network.stored.clone().into_iter().chain(fed).collect();
        let headers = values.iter().map(|(name, tensor)| (name.clone(), Ok(header(tensor)))).collect();
        let (unrepeatable, failures, large, outlines) = Default::default();
        Self { network, reference, feeds, unrepeatable, failures, headers, values, large, outlines }
    }

    /// The type and the shape of the tensor `name`.
    pub fn header(&mut self, name: &str) -> Result<Tensor> {
        if !self.headers.contains_key(name) {
            self.compute(name)?;
        }
        Ok(self.headers[name].clone()?)
    }

    pub fn value(&mut self, name: &str) -> Result<Arc<Tensor>> {
        if !self.is_settled(name) {
            self.compute(name)?;
        }
        self.header(name).map(|_| self.values[name].clone())
    }

    /// Whether it is a sequence, or has elements that cannot be passed from one model to another.
    pub fn is_opaque(&mut self, name: &str) -> Result<bool> {
        Ok(self.header(name)?.layout().is_none() && self.network.writer(name).is_some())
    }

    /// Node `nth` by itself, with its real shapes and made-up data.
    pub fn outline(&mut self, nth: usize) -> Result<Case> {
        if !self.outlines.contains_key(&nth) {
            let outline = or_gap(ruling::outline(self, nth))?;
            self.outlines.insert(nth, outline);
        }
        Ok(self.outlines[&nth].clone()?)
    }

    /// The size of all the tensors that it has met, which says how long a run may take.
    pub fn bytes(&self) -> usize {
        self.headers
            .values()
            .flatten()
            .map(|own| volume(&own.dims) as usize * own.layout().map_or(1, |one| one.bytes()))
            .sum()
    }

    fn is_settled(&self, name: &str) -> bool {
        self.values.contains_key(name) || self.headers.get(name).is_some_and(Result::is_err)
    }

    fn compute(&mut self, name: &str) -> Result<()> {
        let (network, mut open, mut nodes) = (self.network, vec![name], BTreeSet::new());
        while let Some(name) = open.pop() {
            match network.writer(name) {
                _ if self.is_settled(name) => {}
                Some(nth) if nodes.insert(nth) => open.extend(network.members[nth].reads.iter().map(String::as_str)),
                Some(_) => {}
                None => {
                    let why = format!("convict has no value for `{}`", abridge(name, 80));
                    self.headers.insert(name.into(), Err(Gap(why)));
                }
            }
        }
        let nodes = Vec::from_iter(nodes);
        let up_to_a_window = nodes.split_inclusive(|nth| network.windows.binary_search(nth).is_ok());
        for piece in up_to_a_window.flat_map(|part| part.chunks(PIECE)) {
            self.drop_what_is_done(piece[0]);
            self.run(piece)?;
        }
        Ok(())
    }

    /// Keeps what node `next` or a later one reads.
    fn drop_what_is_done(&mut self, next: usize) {
        let (network, mut bytes) = (self.network, self.large.iter().map(|(_, size)| size).sum::<usize>());
        self.large.retain(|(name, size)| {
            let is_awaited = network.writer(name) < Some(next) && network.readers(name).last() >= Some(&next);
            if bytes <= KEPT_BYTES || is_awaited {
                return true;
            }
            bytes -= size;
            self.values.remove(name);
            false
        });
    }

    /// If a `piece` fails, its halves are tried.
    fn run(&mut self, piece: &[usize]) -> Result<()> {
        let failure = match or_gap(Cut::new(self, piece, Purpose::Trace))? {
            Ok(cut) => match self.reference.run_model(&cut.model(self.network), Some(&cut.inputs), PATIENCE)? {
                Ok(outputs) => return self.keep_run(piece, cut.named(outputs)),
                Err(outcome) => Ok(outcome),
            },
            Err(gap) => Err(gap),
        };
        let &[nth] = piece else { return piece.chunks(piece.len().div_ceil(2)).try_for_each(|half| self.run(half)) };
        match failure {
            Ok(outcome) => self.stand_in(nth, outcome),
            Err(gap) => {
                self.lose(nth, &gap);
                Ok(())
            }
        }
    }

    fn keep_run(&mut self, piece: &[usize], outputs: Vec<Tensor>) -> Result<()> {
        self.unrepeatable.extend(piece.iter().filter(|&&nth| is_random(self.network.node(nth))));
        outputs.into_iter().for_each(|tensor| self.keep(tensor));
        match piece.last() {
            Some(&last) if self.has_a_wrong_shape(last)? => {
                self.stand_in(last, Outcome::Refused("a wrong shape".into()))
            }
            _ => Ok(()),
        }
    }

    /// A random tensor keeps its first value.
    fn keep(&mut self, tensor: Tensor) {
        let (name, size) = (tensor.name.clone(), tensor.raw_data.as_ref().map_or(0, Vec::len));
        if self.values.contains_key(&name) {
            return;
        }
        if size > LARGE_BYTES && self.network.writer(&name).is_some_and(|nth| !self.unrepeatable.contains(&nth)) {
            self.large.push_back((name.clone(), size));
        }
        self.headers.insert(name.clone(), Ok(header(&tensor)));
        self.values.insert(name, tensor.into());
    }

    fn lose(&mut self, nth: usize, gap: &Gap) {
        self.headers.extend(self.network.members[nth].writes().map(|name| (name.clone(), Err(gap.clone()))));
    }

    fn has_a_wrong_shape(&mut self, nth: usize) -> Result<bool> {
        let name = self.network.members[nth].writes().next().filter(|_| self.network.windows.contains(&nth));
        let Some(name) = name else { return Ok(false) };
        let (shape, Ok(outline)) = (self.header(name)?.dims, or_gap(self.outline(nth))?) else { return Ok(false) };
        let is_other = outline.network.as_ref().is_some_and(|own| own.outputs[0].1 != shape) && outline.plan().is_ok();
        let answer = Outcome::Answered(vec![Answer { shape, positions: Some(vec![]), ..Answer::default() }]);
        Ok(is_other && Subject::probed(outline).judge(&answer, Tolerance::PLAIN).verdict == Verdict::Wrong)
    }

    fn stand_in(&mut self, nth: usize, failure: Outcome) -> Result<()> {
        let member = &self.network.members[nth];
        member.writes().for_each(|name| _ = self.values.remove(name));
        match or_gap(self.outputs_of(nth))? {
            Ok(outputs) => outputs.into_iter().for_each(|tensor| self.keep(tensor)),
            Err(_) => self.lose(nth, &Gap(format!("the reference fails at {}: {}", member.title(), words(&failure)))),
        }
        self.failures.insert(nth, failure);
        Ok(())
    }

    /// The oracle's, or else made up in the shapes that the oracle gives, or that the model declares for a custom node.
    fn outputs_of(&mut self, nth: usize) -> Result<Vec<Tensor>> {
        let (network, node) = (self.network, self.network.node(nth));
        let headers: Option<Vec<Tensor>> = if operators::of(node).is_some() {
            let outline = ruling::valid(self.outline(nth)?)?;
            if let Some(outputs) = ruling::expected(&Cut::new(self, &[nth], Purpose::Trace)?, network) {
                return Ok(outputs);
            }
            let header = |(name, (dtype, shape)): (&String, &(convict_core::DType, Vec<i64>))| Tensor {
                name: name.clone(),
                data_type: dtype.onnx(),
                dims: shape.clone(),
                ..Tensor::default()
            };
            outline.network.map(|own| network.members[nth].writes().zip(&own.outputs).map(header).collect())
        } else {
            network.members[nth].writes().map(|name| self.declared(name).filter(|_| !node.is_standard())).collect()
        };
        let made_up = |like: &Tensor| values::noise(Some(like).filter(|_| volume(&like.dims) <= MOST_MADE_UP)?, 1.0);
        let outputs = headers.and_then(|all| all.iter().map(made_up).collect());
        let Some(outputs) = outputs else { bail!(Gap("the shape of its output is not known".into())) };
        self.unrepeatable.insert(nth);
        Ok(outputs)
    }

    /// Each input's declared extents, beside those that it has here.
    fn input_axes(&self) -> impl Iterator<Item = (&convict_core::onnx::proto::Dimension, i64)> {
        self.network.inputs.iter().flat_map(|input| {
            let fed = self.feeds.iter().find(|tensor| tensor.name == input.name);
            dimensions(input).unwrap_or(&[]).iter().zip(fed.into_iter().flat_map(|own| own.dims.iter().copied()))
        })
    }

    /// Whether `--shape` contradicts the model.
    pub fn is_resized(&self) -> bool {
        self.input_axes().any(|(own, extent)| fixed(own).is_some_and(|own| own != extent))
    }

    fn declared(&self, name: &str) -> Option<Tensor> {
        let info = self.network.declared.get(name).filter(|_| !self.is_resized())?;
        let bound = |symbol: &String| self.input_axes().find(|(own, _)| own.dim_param.as_ref() == Some(symbol));
        let dims = dimensions(info)?.iter().map(|one| fixed(one).or_else(|| Some(bound(one.dim_param.as_ref()?)?.1)));
        let (data_type, dims) = (info.tensor_type()?.elem_type, dims.collect::<Option<_>>()?);
        Some(Tensor { name: name.into(), data_type, dims, ..Tensor::default() })
    }
}

/// How a run failed.
pub fn words(failure: &Outcome) -> String {
    match failure {
        Outcome::Refused(text) | Outcome::Unsupported(text) | Outcome::Unchecked(text) => {
            gist(text).trim_end_matches('.').into()
        }
        Outcome::Crashed { how, .. } => how.clone(),
        Outcome::Hung { seconds } => format!("no answer in {seconds} s"),
        Outcome::Answered(_) => String::new(),
    }
}

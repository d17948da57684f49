//! Runs a model and its cuts on one backend at one size.

use super::cut::{Cut, OpenAxes, Purpose, farthest};
use super::neighbourhood::neighbourhoods;
use super::network::{Network, is_quantiser};
use super::ruling::{Ruling, SOUND};
use super::trace::{Trace, words};
use super::{Gap, Subject, bare, or_gap};
use crate::judge::Verdict;
use crate::run::Backend;
use anyhow::{Result, bail, ensure};
use convict_backends::{Origin, Ran};
use convict_core::onnx::proto::{Node, Tensor};
use convict_core::operators::MICROSOFT;
use convict_core::{DType, Outcome};
use std::sync::Arc;
use std::time::Duration;

/// A float model that is closer than this to the reference is not looked into. It is the relative tolerance of ONNX's
/// backend tests.
const CLOSE: f64 = 1e-3;
/// What a run may take besides the usual limit, for each byte of its model and its tensors.
const TIME_PER_BYTE: Duration = Duration::from_nanos(100);

pub struct Checker<'a, 'b> {
    pub subject: &'a Subject<'a>,
    pub trace: &'b mut Trace<'a>,
    pub axes: &'b OpenAxes,
    pub backend: &'b Backend,
}

/// A run of the model, or of a cut.
pub struct Run {
    pub ran: Ran,
    /// From the reference. `None` if it failed, or if no run can be compared with another.
    pub distance: Option<f64>,
}

/// A window node's verdict, and the nodes that it was run with.
pub struct Checked {
    pub ruling: Ruling,
    /// Empty if it ran as a bare node.
    pub nodes: Vec<usize>,
    /// How what ran differs from the model.
    pub note: Option<&'static str>,
}

/// Whether no stock runtime has its operator.
pub fn is_custom(node: &Node) -> bool {
    !node.is_standard() && ![MICROSOFT, "ai.onnx.ml"].contains(&&*node.domain)
}

/// The distance below which two runs of `network` count as the same.
pub fn floor(network: &Network) -> f64 {
    let is_coarse = |node: &Node| {
        let is_half = node.int("to").and_then(|to| DType::from_onnx(to as i32)).is_some_and(DType::is_half);
        is_quantiser(node) || is_half || ["QLinear", "Quantize", "Integer"].iter().any(|one| node.op_type.contains(one))
    };
    let is_half = |tensor: &Arc<Tensor>| tensor.layout().is_some_and(DType::is_half);
    let has_halves = network.stored.values().any(is_half);
    if has_halves || network.members.iter().any(|member| is_coarse(&member.node)) { SOUND } else { CLOSE }
}

impl Run {
    /// Whether the backend crashed, hung or refused.
    pub fn has_failed(&self) -> bool {
        matches!(self.ran, Err(Outcome::Crashed { .. } | Outcome::Hung { .. } | Outcome::Refused(_)))
    }

    pub fn is_off(&self, floor: f64) -> bool {
        self.has_failed() || self.distance.is_some_and(|distance| distance > floor)
    }
}

impl Checker<'_, '_> {
    fn run_model(&self, model: &[u8], inputs: &[Tensor], reference: Option<&[Arc<Tensor>]>) -> Result<Run> {
        let more = TIME_PER_BYTE.saturating_mul((model.len() + self.trace.bytes()).try_into().unwrap_or(u32::MAX));
        let ran = self.backend.run_model(model, Some(inputs), more)?;
        let compared = reference.zip(ran.as_ref().ok());
        Ok(Run { distance: compared.map(|(right, own)| farthest(self.subject.network, right, own)), ran })
    }

    pub fn cut(&mut self, nodes: &[usize]) -> Result<Cut> {
        let cut = Cut::new(self.trace, nodes, Purpose::Check(self.axes))?;
        ensure!(!cut.reference.is_empty(), Gap("it has no output that convict can read".into()));
        Ok(cut)
    }

    pub fn run(&self, cut: &Cut) -> Result<Run> {
        self.run_model(&cut.model(self.subject.network), &cut.inputs, Some(&cut.reference))
    }

    pub fn rule(&self, cut: &Cut, ran: &Ran) -> Result<Ruling> {
        Ruling::on(cut, ran, self.subject.network, &self.backend.target)
    }

    /// Runs the model as its own bytes, if it can take these inputs so. It is a [`Gap`] if it is not run.
    pub fn whole(&mut self) -> Result<Run> {
        let network = self.subject.network;
        ensure!(self.backend.target.spec.runtime.loads_onnx, Gap("it loads no ONNX model".into()));
        let reference = network.outputs.iter().map(|name| self.trace.value(name)).collect::<Result<Vec<_>>>()?;
        let nodes = network.main_nodes();
        if let Some(custom) =
            nodes.iter().find(|&&nth| is_custom(network.node(nth)) && self.trace.failures.contains_key(&nth))
        {
            bail!(Gap(format!("it has the custom node {}", network.members[*custom].title())));
        }
        let mut run = if network.has_plain_names && !network.has_made_up_weights && !self.trace.is_resized() {
            self.run_model(&self.subject.file.self_contained(), &self.trace.feeds, Some(&reference))?
        } else {
            let cut = self.cut(&nodes)?;
            self.run(&cut)?
        };
        if let Err(failure @ (Outcome::Unsupported(_) | Outcome::Unchecked(_))) = &run.ran {
            bail!(Gap(words(failure)));
        }
        run.distance.take_if(|_| nodes.iter().any(|nth| self.trace.unrepeatable.contains(nth)));
        Ok(run)
    }

    /// Judges window node `nth` in the widest neighbourhood that can be judged.
    ///
    /// If the whole model `has_run`, a cut that is refused or crashes says nothing about the model.
    pub fn window(&mut self, nth: usize, has_run: bool) -> Result<Checked> {
        let (network, bare) = (self.subject.network, bare::bare(self.trace, nth, self.axes)?);
        ensure!(self.backend.target.origin != Origin::Convict, Gap("convict's own kernels check no model".into()));
        if !self.backend.target.spec.runtime.loads_onnx {
            let note = Some("as a float node by itself, on small integers");
            return Ok(Checked { ruling: bare::judge(&bare, self.backend)?, nodes: vec![], note });
        }
        let is_declined = bare.dtype == DType::F64 && self.backend.executor().takes(&[&bare])? == [false];
        ensure!(!is_declined, Gap("it does not compute in float64".into()));
        let mut why = Gap(String::new());
        for (tried, nodes) in neighbourhoods(network, nth).into_iter().enumerate() {
            match or_gap(self.neighbourhood(&nodes, has_run && network.members[nth].body == 0))? {
                Ok(ruling) => {
                    return Ok(Checked { ruling, nodes, note: (tried > 0).then_some("with fewer neighbours") });
                }
                Err(gap) => why = gap,
            }
        }
        bail!(why)
    }

    fn neighbourhood(&mut self, nodes: &[usize], must_run: bool) -> Result<Ruling> {
        let cut = self.cut(nodes)?;
        let run = self.run(&cut)?;
        if let Some(failure) = run.ran.as_ref().err().filter(|_| must_run && run.has_failed()) {
            bail!(Gap(format!("the model runs, but this part of it does not: {}", words(failure))));
        }
        if let Err(failure @ Outcome::Unsupported(_)) = &run.ran {
            bail!(Gap(words(failure)));
        }
        let ruling = self.rule(&cut, &run.ran)?;
        ensure!(ruling.verdict().is_judged(), Gap(ruling.observed.judgement.message));
        Ok(ruling)
    }

    /// Whether each of `windows` agrees. With `may_lack`, it is enough that none fails.
    pub fn passes(&mut self, windows: &[usize], may_lack: bool) -> Result<bool> {
        for &nth in windows {
            let is_right = |own: Checked| match own.ruling.verdict() {
                Verdict::Unsupported => may_lack,
                verdict => verdict == Verdict::Agrees || own.ruling.is_slight,
            };
            if !or_gap(self.window(nth, false))?.map_or(may_lack, is_right) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

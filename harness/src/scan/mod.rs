//! Runs a user's model beside a reference, cuts each difference down, and finds ways around it (docs/scan.md).

mod bare;
mod cause;
mod chain;
mod check;
mod cut;
mod difference;
mod edit;
mod findings;
mod fix;
mod inline;
mod inputs;
mod neighbourhood;
mod network;
pub mod npz;
mod reduce;
mod reproducer;
mod rewrite;
mod ruling;
mod sizes;
mod survey;
mod trace;
mod values;
mod workaround;

pub use bare::overflows;
pub use cause::{Cause, Finding};
pub use findings::{Cell, Findings, Whole};
pub use inputs::matched;
pub use network::Network;
pub use sizes::{Given, Size, Sizes};
pub use survey::choose;

use crate::model_file::ModelFile;
use crate::run::Backend;
use crate::store::Known;
use anyhow::Result;
use check::Checker;
use convict_core::Case;
use convict_core::onnx::proto::Tensor;
use cut::OpenAxes;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use trace::Trace;

/// Why something was not checked. As an error, it ends only that check.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap(pub String);

impl std::fmt::Display for Gap {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Gap {}

/// Sets a [`Gap`] apart from the errors that end the scan.
fn or_gap<T>(result: Result<T>) -> Result<Result<T, Gap>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(error) => error.downcast().map(Err),
    }
}

/// The model that is scanned, and what every check of it needs.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub path: &'a Path,
    pub file: &'a ModelFile,
    pub network: &'a Network,
    /// The user's own inputs.
    pub samples: &'a [Tensor],
    pub reference: &'a Backend,
    pub keeps_reproducers: bool,
    pub progress: &'a dyn Fn(&str),
}

impl<'a> Subject<'a> {
    fn trace(&self, size: &Size) -> Result<Trace<'a>> {
        Ok(Trace::new(self.network, self.reference, inputs::feeds(self.network, &size.shapes, self.samples)?))
    }

    /// The reference's outputs, if it has them and they are not random.
    fn outputs(&self, trace: &mut Trace) -> Result<Option<Vec<Arc<Tensor>>>> {
        let outputs = or_gap(self.network.outputs.iter().map(|name| trace.value(name)).collect())?;
        Ok(outputs.ok().filter(|_| trace.unrepeatable.is_empty()))
    }
}

pub struct Scan<'a> {
    pub subject: &'a Subject<'a>,
    pub backends: &'a [Backend],
    pub sizes: &'a [Size],
    /// Of each backend.
    pub findings: Vec<Findings>,
    /// For each window node and size, the node by itself.
    pub bare: BTreeMap<usize, Vec<Option<Case>>>,
}

impl<'a> Scan<'a> {
    pub fn run(subject: &'a Subject<'a>, backends: &'a [Backend], sizes: &'a [Size], known: &Known) -> Result<Self> {
        let findings = backends.iter().map(|backend| Findings::new(known.entries_for(&backend.target))).collect();
        let (mut scan, mut axes) = (Self { subject, backends, sizes, findings, bare: BTreeMap::new() }, None);
        for size in sizes {
            let mut trace = subject.trace(size)?;
            (subject.progress)(&format!("running the reference {}", size.label));
            subject.outputs(&mut trace)?;
            let axes = match &mut axes {
                Some(axes) => axes,
                None => axes.insert(OpenAxes::new(&mut trace)?),
            };
            scan.at(&mut trace, axes, &size.label)?;
        }
        Ok(scan)
    }

    /// Each backend has its turn at a node before the next node, so that the trace only moves forwards.
    fn at(&mut self, trace: &mut Trace<'a>, axes: &OpenAxes, size: &str) -> Result<()> {
        let (subject, windows, mut wholes) = (self.subject, &self.subject.network.windows, Vec::new());
        for (backend, findings) in self.backends.iter().zip(&mut self.findings) {
            (subject.progress)(&format!("{}: running the model {size}", backend.target.label()));
            let whole = or_gap(Checker { subject, trace, axes, backend }.whole())?;
            findings.wholes.push(whole.as_ref().map(Whole::of).map_err(Gap::clone));
            wholes.push(whole.ok());
        }
        for (done, &nth) in windows.iter().enumerate() {
            (subject.progress)(&format!("node {} of {} {size}", done + 1, windows.len()));
            self.bare.entry(nth).or_default().push(or_gap(bare::bare(trace, nth, axes))?.ok());
            for (backend, findings) in self.backends.iter().zip(&mut self.findings) {
                findings.check_window(&mut Checker { subject, trace, axes, backend }, nth)?;
            }
        }
        for ((backend, findings), whole) in self.backends.iter().zip(&mut self.findings).zip(wholes) {
            if backend.target.spec.runtime.loads_onnx {
                difference::explain(findings, &mut Checker { subject, trace, axes, backend }, whole.as_ref())?;
            }
        }
        Ok(())
    }

    pub fn causes(&self) -> impl Iterator<Item = (&Backend, &Cause)> {
        let each = self.backends.iter().zip(&self.findings);
        each.flat_map(|(backend, findings)| findings.causes.iter().map(move |cause| (backend, cause)))
    }

    pub fn is_affected(&self) -> bool {
        self.causes().any(|(_, cause)| cause.finding.is_affected())
    }
}

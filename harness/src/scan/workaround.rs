//! Searches for a form of the model, or a setting, with which a cause is gone. Each is run before it is named.

use super::cause::Cause;
use super::check::{Checker, floor};
use super::cut::OpenAxes;
use super::edit::{Cures, halving, rewritten, with_seven_bits};
use super::network::Network;
use super::rewrite::Rewrite;
use super::{Scan, Subject, or_gap};
use crate::explain::SATURATED;
use crate::judge::Kind;
use crate::model_file::ModelFile;
use crate::run::Backend;
use anyhow::Result;
use convict_backends::{Release, Spec};
use std::collections::BTreeSet;

/// Ways out are sought for so many causes on each backend, and tried at so many of the sizes at which one shows.
const SEARCHED: usize = 8;
const SIZES: usize = 3;
const SEVEN_BITS: &str = "weights of 7 bits, as ONNX Runtime's quantiser writes them with reduce_range=True";

/// What is changed to get rid of a cause.
#[derive(Clone, Copy)]
pub(super) enum Way<'a> {
    Rewrite(Rewrite),
    SevenBits,
    Other(&'a Backend),
}

impl Scan<'_> {
    /// `None` unless `rewrite` fits each of `windows` at this size.
    pub(super) fn cures(&self, rewrite: Rewrite, windows: &BTreeSet<usize>, size: usize) -> Option<Cures> {
        let one = |&nth: &usize| {
            let member = &self.subject.network.members[nth];
            let is_own = member.place.is_some() && member.node.op().is_some_and(|op| !op.schema().integer);
            let bare = self.bare[&nth][size].as_ref().filter(|_| is_own || rewrite.change.is_none())?;
            Some((nth, (rewrite, rewrite.of(bare)?)))
        };
        windows.iter().map(one).collect::<Option<Cures>>().filter(|cures| !cures.is_empty())
    }

    /// Calls `test` with a checker for the model of these `bytes`, and the places that `windows` have in that one.
    pub(super) fn in_model<T>(
        &self,
        bytes: Vec<u8>,
        size: usize,
        (backend, windows): (&Backend, &BTreeSet<usize>),
        test: impl FnOnce(&mut Checker, &[usize]) -> Result<T>,
    ) -> Result<T> {
        let file = &ModelFile::parse(bytes, self.subject.path)?;
        let network = &Network::new(&file.model)?;
        let subject = &Subject { file, network, ..*self.subject };
        let trace = &mut subject.trace(&self.sizes[size])?;
        let (axes, both) = (&OpenAxes::new(trace)?, self.subject.network.windows.iter().zip(&network.windows));
        let windows = Vec::from_iter(both.filter(|(old, _)| windows.contains(old)).map(|(_, &new)| new));
        test(&mut Checker { subject, trace, axes, backend }, &windows)
    }

    /// The model with `way` taken for `windows`, and with `cures` for other nodes.
    fn taking(&self, way: Way, windows: &BTreeSet<usize>, size: usize, mut cures: Cures) -> Result<Option<Vec<u8>>> {
        let Subject { network, file, .. } = self.subject;
        if let Way::Rewrite(rewrite) = way {
            let Some(own) = self.cures(rewrite, windows, size) else { return Ok(None) };
            cures.extend(own);
        }
        let other = matches!(way, Way::SevenBits).then(|| with_seven_bits(network, &file.model));
        rewritten(network, other.as_ref().unwrap_or(&file.bytes), &cures, &self.sizes[size]).map(Some)
    }

    /// Whether the nodes of `cause` are right with `way`. Where it takes more of the model to show, that must be right.
    fn mends(&self, way: Way, cause: &Cause, backend: &Backend) -> Result<bool> {
        let (windows, backend) = (cause.all_windows(), if let Way::Other(other) = way { other } else { backend });
        for (&size, failing) in cause.windows.iter().take(SIZES) {
            let Some(bytes) = self.taking(way, &windows, size, Cures::new())? else { return Ok(false) };
            let test = |checker: &mut Checker, windows: &[usize]| {
                Ok(checker.passes(windows, false)? && (cause.is_local || is_whole_right(checker)? == Some(true)))
            };
            if !self.in_model(bytes, size, (backend, failing), test)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What the whole model does with `way`, and with the rewrites for the other `causes`.
    fn on_the_whole(&self, way: Way, cause: &Cause, causes: &[Cause], backend: &Backend) -> Result<&'static str> {
        let (size, windows) = (cause.windows.keys().next().copied().unwrap_or(0), cause.all_windows());
        let others = causes.iter().filter(|other| !std::ptr::eq(*other, cause));
        let cures = others.filter_map(|other| self.cures(other.rewrite?, &other.all_windows(), size)).flatten();
        let backend = if let Way::Other(other) = way { other } else { backend };
        let test = |bytes| self.in_model(bytes, size, (backend, &windows), |checker, _| is_whole_right(checker));
        Ok(match self.taking(way, &windows, size, cures.collect())?.map(test).transpose()?.flatten() {
            Some(true) => "",
            Some(false) => " (for these nodes: the whole model still differs)",
            None => " (for these nodes: the whole model was not compared)",
        })
    }

    fn describe(&self, way: Way, cause: &Cause, backend: &Backend) -> String {
        let Way::Rewrite(rewrite) = way else {
            return match way {
                Way::Other(other) if other.target.version() != backend.target.version() => {
                    format!("release {}", other.target.version())
                }
                Way::Other(other) => format!("the setting {}", other.target.spec.label()),
                _ => SEVEN_BITS.into(),
            };
        };
        let cures =
            cause.windows.keys().take(SIZES).filter_map(|&size| self.cures(rewrite, &cause.all_windows(), size));
        let words = Vec::from_iter(cures.flatten().map(|(_, (_, new))| rewrite.describe(&new)));
        let first = words.first().cloned().unwrap_or_default();
        if words.iter().all(|own| *own == first) { first } else { first + ", at the first node and size" }
    }

    fn first_that_mends<'w>(
        &self,
        ways: impl IntoIterator<Item = Way<'w>>,
        cause: &Cause,
        backend: &Backend,
    ) -> Result<Option<Way<'w>>> {
        (self.subject.progress)(&format!("{}: looking for ways out", backend.target.label()));
        let mending = |way: Way<'w>| self.mends(way, cause, backend).map(|mends| mends.then_some(way)).transpose();
        ways.into_iter().find_map(mending).transpose()
    }

    /// In words, beginning with its rewrite.
    fn ways_out(&self, cause: &Cause, causes: &[Cause], backend: &Backend) -> Result<Vec<String>> {
        let (spec, mut found) = (&backend.target.spec, Vec::new());
        let mut keep = |way: Way| {
            found.push(self.describe(way, cause, backend) + self.on_the_whole(way, cause, causes, backend)?);
            anyhow::Ok(())
        };
        let has_int8 = cause.all_windows().into_iter().all(|nth| !halving(self.subject.network, nth).is_empty());
        let seven_bits = (cause.finding.kind == Some(Kind::Value) && has_int8).then_some(Way::SevenBits);
        let own = cause.rewrite.map(Way::Rewrite).into_iter().chain(self.first_that_mends(seven_bits, cause, backend)?);
        own.into_iter().try_for_each(&mut keep)?;
        for specs in
            [spec.with_less_optimisation(), other_releases(spec)].iter().filter(|_| cause.finding.is_affected())
        {
            for other in specs.iter().filter_map(|spec| backend.start_other(spec)) {
                if let Some(way) = self.first_that_mends([Way::Other(&other)], cause, backend)? {
                    keep(way)?;
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Finds each cause's rewrite first, since the whole model is right only once all of them are mended.
    pub fn find_ways_out(&mut self) -> Result<()> {
        for (which, backend) in self.backends.iter().enumerate() {
            let causes = &self.findings[which].causes;
            let mut wanted = Vec::from_iter((0..causes.len()).filter(|&nth| !causes[nth].is_slight));
            wanted.sort_by_key(|&nth| causes[nth].finding.verdict);
            wanted.truncate(SEARCHED);
            for &nth in &wanted {
                let cause = &self.findings[which].causes[nth];
                // Stopping the fusion would only turn a quantised model into a float one.
                let rewrites = Rewrite::all().filter(|_| !saturates(cause)).map(Way::Rewrite);
                if let Some(Way::Rewrite(rewrite)) = self.first_that_mends(rewrites, cause, backend)? {
                    self.findings[which].causes[nth].rewrite = Some(rewrite);
                }
            }
            for nth in wanted {
                let causes = &self.findings[which].causes;
                self.findings[which].causes[nth].ways_out = Some(self.ways_out(&causes[nth], causes, backend)?);
            }
        }
        Ok(())
    }
}

fn saturates(cause: &Cause) -> bool {
    cause.symptom.as_ref().is_some_and(|symptom| symptom.has_misreading(SATURATED))
}

/// `None` if it was not run, or cannot be compared.
fn is_whole_right(checker: &mut Checker) -> Result<Option<bool>> {
    let whole = or_gap(checker.whole())?.ok().filter(|run| run.has_failed() || run.distance.is_some());
    Ok(whole.map(|run| !run.is_off(floor(checker.subject.network))))
}

/// The releases of the same runtime that are installed: the pinned one, and then the others from the newest.
fn other_releases(spec: &Spec) -> Vec<Spec> {
    let installed =
        convict_backends::other_releases().into_iter().rev().filter(|other| other.runtime.name == spec.runtime.name);
    let releases = [Release::Pinned].into_iter().chain(installed.map(|other| other.release));
    releases
        .filter(|release| *release != spec.release && spec.runtime.package.is_some())
        .map(|release| spec.with_release(release))
        .collect()
}

//! Chooses the rewrites for `--fix`, and holds the result against the original.

use super::check::floor;
use super::cut::farthest;
use super::edit::{Cures, rewritten};
use super::rewrite::Rewrite;
use super::values::percent;
use super::{Scan, Subject};
use anyhow::{Result, ensure};
use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Fix {
    pub bytes: Vec<u8>,
    /// How many nodes were rewritten.
    pub count: usize,
    pub is_static: bool,
    /// A rewrite was left out because it needs a static shape.
    pub wants_a_shape: bool,
}

impl Scan<'_> {
    /// The model with each rewrite that mends a cause and harms no backend. One that `may_be_static` has one size.
    pub fn fix(&self, may_be_static: bool) -> Result<Fix> {
        let (Subject { network, file, .. }, mut cures, mut wants_a_shape) = (self.subject, Cures::new(), false);
        for (_, cause) in self.causes() {
            let open = BTreeSet::from_iter(cause.all_windows().into_iter().filter(|nth| !cures.contains_key(nth)));
            let size = cause.windows.keys().next().copied().unwrap_or(0);
            for rewrite in Rewrite::all().skip_while(|&rewrite| Some(rewrite) != cause.rewrite) {
                let Some(own) = self.cures(rewrite, &open, size) else { continue };
                wants_a_shape |= rewrite.is_static && !may_be_static;
                if (may_be_static || !rewrite.is_static) && self.suits_every_backend(&own, size)? {
                    cures.extend(own);
                    break;
                }
            }
        }
        let (bytes, count) = (rewritten(network, &file.bytes, &cures, &self.sizes[0])?, cures.len());
        Ok(Fix { bytes, count, is_static: cures.values().any(|(rewrite, _)| rewrite.is_static), wants_a_shape })
    }

    fn suits_every_backend(&self, cures: &Cures, size: usize) -> Result<bool> {
        let bytes = rewritten(self.subject.network, &self.subject.file.bytes, cures, &self.sizes[size])?;
        let windows = cures.keys().copied().collect();
        for backend in self.backends {
            if !self.in_model(bytes.clone(), size, (backend, &windows), |own, windows| own.passes(windows, true))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Says how the reference's outputs for the `fixed` model compare with those for the original.
    ///
    /// A difference is an error, unless the reference itself gets a rewritten node of the original wrong.
    pub fn compare(&self, fixed: &Subject) -> Result<String> {
        let (old, size) = (self.subject, &self.sizes[0]);
        let (Some(before), Some(after)) =
            (old.outputs(&mut old.trace(size)?)?, fixed.outputs(&mut fixed.trace(size)?)?)
        else {
            return Ok("The whole model was not compared with the original: its outputs are random or unknown.".into());
        };
        let distance = farthest(old.network, &before, &Vec::from_iter(after.into_iter().map(Arc::unwrap_or_clone)));
        if distance <= floor(old.network) {
            return Ok(format!("On the reference, its outputs differ from the original's by {}.", percent(distance)));
        }
        let windows = self.causes().filter(|(_, own)| own.rewrite.is_some()).flat_map(|(_, own)| own.all_windows());
        let on = (old.reference, &windows.collect());
        let is_right = self.in_model(old.file.bytes.clone(), 0, on, |own, windows| own.passes(windows, false))?;
        ensure!(!is_right, "the rewrites change the outputs by {}", percent(distance));
        Ok("The rewrites were checked on their own nodes only: the reference gets the original wrong.".into())
    }
}

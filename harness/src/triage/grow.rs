//! Looks for the most ordinary case that still fails.

use super::trial;
use crate::finding::RealCase;
use crate::run::Executor;
use crate::shrink::grown;
use crate::signature::{Failure, Trigger};
use anyhow::Result;
use std::sync::Arc;

/// The first real layer with this `trigger` that fails like `minimal`, and `is_its_own`.
pub fn grow(
    executor: &mut Executor,
    minimal: &Failure,
    trigger: &Trigger,
    is_its_own: &dyn Fn(&Failure) -> bool,
) -> Result<Option<RealCase>> {
    let (repro, verdict) = (minimal.repro(), minimal.symptom.verdict);
    let is_steady = repro.company.is_empty() && repro.then.is_none() && !minimal.flaky && !minimal.symptom.unrepeatable;
    // An emulator takes seconds for a layer.
    let is_quick = executor.target().description.slowness.is_none();
    if !(is_steady && is_quick && RealCase::VERDICTS.contains(&verdict) && trigger.features.essential().is_ordinary()) {
        return Ok(None);
    }
    for subject in grown(&repro.subject, trigger) {
        let found = trial(executor, &Arc::new(subject).into(), verdict)?.1;
        if let Some(found) = found.filter(|found| minimal.is_like(found) && is_its_own(found)) {
            return Ok(Some(RealCase::of(&found.observed)));
        }
    }
    Ok(None)
}

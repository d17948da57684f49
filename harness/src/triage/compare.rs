//! Holds one build to another (`--baseline`): a failure counts only where the other build does not have it.

use crate::judge::{Class, Judgement, KEPT_POSITIONS, Kind, Verdict};
use crate::run::{Executor, Observed, Repro, RunSettings, Target, Worker};
use crate::signature::Symptom;
use anyhow::Result;
use convict_core::Outcome;

/// A difference that could be chance is tried in this many fresh workers of each build, and may fail to show in
/// [`MISSES`] of them. A failure that both builds have half the time passes that once in 2,000.
const ROUNDS: usize = 8;
const MISSES: usize = 2;

/// As [`Executor::run`]. Where the executor has a counterpart, a failure that both have keeps its verdict and loses its
/// class, so that triage passes over it. A valid case that only the counterpart runs becomes a failure.
pub fn run(executor: &mut Executor, repros: &[Repro], settings: RunSettings) -> Result<Vec<Observed>> {
    let mut results = executor.run(repros, settings)?;
    let Some(other) = executor.counterpart() else { return Ok(results) };
    let mut doubtful: Vec<&mut Observed> = results.iter_mut().filter(|own| !passes(own)).collect();
    let repros: Vec<Repro> = doubtful.iter().map(|own| own.repro.clone()).collect();
    let theirs = other.run(&repros, RunSettings { recheck: false, ..settings })?;
    for (own, theirs) in doubtful.iter_mut().zip(theirs) {
        if let Outcome::Unsupported(_) = own.outcome {
            let message = format!("is not run: {}", own.judgement.message);
            own.judgement = Judgement::failed(Class::NotRun, Some(Kind::Validation), message);
        }
        if !differs(executor, own, &theirs, settings)? {
            own.judgement.class = None;
        }
    }
    Ok(results)
}

/// Declining an invalid node is as good as refusing it.
fn passes(own: &Observed) -> bool {
    let not_run = matches!(own.outcome, Outcome::Unsupported(_)) && own.repro.subject.oracle.is_ok();
    own.judgement.class.is_none() && !not_run
}

fn differs(executor: &mut Executor, own: &Observed, theirs: &Observed, settings: RunSettings) -> Result<bool> {
    let target = executor.target();
    if shows(theirs, own, target) {
        return Ok(false);
    }
    // A shared model can hide a failure, so the other build gets a model of its own too.
    if let Some(other) = executor.counterpart().filter(|_| settings.packed)
        && shows(&other.run_one(&own.repro, RunSettings { packed: false, ..settings })?, own, target)
    {
        return Ok(false);
    }
    let by_chance = matches!(own.outcome, Outcome::Answered(_) | Outcome::Crashed { .. });
    if settings.worker == Worker::Fresh && by_chance { differs_reliably(executor, own, theirs) } else { Ok(true) }
}

/// Stray memory and a damaged heap give another result each time, in both builds.
fn differs_reliably(executor: &mut Executor, own: &Observed, theirs: &Observed) -> Result<bool> {
    let (target, verdict, mut misses) = (executor.target(), own.judgement.verdict, 0);
    for _ in 0..ROUNDS {
        let Some(other) = executor.counterpart() else { break };
        let again = other.run_one(&own.repro, RunSettings::FRESH)?;
        let varies = !(shows(&again, theirs, target) && shows(theirs, &again, target));
        if varies && [&again, theirs].iter().any(|one| one.judgement.verdict == verdict) {
            return Ok(false);
        }
        let own_again = executor.run_one(&own.repro, RunSettings::FRESH)?;
        misses += usize::from(own_again.judgement.verdict != verdict || shows(&again, &own_again, target));
        if misses > MISSES {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether `theirs` has all that is wrong with `own`.
fn shows(theirs: &Observed, own: &Observed, target: &Target) -> bool {
    if let Outcome::Unsupported(_) = own.outcome {
        return matches!(theirs.outcome, Outcome::Unsupported(_));
    }
    // One of a reading's alternatives is no worse than a wrong answer.
    if (own.judgement.verdict, theirs.judgement.verdict) == (Verdict::Ambiguous, Verdict::Wrong)
        && own.answer().is_some()
    {
        return true;
    }
    // A site is an offset, which moves with every build.
    let symptom = |one| Symptom::of(one, target).map(|symptom| Symptom { site: None, kernel: None, ..symptom });
    let shape = |one: &Observed| one.answer().map(|answer| answer.shape.clone());
    let same_shape = own.judgement.verdict == Verdict::AcceptsInvalid || shape(own) == shape(theirs);
    let (own_places, their_places) = (&own.judgement.positions, &theirs.judgement.positions);
    let unlisted = |at: &i64| their_places.len() == KEPT_POSITIONS && their_places.last() < Some(at);
    let no_more_outputs = own_places.iter().all(|at| their_places.contains(at) || unlisted(at));
    symptom(own) == symptom(theirs) && same_shape && no_more_outputs
}

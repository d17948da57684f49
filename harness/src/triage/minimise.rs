//! Shrinks a failure without changing its symptom.

use super::Cache;
use super::trials::{Failure, Trial, Trials};
use crate::edit::Edit;
use crate::judge::Judgement;
use crate::judge::{Kind, Verdict};
use crate::run::Worker;
use crate::run::{Executor, Observed, Repro, RunSettings};
use crate::shrink::{Freedom, Shrinker, Step};
use crate::signature::Symptom;
use anyhow::Result;
use convict_core::Case;

pub struct Minimal {
    pub failure: Failure,
    /// The most similar case that passes.
    pub control: Option<Case>,
    /// The last candidate that failed in each other way.
    pub others: Vec<Failure>,
    /// What an `ambiguous` minimal case fails as with one thing less, if it is the same difference. A reading covers
    /// whatever else is wrong in those outputs, so the failure is then that other one.
    pub instead: Option<Failure>,
    /// How many candidates were really run.
    pub runs: usize,
}

/// Shrinks `failure`, by steps that keep its symptom and are `allowed`.
pub fn minimise(
    trials: &mut Trials,
    failure: &Failure,
    worker: Worker,
    allowed: &dyn Fn(&Failure) -> bool,
) -> Result<Minimal> {
    let (mut best, mut others, before) = (failure.clone(), Vec::<Failure>::new(), trials.runs);
    let (mut sought, mut instead) = (failure.symptom().clone(), None);
    let mut run = |candidate: &Case| {
        let found =
            match trials.run_in(&failure.repro.with_case(candidate.clone()), worker, failure.symptom().verdict)? {
                Trial::Agrees => return Ok(Step::Agrees),
                Trial::Unsupported => return Ok(Step::Unsupported),
                Trial::Shared => return Ok(Step::Other),
                Trial::Fails(found) => *found,
            };
        if !keeps(&sought, found.symptom()) {
            instead = is_behind(best.symptom(), found.symptom()).then(|| found.clone()).or(instead.take());
            others.retain(|other| !keeps(other.symptom(), found.symptom()));
            others.push(found);
            return Ok(Step::Other);
        }
        if !allowed(&found) {
            return Ok(Step::Other);
        }
        instead = None;
        let earlier = std::mem::replace(&mut sought, found.symptom().clone());
        sought.narrow_to(&earlier);
        best = found;
        Ok(Step::FailsTheSameWay)
    };
    let mut shrinker = Shrinker::new(failure.repro.case().clone(), freedom(failure.symptom()), &mut run);
    shrinker.shrink()?;
    let control = shrinker.control();
    Ok(Minimal { failure: best, control, others, instead, runs: trials.runs - before })
}

fn freedom(symptom: &Symptom) -> Freedom {
    match () {
        () if symptom.rule.is_some() && symptom.verdict != Verdict::AcceptsInvalid => Freedom::MayBecomeValid,
        () if symptom.is_its_own_trigger() || symptom.text.is_some() => Freedom::EvenPads,
        () if symptom.is_specific() => Freedom::AnyFeatures,
        () => Freedom::None,
    }
}

/// Whether a candidate that shows `found` is a step in the shrink of `symptom`.
fn keeps(symptom: &Symptom, found: &Symptom) -> bool {
    // A runtime that accepts an invalid node goes on to meet the bugs of valid ones.
    let same_crash = found.rule.is_none() && symptom.known_site().is_some() && symptom.site == found.site;
    let same_history = !symptom.late || symptom.is_explained() == found.is_explained();
    symptom.verdict == found.verdict && same_history && (symptom.without_elements().admits(found) || same_crash)
}

/// Whether `found` differs from the oracle as the `unclear` result does, for another reason.
fn is_behind(unclear: &Symptom, found: &Symptom) -> bool {
    let same_output = unclear.shares_a_misreading(found) || unclear.holds.is_some() && unclear.holds == found.holds;
    unclear.reading.is_some() && unclear.kind == found.kind && same_output
}

/// The failure of a chain's node without its neighbours, if that accounts for the chain's.
///
/// A neighbour hides what the node computed. Given another shape, it refuses that or computes with it, in as many ways
/// as there are neighbours.
pub fn node_alone(trials: &mut Trials, chain: &Failure) -> Result<Option<Failure>> {
    let (case, verdict) = (chain.repro.case(), chain.symptom().verdict);
    if !case.has_neighbours() || chain.symptom().late || matches!(verdict, Verdict::Crashes | Verdict::Hangs) {
        return Ok(None);
    }
    let node = case.with(|case| {
        (case.before, case.after) = (vec![], vec![]);
        case.forget_literal();
    });
    let Trial::Fails(node) = trials.run(&node.into(), verdict)? else { return Ok(None) };
    let answered_alike = node.symptom().verdict == verdict && chain.symptom().text.is_none();
    Ok((node.symptom().kind == Some(Kind::Shape) || answered_alike).then_some(*node))
}

/// Runs `repro` by itself. A chain is no more than `ambiguous` where its node alone has a shape that the text allows.
pub fn judge_alone(executor: &mut Executor, repro: &Repro) -> Result<Observed> {
    let mut observed = executor.run_one(repro, RunSettings::ALONE)?;
    if let Some(chain) = Failure::of(&observed, executor.target())
        && let Some(node) = node_alone(&mut Trials::new(executor, &mut Cache::default()), &chain)?
        && node.symptom().verdict == Verdict::Ambiguous
        && node.symptom().kind == Some(Kind::Shape)
    {
        let own = executor.run_one(&node.repro, RunSettings::ALONE)?.judgement;
        let message = format!("the node alone has {}; the chain: {}", own.message, observed.judgement.message);
        observed.judgement = Judgement { message, ..own };
    }
    Ok(observed)
}

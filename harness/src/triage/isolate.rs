//! Tests each word of a trigger: change that one thing, and the case must stop failing.

use super::trial;
use crate::features::{Feature, Features, Threshold};
use crate::finding::Entry;
use crate::judge::Verdict;
use crate::run::{Executor, Repro};
use crate::shrink::{resized, without};
use crate::signature::{Failure, Qualifier, Trigger};
use anyhow::Result;

/// The ways in which a feature is taken out. The second is often a swap, such as an end pad for a begin pad.
const WAYS: usize = 2;

/// What a shrink leaves of these in a network is an accident more often than not, and would split one bug into many.
const SIZES: [Feature; 12] = {
    use Feature::*;
    [
        TwoAxes,
        Channels,
        Channels4,
        Channels16,
        Filters,
        Filters4,
        Filters16,
        Kernel,
        Wide,
        Bias,
        KernelPastInput,
        Before22,
    ]
};

/// What a case must have to fail like `minimal`. A large one starts to fail at `threshold`.
pub fn trigger(executor: &mut Executor, minimal: &Failure, threshold: Option<Threshold>) -> Result<Trigger> {
    let (repro, symptom, all) = (minimal.repro(), &minimal.symptom, minimal.repro().subject.profile.all);
    if symptom.rule.is_some() && !symptom.unrepeatable {
        // A runtime may check a rule in some surroundings only. The shrink has taken out those that it could.
        let inherent = repro.case().op().schema().integer.then_some(Feature::Quantised).into_iter().collect();
        return Ok(Trigger::of_features(all.surroundings() - inherent, all));
    }
    if symptom.is_its_own_trigger() {
        return Ok(Trigger::default());
    }
    if repro.subject.is_large() {
        return Ok(of_large_case(all, threshold));
    }
    // The shrink has tried to take out each node of a network, and each of its settings.
    if repro.case().network.is_some() {
        return Ok(Trigger::of_features(all - SIZES.into_iter().collect(), all));
    }
    let (mut features, mut witness) = needed_features(executor, minimal, repro, all)?;
    // Each run of a late failure takes a fresh worker.
    if symptom.late {
        return Ok(Trigger::of_features(features, all));
    }
    // In a tiny case a change can hide a wrong output by luck of the data, so a larger one must need each word too.
    let larger = if symptom.verdict == Verdict::Wrong { resized(witness.case()) } else { vec![] };
    for larger in larger.into_iter().rev().map(|case| repro.with_case(case)) {
        let has_them = larger.subject.profile.all.includes(features.essential());
        if has_them && trial(executor, &larger, symptom.verdict)?.1.is_some_and(|found| minimal.is_like(&found)) {
            (features, witness) = needed_features(executor, minimal, &larger, features)?;
            break;
        }
    }
    with_qualifiers(executor, minimal, Trigger::of_features(features, all), &witness)
}

/// Drops each misreading of `minimal` that gives none of the wrong outputs of larger cases. One tiny output fits many.
pub fn keep_what_predicts(executor: &mut Executor, minimal: &mut Failure) -> Result<()> {
    let (repro, mut fresh) = (minimal.repro().clone(), Vec::new());
    let is_worth_it = minimal.symptom.is_explained() && !repro.subject.is_large() && repro.case().network.is_none();
    for case in if is_worth_it { resized(repro.case()) } else { vec![] } {
        let found = trial(executor, &repro.with_case(case), minimal.symptom.verdict)?.1;
        fresh.extend(found.filter(|found| minimal.is_like(found)));
    }
    let predicts =
        |misreading: &String| fresh.is_empty() || fresh.iter().any(|own| own.symptom.has_misreading(misreading));
    minimal.symptom.misreadings.iter_mut().for_each(|all| all.retain(predicts));
    Ok(())
}

/// Those of `features` that `repro` cannot do without, and a repro that has no others of them and still fails.
fn needed_features(
    executor: &mut Executor,
    like: &Failure,
    repro: &Repro,
    mut features: Features,
) -> Result<(Features, Repro)> {
    let (mut witness, mut tested) = (repro.clone(), Features::default());
    while let Some(feature) = (features.essential() - tested).iter().next() {
        tested = tested | [feature].into_iter().collect();
        let mut verdicts = Vec::new();
        for case in without(&witness.subject, feature.into(), &Trigger::of_features(features, features), WAYS) {
            match trial(executor, &witness.with_case(case), like.symptom.verdict)? {
                (_, Some(found)) if like.is_like(&found) => {
                    (features, witness) = (features & found.repro().subject.profile.all, found.observed.repro);
                    break;
                }
                (verdict, _) => verdicts.push(verdict),
            }
        }
        // An old opset is no part of a bug where the backend has no newer one.
        if feature.is_opset() && !verdicts.is_empty() && verdicts.iter().all(|&one| one == Verdict::Unsupported) {
            features = features - [feature].into_iter().collect();
        }
    }
    Ok((features, witness))
}

/// Adds the qualifiers that both `minimal` and `witness` have, and without which the latter passes.
fn with_qualifiers(executor: &mut Executor, minimal: &Failure, features: Trigger, witness: &Repro) -> Result<Trigger> {
    let mut trigger = features;
    for qualifier in Trigger::of(&witness.subject).in_common(&minimal.words).qualifiers() {
        let Some(case) = without(&witness.subject, qualifier.into(), &features, 1).pop() else { continue };
        let negated = witness.with_case(case);
        // An empty axis brings features with it that a filled one cannot have.
        let keeps_the_rest = qualifier == Qualifier::EmptyInput || trigger.is_in(&Trigger::of(&negated.subject));
        if keeps_the_rest && trial(executor, &negated, minimal.symptom.verdict)?.0 == Verdict::Agrees {
            trigger = trigger.with(qualifier);
        }
    }
    Ok(trigger)
}

/// A large run takes seconds, so its words are those that the shrink tried to take out and could not.
fn of_large_case(all: Features, threshold: Option<Threshold>) -> Trigger {
    // These are only what makes a huge node cheap.
    let means =
        [Feature::Wide, Feature::Stride, Feature::Kernel, Feature::LongKernel, Feature::Dynamic, Feature::Lowest];
    let features = all.without_thresholds().essential() - means.into_iter().collect();
    // With less of any of these, the case merely falls below its threshold.
    let factors = SIZES.into_iter().chain([Feature::Batch, Feature::Batch8]).collect();
    match threshold {
        Some(threshold) => Trigger::of_features((features - factors) | [threshold].into_iter().collect(), all),
        None => Trigger::of_features(features, all).with(Qualifier::Large),
    }
}

/// The small, lone case of `hit` without one of the words by which `entry` owns it. `turn` chooses the word.
pub fn without_trigger(hit: &Failure, entry: &Entry, turn: usize) -> Option<Repro> {
    let (repro, mut words) = (hit.repro(), entry.words_of(hit));
    let is_plain = !repro.subject.is_large() && repro.company.is_empty() && repro.then.is_none();
    let first = turn.checked_rem(words.len()).filter(|_| is_plain)?;
    words.rotate_left(first);
    let case =
        words.into_iter().find_map(|word| without(&repro.subject, word, &Trigger::of(&repro.subject), 1).pop())?;
    Some(case.into())
}

//! Tests a signature. Each word: change that one thing, and the case must stop failing. Each piece of evidence: change
//! the sizes, and it must still be there.

use super::Form;
use super::trials::{Failure, Trial, Trials};
use crate::features::{Feature, Features, of_neighbours};
use crate::judge::Verdict;
use crate::run::Repro;
use crate::shrink::{Boundary, resized, without};
use crate::signature::{Qualifier, Relation, Signature, Symptom, Trigger, relate};
use anyhow::Result;

/// The ways in which a feature is taken out. The second is often a swap, such as an end pad for a begin pad.
const WAYS: usize = 2;
/// A trigger is reliable, and evidence recurs, if it holds for this share of a sample. With a lower bar, weak triggers
/// swallow other causes.
const NEARLY_ALL_PERCENT: usize = 80;

/// The tested signature of `form`, which was shrunk from `original`.
///
/// A failure that one of the `others` explains is no evidence for it. Nor is its trigger reliable where the failure
/// looks like its `rival`.
pub fn signature(
    trials: &mut Trials,
    form: &Form,
    original: &Failure,
    others: &[&Signature],
    rival: Option<&Symptom>,
) -> Result<Signature> {
    let (Signature { target, op, mut symptom, .. }, minimal) = (form.signature.clone(), &form.repro);
    let sign = |symptom, trigger| Ok(Signature::new(target, op, symptom, trigger));
    if symptom.rule.is_some() && symptom.known_site().is_some() && !minimal.case().after.is_empty() {
        // It needs a node after the invalid one, so it is about what follows an error, whichever rule gave that.
        let all = minimal.subject.profile.all;
        return sign(Symptom { rule: None, ..symptom }, Trigger::of_features(of_neighbours(minimal.case()), all));
    }
    if symptom.is_its_own_trigger() {
        // A runtime may check a rule in some surroundings only. The shrink has taken out those that it could.
        let all = minimal.subject.profile.all;
        let inherent = op.schema().integer.then_some(Feature::Quantised).into_iter().collect();
        let needed = if symptom.rule.is_some() { all.surroundings() - inherent } else { Features::default() };
        return sign(symptom, Trigger::of_features(needed, all));
    }
    if minimal.subject.is_large() {
        let trigger = of_large_case(minimal, form.boundary.as_ref());
        return sign(symptom, trigger.rated(trigger.features.thresholds().next().is_some()));
    }
    let (all, own) = (minimal.subject.profile.all, symptom.clone());
    let by_another = |found: &Failure| others.iter().any(|other| relate(other, &found.signature) == Relation::Same);
    let has_strong_evidence = |found: &Failure| own.is_specific() && own.admits(found.symptom());
    let still_fails =
        |found: &Failure| fails_alike(&own, found.symptom()) && (has_strong_evidence(found) || !by_another(found));
    let (mut features, witness) = needed_features(trials, minimal, all, own.verdict, &still_fails)?;
    // With a sign mistaken, outputs saturate. What they hold is then an accident, and so are the words that let it show.
    if symptom.verdict == Verdict::Wrong && features.has(Feature::NegativeScale) {
        let kept = features
            & [Feature::NegativeScale, Feature::Requantised, Feature::ReluAfter, Feature::ClipAfter]
                .into_iter()
                .collect();
        return sign(
            Symptom { misreadings: None, holds: None, ..symptom },
            Trigger::of_features(kept, all).rated(true),
        );
    }
    // Each run of these takes a fresh worker.
    if symptom.late || symptom.is_swallowed_error() {
        return sign(symptom, Trigger::of_features(features, all));
    }
    let sample = Sample::of(trials, minimal, &Trigger::of_features(features, all), &own)?;
    sample.test_evidence(&mut symptom, original);
    let mut witnesses = vec![minimal.clone(), witness];
    if let Some(larger) = sample.failures().last().filter(|_| !symptom.is_specific()) {
        // In a tiny case a change can hide the failure by luck of the data.
        let (fewer, larger) = needed_features(trials, &larger.repro, features, own.verdict, &still_fails)?;
        (features, witnesses) = (fewer, [witnesses, vec![larger]].concat());
    }
    let trigger = with_qualifiers(trials, Trigger::of_features(features, all), &witnesses, &own)?;
    if symptom.is_specific() && rival.is_none() {
        return sign(symptom, trigger);
    }
    if sample.is_reliable(&trigger, rival) {
        return sign(symptom, trigger.rated(true));
    }
    // The bug hangs on sizes that no word names, so almost any change to a minimal case ends it. Only the features
    // that the original case needs too are kept.
    let shared = features & original.repro.subject.profile.all;
    let both = match original.has_words() {
        true => needed_features(trials, &original.repro, shared, own.verdict, &still_fails)?.0,
        false => shared,
    };
    let wide = Trigger::of_features(if both.essential().is_empty() { features } else { both }, all);
    sign(symptom, trigger.presences().qualifiers().fold(wide, Trigger::with).rated(false))
}

/// What cases like a minimal one do, with other sizes and its trigger.
pub struct Sample {
    /// Each that passed, or failed alike.
    judged: Vec<(Repro, Option<Failure>)>,
}

impl Sample {
    /// A site or a text needs no sample, and gets an empty one.
    pub fn of(trials: &mut Trials, minimal: &Repro, trigger: &Trigger, symptom: &Symptom) -> Result<Self> {
        let needless = symptom.known_site().is_some() || symptom.text.is_some() || minimal.subject.is_large();
        let cases = if needless { vec![] } else { resized(minimal.case()) };
        let mut repros: Vec<Repro> = cases.into_iter().map(|case| minimal.with_case(case)).collect();
        repros.retain(|repro| trigger.is_in(&Trigger::of(&repro.subject)));
        let results = trials.run_all(&repros, symptom)?;
        let judged = |(repro, trial)| match trial {
            Trial::Agrees => Some((repro, None)),
            Trial::Fails(found) if resembles(symptom, found.symptom()) => Some((repro, Some(*found))),
            _ => None,
        };
        Ok(Self { judged: repros.into_iter().zip(results).filter_map(judged).collect() })
    }

    fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.judged.iter().filter_map(|(_, failure)| failure.as_ref())
    }

    /// Leaves out of `symptom` what does not recur here and in the `original`.
    pub fn test_evidence(&self, symptom: &mut Symptom, original: &Failure) {
        let others: Vec<&Symptom> = self.failures().chain([original]).map(Failure::symptom).collect();
        symptom.keep_what_recurs(&others, NEARLY_ALL_PERCENT);
    }

    /// Whether nearly all that have `trigger` fail, and not like the `rival`.
    pub fn is_reliable(&self, trigger: &Trigger, rival: Option<&Symptom>) -> bool {
        let having: Vec<_> =
            self.judged.iter().filter(|(repro, _)| trigger.is_in(&Trigger::of(&repro.subject))).collect();
        let fails = |failure: &Failure| !rival.is_some_and(|rival| rival.accounts_for(failure.symptom()));
        let failed = having.iter().filter(|(_, failure)| failure.as_ref().is_some_and(fails)).count();
        failed > 0 && failed * 100 >= having.len() * NEARLY_ALL_PERCENT
    }
}

/// Whether `found` is like `symptom` in all but what the output holds.
fn resembles(symptom: &Symptom, found: &Symptom) -> bool {
    let any_output = Symptom { misreadings: None, holds: None, ..symptom.clone() };
    symptom.verdict == found.verdict && (any_output.admits(found) || symptom.admits(found))
}

/// Whether `found` may be the same bug. Evidence that is missing from one of them does not contradict the other.
pub fn fails_alike(symptom: &Symptom, found: &Symptom) -> bool {
    let contradicts = symptom.is_explained() && found.is_explained() && !symptom.shares_a_misreading(found);
    resembles(symptom, found) && !contradicts
}

/// Those of `features` that `repro` cannot do without, and a repro that has no others of them and still fails.
pub fn needed_features(
    trials: &mut Trials,
    repro: &Repro,
    mut features: Features,
    sought: Verdict,
    still_fails: &dyn Fn(&Failure) -> bool,
) -> Result<(Features, Repro)> {
    let (mut witness, mut tested) = (repro.clone(), Features::default());
    while let Some(feature) = (features.essential() - tested).iter().next() {
        tested = tested | [feature].into_iter().collect();
        let mut unsupported = Vec::new();
        for case in without(&witness.subject, feature.into(), &Trigger::of_features(features, features), WAYS) {
            match trials.run(&witness.with_case(case), sought)? {
                Trial::Fails(found) if still_fails(&found) => {
                    (features, witness) = (features & found.repro.subject.profile.all, found.repro);
                    break;
                }
                trial => unsupported.push(matches!(trial, Trial::Unsupported)),
            }
        }
        // An old opset is no part of a bug where the backend has no newer one.
        if feature.is_opset() && !unsupported.is_empty() && !unsupported.contains(&false) {
            features = features - [feature].into_iter().collect();
        }
    }
    Ok((features, witness))
}

/// Adds the qualifiers that all `witnesses` have, and without which they pass. The first is not run again.
fn with_qualifiers(trials: &mut Trials, trigger: Trigger, witnesses: &[Repro], sought: &Symptom) -> Result<Trigger> {
    let mut candidates: Vec<Qualifier> = Trigger::of(&witnesses[0].subject).qualifiers().collect();
    for witness in &witnesses[1..] {
        let words = Trigger::of(&witness.subject);
        let negated = |qualifier: Qualifier| {
            let repro = witness.with_case(without(&witness.subject, qualifier.into(), &trigger, 1).pop()?);
            // An empty axis brings features with it that a filled one cannot have.
            let keeps_the_rest = qualifier == Qualifier::EmptyInput || trigger.is_in(&Trigger::of(&repro.subject));
            (words.has(qualifier.into()) && keeps_the_rest).then_some((qualifier, repro))
        };
        let (tested, repros): (Vec<_>, Vec<_>) =
            std::mem::take(&mut candidates).into_iter().filter_map(negated).unzip();
        for ((qualifier, repro), result) in tested.into_iter().zip(&repros).zip(trials.run_all(&repros, sought)?) {
            // Four channels are not one channel either, so that run says nothing new.
            let told_already = candidates.iter().any(|&kept| !Trigger::of(&repro.subject).has(kept.into()));
            // A shared model can hide a failure, so a pass counts only alone.
            if !told_already
                && matches!(result, Trial::Agrees)
                && matches!(trials.run(repro, sought.verdict)?, Trial::Agrees)
            {
                candidates.push(qualifier);
            }
        }
    }
    Ok(candidates.into_iter().fold(trigger, Trigger::with))
}

/// A large run takes seconds, so its words are those that the shrink tried to take out and could not.
pub fn of_large_case(repro: &Repro, boundary: Option<&Boundary>) -> Trigger {
    // These are only what makes a huge node cheap.
    let means =
        [Feature::Wide, Feature::Stride, Feature::Kernel, Feature::LongKernel, Feature::Dynamic, Feature::Lowest];
    let features = repro.subject.profile.all.without_thresholds().essential() - means.into_iter().collect();
    match boundary.and_then(Boundary::threshold) {
        Some(threshold) => {
            Trigger::of_features(features | [threshold].into_iter().collect(), repro.subject.profile.all)
        }
        None => Trigger::of_features(features, repro.subject.profile.all).with(Qualifier::Large),
    }
}

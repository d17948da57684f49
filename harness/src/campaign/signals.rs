//! What makes a case interesting: the combinations that it reached, as numbers.
//!
//! The stock runtimes are not instrumented, so under libFuzzer features stand in for their code coverage.

use crate::features::Features;
use crate::judge::{Class, Subject, gist, normalise};
use crate::run::Observed;
use convict_core::Outcome;
use convict_core::random::mix;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Each basic block with about how often it ran, and each comparison with its outcomes.
pub fn code_signals(observed: &Observed) -> impl Iterator<Item = u64> {
    observed.coverage.iter().flat_map(|coverage| {
        let blocks = coverage.blocks.iter().map(|&(place, count)| mix(place, count.into()));
        blocks.chain(coverage.comparisons.iter().map(|own| mix(!own.place, own.outcomes.into())))
    })
}

/// What a valid case reaches on any backend: its operator with each pair of its features.
pub fn pair_signals(subject: &Subject) -> impl Iterator<Item = u64> {
    let op = subject.case.op() as u64;
    let all = if subject.oracle.is_ok() { subject.telling_features() } else { Features::default() };
    all.iter()
        .enumerate()
        .flat_map(move |(nth, own)| all.iter().take(nth + 1).map(move |other| mix(mix(op, own as u64), other as u64)))
}

/// The code that a case reached, and each of its features with what the runtime did.
pub fn signals(observed: &Observed) -> impl Iterator<Item = u64> {
    let (subject, judgement) = (&observed.repro.subject, &observed.judgement);
    let error = if let Outcome::Refused(text) = &observed.outcome { Some(normalise(&gist(text))) } else { None };
    let outcome = (judgement.verdict, &judgement.class, error.filter(|_| judgement.class == Some(Class::Refusal)));
    let did = BuildHasherDefault::<DefaultHasher>::default().hash_one((
        outcome,
        observed.kernel(),
        subject.oracle.as_ref().err(),
    ));
    let (op, all) = (subject.case.op() as u64, subject.profile.all);
    let valid = subject.oracle.is_ok();
    let features = all.iter().map(|feature| feature as u64).filter(move |_| valid);
    let singles = features.chain(all.thresholds().map(|threshold| 256 + threshold.number() as u64));
    code_signals(observed).chain(singles.map(move |feature| mix(did ^ op, feature))).chain([did ^ op])
}

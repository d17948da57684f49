//! What makes a case interesting: the combinations that it reached, as numbers.
//!
//! Code coverage of the stock runtimes is too coarse to guide by, so these stand in for it.

use crate::judge::{Class, gist, normalise};
use crate::run::Observed;
use convict_core::Outcome;
use convict_core::random::mix;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// Each pair of the case's features, and each of its features with what the runtime did.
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
    let pairs = subject.pairs().iter().filter(move |_| valid).map(|&pair| mix(0, pair.into()));
    let features = all.iter().map(|feature| feature as u64).filter(move |_| valid);
    let singles = features.chain(all.thresholds().map(|threshold| 256 + threshold.number() as u64));
    pairs.chain(singles.map(move |feature| mix(did ^ op, feature))).chain([did ^ op])
}

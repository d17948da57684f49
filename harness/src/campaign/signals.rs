//! What makes a case interesting: the combinations that it reached, as numbers.
//!
//! Code coverage of the stock runtimes is too coarse to guide by, so these stand in for it.

use super::Ran;
use convict_core::random::mix;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

impl Ran {
    /// For case `nth`: each pair of its features, and each of its features with what the runtime did.
    pub fn signals(&self, nth: usize) -> impl Iterator<Item = u64> {
        let subject = &self.subjects[nth];
        let judged = self.judgements[nth].as_ref().map(|judgement| (judgement.verdict, &judgement.class));
        let did = BuildHasherDefault::<DefaultHasher>::default().hash_one((
            judged,
            &self.kernels[nth],
            subject.oracle.as_ref().err(),
        ));
        let (op, all) = (subject.case.op() as u64, subject.profile.all);
        let valid = subject.oracle.is_ok();
        let pairs = subject.pairs().iter().filter(move |_| valid).map(|&pair| mix(0, pair.into()));
        let features = all.iter().map(|feature| feature as u64).filter(move |_| valid);
        let singles = features.chain(all.thresholds().map(|threshold| 256 + threshold.number() as u64));
        pairs.chain(singles.map(move |feature| mix(did ^ op, feature))).chain([did ^ op])
    }
}

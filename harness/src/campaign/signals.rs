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
        let features = all.iter().map(|feature| feature as u64).filter(|_| subject.oracle.is_ok());
        let pairs = features.clone().flat_map({
            let features = features.clone();
            move |a| features.clone().take_while(move |&b| b < a).map(move |b| mix(op, a << 8 | b))
        });
        let sizes =
            (0..).zip(crate::features::Threshold::all()).filter(move |(_, t)| all.thresholds().any(|own| own == *t));
        let singles = features.chain(sizes.map(|(number, _)| 256 + number));
        pairs.chain(singles.map(move |feature| mix(did ^ op, feature))).chain([did ^ op])
    }
}

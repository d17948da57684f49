//! Starts triage from the known list.

use super::group::{Group, Trigger};
use super::{Bench, SECOND_CHANCES, Triage, replay, rerun};
use crate::judge::Verdict;
use anyhow::Result;
use convict_core::Op;

impl Triage {
    /// Reruns the known findings of this runtime, as far as they concern `ops`, and the `large` ones only if asked.
    /// Only those that still fail can absorb.
    pub fn replay_known(&mut self, bench: &mut Bench, large: bool, ops: &[Op]) -> Result<()> {
        let spec = &bench.lease.backend.spec;
        for (nth, entry) in bench.known.entries.iter().enumerate().filter(|(_, entry)| entry.accuses(spec)) {
            // The other verdicts' findings span operators, whichever their minimal case has.
            let cases = || [&entry.case].into_iter().chain(entry.variants.iter().map(|variant| &variant.case));
            let out_of_reach = entry.verdict == Verdict::Wrong && !cases().any(|case| ops.contains(&case.op()));
            if entry.case.is_large() && !large || out_of_reach {
                continue;
            }
            let mut judgement = rerun(bench.lease, &entry.case, entry.then.as_ref())?.judgement;
            // A flaky finding that passes once is not fixed.
            for _ in 0..SECOND_CHANCES {
                if judgement.verdict == Verdict::Agrees {
                    judgement = replay(bench.lease, &entry.case, entry.then.as_ref())?.judgement;
                }
            }
            let Some(class) = judgement.class.filter(|class| class.verdict() == entry.verdict) else {
                self.fixed
                    .extend((judgement.verdict == Verdict::Agrees && entry.backend == spec.label()).then_some(nth));
                continue;
            };
            let variants = entry.variants.iter().map(|variant| (&variant.case, &variant.trigger));
            for (case, words) in [(&entry.case, &entry.trigger)].into_iter().chain(variants) {
                // A refusal is known by the text that its case gets today.
                let trigger = match class.key() {
                    Some(_) => Trigger::of(case, &class, None),
                    None => Trigger::named(words),
                };
                let (case, then, class) = (case.clone(), entry.then.clone(), class.clone());
                self.add(Group { class, trigger, case, then, known: Some(nth), hits: 0, finding: None });
            }
        }
        Ok(())
    }
}

//! Starts triage from the known list, and lets its entries take in their other forms.

use super::evidence::{self, Evidence};
use super::group::{Group, Kinship, Trigger};
use super::{Bench, SECOND_CHANCES, Triage, replay, rerun};
use crate::judge::{Subject, Verdict};
use anyhow::Result;
use convict_core::Op;

impl Triage {
    /// Reruns the known findings of this runtime, as far as they concern `ops`, and the `large` ones only if asked.
    /// Each is rerun once, and only those that still fail can absorb.
    pub fn replay_known(&mut self, bench: &mut Bench, large: bool, ops: &[Op]) -> Result<()> {
        let spec = &bench.lease.backend.spec;
        for (nth, entry) in bench.known.entries.iter().enumerate().filter(|(_, entry)| entry.accuses(spec)) {
            // The other verdicts' findings span operators, whichever their minimal case has.
            let cases = || [&entry.case].into_iter().chain(entry.variants.iter().map(|variant| &variant.case));
            let out_of_reach = entry.verdict == Verdict::Wrong && !cases().any(|case| ops.contains(&case.op()));
            if entry.case.is_large() && !large || out_of_reach || !self.replayed.insert(nth) {
                continue;
            }
            let mut checked = rerun(bench.lease, &entry.case, entry.then.as_ref())?;
            // A flaky finding that passes once is not fixed.
            for _ in 0..SECOND_CHANCES {
                if checked.judgement.verdict == Verdict::Agrees {
                    checked = replay(bench.lease, &entry.case, entry.then.as_ref())?;
                }
            }
            let judgement = &checked.judgement;
            let Some(class) = judgement.class.clone().filter(|class| class.verdict() == entry.verdict) else {
                self.fixed
                    .extend((judgement.verdict == Verdict::Agrees && entry.backend == spec.label()).then_some(nth));
                continue;
            };
            let mut evidence = Some(Evidence::of(&Subject::new(entry.case.clone()), &class, &checked));
            let variants = entry.variants.iter().map(|variant| (&variant.case, &variant.trigger));
            for (case, words) in [(&entry.case, &entry.trigger)].into_iter().chain(variants) {
                // A refusal is known by the text that its case gets today.
                let trigger = match class.key() {
                    Some(_) => Trigger::of(case, &class, None),
                    None => Trigger::named(words),
                };
                self.add(Group {
                    known: Some(nth),
                    evidence: evidence.take(),
                    ..Group::new(class.clone(), trigger, case.clone(), entry.then.clone())
                });
            }
        }
        Ok(())
    }

    /// The entry of the known list of which a new `group` is another form, if there is one.
    pub(super) fn adopter(&mut self, bench: &mut Bench, group: &Group) -> Result<Option<usize>> {
        let mut alike = None;
        for listed in self.groups.iter_mut().filter(|other| other.known.is_some() && group.may_be_kin(other)) {
            // A large case takes long to rerun, and its trigger says nothing about a small one.
            if listed.case.is_large() == group.case.is_large() {
                listed.gather(bench.lease)?;
            }
            match group.kinship(listed) {
                Kinship::Same => return Ok(listed.known),
                Kinship::Alike if !group.case.is_large() => alike = alike.or(listed.known),
                _ => {}
            }
        }
        // Where a bug hangs on sizes that no feature names, each minimal case gets a few features by accident. Then
        // its trigger seldom fails. One that fails reliably is the trigger of a bug of its own.
        let own =
            alike.is_some() && evidence::is_reliable(bench.lease, &group.case, &group.class, group.trigger.features)?;
        Ok(alike.filter(|_| !own))
    }
}

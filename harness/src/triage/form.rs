//! One form that a bug takes: a signature, with its minimal case.

use super::isolate;
use super::trials::{Failure, Trials};
use crate::judge::Verdict;
use crate::run::{Observed, Repro, Worker};
use crate::shrink::{Boundary, Complexity};
use crate::signature::{Holds, Relation, Signature, Symptom, Trigger, relate};
use anyhow::Result;
use convict_core::{Case, Op};
use std::collections::BTreeSet;

/// Fresh workers in which a minimal case must fail every time, or be marked flaky.
const CONFIRMATIONS: usize = 2;
/// Further fresh workers for a failure that did not repeat. One that shows half the time is then missed once in 32.
pub const SECOND_CHANCES: usize = 4;

/// The finding that a form belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    /// By its place in the known list.
    Listed(usize),
    /// By the place of its first form.
    New(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// It is from the known list, and its case has not been run yet.
    Untried,
    /// Its case fails here, with its symptom.
    Present,
    /// Its case does not fail here, which may be down to the CPU. It takes in only what shrinks to its signature.
    Dormant,
    /// Its entry is fixed, or its case fails in another way. It explains nothing.
    Void,
}

/// One signature of a bug, with its minimal case.
pub struct Form {
    pub signature: Signature,
    pub repro: Repro,
    /// The nearest case that passes.
    pub control: Option<Case>,
    pub boundary: Option<Boundary>,
    /// How its case failed in this run.
    pub observed: Option<Observed>,
    pub flaky: bool,
    pub hits: u64,
    /// The operators that have shown it.
    pub seen_on: BTreeSet<Op>,
    pub(super) owner: Owner,
    pub(super) state: State,
    /// Its place among its entry's forms, if it is from the known list.
    pub(super) listed: Option<usize>,
    /// How many failures in a row it has explained.
    pub(super) explained: u64,
}

impl Form {
    pub(super) fn new(signature: Signature, repro: Repro, control: Option<Case>) -> Self {
        Self {
            boundary: control.as_ref().and_then(|control| Boundary::between(control, repro.case())),
            seen_on: [signature.op].into(),
            signature,
            repro,
            control,
            observed: None,
            flaky: false,
            hits: 0,
            owner: Owner::New(0),
            state: State::Present,
            listed: None,
            explained: 0,
        }
    }

    /// `None` unless its case fails in a fresh worker.
    pub(super) fn confirm(self, trials: &mut Trials) -> Result<Option<Self>> {
        let Self { repro, signature, control, .. } = self;
        let (sought, mut shown, mut runs) = (signature.symptom.verdict, Vec::new(), 0);
        // A hang takes the whole time limit to confirm, and chance gives no misreading or error text twice.
        let by_chance = sought == Verdict::Crashes || sought == Verdict::Wrong && !signature.symptom.is_explained();
        let wanted = if by_chance { CONFIRMATIONS } else { 1 };
        while runs < wanted || shown.is_empty() && runs < CONFIRMATIONS + SECOND_CHANCES {
            let observed = trials.observe(&repro, Worker::Fresh, sought)?;
            let symptom = Symptom::of(&observed, trials.target()).filter(|symptom| symptom.verdict == sought);
            shown.extend(symptom.map(|symptom| (symptom, observed)));
            runs += 1;
        }
        let mut symptom = signature.symptom;
        // Stray memory and a damaged heap look different each time. What varies is no evidence.
        for (other, _) in &shown {
            symptom.site.take_if(|site| other.site.as_ref() != Some(site));
            symptom.signal.take_if(|signal| other.signal.as_ref() != Some(signal));
            symptom.holds = symptom.holds.map(|holds| if other.holds == Some(holds) { holds } else { Holds::Other });
        }
        shown.retain(|(other, _)| symptom.admits(other));
        let flaky = shown.len() < runs;
        let Some((_, observed)) = shown.pop() else {
            trials.forget(repro.case());
            return Ok(None);
        };
        let signature = Signature::new(signature.target, signature.op, symptom, signature.trigger);
        Ok(Some(Self { observed: Some(observed), flaky, ..Self::new(signature, repro, control) }))
    }

    pub(super) fn is_new(&self) -> bool {
        matches!(self.owner, Owner::New(_))
    }

    pub(super) fn may_explain(&self) -> bool {
        self.state != State::Void
    }

    pub(super) fn covers(&self, failure: &Failure) -> bool {
        self.signature.reaches(&failure.signature) && relate(&self.signature, &failure.signature) == Relation::Same
    }

    /// Whether it may take in a failure that has not been shrunk.
    pub(super) fn is_trusted(&self) -> bool {
        let Signature { symptom, trigger, .. } = &self.signature;
        self.state == State::Present
            && (symptom.is_specific() || symptom.names_output() || symptom.late || trigger.reliable == Some(true))
    }

    /// The id that release 7e0e823 gave to its minimal case, from all the features that the case has.
    pub fn released_id(&self) -> String {
        let all = self.repro.subject.profile.all;
        self.signature.id_with(&match self.repro.subject.is_large() {
            true => isolate::of_large_case(&self.repro, self.boundary.as_ref()),
            false => Trigger::of_features(all, all),
        })
    }

    /// The lowest is shown. A listed form comes in its entry's order, and a new one by how wide and simple it is.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        let Signature { trigger, symptom, .. } = &self.signature;
        let simplicity = (Complexity::of(self.repro.case()), self.repro.case().to_string());
        (self.listed.unwrap_or(usize::MAX), trigger.features.len(), !symptom.is_explained(), trigger.len(), simplicity)
    }
}

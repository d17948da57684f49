//! Files each form under a finding, as [`relate`] says.

use super::form::{Form, Owner, State};
use super::trials::{Failure, Trials};
use super::{Listed, Triage};
use crate::run::Repro;
use crate::shrink::Complexity;
use crate::signature::{Relation, relate, suffixed};
use anyhow::Result;
use std::collections::BTreeMap;

/// A finding, as triage knows it.
pub struct Bug<'a> {
    pub id: String,
    pub listed: Option<&'a Listed>,
    /// The one to show comes first. Each has failed in this run.
    pub forms: Vec<&'a Form>,
    pub hits: u64,
}

fn is_same(a: &Form, b: &Form) -> bool {
    relate(&a.signature, &b.signature) == Relation::Same
}

impl Triage {
    /// A form whose own minimal case has the same features as `minimal`, so that testing them again is of no use.
    pub(super) fn twin_of(&self, minimal: &Failure) -> Option<usize> {
        let features = |repro: &Repro| repro.subject.profile.all.essential();
        self.forms.iter().position(|form| {
            form.observed.is_some() && form.covers(minimal) && features(&form.repro) == features(&minimal.repro)
        })
    }

    /// Two new forms with one crash site, text or misreading test each other's words: what one can do without is no
    /// part of the trigger. A listed form keeps the trigger that it was accepted with.
    pub(super) fn share_trigger(&mut self, form: &mut Form) {
        for other in self.forms.iter_mut().filter(|other| other.is_new()) {
            if let Some(trigger) = other.signature.trigger_in_common(&form.signature) {
                (other.signature.trigger, form.signature.trigger) = (trigger, trigger);
                self.revision += 1;
            }
        }
    }

    /// The form to which `form` would add nothing, neither a symptom nor a simpler case.
    pub(super) fn better_form(&self, form: &Form) -> Option<usize> {
        self.forms.iter().position(|other| {
            let simpler = Complexity::of(other.repro.case()) <= Complexity::of(form.repro.case());
            let says_as_much = !form.signature.symptom.says_more_than(&other.signature.symptom);
            other.state == State::Present && is_same(other, form) && says_as_much && (simpler || other.listed.is_some())
        })
    }

    /// Files `form` with its `parent`, or under the finding that covers it, or as a new one. A new finding takes in the
    /// new findings that it covers.
    pub(super) fn add(&mut self, trials: &mut Trials, mut form: Form, parent: Option<usize>) -> Result<usize> {
        let mut owner = parent.map(|parent| self.forms[parent].owner);
        for parent in (0..self.forms.len()).filter(|_| parent.is_none()) {
            // Trying the parent can show that it is no parent after all.
            if is_same(&self.forms[parent], &form)
                && self.try_form(trials, parent)?
                && is_same(&self.forms[parent], &form)
            {
                owner = Some(self.forms[parent].owner);
                break;
            }
        }
        form.owner = owner.unwrap_or(Owner::New(self.forms.len()));
        let covered = self.forms.iter().filter(|other| is_same(&form, other)).map(|other| other.owner);
        let covered: Vec<Owner> = covered.filter(|owner| matches!(owner, Owner::New(_))).collect();
        if let Owner::New(_) = form.owner {
            form.owner = covered.iter().copied().fold(form.owner, Owner::min);
            self.forms
                .iter_mut()
                .filter(|other| covered.contains(&other.owner))
                .for_each(|other| other.owner = form.owner);
        }
        self.revision += 1;
        self.forms.push(form);
        Ok(self.forms.len() - 1)
    }

    /// The findings so far. A known one is among them once a generated case has hit it.
    pub fn bugs(&self) -> Vec<Bug<'_>> {
        let mut groups: BTreeMap<Owner, Vec<&Form>> = BTreeMap::new();
        for form in self.forms.iter().filter(|form| form.observed.is_some()) {
            groups.entry(form.owner).or_default().push(form);
        }
        let mut groups: Vec<(Owner, Vec<&Form>)> = groups.into_iter().collect();
        groups.iter_mut().for_each(|(_, forms)| forms.sort_by_cached_key(|form| form.rank()));
        // Where two findings have one id, the simpler keeps it, so that ids do not depend on the order of the cases.
        groups.sort_by_cached_key(|(_, forms)| forms[0].rank());
        let mut bugs: Vec<Bug> = Vec::new();
        for (owner, forms) in groups {
            let hits = forms.iter().map(|form| form.hits).sum::<u64>();
            if let Owner::Listed(entry) = owner {
                let listed = &self.listed[entry];
                bugs.extend((hits > 0).then(|| Bug { id: listed.id.clone(), listed: Some(listed), forms, hits }));
            } else {
                let taken =
                    |id: &str| bugs.iter().any(|bug| bug.id == id) || self.listed.iter().any(|one| one.is_named(id));
                let id = suffixed(forms[0].signature.id(), &forms[0].signature, taken);
                bugs.push(Bug { id, listed: None, forms, hits: hits.max(1) });
            }
        }
        bugs
    }

    pub(super) fn known_id(&self, form: usize) -> Option<String> {
        let Owner::Listed(entry) = self.forms[form].owner else { return None };
        Some(self.listed[entry].id.clone())
    }
}

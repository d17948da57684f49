//! One form of a finding, as findings.json and the known list hold it.

use crate::features::{Features, Profile};
use crate::judge::Verdict;
use crate::run::Cpu;
use crate::signature::{Relation, Signature, Symptom, Trigger, relate};
use convict_core::{Case, Op};
use serde::{Deserialize, Serialize};

/// A minimal case with its trigger and symptom. Release 7e0e823 stored no more than the first three fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    #[serde(default)]
    pub id: String,
    pub trigger: Vec<String>,
    pub case: Case,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<Case>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Symptom>,
    /// The operators that have shown it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<Op>,
    /// The kinds of CPU on which its case has failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpus: Vec<Cpu>,
    /// The release that it was seen on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl Variant {
    /// `verdict` stands in for a symptom that was not stored.
    pub fn signature(&self, target: &str, verdict: Verdict) -> Signature {
        let symptom = self.symptom.clone().unwrap_or(Symptom::bare(verdict));
        let trigger = match symptom.is_its_own_trigger() {
            true if symptom.rule.is_some() => {
                Trigger::of_features(Features::named(&self.trigger).surroundings(), Profile::of(&self.case).all)
            }
            true => Trigger::default(),
            false => Trigger::named(&self.trigger, Profile::of(&self.case).all),
        };
        Signature::new(target.into(), self.case.op(), symptom, trigger)
    }

    /// Whether `other` would add nothing but its operators and CPUs.
    pub fn covers(&self, other: &Self) -> bool {
        let (Some(symptom), Some(others)) = (&self.symptom, &other.symptom) else {
            return self.trigger == other.trigger && self.case.op() == other.case.op();
        };
        // The CPUs of a form are those on which its own case fails.
        if self.case != other.case && !other.cpus.iter().all(|cpu| self.cpus.contains(cpu)) {
            return false;
        }
        let [own, other] = [self, other].map(|form| form.signature("", symptom.verdict));
        relate(&own, &other) == Relation::Same && symptom.verdict == others.verdict && !others.says_more_than(symptom)
    }

    /// `forms` without those that an earlier one makes needless.
    pub fn distinct(forms: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut distinct: Vec<Self> = Vec::new();
        for form in forms {
            match distinct.iter_mut().find(|own| own.covers(&form)) {
                Some(own) => own.widen(&form),
                None => distinct.push(form),
            }
        }
        distinct
    }

    /// Takes in the operators and the CPUs of `other`.
    pub fn widen(&mut self, other: &Self) {
        fn union<T: Ord + Copy>(own: &mut Vec<T>, other: &[T]) {
            own.extend(other);
            own.sort();
            own.dedup();
        }
        union(&mut self.operators, &other.operators);
        union(&mut self.cpus, &other.cpus);
    }
}

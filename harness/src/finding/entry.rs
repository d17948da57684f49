//! Which failures are a bug's own: an entry of the catalogue or of a user's list, or a variant of a finding.

use super::predicate::Clause;
use super::{KEPT_OUTPUTS, RealCase, is_default};
use crate::explain::{SATURATED, STRAY_STEPS, UNEVEN_TIE};
use crate::features::Feature;
use crate::judge::Verdict;
use crate::run::{Cpu, Observed, Repro, Target};
use crate::signature::{Failure, Standing, Symptom, Trigger, Word};
use anyhow::{Context, Result};
use convict_core::oracle::Reading;
use convict_core::{Case, Op, join};
use serde::{Deserialize, Deserializer, Serialize};

/// One with a `symptom` excuses the failures that have it, with its `trigger` and one of its `operators`. One without
/// only names the failures of the pinned release for which its `when` holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub id: String,
    /// Other ids that name it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
    /// What a maintainer may hold against it, such as that the behaviour is deliberate.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub caveat: String,
    /// The upstream report.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub link: String,
    /// These two are as in a finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub introduced: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub backend: String,
    /// Other targets of the same runtime that one fix would mend.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "any_letter_case")]
    pub verdict: Option<Verdict>,
    pub trigger: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub when: Vec<Clause>,
    /// Absent where it would be a ready-made attack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<Case>,
    /// These three are as in a [`Repro`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub company: Vec<Case>,
    #[serde(skip_serializing_if = "is_default")]
    pub place: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub then: Option<Case>,
    /// The nearest case that passes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<Case>,
    /// A case that fails at the size of a real layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_case: Option<RealCase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Symptom>,
    /// The wrong answer to its case, if that is the same each time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gives: Option<String>,
    /// Its case fails only at times.
    #[serde(skip_serializing_if = "is_default")]
    pub flaky: bool,
    /// The operators that have shown it. None stands for all.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<Op>,
    /// The kinds of CPU on which its case has failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cpus: Vec<Cpu>,
    /// The release that it was seen on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

fn any_letter_case<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Verdict>, D::Error> {
    String::deserialize(deserializer)?.parse().map(Some).map_err(serde::de::Error::custom)
}

/// A wrong answer as a list stores it: its shape, and its elements from the first that differs. This never changes.
pub fn gives(observed: &Observed) -> Option<String> {
    let answer = observed.answer().filter(|_| observed.judgement.verdict == Verdict::Wrong)?;
    let first = observed.judgement.positions.first().and_then(|&position| answer.find(position)).unwrap_or(0);
    let dtype = observed.repro.judged().case.output_type();
    let values = answer.values.iter().skip(first).take(KEPT_OUTPUTS / 4).map(|&value| dtype.show(value));
    let indices = answer.indices.iter().skip(first).take(KEPT_OUTPUTS / 4).map(|index| format!("@{index}"));
    Some(format!("{:?}: {}", answer.shape, join(values.chain(indices), " ")))
}

impl Entry {
    pub const WITHHELD: &str =
        "the catalogue holds no case of it, since it may be a security matter; a run that meets it stores one";

    /// The entry that admits `failure`, and any other with its symptom and `trigger`.
    pub fn of(id: String, failure: &Failure, trigger: &Trigger, target: &Target) -> Self {
        let (repro, symptom) = (failure.repro(), &failure.symptom);
        // The reading is the cause, but people know an empty window by what empties it.
        let empties = |&one: &Feature| symptom.reading == Some(Reading::EmptyWindow) && failure.words.has(one.into());
        let emptied_by = [Feature::PadGeKernel, Feature::Dilation].into_iter().find(empties);
        let mut words = symptom.words(trigger);
        words.extend(emptied_by.map(|one| one.to_string()));
        let is_any_node = symptom.shared || symptom.unrepeatable;
        Self {
            id,
            pass: failure.pass.map(String::from),
            trigger: words,
            case: Some(repro.case().clone()),
            company: repro.company_cases(),
            place: repro.place,
            then: repro.then_case().cloned(),
            symptom: Some(symptom.clone()),
            gives: gives(&failure.observed).filter(|_| failure.is_steady),
            flaky: failure.flaky,
            operators: if is_any_node { vec![] } else { vec![repro.case().op()] },
            cpus: vec![target.cpu_for(repro.case())],
            version: Some(target.version().into()),
            ..Self::default()
        }
    }

    pub fn is_named(&self, id: &str) -> bool {
        [&self.id].into_iter().chain(&self.aliases).any(|own| own.eq_ignore_ascii_case(id))
    }

    pub fn verdict(&self) -> Verdict {
        self.verdict.or(self.symptom.as_ref().map(|symptom| symptom.verdict)).unwrap_or(Verdict::Wrong)
    }

    pub fn repro(&self) -> Option<Repro> {
        Some(Repro::in_company(self.case.clone()?, self.company.clone(), self.place, self.then.clone()))
    }

    /// As [`Self::repro`], for a user who asks for it.
    pub fn runnable(&self) -> Result<Repro> {
        self.repro().with_context(|| format!("{}: {}", self.id, Self::WITHHELD))
    }

    /// What a case must have, besides what `when` says. A reading says all of that by itself.
    pub fn needs(&self) -> Trigger {
        let has_trigger = self.symptom.as_ref().is_some_and(|symptom| symptom.reading.is_none());
        if has_trigger { Trigger::named(&self.trigger) } else { Trigger::default() }
    }

    pub fn has_operator_of(&self, failure: &Failure) -> bool {
        self.operators.is_empty()
            || failure.repro().case().windows().iter().any(|own| self.operators.contains(&own.op()))
    }

    /// A network has most words somewhere. So words about one node do not make it an entry's, without hard evidence.
    pub fn can_tell(&self, failure: &Failure) -> bool {
        let symptom = &failure.symptom;
        let has_evidence = symptom.is_its_own_trigger()
            || symptom.text.is_some()
            || [SATURATED, STRAY_STEPS, UNEVEN_TIE].iter().any(|own| symptom.has_misreading(own));
        failure.repro().case().network.is_none()
            || has_evidence
            || self.symptom.as_ref().is_some_and(|own| own.evidence().is_some())
            || self.needs().features.is_about_a_graph()
            || self.when.iter().any(|clause| clause.holds_as_a_graph(failure))
    }

    /// Whether it is about quantised values that are rounded another way.
    pub fn is_about_rounding(&self) -> bool {
        let names = |word: &String| [STRAY_STEPS, UNEVEN_TIE].iter().any(|own| word.contains(own));
        let clauses = self.when.iter().cloned().map(String::from);
        self.verdict() == Verdict::Ambiguous || clauses.chain(self.trigger.clone()).any(|word| names(&word))
    }

    /// Whether `failure` has all that the entry asks for, apart from a stored symptom.
    pub fn reaches(&self, failure: &Failure) -> bool {
        self.has_operator_of(failure)
            && self.can_tell(failure)
            && self.when.iter().all(|clause| clause.holds_for(failure))
            && self.needs().is_in(&failure.words)
    }

    pub fn owns(&self, failure: &Failure) -> bool {
        let admits = |symptom: &Symptom| symptom.admits(&failure.symptom);
        self.symptom.as_ref().map_or(failure.standing == Standing::Stock, admits) && self.reaches(failure)
    }

    /// The words of the case of `failure` by which it is this entry's.
    pub fn words_of(&self, failure: &Failure) -> Vec<Word> {
        let asked = self.when.iter().flat_map(Clause::words).chain(self.needs().words());
        asked.filter(|&word| failure.words.has(word)).collect()
    }

    /// `entries`, with those that differ only in their cases, operators and CPUs joined to the first of them.
    pub fn distinct(entries: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut distinct: Vec<Self> = Vec::new();
        for entry in entries {
            match distinct.iter_mut().find(|own| own.has_the_form_of(&entry)) {
                Some(own) => own.widen(&entry),
                None => distinct.push(entry),
            }
        }
        distinct
    }

    pub fn has_the_form_of(&self, other: &Self) -> bool {
        let alike =
            |own: &Symptom| other.symptom.as_ref().is_none_or(|others| own.admits(others) && others.admits(own));
        let is_same_bug = self.trigger == other.trigger
            && (self.case != other.case || self.gives == other.gives || other.gives.is_none());
        is_same_bug && self.symptom.as_ref().map_or(other.symptom.is_none(), alike)
    }

    /// Takes in the operators of `other`, and its CPUs if it has the same case.
    pub fn widen(&mut self, other: &Self) {
        fn union<T: Ord + Copy>(own: &mut Vec<T>, other: &[T]) {
            own.extend(other);
            own.sort();
            own.dedup();
        }
        union(&mut self.operators, if self.symptom.is_some() { &other.operators } else { &[] });
        union(&mut self.cpus, if self.case == other.case { &other.cpus } else { &[] });
    }
}

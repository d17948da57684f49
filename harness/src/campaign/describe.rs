//! Writes what triage found out as findings, with what every backend of the run does on each minimal case.

use super::contrast::{Contrasts, Needs};
use crate::explain;
use crate::features::Feature;
use crate::judge::Kind;
use crate::run::{Backend, Observed, Repro, RunSettings, Target};
use crate::signature::{Signature, Symptom};
use crate::store::{Behaviour, Finding, Known, Status, Variant};
use crate::triage::{Bug, Form, Triage};
use convict_core::Case;
use convict_core::oracle::Reading;
use std::collections::HashMap;

/// Describes the findings of one backend.
#[derive(Default)]
pub struct Describer {
    /// By case, and the case after it.
    behaviour: HashMap<(Case, Option<Case>), (Vec<Behaviour>, Needs)>,
    contrasts: Contrasts,
}

impl Describer {
    /// Their sightings are left to the caller.
    pub fn findings(
        &mut self,
        triage: &Triage,
        accused: &Backend,
        backends: &[Backend],
        known: &Known,
    ) -> Vec<Finding> {
        let mut findings = Vec::new();
        for bug in triage.bugs() {
            let Some(observed) = &bug.forms[0].observed else { continue };
            let key = (observed.repro.case().clone(), observed.repro.then_case().cloned());
            let ask = || (behaviour(observed, accused, backends), self.contrasts.needs(bug.forms[0], accused));
            let (behaviour, needs) = self.behaviour.entry(key).or_insert_with(ask).clone();
            let mut finding = Finding {
                behaviour,
                needs_one_thread: needs.one_thread,
                also_on_cpu: needs.also_on_cpu,
                pass: needs.pass,
                ..finding(&bug, observed, &accused.target)
            };
            bug.listed.iter().for_each(|listed| known.annotate(&listed.id, &mut finding, Status::Known));
            findings.push(finding);
        }
        for listed in triage.fixed() {
            let Some(entry) = known.entries.iter().find(|entry| entry.id == listed.id) else { continue };
            let mut finding = Finding::new(
                entry.id.clone(),
                &accused.target,
                entry.verdict,
                entry.trigger.clone(),
                entry.case.clone(),
            );
            (finding.then, finding.message) = (entry.then.clone(), "its minimal case now passes".into());
            known.annotate(&listed.id, &mut finding, Status::Fixed);
            findings.push(finding);
        }
        findings
    }
}

/// The offset of the first output that differs.
fn position(observed: &Observed) -> Option<i64> {
    observed.judgement.positions.first().copied().filter(|_| observed.repro.then.is_none())
}

/// A backend that cannot be asked, because the run is ending, is left out.
fn behaviour(own: &Observed, accused: &Backend, backends: &[Backend]) -> Vec<Behaviour> {
    let of = |backend: &Backend| {
        let other = || backend.executor().run_one(&own.repro, RunSettings::HURRIED).ok();
        let observed = if std::ptr::eq(backend, accused) { Some(own.clone()) } else { other() };
        Some(Behaviour::new(&backend.target, &observed?, position(own)))
    };
    backends.iter().filter_map(of).collect()
}

fn finding(bug: &Bug, observed: &Observed, target: &Target) -> Finding {
    let (form, judgement) = (bug.forms[0], &observed.judgement);
    let mut variants = Variant::distinct(bug.forms.iter().map(|form| variant(form, target)));
    let Variant { trigger, case, then, symptom, operators, cpus, .. } = variants.remove(0);
    let answer = observed.answer().filter(|_| then.is_none() && judgement.kind != Some(Kind::Validation));
    let rule = match &judgement.class {
        Some(class) if then.is_none() => explain::rule(&form.repro.subject, class, judgement.kind),
        _ => "One model must not affect the next in the same process.".into(),
    };
    let misreadings = answer.map(|answer| explain::misreadings(&form.repro.subject, answer)).unwrap_or_default();
    let mut aliases: Vec<String> = bug.forms.iter().map(|form| form.released_id()).collect();
    // An id that differs from this one's only by its suffix belongs to another finding.
    aliases.retain(|alias| bug.listed.is_none() && !bug.id.starts_with(alias));
    aliases.sort();
    aliases.dedup();
    Finding {
        aliases,
        kind: judgement.kind,
        hits: bug.hits,
        message: judgement.message.clone(),
        then,
        control: form.control.clone(),
        boundary: form.boundary.clone(),
        flaky: form.flaky,
        position: position(observed),
        rule,
        misreadings: recurring(misreadings, &form.signature.symptom),
        symptom,
        operators,
        cpus,
        variants,
        ..Finding::new(bug.id.clone(), target, form.signature.symptom.verdict, trigger, case)
    }
}

/// Several misreadings can fit a minimal case by chance. Those that fit the bug's other cases too are the ones to tell.
fn recurring(mut misreadings: Vec<String>, symptom: &Symptom) -> Vec<String> {
    let recurs = |one: &String| symptom.misreadings.iter().flatten().any(|own| own == one);
    if misreadings.iter().any(recurs) {
        misreadings.retain(recurs);
    }
    misreadings
}

fn variant(form: &Form, target: &Target) -> Variant {
    Variant {
        id: form.signature.id(),
        trigger: words(&form.signature, &form.repro),
        case: form.repro.case().clone(),
        then: form.repro.then_case().cloned(),
        symptom: Some(form.signature.symptom.clone()),
        operators: form.seen_on.iter().copied().collect(),
        cpus: vec![target.cpu_for(form.repro.case())],
        version: Some(target.version().into()),
    }
}

fn words(signature: &Signature, repro: &Repro) -> Vec<String> {
    // The reading is the cause, but people know an empty window by what empties it.
    let empties = |&feature: &Feature| {
        signature.symptom.reading == Some(Reading::EmptyWindow) && repro.subject.profile.all.has(feature)
    };
    let cause = [Feature::PadGeKernel, Feature::Dilation].into_iter().find(empties);
    signature.words().into_iter().chain(cause.map(|feature| feature.to_string())).collect()
}

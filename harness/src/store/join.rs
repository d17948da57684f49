//! Joins the records of one finding from several runs and backends, and groups findings by their cause.

use super::{Finding, Status};
use crate::signature::{Relation, Signature, relate, suffixed};
use convict_backends::Spec;
use std::collections::HashSet;

/// The signatures of a finding's forms.
fn signatures(finding: &Finding) -> Vec<Signature> {
    let target = finding.backend.parse::<Spec>().map_or(finding.backend.clone(), |spec| spec.accused());
    finding.forms().iter().map(|form| form.signature(&target, finding.verdict)).collect()
}

/// The closest relation between a form of `a` and a form of `b`.
fn closest(a: &[Signature], b: &[Signature]) -> Relation {
    a.iter().flat_map(|a| b.iter().map(move |b| relate(a, b))).max().unwrap_or(Relation::Different)
}

/// The id without the suffix that tells it from another's.
fn stem(id: &str) -> &str {
    id.rsplit_once('-').filter(|(_, suffix)| suffix.len() == 4).map_or(id, |(stem, _)| stem)
}

/// The runs and backends that have shown it.
fn seen_in(finding: &Finding) -> HashSet<[&String; 3]> {
    finding.sightings.iter().map(|own| [&own.run, &own.backend, &own.version]).collect()
}

fn are_one(a: &Finding, b: &Finding) -> bool {
    let named = a.is_named(&b.id) || b.is_named(&a.id);
    if !named && stem(&a.id) != stem(&b.id) {
        return false;
    }
    // An entry of the known list, and a record with no symptom, have only their ids to go by.
    if a.symptom.is_none() || b.symptom.is_none() || a.status != Status::New && b.status != Status::New {
        return if a.symptom.is_some() && b.symptom.is_some() { a.id == b.id } else { named };
    }
    // Triage has told these two apart, and it could run them.
    if a.id != b.id && !seen_in(a).is_disjoint(&seen_in(b)) {
        return false;
    }
    let [mut own, mut other] = [a, b].map(signatures);
    if a.version != b.version {
        own.iter_mut().chain(&mut other).for_each(|signature| signature.symptom.site = None);
    }
    let same = [closest(&own, &other), closest(&other, &own)].map(|relation| relation == Relation::Same);
    if named { same.contains(&true) } else { !same.contains(&false) }
}

/// One record for each finding. Where two findings have one id, the later gets a suffix.
pub fn by_finding(mut records: Vec<Finding>) -> Vec<Finding> {
    records.sort_by_cached_key(|record| {
        let first_run = record.sightings.iter().map(|sighting| sighting.run.clone()).min();
        (record.status == Status::New, first_run, record.id.clone(), record.backend.clone(), record.case.to_string())
    });
    let (mut findings, mut later): (Vec<Finding>, Vec<Finding>) = (Vec::new(), Vec::new());
    for record in records {
        let taken = findings.iter().any(|finding| finding.id == record.id);
        match findings.iter_mut().chain(&mut later).find(|finding| are_one(finding, &record)) {
            Some(finding) => finding.merge(record),
            None if taken => later.push(record),
            None => findings.push(record),
        }
    }
    for mut finding in later {
        let taken = |id: &str| findings.iter().any(|other| other.id == id);
        finding.id = suffixed(stem(&finding.id).into(), &signatures(&finding)[0], taken);
        findings.push(finding);
    }
    findings
}

/// Gives related findings one `cause`: the id of the first of them.
///
/// A chain of likenesses can join anything, so each must be related to the one with the widest trigger. A finding
/// that has no trigger joins through any member, and nothing with a trigger joins through it.
pub fn name_causes(findings: &mut [Finding]) {
    let forms: Vec<_> =
        findings.iter().map(|one| if one.symptom.is_some() { signatures(one) } else { vec![] }).collect();
    let related =
        |a: usize, b: usize| closest(&forms[a], &forms[b]).max(closest(&forms[b], &forms[a])) != Relation::Different;
    let words = |nth: usize| forms[nth][0].trigger.presences().len();
    let mut order: Vec<usize> = (0..findings.len()).filter(|&nth| !forms[nth].is_empty()).collect();
    order.sort_by_key(|&nth| (words(nth) == 0, words(nth)));
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for nth in order {
        let joins = |group: &&mut Vec<usize>| {
            group.iter().take(if words(nth) == 0 { usize::MAX } else { 1 }).any(|&other| related(nth, other))
        };
        match groups.iter_mut().find(joins) {
            Some(group) => group.push(nth),
            None => groups.push(vec![nth]),
        }
    }
    for group in groups {
        let cause = group.iter().min().map(|&first| findings[first].id.clone());
        group.into_iter().for_each(|nth| findings[nth].cause = cause.clone());
    }
}

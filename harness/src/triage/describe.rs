//! Writes a group out as a finding.

use super::Bench;
use super::evidence::Evidence;
use super::examine::aftermath;
use super::group::Group;
use crate::backend::{Backend, Checked};
use crate::explain;
use crate::features::{Feature, Profile};
use crate::judge::{Class, Subject};
use crate::store::{Behaviour, Entry, Finding, Status};
use anyhow::Result;
use convict_core::oracle::Reading;

fn outline(backend: &Backend, group: &Group) -> Finding {
    let id = group.trigger.id(&backend.spec.accused(), &group.class, &group.case);
    let mut trigger = group.trigger.words.clone();
    // The reading is the cause, but people know it by what empties the window.
    if matches!(group.class, Class::Unclear { reading: Reading::EmptyWindow, .. }) {
        let features = Profile::of(&group.case).all;
        trigger.extend(
            [Feature::PadGeKernel, Feature::Dilation].into_iter().find(|&f| features.has(f)).map(|f| f.to_string()),
        );
    }
    Finding {
        then: group.then.clone(),
        ..Finding::new(id, backend, group.class.verdict(), trigger, group.case.clone())
    }
}

/// With what every backend of the run does on the minimal case. `checked` is what the accused did.
/// The group keeps the evidence.
pub fn finding(bench: &mut Bench, group: &mut Group, checked: &Checked) -> Result<Finding> {
    let (accused, subject) = (bench.lease.backend, Subject::new(group.case.clone()));
    let position = checked.judgement.positions.first().copied().filter(|_| group.then.is_none());
    let mut behaviour = Vec::new();
    for backend in bench.backends {
        let other = match &group.then {
            _ if std::ptr::eq(backend, accused) => None,
            Some(then) => Some(aftermath(&mut backend.lease(), &group.case, then)?),
            None => Some(backend.lease().check(&subject)?),
        };
        behaviour.push(Behaviour::new(backend, group.case.dtype, other.as_ref().unwrap_or(checked), position));
    }
    let kind = checked.judgement.kind;
    let misreadings = group.evidence.insert(Evidence::of(&subject, &group.class, checked)).misreadings.clone();
    Ok(Finding {
        kind,
        position,
        behaviour,
        message: checked.judgement.message.clone(),
        rule: explain::rule(&subject, &group.class, kind),
        misreadings,
        ..outline(accused, group)
    })
}

pub fn fixed(backend: &Backend, entry: &Entry) -> Finding {
    let mut finding = Finding::new(String::new(), backend, entry.verdict, entry.trigger.clone(), entry.case.clone());
    (finding.then, finding.message) = (entry.then.clone(), "its minimal case now passes".into());
    entry.annotate(&mut finding, Status::Fixed);
    finding
}

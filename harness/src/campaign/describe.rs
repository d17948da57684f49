//! Adds to each finding what every backend of the run does on its minimal case, and tests what a list says of it.

use super::contrast::{Contrasts, Needs};
use crate::finding::{Behaviour, Finding, RealCase, Status};
use crate::judge::Verdict;
use crate::run::{Backend, RunSettings, TimeLimit};
use crate::triage::agrees;
use convict_core::Case;
use std::collections::HashMap;

/// Describes the findings of one backend.
#[derive(Default)]
pub struct Describer {
    /// By id and case.
    others: HashMap<(String, Case), (Vec<Behaviour>, Needs)>,
    claims: HashMap<(String, Case), (Option<String>, Option<RealCase>)>,
    contrasts: Contrasts,
}

impl Describer {
    pub fn describe(&mut self, finding: &mut Finding, accused: &Backend, backends: &[Backend]) {
        if finding.unshrunk || finding.status == Status::Fixed {
            return;
        }
        let ask = || (behaviour(finding, backends), self.contrasts.needs(finding, accused));
        let key = (finding.id.clone(), finding.case.clone());
        let (behaviour, needs) = self.others.entry(key.clone()).or_insert_with(ask).clone();
        (finding.behaviour, finding.needs_one_thread, finding.also_on_cpu) =
            (behaviour, needs.one_thread, needs.also_on_cpu);
        if finding.status == Status::Known {
            let test = || (tested_pass(finding, accused), tested_real_case(finding, accused));
            (finding.pass, finding.real_case) = self.claims.entry(key).or_insert_with(test).clone();
        }
    }
}

/// The listed pass, if the case is right without it here.
fn tested_pass(finding: &Finding, accused: &Backend) -> Option<String> {
    let pass = finding.pass.clone().filter(|_| accused.target.description.slowness.is_none())?;
    let cure = accused.start_other(&accused.target.spec.without_passes(&[&pass])?)?;
    agrees(&cure, &finding.repro()).then_some(pass)
}

/// The listed real layer, if it fails here.
fn tested_real_case(finding: &Finding, accused: &Backend) -> Option<RealCase> {
    let listed = finding.real_case.clone().filter(|_| accused.target.description.slowness.is_none())?;
    let observed = accused.executor().run_one(&listed.case.into(), RunSettings::HURRIED).ok()?;
    (observed.judgement.verdict == finding.verdict).then(|| RealCase::of(&observed))
}

/// In the order of `backends`, and then any baseline. One that cannot be asked, because the run is ending, is left out.
fn behaviour(finding: &Finding, backends: &[Backend]) -> Vec<Behaviour> {
    let (repro, mut seen) = (finding.repro(), finding.behaviour.clone());
    let time = if finding.verdict == Verdict::Hangs { TimeLimit::Short } else { TimeLimit::Full };
    let of = |backend: &Backend| {
        let target = &backend.target;
        let own = seen.iter().position(|own| own.backend == target.label() && own.version == target.version());
        own.map(|own| seen.remove(own)).or_else(|| {
            let observed = backend.executor().run_one(&repro, RunSettings { time, ..RunSettings::HURRIED }).ok()?;
            Some(Behaviour::new(target, &observed, finding.position))
        })
    };
    let all: Vec<Behaviour> = backends.iter().filter_map(of).collect();
    [all, seen].concat()
}

//! The runs that triage makes on one backend: shrinking, confirming, and looking for a failure's history.

use crate::backend::{Checked, Lease};
use crate::campaign::Ran;
use crate::judge::{Class, Judgement, Kind, Subject, Verdict};
use crate::shrink::{Shrinker, Trial};
use anyhow::Result;
use convict_core::{Case, Data, Recipe};
use std::collections::HashMap;

/// Shrinks converge on the same few small cases, so most of their runs are repeats.
const CACHED: usize = 5_000;

#[derive(Default)]
pub struct Examiner {
    cache: HashMap<Case, (Verdict, Option<Class>)>,
    /// Every run gets a fresh worker.
    wary: bool,
}

pub struct Minimal {
    pub case: Case,
    /// The most similar case that passes.
    pub control: Option<Case>,
    /// A candidate made from the minimal case that is `wrong`, if there is one.
    pub wrong_nearby: Option<Case>,
    /// How many candidates were really run.
    pub runs: usize,
    /// Why the shrink stopped early, if it did.
    pub cut_short: Option<anyhow::Error>,
}

/// The class of what `then` does after `case`, as a failure of `case`.
pub fn aftermath(lease: &mut Lease, case: &Case, then: &Case) -> Result<Checked> {
    let mut checked = lease.check_after(&[case], &Subject::new(Case { isa: case.isa, ..then.clone() }))?;
    checked.judgement.class = checked.judgement.class.map(Class::in_the_next_model);
    Ok(checked)
}

/// Runs a failure in a fresh worker: `case` alone, or `case` and `then`.
pub fn replay(lease: &mut Lease, case: &Case, then: Option<&Case>) -> Result<Checked> {
    match then {
        Some(then) => aftermath(lease, case, then),
        None => lease.check_after(&[], &Subject::new(case.clone())),
    }
}

/// Like [`replay`], but a case by itself may run in a used worker.
pub fn rerun(lease: &mut Lease, case: &Case, then: Option<&Case>) -> Result<Checked> {
    if then.is_some() { replay(lease, case, then) } else { lease.check(&Subject::new(case.clone())) }
}

/// The node of a chain that fails as `class`, run without its neighbours, if its own shape explains that failure.
/// A neighbour that gets another shape refuses it or computes with it, in as many ways as there are neighbours.
pub fn bare_failure(lease: &mut Lease, chain: &Case, class: &Class) -> Result<Option<(Ran, Judgement)>> {
    if !chain.has_neighbours() || class.verdict() == Verdict::Crashes {
        return Ok(None);
    }
    let bare = Case { before: vec![], after: vec![], data: Data::Recipe(Recipe::Ints, 1), ..chain.clone() };
    let ran = Ran::solo(lease, vec![Subject::new(bare).into()])?;
    Ok(ran.judgements[0].clone().filter(|own| own.kind == Some(Kind::Shape)).map(|own| (ran, own)))
}

impl Examiner {
    /// For a failure whose shrink was led astray by what earlier candidates did to the worker.
    pub fn wary() -> Self {
        Self { wary: true, ..Self::default() }
    }

    /// Shrinks `case`, which fails as `class`: by itself, or in what it does to `then`.
    pub fn minimise(&mut self, lease: &mut Lease, case: &Case, then: Option<&Case>, class: &Class) -> Minimal {
        if self.cache.len() > CACHED {
            self.cache.clear();
        }
        lease.patient = true;
        let mut runs = 0;
        let mut run = |candidate: &Case| {
            let (verdict, found) = match (then, self.cache.get(candidate)) {
                (None, Some(cached)) => cached.clone(),
                (None, None) => {
                    runs += 1;
                    if self.wary {
                        lease.supervisor().replace_worker(candidate);
                    }
                    // The minimal case is confirmed in a fresh worker, so a crash that is sought needs no rerun here.
                    let check = if class.verdict() == Verdict::Crashes { Lease::check_once } else { Lease::check };
                    let judgement = check(lease, &Subject::new(candidate.clone()))?.judgement;
                    self.cache.entry(candidate.clone()).or_insert((judgement.verdict, judgement.class)).clone()
                }
                (Some(then), _) => {
                    runs += 1;
                    let judgement = aftermath(lease, candidate, then)?.judgement;
                    (judgement.verdict, judgement.class)
                }
            };
            Ok(match verdict {
                _ if found.as_ref() == Some(class) => Trial::FailsTheSameWay,
                Verdict::Agrees => Trial::Agrees,
                Verdict::Wrong => Trial::Wrong,
                _ => Trial::Other,
            })
        };
        let mut shrinker = Shrinker::new(case.clone(), class, &mut run);
        let cut_short = shrinker.shrink().err();
        let (control, case, wrong_nearby) = (shrinker.control(), shrinker.case, shrinker.wrong_nearby);
        Minimal { case, control, wrong_nearby, runs, cut_short }
    }

    /// Drops what is remembered of a case whose result turned out not to repeat.
    pub fn forget(&mut self, case: &Case) {
        self.cache.remove(case);
    }
}

//! Shrinks a failure. Each step keeps its verdict, its operator, its hard evidence and its standing.

use super::confirm::bystander;
use super::{trial, trial_within};
use crate::features::Threshold;
use crate::judge::Verdict;
use crate::run::{Backend, Executor, Repro, RunSettings, TimeLimit};
use crate::shrink::{Freedom, Shrinker, Step};
use crate::signature::Failure;
use anyhow::Result;
use convict_core::Case;
use std::cell::OnceCell;
use std::time::{Duration, Instant};

/// How many of the other failures that a shrink met are kept.
const OTHERS: usize = 4;
/// In a larger company than this, only the case that the failure is about is shrunk.
const SHRUNK_COMPANY: usize = 8;
/// Where passing takes far longer than failing, a large candidate gets this long, and so many times what the failure took.
const CUTOFF: Duration = Duration::from_secs(1);
const SLOWER: u32 = 3;

pub struct Minimal {
    pub failure: Failure,
    /// The most similar case that passes.
    pub control: Option<Case>,
    /// Where a large case starts to fail.
    pub threshold: Option<Threshold>,
    /// The last candidate that failed in each other way.
    pub others: Vec<Failure>,
    pub runs: usize,
}

/// Each step must be `allowed`, and be right on `cure` if there is one.
pub fn minimise(
    executor: &mut Executor,
    failure: &Failure,
    cure: Option<&Backend>,
    allowed: &dyn Fn(&Failure) -> bool,
) -> Result<Minimal> {
    let mut minimal = Minimal { failure: failure.clone(), control: None, threshold: None, others: vec![], runs: 0 };
    if failure.symptom.unrepeatable {
        return Ok(minimal);
    }
    let cutoff = cutoff(executor, failure)?;
    let mut attempt = |minimal: &mut Minimal, repro: Repro| {
        let cutoff = cutoff.filter(|_| repro.subject.is_large());
        let (verdict, found) = match cutoff {
            Some(limit) => trial_within(executor, &repro, TimeLimit::Exactly(limit), false)?,
            None => trial(executor, &repro, failure.symptom.verdict)?,
        };
        minimal.runs += 1;
        Ok(match found {
            _ if cutoff.is_some() && [Verdict::Hangs, Verdict::Unsupported].contains(&verdict) => Step::TooDear,
            Some(found)
                if failure.is_like(&found) && allowed(&found) && cure.is_none_or(|cure| agrees(cure, &repro)) =>
            {
                minimal.failure = Failure { pass: failure.pass, ..found };
                Step::FailsTheSameWay
            }
            Some(found) if !failure.is_like(&found) => {
                minimal.others.retain(|other| !other.is_like(&found));
                minimal.others.push(found);
                Step::Other
            }
            _ if verdict == Verdict::Agrees => Step::Agrees,
            _ if verdict == Verdict::Unsupported => Step::Unsupported,
            _ => Step::Other,
        })
    };
    thin_out(&mut minimal, &mut attempt)?;
    let freedom = match &failure.symptom {
        own if own.is_its_own_trigger() || own.text.is_some() => Freedom::EvenPads,
        own if own.evidence().is_some() => Freedom::AnyFeatures,
        _ => Freedom::None,
    };
    let company = Some(minimal.failure.repro().company.len()).filter(|&count| count <= SHRUNK_COMPANY).unwrap_or(0);
    for member in (0..company).map(Some).chain([None]) {
        let start = minimal.failure.repro().clone();
        let mut run = |case: &Case| {
            with_member(&start, member, case).map_or(Ok(Step::Other), |repro| attempt(&mut minimal, repro))
        };
        let case = member.map_or(start.case(), |nth| &start.company[nth].case).clone();
        if member.is_some() && run(&bystander())? == Step::FailsTheSameWay {
            continue;
        }
        let mut shrinker = Shrinker::new(case, freedom, &mut run);
        shrinker.shrink()?;
        let found = (shrinker.control().filter(|_| start.company.is_empty()), shrinker.threshold());
        (minimal.control, minimal.threshold) = found;
    }
    minimal.others.drain(..minimal.others.len().saturating_sub(OTHERS));
    Ok(minimal)
}

/// How long each large candidate may run, if that is less than the usual limit.
fn cutoff(executor: &mut Executor, failure: &Failure) -> Result<Option<Duration>> {
    let is_dear = executor.target().description.has_slow_grids && failure.repro().subject.is_large();
    if !is_dear || failure.symptom.verdict == Verdict::Hangs {
        return Ok(None);
    }
    let start = Instant::now();
    trial_within(executor, failure.repro(), TimeLimit::Full, false)?;
    Ok(Some(CUTOFF + start.elapsed() * SLOWER))
}

/// Drops ever smaller parts of the company, for as long as the failure stays.
fn thin_out(minimal: &mut Minimal, attempt: &mut dyn FnMut(&mut Minimal, Repro) -> Result<Step>) -> Result<()> {
    let mut part = minimal.failure.repro().company.len();
    while part > 0 {
        let mut start = 0;
        while let Some(mut fewer) = Some(minimal.failure.repro().clone()).filter(|own| start < own.company.len()) {
            let end = (start + part).min(fewer.company.len());
            fewer.company.drain(start..end);
            fewer.place -= fewer.place.clamp(start, end) - start;
            start += if attempt(minimal, fewer)? == Step::FailsTheSameWay { 0 } else { part };
        }
        part = if part == 1 { 0 } else { part.div_ceil(2) };
    }
    Ok(())
}

/// `repro` with `case` in the place of one of its company, or else of its own. `None` if the others cannot go with it.
fn with_member(repro: &Repro, member: Option<usize>, case: &Case) -> Option<Repro> {
    let (mut own, mut company) = (repro.case().clone(), repro.company_cases());
    *member.map_or(&mut own, |nth| &mut company[nth]) = case.clone();
    let fits = |other: &Case| {
        let moved = Case { opset: own.opset, ..other.clone() };
        moved.check_limits().is_ok() && !moved.is_large() && moved.plan().err() == other.plan().err()
    };
    company
        .iter()
        .all(fits)
        .then(|| Repro::in_company(own.clone(), company.clone(), repro.place, repro.then_case().cloned()))
}

/// Whether `backend` gets `repro` right.
pub fn agrees(backend: &Backend, repro: &Repro) -> bool {
    // A case that hangs there does not agree, so it need not be waited for.
    let observed = backend.executor().run_one(repro, RunSettings { time: TimeLimit::Short, ..RunSettings::HURRIED });
    observed.is_ok_and(|observed| observed.judgement.verdict == Verdict::Agrees)
}

/// The backend with none of its optimiser's passes, which is started when it is first needed.
#[derive(Default)]
pub struct Passes(OnceCell<Option<Backend>>);

impl Passes {
    /// Names the one pass without which the case of `failure` is right, by halving. Returns the backend without it.
    pub fn cure(&self, backend: &Backend, failure: &mut Failure) -> Option<Backend> {
        let (target, repro, mut passes) = (&backend.target, &failure.repro().clone(), backend.target.spec.passes());
        let start = |passes: &[&str]| backend.start_other(&target.spec.without_passes(passes)?);
        // An emulated runtime takes many seconds to start, and a flaky case may pass by chance.
        let is_quick_and_sure = target.description.slowness.is_none() && !repro.subject.is_large() && !failure.flaky;
        if passes.is_empty() || !is_quick_and_sure || !agrees(self.0.get_or_init(|| start(passes)).as_ref()?, repro) {
            return None;
        }
        while passes.len() > 1 {
            let (first, rest) = passes.split_at(passes.len() / 2);
            passes = if agrees(&start(first)?, repro) { first } else { rest };
        }
        // It may have taken several together.
        start(passes).filter(|cure| agrees(cure, repro)).inspect(|_| failure.pass = Some(passes[0]))
    }
}

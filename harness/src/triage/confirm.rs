//! Finds the least that a failure needs in order to repeat: nothing, the other cases of its model, or an earlier model.

use super::trial;
use crate::judge::Verdict;
use crate::run::{Executor, Observed, Repro, RunSettings, Worker};
use crate::signature::{Failure, Standing, Symptom, is_same_failure};
use anyhow::Result;
use convict_core::{Case, Op};
use std::sync::Arc;

/// Fresh workers that a failure gets to show in. One that shows half the time is then missed once in 32.
const CHANCES: usize = 5;
/// What could be chance is worse once it has shown this often, and never on the baseline. A failure that both builds
/// have equally often passes that once in 256.
const PROOF: usize = 8;
const MOST_ROUNDS: usize = 32;

/// A case that every backend gets right.
pub fn bystander() -> Case {
    Case { opset: 12, ..Case::plain(Op::MaxPool, 1) }
}

/// `seen` as it is in a model of its own, if it has the same verdict there.
pub fn alone(executor: &mut Executor, seen: Failure) -> Result<Failure> {
    let was_alone = seen.observed.past.last().is_none_or(|model| model.company.is_empty());
    if was_alone || seen.observed.is_displaced {
        return Ok(seen);
    }
    let again = trial(executor, seen.repro(), seen.symptom.verdict)?.1;
    Ok(again.filter(|again| again.symptom.verdict == seen.symptom.verdict).unwrap_or(seen))
}

/// `seen` with the company that it needs. `None` if it only took longer than a short time limit.
/// A refusal like one that went `astray` is taken for that.
pub fn with_company(executor: &mut Executor, seen: &Failure, astray: &mut Vec<Failure>) -> Result<Option<Failure>> {
    let is_alike = |own: &&Failure| {
        own.standing == seen.standing && own.observed.judgement.message == seen.observed.judgement.message
    };
    if let Some(earlier) = astray.iter().find(is_alike) {
        executor.backend.end_idle_workers();
        return Ok(Some(earlier.clone()));
    }
    let failure = find_company(executor, seen)?;
    let needs_past = |own: &Failure| own.symptom.late || own.symptom.unrepeatable;
    astray.extend(failure.clone().filter(|own| seen.symptom.text.is_some() && needs_past(own)));
    Ok(failure)
}

fn find_company(executor: &mut Executor, seen: &Failure) -> Result<Option<Failure>> {
    let Observed { repro, past, was_hurried, is_displaced, .. } = &seen.observed;
    if seen.symptom.verdict == Verdict::Hangs && !is_displaced {
        // With the full limit, the executor has waited for it in a fresh worker.
        return if *was_hurried { settle(executor, seen, repro) } else { Ok(Some(seen.clone())) };
    }
    let members: Vec<_> = past.last().map_or(repro, |model| model).members().cloned().collect();
    let place = members.iter().position(|one| Arc::ptr_eq(one, &repro.subject)).unwrap_or(0);
    let model = Repro::of_model(members, place);
    let is_shared = repro.company.is_empty() && !model.company.is_empty();
    for repro in [repro].into_iter().chain(is_shared.then_some(&model)) {
        if let Some(failure) = settle(executor, seen, repro)? {
            return Ok(Some(failure));
        }
    }
    if let Some((culprit, victim)) = blame_past(executor, seen, &model)? {
        // An invalid node can read past its own buffers, and then any earlier model changes what it does.
        for then in [bystander()].into_iter().chain(victim.subject.oracle.is_ok().then(|| victim.case().clone())) {
            if let Some(failure) = settle(executor, seen, &culprit.followed_by(then))? {
                return Ok(Some(failure));
            }
        }
    }
    let symptom = Symptom { unrepeatable: true, rule: seen.symptom.rule, ..Symptom::bare(seen.symptom.verdict) };
    Ok(Some(Failure { symptom, flaky: true, standing: seen.standing.unproven(), ..seen.clone() }))
}

/// How `repro` fails in fresh workers with the verdict of `like`, without the evidence that varies between them.
/// `None` if it does so too seldom to tell from chance.
pub fn settle(executor: &mut Executor, like: &Failure, repro: &Repro) -> Result<Option<Failure>> {
    let (verdict, mut shown, mut theirs, mut rounds) = (like.symptom.verdict, Vec::<Failure>::new(), Vec::new(), 0);
    // Stray memory and a damaged heap give another result each time, in both builds.
    let by_chance = matches!(verdict, Verdict::Wrong | Verdict::Crashes | Verdict::AcceptsInvalid);
    let wanted = |shown: &[Failure], is_stock: bool| match shown.first().map(|first| first.standing) {
        Some(Standing::Worse(_)) if by_chance && !is_stock => PROOF,
        _ => 1 + usize::from(by_chance),
    };
    let mut is_stock = false;
    while shown.len() < wanted(&shown, is_stock) && rounds < if shown.is_empty() { CHANCES } else { MOST_ROUNDS } {
        // Two builds are compared on many heaps, since what is fatal on one heap need not be on another.
        let heap = (rounds > 0 && executor.target().has_baseline).then_some(rounds as u64);
        let settings = RunSettings { heap, ..RunSettings::FRESH };
        let observed = executor.run_one(repro, settings)?;
        let failure = Failure::of(&observed, executor.target()).filter(|own| own.symptom.verdict == verdict);
        let other = executor.baseline().filter(|_| observed.baseline.is_none());
        theirs.extend(other.map(|other| other.run_one(repro, settings)).transpose()?);
        theirs.extend(observed.baseline.map(|other| *other));
        let varies = theirs.iter().any(|other| !is_same_failure(other, &theirs[0]));
        is_stock |= varies && theirs.iter().any(|other| other.judgement.verdict == verdict);
        is_stock |= failure.as_ref().is_some_and(|own| own.standing == Standing::Stock);
        shown.extend(failure);
        rounds += 1;
    }
    let Some(mut failure) = shown.first().filter(|_| shown.len() >= wanted(&shown, is_stock)).cloned() else {
        return Ok(None);
    };
    shown.iter().for_each(|other| failure.symptom.keep_what_recurs(&other.symptom));
    let is_steady = shown.iter().all(|other| is_same_failure(&other.observed, &failure.observed));
    let standing = if is_stock { Standing::Stock } else { failure.standing };
    Ok(Some(Failure { standing, pass: like.pass, flaky: shown.len() < rounds, is_steady, ..failure }))
}

/// The failure of a harmless model after `first`, if that has one there and none by itself.
pub fn next_model(executor: &mut Executor, first: &Repro) -> Result<Option<Failure>> {
    let pair = first.followed_by(bystander());
    let is_harmless = trial(executor, &pair.judged().case.clone().into(), Verdict::Agrees)?.0 == Verdict::Agrees;
    Ok(if is_harmless { trial(executor, &pair, Verdict::Crashes)?.1 } else { None })
}

/// The one earlier model after which `model` fails as `seen` did, and the model that fails.
fn blame_past(executor: &mut Executor, seen: &Failure, model: &Repro) -> Result<Option<(Repro, Repro)>> {
    let (past, verdict) = (&seen.observed.past, seen.symptom.verdict);
    let all: Vec<Repro> = past.iter().take(past.len().saturating_sub(1)).map(|one| (**one).clone()).collect();
    let mut in_turn = |earlier: &[Repro], last: &Repro| {
        let settings = RunSettings { worker: Worker::Shared, ..RunSettings::ALONE };
        let results = executor.run(&[earlier, std::slice::from_ref(last)].concat(), settings)?;
        // No earlier model crashed the first time, so one that does now is the victim.
        let may_be_victim = |nth: usize| nth == earlier.len() || verdict == Verdict::Crashes;
        anyhow::Ok((0..results.len()).find(|&nth| may_be_victim(nth) && results[nth].judgement.verdict == verdict))
    };
    let Some(failing) = in_turn(&all, model)? else { return Ok(None) };
    let (mut earlier, victim) = (&all[..failing], all.get(failing).unwrap_or(model));
    while earlier.len() > 1 {
        let (first, last) = earlier.split_at(earlier.len() / 2);
        earlier = if in_turn(last, victim)?.is_some() { last } else { first };
    }
    Ok(earlier.first().map(|culprit| (culprit.clone(), victim.clone())))
}

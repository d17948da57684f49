//! The listed entries of one backend. Nothing is run until a failure fits an entry.

use super::trial;
use crate::finding::{Entry, Finding, Status, gives};
use crate::judge::Verdict;
use crate::run::{Executor, RunSettings, Target};
use crate::signature::{Failure, Standing, Symptom};
use anyhow::Result;
use convict_backends::setup::version_key;
use convict_backends::{Origin, Release};
use convict_core::Case;

/// Fresh workers in which the case of a user's entry gets to fail as it did, where a used one gave something else.
const SECOND_CHANCES: usize = 4;

/// What the case of an entry does in this run.
enum Today {
    Untried,
    /// It fails as the entry says.
    Fails(Box<Failure>),
    Passes,
    Other,
}

pub struct List(Vec<(Entry, Today)>);

impl List {
    pub fn new(entries: Vec<Entry>) -> Self {
        Self(entries.into_iter().map(|entry| (entry, Today::Untried)).collect())
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.iter().any(|(entry, _)| entry.is_named(id))
    }

    /// An entry excuses what would fail the run only while its own case would fail the run too, as it was stored.
    pub fn owners<'a>(&'a self, failure: &Failure) -> impl Iterator<Item = &'a Entry> {
        let is_in_force = |entry: &Entry, today: &Today| match today {
            _ if failure.standing == Standing::Stock || entry.flaky => true,
            Today::Fails(own) => own.standing != Standing::Stock,
            today => matches!(today, Today::Untried),
        };
        self.0.iter().filter(move |(entry, today)| is_in_force(entry, today) && entry.owns(failure)).map(|own| &own.0)
    }

    /// How the case of the first entry called `id` fails here, if it does.
    pub fn shown(&self, id: &str) -> Option<&Failure> {
        self.0.iter().find_map(|own| match own {
            (entry, Today::Fails(failure)) if entry.id == id => Some(&**failure),
            _ => None,
        })
    }

    /// Runs the cases of the entries that may own `failure`. Returns those that fail in another way.
    pub fn replay_for(&mut self, executor: &mut Executor, failure: &Failure) -> Result<Vec<Failure>> {
        // A crash site is an offset, so in this build it is wherever the entry's case crashes.
        let anywhere = Symptom { site: None, ..failure.symptom.clone() };
        let mut changed = Vec::new();
        for (entry, today) in self.0.iter_mut().filter(|(_, today)| matches!(today, Today::Untried)) {
            let has_moved = entry.symptom.as_ref().is_some_and(|own| own.site.is_some() && own.admits(&anywhere));
            if entry.owns(failure) || has_moved && entry.reaches(failure) {
                changed.extend(replay(executor, entry, today)?);
            }
        }
        Ok(changed)
    }

    /// As [`Self::replay_for`], for each entry whose case may do something else here than where it was stored.
    pub fn replay_the_rest(
        &mut self,
        executor: &mut Executor,
        in_scope: impl Fn(&Case) -> bool,
    ) -> Result<Vec<Failure>> {
        let (target, mut changed) = (executor.target(), Vec::new());
        for (entry, today) in self.0.iter_mut().filter(|(entry, _)| target.has_baseline || may_be_mended(entry, target))
        {
            if matches!(today, Today::Untried) && entry.case.as_ref().is_some_and(&in_scope) {
                changed.extend(replay(executor, entry, today)?);
            }
        }
        Ok(changed)
    }

    /// The user's entries all of whose cases now pass.
    pub fn fixed(&self, target: &Target) -> impl Iterator<Item = Finding> {
        let passes = |id: &str| self.0.iter().all(|(entry, today)| entry.id != id || matches!(today, Today::Passes));
        let fixed = self.0.iter().filter(move |(entry, _)| may_be_mended(entry, target) && passes(&entry.id));
        fixed.map(|(entry, _)| Finding {
            status: Status::Fixed,
            version: target.version().into(),
            message: "its minimal case now passes".into(),
            ..Finding::listed(entry)
        })
    }
}

/// Whether `entry` is the user's, and was seen with these settings, on this kind of CPU, in another build or an earlier release.
fn may_be_mended(entry: &Entry, target: &Target) -> bool {
    let is_release =
        matches!(target.origin, Origin::Pinned | Origin::Build) && !matches!(target.spec.release, Release::Path(_));
    let is_earlier = |version: &String| version_key(version) < version_key(target.version());
    let on_this_cpu = |case| entry.cpus.is_empty() || entry.cpus.contains(&target.cpu_for(case));
    (entry.symptom.is_some() && !entry.flaky && entry.backend == target.spec.label())
        && entry.case.as_ref().is_some_and(on_this_cpu)
        && (!is_release || entry.version.as_ref().is_none_or(is_earlier))
}

/// Finds out what the case of `entry` does `today`. Returns a failure that the entry does not own, if that fails the run.
fn replay(executor: &mut Executor, entry: &mut Entry, today: &mut Today) -> Result<Option<Failure>> {
    let Some(repro) = entry.repro() else { return Ok(None) };
    let (mut verdict, mut failure) = trial(executor, &repro, entry.verdict())?;
    for chance in 0..=SECOND_CHANCES {
        let mut moved = entry.clone();
        let sites = moved.symptom.as_mut().and_then(|own| own.site.as_mut()).zip(failure.as_ref());
        sites.into_iter().for_each(|(site, own)| *site = own.symptom.site.clone().unwrap_or_default());
        let is_stored =
            |own: &&Failure| moved.owns(own) && (moved.gives.is_none() || moved.gives == gives(&own.observed));
        if let Some(own) = failure.as_ref().filter(is_stored) {
            (*today, *entry) = (Today::Fails(own.clone().into()), moved.clone());
            return Ok(None);
        }
        if entry.symptom.is_none() || chance == SECOND_CHANCES || verdict == Verdict::Unsupported {
            break;
        }
        let observed = executor.run_one(&repro, RunSettings::FRESH)?;
        (verdict, failure) = (observed.judgement.verdict, Failure::of(&observed, executor.target()));
    }
    *today = if verdict == Verdict::Agrees { Today::Passes } else { Today::Other };
    Ok(failure.filter(|own| own.standing.is_decisive() && !entry.flaky))
}

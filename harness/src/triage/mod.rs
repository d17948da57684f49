//! From one backend's failures to findings (docs/findings.md).
//!
//! Each failure takes one way: look it up, confirm it, shrink it once, look it up again, test its trigger, file it, and
//! grow it. Any other failure that is met on that way goes to the back of the queue.

mod confirm;
mod grow;
mod isolate;
mod list;
mod minimise;

pub use grow::grow;
pub use minimise::{Minimal, agrees, minimise};

use crate::finding::{Entry, Finding, Status};
use crate::judge::{Kind, Verdict};
use crate::run::{Backend, Executor, Observed, Repro, RunSettings, TimeLimit};
use crate::signature::{Failure, Holds, Standing, Symptom, Trigger};
use anyhow::Result;
use convict_backends::STRAY_ACCESSES;
use convict_core::Case;
use list::List;
use std::collections::{BTreeMap, VecDeque};

/// A failure that triage met may lead to others, and those to none. The bound is for a runtime that fails in a new way
/// every time.
const DEEPEST: usize = 2;
/// One hit in this many of a stock bug is run again without its trigger. Of any other bug, every hit is.
const SAMPLE: u32 = 16;

/// A failure that waits in the queue.
#[derive(Clone)]
struct Lead {
    failure: Failure,
    /// 0 for a generated case, and otherwise one more than that of the failure which led to it.
    depth: usize,
    is_confirmed: bool,
}

pub struct Triage {
    list: List,
    /// The variants of a new one are all of its entries, its own included.
    findings: Vec<(Finding, Standing)>,
    queue: VecDeque<Lead>,
    /// Which failures are filed.
    is_wanted: fn(Standing) -> bool,
    passes: minimise::Passes,
    /// The refusals that needed a worker's past. A worker in that state goes on refusing.
    astray: Vec<Failure>,
    /// Goes up whenever the findings change in more than their hits.
    pub revision: u64,
    /// How many shrinks took each number of runs.
    pub shrink_runs: BTreeMap<usize, u64>,
}

/// Runs a case of triage's own. A hang that is `sought` is not waited for.
fn trial(executor: &mut Executor, repro: &Repro, sought: Verdict) -> Result<(Verdict, Option<Failure>)> {
    let time = if sought == Verdict::Hangs { TimeLimit::Short } else { TimeLimit::Full };
    trial_within(executor, repro, time, sought != Verdict::Crashes && sought != Verdict::Hangs)
}

fn trial_within(
    executor: &mut Executor,
    repro: &Repro,
    time: TimeLimit,
    recheck: bool,
) -> Result<(Verdict, Option<Failure>)> {
    let observed = executor.run_one(repro, RunSettings { time, recheck, ..RunSettings::HURRIED })?;
    Ok((observed.judgement.verdict, Failure::of(&observed, executor.target())))
}

impl Triage {
    pub fn new(entries: Vec<Entry>, is_wanted: fn(Standing) -> bool) -> Self {
        let (findings, queue, passes, astray, shrink_runs) = Default::default();
        Self { list: List::new(entries), findings, queue, is_wanted, passes, astray, revision: 0, shrink_runs }
    }

    /// The findings so far. The failure that is being shrunk is among them, as it is.
    pub fn findings(&self, backend: &Backend) -> Vec<Finding> {
        let finished = |(finding, _): &(Finding, Standing)| {
            let mut finding = Finding { hits: finding.hits.max(1), ..finding.clone() };
            finding.set_entries([finding.variants.clone(), finding.entries()].concat());
            finding
        };
        let waiting = self.queue.front().filter(|lead| lead.is_confirmed && self.look_up(&lead.failure).is_none());
        let waiting = waiting.map(|lead| Finding { hits: 1, ..self.new_finding(&lead.failure, None, None, backend) });
        self.findings.iter().map(finished).chain(waiting).chain(self.list.fixed(&backend.target)).collect()
    }

    /// Queues `observed`, if it is a failure.
    pub fn add(&mut self, observed: &Observed, backend: &Backend) {
        self.enqueue(Failure::of(observed, &backend.target), 0);
    }

    /// Whether `observed` needs no further look: it is not wanted, or an entry owns it.
    pub fn knows(&self, observed: &Observed, backend: &Backend) -> bool {
        let failure = Failure::of(observed, &backend.target);
        failure.is_none_or(|failure| !(self.is_wanted)(failure.standing) || self.look_up(&failure).is_some())
    }

    /// Runs the cases of the entries that nothing has hit, to learn which are fixed or fail in another way.
    pub fn check_entries(&mut self, executor: &mut Executor, in_scope: impl Fn(&Case) -> bool) -> Result<()> {
        let changed = self.list.replay_the_rest(executor, in_scope)?;
        self.enqueue(changed, 1);
        self.revision += 1;
        Ok(())
    }

    /// Takes the first failure of the queue one step on. False if there is none. After an error it is still queued.
    pub fn step(&mut self, executor: &mut Executor) -> Result<bool> {
        let Some(lead) = self.queue.front().cloned() else { return Ok(false) };
        if lead.is_confirmed {
            self.shrink_and_file(executor, &lead)?;
        } else if let Some(failure) = self.examine(executor, &lead)? {
            self.queue[0] = Lead { failure, is_confirmed: true, ..lead };
            self.revision += 1;
            return Ok(true);
        }
        Ok(self.queue.pop_front().is_some())
    }

    /// Files what is queued as it is, with no run. True if any of it needed one.
    pub fn give_up(&mut self, backend: &Backend) -> bool {
        let queue = std::mem::take(&mut self.queue);
        for lead in &queue {
            let place = self.file(&lead.failure, None, None, backend);
            self.findings[place].0.hits += u64::from(lead.depth == 0);
        }
        let is_open = |own: &Failure| own.standing != Standing::Stock || self.look_up(own).is_none();
        queue.iter().any(|lead| !lead.is_confirmed && is_open(&lead.failure))
    }

    fn enqueue(&mut self, failures: impl IntoIterator<Item = Failure>, depth: usize) {
        let wanted = failures.into_iter().filter(|failure| (self.is_wanted)(failure.standing) && depth <= DEEPEST);
        self.queue.extend(wanted.map(|failure| Lead { failure, depth, is_confirmed: false }));
    }

    /// The entries that own `failure`: those of the list, and then those of this run's findings.
    fn owners<'a>(&'a self, failure: &Failure) -> impl Iterator<Item = &'a Entry> {
        let found = self.findings.iter().filter(|(_, standing)| standing.covers(failure.standing));
        let found = found.flat_map(|(finding, _)| &finding.variants).filter(|entry| entry.owns(failure));
        self.list.owners(failure).chain(found)
    }

    fn look_up(&self, failure: &Failure) -> Option<&Entry> {
        self.owners(failure).next()
    }

    fn place_of(&self, id: &str) -> Option<usize> {
        self.findings.iter().position(|(finding, _)| finding.id == id)
    }

    /// The failure to shrink, unless a finding owns it. Confirming is dear, so it is looked up before and after.
    fn examine(&mut self, executor: &mut Executor, lead: &Lead) -> Result<Option<Failure>> {
        let mut failure = lead.failure.clone();
        for stage in 0..3 {
            let next = match stage {
                0 => Some(failure),
                1 => Some(confirm::alone(executor, failure)?),
                _ => confirm::with_company(executor, &failure, &mut self.astray)?,
            };
            let Some(next) = next.filter(|next| (self.is_wanted)(next.standing)) else { return Ok(None) };
            failure = next;
            if let Some(place) = self.recognise(executor, &failure)? {
                return self.count_hit(executor, place, &failure, lead.depth).map(|()| None);
            }
            if self.look_up(&failure).is_some() {
                break;
            }
        }
        // It may differ from a finding in nothing but what its outputs hold, or in its operator.
        let covers = |entry: &Entry| {
            let is_like = |own: &Symptom| {
                own.is_like(&failure.symptom)
                    && failure.symptom.is_like(own)
                    && (own.evidence().is_some() || entry.has_operator_of(&failure))
            };
            entry.symptom.as_ref().is_some_and(is_like)
                && entry.can_tell(&failure)
                && entry.needs().is_in(&failure.words)
        };
        let alike = |(place, (finding, standing)): (usize, &(Finding, Standing))| {
            let entry = finding.variants.iter().find(|entry| covers(entry))?;
            standing.covers(failure.standing).then(|| (place, entry.needs()))
        };
        let Some((place, trigger)) = self.findings.iter().enumerate().find_map(alike) else { return Ok(Some(failure)) };
        self.add_variant(place, &failure, &trigger, executor.backend);
        self.count_hit(executor, place, &failure, lead.depth).map(|()| None)
    }

    /// The finding that owns `failure`. A listed one starts from the case of its entry, if that fails here.
    fn recognise(&mut self, executor: &mut Executor, failure: &Failure) -> Result<Option<usize>> {
        let changed = self.list.replay_for(executor, failure)?;
        self.enqueue(changed, 1);
        let Some(entry) = self.look_up(failure).cloned() else { return Ok(None) };
        if let (None, Some(shown)) = (self.place_of(&entry.id), self.list.shown(&entry.id)) {
            let trigger = shown.symptom.reading.map_or(Trigger::named(&entry.trigger), |_| Trigger::default());
            let finding = Finding::new(String::new(), shown, &trigger, entry.control.clone(), executor.backend);
            self.findings.push((finding.known_as(&entry), failure.standing));
            self.revision += 1;
        }
        Ok(self.place_of(&entry.id))
    }

    /// A hit may hide a second bug. Then it still fails in the same way without the trigger of any entry that owns it.
    fn count_hit(&mut self, executor: &mut Executor, place: usize, hit: &Failure, depth: usize) -> Result<()> {
        // The case decides, so that a run with the accepted list makes the same trials.
        let roll = u32::from_str_radix(&crate::digest(&hit.repro().case().to_string()), 16)?;
        let is_due = depth == 0 && (hit.standing.is_decisive() || roll.is_multiple_of(SAMPLE));
        let rest = |entry| isolate::without_trigger(hit, entry, (roll / SAMPLE) as usize);
        let rests: Option<Vec<Repro>> = if is_due { self.owners(hit).map(rest).collect() } else { None };
        let mut hidden = Vec::new();
        for rest in rests.unwrap_or_default() {
            let found = trial(executor, &rest, hit.symptom.verdict)?.1;
            let Some(found) = found.filter(|found| hit.is_like(found) && self.look_up(found).is_none()) else {
                hidden.clear();
                break;
            };
            hidden.push(found);
        }
        self.enqueue(hidden.into_iter().take(1), 1);
        self.findings[place].0.hits += u64::from(depth == 0);
        Ok(())
    }

    fn shrink_and_file(&mut self, executor: &mut Executor, lead: &Lead) -> Result<()> {
        let (mut original, owner) = (lead.failure.clone(), self.look_up(&lead.failure));
        let cure = if owner.is_none() { self.passes.cure(executor.backend, &mut original) } else { None };
        // What fails the run must not shrink into something that is excused.
        let allowed = |step: &Failure| match owner {
            Some(owner) => owner.owns(step),
            None => !step.standing.is_decisive() || self.list.owners(step).next().is_none(),
        };
        let Minimal { failure, control, threshold, others, runs } =
            minimise(executor, &original, cure.as_ref(), &allowed)?;
        // The candidates shared a worker, so what they did to it may have led the shrink astray.
        let is_sure = owner.is_some() || runs == 0;
        let minimal = if is_sure { Some(failure) } else { confirm::settle(executor, &failure, failure.repro())? };
        let (mut minimal, control) =
            minimal.filter(|one| original.is_like(one)).map_or((original.clone(), None), |one| (one, control));
        *self.shrink_runs.entry(runs).or_default() += 1;
        let recognised = self.recognise(executor, &minimal)?.zip(self.look_up(&minimal).map(Entry::needs));
        let recognised = recognised.or_else(|| self.stray_access_behind(&minimal, &others));
        // A network has none of the words for a chain's neighbours.
        let became_a_chain = original.repro().case().network.is_some() && minimal.repro().case().network.is_none();
        let words = if became_a_chain { minimal.words } else { original.words };
        let (place, trigger) = match recognised {
            Some((place, trigger)) => (place, trigger.in_common(&words)),
            None => {
                let trigger = isolate::trigger(executor, &minimal, threshold)?.in_common(&words);
                isolate::keep_what_predicts(executor, &mut minimal)?;
                let place = self.file(&minimal, Some(&trigger), control, executor.backend);
                self.grow(executor, place, &minimal, &trigger, cure.as_ref())?;
                (place, trigger)
            }
        };
        self.add_variant(place, &original, &trigger, executor.backend);
        self.count_hit(executor, place, &original, lead.depth)?;
        // A worker is replaced after a misshapen answer, so whether that spoils the next model has to be asked.
        let is_misshapen = minimal.symptom.verdict == Verdict::Wrong && minimal.symptom.kind == Some(Kind::Shape);
        if is_misshapen || minimal.symptom.holds == Some(Holds::Nothing) {
            let late = confirm::next_model(executor, minimal.repro())?;
            self.enqueue(late, lead.depth.max(1));
        }
        self.enqueue(others, lead.depth + 1);
        Ok(())
    }

    /// Gives the new finding at `place` a real layer that no other finding owns, and that is right on `cure`.
    fn grow(
        &mut self,
        executor: &mut Executor,
        place: usize,
        minimal: &Failure,
        trigger: &Trigger,
        cure: Option<&Backend>,
    ) -> Result<()> {
        let finding = &self.findings[place].0;
        let is_its_own = |found: &Failure| {
            self.look_up(found).is_none_or(|owner| owner.id == finding.id)
                && cure.is_none_or(|cure| agrees(cure, found.repro()))
        };
        if finding.status == Status::New && finding.real_case.is_none() {
            self.findings[place].0.real_case = grow(executor, minimal, trigger, &is_its_own)?;
        }
        Ok(())
    }

    /// An access that strays gives a wrong value while it stays inside a buffer, and is caught in a smaller case. So a wrong
    /// value belongs to a caught access that its shrink met, if it needs all that this one needs.
    fn stray_access_behind(&self, minimal: &Failure, met: &[Failure]) -> Option<(usize, Trigger)> {
        let is_caught =
            |other: &&Failure| other.symptom.signal.as_deref().is_some_and(|how| STRAY_ACCESSES.contains(&how));
        let entry = met.iter().filter(is_caught).find_map(|other| self.look_up(other))?;
        let needs = Trigger::of_features(entry.needs().features, minimal.words.features);
        let is_behind = minimal.symptom.verdict == Verdict::Wrong
            && minimal.words.features.includes(entry.needs().features.essential());
        self.place_of(&entry.id).filter(|_| is_behind).zip(Some(needs))
    }

    /// `trigger` is `None` for a failure that was not shrunk.
    fn new_finding(
        &self,
        failure: &Failure,
        trigger: Option<&Trigger>,
        control: Option<Case>,
        backend: &Backend,
    ) -> Finding {
        let id = failure.free_id(failure.id(&backend.target.accused, trigger), |id| self.list.has(id));
        let all = Trigger::of_features(failure.words.features, failure.words.features);
        let words =
            trigger.copied().unwrap_or(if failure.symptom.is_its_own_trigger() { Trigger::default() } else { all });
        Finding { unshrunk: trigger.is_none(), ..Finding::new(id, failure, &words, control, backend) }
    }

    /// Files `failure` under the listed entry that owns it, or else under its id. Returns the finding's place.
    fn file(
        &mut self,
        failure: &Failure,
        trigger: Option<&Trigger>,
        control: Option<Case>,
        backend: &Backend,
    ) -> usize {
        let mut finding = self.new_finding(failure, trigger, control, backend);
        let (mut entries, owner) = (finding.entries(), self.look_up(failure));
        if let Some(entry) = owner {
            (finding, entries) = (finding.known_as(entry), vec![]);
        }
        let place = self.place_of(&finding.id).unwrap_or_else(|| {
            self.findings.push((finding, failure.standing));
            self.findings.len() - 1
        });
        self.findings[place].0.variants.extend(entries.into_iter().filter(|_| trigger.is_some()));
        self.revision += 1;
        place
    }

    /// Makes sure that the finding at `place` owns `failure`, so that accepting it leaves nothing of this run new.
    fn add_variant(&mut self, place: usize, failure: &Failure, trigger: &Trigger, backend: &Backend) {
        let (is_owned, finding) = (self.look_up(failure).is_some(), &mut self.findings[place].0);
        if !is_owned && !finding.variants.is_empty() {
            let entry = |trigger| Entry::of(finding.id.clone(), failure, trigger, &backend.target);
            // The chain that a network has shrunk to has no words for it.
            let all = Trigger::of_features(failure.words.features, failure.words.features);
            let variant = Some(entry(trigger)).filter(|own| own.reaches(failure)).unwrap_or_else(|| entry(&all));
            finding.variants.push(variant);
            self.revision += 1;
        }
    }
}

//! From one backend's failures to root causes (docs/findings.md).

mod describe;
mod evidence;
mod examine;
mod gate;
mod group;
mod history;
mod known;

pub use examine::{Examiner, Minimal, bare_failure, replay, rerun};

use crate::backend::{Backend, Lease};
use crate::campaign::Ran;
use crate::features::Profile;
use crate::judge::{Class, Judgement, Subject, Verdict};
use crate::shrink::{Boundary, Complexity};
use crate::store::{Finding, Known, Status};
use anyhow::Result;
use convict_core::{Answer, Case};
use evidence::Symptom;
use gate::{Gate, Gates, Record};
use group::{Group, Trigger};
use std::cell::LazyCell;

/// Fresh workers in which a minimal case must fail every time, or be marked flaky.
const CONFIRMATIONS: usize = 2;
/// Fresh workers in which a failure that did not repeat gets another chance.
const SECOND_CHANCES: usize = 4;

#[derive(Default)]
pub struct Triage {
    groups: Vec<Group>,
    gates: Gates,
    examiner: Examiner,
    /// The entries of the known list that have been rerun.
    replayed: std::collections::HashSet<usize>,
    /// Those whose cases now pass.
    fixed: Vec<usize>,
    /// How many shrinks took each number of runs.
    pub shrink_runs: std::collections::BTreeMap<usize, u64>,
    /// Cases that failed only once, or whose shrink was interrupted.
    pub unconfirmed: Vec<Case>,
}

/// What triage works with.
pub struct Bench<'a, 'b> {
    pub lease: &'a mut Lease<'b>,
    /// Every backend of the run.
    pub backends: &'a [Backend],
    pub known: &'a Known,
}

impl Triage {
    /// Counts a batch towards the gates. Comes before any of its failures is placed.
    pub fn observe(&mut self, ran: &Ran) {
        for (subject, judgement) in ran.subjects.iter().zip(&ran.judgements) {
            if let Some(judgement) = judgement.as_ref().filter(|_| subject.oracle.is_ok()) {
                self.gates.observe(Record::new(subject, judgement));
            }
        }
    }

    /// Files case `nth` of a batch. Returns the verdict that stands, and whether the findings have changed.
    pub fn place(
        &mut self,
        bench: &mut Bench,
        ran: &Ran,
        nth: usize,
        judgement: &Judgement,
    ) -> Result<(Verdict, bool)> {
        let subject = &ran.subjects[nth];
        let mut changed = false;
        for (_, class) in ran.haunted.iter().filter(|(victim, _)| *victim == nth) {
            changed |= self.blame_history(bench, ran, nth, class)?;
        }
        let Some(class) = &judgement.class else { return Ok((judgement.verdict, changed)) };
        let absorber = self.by_site(bench.lease, judgement)?.or_else(|| self.by_key(class));
        let absorber = absorber
            .or_else(|| self.gates.absorber(subject, if class.may_hide_wrong() { &Class::Wrong } else { class }));
        if let Some(group) = absorber.or_else(|| self.by_misreading(subject, ran.wrong_answers.get(&nth)?)) {
            return Ok((judgement.verdict, self.hit(bench, group)? || changed));
        }
        if let Some((bare, own)) = bare_failure(bench.lease, &subject.case, class)? {
            let verdict = if own.verdict == Verdict::Ambiguous { own.verdict } else { judgement.verdict };
            return Ok((verdict, self.place(bench, &bare, 0, &own)?.1 || changed));
        }
        let before = (self.groups.len(), self.described());
        // If the run ends here, the case is kept, but not as a finding: unshrunk, it cannot be told from a known one.
        let filed = self.investigate(bench, &subject.case, None, class);
        if filed.inspect_err(|_| self.unconfirmed.push(subject.case.clone()))? {
            return Ok((judgement.verdict, changed || before != (self.groups.len(), self.described())));
        }
        // It does not fail like that alone, so its verdict is the one that it gets alone.
        changed |= self.blame_history(bench, ran, nth, class)?;
        Ok((bench.lease.check_after(&[], subject)?.judgement.verdict, changed))
    }

    fn described(&self) -> usize {
        self.groups.iter().filter(|group| group.finding.is_some()).count()
    }

    fn by_key(&self, class: &Class) -> Option<usize> {
        class.key().and_then(|_| self.groups.iter().position(|group| group.class == *class))
    }

    /// The valid node that crashes where this one did. A runtime that accepts an invalid node goes on to meet its other
    /// bugs. A valid node is still shrunk while the crash is new, because it may give a simpler case.
    fn by_site(&mut self, lease: &mut Lease, judgement: &Judgement) -> Result<Option<usize>> {
        let (Some(Class::Crash(how, rule)), Some(site)) = (&judgement.class, &judgement.site) else { return Ok(None) };
        let (class, symptom) = (Class::Crash(how.clone(), None), Some(Symptom::Site(site.clone())));
        for (nth, group) in self.groups.iter_mut().enumerate() {
            let eligible = group.class == class && (group.known.is_some() || rule.is_some()) && !group.case.is_large();
            if eligible && group.gather(lease)?.symptom == symptom {
                return Ok(Some(nth));
            }
        }
        Ok(None)
    }

    /// The group whose trigger the case has, and whose misreading gives every element of `answer`. That is more than
    /// a shrink could show, however seldom the trigger alone fails.
    fn by_misreading(&self, subject: &Subject, answer: &Answer) -> Option<usize> {
        let own = LazyCell::new(|| crate::explain::misreadings(subject, answer));
        self.groups.iter().position(|group| {
            let fits = group.class == Class::Wrong && group.case.op() == subject.case.op() && !subject.is_large();
            let misreadings = group.finding.as_ref().map_or(&[][..], |finding| &finding.misreadings);
            fits && subject.profile.all.includes(group.trigger.features)
                && misreadings.iter().any(|one| own.contains(one))
        })
    }

    /// Shrinks a failure and files it. False if it will not happen again.
    fn investigate(&mut self, bench: &mut Bench, case: &Case, then: Option<&Case>, class: &Class) -> Result<bool> {
        let minimal = self.examiner.minimise(bench.lease, case, then, class);
        if self.file(bench, minimal, then, class)? {
            return Ok(true);
        }
        if replay(bench.lease, case, then)?.judgement.class.as_ref() != Some(class) {
            return Ok(false);
        }
        let minimal = Examiner::wary().minimise(bench.lease, case, then, class);
        self.file(bench, minimal, then, class)
    }

    /// Files a minimal case. False if it does not fail in a fresh worker.
    fn file(&mut self, bench: &mut Bench, minimal: Minimal, then: Option<&Case>, class: &Class) -> Result<bool> {
        minimal.cut_short.map_or(Ok(()), Err)?;
        *self.shrink_runs.entry(minimal.runs).or_default() += 1;
        // If the case is still wrong without what the reading is about, it is that other bug.
        if let Some(wrong) = minimal.wrong_nearby.as_ref().filter(|_| class.may_hide_wrong()) {
            return self.investigate(bench, wrong, None, &Class::Wrong);
        }
        let boundary = minimal.control.as_ref().and_then(|control| Boundary::between(control, &minimal.case));
        let trigger = Trigger::of(&minimal.case, class, boundary.as_ref());
        let then = then.map(|then| Case { isa: minimal.case.isa, ..then.clone() });
        let mut group = Group { hits: 1, ..Group::new(class.clone(), trigger, minimal.case, then) };
        let twin = self.groups.iter().position(|other| {
            let same_op = other.case.op() == group.case.op() || class.key().is_some();
            other.class == group.class && other.trigger.words == group.trigger.words && same_op
        });
        if let Some(twin) = twin {
            self.add_gates(twin, &group);
            let other = &self.groups[twin];
            if other.known.is_some() || Complexity::of(&other.case) <= Complexity::of(&group.case) {
                self.hit(bench, twin)?;
                return Ok(true);
            }
        }
        let Some(mut finding) = self.confirm(bench, &mut group)? else {
            self.examiner.forget(&group.case);
            return Ok(false);
        };
        (finding.control, finding.boundary) = (minimal.control, boundary);
        let (kind, case) = (finding.kind, group.case.clone());
        (group.finding, group.known) = (Some(finding), self.adopter(bench, &group)?);
        match twin {
            Some(twin) => self.groups[twin] = Group { hits: self.groups[twin].hits + 1, ..group },
            None => {
                let class = group.class.clone();
                self.add(group);
                self.check_aftermath(bench, &case, &class, kind)?;
            }
        }
        Ok(true)
    }

    /// The finding of `group`, if its case fails in a fresh worker.
    fn confirm(&mut self, bench: &mut Bench, group: &mut Group) -> Result<Option<Finding>> {
        let (mut failures, mut runs) = (Vec::new(), 0);
        // A hang takes the whole time limit to confirm.
        let wanted = if group.class.verdict() == Verdict::Hangs { 1 } else { CONFIRMATIONS };
        while runs < wanted || failures.is_empty() && runs < CONFIRMATIONS + SECOND_CHANCES {
            let checked = replay(bench.lease, &group.case, group.then.as_ref())?;
            failures.extend((checked.judgement.class.as_ref() == Some(&group.class)).then_some(checked));
            runs += 1;
        }
        let flaky = failures.len() < runs;
        failures.pop().map(|checked| Ok(Finding { flaky, ..describe::finding(bench, group, &checked)? })).transpose()
    }

    /// Counts a hit. True if it is the first, on a known finding.
    fn hit(&mut self, bench: &mut Bench, nth: usize) -> Result<bool> {
        let first = self.groups[nth].finding.is_none();
        if first {
            let group = &mut self.groups[nth];
            let checked = rerun(bench.lease, &group.case, group.then.as_ref())?;
            let mut finding = describe::finding(bench, group, &checked)?;
            let entry = group.known.map(|entry| &bench.known.entries[entry]).filter(|entry| entry.case == group.case);
            finding.control = entry.and_then(|entry| entry.control.clone());
            finding.boundary = finding.control.as_ref().and_then(|control| Boundary::between(control, &finding.case));
            let (case, class, kind) = (group.case.clone(), group.class.clone(), finding.kind);
            group.finding = Some(finding);
            self.check_aftermath(bench, &case, &class, kind)?;
        }
        self.groups[nth].hits += 1;
        Ok(first)
    }

    fn add(&mut self, group: Group) {
        self.add_gates(self.groups.len(), &group);
        self.groups.push(group);
    }

    /// Two gates: the trigger, and all that the minimal case has, which may be reliable where the trigger is not.
    fn add_gates(&mut self, nth: usize, like: &Group) {
        let profile = Profile::of(&like.case);
        let sized = profile.all.thresholds().next().is_some();
        if like.class.key().is_none() {
            // Without a threshold, a large case's trigger would match small ones.
            let trigger =
                Some(like.trigger.features).filter(|features| !sized || features.thresholds().next().is_some());
            for features in trigger.into_iter().chain([profile.all]) {
                self.gates.add(Gate::new(&like.case, &like.class, features), nth);
            }
        }
    }

    /// The findings so far. Their sightings are left to the caller.
    pub fn findings(&self, backend: &Backend, known: &Known) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (group, mut finding) in group::fold(&self.groups) {
            if let Some(entry) = group.known.map(|entry| &known.entries[entry]) {
                entry.annotate(&mut finding, Status::Known);
            }
            findings.push(finding);
        }
        findings.extend(self.fixed.iter().map(|&entry| describe::fixed(backend, &known.entries[entry])));
        findings
    }
}

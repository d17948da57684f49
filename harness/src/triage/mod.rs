//! From one backend's failures to root causes (docs/findings.md).

mod describe;
mod examine;
mod gate;
mod group;

pub use examine::{Examiner, Minimal, replay};

use crate::backend::{Backend, Lease};
use crate::campaign::Ran;
use crate::features::Profile;
use crate::judge::{Class, Judgement, Kind, Subject, Verdict};
use crate::shrink::{Boundary, Complexity};
use crate::store::{Finding, Known, Status};
use anyhow::Result;
use convict_core::Case;
use convict_core::oracle::{Plan, Reading};
use gate::{Gates, Record};
use group::{Group, Trigger};

/// How many earlier cases may be to blame for a failure that does not repeat alone.
const HISTORY: usize = 32;
/// How many cases that failed only once are kept.
const UNCONFIRMED: usize = 20;
/// Fresh workers in which a minimal case must fail every time, or be marked flaky.
const CONFIRMATIONS: usize = 2;
/// Fresh workers in which a failure that did not repeat gets another chance.
const SECOND_CHANCES: usize = 4;

#[derive(Default)]
pub struct Triage {
    groups: Vec<Group>,
    gates: Gates,
    examiner: Examiner,
    /// The entries of the known list whose cases now pass.
    fixed: Vec<usize>,
    /// How many shrinks took each number of runs.
    pub shrink_runs: std::collections::BTreeMap<usize, u64>,
    /// Cases that failed once, and never again.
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
    /// Reruns the known findings of this runtime, the `large` ones only if asked. Only those that still fail can absorb.
    pub fn replay_known(&mut self, bench: &mut Bench, large: bool) -> Result<()> {
        let spec = &bench.lease.backend.spec;
        for (nth, entry) in bench.known.entries.iter().enumerate().filter(|(_, entry)| entry.accuses(spec)) {
            if Plan::new(&entry.case).is_ok_and(|plan| plan.is_large()) && !large {
                continue;
            }
            let judgement = match &entry.then {
                Some(then) => replay(bench.lease, &entry.case, Some(then)),
                None => bench.lease.check(&Subject::new(entry.case.clone())),
            }?
            .judgement;
            let Some(class) = judgement.class.filter(|class| class.verdict() == entry.verdict) else {
                self.fixed
                    .extend((judgement.verdict == Verdict::Agrees && entry.backend == spec.label()).then_some(nth));
                continue;
            };
            let variants = entry.variants.iter().map(|variant| (&variant.case, &variant.trigger));
            for (case, words) in [(&entry.case, &entry.trigger)].into_iter().chain(variants) {
                // A refusal is known by the text that its case gets today.
                let trigger = match class.key() {
                    Some(_) => Trigger::of(case, &class, None),
                    None => Trigger::named(words),
                };
                let (case, then, class) = (case.clone(), entry.then.clone(), class.clone());
                self.add(Group { class, trigger, case, then, known: Some(nth), hits: 0, finding: None });
            }
        }
        Ok(())
    }

    /// Counts a batch towards the gates. Comes before any of its failures is placed.
    pub fn observe(&mut self, ran: &Ran) {
        for (subject, judgement) in ran.subjects.iter().zip(&ran.judgements) {
            if let Some(judgement) = judgement.as_ref().filter(|_| subject.oracle.is_ok()) {
                self.gates.observe(record(subject, judgement));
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
        if let Some(group) = self.by_key(class).or_else(|| self.gates.absorber(&record(subject, judgement))) {
            return Ok((judgement.verdict, self.hit(bench, group)? || changed));
        }
        let before = (self.groups.len(), self.described());
        if self.investigate(bench, &subject.case, None, class)? {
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

    fn blame_history(&mut self, bench: &mut Bench, ran: &Ran, nth: usize, class: &Class) -> Result<bool> {
        let victim = &ran.subjects[nth];
        let sent = ran.order.iter().rposition(|&other| other == nth).unwrap_or(0);
        let earlier = ran.order[sent.saturating_sub(HISTORY)..sent].iter().map(|&other| &ran.subjects[other].case);
        let earlier: Vec<&Case> = earlier.filter(|case| case.isa == victim.case.isa).collect();
        let Some(culprit) = examine::culprit(bench.lease, &earlier, victim, class)? else {
            self.unconfirmed.extend((self.unconfirmed.len() < UNCONFIRMED).then(|| victim.case.clone()));
            return Ok(false);
        };
        let class = class.clone().in_the_next_model();
        let bystander = examine::bystander(culprit);
        let any_will_do =
            examine::aftermath(bench.lease, culprit, &bystander)?.judgement.class.as_ref() == Some(&class);
        self.file_aftermath(bench, culprit, if any_will_do { &bystander } else { &victim.case }, &class)
    }

    fn file_aftermath(&mut self, bench: &mut Bench, case: &Case, then: &Case, class: &Class) -> Result<bool> {
        let improves = |group: &Group| {
            group.known.is_none() && Complexity::of(&group.case).degenerate && !Complexity::of(case).degenerate
        };
        match self.by_key(class).filter(|&group| !improves(&self.groups[group])) {
            Some(group) => self.hit(bench, group),
            None => self.investigate(bench, case, Some(then), class),
        }
    }

    /// Shrinks a failure and files it. False if it will not happen again.
    fn investigate(&mut self, bench: &mut Bench, case: &Case, then: Option<&Case>, class: &Class) -> Result<bool> {
        let minimal = self.examiner.minimise(bench.lease, case, then, class);
        if self.file(bench, minimal, case, then, class)? {
            return Ok(true);
        }
        if replay(bench.lease, case, then)?.judgement.class.as_ref() != Some(class) {
            return Ok(false);
        }
        let minimal = Examiner::wary().minimise(bench.lease, case, then, class);
        self.file(bench, minimal, case, then, class)
    }

    /// Files what `case` shrank to. False if that does not fail in a fresh worker.
    fn file(
        &mut self,
        bench: &mut Bench,
        minimal: Minimal,
        case: &Case,
        then: Option<&Case>,
        class: &Class,
    ) -> Result<bool> {
        *self.shrink_runs.entry(minimal.runs).or_default() += 1;
        // A reading about values covers whatever else is wrong in those windows. If the case is still wrong without
        // what the reading is about, it is that other bug.
        if let (Class::Unclear { reading: Reading::NegativeSamePad | Reading::Subnormal, .. }, Some(wrong)) =
            (class, &minimal.wrong_nearby)
        {
            return self.investigate(bench, wrong, None, &Class::Wrong);
        }
        let boundary = minimal.control.as_ref().and_then(|control| Boundary::between(control, &minimal.case));
        let trigger = Trigger::of(&minimal.case, class, boundary.as_ref());
        let then = then.map(|then| Case { isa: minimal.case.isa, ..then.clone() });
        let mut group =
            Group { class: class.clone(), trigger, case: minimal.case, then, known: None, hits: 1, finding: None };
        if let Some(error) = minimal.cut_short {
            // Interrupted. It is kept as far as it got, if it was seen to fail a second time.
            if group.case != *case {
                group.finding = Some(describe::unfinished(bench.lease.backend, &group));
                self.groups.push(group);
            }
            return Err(error);
        }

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
        let Some(mut finding) = self.confirm(bench, &group)? else {
            self.examiner.forget(&group.case);
            return Ok(false);
        };
        (finding.control, finding.boundary) = (minimal.control, boundary);
        let (kind, case) = (finding.kind, group.case.clone());
        group.finding = Some(finding);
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
    fn confirm(&mut self, bench: &mut Bench, group: &Group) -> Result<Option<Finding>> {
        let (mut failures, mut runs) = (Vec::new(), 0);
        while runs < CONFIRMATIONS || failures.is_empty() && runs < CONFIRMATIONS + SECOND_CHANCES {
            let checked = replay(bench.lease, &group.case, group.then.as_ref())?;
            failures.extend((checked.judgement.class.as_ref() == Some(&group.class)).then_some(checked));
            runs += 1;
        }
        let flaky = failures.len() < runs;
        failures.pop().map(|checked| Ok(Finding { flaky, ..describe::finding(bench, group, &checked)? })).transpose()
    }

    /// A worker is replaced after a wrong shape, so whether one spoils the next model has to be asked.
    fn check_aftermath(&mut self, bench: &mut Bench, case: &Case, class: &Class, kind: Option<Kind>) -> Result<()> {
        if *class == Class::Wrong && kind == Some(Kind::Shape) || *class == Class::Silence {
            let then = examine::bystander(case);
            if let Some(class) = examine::aftermath(bench.lease, case, &then)?.judgement.class
                && bench.lease.check(&Subject::new(then.clone()))?.judgement.class.is_none()
            {
                self.file_aftermath(bench, case, &then, &class)?;
            }
        }
        Ok(())
    }

    /// Counts a hit. True if it is the first, on a known finding.
    fn hit(&mut self, bench: &mut Bench, nth: usize) -> Result<bool> {
        let first = self.groups[nth].finding.is_none();
        if first {
            let group = &self.groups[nth];
            let checked = match &group.then {
                Some(then) => replay(bench.lease, &group.case, Some(then)),
                None => bench.lease.check(&Subject::new(group.case.clone())),
            }?;
            let mut finding = describe::finding(bench, group, &checked)?;
            let entry = group.known.map(|entry| &bench.known.entries[entry]).filter(|entry| entry.case == group.case);
            finding.control = entry.and_then(|entry| entry.control.clone());
            finding.boundary = finding.control.as_ref().and_then(|control| Boundary::between(control, &finding.case));
            let (case, class, kind) = (group.case.clone(), group.class.clone(), finding.kind);
            self.groups[nth].finding = Some(finding);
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
                self.gates.add(nth, like.case.op(), &like.class, features, &profile);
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

fn record(subject: &Subject, judgement: &Judgement) -> Record {
    Record {
        op: subject.case.op(),
        profile: subject.profile,
        verdict: judgement.verdict,
        class: judgement.class.clone(),
    }
}

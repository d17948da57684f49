//! Steers one backend's cases in a timed run: towards untried combinations, rules and comparisons, and away from what is sure.

use super::comparisons::Comparisons;
use super::covering::Covering;
use super::gaps::Gaps;
use super::signals::code_signals;
use crate::features::{Feature, Features};
use crate::generate::{BLOCK, Generator, Narrowing, Tier};
use crate::judge::{Subject, Verdict};
use crate::lock;
use crate::run::{Observed, Odds, Repro};
use convict_core::oracle::Rule;
use convict_core::random::mix;
use convict_core::{Case, Op, Outcome};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

/// Of the cases whose result is all but sure, one in this many still runs.
const SURE_SHARE: u64 = 8;
/// The same for those that will crash, hang or spoil a model, each of which costs as much as dozens of others.
const COSTLY_SHARE: u64 = 32;
/// One case in this many pays no heed to what the backend seems to lack, so that a false belief is put right.
const HEEDLESS_SHARE: u64 = 16;
/// An invalid node is filed by its rule, so after this many the result is as good as sure.
const BREACHES: u64 = 64;
/// A breach that is refused counts as this many. One that is accepted goes on to code that may crash on the next.
const REFUSED_BREACH: u64 = 4;
/// One case in this many breaks a rule that has not had that many.
const SPOILT_SHARE: u64 = 8;
/// How many cases are generated for each small one that runs.
const CANDIDATES: u64 = 6;
/// Two blocks in four are flat at first, while plain cases still meet new bugs. After this many cases, three are.
const EARLY_CASES: u64 = 8192;

/// Once two batches have reached no new code, one in this many is traced.
const TRACED_SHARE: u64 = 8;

#[derive(Default)]
pub struct Guide {
    /// The signals of instrumented code so far.
    seen: HashSet<u64>,
    /// How often cases fail. What does so nearly every time is on record already.
    spent: Odds,
    /// How often they crash, hang, or spoil a model.
    costly: Odds,
    covering: Covering,
    /// How often each rule has been broken, in each of the surroundings that may make a runtime skip its checks.
    broken: HashMap<(Op, Rule, Features), u64>,
    gaps: Gaps,
    comparisons: Mutex<Comparisons>,
    /// How many batches have passed since one reached new code.
    stale_batches: u64,
    /// The run's generator without the cells that the backend lacks. It is made again after each batch.
    narrowed: OnceLock<Option<Generator>>,
}

impl Guide {
    /// What to run in place of case `number` of the stream `seed`, if anything.
    pub fn choose(&self, generator: &Generator, seed: u64, number: u64) -> Option<Repro> {
        let roll = |nth: u64| mix(mix(!seed, number), nth);
        if let Some(case) = (roll(8) % 2 == 0).then(|| lock(&self.comparisons).next_case()).flatten() {
            return generator.allows(&case).then(|| case.into());
        }
        let heeds = roll(7) % HEEDLESS_SHARE != 0;
        let narrow = || generator.narrowed(Narrowing { lacking: self.gaps.lacking(), ..generator.narrowing.clone() });
        let generator = self.narrowed.get_or_init(narrow).as_ref().filter(|_| heeds).unwrap_or(generator);
        let is_flat = mix(seed, number / BLOCK) % 4 < if number < EARLY_CASES { 2 } else { 3 };
        let generator = &Generator { is_flat, ..generator.clone() };
        let candidate = |nth: u64| self.spoilt(generator, generator.alternative(seed, number, nth), roll(4), nth);
        let is_wanted = |own: &Subject| generator.allows(&own.case) && self.is_worthwhile(own, heeds, roll(3));
        let best = self.covering.pick(candidates(candidate).filter(is_wanted), generator.takes.is_some());
        best.map(|own| Arc::new(own).into())
    }

    /// Until each rule has had its share, invalid nodes are the quickest findings to be had.
    fn spoilt(&self, generator: &Generator, case: Case, roll: u64, nth: u64) -> Subject {
        if generator.narrowing.valid_only || !roll.is_multiple_of(SPOILT_SHARE) {
            return Subject::new(case);
        }
        let due = self.due(case.op(), mix(roll, nth));
        Subject::new(generator.spoil(case, &due, mix(!roll, nth)))
    }

    fn is_worthwhile(&self, subject: &Subject, heeds: bool, roll: u64) -> bool {
        let is_sure = || match subject.oracle {
            Ok(_) => self.spent.exceed(subject, 90, 2),
            Err(rule) => self.breaches(subject.case.op(), rule, subject.profile.all.surroundings()) >= BREACHES,
        };
        let one_in = match () {
            () if self.costly.exceed(subject, 60, 2) => COSTLY_SHARE,
            () if is_sure() => SURE_SHARE,
            () => 1,
        };
        roll.is_multiple_of(one_in) && !(heeds && self.gaps.is_likely_in(subject))
    }

    /// Whether the next batch is worth running on instrumented code too.
    pub fn wants_coverage(&self) -> bool {
        self.stale_batches < 2 || self.stale_batches.is_multiple_of(TRACED_SHARE) || self.is_following_comparisons()
    }

    /// Whether it has cases waiting whose results may lead to the next, so that batches should be short.
    pub fn is_following_comparisons(&self) -> bool {
        lock(&self.comparisons).has_cases()
    }

    fn breaches(&self, op: Op, rule: Rule, surroundings: Features) -> u64 {
        self.broken.get(&(op, rule, surroundings)).copied().unwrap_or(0)
    }

    /// The rules that have been broken less often than a random bar, so that the least tried are due most often.
    fn due(&self, op: Op, roll: u64) -> Vec<Rule> {
        let surroundings = [Features::default(), Features::from_iter([Feature::UndeclaredRank])];
        let is_due = |&rule: &Rule| surroundings.iter().any(|&own| self.breaches(op, rule, own) <= roll % BREACHES);
        Rule::ALL.iter().copied().filter(is_due).collect()
    }

    pub fn learn(&mut self, batch: &[Observed]) {
        self.narrowed.take();
        let before = self.seen.len();
        self.seen.extend(batch.iter().flat_map(code_signals));
        self.stale_batches = if self.seen.len() > before { 0 } else { self.stale_batches + 1 };
        for observed in batch.iter().filter(|observed| !observed.is_displaced) {
            let (subject, judgement) = (&observed.repro.subject, &observed.judgement);
            self.gaps.learn(subject, judgement.verdict);
            let is_fatal = matches!(judgement.verdict, Verdict::Crashes | Verdict::Hangs) || judgement.swallowed_error;
            self.costly.learn(subject, is_fatal);
            if let Err(rule) = subject.oracle {
                let count =
                    self.broken.entry((subject.case.op(), rule, subject.profile.all.surroundings())).or_default();
                *count += if matches!(observed.outcome, Outcome::Answered(_)) { 1 } else { REFUSED_BREACH };
                continue;
            }
            if let Some(kernel) = observed.kernel().filter(|_| subject.case.network.is_none()) {
                self.covering.add_kernel(subject.case.op(), kernel);
            }
            // A case that was not judged is no sign that its like can pass.
            if judgement.verdict.is_judged() {
                self.spent.learn(subject, judgement.verdict.is_failure());
            }
            lock(&self.comparisons).learn(observed);
        }
    }
}

/// The first, and if that is small, some more that are small and as valid. So the stream keeps its shares.
fn candidates(nth: impl Fn(u64) -> Subject) -> impl Iterator<Item = Subject> {
    let (first, is_small) = (nth(0), |own: &Subject| Tier::of(&own.case).has_small_cases());
    let (count, is_valid) = (if is_small(&first) { CANDIDATES } else { 1 }, first.oracle.is_ok());
    [first].into_iter().chain((1..count).map(nth).filter(move |own| own.oracle.is_ok() == is_valid && is_small(own)))
}

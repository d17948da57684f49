//! Steers one backend's cases in a timed run: towards untried comparisons and rules, and away from what is sure.

use super::comparisons::Comparisons;
use super::gaps::Gaps;
use super::signals::code_signals;
use crate::features::Features;
use crate::generate::{Generator, Narrowing};
use crate::judge::Subject;
use crate::lock;
use crate::run::{Observed, Odds, Repro};
use convict_core::Op;
use convict_core::oracle::Rule;
use convict_core::random::mix;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

/// Of the cases whose result is all but sure, one in this many still runs.
const SURE_SHARE: u64 = 8;
/// One case in this many pays no heed to what the backend seems to lack, so that a false belief is put right.
const HEEDLESS_SHARE: u64 = 16;
/// An invalid node is filed by its rule, so after this many the result is as good as sure.
const BREACHES: u64 = 16;
/// One case in this many breaks a rule that has not had that many.
const SPOILT_SHARE: u64 = 8;

/// Once two batches have reached no new code, one in this many is traced.
const TRACED_SHARE: u64 = 8;

#[derive(Default)]
pub struct Guide {
    /// The signals of instrumented code so far.
    seen: HashSet<u64>,
    /// How often cases fail. What does so nearly every time is on record already.
    spent: Odds,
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
        let case = generator.nth(seed, number);
        // Until each rule has had its share, invalid nodes are the quickest findings to be had.
        let subject = Subject::new(match roll(4) % SPOILT_SHARE {
            0 if !generator.narrowing.valid_only => {
                generator.spoil(case.clone(), &self.due(case.op(), roll(6)), roll(5))
            }
            _ => case,
        });
        if !generator.allows(&subject.case) || heeds && self.gaps.is_likely_in(&subject) {
            return None;
        }
        let sure = match subject.oracle {
            Ok(_) => self.spent.exceed(&subject, 90, 3),
            Err(rule) => self.breaches(subject.case.op(), rule, subject.profile.all.surroundings()) >= BREACHES,
        };
        (!sure || roll(3) % SURE_SHARE == 0).then(|| Arc::new(subject).into())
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
        Rule::ALL
            .iter()
            .copied()
            .filter(|&rule| self.breaches(op, rule, Features::default()) <= roll % BREACHES)
            .collect()
    }

    pub fn learn(&mut self, batch: &[Observed]) {
        self.narrowed.take();
        let before = self.seen.len();
        self.seen.extend(batch.iter().flat_map(code_signals));
        self.stale_batches = if self.seen.len() > before { 0 } else { self.stale_batches + 1 };
        for observed in batch.iter().filter(|observed| !observed.is_displaced) {
            let (subject, judgement) = (&observed.repro.subject, &observed.judgement);
            self.gaps.learn(subject, judgement.verdict);
            if let Err(rule) = subject.oracle {
                *self.broken.entry((subject.case.op(), rule, subject.profile.all.surroundings())).or_default() += 1;
                continue;
            }
            // A case that was not judged is no sign that its like can pass.
            if judgement.verdict.is_judged() {
                self.spent.learn(subject, judgement.verdict.is_failure());
            }
            lock(&self.comparisons).learn(observed);
        }
    }
}

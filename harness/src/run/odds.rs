//! Learns at run time which cases end in some way, as patterns: sets of features that such cases have in common.

use crate::features::{Feature, Features};
use crate::judge::Subject;
use convict_core::Op;
use convict_core::oracle::Rule;
use std::collections::{HashMap, VecDeque};

/// How many cases of one kind are remembered. A pattern's counts are halved there too, so that old cases fade.
const MEMORY: usize = 1024;
const MOST_PATTERNS: usize = 48;
/// Where a pattern is as likely as this, the other features that came along take no blame.
const EXPLAINS_PERCENT: u32 = 60;
const DOUBT: u32 = 2;

/// An operator and the rule that it breaks. A network has neither.
type Kind = Option<(Op, Option<Rule>)>;

#[derive(Clone, Default)]
pub struct Odds(HashMap<Kind, Record>);

#[derive(Clone, Default)]
struct Record {
    all: Count,
    patterns: Vec<(Features, Count)>,
    /// The last cases that no pattern explained, and whether it happened to each.
    recent: VecDeque<(Features, bool)>,
}

#[derive(Clone, Copy, Default)]
struct Count {
    times: u32,
    run: u32,
}

fn kind_of(subject: &Subject) -> Kind {
    subject.case.network.is_none().then(|| (subject.case.op(), subject.oracle.as_ref().err().copied()))
}

impl Odds {
    pub fn learn(&mut self, subject: &Subject, happened: bool) {
        self.0.entry(kind_of(subject)).or_default().learn(subject.telling_features(), happened);
    }

    /// Whether it has happened to over `percent` of the cases with some pattern of this one.
    /// Each pattern starts with `doubt` cases to which it did not.
    pub fn exceed(&self, subject: &Subject, percent: u32, doubt: u32) -> bool {
        self.0.get(&kind_of(subject)).is_some_and(|own| own.exceeds(subject.telling_features(), percent, doubt))
    }

    /// Whether it has had several chances to happen to this kind of case, and has hardly taken any.
    pub fn are_proven_low(&self, subject: &Subject) -> bool {
        self.0.get(&kind_of(subject)).is_some_and(|own| own.all.run >= 3 && own.all.percent(0) < 20)
    }
}

impl Record {
    fn exceeds(&self, features: Features, percent: u32, doubt: u32) -> bool {
        self.patterns.iter().any(|(pattern, count)| features.includes(*pattern) && count.percent(doubt) > percent)
    }

    fn learn(&mut self, features: Features, happened: bool) {
        let is_explained = happened && self.exceeds(features, EXPLAINS_PERCENT, DOUBT);
        self.all.add(happened);
        for (_, count) in self.patterns.iter_mut().filter(|(pattern, _)| features.includes(*pattern)) {
            if !is_explained || count.percent(DOUBT) > EXPLAINS_PERCENT {
                count.add(happened);
            }
        }
        if is_explained {
            return;
        }
        self.recent.truncate(MEMORY - 1);
        self.recent.push_front((features, happened));
        if happened {
            self.adopt(self.likeliest_pattern(features));
        }
    }

    /// Adds one of `features` at a time: that which best tells the recent cases apart, as in Quinlan's FOIL.
    fn likeliest_pattern(&self, features: Features) -> (Features, Count) {
        let (mut pattern, mut covered) = (Features::default(), Vec::from_iter(&self.recent));
        loop {
            let (mut now, mut with) = (Count::default(), [Count::default(); Feature::ALL.len()]);
            for &&(own, happened) in &covered {
                now.add(happened);
                (own & features).iter().for_each(|feature| with[feature as usize].add(happened));
            }
            let gains = features.iter().map(|feature| (feature, with[feature as usize].gain_over(now)));
            match gains.max_by(|one, other| one.1.total_cmp(&other.1)) {
                Some((feature, gain)) if gain > 0.1 => pattern = pattern | Features::from_iter([feature]),
                _ => return (pattern, now),
            }
            covered.retain(|(own, _)| own.includes(pattern));
        }
    }

    fn adopt(&mut self, (pattern, count): (Features, Count)) {
        if count.percent(DOUBT) > EXPLAINS_PERCENT {
            self.recent.retain(|&(own, happened)| !(happened && own.includes(pattern)));
        }
        if self.patterns.iter().all(|(own, _)| *own != pattern) {
            self.patterns.sort_by_key(|(_, count)| std::cmp::Reverse(count.percent(DOUBT)));
            self.patterns.truncate(MOST_PATTERNS - 1);
            self.patterns.push((pattern, count));
        }
    }
}

impl Count {
    fn add(&mut self, happened: bool) {
        if self.run as usize == MEMORY {
            (self.times, self.run) = (self.times / 2, self.run / 2);
        }
        (self.times, self.run) = (self.times + u32::from(happened), self.run + 1);
    }

    fn percent(self, doubt: u32) -> u32 {
        self.times * 100 / (self.run + doubt)
    }

    fn gain_over(self, wider: Self) -> f64 {
        let share = |own: Self| f64::from(own.times) / f64::from(own.run + 1);
        f64::from(self.times) * (share(self) / share(wider)).ln()
    }
}

//! Decides when a trigger is reliable enough to absorb later failures without shrinking them.

use crate::features::{Features, Profile};
use crate::judge::{Class, Verdict};
use convict_core::Op;
use std::collections::VecDeque;

/// A new gate starts from the record of this many recent cases.
const REMEMBERED: usize = 8192;
/// Without this bar, weak triggers swallow other causes.
const PERCENT: u64 = 80;

/// What is remembered of a judged case.
pub struct Record {
    pub op: Op,
    pub profile: Profile,
    pub verdict: Verdict,
    pub class: Option<Class>,
}

/// A set of features, and how the cases that have them all have fared.
pub struct Gate {
    /// The group that it absorbs failures into.
    pub group: usize,
    op: Op,
    class: Class,
    features: Features,
    /// The minimal case has them on one axis, so a case that spreads them over two does not match.
    one_axis: bool,
    matched: u64,
    failed: u64,
}

impl Gate {
    fn matches(&self, record: &Record) -> bool {
        let Record { op, profile, .. } = record;
        *op == self.op
            && profile.all.includes(self.features)
            && (!self.one_axis || profile.has_on_one_axis(self.features))
    }

    fn count(&mut self, record: &Record) {
        let failed = record.class.as_ref() == Some(&self.class);
        // A case that was refused, say, tells nothing about whether its answer would have been wrong.
        if (failed || matches!(record.verdict, Verdict::Agrees | Verdict::Wrong)) && self.matches(record) {
            self.matched += 1;
            self.failed += u64::from(failed);
        }
    }

    fn is_open(&self) -> bool {
        // Large cases are few, and each shrink of one takes many seconds.
        let enough = if self.features.thresholds().next().is_some() { 2 } else { 5 };
        self.matched >= enough && self.failed * 100 >= self.matched * PERCENT
    }
}

#[derive(Default)]
pub struct Gates {
    gates: Vec<Gate>,
    recent: VecDeque<Record>,
}

impl Gates {
    pub fn observe(&mut self, record: Record) {
        self.gates.iter_mut().for_each(|gate| gate.count(&record));
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(record);
    }

    /// Adds a gate for `features` of the minimal case whose profile is `minimal`, unless there is one.
    pub fn add(&mut self, group: usize, op: Op, class: &Class, features: Features, minimal: &Profile) {
        if self.gates.iter().any(|gate| gate.op == op && gate.features == features && gate.class == *class) {
            return;
        }
        let one_axis = minimal.has_on_one_axis(features);
        let mut gate = Gate { group, op, class: class.clone(), features, one_axis, matched: 0, failed: 0 };
        self.recent.iter().for_each(|record| gate.count(record));
        self.gates.push(gate);
    }

    /// The group that a failure belongs to, if a reliable trigger matches it.
    pub fn absorber(&self, record: &Record) -> Option<usize> {
        let fits = |gate: &&Gate| record.class.as_ref() == Some(&gate.class) && gate.is_open() && gate.matches(record);
        self.gates.iter().find(fits).map(|gate| gate.group)
    }
}

//! Decides when a trigger is reliable enough to absorb later failures without shrinking them.

use crate::features::{Features, Profile};
use crate::judge::{Class, Judgement, Subject, Verdict};
use convict_core::{Case, Op};
use std::collections::VecDeque;

/// A new gate starts from the record of this many recent cases.
const REMEMBERED: usize = 8192;
/// Without this bar, weak triggers swallow other causes.
const PERCENT: u64 = 80;

/// What is remembered of a judged case.
pub struct Record {
    op: Op,
    profile: Profile,
    verdict: Verdict,
    class: Option<Class>,
}

impl Record {
    pub fn new(subject: &Subject, judgement: &Judgement) -> Self {
        let (verdict, class) = (judgement.verdict, judgement.class.clone());
        Self { op: subject.case.op(), profile: subject.profile, verdict, class }
    }
}

/// A set of features, and how the cases that have them all have fared.
pub struct Gate {
    op: Op,
    class: Class,
    features: Features,
    /// The minimal case has them on one axis, so a case that spreads them over two does not match.
    one_axis: bool,
    matched: u64,
    failed: u64,
}

impl Gate {
    /// For some `features` of a `minimal` case that fails as `class`.
    pub fn new(minimal: &Case, class: &Class, features: Features) -> Self {
        let one_axis = Profile::of(minimal).has_on_one_axis(features);
        Self { op: minimal.op(), class: class.clone(), features, one_axis, matched: 0, failed: 0 }
    }

    pub fn matches(&self, op: Op, profile: &Profile) -> bool {
        op == self.op
            && profile.all.includes(self.features)
            && (!self.one_axis || profile.has_on_one_axis(self.features))
    }

    pub fn count(&mut self, record: &Record) {
        let failed = record.class.as_ref() == Some(&self.class);
        // A case that was refused, say, tells nothing about whether its answer would have been wrong.
        if (failed || matches!(record.verdict, Verdict::Agrees | Verdict::Wrong))
            && self.matches(record.op, &record.profile)
        {
            self.matched += 1;
            self.failed += u64::from(failed);
        }
    }

    pub fn is_open(&self) -> bool {
        // Large cases are few, and each shrink of one takes many seconds.
        let enough = if self.features.thresholds().next().is_some() { 2 } else { 5 };
        self.matched >= enough && self.failed * 100 >= self.matched * PERCENT
    }
}

#[derive(Default)]
pub struct Gates {
    /// Each with the group that it absorbs failures into.
    gates: Vec<(Gate, usize)>,
    recent: VecDeque<Record>,
}

impl Gates {
    pub fn observe(&mut self, record: Record) {
        self.gates.iter_mut().for_each(|(gate, _)| gate.count(&record));
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(record);
    }

    /// Adds `gate` to `group`, unless there is one like it.
    pub fn add(&mut self, mut gate: Gate, group: usize) {
        let alike = |own: &Gate| own.op == gate.op && own.features == gate.features && own.class == gate.class;
        if !self.gates.iter().any(|(own, _)| alike(own)) {
            self.recent.iter().for_each(|record| gate.count(record));
            self.gates.push((gate, group));
        }
    }

    /// The group that a failure belongs to, if a reliable trigger matches it.
    pub fn absorber(&self, subject: &Subject, class: &Class) -> Option<usize> {
        let fits =
            |gate: &Gate| gate.class == *class && gate.is_open() && gate.matches(subject.case.op(), &subject.profile);
        self.gates.iter().find(|(gate, _)| fits(gate)).map(|&(_, group)| group)
    }
}

//! When two failures are one bug (docs/findings.md). [`relate`] is the only function that says so.

mod id;
mod symptom;
mod trigger;

pub use id::suffixed;
pub use symptom::{Holds, Refusal, Symptom};
pub use trigger::{Qualifier, Trigger, Word};

use crate::features::{Feature, Features};
use crate::judge::Verdict;
use convict_core::Op;
use convict_core::schema::Form;

#[derive(Clone, Debug)]
pub struct Signature {
    /// Whose bug it is: the runtime and its device, whatever the version and settings.
    pub target: String,
    pub op: Op,
    /// The operators that it speaks for.
    pub operators: Vec<Op>,
    pub symptom: Symptom,
    /// The tested words of a finding, or all the words of a failure that has not been shrunk.
    pub trigger: Trigger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Relation {
    Different,
    /// Two findings, shown under one cause.
    Related,
    Same,
}

/// How `b` stands to `a`. It is the same bug if it has `a`'s trigger and shows `a`'s symptom.
///
/// That goes one way: a bug that needs only a pad covers a failure with a wide pad, and not the other way round.
pub fn relate(a: &Signature, b: &Signature) -> Relation {
    match () {
        () if a.target != b.target => Relation::Different,
        () if a.reaches(b) && a.symptom.admits(&b.symptom) && !stands_out(b, a) => Relation::Same,
        () if share_a_cause(a, b) => Relation::Related,
        () => Relation::Different,
    }
}

/// Whether `narrow` needs more than `wide`, and says more for itself too. A vague finding must not hide a clear one.
fn stands_out(narrow: &Signature, wide: &Signature) -> bool {
    let more_reliable =
        (narrow.trigger.reliable, wide.trigger.reliable) == (Some(true), Some(false)) && !wide.symptom.names_output();
    (more_reliable || narrow.symptom.says_more_than(&wide.symptom)) && !narrow.trigger.is_in(&wide.trigger)
}

fn share_a_cause(a: &Signature, b: &Signature) -> bool {
    let (own, other) = (&a.symptom, &b.symptom);
    if let Some((one, another)) = own.known_site().zip(other.known_site()) {
        // One frame may be a helper that many bugs end in.
        let same_frame = one.split(' ').next() == another.split(' ').next();
        // A kernel that is given what it should never get may fault on any of its lines.
        let same_breach = own.rule.is_some() && (own.rule, a.op, a.trigger) == (other.rule, b.op, b.trigger);
        return one == another || same_breach || same_frame && a.trigger.mostly_shares(&b.trigger);
    }
    if own.text.is_some() && own.text == other.text {
        return true;
    }
    if mistake_a_sign_alike(a, b) {
        return true;
    }
    if own.is_explained() && other.is_explained() {
        // Several bugs can lose the begin pad, say, so a misreading needs the triggers' support.
        let no_trigger = (a.trigger.is_empty() || b.trigger.is_empty()) && share_code(a.op, b.op);
        let same_misreadings = a.op == b.op && own.misreadings == other.misreadings;
        let overlap = same_misreadings && !a.trigger.in_common(&b.trigger).presences().is_empty();
        let supported = no_trigger
            || overlap
            || a.trigger.mostly_shares(&b.trigger)
            || own.is_swallowed_error() && (own.late || other.late);
        return own.shares_a_misreading(other) && supported;
    }
    spread_nan_alike(a, b)
        || fall_short_alike(a, b)
        || look_alike(a, b)
        || share_code(a.op, b.op) && (narrows(a, b) || narrows(b, a))
}

/// Runtimes share most of their code between the pools, and little between those and a convolution.
fn share_code(a: Op, b: Op) -> bool {
    let [a, b] = [a, b].map(|op| (op.schema().form == Form::Transposed, op.schema().weighted()));
    a == b
}

/// Whether `narrow` happens only where `wide` already does, so that it is likely to be another face of it.
fn narrows(narrow: &Signature, wide: &Signature) -> bool {
    let (own, other) = (narrow.trigger.presences(), wide.trigger.presences());
    let alike = narrow.symptom.verdict == wide.symptom.verdict && narrow.symptom.holds == wide.symptom.holds;
    let hides_refusal = narrow.symptom.is_swallowed_error() && wide.symptom.text.is_some();
    // One word, such as "padding", is part of too many triggers to say anything.
    let telling = other.len() >= 2 || !other.is_empty() && own.is_in(&other);
    other.is_in(&own) && telling && (alike || hides_refusal || wide.symptom.is_explained())
}

/// A kernel that multiplies a value outside the window by 0 turns any non-finite value into NaN, whichever operator
/// or layout reaches it.
fn spread_nan_alike(a: &Signature, b: &Signature) -> bool {
    let types: Features = [Feature::NotF32, Feature::F64, Feature::Half, Feature::BF16].into_iter().collect();
    let spreads = |one: &Signature| {
        let special = [Feature::NonFinite, Feature::NonFiniteWeights].iter().any(|&f| one.trigger.features.has(f));
        special && one.symptom.verdict == Verdict::Wrong && one.symptom.holds == Some(Holds::Nan)
    };
    let kind = |one: &Signature| (one.op.schema().reduce, one.trigger.features & types);
    spreads(a) && spreads(b) && kind(a) == kind(b)
}

/// An optimiser that takes a scale to be positive does so around every operator, and what then saturates says little.
fn mistake_a_sign_alike(a: &Signature, b: &Signature) -> bool {
    [a, b].iter().all(|one| one.symptom.verdict == Verdict::Wrong && one.trigger.features.has(Feature::NegativeScale))
}

/// A kernel that leaves the tail of its output unwritten does so however the node comes to be big.
fn fall_short_alike(a: &Signature, b: &Signature) -> bool {
    use Feature::*;
    let sizes =
        [TwoAxes, ThreeAxes, Batch, Channels, Channels4, Channels16, Filters, Filters4, Filters16, Groups, Wide];
    let falls_short = |one: &Signature| {
        one.symptom.holds == Some(Holds::Poison) && Features::from_iter(sizes).includes(one.trigger.features)
    };
    falls_short(a) && falls_short(b) && a.op == b.op && a.symptom.kernel == b.symptom.kernel
}

/// Where a bug hangs on sizes that no word names, each of its minimal cases needs a few words of its own.
fn look_alike(a: &Signature, b: &Signature) -> bool {
    let evidence = |one: &Signature| (one.op, one.symptom.verdict, one.symptom.holds, one.symptom.is_specific());
    let (own, other) = (a.trigger.features, b.trigger.features);
    let mostly_shared = (own & other).len() >= 2 && (own & other).len() * 2 >= (own | other).len();
    !a.symptom.is_specific() && evidence(a) == evidence(b) && mostly_shared
}

impl Signature {
    /// It speaks for other operators only where its symptom would tell them apart.
    pub fn new(target: String, op: Op, symptom: Symptom, trigger: Trigger) -> Self {
        let speaks_for = |other: &Op| match () {
            () if symptom.text.is_some() || symptom.known_site().is_some() || symptom.is_its_own_trigger() => true,
            // A scale is handled outside the node.
            () if trigger.features.has(Feature::NegativeScale) => true,
            () if symptom.is_explained() => share_code(op, *other),
            () => op == *other,
        };
        Self { target, op, operators: Op::ALL.iter().copied().filter(speaks_for).collect(), symptom, trigger }
    }

    /// Whether `other` has this operator and trigger, whatever its symptom.
    pub fn reaches(&self, other: &Self) -> bool {
        self.trigger.is_in(&other.trigger) && self.operators.contains(&other.op)
    }

    /// The words that both need, if both show one specific symptom and have any in common.
    pub fn trigger_in_common(&self, other: &Self) -> Option<Trigger> {
        let (own, others, common) = (&self.symptom, &other.symptom, self.trigger.in_common(&other.trigger));
        let alike = (own.is_specific() || others.is_specific())
            && own.admits(others)
            && others.admits(own)
            && self.operators.contains(&other.op);
        let supported = own.text.is_some() || own.known_site().is_some() || self.trigger.mostly_shares(&other.trigger);
        (alike && supported && !common.presences().is_empty()).then_some(common)
    }

    /// The trigger as a finding states it: the rule, reading or text that it is about, and then its tested words.
    pub fn words(&self) -> Vec<String> {
        let words = [self.symptom.heading().unwrap_or_default(), self.trigger.names()].concat();
        if words.is_empty() { vec![id::ANY_NODE.into()] } else { words }
    }
}

//! Holds the values and the indices of an answer to an oracle of the same shape.

use super::{Class, Judgement, KEPT_POSITIONS, Kind, Subject, Tolerance, Verdict, unclear};
use convict_core::oracle::{Expected, Oracle, Reading, Routed};
use convict_core::{Answer, join, unravel};
use rayon::prelude::*;
use std::borrow::Cow;

/// An output that is not the oracle's.
struct Difference {
    /// Its place in the answer.
    nth: usize,
    kind: Kind,
    expected: f64,
    /// The reading that lists it as an alternative.
    excuse: Option<Reading>,
    /// Why it cannot be told whether it is one.
    open: Option<&'static str>,
}

impl Subject {
    /// `oracle` is its own, or one of that one's alternatives.
    pub(super) fn judge_elements(&self, oracle: &Oracle, answer: &Answer, tolerance: Tolerance) -> Judgement {
        let judgement = self.judge_elements_by(oracle, answer, tolerance);
        match tolerance {
            Tolerance::Derived { precision: Some(narrow), .. }
                if judgement.verdict == Verdict::Wrong && narrow != self.case.dtype =>
            {
                let unjudged = || Judgement::passed(Verdict::Unsupported, format!("its data do not fit {narrow}"));
                let narrowed = oracle.in_precision(&self.case, narrow);
                narrowed.map_or_else(unjudged, |narrowed| self.judge_elements_by(&narrowed, answer, tolerance))
            }
            _ => judgement,
        }
    }

    fn judge_elements_by(&self, oracle: &Oracle, answer: &Answer, tolerance: Tolerance) -> Judgement {
        if answer.positions.is_none() && !self.case.node.indices && oracle.confirms(&answer.values) {
            return Judgement::passed(Verdict::Agrees, "");
        }
        let is_own = self.oracle.as_ref().is_ok_and(|own| std::ptr::eq(own, oracle));
        let expected: Cow<[Expected]> = match answer.positions {
            None if is_own => self.expected.get_or_init(|| expectations(oracle, answer)).into(),
            _ => expectations(oracle, answer).into(),
        };
        let mut differences = self.differences(oracle, answer, &expected, tolerance);
        let may_transform = matches!(tolerance, Tolerance::Derived { transforms: true, .. }) && !differences.is_empty();
        if let Some(is_within) = may_transform.then(|| oracle.by_transforms(&answer.values)).flatten() {
            differences.retain_mut(|one| {
                let within =
                    (one.kind == Kind::Value).then(|| is_within(answer.position(one.nth), answer.values[one.nth]));
                one.open = one
                    .open
                    .or((within == Some(None)).then_some("the bound for a Winograd kernel admits anything here"));
                within != Some(Some(true))
            });
        }
        differences.extend(differences.is_empty().then(|| misrouted(oracle, answer)).flatten());
        let is_wrong = |one: &Difference| one.excuse.is_none() && one.open.is_none();
        if differences.iter().any(is_wrong) {
            differences.retain(is_wrong);
        }
        if let Some(why) = differences.iter().find_map(|one| one.open) {
            return Judgement::passed(Verdict::Unsupported, why);
        }
        match () {
            () if !differences.is_empty() => self.report(oracle, answer, &differences),
            () if expected.contains(&Expected::Unjudged) && expected.iter().all(|one| one.value().is_none()) => {
                Judgement::passed(Verdict::Unsupported, "no output can be judged in this type")
            }
            () => Judgement::passed(Verdict::Agrees, ""),
        }
    }

    fn differences(&self, oracle: &Oracle, answer: &Answer, all: &[Expected], tolerance: Tolerance) -> Vec<Difference> {
        let differs = |(nth, (&actual, expected)): (usize, (&f64, &Expected))| {
            let (position, value) = (answer.position(nth), expected.value()?);
            let index = answer.indices.get(nth).copied().filter(|_| self.case.node.indices);
            let close = tolerance == Tolerance::Suite && (value - actual).abs() <= 1e-7 + 1e-3 * value.abs();
            let kind = match () {
                () if !(expected.allows(actual) || close && value.is_finite()) => Kind::Value,
                () if index.is_some_and(|index| !oracle.allows_index(position, index)) => Kind::Index,
                () => return None,
            };
            let is_listed =
                expected.reading().map_or(Some(false), |own| oracle.is_alternative(own, position, actual, index));
            let open = is_listed.is_none().then_some("no bound holds for its sums in this type");
            Some(Difference {
                nth,
                kind,
                expected: value,
                excuse: expected.reading().filter(|_| is_listed == Some(true)),
                open,
            })
        };
        answer.values.iter().zip(all).enumerate().filter_map(differs).collect()
    }

    fn report(&self, oracle: &Oracle, answer: &Answer, differences: &[Difference]) -> Judgement {
        let Difference { nth, kind, expected, excuse, .. } = differences[0];
        let (position, dtype) = (answer.position(nth), oracle.output_type);
        let (name, actual, expected) = match kind {
            Kind::Value => (self.output_name(oracle), dtype.show(answer.values[nth]), dtype.show(expected)),
            _ => (
                "indices".into(),
                answer.indices[nth].to_string(),
                oracle.node.index_at(position).unwrap_or(-1).to_string(),
            ),
        };
        let at = join(unravel(position, &oracle.shape), ",");
        let (count, total) = (differences.len(), answer.values.len());
        let why = match excuse {
            Some(Reading::NarrowSum) => format!(", as the sum gives if it is kept in {}", oracle.node.dtype),
            Some(Reading::Tie) => ", at an exact tie".into(),
            _ => String::new(),
        };
        let probed = if answer.positions.is_some() { " probed" } else { "" };
        let message =
            format!("{name}[{at}] is {actual}, expected {expected} ({count} of {total}{probed} outputs differ){why}");
        let positions = differences.iter().take(KEPT_POSITIONS).map(|one| answer.position(one.nth)).collect();
        Judgement { positions, ..Judgement::failed(excuse.map_or(Class::Wrong, unclear), Some(kind), message) }
    }
}

/// For a max pool's gradient whose elements are each within reach: one that no choice among equal maxima gives them all.
fn misrouted(oracle: &Oracle, answer: &Answer) -> Option<Difference> {
    let (position, open) = match oracle.adjoint()?.routes(&answer.values) {
        Routed::Fairly => return None,
        Routed::Wrongly(position) => (position, None),
        Routed::Unknown => (0, Some("its equal maxima allow too many choices to search")),
    };
    let expected = oracle.at(position).value().unwrap_or(f64::NAN);
    Some(Difference { nth: position as usize, kind: Kind::Value, expected, excuse: None, open })
}

/// What the oracle expects at each position of `answer`.
fn expectations(oracle: &Oracle, answer: &Answer) -> Vec<Expected> {
    let (all, at) = (0..answer.values.len(), |nth| oracle.at(answer.position(nth)));
    let terms = oracle.node.plan.terms().saturating_mul(all.len() as i64);
    if terms > 1 << 20 && oracle.is_on_demand() { all.into_par_iter().map(at).collect() } else { all.map(at).collect() }
}

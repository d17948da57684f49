//! What a failure says of the backend, beside its baseline (docs/ci.md).

use crate::judge::Verdict;
use crate::run::{Observed, Target};
use convict_backends::Origin;
use convict_core::oracle::Expected;
use convict_core::{Answer, Outcome};

/// Two builds that make one mistake may round it differently, by up to this many steps of the type.
const ROUNDING_ULPS: f64 = 8.0;

convict_core::named_enum! {
    /// How a case does worse than on the baseline. The most urgent comes first.
    pub enum Change {
        Broke = "worked before",
        NewlySupported = "newly supported, but wrong",
        WasRefused = "was rightly refused before",
        Different = "failed before, in another way",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The baseline does no better. The pinned release is its own baseline.
    Stock,
    Worse(Change),
    /// The backend has no baseline.
    Unheld,
    /// The baseline gave no result.
    Uncompared,
}

impl Standing {
    pub fn of(own: &Observed, target: &Target) -> Self {
        match (&own.baseline, target.origin) {
            (Some(theirs), _) if theirs.judgement.verdict != Verdict::Unchecked => {
                change(own, theirs).map_or(Self::Stock, Self::Worse)
            }
            _ if target.has_baseline => Self::Uncompared,
            (_, Origin::Pinned) => Self::Stock,
            (_, Origin::Convict) if own.judgement.verdict == Verdict::Ambiguous => Self::Stock,
            _ => Self::Unheld,
        }
    }

    pub fn change(self) -> Option<Change> {
        if let Self::Worse(change) = self { Some(change) } else { None }
    }

    /// For a failure that does not repeat. The baseline may have it too, unless the case works there.
    pub fn unproven(self) -> Self {
        if self.change().is_some_and(|change| change != Change::Broke) { Self::Stock } else { self }
    }

    /// Whether a finding with this standing says all that a failure with the `other` would.
    pub fn covers(self, other: Self) -> bool {
        self == other || self.change().zip(other.change()).is_some_and(|(own, other)| own < other)
    }

    /// Whether it fails a run that is no hunt.
    pub fn is_decisive(self) -> bool {
        matches!(self, Self::Worse(_) | Self::Unheld)
    }
}

fn change(own: &Observed, theirs: &Observed) -> Option<Change> {
    let (before, is_valid) = (theirs.judgement.verdict, own.repro.judged().oracle.is_ok());
    let was_refused = matches!(theirs.outcome, Outcome::Refused(_) | Outcome::Unsupported(_));
    let worked = theirs.answer().is_some() && matches!(before, Verdict::Agrees | Verdict::Ambiguous);
    match own.judgement.verdict {
        Verdict::RefusesValid | Verdict::Unsupported => worked.then_some(Change::Broke),
        Verdict::Ambiguous | Verdict::AcceptsInvalid if before != Verdict::Agrees => None,
        _ if worked => Some(Change::Broke),
        _ if was_refused && (before == Verdict::Agrees || !is_valid) => Some(Change::WasRefused),
        _ if was_refused => Some(Change::NewlySupported),
        _ => (!is_same_failure(own, theirs)).then_some(Change::Different),
    }
}

/// Whether both have one verdict, and each output of `own` is either right or what `theirs` has.
pub fn is_same_failure(own: &Observed, theirs: &Observed) -> bool {
    let alike = match (&own.outcome, &theirs.outcome) {
        (Outcome::Answered(mine), Outcome::Answered(others)) if own.judgement.verdict == Verdict::Wrong => {
            mine.iter().zip(others).all(|(answer, other)| adds_no_error(own, answer, other))
        }
        _ => true,
    };
    own.judgement.verdict == theirs.judgement.verdict && alike
}

fn adds_no_error(own: &Observed, answer: &Answer, other: &Answer) -> bool {
    let (subject, at) = (own.repro.judged(), |nth| answer.position(nth));
    let dtype = subject.case.output_type();
    let oracle = subject.oracle.as_ref().ok().filter(|own| own.shape == answer.shape && !answer.intermediate);
    let keeps_value = |(nth, &value): (usize, &f64)| {
        let Some(theirs) = other.find(at(nth)).map(|nth| other.values[nth]) else { return true };
        let expected = oracle.map(|oracle| oracle.at(at(nth)));
        let bound = match expected {
            Some(Expected::Value { tolerance, .. }) => 2.0 * tolerance,
            Some(Expected::Between { low, high, .. }) => high - low,
            _ => 0.0,
        };
        let rounding = if dtype.is_float() && theirs.is_finite() { ROUNDING_ULPS * dtype.ulp(theirs) } else { 0.0 };
        let is_theirs =
            value == theirs || value.is_nan() && theirs.is_nan() || (value - theirs).abs() <= bound + rounding;
        is_theirs || expected.is_some_and(|expected| expected.value().is_none() || expected.allows(value))
    };
    let keeps_index = |(nth, index): (usize, &i64)| {
        other.find(at(nth)).and_then(|nth| other.indices.get(nth)).is_none_or(|theirs| theirs == index)
            || oracle.is_some_and(|oracle| oracle.allows_index(at(nth), *index))
    };
    (&answer.shape, &answer.indices_shape) == (&other.shape, &other.indices_shape)
        && answer.overwrote_input <= other.overwrote_input
        && answer.values.iter().enumerate().all(keeps_value)
        && answer.indices.iter().take(answer.values.len()).enumerate().all(keeps_index)
}

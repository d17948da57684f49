//! A bug at the size of a real layer.

use crate::judge::{Kind, Verdict};
use crate::run::Observed;
use convict_core::Case;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RealCase {
    pub case: Case,
    /// How far off its output is, in percent: from 1 to 100.
    pub error: u32,
}

impl RealCase {
    /// The error of a wrong shape, a crash or a refusal.
    const TOTAL: u32 = 100;
    /// Only a failure with one of these verdicts is grown.
    pub const VERDICTS: [Verdict; 3] = [Verdict::Wrong, Verdict::Crashes, Verdict::RefusesValid];

    /// `observed` is a failure.
    pub fn of(observed: &Observed) -> Self {
        let percent = relative_error(observed).filter(|own| *own < 1.0).map(|own| (own * 100.0).ceil() as u32);
        Self { case: observed.repro.case().clone(), error: percent.unwrap_or(Self::TOTAL).max(1) }
    }
}

/// The share of indices that are wrong, or the norm of the errors over that of the right values less their zero point.
fn relative_error(observed: &Observed) -> Option<f64> {
    let (answer, whole) = (observed.answer()?, observed.repro.subject.oracle.as_ref().ok()?);
    let oracle = whole.of_each_output().into_iter().nth(observed.judgement.answer)?;
    if oracle.shape != answer.shape {
        return None;
    }
    if observed.judgement.kind == Some(Kind::Index) {
        let wrong = answer.indices.iter().zip(0..oracle.outputs()).filter(|&(&own, at)| !oracle.allows_index(at, own));
        return Some(wrong.count() as f64 / answer.indices.len() as f64);
    }
    let pair = |(nth, &own): (usize, &f64)| Some((own, oracle.at(answer.position(nth)).value()?));
    let pairs = Vec::from_iter(answer.values.iter().enumerate().filter_map(pair));
    let y = observed.repro.case().quantisation.as_ref().and_then(|own| own.y.as_ref());
    let zero = y.map_or(0.0, |y| y.zero_point(0));
    let errors = pairs.iter().map(|(own, right)| (own - right).powi(2)).sum::<f64>();
    Some((errors / pairs.iter().map(|(_, right)| (right - zero).powi(2)).sum::<f64>()).sqrt())
}

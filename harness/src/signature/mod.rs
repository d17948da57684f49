//! What a failure is: how it looks, what its case has, and how it stands to the baseline (docs/findings.md).

mod id;
mod standing;
mod symptom;
mod trigger;

pub use standing::{Change, Standing, is_same_failure};
pub use symptom::{Holds, Symptom};
pub use trigger::{Qualifier, Trigger, Word};

use crate::judge::{Class, Judgement, Kind};
use crate::run::{Observed, Repro, Target};

#[derive(Clone)]
pub struct Failure {
    pub observed: Observed,
    pub symptom: Symptom,
    /// Every word that holds for its cases.
    pub words: Trigger,
    pub standing: Standing,
    /// The optimiser's pass without which its case is right.
    pub pass: Option<&'static str>,
    /// It shows in only some fresh workers.
    pub flaky: bool,
    /// Several fresh workers gave the very same answer.
    pub is_steady: bool,
}

impl Failure {
    /// `None` if it passes. A valid case that is declined is a failure only if it worked on the baseline.
    pub fn of(observed: &Observed, target: &Target) -> Option<Self> {
        if observed.judgement.class.is_none() && !(observed.is_declined() && observed.baseline.is_some()) {
            return None;
        }
        let (standing, mut observed) = (Standing::of(observed, target), observed.clone());
        if observed.is_declined() {
            let message = format!("is not run: {}", observed.judgement.message);
            let judgement = Judgement::failed(Class::NotRun, Some(Kind::Validation), message);
            observed.judgement = standing.change().map(|_| judgement)?;
        }
        let (symptom, words) = (Symptom::of(&observed, target)?, Trigger::resolved(&observed.repro, target));
        Some(Self { observed, symptom, words, standing, pass: None, flaky: false, is_steady: false })
    }

    pub fn repro(&self) -> &Repro {
        &self.observed.repro
    }

    /// Whether `other` has its verdict, its hard evidence and its standing.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.symptom.verdict, self.standing) == (other.symptom.verdict, other.standing)
            && self.symptom.is_like(&other.symptom)
    }
}

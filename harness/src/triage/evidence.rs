//! What a minimal case shows of its cause, besides its trigger.

use super::gate::{Gate, Record};
use crate::backend::{Checked, Lease};
use crate::campaign::Ran;
use crate::explain;
use crate::features::Features;
use crate::generate::{Generator, Tier};
use crate::judge::{Class, Kind, Subject};
use anyhow::Result;
use convict_core::Case;

/// The cases that a trigger is tried on, and how many are generated to find them.
const SAMPLE: usize = 24;
const DRAWS: u64 = 50_000;

#[derive(Default)]
pub struct Evidence {
    pub misreadings: Vec<String>,
    /// Absent for a case that no longer fails.
    pub symptom: Option<Symptom>,
}

/// How a failure looks from outside.
#[derive(PartialEq)]
pub enum Symptom {
    /// A crash at this place in the runtime.
    Site(String),
    /// What differs, and the kernel that computed it where the runtime says.
    Other(Option<Kind>, Option<String>),
}

impl Evidence {
    /// `checked` is what the accused did with `subject`.
    pub fn of(subject: &Subject, class: &Class, checked: &Checked) -> Self {
        if checked.judgement.class.as_ref() != Some(class) {
            return Self::default();
        }
        let kind = checked.judgement.kind;
        let answer =
            checked.answer().filter(|_| !matches!(class, Class::Aftermath(_)) && kind != Some(Kind::Validation));
        let symptom = match &checked.judgement.site {
            Some(site) => Symptom::Site(site.clone()),
            // A shape is settled before any kernel is chosen.
            None => {
                Symptom::Other(kind, answer.filter(|_| kind != Some(Kind::Shape)).and_then(|one| one.kernel.clone()))
            }
        };
        let misreadings = answer.map(|answer| explain::misreadings(subject, answer)).unwrap_or_default();
        Self { misreadings, symptom: Some(symptom) }
    }

    pub fn has_explanation(&self) -> bool {
        self.misreadings.iter().any(|misreading| misreading != explain::UNWRITTEN)
    }
}

/// Whether the `trigger` of `minimal` is enough to make a generated case fail as `class`.
///
/// The sample is its own and always the same, so the answer does not depend on what the run has seen.
pub fn is_reliable(lease: &mut Lease, minimal: &Case, class: &Class, trigger: Features) -> Result<bool> {
    let mut gate = Gate::new(minimal, class, trigger);
    let generator = Generator::new(&[minimal.op()], Tier::Small);
    let generator = if minimal.has_neighbours() { generator.with_neighbours() } else { generator };
    let subjects = (0..DRAWS).map(|nth| Subject::new(generator.nth(0, nth)));
    let sample = subjects.filter(|one| one.oracle.is_ok() && gate.matches(one.case.op(), &one.profile));
    let ran = Ran::solo(lease, sample.take(SAMPLE).map(Into::into).collect())?;
    for (subject, judgement) in ran.subjects.iter().zip(ran.judgements.iter().flatten()) {
        gate.count(&Record::new(subject, judgement));
    }
    Ok(gate.is_open())
}

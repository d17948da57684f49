//! One root cause, as findings.json holds it (docs/findings.md).

use crate::backend::{Backend, Checked};
use crate::judge::{Kind, Verdict};
use crate::shrink::{Boundary, Complexity};
use convict_core::{Case, DType, Op};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

convict_core::named_enum! {
    pub enum Status {
        New = "new",
        Known = "known",
        Fixed = "fixed",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub backend: String,
    /// Other settings of the same runtime that have it.
    #[serde(default)]
    pub also: Vec<String>,
    pub version: String,
    pub op: Op,
    pub verdict: Verdict,
    pub kind: Option<Kind>,
    pub trigger: Vec<String>,
    pub case: Case,
    pub hits: u64,
    pub status: Status,
    #[serde(default)]
    pub message: String,
    /// The second model of a failure that needs history: this is what fails, after `case` has run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<Case>,
    /// The nearest case that passes.
    #[serde(default)]
    pub control: Option<Case>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boundary: Option<Boundary>,
    #[serde(default)]
    pub needs_optimiser: bool,
    #[serde(default)]
    pub flaky: bool,
    /// The offset of the first output that differs.
    #[serde(default)]
    pub position: Option<i64>,
    #[serde(default)]
    pub rule: String,
    #[serde(default)]
    pub misreadings: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub link: String,
    #[serde(default)]
    pub variants: Vec<Variant>,
    #[serde(default)]
    pub behaviour: Vec<Behaviour>,
    #[serde(default)]
    pub sightings: Vec<Sighting>,
}

/// Another minimal case of the same finding.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variant {
    #[serde(default)]
    pub id: String,
    pub trigger: Vec<String>,
    pub case: Case,
}

/// What one backend does on a finding's minimal case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Behaviour {
    pub backend: String,
    pub version: String,
    pub verdict: Verdict,
    pub message: String,
    pub shape: Option<Vec<i64>>,
    /// Only where it differs from `shape`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indices_shape: Option<Vec<i64>>,
    /// The first outputs, as text, because JSON has no infinity. Empty for a large case.
    pub values: Vec<String>,
    pub indices: Vec<i64>,
    /// The output and its index at the finding's position.
    pub value: Option<String>,
    pub index: Option<i64>,
    /// The offsets of the first outputs that differ.
    pub differing: Vec<i64>,
}

/// A finding's hits on one backend in one run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sighting {
    pub run: String,
    pub backend: String,
    pub version: String,
    pub hits: u64,
    pub status: Status,
    /// Milliseconds into the run at which it was filed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_after_ms: Option<u64>,
}

/// How many outputs a behaviour keeps.
pub const KEPT_OUTPUTS: usize = 64;

impl Behaviour {
    pub fn new(backend: &Backend, dtype: DType, checked: &Checked, position: Option<i64>) -> Self {
        let (answer, judgement) = (checked.answer(), &checked.judgement);
        let whole = answer.filter(|answer| answer.positions.is_none());
        let at = answer.zip(position).and_then(|(answer, position)| Some((answer, answer.find(position)?)));
        Self {
            backend: backend.spec.label(),
            version: backend.version().into(),
            verdict: judgement.verdict,
            message: judgement.message.clone(),
            shape: answer.map(|answer| answer.shape.clone()),
            indices_shape: answer
                .and_then(|answer| answer.indices_shape.clone().filter(|shape| *shape != answer.shape)),
            values: whole.iter().flat_map(|answer| &answer.values).take(KEPT_OUTPUTS).map(|&v| dtype.show(v)).collect(),
            indices: whole.iter().flat_map(|answer| &answer.indices).take(KEPT_OUTPUTS).copied().collect(),
            value: at.map(|(answer, nth)| dtype.show(answer.values[nth])),
            index: at.and_then(|(answer, nth)| answer.indices.get(nth).copied()),
            differing: judgement.positions.clone(),
        }
    }
}

impl Finding {
    pub fn new(id: String, backend: &Backend, verdict: Verdict, trigger: Vec<String>, case: Case) -> Self {
        Self {
            id,
            backend: backend.spec.label(),
            also: vec![],
            version: backend.version().into(),
            op: case.op(),
            verdict,
            kind: None,
            trigger,
            case,
            hits: 0,
            status: Status::New,
            message: String::new(),
            then: None,
            control: None,
            boundary: None,
            needs_optimiser: false,
            flaky: false,

            position: None,
            rule: String::new(),
            misreadings: vec![],
            note: String::new(),
            link: String::new(),
            variants: vec![],
            behaviour: vec![],
            sightings: vec![],
        }
    }

    /// Whether `text` can be an id, which also names a folder.
    pub fn is_id(text: &str) -> bool {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    }

    /// What the accused backend did.
    pub fn own_behaviour(&self) -> Option<&Behaviour> {
        let of_backend = || self.behaviour.iter().filter(|other| other.backend == self.backend);
        of_backend().find(|other| other.version == self.version).or_else(|| of_backend().next())
    }

    /// Of the settings that have it, the first on which its minimal case fails.
    pub fn failing_setting(&self) -> &String {
        let fails =
            |label: &&String| self.behaviour.iter().any(|own| own.backend == **label && own.verdict == self.verdict);
        [&self.backend].into_iter().chain(&self.also).find(fails).unwrap_or(&self.backend)
    }

    /// Takes in another record of the same finding. The result does not depend on which of the two is `self`.
    pub(super) fn merge(&mut self, mut other: Self) {
        let rank = |finding: &Self| {
            let Self { backend, version, message, note, .. } = finding;
            let texts = [&finding.case.to_string(), backend, version, message, note].map(String::clone);
            // One case has to stand for every setting that has the finding.
            let failing = finding.behaviour.iter().filter(|other| other.verdict == finding.verdict);
            let settings = Reverse(failing.filter(|other| other.version == *version).count());
            (finding.behaviour.is_empty(), settings, finding.control.is_none(), Complexity::of(&finding.case), texts)
        };
        if other.id == self.id && rank(&other) < rank(self) {
            std::mem::swap(self, &mut other);
        }
        let own = Variant { id: other.id, trigger: other.trigger, case: other.case };
        self.variants.extend(other.variants.into_iter().chain([own]));
        self.variants.sort_by_cached_key(|variant| {
            (variant.trigger.clone(), Complexity::of(&variant.case), variant.case.to_string())
        });
        self.variants.dedup_by(|a, b| a.trigger == b.trigger && a.case.op() == b.case.op());
        let (trigger, op) = (&self.trigger, self.op);
        let keyed = !matches!(self.verdict, Verdict::Wrong | Verdict::Crashes | Verdict::Hangs);
        self.variants.retain(|variant| variant.trigger != *trigger || !keyed && variant.case.op() != op);
        self.flaky |= other.flaky;
        self.sightings.extend(other.sightings);
        self.sightings.sort();
        self.sightings.dedup();
        if self.note.is_empty() && self.link.is_empty() {
            (self.note, self.link) = (other.note, other.link);
        }
    }
}

//! One finding, as findings.json holds it (docs/findings.md).

use super::Variant;
use crate::judge::{Kind, Verdict};
use crate::run::{Cpu, Observed, Target};
use crate::shrink::{Boundary, Complexity};
use crate::signature::Symptom;
use convict_core::{Case, Op};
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
    /// Other ids that it has had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aliases: Vec<String>,
    /// The id of the first of the findings that are related to it, which may be its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub backend: String,
    /// Other settings of the same runtime that have it.
    #[serde(default)]
    pub also: Vec<String>,
    pub version: String,
    /// The adapter, the provider or the emulated CPU that it was seen on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// For another target than this machine's CPU: whether its minimal case fails alike there, if that could be tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub also_on_cpu: Option<bool>,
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
    /// With as many threads as the runtime likes, its minimal case gets another verdict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_one_thread: bool,
    #[serde(default)]
    pub flaky: bool,
    /// The offset of the first output that differs.
    #[serde(default)]
    pub position: Option<i64>,
    #[serde(default)]
    pub rule: String,
    #[serde(default)]
    pub misreadings: Vec<String>,
    /// These three are as in a [`Variant`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Symptom>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<Op>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpus: Vec<Cpu>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub link: String,
    /// The release that brought it, such as `1.20.0`, or `1.19.0 or earlier`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub introduced: Option<String>,
    /// The optimiser's pass without which its minimal case is right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
    #[serde(default)]
    pub variants: Vec<Variant>,
    #[serde(default)]
    pub behaviour: Vec<Behaviour>,
    #[serde(default)]
    pub sightings: Vec<Sighting>,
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
    /// How many of that backend's cases had been filed by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_after_cases: Option<u64>,
}

/// How many outputs a behaviour keeps: an 8×8 picture.
pub const KEPT_OUTPUTS: usize = 64;

impl Behaviour {
    pub fn new(target: &Target, observed: &Observed, position: Option<i64>) -> Self {
        let (answer, judgement) = (observed.answer(), &observed.judgement);
        let dtype = observed.repro.then_case().unwrap_or(observed.repro.case()).output_type();
        let whole = answer.filter(|answer| answer.positions.is_none());
        let at = answer.zip(position).and_then(|(answer, position)| Some((answer, answer.find(position)?)));
        Self {
            backend: target.label(),
            version: target.version().into(),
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
    pub fn new(id: String, target: &Target, verdict: Verdict, trigger: Vec<String>, case: Case) -> Self {
        let bare = Self::bare(id, target.label(), target.version().into(), verdict, trigger, case);
        Self { device: target.description.device.clone(), ..bare }
    }

    pub(super) fn bare(
        id: String,
        backend: String,
        version: String,
        verdict: Verdict,
        trigger: Vec<String>,
        case: Case,
    ) -> Self {
        Self {
            id,
            aliases: vec![],
            cause: None,
            backend,
            also: vec![],
            version,
            device: None,
            also_on_cpu: None,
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
            needs_one_thread: false,
            flaky: false,
            position: None,
            rule: String::new(),
            misreadings: vec![],
            symptom: None,
            operators: vec![],
            cpus: vec![],
            note: String::new(),
            link: String::new(),
            introduced: None,
            pass: None,
            variants: vec![],
            behaviour: vec![],
            sightings: vec![],
        }
    }

    /// Whether `text` can be an id, which also names a folder.
    pub fn is_id(text: &str) -> bool {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    }

    /// Whether `id` is its own, an alias, or a variant's.
    pub fn is_named(&self, id: &str) -> bool {
        self.id == id || self.aliases.iter().chain(self.variants.iter().map(|variant| &variant.id)).any(|own| own == id)
    }

    /// Its own form, and then its variants.
    pub fn forms(&self) -> Vec<Variant> {
        let needs_optimiser = self.needs_optimiser.then_some(true);
        let own = Variant {
            id: self.id.clone(),
            trigger: self.trigger.clone(),
            case: self.case.clone(),
            then: self.then.clone(),
            symptom: self.symptom.clone().map(|symptom| Symptom { needs_optimiser, ..symptom }),
            operators: self.operators.clone(),
            cpus: self.cpus.clone(),
            version: self.symptom.is_some().then(|| self.version.clone()),
        };
        [own].into_iter().chain(self.variants.iter().cloned()).collect()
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

    /// Takes in a later record of the same finding.
    pub(super) fn merge(&mut self, mut other: Self) {
        // What one run saw by itself, another may have folded.
        let folded = other.id != self.id && other.is_named(&self.id) && !self.is_named(&other.id);
        let id = if folded { other.id.clone() } else { self.id.clone() };
        if folded || other.id == self.id && other.rank() < self.rank() {
            std::mem::swap(self, &mut other);
        }
        let mut forms = Variant::distinct([self.forms(), other.forms()].concat());
        let own = forms.remove(0);
        forms.sort_by_cached_key(|form| (form.trigger.clone(), Complexity::of(&form.case), form.case.to_string()));
        (self.operators, self.cpus, self.variants) = (own.operators, own.cpus, forms);
        self.aliases.extend(other.aliases.into_iter().chain([other.id]).filter(|alias| *alias != id));
        self.aliases.sort();
        self.aliases.dedup();
        self.flaky |= other.flaky;
        self.introduced = self.introduced.take().or(other.introduced);
        self.pass = self.pass.take().or(other.pass.filter(|_| other.case == self.case));
        self.needs_one_thread |= other.needs_one_thread && other.case == self.case;
        self.sightings.extend(other.sightings);
        self.sightings.sort();
        self.sightings.dedup();
        if self.note.is_empty() && self.link.is_empty() {
            (self.note, self.link) = (other.note, other.link);
        }
    }

    /// Of two records of a finding, the lower is shown.
    fn rank(&self) -> impl Ord + use<> {
        let Self { backend, version, message, note, .. } = self;
        let texts = [&self.case.to_string(), backend, version, message, note].map(String::clone);
        // One case has to stand for every setting that has the finding.
        let failing = self.behaviour.iter().filter(|other| other.verdict == self.verdict);
        let settings = Reverse(failing.filter(|other| other.version == *version).count());
        let lacking = (self.symptom.is_none(), self.behaviour.is_empty());
        (lacking, settings, self.control.is_none(), Complexity::of(&self.case), texts)
    }
}

//! A [`Finding`] is a bug that a run has seen. An [`Entry`] says which failures are a bug's own (docs/findings.md).

mod behaviour;
mod entry;
mod predicate;
mod real;

pub use behaviour::{Behaviour, KEPT_OUTPUTS};
pub use entry::{Entry, gives};
pub use predicate::Clause;
pub use real::RealCase;

use crate::explain;
use crate::judge::{Kind, OVERWRITTEN, Verdict};
use crate::run::{Backend, Cpu, Repro};
use crate::shrink::{Boundary, Complexity};
use crate::signature::{Change, Failure, Symptom, Trigger};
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
    /// The finding that it is shown under. That is itself, unless release 0.1.0 stored another.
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
    /// It is new, and fails no run: the baseline has it too, and nobody was hunting.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerated: bool,
    /// What the baseline did, if this is worse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worse: Option<Change>,
    /// Its case is as it was generated, and its trigger has not been tested.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unshrunk: bool,
    #[serde(default)]
    pub message: String,
    /// These two are as in a [`Repro`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub company: Vec<Case>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: usize,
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
    /// These five are as in an [`Entry`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub real_case: Option<RealCase>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gives: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom: Option<Symptom>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<Op>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpus: Vec<Cpu>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub note: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub caveat: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub link: String,
    /// The release that brought it, such as `1.20.0`, or `1.19.0 or earlier`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub introduced: Option<String>,
    /// The optimiser's pass without which its minimal case is right.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pass: Option<String>,
    /// The other triggers and symptoms that it has had.
    #[serde(default)]
    pub variants: Vec<Entry>,
    #[serde(default)]
    pub behaviour: Vec<Behaviour>,
    #[serde(default)]
    pub sightings: Vec<Sighting>,
}

/// A finding's hits on one backend in one run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sighting {
    pub run: String,
    pub backend: String,
    pub version: String,
    pub hits: u64,
    pub status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerated: bool,
    /// Milliseconds into the run at which it was filed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_after_ms: Option<u64>,
    /// How many of that backend's cases had been filed by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found_after_cases: Option<u64>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Finding {
    /// `failure` as it is, with `trigger`. `control` is the nearest case that passes.
    pub fn new(id: String, failure: &Failure, trigger: &Trigger, control: Option<Case>, backend: &Backend) -> Self {
        let (observed, repro, target) = (&failure.observed, failure.repro(), &backend.target);
        let (judgement, is_late) = (&observed.judgement, repro.then.is_some());
        let position = judgement.positions.first().copied().filter(|_| !is_late);
        let answer = observed.answer().filter(|_| !is_late && judgement.kind != Some(Kind::Validation));
        let on_baseline = backend.baseline().zip(observed.baseline.as_deref());
        let results = [(target, observed)].into_iter().chain(on_baseline);
        let entry = Entry { control, ..Entry::of(id, failure, trigger, target) };
        Self {
            cause: Some(entry.id.clone()),
            device: target.description.device.clone(),
            kind: judgement.kind,
            status: Status::New,
            tolerated: !failure.standing.is_decisive(),
            worse: failure.standing.change(),
            message: judgement.message.clone(),
            boundary: entry.control.as_ref().and_then(|control| Boundary::between(control, repro.case())),
            position,
            rule: match &judgement.class {
                _ if is_late => "One model must not affect the next in the same process.".into(),
                _ if judgement.message == OVERWRITTEN => "A run must leave its inputs as they were.".into(),
                _ if !repro.company.is_empty() => "Nodes that share no tensor must not affect each other.".into(),
                class => convict_core::join(
                    class.iter().map(|class| explain::rule(&repro.subject, class, judgement.kind)),
                    "",
                ),
            },
            misreadings: answer.map(|answer| explain::misreadings(&repro.subject, answer)).unwrap_or_default(),
            behaviour: results.map(|(target, observed)| Behaviour::new(target, observed, position)).collect(),
            ..Self::listed(&Entry { backend: target.label(), ..entry })
        }
    }

    /// What a list says of `entry`, with no run. One that holds no case gets the plainest.
    pub fn listed(entry: &Entry) -> Self {
        let own = entry.clone();
        let case = own.case.unwrap_or_else(|| Case::plain(entry.operators.first().copied().unwrap_or(Op::Conv), 1));
        Self {
            id: own.id,
            aliases: own.aliases,
            cause: None,
            backend: own.backend,
            also: own.also,
            version: own.version.unwrap_or_default(),
            device: None,
            also_on_cpu: None,
            op: case.op(),
            verdict: entry.verdict(),
            kind: own.symptom.as_ref().and_then(|symptom| symptom.kind),
            trigger: own.trigger,
            case,
            hits: 0,
            status: Status::Known,
            tolerated: false,
            worse: None,
            unshrunk: false,
            message: String::new(),
            company: own.company,
            place: own.place,
            then: own.then,
            control: own.control,
            boundary: None,
            needs_optimiser: false,
            needs_one_thread: false,
            flaky: own.flaky,
            position: None,
            rule: String::new(),
            misreadings: vec![],
            real_case: own.real_case,
            gives: own.gives,
            symptom: own.symptom,
            operators: own.operators,
            cpus: own.cpus,
            note: own.note,
            caveat: own.caveat,
            link: own.link,
            introduced: own.introduced,
            pass: own.pass,
            variants: vec![],
            behaviour: vec![],
            sightings: vec![],
        }
    }

    /// The same, as the bug that `entry` names.
    pub fn known_as(self, entry: &Entry) -> Self {
        let Entry { id, aliases, note, caveat, link, introduced, pass, real_case, .. } = entry.clone();
        let pass = pass.or(self.pass.clone());
        let (cause, status) = (Some(id.clone()), Status::Known);
        Self { id, aliases, cause, note, caveat, link, introduced, pass, real_case, status, tolerated: false, ..self }
    }

    /// Whether it makes the exit status 1.
    pub fn fails_the_run(&self) -> bool {
        self.status == Status::New && !self.tolerated
    }

    pub fn repro(&self) -> Repro {
        Repro::in_company(self.case.clone(), self.company.clone(), self.place, self.then.clone())
    }

    /// The cases of its first model, in order.
    pub fn model(&self) -> Vec<&Case> {
        let (before, after) = self.company.split_at(self.place.min(self.company.len()));
        before.iter().chain([&self.case]).chain(after).collect()
    }

    /// Whether a model from an untrusted source could use it: an invalid node that stops the process.
    pub fn is_security_matter(&self) -> bool {
        let has_invalid_node = self.model().iter().any(|case| case.plan().is_err());
        matches!(self.verdict, Verdict::Crashes | Verdict::Hangs) && has_invalid_node
    }

    /// Whether `text` can be an id, which also names a folder.
    pub fn is_id(text: &str) -> bool {
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    }

    /// Whether `id` is its own, an alias, or a variant's.
    pub fn is_named(&self, id: &str) -> bool {
        self.id == id || self.aliases.iter().chain(self.variants.iter().map(|variant| &variant.id)).any(|own| own == id)
    }

    /// Its own entry, and then its variants.
    pub fn entries(&self) -> Vec<Entry> {
        let needs_optimiser = self.needs_optimiser.then_some(true);
        let own = Entry {
            id: self.id.clone(),
            trigger: self.trigger.clone(),
            case: Some(self.case.clone()),
            company: self.company.clone(),
            place: self.place,
            then: self.then.clone(),
            symptom: self.symptom.clone().map(|symptom| Symptom { needs_optimiser, ..symptom }),
            gives: self.gives.clone(),
            flaky: self.flaky,
            operators: self.operators.clone(),
            cpus: self.cpus.clone(),
            version: self.symptom.is_some().then(|| self.version.clone()),
            ..Entry::default()
        };
        [own].into_iter().chain(self.variants.iter().cloned()).collect()
    }

    /// Makes the first of `entries` its own, and the others its variants.
    pub fn set_entries(&mut self, entries: Vec<Entry>) {
        let mut entries = Entry::distinct(entries);
        let own = entries.remove(0);
        entries.sort_by_cached_key(|entry| (entry.trigger.clone(), entry.case.as_ref().map(Case::to_string)));
        (self.operators, self.cpus, self.variants) = (own.operators, own.cpus, entries);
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
    pub fn merge(&mut self, mut other: Self) {
        // What one run saw by itself, another may have folded.
        let folded = other.id != self.id && other.is_named(&self.id) && !self.is_named(&other.id);
        let id = if folded { other.id.clone() } else { self.id.clone() };
        if folded || other.id == self.id && other.rank() < self.rank() {
            std::mem::swap(self, &mut other);
        }
        self.set_entries([self.entries(), other.entries()].concat());
        self.aliases.extend(other.aliases.into_iter().chain([other.id]).filter(|alias| *alias != id));
        self.aliases.sort();
        self.aliases.dedup();
        self.flaky |= other.flaky;
        self.introduced = self.introduced.take().or(other.introduced);
        self.real_case = self.real_case.take().or(other.real_case);
        self.pass = self.pass.take().or(other.pass.filter(|_| other.case == self.case));
        self.needs_one_thread |= other.needs_one_thread && other.case == self.case;
        self.sightings.extend(other.sightings);
        self.sightings.sort();
        self.sightings.dedup();
        if self.note.is_empty() && self.link.is_empty() {
            (self.note, self.caveat, self.link) = (other.note, other.caveat, other.link);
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
        (self.unshrunk, lacking, settings, self.control.is_none(), Complexity::of(&self.case), texts)
    }
}

//! How a failure looks from outside.

use super::Trigger;
use crate::explain::{self, STRAY_STEPS, SWALLOWED, UNWRITTEN};
use crate::features::Feature;
use crate::judge::{self, Class, Kind, Subject, Verdict};
use crate::run::{Observed, Target};
use convict_backends::POISON;
use convict_core::oracle::{Reading, Rule};
use convict_core::{Answer, Outcome};
use serde::{Deserialize, Serialize};

convict_core::named_enum! {
    /// What the bad elements of an output hold.
    pub enum Holds {
        Zero = "zero",
        Lowest = "lowest",
        Highest = "highest",
        Nan = "NaN",
        Infinity = "infinity",
        /// Memory that was never written, or a sum over some.
        Poison = "poison",
        /// There are no elements, where an invalid node should get an error.
        Nothing = "nothing",
        Other = "other",
    }
}

/// A finding leaves out the evidence that varies from run to run, and then admits any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Symptom {
    pub verdict: Verdict,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Kind>,
    /// The rule that an invalid node breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<Rule>,
    /// The reading that an `ambiguous` result departs from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reading: Option<Reading>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    /// The innermost frames of a crash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub site: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<Refusal>,
    /// The misreadings that give the output. Empty if none does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub misreadings: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holds: Option<Holds>,
    /// It separates nothing, because one bug in a graph's rewriting shows in every kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_optimiser: Option<bool>,
    /// It is the next model in the process that fails.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
    /// Its model has several cases.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    /// It stands for failures that never happened again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unrepeatable: bool,
}

/// A runtime's error. Two are equal if they differ only in what they quote from the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Refusal {
    shown: String,
    essence: String,
}

impl From<String> for Refusal {
    fn from(shown: String) -> Self {
        Self { essence: judge::essence(&shown), shown }
    }
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        refusal.shown
    }
}

impl PartialEq for Refusal {
    fn eq(&self, other: &Self) -> bool {
        // A long text is cut, at a place that depends on what it quoted.
        let starts = |a: &str, b: &str| a.strip_suffix('…').is_some_and(|start| b.starts_with(start));
        self.essence == other.essence || starts(&self.essence, &other.essence) || starts(&other.essence, &self.essence)
    }
}

impl Symptom {
    /// The site of a crash in generated code, or in a backend that cannot tell.
    pub const UNKNOWN_SITE: &str = "unknown";
    pub const UNREPEATABLE: &str = "does not repeat";
    pub const SHARED: &str = "in a shared model";
    pub const SILENCE: &str = "an empty tensor in place of an error";

    /// A verdict with no evidence.
    pub fn bare(verdict: Verdict) -> Self {
        Self {
            verdict,
            kind: None,
            rule: None,
            reading: None,
            signal: None,
            site: None,
            text: None,
            misreadings: None,
            holds: None,
            kernel: None,
            needs_optimiser: None,
            late: false,
            shared: false,
            unrepeatable: false,
        }
    }

    /// `None` unless `observed` is a failure.
    pub(super) fn of(observed: &Observed, target: &Target) -> Option<Self> {
        let (judgement, class) = (&observed.judgement, observed.judgement.class.as_ref()?);
        let mut symptom = Self::bare(judgement.verdict);
        symptom.needs_optimiser = target.spec.has_optimiser_off().then_some(false);
        symptom.shared = !observed.repro.company.is_empty();
        if observed.repro.then.is_some() {
            // Where a damaged heap shows, and in what kind of node, is down to chance.
            return Some(Self { late: true, ..symptom });
        }
        if let Outcome::Crashed { how, site, .. } = &observed.outcome {
            (symptom.signal, symptom.site) = (Some(how.clone()), site.clone().or(Some(Self::UNKNOWN_SITE.into())));
        }
        // Bad elements in a shape that a reading allows may come of a wrong shape as well as of a wrong value.
        let own_shape = observed.repro.subject.oracle.as_ref().ok().map(|oracle| &oracle.shape);
        let reshaped = observed.answer().is_some_and(|answer| Some(&answer.shape) != own_shape);
        symptom.kind = judgement.kind.filter(|_| !reshaped || judgement.positions.is_empty());
        match *class {
            Class::Crash(_, rule) | Class::Hang(rule) => symptom.rule = rule,
            Class::Invalid(rule) => symptom.rule = Some(rule),
            Class::Silence => symptom.holds = Some(Holds::Nothing),
            Class::Unclear { reading, .. } => symptom.reading = Some(reading),
            Class::Wrong | Class::Refusal | Class::NotRun => {}
        }
        if let Outcome::Refused(text) | Outcome::Unsupported(text) = &observed.outcome {
            symptom.text = Some(judge::normalise(&judge::gist(text)).into());
        }
        if let Some(answer) = observed.answer().filter(|_| judgement.kind != Some(Kind::Validation)) {
            let mut misreadings = explain::misreadings(&observed.repro.subject, answer);
            let holds = holds(observed, answer);
            misreadings.retain(|misreading| misreading != UNWRITTEN && holds != Holds::Poison);
            (symptom.holds, symptom.misreadings, symptom.kernel) =
                (Some(holds), Some(misreadings), answer.kernel.clone());
        } else if judgement.swallowed_error {
            symptom.misreadings = Some(vec![SWALLOWED.into()]);
        }
        Some(symptom)
    }

    pub fn is_explained(&self) -> bool {
        self.misreadings.as_ref().is_some_and(|misreadings| !misreadings.is_empty())
    }

    pub fn has_misreading(&self, wanted: &str) -> bool {
        self.misreadings.iter().flatten().any(|own| own.contains(wanted))
    }

    /// The words that name it, if a rule, a reading or chance says all that its case must have.
    fn heading(&self) -> Option<Vec<String>> {
        let refused = self.text.as_ref().map(|_| "refused".to_owned());
        Some(match self {
            Self { rule: Some(rule), .. } => vec![rule.to_string()],
            Self { unrepeatable: true, .. } => vec![Self::UNREPEATABLE.into()],
            Self { reading: Some(reading), .. } => [reading.to_string()].into_iter().chain(refused).collect(),
            Self { holds: Some(Holds::Nothing), .. } => vec![Self::SILENCE.into()],
            _ => return None,
        })
    }

    pub fn is_its_own_trigger(&self) -> bool {
        self.heading().is_some()
    }

    /// What tells it from other bugs, whatever its operator and trigger are.
    pub fn evidence(&self) -> Option<String> {
        let site = || self.site.clone().filter(|site| site != Self::UNKNOWN_SITE);
        let text = || self.text.as_ref().map(|text| text.essence.clone());
        self.heading().map(|words| words.join("\n")).or_else(text).or_else(site).or(self.shared.then(String::new))
    }

    /// As a finding states its trigger: what it is about, and then the words of `trigger`.
    pub fn words(&self, trigger: &Trigger) -> Vec<String> {
        let mut words = self.heading().unwrap_or_else(|| Vec::from_iter(self.text.clone().map(String::from)));
        words.extend(self.late.then(|| format!("{} in the next model", self.verdict)));
        words.extend(self.shared.then(|| Self::SHARED.into()));
        words.extend(trigger.names());
        if words.is_empty() { vec!["any node".into()] } else { words }
    }

    /// Whether `other` has its verdict and its hard evidence. What the outputs hold plays no part.
    pub fn is_like(&self, other: &Self) -> bool {
        if self.rule.is_some() || other.rule.is_some() {
            // Whether an invalid node crashes or hangs, and where, depends on the heap.
            let is_accepted = |one: &Self| one.verdict == Verdict::AcceptsInvalid;
            return self.rule == other.rule && is_accepted(self) == is_accepted(other);
        }
        let company = |one: &Self| (one.verdict, one.late, one.shared, one.heading());
        let is_shape = |one: &Self| one.kind.map(|kind| kind == Kind::Shape);
        let evidence = self.text == other.text
            && agree(&self.signal, &other.signal)
            && agree(&self.site, &other.site)
            && agree(&is_shape(self), &is_shape(other))
            // In a network, a gross error would otherwise shrink into a rounding that is nearly everywhere.
            && (self.has_misreading(STRAY_STEPS) || !other.has_misreading(STRAY_STEPS));
        company(self) == company(other) && (evidence || self.is_its_own_trigger())
    }

    /// Whether `other` shows all that this says, of the outputs too.
    pub fn admits(&self, other: &Self) -> bool {
        let same_output = match &self.misreadings {
            Some(own) if !own.is_empty() => own.iter().any(|misreading| other.has_misreading(misreading)),
            _ => self.holds.is_none() || self.holds == other.holds,
        };
        self.is_like(other)
            && agree(&self.needs_optimiser, &other.needs_optimiser)
            && (same_output || self.is_its_own_trigger())
    }

    /// Leaves out what differs in `other`, another run of the same case. Stray memory looks different each time.
    pub fn keep_what_recurs(&mut self, other: &Self) {
        self.site.take_if(|site| other.site.as_ref() != Some(site));
        self.signal.take_if(|signal| other.signal.as_ref() != Some(signal));
        self.holds.take_if(|holds| other.holds != Some(*holds));
        self.misreadings.iter_mut().for_each(|own| own.retain(|misreading| other.has_misreading(misreading)));
    }
}

/// Evidence that is missing contradicts nothing.
fn agree<T: PartialEq>(own: &Option<T>, other: &Option<T>) -> bool {
    own.is_none() || other.is_none() || own == other
}

fn holds(observed: &Observed, answer: &Answer) -> Holds {
    if observed.judgement.kind != Some(Kind::Value) {
        return Holds::Other;
    }
    let Subject { case, profile, .. } = &*observed.repro.subject;
    let extreme =
        [Feature::Lowest, Feature::Highest, Feature::NonFiniteWeights].iter().any(|&one| profile.all.has(one));
    let (dtype, poison) = (case.output_type(), case.output_type().read(&[POISON; 8], 0));
    let of_element = |&position: &i64| {
        let value = answer.values[answer.find(position)?];
        Some(match value {
            // The ends of a quantised range are ordinary values.
            _ if profile.all.has(Feature::Quantised) && (dtype.is_8_bit() || case.network.is_some()) => Holds::Other,
            0.0 => Holds::Zero,
            _ if value.is_nan() => Holds::Nan,
            _ if value.is_infinite() => Holds::Infinity,
            _ if value == dtype.lowest() => Holds::Lowest,
            _ if value == dtype.highest() => Holds::Highest,
            // Poison is about 1e36 in every type that can hold that, and ordinary data stays far below 1e20.
            _ if dtype.is_float() && value == poison || value.abs() > 1e20 && !extreme => Holds::Poison,
            _ => Holds::Other,
        })
    };
    let each: Vec<Holds> = observed.judgement.positions.iter().filter_map(of_element).collect();
    match each.first() {
        _ if each.contains(&Holds::Poison) => Holds::Poison,
        Some(&first) if each.iter().all(|&one| one == first) => first,
        _ => Holds::Other,
    }
}

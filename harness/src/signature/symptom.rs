//! How a failure looks from outside.

use crate::explain::{self, SATURATED, SWALLOWED, UNWRITTEN};
use crate::features::Feature;
use crate::judge::{self, Class, Kind, Subject, Verdict};
use crate::run::{Observed, Target};
use convict_backends::POISON;
use convict_core::oracle::{Reading, Rule};
use convict_core::{Answer, Outcome};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// The site of a crash in generated code, or in a backend that cannot tell.
const UNKNOWN_SITE: &str = "unknown";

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
    /// For the reader. It separates nothing, because one bug in a graph's rewriting shows in every kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needs_optimiser: Option<bool>,
    /// It is the next model in the process that fails.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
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

impl Refusal {
    pub fn essence(&self) -> &str {
        &self.essence
    }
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
            unrepeatable: false,
        }
    }

    /// `None` unless `observed` is a failure.
    pub fn of(observed: &Observed, target: &Target) -> Option<Self> {
        let (judgement, class) = (&observed.judgement, observed.judgement.class.as_ref()?);
        let mut symptom = Self::bare(judgement.verdict);
        symptom.needs_optimiser = target.spec.has_optimiser_off().then_some(false);
        if let Outcome::Crashed { how, site, .. } = &observed.outcome {
            (symptom.signal, symptom.site) = (Some(how.clone()), site.clone().or(Some(UNKNOWN_SITE.into())));
        }
        if observed.repro.then.is_some() {
            // What kind of node the victim was is beside the point.
            let misreadings = observed.after_swallowed_error.then(|| vec![SWALLOWED.into()]);
            return Some(Self { late: true, misreadings, ..symptom });
        }
        // Bad elements in a shape that a reading allows may come of a wrong shape as well as of a wrong value.
        let own_shape = observed.repro.subject.oracle.as_ref().ok().map(|oracle| &oracle.plan.shape);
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
            symptom.holds = Some(if misreadings == [SATURATED] { Holds::Other } else { holds });
            (symptom.misreadings, symptom.kernel) = (Some(misreadings), answer.kernel.clone());
        } else if judgement.swallowed_error {
            symptom.misreadings = Some(vec![SWALLOWED.into()]);
        }
        Some(symptom)
    }

    pub fn known_site(&self) -> Option<&str> {
        self.site.as_deref().filter(|site| *site != UNKNOWN_SITE)
    }

    pub fn is_explained(&self) -> bool {
        self.misreadings.as_ref().is_some_and(|misreadings| !misreadings.is_empty())
    }

    pub fn is_swallowed_error(&self) -> bool {
        self.misreadings.iter().flatten().any(|misreading| misreading == SWALLOWED)
    }

    /// Whether it is the documented saturation of integer kernels, which is one finding whatever reaches it.
    pub fn is_saturation(&self) -> bool {
        self.misreadings.iter().flatten().any(|misreading| misreading == SATURATED)
    }

    /// Whether the rule, the reading, the saturation or the swallowed error says all that the case must have.
    pub fn is_its_own_trigger(&self) -> bool {
        let about_validity = self.rule.is_some() || self.holds == Some(Holds::Nothing);
        about_validity
            || self.is_saturation()
            || self.reading.is_some()
            || self.unrepeatable
            || self.late && self.is_swallowed_error()
    }

    /// Whether another bug is unlikely to look like this.
    pub fn is_specific(&self) -> bool {
        self.is_its_own_trigger() || self.is_explained() || self.text.is_some() || self.known_site().is_some()
    }

    pub fn shares_a_misreading(&self, other: &Self) -> bool {
        self.misreadings.iter().flatten().any(|own| other.misreadings.iter().flatten().any(|one| one == own))
    }

    /// Whether `other` shows all of this evidence.
    pub fn admits(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(own: &Option<T>, other: &Option<T>) -> bool {
            own.is_none() || own == other
        }
        // A crash that needs no broken rule is the same crash on a node that breaks one.
        let same_rule = self.rule == other.rule || self.rule.is_none() && self.known_site().is_some();
        let same_optimiser = self.needs_optimiser.zip(other.needs_optimiser).is_none_or(|(own, other)| own == other);
        // A damaged heap kills the next model by one signal or another, depending on how it lies.
        let same_signal = self.late || agree(&self.signal, &other.signal);
        self.admits_verdict(other)
            && same_rule
            && (self.late, self.unrepeatable) == (other.late, other.unrepeatable)
            && same_optimiser
            && same_signal
            && agree(&self.site, &other.site)
            && self.text == other.text
            && self.admits_output(other)
    }

    /// A bug is the same bug on a node that rests on a reading, where it is only called `ambiguous`.
    /// An empty window is an exception, since there the question is whether to answer at all. So are those about rounding.
    fn admits_verdict(&self, other: &Self) -> bool {
        let excused = matches!(self.verdict, Verdict::Wrong | Verdict::RefusesValid)
            && other
                .reading
                .is_some_and(|reading| ![Reading::EmptyWindow, Reading::Tie, Reading::NarrowSum].contains(&reading));
        (self.verdict, self.reading) == (other.verdict, other.reading) || excused
    }

    fn admits_output(&self, other: &Self) -> bool {
        // Any answer to an invalid node is one finding, and so is any that departs from one reading.
        if self.rule.is_some() || self.reading.is_some() || self.holds == Some(Holds::Nothing) {
            return true;
        }
        if self.is_saturation() || other.is_saturation() {
            return self.is_saturation() == other.is_saturation();
        }
        // One misreading can give a wrong shape here and a wrong value there.
        if self.is_explained() {
            // A kernel's vector loop may misread where its scalar tail does not, and then no misreading gives it all.
            let in_part = !other.is_explained() && other.names_output() && self.holds == other.holds;
            return self.shares_a_misreading(other) || in_part;
        }
        // A wrong maximum has a wrong index too, and where values tie only the index shows.
        let same_kind = self.kind.zip(other.kind).is_none_or(|(a, b)| (a == Kind::Shape) == (b == Kind::Shape));
        same_kind && (matches!(self.holds, None | Some(Holds::Other)) || self.holds == other.holds)
    }

    /// Whether it names a misreading, or what the bad elements hold.
    pub fn names_output(&self) -> bool {
        self.is_explained() || self.holds.is_some_and(|holds| holds != Holds::Other)
    }

    /// Whether it names the output, where `vague` was found to have nothing that could be named.
    pub fn says_more_than(&self, vague: &Self) -> bool {
        !vague.is_its_own_trigger() && vague.holds.is_some() && !vague.names_output() && self.names_output()
    }

    /// Whether `other` shows this evidence, and no more.
    pub fn accounts_for(&self, other: &Self) -> bool {
        self.admits(other) && !other.says_more_than(self)
    }

    /// What the bad elements of one case hold depends on its data. This leaves it out.
    pub fn without_elements(&self) -> Cow<'_, Self> {
        match self.holds {
            None | Some(Holds::Nothing) => Cow::Borrowed(self),
            Some(_) if self.is_explained() => Cow::Borrowed(self),
            Some(_) => Cow::Owned(Self { holds: Some(Holds::Other), ..self.clone() }),
        }
    }

    /// Keeps the misreadings and the elements that `percent` of `others`, failures of the same bug, have too.
    /// In a tiny case, a misreading often gives the output by chance.
    pub fn keep_what_recurs(&mut self, others: &[&Self], percent: usize) {
        let recurs = |has: &dyn Fn(&Self) -> bool| {
            others.iter().filter(|other| has(other)).count() * 100 >= others.len() * percent
        };
        let Some(own) = &mut self.misreadings else { return };
        own.retain(|one| recurs(&|other| other.misreadings.iter().flatten().any(|theirs| theirs == one)));
        let holds = self.holds.filter(|&holds| recurs(&|other| other.holds == Some(holds)));
        self.holds = self.holds.map(|_| holds.unwrap_or(Holds::Other));
    }

    /// Leaves out the misreadings that `other`, a failure of the same bug, does not have.
    pub fn narrow_to(&mut self, other: &Self) {
        if let (true, Some(own), Some(others)) =
            (self.shares_a_misreading(other), &mut self.misreadings, &other.misreadings)
        {
            own.retain(|misreading| others.contains(misreading));
        }
    }

    /// The words that name a failure which is not named by its features.
    pub fn heading(&self) -> Option<Vec<String>> {
        let refused = self.text.as_ref().map(|_| "refused".to_owned());
        Some(match self {
            Self { unrepeatable: true, .. } => vec!["does not repeat".into()],
            Self { late: true, signal, verdict, .. } => {
                vec![format!("{} in the next model", signal.as_deref().unwrap_or(verdict.name()))]
            }
            Self { rule: Some(rule), signal, .. } => [rule.to_string()].into_iter().chain(signal.clone()).collect(),
            Self { reading: Some(reading), .. } => [reading.to_string()].into_iter().chain(refused).collect(),
            _ if self.is_saturation() => vec![SATURATED.into()],
            Self { holds: Some(Holds::Nothing), .. } => vec!["an empty tensor in place of an error".into()],
            Self { text, .. } => vec![text.as_ref()?.shown.clone()],
        })
    }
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
            _ if case.quantisation.is_some() && dtype.is_8_bit() => Holds::Other,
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

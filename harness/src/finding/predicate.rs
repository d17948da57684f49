//! The `when` of a catalogue entry: all of its clauses must hold, each by one of its terms (docs/catalogue.md).

use crate::features::Features;
use crate::judge::{Kind, Verdict};
use crate::signature::{Failure, Holds, Qualifier, Symptom, Word};
use anyhow::{Context, Error, Result, ensure};
use convict_core::oracle::{Reading, Rule};
use convict_core::{Op, abridge};
use serde::{Deserialize, Serialize};

/// Written as its terms, with ` | ` between them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Clause {
    text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug)]
enum Term {
    Not(Box<Self>),
    Op(Op),
    /// One feature, or one threshold.
    Feature(Features),
    Qualifier(Qualifier),
    Verdict(Verdict),
    Kind(Kind),
    /// A node of the model breaks this rule, or with `None` any.
    Invalid(Option<Rule>),
    Reading(Reading),
    Holds(Holds),
    /// These three are parts of a text.
    Error(String),
    Kernel(String),
    Misreading(String),
    Late,
    Shared,
    Unrepeatable,
    Flaky,
    Optimiser,
}

impl Term {
    fn parse(text: &str) -> Result<Self> {
        Ok(match text.split_once(": ") {
            Some(("rule", rule)) => Self::Invalid(Some(rule.parse()?)),
            Some(("reading", reading)) => Self::Reading(reading.parse()?),
            Some(("kind", kind)) => Self::Kind(kind.parse()?),
            Some(("holds", holds)) => Self::Holds(holds.parse()?),
            Some(("error", part)) => Self::Error(part.into()),
            Some(("kernel", part)) => Self::Kernel(part.into()),
            Some(("as if", part)) => Self::Misreading(part.into()),
            _ => match (Self::word(text), text.strip_prefix("not ")) {
                (None, Some(rest)) => Self::Not(Self::parse(rest)?.into()),
                (word, _) => word.with_context(|| format!("`{}` is no word of a predicate", abridge(text, 60)))?,
            },
        })
    }

    fn word(text: &str) -> Option<Self> {
        let feature = || Some(Features::named(&[text.into()])).filter(|one| !one.is_empty()).map(Self::Feature);
        match text {
            "invalid node" => Some(Self::Invalid(None)),
            "in the next model" => Some(Self::Late),
            Symptom::SHARED => Some(Self::Shared),
            Symptom::UNREPEATABLE => Some(Self::Unrepeatable),
            "flaky" => Some(Self::Flaky),
            "optimiser on" => Some(Self::Optimiser),
            _ => (Op::named(text).map(Self::Op).or(Verdict::named(text).map(Self::Verdict)))
                .or(Qualifier::named(text).map(Self::Qualifier))
                .or_else(feature),
        }
    }

    fn holds_for(&self, failure: &Failure) -> bool {
        let Failure { observed, symptom, words, .. } = failure;
        let mut rules = failure.repro().members().filter_map(|one| one.oracle.as_ref().err());
        match self {
            Self::Not(term) => !term.holds_for(failure),
            Self::Op(op) => {
                failure.repro().members().any(|one| one.case.windows().iter().any(|window| window.op() == *op))
            }
            Self::Feature(feature) => words.features.includes(*feature),
            Self::Qualifier(qualifier) => words.has((*qualifier).into()),
            Self::Verdict(verdict) => symptom.verdict == *verdict,
            Self::Kind(kind) => symptom.kind == Some(*kind),
            Self::Invalid(wanted) => rules.any(|rule| wanted.is_none_or(|wanted| wanted == *rule)),
            Self::Reading(reading) => symptom.reading == Some(*reading),
            Self::Holds(holds) => symptom.holds == Some(*holds),
            Self::Error(part) => symptom.verdict == Verdict::RefusesValid && observed.judgement.message.contains(part),
            Self::Kernel(part) => observed.kernel().is_some_and(|kernel| kernel.contains(part)),
            Self::Misreading(part) => symptom.has_misreading(part),
            Self::Late => symptom.late,
            Self::Shared => symptom.shared,
            Self::Unrepeatable => symptom.unrepeatable,
            Self::Flaky => failure.flaky,
            Self::Optimiser => symptom.needs_optimiser != Some(false),
        }
    }
}

impl Clause {
    pub fn holds_for(&self, failure: &Failure) -> bool {
        self.terms.iter().any(|term| term.holds_for(failure))
    }

    /// Whether it holds by a word that only a graph can have.
    pub fn holds_as_a_graph(&self, failure: &Failure) -> bool {
        self.terms
            .iter()
            .any(|term| matches!(term, Term::Feature(own) if own.is_about_a_graph()) && term.holds_for(failure))
    }

    /// Those of its terms that can be taken out of a case.
    pub fn words(&self) -> impl Iterator<Item = Word> {
        self.terms.iter().filter_map(|term| match term {
            Term::Feature(one) => one.iter().next().map(Word::from),
            Term::Qualifier(qualifier) => Some((*qualifier).into()),
            _ => None,
        })
    }
}

impl TryFrom<String> for Clause {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        ensure!(text.len() <= 2000, "a clause is longer than 2000 bytes");
        Ok(Self { terms: text.split(" | ").map(|term| Term::parse(term.trim())).collect::<Result<_>>()?, text })
    }
}

impl From<Clause> for String {
    fn from(clause: Clause) -> Self {
        clause.text
    }
}

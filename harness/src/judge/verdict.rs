//! Verdicts, and the classes of failure within them.

use convict_core::oracle::{Reading, Rule};

convict_core::named_enum! {
    /// The most serious first.
    pub enum Verdict {
        Wrong = "wrong",
        Crashes = "crashes",
        Hangs = "hangs",
        RefusesValid = "refuses-valid",
        AcceptsInvalid = "accepts-invalid",
        Ambiguous = "ambiguous",
        Unsupported = "unsupported",
        Agrees = "agrees",
    }
}

convict_core::named_enum! {
    pub enum Kind {
        Value = "value",
        Index = "index",
        Shape = "shape",
        Validation = "validation",
    }
}

impl Verdict {
    pub fn is_failure(self) -> bool {
        self < Self::Unsupported
    }
}

/// "Fails the same way". Neither shrinking nor folding ever crosses a class.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Values, indices and shapes together: one bug often gives all three.
    Wrong,
    /// With the signal, and the rule that the node breaks if it is invalid.
    Crash(String, Option<Rule>),
    /// With the rule that the node breaks if it is invalid.
    Hang(Option<Rule>),
    /// With the normalised text.
    Refusal(String),
    Invalid(Rule),
    /// An empty tensor, where an invalid node should get an error.
    Silence,
    Unclear {
        reading: Reading,
        refused: bool,
    },
    /// A later model in the same process fails like this.
    Aftermath(Box<Class>),
}

impl Class {
    /// This failure, blamed on the model before. What kind of node the victim was is then beside the point.
    pub fn in_the_next_model(self) -> Self {
        Self::Aftermath(Box::new(match self {
            Self::Crash(how, _) => Self::Crash(how, None),
            Self::Hang(_) => Self::Hang(None),
            other => other,
        }))
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Wrong => Verdict::Wrong,
            Self::Crash(..) => Verdict::Crashes,
            Self::Hang(_) => Verdict::Hangs,
            Self::Refusal(_) => Verdict::RefusesValid,
            Self::Invalid(_) | Self::Silence => Verdict::AcceptsInvalid,
            Self::Unclear { .. } => Verdict::Ambiguous,
            Self::Aftermath(class) => class.verdict(),
        }
    }

    /// A reading about values covers whatever else is wrong in those windows, so this may be another bug.
    pub fn may_hide_wrong(&self) -> bool {
        matches!(
            self,
            Self::Unclear { reading: Reading::NegativeSamePad | Reading::Subnormal | Reading::Nan, refused: false }
        )
    }

    /// The trigger of a class that is a root cause by itself. Failures of the others are told apart by shrinking.
    pub fn key(&self) -> Option<Vec<String>> {
        Some(match self {
            Self::Wrong | Self::Hang(None) | Self::Crash(_, None) => return None,
            Self::Crash(how, Some(rule)) => vec![rule.to_string(), how.clone()],
            Self::Refusal(text) => vec![text.clone()],
            Self::Invalid(rule) | Self::Hang(Some(rule)) => vec![rule.to_string()],
            Self::Silence => vec!["an empty tensor in place of an error".into()],
            Self::Unclear { reading, refused: true } => vec![reading.to_string(), "refused".into()],
            Self::Unclear { reading, refused: false } => vec![reading.to_string()],
            Self::Aftermath(class) => {
                let how = if let Self::Crash(how, _) = &**class { how.clone() } else { class.verdict().to_string() };
                vec![format!("{how} in the next model")]
            }
        })
    }
}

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
        /// convict or the machine failed. It accuses nobody, and clears nobody.
        Unchecked = "unchecked",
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
        self < Self::Unchecked
    }

    /// Whether it says that the backend was right or wrong.
    pub fn is_judged(self) -> bool {
        self.is_failure() || self == Self::Agrees
    }
}

/// Why a verdict is a failure.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Wrong,
    /// With the signal, and the rule that the node breaks if it is invalid.
    Crash(String, Option<Rule>),
    /// With the rule that the node breaks if it is invalid.
    Hang(Option<Rule>),
    Refusal,
    Invalid(Rule),
    /// An empty tensor, where an invalid node should get an error.
    Silence,
    /// It declines a valid case that the build it is compared with runs.
    NotRun,
    Unclear {
        reading: Reading,
        refused: bool,
    },
}

impl Class {
    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Wrong => Verdict::Wrong,
            Self::Crash(..) => Verdict::Crashes,
            Self::Hang(_) => Verdict::Hangs,
            Self::Refusal => Verdict::RefusesValid,
            Self::Invalid(_) | Self::Silence => Verdict::AcceptsInvalid,
            Self::NotRun => Verdict::Unsupported,
            Self::Unclear { .. } => Verdict::Ambiguous,
        }
    }
}

//! What a backend did with a case.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// One answer, or one for each algorithm of a backend that runs several.
    Answered(Vec<Answer>),
    /// An error, with the runtime's text.
    Refused(String),
    /// Not run, and why.
    Unsupported(String),
    /// convict or the machine failed, so nothing is known of the runtime.
    Unchecked(String),
    Crashed {
        /// `SIGSEGV`, `exit status 3` or `garbage`.
        how: String,
        /// The end of what the worker printed.
        log: String,
        /// The innermost frames in the runtime, as library and offset, where they are known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        site: Option<String>,
    },
    Hung {
        seconds: u64,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub shape: Vec<i64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub indices_shape: Option<Vec<i64>>,
    /// The offsets that `values` and `indices` were read at. Absent where they are the whole output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub positions: Option<Vec<i64>>,
    /// The kernel that the runtime says it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// From a graph rewriter: the nodes before and after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<Box<[String; 2]>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// An input of the case was not what it had been after the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overwrote_input: bool,
    /// It is a further output of a case that has some. Those follow the first in order.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub intermediate: bool,
    /// What the case reached, if that was asked for and the code is instrumented. Only its first answer has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Box<Coverage>>,
    #[serde(skip)]
    pub values: Vec<f64>,
    #[serde(skip)]
    pub indices: Vec<i64>,
}

/// What SanitizerCoverage saw. A place in the code is a number for its library, and in the low 32 bits its offset.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The place of each basic block that ran, and the logarithm of how often.
    pub blocks: Vec<(u64, u8)>,
    pub comparisons: Vec<Comparison>,
}

/// The code compared a value with a constant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub place: u64,
    /// The first, if it ran several times.
    pub value: i64,
    pub constant: i64,
    /// A bit each for whether any value was less than the constant, equal to it, or greater.
    pub outcomes: u8,
}

impl Comparison {
    /// The bit for a value of this `ordering`.
    pub fn outcome(ordering: std::cmp::Ordering) -> u8 {
        1 << (ordering as i8 + 1)
    }
}

/// What the kernels of a large case took, where the backend measures it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub seconds: f64,
    /// Allocated on the device.
    pub bytes: u64,
}

impl Answer {
    /// The offset in the output of `values[nth]`.
    pub fn position(&self, nth: usize) -> i64 {
        self.positions.as_ref().map_or(nth as i64, |positions| positions[nth])
    }

    /// Where in `values` the output at `position` is, if it was read.
    pub fn find(&self, position: i64) -> Option<usize> {
        match &self.positions {
            Some(positions) => positions.iter().position(|&read| read == position),
            None => Some(position as usize).filter(|&nth| nth < self.values.len()),
        }
    }
}

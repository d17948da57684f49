//! What the backends did on a finding's minimal case.

use crate::judge::Verdict;
use crate::run::{Observed, Target};
use serde::{Deserialize, Serialize};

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
    /// From a graph rewriter: the nodes before and after.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten: Option<Box<[String; 2]>>,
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
            rewritten: answer.and_then(|answer| answer.rewritten.clone()),
        }
    }
}

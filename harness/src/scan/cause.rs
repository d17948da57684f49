//! One fault of a backend in a model, however many nodes it touches.

use super::network::Network;
use super::reproducer::Reproducer;
use super::rewrite::Rewrite;
use super::ruling::Ruling;
use crate::finding::Entry;
use crate::judge::{Kind, Verdict};
use crate::signature::Symptom;
use convict_core::join;
use std::collections::{BTreeMap, BTreeSet};

/// What was found of one node, or of one subgraph.
#[derive(Clone, PartialEq)]
pub struct Finding {
    pub verdict: Verdict,
    /// The runtimes differ, and the oracle cannot say which is wrong.
    pub is_disputed: bool,
    pub kind: Option<Kind>,
    pub message: String,
}

impl Finding {
    pub fn plain(verdict: Verdict, message: String) -> Self {
        Self { verdict, is_disputed: false, kind: None, message }
    }

    pub fn of(ruling: &Ruling) -> Self {
        let judgement = &ruling.observed.judgement;
        Self { kind: judgement.kind, ..Self::plain(judgement.verdict, judgement.message.clone()) }
    }

    pub fn word(&self) -> &'static str {
        if self.is_disputed { "differs" } else { self.verdict.name() }
    }

    pub fn is_affected(&self) -> bool {
        self.verdict < Verdict::Ambiguous
    }
}

pub struct Cause {
    /// Of its first instance.
    pub finding: Finding,
    /// The smallest subgraph of that one. Empty if only the whole model shows it.
    pub guilty: Vec<usize>,
    pub case: Option<String>,
    pub symptom: Option<Symptom>,
    pub is_slight: bool,
    pub known: Option<Entry>,
    /// The window nodes that it touches, by the number of the size.
    pub windows: BTreeMap<usize, BTreeSet<usize>>,
    /// Each of those fails in its own neighbourhood.
    pub is_local: bool,
    /// What the model does on the backend.
    pub effect: String,
    /// Absent where none was sought.
    pub ways_out: Option<Vec<String>>,
    pub rewrite: Option<Rewrite>,
    pub reproducer: Option<Reproducer>,
}

/// The operators and the attributes of some nodes.
fn form(network: &Network, nodes: &[usize]) -> Vec<(String, Vec<convict_core::onnx::proto::Attribute>)> {
    nodes.iter().map(|&nth| (network.node(nth).op_type.clone(), network.node(nth).attribute.clone())).collect()
}

impl Cause {
    pub fn new(finding: Finding, guilty: Vec<usize>, ruling: Option<&Ruling>) -> Self {
        Self {
            finding,
            guilty,
            case: None,
            symptom: ruling.and_then(|own| Some(own.failure.as_ref()?.symptom.clone())),
            is_slight: ruling.is_some_and(|own| own.is_slight),
            known: None,
            windows: BTreeMap::new(),
            is_local: true,
            effect: String::new(),
            ways_out: None,
            rewrite: None,
            reproducer: None,
        }
    }

    pub fn all_windows(&self) -> BTreeSet<usize> {
        self.windows.values().flatten().copied().collect()
    }

    /// Its guilty operators, such as `Pad, ConvTranspose`.
    pub fn operators(&self, network: &Network) -> String {
        join(self.guilty.iter().map(|&nth| &network.node(nth).op_type), ", ")
    }

    /// Whether `other` has the same explanation, the same entry, or the same nodes and symptom.
    pub fn is_like(&self, other: &Self, network: &Network) -> bool {
        let explanation = |one: &Self| {
            let symptom = one.symptom.as_ref()?;
            let words = || symptom.misreadings.as_ref().filter(|all| !all.is_empty()).map(|all| all.join("\n"));
            symptom.evidence().or_else(words)
        };
        let id = |one: &Self| one.known.as_ref().map(|entry| entry.id.clone());
        let same = |own: Option<String>, others: Option<String>| own.is_some() && own == others;
        let has_its_form = form(network, &self.guilty) == form(network, &other.guilty)
            && (self.finding.kind, explanation(self)) == (other.finding.kind, explanation(other));
        let is_same = self.is_slight && other.is_slight
            || same(explanation(self), explanation(other))
            || same(id(self), id(other))
            || has_its_form;
        self.finding.word() == other.finding.word() && is_same
    }
}

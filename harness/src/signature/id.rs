//! The ids of findings. Two failures are one finding if they have one id.

use super::{Failure, Qualifier, Trigger};
use crate::digest;

impl Failure {
    /// Such as `ort-wrong-8d121201`: a hash of the target, the verdict and the hard evidence, or else of the operator and
    /// the features of `trigger`. `None` stands for the trigger of a failure that was not shrunk.
    pub fn id(&self, target: &str, trigger: Option<&Trigger>) -> String {
        let (symptom, op) = (&self.symptom, self.repro().case().op());
        let evidence = symptom.evidence().or(self.pass.map(String::from));
        let key = match (trigger, evidence) {
            (None, evidence) => format!("\nnot shrunk\n{}", evidence.unwrap_or(op.to_string())),
            (Some(_), Some(evidence)) => format!("\n\n{evidence}"),
            (Some(trigger), None) => {
                let large = trigger.has(Qualifier::Large.into()).then(|| Qualifier::Large.to_string());
                let features: Vec<String> = large.into_iter().chain(trigger.features.essential().names()).collect();
                let words = if features.is_empty() { symptom.words(trigger) } else { features };
                format!("{}\n{op}\n{}", symptom.signal.as_deref().unwrap_or(""), words.join("\n"))
            }
        };
        let company = [("\nlate", symptom.late), ("\nshared", symptom.shared)];
        let company: String = company.iter().filter(|(_, holds)| *holds).map(|(name, _)| *name).collect();
        let first = |text: &str, ends: &[char]| text.split(ends).next().unwrap_or("").to_owned();
        let hash = digest(&format!("{target}\n{}{key}{company}", symptom.verdict));
        format!("{}-{}-{hash}", first(target, &[':', '@']), first(symptom.verdict.name(), &['-']))
    }

    /// `id`, with a suffix if it got worse or if that id is `taken`.
    pub fn free_id(&self, id: String, taken: impl Fn(&str) -> bool) -> String {
        let change = self.standing.change();
        let suffixed = |nth: u32| format!("{id}-{}", &digest(&format!("{}{nth}", convict_core::join(change, "")))[..4]);
        let mut choices = change.is_none().then(|| id.clone()).into_iter().chain((0..).map(suffixed));
        choices.find(|choice| !taken(choice)).unwrap_or_default()
    }
}

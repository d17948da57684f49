//! The ids of findings. Users store them, so what is hashed here must never change.

use super::{Qualifier, Signature, Trigger};
use crate::digest;

pub const ANY_NODE: &str = "any node";

impl Signature {
    /// Such as `ort-wrong-8d121201`. It covers the target, the verdict and the features, and never a version.
    pub fn id(&self) -> String {
        self.id_with(&self.trigger)
    }

    /// The id that it would have with `trigger`.
    pub fn id_with(&self, trigger: &Trigger) -> String {
        let (target, verdict) = (&self.target, self.symptom.verdict);
        let hashed = match self.symptom.heading() {
            Some(mut heading) => {
                heading.extend(trigger.names().into_iter().filter(|_| self.symptom.rule.is_some()));
                format!("{target}\n{verdict}\n\n{}", heading.join("\n"))
            }
            None => {
                let large = trigger.has(Qualifier::Large.into()).then(|| Qualifier::Large.to_string());
                let words: Vec<String> = large.into_iter().chain(trigger.features.essential().names()).collect();
                let words = if words.is_empty() { ANY_NODE.into() } else { words.join("\n") };
                format!("{target}\n{verdict}{}\n{}\n{words}", self.symptom.signal.as_deref().unwrap_or(""), self.op)
            }
        };
        let first = |text: &str, ends: &[char]| text.split(ends).next().unwrap_or("").to_owned();
        format!("{}-{}-{}", first(target, &[':', '@']), first(verdict.name(), &['-']), digest(&hashed))
    }
}

/// `id`, or if that is `taken`, `id` with a suffix that follows from all that `signature` says.
pub fn suffixed(id: String, signature: &Signature, taken: impl Fn(&str) -> bool) -> String {
    let symptom = &signature.symptom;
    let text = symptom.text.as_ref().map(super::Refusal::essence);
    let evidence = (symptom.kind, text, symptom.misreadings.as_ref().and_then(|all| all.first()), symptom.holds);
    // An error text speaks for every operator, and which of them met it first is down to the seed.
    let op = text.is_none().then_some(signature.op);
    let all = serde_json::json!([op, signature.words(), evidence]);
    // A site moves with every build, so it is the last resort.
    let with_suffix = |nth: u32| {
        let site = symptom.site.as_ref().filter(|_| nth > 0);
        format!("{id}-{}", &digest(&format!("{all}{site:?}{nth}"))[..4])
    };
    std::iter::once(id.clone()).chain((0..).map(with_suffix)).find(|id| !taken(id)).unwrap_or(id)
}

//! Failures with one trigger, and how such groups fold into findings.

use super::evidence::{Evidence, Symptom};
use crate::backend::Lease;
use crate::features::{Feature, Features, Profile};
use crate::judge::{Class, Subject};
use crate::shrink::{Boundary, Complexity};
use crate::store::{Finding, Variant};
use anyhow::Result;
use convict_core::Case;
use convict_core::schema::Form;

#[derive(Clone, PartialEq)]
pub struct Trigger {
    /// Empty for a class that is a cause by itself.
    pub features: Features,
    pub words: Vec<String>,
}

impl Trigger {
    pub fn of(case: &Case, class: &Class, boundary: Option<&Boundary>) -> Self {
        if let Some(words) = class.key() {
            return Self { features: Features::default(), words };
        }
        let mut features = Profile::of(case).all.without_thresholds().essential();
        let large = case.is_large();
        let threshold = boundary.and_then(Boundary::threshold);
        if large {
            // These are only what makes a huge node cheap.
            let means = [Feature::Wide, Feature::Stride, Feature::Kernel, Feature::Dynamic, Feature::Lowest];
            features = (features - means.into_iter().collect()) | threshold.into_iter().collect();
        }
        let mut words = features.names();
        if large && threshold.is_none() {
            words.insert(0, "large tensor".into());
        }
        if words.is_empty() {
            words.push("any node".into());
        }
        Self { features, words }
    }

    /// A trigger as a known list states it.
    pub fn named(words: &[String]) -> Self {
        let features = Features::named(words);
        Self { features, words: if features.len() == words.len() { features.names() } else { words.to_vec() } }
    }

    /// The id of a finding. It covers the runtime, the verdict and the trigger, and never a version.
    pub fn id(&self, accused: &str, class: &Class, case: &Case) -> String {
        let (verdict, op) = (class.verdict(), if class.key().is_some() { "" } else { case.op().name() });
        // Two crashes with one trigger and different signals are different findings.
        let signal = if let Class::Crash(how, None) = class { how } else { "" };
        let digest = crate::digest(&format!("{accused}\n{verdict}{signal}\n{op}\n{}", self.words.join("\n")));
        let first = |text: &str, ends: char| text.split(ends).next().unwrap_or("").to_owned();
        format!("{}-{}-{digest}", first(accused, ':'), first(verdict.name(), '-'))
    }
}

pub struct Group {
    pub class: Class,
    pub trigger: Trigger,
    pub case: Case,
    pub then: Option<Case>,
    /// The entry of the known list that it came from, or that took it in.
    pub known: Option<usize>,
    pub hits: u64,
    /// For a listed variant, gathered only once something asks.
    pub evidence: Option<Evidence>,
    /// Written out at its first hit. `hits`, `status` and `variants` are filled in by [`fold`].
    pub finding: Option<Finding>,
}

/// How a group stands to a simpler one, as far as can be told from outside.
#[derive(PartialEq, PartialOrd)]
pub enum Kinship {
    Unrelated,
    /// It has no explanation, and needs all that the other needs.
    Narrower,
    /// Besides, the other has no explanation either, and they look the same.
    Alike,
    /// One misreading explains both, or they crash at one place.
    Same,
}

impl Group {
    pub fn new(class: Class, trigger: Trigger, case: Case, then: Option<Case>) -> Self {
        Self { class, trigger, case, then, known: None, hits: 0, evidence: None, finding: None }
    }

    /// Its evidence, for which its case is run if it has not been yet.
    pub fn gather(&mut self, lease: &mut Lease) -> Result<&Evidence> {
        if self.evidence.is_none() {
            let subject = Subject::new(self.case.clone());
            self.evidence = Some(Evidence::of(&subject, &self.class, &lease.check_after(&[], &subject)?));
        }
        Ok(self.evidence.get_or_insert_default())
    }

    /// Runtimes share most of their code between the pools, and little between those and Conv.
    fn shares_code_with(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|group| group.case.op().schema());
        (own.form == Form::Transposed) == (other.form == Form::Transposed) && own.weighted() == other.weighted()
    }

    /// Whether some evidence could tie the two together.
    pub fn may_be_kin(&self, other: &Self) -> bool {
        let shared = self.trigger.features.widened() & other.trigger.features.widened();
        let near = self.shares_code_with(other) && !shared.is_empty();
        self.class == other.class && self.class.key().is_none() && (near || matches!(self.class, Class::Crash(..)))
    }

    pub fn kinship(&self, parent: &Self) -> Kinship {
        let (Some(own), Some(other), true) = (&self.evidence, &parent.evidence, self.may_be_kin(parent)) else {
            return Kinship::Unrelated;
        };
        let look_alike = own.symptom.is_some() && own.symptom == other.symptom;
        let (narrow, wide) = (self.trigger.features.widened(), parent.trigger.features.widened());
        let subset = narrow.includes(wide) && self.shares_code_with(parent);
        let same_boundary = (narrow & wide).thresholds().next().is_some();
        let overlap = subset || same_boundary || (narrow & wide).len() * 2 >= (narrow | wide).len();
        let explained_alike = own.misreadings.iter().any(|misreading| other.misreadings.contains(misreading));
        if explained_alike && overlap || look_alike && matches!(own.symptom, Some(Symptom::Site(_))) {
            Kinship::Same
        } else if !subset || parent.trigger.features.len() < 2 || own.has_explanation() {
            Kinship::Unrelated
        } else if look_alike && !other.has_explanation() {
            Kinship::Alike
        } else {
            Kinship::Narrower
        }
    }

    /// A known finding must not hide a new bug nearby, so it asks for more than a new one does.
    fn folds_under(&self, parent: &Self) -> bool {
        let least = if parent.known.is_some() { Kinship::Same } else { Kinship::Narrower };
        self.known.is_none() && self.kinship(parent) >= least
    }
}

/// Each root group with its finding, in which the others are variants.
pub fn fold(groups: &[Group]) -> Vec<(&Group, Finding)> {
    let mut order: Vec<&Group> = groups.iter().filter(|group| group.finding.is_some()).collect();
    order.sort_by_cached_key(|g| {
        (g.known.is_none(), g.trigger.features.widened().len(), Complexity::of(&g.case), g.trigger.words.clone())
    });
    let mut families: Vec<(Vec<&Group>, Finding)> = Vec::new();
    for group in order {
        let Some(own) = &group.finding else { continue };
        let related = |members: &[&Group]| {
            group.known.is_some() && members[0].known == group.known
                || members.iter().any(|member| group.folds_under(member))
        };
        match families.iter_mut().find(|(members, _)| related(members)) {
            Some((members, finding)) => {
                members.push(group);
                finding.hits += group.hits;
                finding.variants.push(Variant {
                    id: own.id.clone(),
                    trigger: own.trigger.clone(),
                    case: own.case.clone(),
                });
            }
            None => families.push((vec![group], Finding { hits: group.hits, ..own.clone() })),
        }
    }
    families.into_iter().map(|(members, finding)| (members[0], finding)).collect()
}

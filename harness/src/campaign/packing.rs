//! Runs a batch of cases with as few models as will do.
//!
//! Compiling a model costs far more than running a small node, so independent nodes share one. A node that the
//! runtime refuses takes the whole model with it, so those that are likely to be refused go alone.

use super::Odds;
use crate::backend::Lease;
use crate::features::Feature;
use crate::judge::{Class, Judgement, Subject};
use anyhow::Result;
use convict_backends::protocol::Reply;
use convict_core::oracle::Rule;
use convict_core::{Answer, Dynamic, Outcome};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Cases in one request to a backend that runs them one by one anyway.
const UNPACKED_REQUEST: usize = 32;
/// One case in this many goes alone whatever else is true, for the bugs that only a model of one node has.
const SOLO_SHARE: usize = 512;
/// A backend that asks for this many cases in a model takes long to compile one.
const DEAR: usize = 60;

/// The verdicts on a batch.
pub struct Ran {
    pub subjects: Vec<Arc<Subject>>,
    /// Absent for a case that the end of the run cut off.
    pub judgements: Vec<Option<Judgement>>,
    /// The kernel that the runtime chose for each case, where it says.
    pub kernels: Vec<Option<String>>,
    /// What came back for the cases that are `wrong`, or may be.
    pub wrong_answers: BTreeMap<usize, Answer>,
    /// Cases that failed only in a used worker, and how.
    pub haunted: Vec<(usize, Class)>,
    /// The cases in the order in which they were sent.
    pub order: Vec<usize>,
}

struct Packer<'a, 'b> {
    lease: &'a mut Lease<'b>,
    /// How often cases spoil a model.
    refusals: &'a mut Odds,
    ran: &'a mut Ran,
}

impl Ran {
    pub fn new(subjects: Vec<Arc<Subject>>) -> Self {
        let count = subjects.len();
        Self {
            subjects,
            judgements: vec![None; count],
            kernels: vec![None; count],
            wrong_answers: BTreeMap::new(),
            haunted: vec![],
            order: vec![],
        }
    }

    /// Runs and judges each case in a model of its own.
    pub fn solo(lease: &mut Lease, subjects: Vec<Arc<Subject>>) -> Result<Self> {
        let mut ran = Self::new(subjects);
        ran.run(lease, &mut Odds::default(), false).map(|()| ran)
    }

    /// Runs and judges the batch. After an error, the verdicts so far stand.
    pub fn run(&mut self, lease: &mut Lease, refusals: &mut Odds, packing: bool) -> Result<()> {
        let pack = lease.backend.description.pack;
        let mut queues: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (nth, case) in self.subjects.iter().map(|subject| &subject.case).enumerate() {
            let environment = (lease.backend.spec.runtime.isa_environment)(case.isa);
            // One dynamic node changes how a runtime treats the whole model.
            let model = (pack > 0).then_some((case.opset, case.dynamic != Dynamic::None));
            queues.entry((environment, model)).or_default().push(nth);
        }
        lease.patient = packing;
        let mut packer = Packer { lease, refusals, ran: self };
        for queue in queues.into_values() {
            let mut together = Vec::new();
            for &nth in &queue {
                match packing && packer.may_share(nth, pack > 0) {
                    true => together.push(nth),
                    false => packer.alone(nth)?,
                }
            }
            let size = if pack > 0 { pack } else { UNPACKED_REQUEST };
            let even = together.len().div_ceil(together.len().div_ceil(size).max(1)).max(1);
            together.chunks(even).try_for_each(|chunk| packer.together(chunk.to_vec()))?;
        }
        Ok(())
    }
}

/// Whether so many are `wrong` that one node of their model may have spoilt the rest, as by an error that is swallowed.
/// Triage would take seconds to clear each of them.
fn are_wrong_in_bulk(judgements: &[Judgement]) -> bool {
    let wrong = judgements.iter().filter(|judgement| judgement.class == Some(Class::Wrong)).count();
    wrong >= 8 && wrong * 3 > judgements.len()
}

impl Packer<'_, '_> {
    fn may_share(&self, nth: usize, in_one_model: bool) -> bool {
        let subject = &self.ran.subjects[nth];
        // The more cases a model is worth, the more one of its own costs.
        let pack = self.lease.backend.description.pack;
        let risk = pack.clamp(20, 60) as u32;
        // How a 16-bit node is widened can depend on the rest of the model, and shows in its non-finite values.
        // Where models are dear, triage's rerun has to do.
        let moved =
            pack < DEAR && [Feature::Half, Feature::NonFinite].iter().all(|&feature| subject.profile.all.has(feature));
        // A bad index is met only while the model runs, and an error that is swallowed there skips the nodes after it.
        let fails_late = |rule: &Rule| *rule == Rule::IndexRange;
        let ordinary = !moved
            && subject.oracle.as_ref().map_or_else(
                |rule| !fails_late(rule) && self.refusals.are_proven_low(subject),
                |oracle| !oracle.plan.is_empty(),
            );
        !subject.is_large()
            && (!in_one_model || ordinary && !nth.is_multiple_of(SOLO_SHARE) && !self.refusals.exceed(subject, risk, 2))
    }

    fn alone(&mut self, nth: usize) -> Result<()> {
        self.ran.order.push(nth);
        let checked = self.lease.check(&self.ran.subjects[nth])?;
        self.ran.haunted.extend(checked.haunted.map(|class| (nth, class)));
        self.record(nth, &checked.outcome, checked.judgement);
        Ok(())
    }

    fn record(&mut self, nth: usize, outcome: &Outcome, judgement: Judgement) {
        let subject = &self.ran.subjects[nth];
        // A case that the worker declines does no harm in a request.
        if self.lease.backend.description.pack > 0 && !matches!(outcome, Outcome::Unsupported(_)) {
            self.refusals.learn(subject, !matches!(outcome, Outcome::Answered(_)) || judgement.blank);
        }
        if let Outcome::Answered(answers) = outcome {
            self.ran.kernels[nth] = answers.first().and_then(|answer| answer.kernel.clone());
            let wrong = answers.get(judgement.answer).filter(|_| {
                judgement.class.as_ref().is_some_and(|class| *class == Class::Wrong || class.may_hide_wrong())
            });
            self.ran.wrong_answers.extend(wrong.map(|answer| (nth, answer.clone())));
        }
        self.ran.judgements[nth] = Some(judgement);
    }

    fn together(&mut self, mut members: Vec<usize>) -> Result<()> {
        match members[..] {
            [] => return Ok(()),
            [only] => return self.alone(only),
            _ => self.ran.order.extend(&members),
        }
        let backend = self.lease.backend;
        let cases: Vec<_> = members.iter().map(|&nth| &self.ran.subjects[nth].case).collect();
        let culprit = match self.lease.supervisor().run_together(&cases)? {
            Reply::Each(outcomes) => {
                let judge = |(&nth, outcome): (&usize, _)| backend.judge(&self.ran.subjects[nth], outcome);
                let judgements: Vec<Judgement> = members.iter().zip(&outcomes).map(judge).collect();
                let shared = backend.description.pack > 0;
                // An error in a dynamic model may show only as empty outputs, the other nodes' included.
                let blank = shared && judgements.iter().any(|judgement| judgement.blank);
                let in_bulk = shared && !blank && are_wrong_in_bulk(&judgements);
                members
                    .iter()
                    .zip(&judgements)
                    .for_each(|(&nth, judgement)| self.lease.note(&self.ran.subjects[nth], judgement));
                for ((nth, outcome), judgement) in
                    std::mem::take(&mut members).into_iter().zip(&outcomes).zip(judgements)
                {
                    match (blank || in_bulk) && judgement.class.is_some() {
                        true => members.push(nth),
                        false => self.record(nth, outcome, judgement),
                    }
                }
                if in_bulk {
                    return members.into_iter().try_for_each(|nth| self.alone(nth));
                }
                None
            }
            Reply::Whole(Outcome::Refused(text) | Outcome::Unsupported(text)) => {
                (0..members.len()).find(|&place| text.contains(&convict_core::onnx::prefix(place, members.len())))
            }
            Reply::Whole(_) => None,
        };
        if let Some(place) = culprit {
            self.alone(members.remove(place))?;
        } else {
            let half = members.drain(..members.len() / 2).collect();
            self.together(half)?;
        }
        // What that taught may point at others.
        let (rest, suspects): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|&nth| self.may_share(nth, backend.description.pack > 0));
        suspects.into_iter().try_for_each(|nth| self.alone(nth))?;
        self.together(rest)
    }
}

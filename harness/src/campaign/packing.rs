//! Runs a batch of cases with as few models as will do.
//!
//! Compiling a model costs far more than running a small node, so independent nodes share one. A node that the
//! runtime refuses takes the whole model with it, so those that are likely to be refused go alone.

use crate::backend::Lease;
use crate::features::{Feature, Features};
use crate::judge::{Class, Judgement, Subject};
use anyhow::Result;
use convict_backends::protocol::Reply;
use convict_core::{Dynamic, Op, Outcome, volume};
use std::collections::BTreeMap;

/// Cases in one request to a backend that runs them one by one anyway.
const UNPACKED_REQUEST: usize = 64;
/// One case in this many goes alone whatever else is true, for the bugs that only a model of one node has.
const SOLO_SHARE: usize = 128;

/// How often the cases with each pair of features have spoilt a model.
#[derive(Clone)]
pub struct Refusals {
    /// (spoilt, run), by operator and two features.
    counts: Vec<(u16, u16)>,
}

impl Default for Refusals {
    fn default() -> Self {
        Self { counts: vec![(0, 0); Op::ALL.len() * Feature::ALL.len().pow(2)] }
    }
}

impl Refusals {
    fn pairs(op: Op, features: Features) -> impl Iterator<Item = usize> {
        let (count, features) = (Feature::ALL.len(), features.iter().map(|feature| feature as usize));
        let row = move |a: usize| (op as usize * count + a) * count;
        features.clone().flat_map(move |a| features.clone().take_while(move |&b| b <= a).map(move |b| row(a) + b))
    }

    fn learn(&mut self, subject: &Subject, spoilt: bool) {
        for pair in Self::pairs(subject.case.op(), subject.profile.all) {
            let (refused, run) = &mut self.counts[pair];
            (*refused, *run) = (*refused + u16::from(spoilt), *run + 1);
            if *run == 1024 {
                (*refused, *run) = (*refused / 2, *run / 2);
            }
        }
    }

    /// Whether some pair of the case's features has been refused about 40% of the time or more.
    fn expects(&self, subject: &Subject) -> bool {
        let often = |(refused, run): (u16, u16)| u32::from(refused) * 100 > 40 * (u32::from(run) + 2);
        Self::pairs(subject.case.op(), subject.profile.all).any(|pair| often(self.counts[pair]))
    }
}

/// The verdicts on a batch.
pub struct Ran {
    pub subjects: Vec<Subject>,
    /// Absent for a case that the end of the run cut off.
    pub judgements: Vec<Option<Judgement>>,
    /// The kernel that the runtime chose for each case, where it says.
    pub kernels: Vec<Option<String>>,
    /// Cases that failed only in a used worker, and how.
    pub haunted: Vec<(usize, Class)>,
    /// The cases in the order in which they were sent.
    pub order: Vec<usize>,
}

struct Packer<'a, 'b> {
    lease: &'a mut Lease<'b>,
    refusals: &'a mut Refusals,
    ran: &'a mut Ran,
}

impl Ran {
    pub fn new(subjects: Vec<Subject>) -> Self {
        let count = subjects.len();
        Self { subjects, judgements: vec![None; count], kernels: vec![None; count], haunted: vec![], order: vec![] }
    }

    /// Runs and judges the batch. After an error, the verdicts so far stand.
    pub fn run(&mut self, lease: &mut Lease, refusals: &mut Refusals, packing: bool) -> Result<()> {
        let pack = lease.backend.description.pack;
        let mut queues: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (nth, Subject { case, .. }) in self.subjects.iter().enumerate() {
            let environment = (lease.backend.spec.runtime.isa_environment)(case.isa);
            // One dynamic node changes how a runtime treats the whole model.
            let model = (pack > 0).then_some((case.opset, case.dynamic != Dynamic::None));
            queues.entry((environment, model)).or_default().push(nth);
        }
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

impl Packer<'_, '_> {
    fn may_share(&self, nth: usize, in_one_model: bool) -> bool {
        let subject = &self.ran.subjects[nth];
        let ordinary = subject.oracle.as_ref().is_ok_and(|oracle| !oracle.plan.is_empty());
        !subject.is_large()
            && (!in_one_model || ordinary && !nth.is_multiple_of(SOLO_SHARE) && !self.refusals.expects(subject))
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
        if self.lease.backend.description.pack > 0 && subject.oracle.is_ok() {
            self.refusals.learn(subject, !matches!(outcome, Outcome::Answered(_)) || is_blank(outcome));
        }
        if let Outcome::Answered(answers) = outcome {
            self.ran.kernels[nth] = answers.first().and_then(|answer| answer.kernel.clone());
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
                let judge = |(&nth, outcome)| backend.judge(&self.ran.subjects[nth], outcome);
                let judgements: Vec<Judgement> = members.iter().zip(&outcomes).map(judge).collect();
                // An error in a dynamic model may show only as empty outputs, the other nodes' included.
                let spoilt =
                    backend.description.pack > 0 && cases[0].dynamic != Dynamic::None && outcomes.iter().any(is_blank);
                if judgements.iter().any(|judgement| judgement.spoils_worker) {
                    self.lease.supervisor().distrust(cases[0]);
                }
                for ((nth, outcome), judgement) in
                    std::mem::take(&mut members).into_iter().zip(&outcomes).zip(judgements)
                {
                    match spoilt && judgement.class.is_some() {
                        true => members.push(nth),
                        false => self.record(nth, outcome, judgement),
                    }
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

fn is_blank(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Answered(answers) if answers.iter().any(|answer| volume(&answer.shape) == 0))
}

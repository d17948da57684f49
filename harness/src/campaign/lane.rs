//! One backend's share of a run.

use super::{Campaign, Ran, Refusals};
use crate::backend::Backend;
use crate::features::{Feature, Threshold};
use crate::generate::Tier;
use crate::judge::{Subject, Verdict};
use crate::lock;
use crate::store::{Finding, Tally};
use crate::triage::{Bench, Triage};
use anyhow::Result;
use convict_core::Op;
use std::sync::Mutex;
use std::time::Instant;

/// The row of the conformance matrix that counts every case of an operator.
pub const ALL_CASES: &str = "all cases";

pub struct Lane {
    /// One for each thread that has run a batch at the same time as another.
    refusals: Mutex<Vec<Refusals>>,
    /// `None` until the known list has been replayed.
    triage: Mutex<Option<Triage>>,
    counts: Mutex<Counts>,
}

/// What others may look at while triage is busy.
struct Counts {
    tally: Tally,
    /// By operator, then by feature with a last row for all cases, then by verdict.
    matrix: Vec<Vec<[u64; Verdict::ALL.len()]>>,
    findings: Vec<Finding>,
}

impl Lane {
    pub fn new(backend: &Backend) -> Self {
        let tally = Tally { backend: backend.spec.label(), version: backend.version().into(), ..Tally::default() };
        let matrix = vec![vec![Default::default(); Feature::ALL.len() + 1]; Op::ALL.len()];
        Self {
            refusals: Mutex::default(),
            triage: Mutex::default(),
            counts: Counts { tally, matrix, findings: vec![] }.into(),
        }
    }

    pub fn run(&self, backend: &Backend, ran: &mut Ran, packing: bool) -> Result<()> {
        let (start, mut refusals) = (Instant::now(), lock(&self.refusals).pop().unwrap_or_default());
        let result = ran.run(&mut backend.lease(), &mut refusals, packing);
        lock(&self.refusals).push(refusals);
        lock(&self.counts).tally.run_seconds += start.elapsed().as_secs_f64();
        result
    }

    /// Files a batch's cases in order, until `stop`. A case is counted only once it is filed.
    pub fn triage(&self, campaign: &Campaign, nth: usize, ran: &Ran, stop: &dyn Fn() -> bool) -> Result<()> {
        let (start, backend) = (Instant::now(), &campaign.backends[nth]);
        let mut bench = Bench { lease: &mut backend.lease(), backends: &campaign.backends, known: &campaign.known };
        let mut slot = lock(&self.triage);
        let first = slot.is_none();
        let triage = slot.get_or_insert_default();
        let publish = |triage: &Triage| {
            let findings = triage.findings(backend, &campaign.known);
            let counts = &mut *lock(&self.counts);
            counts.findings = findings;
            (counts.tally.shrink_runs, counts.tally.unconfirmed) =
                (triage.shrink_runs.clone(), triage.unconfirmed.clone());
        };
        let mut file_all = || {
            if first {
                triage.replay_known(&mut bench, campaign.generator.tier == Tier::Large)?;
            }
            triage.observe(ran);
            for (place, judgement) in ran.judgements.iter().enumerate().take_while(|_| !stop()) {
                let Some(judgement) = judgement else { continue };
                let (verdict, changed) = triage.place(&mut bench, ran, place, judgement)?;
                lock(&self.counts).count(&ran.subjects[place], verdict, ran.kernels[place].as_ref());
                if changed {
                    publish(triage);
                    campaign.save_if(true)?;
                }
            }
            anyhow::Ok(())
        };
        let result = file_all();
        publish(triage);
        lock(&self.counts).tally.triage_seconds += start.elapsed().as_secs_f64();
        result.and_then(|()| campaign.save_if(false))
    }

    /// Cases counted, and thread time spent.
    pub fn effort(&self) -> (u64, f64) {
        let tally = &lock(&self.counts).tally;
        (tally.cases(), tally.run_seconds + tally.triage_seconds)
    }

    pub fn published(&self) -> (Tally, Vec<Finding>) {
        let counts = lock(&self.counts);
        let mut tally = counts.tally.clone();
        for (&op, rows) in Op::ALL.iter().zip(&counts.matrix) {
            let names = Feature::ALL.iter().map(|feature| feature.name()).chain([ALL_CASES]);
            for (name, row) in names.zip(rows).filter(|(_, row)| row.iter().any(|&count| count > 0)) {
                let verdicts = Verdict::ALL.iter().copied().zip(*row).filter(|&(_, count)| count > 0);
                tally.features.entry(op).or_default().insert(name.into(), verdicts.collect());
            }
        }
        (tally, counts.findings.clone())
    }
}

impl Counts {
    fn count(&mut self, subject: &Subject, verdict: Verdict, kernel: Option<&String>) {
        *self.tally.verdicts.entry(verdict).or_default() += 1;
        if let Some(kernel) = kernel.filter(|kernel| !self.tally.kernels.contains(*kernel)) {
            self.tally.kernels.insert(kernel.clone());
        }
        let rows = &mut self.matrix[subject.case.op() as usize];
        rows[Feature::ALL.len()][verdict as usize] += 1;
        let Ok(oracle) = &subject.oracle else { return };
        subject.profile.all.iter().for_each(|feature| rows[feature as usize][verdict as usize] += 1);
        for threshold in Threshold::all().filter(|_| subject.is_large() && verdict != Verdict::Unsupported) {
            let (size, boundary) = (threshold.measure(&subject.case, &oracle.plan), 1 << threshold.bits);
            if size.abs_diff(boundary) <= boundary as u64 / 8 {
                self.tally.thresholds.entry(threshold.to_string()).or_default()[usize::from(size >= boundary)] += 1;
            }
        }
    }
}

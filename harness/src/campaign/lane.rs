//! One backend's share of a run.

use super::Campaign;
use super::describe::Describer;
use super::guide::Guide;
use super::unreached::Reached;
use crate::features::{self, Feature, Threshold};
use crate::generate::Tier;
use crate::judge::{Subject, Verdict};
use crate::lock;
use crate::run::{Backend, Executor, Observed, Repro, RunSettings};
use crate::store::{ALL_CASES, Finding, Known, Status, Tally};
use crate::triage::{Scope, Triage, compare};
use anyhow::Result;
use convict_core::Op;
use std::collections::HashMap;
use std::sync::{Mutex, RwLock};
use std::time::{Duration, Instant};

pub struct Lane {
    pub guide: RwLock<Guide>,
    triage: Mutex<(Triage, Describer)>,
    counts: Mutex<Counts>,
}

/// What others may look at while triage is busy.
struct Counts {
    tally: Tally,
    /// By operator, then by feature with a last row for all cases, then by verdict.
    matrix: Vec<Vec<[u64; Verdict::ALL.len()]>>,
    findings: Vec<Finding>,
    found_after: HashMap<String, FoundAfter>,
    reached: Reached,
}

/// How far into the run an id was first filed.
#[derive(Clone, Copy)]
pub struct FoundAfter {
    pub time: Duration,
    pub cases: u64,
}

impl Lane {
    pub fn new(backend: &Backend, known: &Known) -> Self {
        let target = &backend.target;
        let (version, device) = (target.version().into(), target.description.device.clone());
        let tally = Tally { backend: target.label(), version, device, ..Tally::default() };
        let matrix = vec![vec![Default::default(); Feature::ALL.len() + 1]; Op::ALL.len()];
        Self {
            triage: (Triage::new(known.listed_for(target)), Describer::default()).into(),
            counts: Counts {
                tally,
                matrix,
                findings: vec![],
                found_after: HashMap::new(),
                reached: Reached::default(),
            }
            .into(),
            guide: RwLock::default(),
        }
    }

    pub fn run(&self, executor: &mut Executor, repros: &[Repro], settings: RunSettings) -> Result<Vec<Observed>> {
        let start = Instant::now();
        let batch = compare::run(executor, repros, settings);
        let (counts, lines) = (&mut *lock(&self.counts), &executor.target().description.lines);
        counts.tally.run_seconds += start.elapsed().as_secs_f64();
        if !lines.is_empty() {
            batch.iter().flatten().for_each(|observed| counts.reached.add(observed));
            counts.tally.unreached = counts.reached.rest_of(lines);
        }
        batch
    }

    /// Files a batch's cases in order, until `stop`. A case is counted only once it is filed.
    pub fn triage(&self, campaign: &Campaign, nth: usize, batch: &[Observed], stop: &dyn Fn() -> bool) -> Result<()> {
        let (start, backend) = (Instant::now(), &campaign.backends[nth]);
        let (executor, (triage, describer)) = (&mut backend.executor(), &mut *lock(&self.triage));
        let mut publish = |triage: &Triage| {
            self.publish(describer.findings(triage, backend, &campaign.backends, &campaign.known), triage, campaign);
        };
        let mut file_all = || {
            // An empty batch is the one that ends a run which has put this off.
            if !campaign.defers_known_list || batch.is_empty() {
                let large = batch.iter().any(|observed| observed.repro.subject.is_large());
                let large = large || batch.is_empty() && campaign.generator.tier == Tier::Large;
                triage.replay_known(
                    executor,
                    &Scope { ops: &campaign.ops, large, spares_same_release: campaign.spares_same_release },
                )?;
            }
            for (place, observed) in batch.iter().enumerate().take_while(|_| !stop()) {
                let revision = triage.revision;
                let verdict = triage.file(executor, batch, place)?.verdict;
                lock(&self.counts).count(&observed.repro.subject, verdict, observed.kernel());
                if triage.revision != revision {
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

    fn publish(&self, findings: Vec<Finding>, triage: &Triage, campaign: &Campaign) {
        let counts = &mut *lock(&self.counts);
        let now = FoundAfter { time: campaign.started.elapsed(), cases: counts.tally.cases() };
        for finding in &findings {
            counts.found_after.entry(finding.id.clone()).or_insert(now);
        }
        counts.findings = findings;
        counts.tally.unrepeated = triage.unrepeated_counts.clone();
        (counts.tally.shrink_runs, counts.tally.unconfirmed) = (triage.shrink_runs.clone(), triage.unconfirmed.clone());
    }

    pub fn count_findings(&self) -> usize {
        lock(&self.counts).findings.len()
    }

    pub fn count_new(&self) -> usize {
        lock(&self.counts).findings.iter().filter(|finding| finding.status == Status::New).count()
    }

    /// Cases counted, and thread time spent.
    pub fn effort(&self) -> (u64, f64) {
        let tally = &lock(&self.counts).tally;
        (tally.cases(), tally.run_seconds + tally.triage_seconds)
    }

    pub fn published(&self) -> (Tally, Vec<(Finding, FoundAfter)>) {
        let counts = lock(&self.counts);
        let mut tally = counts.tally.clone();
        for (&op, rows) in Op::ALL.iter().zip(&counts.matrix) {
            let names = Feature::ALL.iter().map(|feature| feature.name()).chain([ALL_CASES]);
            for (name, row) in names.zip(rows).filter(|(_, row)| row.iter().any(|&count| count > 0)) {
                let verdicts = Verdict::ALL.iter().copied().zip(*row).filter(|&(_, count)| count > 0);
                tally.features.entry(op).or_default().insert(name.into(), verdicts.collect());
            }
        }
        (tally, counts.findings.iter().map(|finding| (finding.clone(), counts.found_after[&finding.id])).collect())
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
        if !verdict.is_judged() {
            return;
        }
        self.tally.pairs.entry(subject.case.op()).or_default().add(subject.profile.all);
        if !subject.is_large() {
            return;
        }
        for (form, quantity) in features::cells(&subject.case, &oracle.plan) {
            *self.tally.forms.entry(form).or_default().entry(quantity).or_default() += 1;
        }
        for threshold in Threshold::all() {
            let (size, boundary) = (threshold.measure(&subject.case, &oracle.plan), 1 << threshold.bits);
            if size.abs_diff(boundary) <= boundary as u64 / 8 {
                self.tally.thresholds.entry(threshold.to_string()).or_default()[usize::from(size >= boundary)] += 1;
            }
        }
    }
}

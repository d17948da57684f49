//! One backend's share of a run.

use super::describe::Describer;
use super::guide::Guide;
use super::unreached::Reached;
use super::{Campaign, Goal};
use crate::features::{self, Feature, Threshold};
use crate::finding::{Finding, Status};
use crate::generate::Tier;
use crate::judge::Verdict;
use crate::lock;
use crate::run::{Backend, Cost, Costs, Executor, Observed, Repro, RunSettings, is_baseline};
use crate::signature::{Change, Standing};
use crate::store::{ALL_CASES, NETWORKS, Score, Tally};
use crate::triage::Triage;
use anyhow::Result;
use convict_core::{Case, Op};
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
    /// The first reason that an `unchecked` verdict gave.
    unchecked: Option<String>,
    /// A failure was filed without being confirmed, or without a result from the baseline.
    unexamined: bool,
}

/// How far into the run an id was first filed.
#[derive(Clone, Copy)]
pub struct FoundAfter {
    pub time: Duration,
    pub cases: u64,
}

impl Lane {
    pub fn new(backend: &Backend, goal: &Goal) -> Self {
        let target = &backend.target;
        let (version, device) = (target.version().into(), target.description.device.clone());
        let baseline = backend.baseline().filter(|_| !is_baseline(&target.label())).map(|own| own.version().into());
        let tally = Tally { backend: target.label(), version, device, baseline, ..Tally::default() };
        let triage = match goal {
            Goal::Findings { known, .. } => Triage::new(known.entries_for(target), |_| true),
            Goal::Changes if is_baseline(&tally.backend) => {
                Triage::new(vec![], |own| own == Standing::Worse(Change::Broke))
            }
            Goal::Changes => Triage::new(vec![], |own| own != Standing::Stock),
        };
        let matrix = vec![vec![Default::default(); Feature::ALL.len() + 1]; Op::ALL.len()];
        Self {
            triage: (triage, Describer::default()).into(),
            counts: Counts {
                tally,
                matrix,
                findings: vec![],
                found_after: HashMap::new(),
                reached: Reached::default(),
                unchecked: None,
                unexamined: false,
            }
            .into(),
            guide: RwLock::default(),
        }
    }

    /// Adds the results to `batch`. After an error, that has those which were seen.
    pub fn run(
        &self,
        executor: &mut Executor,
        repros: &[Repro],
        settings: RunSettings,
        batch: &mut Vec<Observed>,
    ) -> Result<()> {
        let start = Instant::now();
        let ran = executor.run_batch(repros, settings, batch);
        let (counts, lines) = (&mut *lock(&self.counts), &executor.target().description.lines);
        counts.spend(start.elapsed(), executor.take_costs());
        let is_uncompared = |own: &Observed| {
            (own.judgement.class.is_some() || own.is_declined())
                && Standing::of(own, executor.target()) == Standing::Uncompared
        };
        counts.unexamined |= batch.iter().any(is_uncompared);
        if !lines.is_empty() {
            batch.iter().for_each(|observed| counts.reached.add(observed));
            counts.tally.unreached = counts.reached.rest_of(lines);
        }
        ran
    }

    /// Counts the `time` that its cases took to generate.
    pub fn count_generating(&self, time: Duration) {
        lock(&self.counts).spend(time, Costs::default());
    }

    /// Counts and files a batch's cases in order. After an error or a `stop`, the rest are filed as they are.
    pub fn triage(&self, campaign: &Campaign, nth: usize, batch: &[Observed], stop: &dyn Fn() -> bool) -> Result<()> {
        self.with_triage(campaign, nth, |work| {
            let mut result = Ok(());
            for observed in batch {
                let mut goes_on = result.is_ok() && !stop();
                let waited = if goes_on { work.wait_out(observed) } else { Ok(None) };
                let waited = waited.unwrap_or_else(|error| {
                    (result, goes_on) = (Err(error), false);
                    None
                });
                let observed = waited.as_ref().unwrap_or(observed);
                lock(&self.counts).count(observed);
                work.triage.add(observed, work.executor.backend);
                if goes_on {
                    result = work.drain();
                }
            }
            result
        })
    }

    pub fn check_entries(&self, campaign: &Campaign, nth: usize) -> Result<()> {
        let in_scope = |case: &Case| {
            let is_in_tier = case.is_large() == (campaign.generator.tier == Tier::Large);
            is_in_tier && campaign.ops.contains(&case.op()) && campaign.generator.allows(case)
        };
        self.with_triage(campaign, nth, |work| {
            work.triage.check_entries(&mut work.executor, in_scope)?;
            work.drain()
        })
    }

    fn with_triage(&self, campaign: &Campaign, nth: usize, task: impl FnOnce(&mut Work) -> Result<()>) -> Result<()> {
        let (start, backend, (triage, describer)) = (Instant::now(), &campaign.backends[nth], &mut *lock(&self.triage));
        let work = &mut Work { lane: self, campaign, executor: backend.executor(), triage, describer };
        let result = task(work);
        let unexamined = work.triage.give_up(backend);
        work.publish();
        {
            let counts = &mut *lock(&self.counts);
            counts.unexamined |= unexamined;
            counts.tally.triage_seconds += start.elapsed().as_secs_f64();
        }
        result.and_then(|()| campaign.save_if(false))
    }

    /// Why its share of the run is not whole.
    pub fn gaps(&self) -> Vec<String> {
        let Counts { tally, unchecked, unexamined, .. } = &*lock(&self.counts);
        let (backend, count) = (&tally.backend, tally.verdicts.get(&Verdict::Unchecked).unwrap_or(&0));
        let unchecked =
            unchecked.iter().map(|why| format!("{count} of the verdicts on {backend} are `unchecked`: {why}"));
        let unexamined = unexamined.then(|| format!("not every failure on {backend} was examined"));
        unchecked.chain(unexamined).collect()
    }

    pub fn set_out_of_scope(&self) {
        lock(&self.counts).tally.out_of_scope = true;
    }

    /// Whether it was sent cases, and declined them all.
    pub fn has_declined_all(&self) -> bool {
        lock(&self.counts).tally.verdicts.keys().eq(&[Verdict::Unsupported])
    }

    pub fn count_findings(&self) -> usize {
        lock(&self.counts).findings.len()
    }

    /// One that is still being shrunk may turn out to be known, and is not counted.
    pub fn count_new(&self) -> usize {
        lock(&self.counts).findings.iter().filter(|finding| finding.status == Status::New && !finding.unshrunk).count()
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

/// A lane's triage, while one thread has it.
struct Work<'a> {
    lane: &'a Lane,
    campaign: &'a Campaign,
    executor: Executor<'a>,
    triage: &'a mut Triage,
    describer: &'a mut Describer,
}

impl Work<'_> {
    /// A case that passed a short time limit gets the full one, unless its like is known to hang.
    fn wait_out(&mut self, observed: &Observed) -> Result<Option<Observed>> {
        let is_doubtful = observed.was_hurried
            && observed.judgement.verdict == Verdict::Hangs
            && !self.triage.knows(observed, self.executor.backend);
        is_doubtful.then(|| self.executor.run_one(&observed.repro, RunSettings::FRESH)).transpose()
    }

    /// Files all that is queued. Each finding is saved as it comes, and a failure before it is shrunk.
    fn drain(&mut self) -> Result<()> {
        let mut revision = self.triage.revision;
        while self.triage.step(&mut self.executor)? {
            if std::mem::replace(&mut revision, self.triage.revision) != self.triage.revision {
                self.publish();
                self.campaign.save_if(true)?;
            }
        }
        Ok(())
    }

    fn publish(&mut self) {
        let (backend, campaign) = (self.executor.backend, self.campaign);
        let mut findings = self.triage.findings(backend);
        findings.iter_mut().for_each(|finding| self.describer.describe(finding, backend, &campaign.backends));
        let counts = &mut *lock(&self.lane.counts);
        let now = FoundAfter { time: campaign.started.elapsed(), cases: counts.tally.cases() };
        for finding in &findings {
            counts.found_after.entry(finding.id.clone()).or_insert(now);
        }
        (counts.findings, counts.tally.shrink_runs) = (findings, self.triage.shrink_runs.clone());
    }
}

impl Counts {
    /// What no request took of the `time` is the oracle's.
    fn spend(&mut self, time: Duration, mut requests: Costs) {
        requests.charge(Cost::Oracle, time.saturating_sub(requests.total()));
        self.tally.run_seconds += time.as_secs_f64();
        self.tally.costs.merge(requests);
    }

    fn count(&mut self, observed: &Observed) {
        let (subject, verdict, kernel) = (&*observed.repro.subject, observed.judgement.verdict, observed.kernel());
        if observed.is_displaced {
            return;
        }
        if verdict == Verdict::Unchecked {
            self.unchecked.get_or_insert_with(|| format!("{}, on {}", observed.judgement.message, subject.case));
        }
        *self.tally.verdicts.entry(verdict).or_default() += 1;
        if verdict.is_judged() {
            *self.tally.tiers.entry(Tier::of(&subject.case)).or_default() += 1;
        }
        if verdict.is_judged() && subject.is_ordinary() {
            let row = if subject.case.network.is_some() { NETWORKS } else { subject.case.op().name() };
            let right = matches!(verdict, Verdict::Agrees | Verdict::Ambiguous).into();
            *self.tally.ordinary.entry(row.into()).or_default() += Score { right, judged: 1 };
        }
        if let Some(kernel) = kernel.filter(|kernel| !self.tally.kernels.contains(*kernel)) {
            self.tally.kernels.insert(kernel.clone());
        }
        let rows = &mut self.matrix[subject.case.op() as usize];
        rows[Feature::ALL.len()][verdict as usize] += 1;
        // A network's features are those of many nodes.
        let (Ok(oracle), None) = (&subject.oracle, &subject.case.network) else { return };
        subject.profile.all.iter().for_each(|feature| rows[feature as usize][verdict as usize] += 1);
        if !verdict.is_judged() {
            return;
        }
        self.tally.pairs.entry(subject.case.op()).or_default().add(subject.profile.all);
        if !subject.is_large() {
            return;
        }
        for (form, quantity) in features::cells(&subject.case, &oracle.node.plan) {
            *self.tally.forms.entry(form).or_default().entry(quantity).or_default() += 1;
        }
        for threshold in Threshold::all() {
            let (size, boundary) = (threshold.measure(&subject.case, &oracle.node.plan), 1 << threshold.bits);
            if size.abs_diff(boundary) <= boundary as u64 / 8 {
                self.tally.thresholds.entry(threshold.to_string()).or_default()[usize::from(size >= boundary)] += 1;
            }
        }
    }
}

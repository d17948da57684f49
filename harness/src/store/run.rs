//! The record of one run, and totals over several.

use crate::generate::Tier;
use crate::judge::Verdict;
use crate::run::Costs;
use anyhow::{Context, ensure};
use convict_core::Op;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// The row of the conformance matrix that counts every case of an operator.
pub const ALL_CASES: &str = "all cases";

/// The row of the scoreboard for graphs, which have many operators.
pub const NETWORKS: &str = "networks";

pub type Counts = BTreeMap<Verdict, u64>;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Score {
    /// They agree, or take another fair reading.
    pub right: u64,
    pub judged: u64,
}

impl std::ops::AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        (self.right, self.judged) = (self.right + other.right, self.judged + other.judged);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    /// Unique, and in order of starting time.
    pub id: String,
    /// Runs with the same stream judged the same cases, as far as each got.
    pub stream: String,
    /// Absent under cargo-fuzz.
    pub seed: Option<u64>,
    pub tier: Tier,
    pub ops: Vec<Op>,
    pub shard: Shard,
    pub seconds: f64,
    /// It came to its end, and was neither interrupted nor killed.
    pub finished: bool,
    /// Why else it is not whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_whole: Vec<String>,
    /// What its shards must have in common, besides their seed, tier and operators.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub options: String,
    pub cpu: String,
    /// Stored by release 0.1.0: the kind of this CPU, if its list had been seen only on others.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlisted_cpu: Option<crate::run::Cpu>,
    pub os: String,
    pub backends: Vec<Tally>,
}

/// Every `of`th case, starting with number `index - 1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u64,
    pub of: u64,
}

/// What one backend did with the generated cases.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    pub backend: String,
    pub version: String,
    /// What it computed on, unless that was the machine's CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    pub verdicts: Counts,
    /// How many cases of each tier it judged.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tiers: BTreeMap<Tier, u64>,
    /// The ordinary cases that it judged, by operator or under [`NETWORKS`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ordinary: BTreeMap<String, Score>,
    /// The verdicts by operator and feature. In the totals they are left out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub features: BTreeMap<Op, BTreeMap<String, Counts>>,
    /// The pairs of features that were judged together, by operator.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pairs: BTreeMap<Op, super::Pairs>,
    /// For the large tier: how many judged cases lay just under and just over each threshold.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub thresholds: BTreeMap<String, [u64; 2]>,
    /// For the large tier: how many judged cases of each form passed 2³¹ in each quantity.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub forms: BTreeMap<String, BTreeMap<crate::features::Quantity, u64>>,
    /// The kernels that the runtime said it ran.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub kernels: BTreeSet<String>,
    /// For a user's kernel: the lines of its source that no small case reached. Absent if that was not measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unreached: Option<Vec<String>>,
    /// How many shrinks took each number of runs.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub shrink_runs: BTreeMap<usize, u64>,
    /// The version of the build that it was compared with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<String>,
    /// It was not asked for by name, and has none of the cases that the run was narrowed to.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub out_of_scope: bool,
    /// Stored by release 0.1.0: some cases that failed only once, and how many of each verdict did. They are findings now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed: Vec<convict_core::Case>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unrepeated: Counts,
    /// Thread time spent running generated cases, and spent shrinking and confirming.
    pub run_seconds: f64,
    pub triage_seconds: f64,
    /// What the first of those was spent on.
    #[serde(skip_serializing_if = "Costs::is_empty")]
    pub costs: Costs,
}

impl Tally {
    pub fn cases(&self) -> u64 {
        self.verdicts.values().sum()
    }

    pub fn judged(&self) -> u64 {
        self.verdicts.iter().filter(|(verdict, _)| verdict.is_judged()).map(|(_, count)| count).sum()
    }
}

impl Run {
    /// Why it is no all-clear, whatever it found.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = self.not_whole.clone();
        gaps.extend((!self.finished && gaps.is_empty()).then(|| "it was stopped before its end".into()));
        let idle = self.backends.iter().filter(|tally| tally.judged() == 0 && !tally.out_of_scope);
        let idle = convict_core::join(idle.map(|tally| &tally.backend), ", ");
        gaps.extend((!idle.is_empty()).then(|| format!("no case was judged on {idle}")));
        gaps
    }

    pub(super) fn progress(&self) -> (u64, bool, bool) {
        (self.backends.iter().map(Tally::cases).sum(), self.finished, self.has_details())
    }

    pub(super) fn has_details(&self) -> bool {
        self.backends.iter().any(|tally| !tally.features.is_empty())
    }

    pub(super) fn drop_details(&mut self) {
        for tally in &mut self.backends {
            (tally.features, tally.pairs, tally.forms, tally.kernels, tally.shrink_runs) = Default::default();
        }
    }
}

/// For each stream and backend, the tally that got furthest.
pub fn distinct(runs: &[Run]) -> Vec<&Tally> {
    let (mut furthest, mut places) = (Vec::<&Tally>::new(), BTreeMap::new());
    for (run, tally) in runs.iter().flat_map(|run| run.backends.iter().map(move |tally| (run, tally))) {
        let place = *places.entry((&run.stream, &tally.backend, &tally.version)).or_insert(furthest.len());
        match furthest.get_mut(place) {
            Some(other) => *other = std::cmp::max_by_key(*other, tally, |tally| tally.cases()),
            None => furthest.push(tally),
        }
    }
    furthest
}

pub(super) fn totals(runs: &[Run]) -> Vec<Tally> {
    let mut totals: Vec<Tally> = Vec::new();
    for tally in distinct(runs) {
        let Tally { backend, version, device, baseline, out_of_scope, verdicts, tiers, ordinary, .. } = tally;
        let nth = totals
            .iter()
            .position(|total| (&total.backend, &total.version) == (backend, version))
            .unwrap_or_else(|| {
                let usual = Verdict::ALL.iter().filter(|&&verdict| verdict != Verdict::Unchecked);
                let verdicts = usual.map(|&verdict| (verdict, 0)).collect();
                totals.push(Tally { backend: backend.clone(), version: version.clone(), verdicts, ..Tally::default() });
                totals.len() - 1
            });
        let total = &mut totals[nth];
        verdicts.iter().for_each(|(&verdict, count)| *total.verdicts.entry(verdict).or_default() += count);
        tiers.iter().for_each(|(&tier, count)| *total.tiers.entry(tier).or_default() += count);
        ordinary.iter().for_each(|(row, &score)| *total.ordinary.entry(row.clone()).or_default() += score);
        (total.device, total.baseline) = (device.clone(), baseline.clone());
        total.out_of_scope = *out_of_scope && total.judged() == 0;
        total.run_seconds += tally.run_seconds;
        total.triage_seconds += tally.triage_seconds;
    }
    totals
}

impl Shard {
    pub const WHOLE: Self = Self { index: 1, of: 1 };

    /// The number in the whole stream of this shard's case `nth`.
    pub fn case(self, nth: u64) -> u64 {
        nth.saturating_mul(self.of).saturating_add(self.index - 1)
    }
}

impl std::str::FromStr for Shard {
    type Err = anyhow::Error;

    /// Shards count from 1, and `0/N` is another name for `N/N`, so that a job array may count from either.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let numbers =
            text.split_once('/').and_then(|(index, of)| index.trim().parse().ok().zip(of.trim().parse().ok()));
        let (index, of): (u64, u64) = numbers.context("expected I/N, such as 2/8")?;
        ensure!((1..=1 << 20).contains(&of) && index <= of, "I/N needs N from 1 to 2^20, and I no larger than N");
        Ok(Self { index: if index == 0 { of } else { index }, of })
    }
}

impl std::fmt::Display for Shard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.index, self.of)
    }
}

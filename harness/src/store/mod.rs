//! What convict keeps on disk: `findings.json` and the known list.

mod accept;
mod file;
mod history;
mod join;
mod known;
mod migrate;
mod pairs;
mod run;
pub mod shards;

pub use accept::accept;
pub use file::{read_text, write_atomically};
pub use history::{DETAILED_RUNS, copy_history};
pub use known::Known;
pub use pairs::Pairs;
pub use run::{ALL_CASES, Counts, NETWORKS, Run, Score, Shard, Tally, distinct};

use crate::finding::{Finding, Sighting, Status};
use crate::judge::Verdict;
use anyhow::{Context, Result, bail, ensure};
use convict_backends::Spec;
use convict_core::abridge;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub const FORMAT: u32 = 1;
pub const DEFAULT_REPORTS: &str = "reports/latest";

/// The contents of `findings.json`.
///
/// Runs and sightings are the facts, and every total is derived from them. So merging is a union: its order does
/// not matter, and nothing is counted twice.
#[derive(Clone, Serialize, Deserialize)]
pub struct Store {
    pub format: u32,
    /// Why the last run or merge into it is no all-clear.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_whole: Vec<String>,
    pub backends: Vec<Tally>,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub runs: Vec<Run>,
}

impl Default for Store {
    fn default() -> Self {
        Self { format: FORMAT, not_whole: vec![], backends: vec![], findings: vec![], runs: vec![] }
    }
}

fn path(folder: &Path) -> PathBuf {
    folder.join("findings.json")
}

/// Refuses a format that a later release wrote.
fn check_format(found: i64, known: u32) -> Result<()> {
    ensure!(found <= known.into(), "it has format {found}, and this convict reads up to {known}; use a newer convict");
    ensure!(found >= 1, "it has format {found}, which no convict wrote");
    Ok(())
}

impl Store {
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: i64,
        }
        check_format(serde_json::from_str::<Header>(text).context("it is damaged")?.format, FORMAT)?;
        serde_json::from_str(text).context("it is damaged")
    }

    /// The store in `folder`, if there is one.
    pub fn load(folder: &Path) -> Result<Option<Self>> {
        let path = path(folder);
        let read = || Self::parse(&read_text(&path)?).with_context(|| format!("cannot read {}", path.display()));
        path.exists().then(read).transpose()
    }

    pub fn open(folder: &Path) -> Result<Self> {
        let missing =
            || format!("{} does not exist; run `convict fuzz` first, or pass --reports", path(folder).display());
        Self::load(folder)?.with_context(missing)
    }

    /// Changes the store in `folder` under a lock, and replaces its file in one step.
    pub fn update(folder: &Path, change: impl FnOnce(&mut Self)) -> Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let _lock = file::lock_folder(folder)?;
        file::remove_leftovers(&path(folder));
        let mut store = Self::load(folder)?.unwrap_or_default();
        change(&mut store);
        store.derive();
        history::set_aside(folder, &mut store.runs)?;
        write_atomically(&path(folder), (serde_json::to_string_pretty(&store)? + "\n").as_bytes())?;
        Ok(store)
    }

    /// One run by itself.
    pub fn of_run(run: Run, findings: Vec<Finding>) -> Self {
        let mut store = Self { not_whole: run.gaps(), runs: vec![run], findings, ..Self::default() };
        store.derive();
        store
    }

    /// Adds `other`. Where both have a run, the record that has got further stands.
    pub fn merge(&mut self, mut other: Self) {
        for run in std::mem::take(&mut other.runs) {
            let further = self.runs.iter().all(|own| own.id != run.id || own.progress() <= run.progress());
            if self.runs.iter().any(|own| own.id == run.id) {
                if further { &mut *self } else { &mut other }.forget(&run.id);
            }
            self.runs.extend(further.then_some(run));
        }
        self.findings.extend(other.findings);
        self.derive();
    }

    /// What the run called `id` found, under the ids that the findings have here.
    pub fn only_run(&self, id: &str) -> Self {
        let narrow = |finding: &Finding| {
            let mut finding = finding.clone();
            finding.sightings.retain(|sighting| sighting.run == id);
            Some(finding).filter(|finding| !finding.sightings.is_empty())
        };
        let runs = self.runs.iter().filter(|run| run.id == id).cloned().collect();
        let (findings, not_whole) = (self.findings.iter().filter_map(narrow).collect(), self.not_whole.clone());
        let mut store = Self { not_whole, runs, findings, ..Self::default() };
        store.derive();
        store
    }

    fn forget(&mut self, run: &str) {
        self.runs.retain(|own| own.id != run);
        self.findings.retain_mut(|finding| {
            let had_any = !finding.sightings.is_empty();
            finding.sightings.retain(|sighting| sighting.run != run);
            !had_any || !finding.sightings.is_empty()
        });
    }

    /// The finding that `id` names, or the only one whose id starts with it.
    pub fn find(&self, id: &str) -> Result<&Finding> {
        let id = id.trim().to_ascii_lowercase();
        let exact =
            self.findings.iter().find(|f| f.id == id).or_else(|| self.findings.iter().find(|f| f.is_named(&id)));
        let starting: Vec<&Finding> = self.findings.iter().filter(|finding| finding.id.starts_with(&id)).collect();
        match (exact, &starting[..]) {
            (Some(finding), _) | (None, &[finding]) => Ok(finding),
            (None, []) => bail!("there is no finding `{}`; `convict show --all` lists them", abridge(&id, 60)),
            (None, several) => bail!("{} findings start with `{id}`", several.len()),
        }
    }

    /// Turns the new findings that have been `accepted` into known ones.
    pub fn mark_known(&mut self, accepted: impl Fn(&Finding) -> bool) {
        for finding in self.findings.iter_mut().filter(|finding| accepted(finding)) {
            let statuses =
                finding.sightings.iter_mut().map(|sighting| &mut sighting.status).chain([&mut finding.status]);
            statuses.for_each(|status| *status = Status::Known.max(*status));
        }
    }

    /// Whether it compares a build with a baseline.
    pub fn has_baseline(&self) -> bool {
        self.backends.iter().any(|tally| crate::run::is_baseline(&tally.backend))
    }

    /// How many findings make the exit status 1.
    pub fn count_failing(&self) -> usize {
        self.findings.iter().filter(|finding| finding.fails_the_run()).count()
    }

    /// Makes every new finding fail its run, as in a hunt.
    pub fn tolerate_nothing(&mut self) {
        self.findings.iter_mut().flat_map(|finding| &mut finding.sightings).for_each(|own| own.tolerated = false);
    }

    pub fn count(&self, status: Status) -> usize {
        self.findings.iter().filter(|finding| finding.status == status).count()
    }

    /// The findings by cause. Each group starts with the finding that the cause is named after.
    pub fn causes(&self) -> Vec<Vec<&Finding>> {
        let mut groups: Vec<Vec<&Finding>> = Vec::new();
        for finding in &self.findings {
            match groups.iter_mut().find(|group| finding.cause.as_ref() == Some(&group[0].id)) {
                Some(group) => group.push(finding),
                None => groups.push(vec![finding]),
            }
        }
        groups
    }

    /// How many causes the findings have that are not fixed.
    pub fn count_causes(&self) -> usize {
        self.causes().iter().filter(|cause| cause[0].status != Status::Fixed).count()
    }

    /// Joins the records of each finding, and works out every total again.
    fn derive(&mut self) {
        self.runs.sort_by(|a, b| a.id.cmp(&b.id));
        self.findings = join::by_finding(std::mem::take(&mut self.findings));
        self.findings.iter_mut().for_each(|finding| summarise(finding, &self.runs));
        self.findings.sort_by_cached_key(|f| {
            (
                f.status == Status::Fixed,
                f.also_on_cpu == Some(true),
                f.verdict,
                f.backend.clone(),
                f.op,
                f.trigger.clone(),
                f.id.clone(),
            )
        });
        if !self.runs.is_empty() {
            self.backends = run::totals(&self.runs);
        }
    }
}

/// Fills in what follows from a finding's sightings and behaviour. `runs` are in the order of their ids.
fn summarise(finding: &mut Finding, runs: &[Run]) {
    let Some(latest) = finding.sightings.iter().map(|sighting| &sighting.run).max() else { return };
    let current = || finding.sightings.iter().filter(|sighting| sighting.run == *latest);
    finding.status = current().map(|own| own.status).min().unwrap_or(Status::New);
    finding.tolerated =
        finding.status == Status::New && current().all(|own| own.tolerated || own.status != Status::New);

    // Reruns of one stream count once, and so do the settings of a runtime, which all saw the same cases.
    let mut by_run: BTreeMap<_, u64> = BTreeMap::new();
    for Sighting { run, backend, version, hits, .. } in &finding.sightings {
        *by_run.entry((run, backend, version)).or_default() += hits;
    }
    let mut by_stream: BTreeMap<&str, u64> = BTreeMap::new();
    for ((id, ..), hits) in by_run {
        let most = by_stream
            .entry(runs.binary_search_by(|run| run.id.cmp(id)).map_or(id, |nth| &runs[nth].stream))
            .or_default();
        *most = hits.max(*most);
    }
    finding.hits = by_stream.values().sum();

    let spec = |label: &str| label.parse::<Spec>().ok();
    let runtime = |label: &str| spec(label).map_or(label.into(), |spec| spec.with_optimiser_on().label());
    let siblings = || {
        finding
            .behaviour
            .iter()
            .filter(|b| runtime(&b.backend) == runtime(&finding.backend) && b.version == finding.version)
    };
    let failing = siblings().filter(|sibling| sibling.verdict == finding.verdict).map(|sibling| &sibling.backend);
    let seen =
        finding.sightings.iter().filter(|sighting| sighting.status != Status::Fixed).map(|sighting| &sighting.backend);
    let mut labels: Vec<String> = seen.chain(failing).chain([&finding.backend]).cloned().collect();
    labels.sort();
    labels.dedup();
    let passes_unoptimised = siblings().any(|sibling| {
        spec(&sibling.backend).is_some_and(|spec| spec.has_optimiser_off()) && sibling.verdict == Verdict::Agrees
    });
    finding.needs_optimiser = passes_unoptimised;
    finding.backend = labels.remove(0);
    finding.also = labels;
}

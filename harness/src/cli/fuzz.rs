//! `convict fuzz`

use super::{Common, Found, interrupt, print, progress, values};
use crate::campaign::{Campaign, Goal, Schedule, Stream};
use crate::generate::{Strategy, Tier};
use crate::inputs::Input;
use crate::report;
use crate::run::{Backend, Repro, Selection};
use crate::store::{Known, Shard, Store};
use anyhow::{Context, Result, bail, ensure};
use clap::builder::RangedU64ValueParser;
use convict_backends::Spec;
use convict_core::join;
use std::path::PathBuf;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scope: super::generate::Scope,
    /// Stop after this long. Default: 60s, unless --cases is given
    #[arg(long, value_parser = values::duration)]
    time: Option<Duration>,
    /// Run the first N cases of the seed's stream, on every backend
    #[arg(long, value_name = "N")]
    cases: Option<u64>,
    /// Default: 0 with --cases or --shard, and otherwise a random one
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Cases or shrinks in progress at once. Default: one for each core
    #[arg(short, long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1024))]
    jobs: Option<usize>,
    /// Take every Nth case, starting with the Ith
    #[arg(long, value_name = "I/N", value_parser = values::parse::<Shard>)]
    shard: Option<Shard>,
    /// Hunt for what this list lacks, or `none`. Default: the catalogue, and ./convict-known.toml if it exists
    #[arg(long, value_name = "FILE|none", env = "CONVICT_KNOWN")]
    known: Option<PathBuf>,
    /// guided, aimed (no feedback) or uniform (for comparison). Default: guided, and aimed with --cases
    #[arg(long, value_parser = values::parse::<Strategy>)]
    strategy: Option<Strategy>,
    /// Judge these first, as for `run`, and file their failures like any others. Repeatable
    #[arg(long, value_name = "CASE")]
    first: Vec<String>,
    /// Hold the one -b to this build, in place of the pinned release, and report only what got worse or better. No list is read
    #[arg(long, value_name = "SPEC", value_parser = values::parse::<Spec>)]
    baseline: Option<Spec>,
    /// Hunt: exit 1 for any finding that no list has. Exit 2 if a default backend is not installed
    #[arg(long)]
    strict: bool,
    /// Give every case a model of its own. Far slower
    #[arg(long)]
    solo: bool,
}

/// 2³¹ elements of two bytes. A large case needs this much, so there are no more jobs than can each have it.
const LARGE_JOB: u64 = 4 << 30;

/// What work under way gets after `time`: at least six default time limits, so that a hang can still be confirmed.
fn grace(time: Duration) -> Duration {
    Duration::from_secs(60).max(time / 10)
}

impl Arguments {
    fn goal(&self) -> Result<Goal> {
        if self.baseline.is_some() {
            return Ok(Goal::Changes);
        }
        let known = Known::load(self.known.as_deref())?;
        Ok(Goal::Findings { is_hunt: self.strict || known.is_the_user_s, known })
    }

    fn schedule(&self, tier: Tier, common: &Common) -> Result<Schedule<'static>> {
        let cases = self.cases;
        let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) % 1_000_000_000;
        let seed = self.seed.unwrap_or_else(|| if cases.is_some() || self.shard.is_some() { 0 } else { random() });
        let strategy = self.strategy.unwrap_or(if cases.is_some() { Strategy::Aimed } else { Strategy::Guided });
        ensure!(
            cases.is_none() || strategy != Strategy::Guided,
            "--strategy guided depends on results, so it cannot go with --cases"
        );
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let room = common.limits(1)?.memory / if tier == Tier::Large { LARGE_JOB } else { LARGE_JOB / 4 };
        let time = self.time.or(cases.is_none().then_some(Duration::from_secs(60)));
        Ok(Schedule {
            seed,
            shard: self.shard.unwrap_or(Shard::WHOLE),
            cases,
            time,
            jobs: self.jobs.unwrap_or(cores.min(room as usize).max(1)),
            strategy,
            packing: !self.solo,
            overtime: time.map_or(Duration::ZERO, grace) / 2,
            cancelled: &interrupt::must_stop,
        })
    }

    fn backends(&self, common: &Common, jobs: usize) -> Result<Selection> {
        let limits = &common.limits(jobs)?;
        let Some(baseline) = &self.baseline else {
            let mut selection = Selection::new(&common.backends, limits)?.with_baselines(limits)?;
            let skipped = Some(join(&selection.skipped, ", ")).filter(|skipped| self.strict && !skipped.is_empty());
            let advice = "run `convict setup`, or name the backends with -b";
            selection.gaps.extend(skipped.map(|skipped| format!("{skipped} did not start; {advice}")));
            return Ok(selection);
        };
        let [changed] = &common.backends[..] else {
            bail!("--baseline needs exactly one -b: the build to compare with it")
        };
        let mut started = Backend::start_each(&[changed.clone(), baseline.clone()], limits);
        let baseline = started.remove(1).with_context(|| format!("the baseline {baseline} is unavailable"))?;
        let changed = started.remove(0).with_context(|| format!("backend {changed} is unavailable"))?;
        Ok(Selection { backends: changed.against(baseline), ..Selection::default() })
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let (generator, goal) = (arguments.scope.generator()?, arguments.goal()?);
    let schedule = arguments.schedule(generator.tier, common)?;
    let first = arguments.first.iter().map(|case| crate::inputs::resolve(case, &common.reports));
    let first: Vec<Repro> = first.collect::<Result<Vec<_>>>()?.iter().flatten().filter_map(Input::repro).collect();
    report::clear(&common.reports);
    interrupt::catch()?;
    convict_backends::worker::keep_freed_memory();
    convict_backends::worker::use_fast_heap();

    let Schedule { seed, shard, cases, jobs, strategy, .. } = schedule;
    let repeatable = cases.is_some() && strategy == Strategy::Aimed && first.is_empty();
    // A run whose backends do not start is recorded too, so that no report or earlier shard passes for it.
    let backends = arguments.backends(common, jobs);
    let backends =
        backends.unwrap_or_else(|error| Selection { gaps: vec![format!("{error:#}")], ..Selection::default() });
    let stream = Stream { seed: Some(seed), shard, cases, repeatable };
    let mut campaign = Campaign::new(backends, generator, goal, common.reports.clone(), stream)?;
    campaign.ops.extend(first.iter().map(|repro| repro.case().op()));
    let ran = if campaign.backends.is_empty() { Ok(()) } else { fuzz(&campaign, &schedule, &first) };
    if common.backends.is_empty() && arguments.scope.is_narrowed() {
        campaign.excuse_idle_backends();
    }
    let gap = match ran {
        _ if interrupt::requested() => Some("a signal cut the run off".into()),
        Err(error) if !interrupt::must_stop() => Some(format!("{error:#}")),
        _ => None,
    };
    let finished = gap.is_none();
    gap.into_iter().for_each(|why| campaign.add_gap(why));

    // The summary comes first: if the disk is full, it is all that the user gets.
    let saved = campaign.save(finished);
    let this_run = saved.as_ref().map_or_else(|_| campaign.snapshot(finished), |all| all.only_run(campaign.run_id()));
    if !campaign.backends.is_empty() {
        print(&report::summary(&this_run, &common.reports))?;
    }
    report::write(&saved?, &common.reports)?;
    conclude(&this_run)
}

fn fuzz(campaign: &Campaign, schedule: &Schedule, first: &[Repro]) -> Result<()> {
    let Schedule { seed, cases, time, jobs, .. } = *schedule;
    let limits =
        [time.map(|time| humantime::format_duration(time).to_string()), cases.map(|cases| format!("{cases} cases"))];
    let end = join(limits.iter().flatten(), " or ");
    progress::say(&format!("Fuzzing for {end}, seed {seed}, {jobs} at once: {}", join(&campaign.generator.ops, ", ")));
    time.iter().for_each(|&time| interrupt::set_deadline(Instant::now() + time + grace(time)));
    progress::watching(campaign, &format!("of {end}"), || {
        first.iter().try_for_each(|repro| campaign.feed(repro))?;
        schedule.run(campaign)?;
        campaign.check_entries()
    })
}

/// A finding is proof whatever else went wrong. Its absence is proof only in a whole run.
fn conclude(run: &Store) -> Result<Found> {
    let is_found = run.count_failing() > 0;
    ensure!(is_found || run.not_whole.is_empty(), "the run is not whole: {}", run.not_whole.join("; "));
    Ok(is_found.into())
}

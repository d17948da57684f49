//! `convict fuzz`

use super::{Common, Found, interrupt, print, progress, values};
use crate::campaign::{Campaign, Schedule, Stream};
use crate::generate::{Strategy, Tier};
use crate::report;
use crate::run::Backend;
use crate::store::{Known, Shard, Status, Store};
use anyhow::{Context, Result, bail, ensure};
use clap::builder::RangedU64ValueParser;
use convict_backends::Spec;
use convict_core::join;
use std::path::PathBuf;
use std::time::Duration;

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
    /// The known list, or `none`. Default: the built-in list, and ./convict-known.toml if it exists
    #[arg(long, value_name = "FILE|none", env = "CONVICT_KNOWN")]
    known: Option<PathBuf>,
    /// guided, aimed (no feedback) or uniform (for comparison). Default: guided, and aimed with --cases
    #[arg(long, value_parser = values::parse::<Strategy>)]
    strategy: Option<Strategy>,
    /// Judge these first, as for `run`, and file their failures like any others. Repeatable
    #[arg(long, value_name = "CASE")]
    first: Vec<String>,
    /// Run each case on this build too, and exit 1 only if one does worse on the build that -b names. No known list is read
    #[arg(long, value_name = "SPEC", value_parser = values::parse::<Spec>)]
    baseline: Option<Spec>,
    /// Exit with status 2 if a backend was skipped or judged nothing, or the run was cut off
    #[arg(long)]
    strict: bool,
    /// Give every case a model of its own. Far slower
    #[arg(long)]
    solo: bool,
}

impl Arguments {
    /// Whether a green must stand for every case that was started.
    fn is_gate(&self) -> bool {
        self.strict || self.baseline.is_some()
    }
}

/// 2³¹ elements of two bytes. A large case needs this much, so there are no more jobs than can each have it.
const LARGE_JOB: u64 = 4 << 30;
/// What work under way gets at the deadline: three default time limits, so that a hang can still be confirmed.
const GRACE: Duration = Duration::from_secs(30);

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let (generator, cases) = (arguments.scope.generator()?, arguments.cases);
    let time = arguments.time.or(cases.is_none().then_some(Duration::from_secs(60)));
    let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0) % 1_000_000_000;
    let seed =
        arguments.seed.unwrap_or_else(|| if cases.is_some() || arguments.shard.is_some() { 0 } else { random() });
    let strategy = arguments.strategy.unwrap_or(if cases.is_some() { Strategy::Aimed } else { Strategy::Guided });
    ensure!(
        cases.is_none() || strategy != Strategy::Guided,
        "--strategy guided depends on results, so it cannot go with --cases"
    );
    let shard = arguments.shard.unwrap_or(Shard::WHOLE);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let room = common.limits(1)?.memory / if generator.tier == Tier::Large { LARGE_JOB } else { LARGE_JOB / 4 };
    let jobs = arguments.jobs.unwrap_or(cores.min(room as usize).max(1));

    let first =
        arguments.first.iter().map(|case| crate::inputs::resolve(case, &common.reports)).collect::<Result<Vec<_>>>()?;
    let known = if arguments.baseline.is_some() { Known::default() } else { Known::load(arguments.known.as_deref())? };
    report::clear(&common.reports);
    interrupt::catch()?;
    convict_backends::worker::keep_freed_memory();
    convict_backends::worker::use_fast_heap();
    let stream = Stream {
        seed: Some(seed),
        shard,
        repeatable: cases.is_some() && strategy == Strategy::Aimed && first.is_empty(),
    };
    let mut campaign =
        Campaign::new(backends(arguments, common, jobs)?, generator, known, common.reports.clone(), stream)?;
    campaign.ops.extend(first.iter().flatten().flat_map(|input| &input.case).map(|case| case.op()));
    campaign.spares_same_release = !arguments.is_gate();
    let limits =
        [time.map(|time| humantime::format_duration(time).to_string()), cases.map(|cases| format!("{cases} cases"))];
    let goal = join(limits.iter().flatten(), " or ");
    progress::say(&format!("Fuzzing for {goal}, seed {seed}, {jobs} at once: {}", join(&campaign.generator.ops, ", ")));

    // What is under way when the time is up gets a while to finish.
    // A gate has its whole queue to file, and is broken if it cannot.
    let grace = |time: Duration| GRACE.max(time / 20) * if arguments.is_gate() { 4 } else { 1 };
    time.iter().for_each(|&time| interrupt::set_deadline(std::time::Instant::now() + time + grace(time)));
    let schedule = Schedule {
        seed,
        shard,
        cases,
        time,
        jobs,
        strategy,
        packing: !arguments.solo,
        thorough: arguments.is_gate(),
        cancelled: &interrupt::must_stop,
    };
    let result = progress::watching(&campaign, &format!("of {goal}"), || {
        let fed = first
            .iter()
            .flatten()
            .filter_map(|input| input.repro())
            .try_for_each(|repro| campaign.feed(&repro).map(drop));
        if interrupt::must_stop() { Ok(()) } else { fed.and_then(|()| schedule.run(&campaign)) }
    });
    let cut_off = interrupt::requested() || arguments.is_gate() && interrupt::must_stop();
    let finished = result.is_ok() && !cut_off;
    if interrupt::requested() {
        eprintln!("Interrupted. What was found is saved.");
    }
    // The summary comes first: if the disk is full, it is all that the user gets.
    let saved = campaign.save(finished);
    let this_run = saved.as_ref().map_or_else(|_| campaign.snapshot(finished), |all| all.only_run(campaign.run_id()));
    print(&report::summary(&this_run, &common.reports))?;
    result?;
    report::write(&saved?, &common.reports)?;

    conclude(arguments, common, &this_run, cut_off)
}

fn backends(arguments: &Arguments, common: &Common, jobs: usize) -> Result<Vec<Backend>> {
    let Some(baseline) = &arguments.baseline else { return common.select(jobs) };
    let [changed] = &common.backends[..] else {
        bail!("--baseline needs exactly one -b: the build to compare with it")
    };
    let mut started = Backend::start_each(&[changed.clone(), baseline.clone()], &common.limits(jobs)?);
    let baseline = started.remove(1).with_context(|| format!("the baseline {baseline} is unavailable"))?;
    Ok(started.remove(0).with_context(|| format!("backend {changed} is unavailable"))?.against(baseline))
}

fn conclude(arguments: &Arguments, common: &Common, run: &Store, cut_off: bool) -> Result<Found> {
    let (found, idle) = (run.count(Status::New) > 0, run.idle());
    // A build that runs nothing any more is worse than its baseline, and no broken set-up.
    if found && arguments.baseline.is_some() {
        return Ok(Found::Something);
    }
    ensure!(idle.is_empty() || !arguments.is_gate(), "no case was judged on {idle}");
    ensure!(run.backends.iter().any(|tally| tally.judged() > 0), "no case was judged");
    if !idle.is_empty() {
        eprintln!("warning: no case was judged on {idle}");
    }
    if arguments.is_gate() && !found {
        ensure!(!interrupt::requested(), "a signal cut the run off, so it is no all-clear");
        ensure!(!cut_off, "the time ran out before every failure had been examined; give the run more --time");
        let defaults = convict_backends::defaults().into_iter().filter(|_| common.backends.is_empty());
        let labels = defaults.map(|spec| spec.label());
        let skipped = join(labels.filter(|label| run.backends.iter().all(|tally| tally.backend != *label)), ", ");
        ensure!(skipped.is_empty(), "{skipped} did not start; run `convict setup`, or name the backends with -b");
    }
    Ok(found.into())
}

//! Answers a fuzz target's requests, until its pipe closes.

use super::{Artifacts, COUNTERS, Request};
use crate::campaign::{Campaign, Comparisons, Feeder, Goal, Schedule, Stream, pair_signals, signals};
use crate::finding::Status;
use crate::generate::{FuzzTarget, Strategy};
use crate::report;
use crate::run::{Backend, Repro, Selection};
use crate::store::{Known, Shard};
use anyhow::{Result, ensure};
use convict_backends::{Limits, Spec, protocol};
use convict_core::random::mix;
use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// With more jobs than this, the slow backends would only wait for the fast ones, which take one input at a time.
const MOST_JOBS: usize = 4;

struct Server<'a> {
    campaign: &'a Campaign,
    reports: &'a Path,
    keeps_going: bool,
    comparisons: Comparisons,
    announced: HashSet<String>,
    /// How many new findings there were when it last looked.
    new: usize,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Whether the run has a new finding that must fail it. Each such finding gets an artifact.
pub fn serve(target: FuzzTarget, artifacts: &Artifacts, limits: &Limits) -> Result<bool> {
    let reports = PathBuf::from(variable("CONVICT_REPORTS").unwrap_or(crate::store::DEFAULT_REPORTS.into()));
    let campaign = &start(target, &reports, limits)?;
    let keeps_going = variable("CONVICT_KEEP_GOING").is_some_and(|value| !matches!(&*value, "0" | "false" | "no"));
    let (comparisons, announced) = Default::default();
    let mut server = Server { campaign, reports: &reports, keeps_going, comparisons, announced, new: 0 };
    let result =
        schedule().run_fed(campaign, |feeder| server.answer_all(feeder)).and_then(|()| campaign.check_entries());
    server.announce();
    // One list of backends serves every target, and some take none of a target's cases.
    campaign.excuse_idle_backends();
    let (saved, run) = (campaign.save(result.is_ok()), campaign.snapshot(result.is_ok()));
    convict_backends::tell!("\n{}{}", report::text::backends(&run), report::text::unreached(&run).join("\n"));
    result?;
    report::write(&saved?, &reports)?;
    let stopping: Vec<_> = run.findings.iter().filter(|own| own.status == Status::New && !keeps_going).collect();
    for finding in stopping.iter().rev() {
        let is_its_own =
            |own: &&Backend| own.target.label() == finding.backend && own.target.version() == finding.version;
        let backend = campaign.backends.iter().find(is_its_own).unwrap_or(&campaign.backends[0]);
        artifacts.write(finding, &backend.target.spec)?;
    }
    // libFuzzer is also run on single inputs, which a backend may well decline.
    let gaps = &run.runs[0].not_whole;
    ensure!(gaps.is_empty() || !stopping.is_empty(), "the run is not whole: {}", gaps.join("; "));
    Ok(!stopping.is_empty())
}

fn start(target: FuzzTarget, reports: &Path, limits: &Limits) -> Result<Campaign> {
    let named = variable("CONVICT_BACKENDS").unwrap_or_default();
    let specs =
        named.split([',', ' ']).filter(|spec| !spec.is_empty()).map(str::parse).collect::<Result<Vec<Spec>>>()?;
    let known = Known::load(variable("CONVICT_KNOWN").as_deref().map(Path::new))?;
    let stream = Stream { seed: None, shard: Shard::WHOLE, cases: None, repeatable: false };
    let (backends, goal) =
        (Selection::new(&specs, limits)?.with_baselines(limits)?, Goal::Findings { known, is_hunt: true });
    Campaign::new(backends, target.generator(), goal, reports.into(), stream)
}

/// One that generates nothing itself.
fn schedule() -> Schedule<'static> {
    Schedule {
        seed: 0,
        shard: Shard::WHOLE,
        cases: Some(0),
        time: None,
        jobs: std::thread::available_parallelism().map_or(1, usize::from).min(MOST_JOBS),
        packing: true,
        strategy: Strategy::Aimed,
        overtime: Duration::ZERO,
        cancelled: &|| false,
    }
}

impl Server<'_> {
    fn answer_all(&mut self, feeder: &mut Feeder) -> Result<()> {
        let (mut input, mut output, mut frame) = (std::io::stdin().lock(), std::io::stdout().lock(), Vec::new());
        while protocol::read(&mut input, &mut frame)? {
            let (request, bytes) = protocol::parse(&frame)?;
            let (generator, case) = (&self.campaign.generator, self.campaign.generator.decode(bytes));
            let blob = match request {
                Request::Test => self.test(feeder, &case.into())?,
                Request::Mutate { seed } => {
                    let aimed = seed.is_multiple_of(2).then(|| self.comparisons.next_case()).flatten();
                    aimed.unwrap_or_else(|| generator.mutate(&case, seed.into())).to_string().into_bytes()
                }
            };
            self.announce();
            let must_stop = self.new > 0 && !self.keeps_going;
            if output.write_all(&protocol::frame(&must_stop, &blob)).and_then(|()| output.flush()).is_err() || must_stop
            {
                break;
            }
        }
        Ok(())
    }

    /// The counters that `repro` reached.
    fn test(&mut self, feeder: &mut Feeder, repro: &Repro) -> Result<Vec<u8>> {
        let mut reached: Vec<u64> = pair_signals(&repro.subject).collect();
        feeder.feed(repro, |lane, observed| {
            reached.extend(signals(observed).map(|signal| mix(signal, lane as u64)));
            self.comparisons.learn(observed);
        })?;
        Ok(reached.into_iter().flat_map(|signal| ((signal as usize % COUNTERS) as u16).to_le_bytes()).collect())
    }

    fn announce(&mut self) {
        if std::mem::replace(&mut self.new, self.campaign.count_new()) == self.new {
            return;
        }
        for finding in self.campaign.snapshot(false).findings {
            if finding.status == Status::New && !finding.unshrunk && self.announced.insert(finding.id.clone()) {
                convict_backends::tell!("\nconvict: new finding\n{}", report::text::finding(&finding, self.reports));
            }
        }
    }
}

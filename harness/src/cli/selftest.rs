//! `convict selftest`: the ordinary generator, blind, against each planted fault.

use super::run::json;
use super::{Common, Found, print};
use crate::generate::{Generator, Strategy, Tier};
use crate::judge::Verdict;
use crate::run::{Backend, Repro, RunSettings, Selection};
use crate::shrink::Boundary;
use crate::signature::Failure;
use crate::triage::minimise;
use anyhow::{Result, ensure};
use convict_backends::{Spec, faults};
use convict_core::{Case, Op, volume};
use serde::Serialize;
use std::time::Instant;

#[derive(clap::Args)]
pub struct Arguments {
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many seeds each fault gets
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1000))]
    seeds: u64,
    /// Only these faults, with commas between. `none` is the run without a fault
    #[arg(long = "fault", value_name = "NAME", value_delimiter = ',')]
    faults: Vec<String>,
    /// Generate small cases uniformly, for comparison
    #[arg(long)]
    uniform: bool,
    /// Print a JSON object for each fault and seed
    #[arg(long)]
    json: bool,
}

/// The cases after which a fault counts as missed, and those that the kernels get with no fault.
fn budget(tier: Tier, planted: bool) -> u64 {
    match (tier, planted) {
        (Tier::Large, true) => 2_000,
        (Tier::Large, false) => 200,
        (_, true) => 100_000,
        (_, false) => 10_000,
    }
}

#[derive(Serialize)]
struct Hunt {
    fault: &'static str,
    tier: Tier,
    seed: u64,
    caught: bool,
    /// Up to and including the one that caught it.
    cases: u64,
    seconds: f64,
    case: Option<Case>,
    input_elements: Option<i64>,
    boundary: Option<Boundary>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let kernels = match &common.backends[..] {
        [] => "cuda-host".to_owned(),
        [spec] if spec.runtime.name.starts_with("cuda") && spec.option("fault").is_none() => spec.to_string(),
        _ => anyhow::bail!("selftest plants its own faults, in one of `-b cuda-host` and `-b cuda`; see --fault"),
    };
    let planted = faults::ALL.iter().map(|fault| {
        (
            fault.name,
            if fault.large {
                Tier::Large
            } else if fault.is_backward {
                Tier::Calls
            } else {
                Tier::Small
            },
        )
    });
    let mut hunts: Vec<_> = planted.chain([Tier::Small, Tier::Calls, Tier::Large].map(|tier| ("none", tier))).collect();
    hunts.sort_by_key(|hunt| faults::ALL.iter().any(|fault| fault.name == hunt.0 && fault.strays));
    for name in &arguments.faults {
        let names = convict_core::join(faults::ALL.iter().map(|fault| fault.name), ", ");
        ensure!(hunts.iter().any(|hunt| hunt.0 == name), "there is no fault `{name}`; there are {names}");
    }
    hunts.retain(|hunt| arguments.faults.is_empty() || arguments.faults.iter().any(|name| name == hunt.0));

    if !arguments.json {
        print(&format!("{:22} {:>4} {:7} {:>6} {:>7}  minimal case\n", "fault", "seed", "result", "cases", "seconds"))?;
    }
    // Uniform generation has only the small tier.
    hunts.retain(|hunt| !arguments.uniform || hunt.1 == Tier::Small);
    let mut failures = 0;
    for (fault, tier) in hunts {
        let spec: Spec = if fault == "none" { kernels.parse() } else { format!("{kernels}:fault={fault}").parse() }?;
        let backend = &Selection::new(&[spec], &common.limits(1)?)?.backends[0];
        for seed in (0..arguments.seeds).map(|nth| arguments.seed.wrapping_add(nth)) {
            let hunt =
                hunt(backend, fault, tier, seed, if arguments.uniform { Strategy::Uniform } else { Strategy::Aimed })?;
            failures += usize::from(hunt.caught == (fault == "none"));
            print(&if arguments.json { json(&[hunt])? } else { hunt.to_string() })?;
        }
    }
    if failures > 0 {
        convict_backends::tell!("The selftest failed {failures} times.");
    }
    Ok((failures > 0).into())
}

fn hunt(backend: &Backend, fault: &'static str, tier: Tier, seed: u64, strategy: Strategy) -> Result<Hunt> {
    let (generator, start) = (
        Generator { takes: Some(backend.target.spec.runtime.takes), ..Generator::new(&Op::CORE, tier) },
        Instant::now(),
    );
    let executor = &mut backend.executor();
    let (budget, step) = (budget(tier, fault != "none"), if tier == Tier::Large { 1 } else { 50 });
    let mut hunt = Hunt {
        fault,
        tier,
        seed,
        caught: false,
        cases: budget,
        seconds: 0.0,
        case: None,
        input_elements: None,
        boundary: None,
    };
    let mut judged = false;
    for first in (0..budget).step_by(step as usize) {
        let repros: Vec<Repro> =
            (first..first + step).map(|nth| generator.nth_by(strategy, seed, nth).into()).collect();
        let batch = executor.run(&repros, RunSettings::PACKED)?;
        hunt.seconds = start.elapsed().as_secs_f64();
        judged |= batch.iter().any(|observed| observed.judgement.verdict == Verdict::Agrees);
        let caught = batch.iter().position(|observed| observed.judgement.verdict < Verdict::Ambiguous);
        if let Some((nth, failure)) = caught.and_then(|nth| Some((nth, Failure::of(&batch[nth], &backend.target)?))) {
            let minimal = minimise(executor, &failure, None, &|_| true)?;
            let case = minimal.failure.repro().case();
            hunt.boundary = minimal.control.and_then(|control| Boundary::between(&control, case));
            let input_elements = Some(volume(&case.x));
            return Ok(Hunt {
                caught: true,
                cases: first + nth as u64 + 1,
                input_elements,
                case: Some(case.clone()),
                ..hunt
            });
        }
    }
    ensure!(judged, "no case was judged");
    Ok(hunt)
}

impl std::fmt::Display for Hunt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { seed, cases, seconds, .. } = self;
        let (name, result) = match (self.fault, self.caught) {
            ("none", caught) => (format!("none ({})", self.tier), if caught { "WRONG" } else { "clean" }),
            (fault, caught) => (fault.to_owned(), if caught { "caught" } else { "MISSED" }),
        };
        let boundary = self.boundary.as_ref().map_or(String::new(), |boundary| format!("  ({boundary})"));
        let line = format!(
            "{name:22} {seed:4} {result:7} {cases:6} {seconds:7.2}  {}{boundary}",
            convict_core::join(&self.case, "")
        );
        writeln!(f, "{}", line.trim_end())
    }
}

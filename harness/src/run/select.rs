//! Which backends a command gets, and what each is held to (docs/ci.md).

use super::{Backend, RunSettings};
use anyhow::{Context, Result, ensure};
use convict_backends::setup::is_installed;
use convict_backends::{Limits, Origin, Spec};
use convict_core::{Case, Op};

#[derive(Default)]
pub struct Selection {
    pub backends: Vec<Backend>,
    /// Why a command on these cannot be whole.
    pub gaps: Vec<String>,
    /// The defaults that are not installed.
    pub skipped: Vec<Spec>,
}

impl Selection {
    /// The backends `named`, all of which must load. With none named, the defaults that are installed.
    pub fn new(named: &[Spec], limits: &Limits) -> Result<Self> {
        let (mut specs, mut selection) = (Vec::new(), Self::default());
        for spec in if named.is_empty() { convict_backends::defaults() } else { named.to_vec() } {
            specs.extend((!specs.contains(&spec)).then_some(spec));
        }
        for (spec, started) in specs.iter().zip(Backend::start_each(&specs, limits)) {
            match started.with_context(|| format!("backend {spec} is unavailable")) {
                Err(error) if named.is_empty() && is_installed(spec) => selection.gaps.push(format!("{error:#}")),
                Err(error) if named.is_empty() => {
                    convict_backends::tell!("Skipping {spec}: {}", error.root_cause());
                    selection.skipped.push(spec.clone());
                }
                started => selection.backends.push(started?),
            }
        }
        let has_runtime = selection.backends.iter().any(|backend| backend.target.origin != Origin::Convict);
        let advice = "no runtime is available; run `convict setup`, or name convict's own kernels with -b";
        ensure!(has_runtime || !named.is_empty(), "{}", [&selection.gaps[..], &[advice.into()]].concat().join("\n"));
        Ok(selection)
    }

    /// Holds each build of a runtime that convict pins to the pinned release.
    pub fn with_baselines(self, limits: &Limits) -> Result<Self> {
        let backends = self.backends.into_iter().map(|backend| hold_to_pinned(backend, limits));
        Ok(Self { backends: backends.collect::<Result<_>>()?, ..self })
    }
}

fn hold_to_pinned(backend: Backend, limits: &Limits) -> Result<Backend> {
    let spec = &backend.target.spec;
    let Some(pinned) = spec.pinned().filter(|_| backend.target.origin == Origin::Build) else { return Ok(backend) };
    match Backend::start(&pinned, limits) {
        Ok(baseline) => Ok(backend.held_to(baseline)),
        Err(error) if pinned != pinned.on_this_cpu() => {
            convict_backends::tell!(
                "{spec} has no baseline, so any failure counts. The pinned release says: {error:#}"
            );
            Ok(backend)
        }
        Err(error) => Err(error.context(format!("{spec} is held to the pinned release, which is unavailable"))),
    }
}

impl Backend {
    /// Whether it judges the plainest of cases.
    pub fn is_working(&self) -> bool {
        let observed = self.executor().run_one(&Case::plain(Op::MaxPool, 2).into(), RunSettings::ALONE);
        observed.is_ok_and(|observed| observed.judgement.verdict.is_judged())
    }
}

//! `convict export`

use super::accept::Choice;
use super::{Common, Found, lookup, print};
use crate::finding::{Finding, Status};
use crate::inputs::Input;
use crate::run::Repro;
use crate::store::{Known, Store, Tally};
use anyhow::{Context, Result, anyhow, bail, ensure};
use convict_backends::{Origin, Spec};
use convict_core::{abridge, join};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(mut_arg("ids", |own| own.value_name("CASE").help("Findings' ids, one-line cases, models or libFuzzer artifacts")))]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// Each finding gets a folder in here
    #[arg(long, value_name = "DIR", default_value = "repro")]
    to: PathBuf,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let export = |store: &Store, finding: &Finding| {
        let folder = crate::export::export(store, finding, &arguments.to, &common.limits(1)?);
        print(&format!("{}\n", folder.with_context(|| format!("cannot export {}", finding.id))?.display()))
    };
    if arguments.choice.ids.is_empty() {
        let store = Store::open(&common.reports)?;
        arguments.choice.of(&store)?.into_iter().try_for_each(|finding| export(&store, finding))?;
    }
    for argument in &arguments.choice.ids {
        let is_id = Finding::is_id(argument.trim()) && !Path::new(argument).is_file();
        let store = if is_id { of_id(argument, common) } else { of_cases(argument, common) };
        let store = store.with_context(|| format!("cannot export `{}`", abridge(argument, 200)))?;
        store.findings.iter().try_for_each(|finding| export(&store, finding))?;
    }
    Ok(Found::NothingNew)
}

/// A store of that one finding. A run's stands as it was recorded, and a list's must fail here.
fn of_id(id: &str, common: &Common) -> Result<Store> {
    let store = match lookup::only_listed(id, common)? {
        Some(entry) => lookup::replayed(&entry, common),
        None => Store::open(&common.reports),
    };
    let found = store.and_then(|store| Ok(Store { findings: vec![store.find(id)?.clone()], ..store }));
    match found {
        Ok(store) if store.findings[0].status == Status::Fixed => bail!("it is fixed, so there is nothing to report"),
        // An earlier export's folder is named after its id, so a folder counts only if nothing else does.
        Err(_) if Path::new(id).is_dir() => of_cases(id, common),
        found => found,
    }
}

/// The findings that the cases of `argument` shrink to.
fn of_cases(argument: &str, common: &Common) -> Result<Store> {
    let repros = crate::inputs::resolve(argument, &common.reports)?.iter().map(runnable).collect::<Result<Vec<_>>>()?;
    // A list names what is found. Its own cases must not take the place of the user's.
    let mut known = Known::of_environment()?;
    known.entries.iter_mut().for_each(|entry| entry.case = None);
    let mut store = lookup::findings_of(&repros, &backends(argument, common)?, known, common)?;
    // A shrink also files the other failures that it meets.
    let gave =
        |tally: &Tally, own: &Finding| tally.backend == own.backend && tally.verdicts.get(&own.verdict) > Some(&0);
    store.findings.retain(|finding| store.backends.iter().any(|tally| gave(tally, finding)));
    let verdicts = |tally: &Tally| {
        let given = tally.verdicts.iter().filter(|(_, count)| **count > 0).map(|(verdict, _)| verdict);
        format!("{}: {}", tally.backend, join(given, ", "))
    };
    let verdicts = join(store.backends.iter().map(verdicts), "; ");
    ensure!(
        !store.findings.is_empty(),
        "it does not fail here ({verdicts}), so there is no draft; -b names other backends"
    );
    Ok(store)
}

fn runnable(input: &Input) -> Result<Repro> {
    let why = input.case.as_ref().err().map_or("", |unsupported| &unsupported.why);
    input
        .repro()
        .ok_or_else(|| anyhow!("{} is no case: {why}. `convict scan --export` is for such a model", input.source))
}

/// Those of `-b`, or else the one that an artifact names. None stands for the defaults.
fn backends(argument: &str, common: &Common) -> Result<Vec<Spec>> {
    if !common.backends.is_empty() {
        return Ok(common.backends.clone());
    }
    let Some(spec) = crate::libfuzzer::backend_of(Path::new(argument))? else { return Ok(vec![]) };
    // A spec can name code to load, and an artifact may come from anyone.
    let is_built_in = spec.origin("") == Origin::Convict || convict_backends::defaults().contains(&spec);
    let flag = shlex::try_quote(&spec.to_string())?.into_owned();
    ensure!(is_built_in, "it was found on a backend that is no default; if you trust that, add -b {flag}");
    Ok(vec![spec])
}

//! `convict accept`

use super::{Common, Found, print};
use crate::finding::{Finding, Status};
use crate::store::{self, Known, Store};
use anyhow::{Result, ensure};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// The list to add to. It is created if it is not there
    #[arg(long, value_name = "FILE", env = "CONVICT_KNOWN", default_value = Known::LOCAL)]
    known: PathBuf,
    /// The note to give them
    #[arg(long)]
    note: Option<String>,
}

/// Some of a store's findings.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Choice {
    /// Findings' ids, or their starts
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Every finding that is not fixed
    #[arg(long)]
    all: bool,
    /// Every finding that is new
    #[arg(long)]
    new: bool,
}

impl Choice {
    pub fn of<'a>(&self, store: &'a Store) -> Result<Vec<&'a Finding>> {
        let named = self.ids.iter().map(|id| Ok(&store.find(id)?.id)).collect::<Result<Vec<_>>>()?;
        let by_status = |status| self.all && status != Status::Fixed || self.new && status == Status::New;
        Ok(store.findings.iter().filter(|f| named.contains(&&f.id) || by_status(f.status)).collect())
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    ensure!(!arguments.known.as_os_str().eq_ignore_ascii_case("none"), "`none` is no file; name one with --known");
    let store = Store::open(&common.reports)?;
    let findings = arguments.choice.of(&store)?;
    let added = store::accept(&arguments.known, &findings, arguments.note.as_deref())?;
    let updated = Store::update(&common.reports, |store| {
        store.mark_known(|own| findings.iter().any(|accepted| accepted.id == own.id))
    })?;
    crate::report::write(&updated, &common.reports)?;
    print(&format!(
        "Added {added} to {}; {} were in it already.\n",
        arguments.known.display(),
        findings.len() - added
    ))?;
    Ok(Found::NothingNew)
}

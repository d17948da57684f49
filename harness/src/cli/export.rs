//! `convict export`

use super::accept::Choice;
use super::{Common, Found, print};
use crate::finding::Finding;
use crate::store::Store;
use anyhow::{Context, Result};
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    /// Each finding gets a folder in here
    #[arg(long, value_name = "DIR")]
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
    for id in &arguments.choice.ids {
        let store = super::lookup::store_with(id, common)?;
        export(&store, store.find(id)?)?;
    }
    Ok(Found::NothingNew)
}

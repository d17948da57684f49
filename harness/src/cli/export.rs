//! `convict export`

use super::accept::Choice;
use super::{Common, Found, print};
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
    let store = Store::open(&common.reports)?;
    for finding in arguments.choice.of(&store)? {
        let folder = crate::export::export(&store, finding, &arguments.to, &common.limits(1)?)
            .with_context(|| format!("cannot export {}", finding.id))?;
        print(&format!("{}\n", folder.display()))?;
    }
    Ok(Found::NothingNew)
}

//! `convict show`

use super::{Common, Found, print};
use crate::report::text;
use crate::store::Store;
use anyhow::Result;

#[derive(clap::Args)]
pub struct Arguments {
    /// A finding's id, or the start of one
    id: Option<String>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let store = Store::open(&common.reports)?;
    print(&match &arguments.id {
        Some(id) => text::finding(store.find(id)?, &common.reports),
        None => text::summary(&store, &common.reports),
    })?;
    Ok(Found::NothingNew)
}

//! `convict new-kernel`

use super::{Found, print};
use crate::report::text::command;
use crate::store::DEFAULT_REPORTS;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A new .c, .cpp or .cu file
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<Found> {
    let [kernel, header] = convict_backends::write_starter(&arguments.file)?.map(|path| path.display().to_string());
    let next = command(&["fuzz", "-b", &format!("kernel@{kernel}"), "--cases", "2000"], DEFAULT_REPORTS.as_ref());
    print(&format!("Wrote {kernel} and {header}.\nNext: {next}\n"))?;
    Ok(Found::NothingNew)
}

//! `convict new-kernel`

use super::{Found, print};
use crate::report::text::command;
use crate::store::DEFAULT_REPORTS;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// A new .c, .cpp, .cu or .py file
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<Found> {
    let files = convict_backends::write_starter(&arguments.file)?;
    let spec = format!("kernel@{}", arguments.file.display());
    let next = command(&["fuzz", "-b", &spec, "--cases", "2000"], DEFAULT_REPORTS.as_ref());
    print(&format!("Wrote {}.\nNext: {next}\n", convict_core::join(files.iter().map(|own| own.display()), " and ")))?;
    Ok(Found::NothingNew)
}

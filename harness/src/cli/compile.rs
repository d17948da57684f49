//! `convict compile`, which is for convict's own scripts.

use super::{Found, print};
use crate::store::read_text;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Print the paths of the kernels' cubins for a GPU architecture, such as 90
    ForGpu { architecture: i32 },
    /// Print the path of a library for the CPU that has the kernels in the source of a cubin
    ForHost { source: PathBuf },
}

pub fn run(arguments: &Arguments) -> Result<Found> {
    let paths = match arguments {
        Arguments::ForGpu { architecture } => convict_backends::compile_for_gpu(&"cuda".parse()?, *architecture)?,
        Arguments::ForHost { source } => vec![convict_backends::compile_for_host(&read_text(source)?)?],
    };
    paths.iter().try_for_each(|path| print(&format!("{}\n", path.display())))?;
    Ok(Found::NothingNew)
}

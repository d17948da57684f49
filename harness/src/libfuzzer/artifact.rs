//! The file that a fuzz target leaves for a finding: its minimal case, and a comment that names the backend.

use crate::finding::Finding;
use crate::store::write_atomically;
use anyhow::{Context, Result};
use convict_backends::Spec;
use std::io::BufRead;
use std::path::{Path, PathBuf};

const BACKEND: &str = "# backend: ";

/// libFuzzer's flags of these names.
#[derive(clap::Args)]
pub struct Artifacts {
    #[arg(long = "artifact_prefix", default_value = "./")]
    prefix: String,
    #[arg(long = "exact_artifact_path")]
    exact: Option<PathBuf>,
}

impl Artifacts {
    /// Its minimal case has been confirmed in a fresh worker, which the input that led to it has not.
    pub(super) fn write(&self, finding: &Finding, backend: &Spec) -> Result<()> {
        let path = self.exact.clone().unwrap_or_else(|| format!("{}crash-{}", self.prefix, finding.id).into());
        write_atomically(&path, format!("{}\n{BACKEND}{backend}\n", finding.case).as_bytes())?;
        convict_backends::tell!("Test unit written to {}", path.display());
        Ok(())
    }
}

/// The backend that the file at `path` names, if it is an artifact.
pub fn backend_of(path: &Path) -> Result<Option<Spec>> {
    let second_line = || std::io::BufReader::new(std::fs::File::open(path).ok()?).lines().nth(1)?.ok();
    let named = second_line().and_then(|line| Some(line.strip_prefix(BACKEND)?.trim().parse()));
    named.transpose().with_context(|| format!("in {}", path.display()))
}

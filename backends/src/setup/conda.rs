//! Programs from conda-forge, through the user's own client.

use super::home;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// An environment cannot be moved into place, so this file says that it is whole.
const WHOLE: &str = "convict-installed";

pub(crate) struct Environment {
    /// Its folder in the cache.
    pub folder: &'static str,
    pub packages: &'static [&'static str],
    pub platform: &'static str,
}

pub(crate) fn client() -> Option<&'static str> {
    CLIENTS
        .into_iter()
        .find(|client| Command::new(client).arg("--version").output().is_ok_and(|ran| ran.status.success()))
}

impl Environment {
    /// Its folder, once it is installed.
    pub fn root(&self) -> Option<PathBuf> {
        Some(home().ok()?.join(self.folder)).filter(|root| root.join(WHOLE).is_file())
    }

    /// The caller holds the cache's lock.
    pub fn install(&self) -> Result<()> {
        if self.root().is_some() {
            return Ok(());
        }
        let (root, names) = (home()?.join(self.folder), self.packages.join(" and "));
        let missing = || format!("conda-forge's {names} is needed; put micromamba, mamba or conda on PATH");
        let client = client().with_context(missing)?;
        crate::tell!("Installing {names} for {} from conda-forge", self.platform);
        let _ = fs::remove_dir_all(&root);
        let mut command = crate::process::tied(Command::new(client));
        command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        let ran =
            command.arg(&root).args(self.packages).env("CONDA_SUBDIR", self.platform).stdin(Stdio::null()).output()?;
        ensure!(
            ran.status.success(),
            "{client} could not install {names}:\n{}",
            String::from_utf8_lossy(&ran.stderr).trim()
        );
        fs::write(root.join(WHOLE), "").with_context(|| format!("cannot write in {}", root.display()))
    }
}

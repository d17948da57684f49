//! A runtime as its makers publish it: its wheels, and the parts of them that convict keeps.

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::path::Path;

pub struct Package {
    pub pinned: &'static str,
    /// `bisect` goes no further back.
    pub oldest: &'static str,
    pub(crate) contents: Contents,
    pub(crate) editions: &'static [Edition],
}

/// Other wheels of the same release, for another device or architecture.
pub(crate) struct Edition {
    /// In the name of its folder.
    pub name: &'static str,
    /// An option that calls for it. So does any other value of that key, but for the default.
    pub example: &'static str,

    pub contents: Contents,
}

impl Edition {
    pub const fn cuda(libraries: Libraries) -> Self {
        Self { name: "cuda", example: "device=cuda", contents: Contents::Libraries(libraries) }
    }

    pub fn key(&self) -> &'static str {
        self.example.split('=').next().unwrap_or(self.example)
    }
}

pub(crate) enum Contents {
    Libraries(Libraries),
    /// A Python package, which pip installs for the user's interpreter together with the packages `with`.
    Python {
        distribution: &'static str,
        with: &'static [&'static str],
        /// convict's own source that puts it behind the `onnx.backend` interface.
        wrapper: &'static str,
    },
    /// The same for the emulator's interpreter. The wheel's own dependencies are left out, telemetry among them.
    Aarch64 {
        wheel: Wheel,
        with: &'static [&'static str],
        wrapper: &'static str,
    },
}

/// C libraries, taken out of wheels.
pub(crate) struct Libraries {
    /// The first is the runtime itself, whose version varies.
    pub wheels: &'static [Wheel],
    /// The folder of the library inside the wheel, and what its file name starts with.
    pub library: (&'static str, &'static str),
}

impl Contents {
    /// The name that pip knows it by.
    pub fn distribution(&self) -> &'static str {
        match self {
            Self::Libraries(libraries) => libraries.wheels[0].distribution,
            Self::Python { distribution, .. } => distribution,
            Self::Aarch64 { wheel, .. } => wheel.distribution,
        }
    }
}

pub(crate) struct Wheel {
    pub distribution: &'static str,
    pub version: &'static str,
    pub sha256: &'static str,
    /// Files whose paths contain one of these are unpacked.
    pub keep: &'static [&'static str],
}

impl Wheel {
    /// One of NVIDIA's, from which the shared libraries are kept.
    pub const fn nvidia(distribution: &'static str, version: &'static str, sha256: &'static str) -> Self {
        Self { distribution, version, sha256, keep: &[".so."] }
    }

    pub fn verify(&self, file: &Path) -> Result<()> {
        let mut hasher = Sha256::new();
        std::io::copy(&mut File::open(file)?, &mut hasher)?;
        let (found, pinned) = (format!("{:x}", hasher.finalize()), self.sha256);
        ensure!(found == pinned, "{} {} has SHA-256 {found}, not the pinned {pinned}", self.distribution, self.version);
        Ok(())
    }

    pub fn unpack(&self, file: &Path, folder: &Path) -> Result<()> {
        let mut archive = zip::ZipArchive::new(std::io::BufReader::new(File::open(file)?))?;
        let wanted = |name: &&str| !name.ends_with('/') && self.keep.iter().any(|part| name.contains(part));
        let names: Vec<String> = archive.file_names().filter(wanted).map(String::from).collect();
        let total = names.iter().map(|name| Ok(archive.by_name(name)?.size())).sum::<Result<u64>>()?;
        crate::tell!("Unpacking {} of it", crate::cost::show_bytes(total));
        let bar = ProgressBar::new(total).with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}")?);
        for name in names {
            let entry = archive.by_name(&name)?;
            let Some(path) = entry.enclosed_name().map(|path| folder.join(path)) else { continue };
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            std::io::copy(&mut bar.wrap_read(entry), &mut File::create(path)?)?;
        }
        bar.finish_and_clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wheel_with_another_hash_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let empty = Wheel::nvidia("a", "1", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
        empty.verify(file.path()).unwrap();
        fs::write(file.path(), "tampered").unwrap();
        assert!(empty.verify(file.path()).unwrap_err().to_string().contains("not the pinned"));
    }
}

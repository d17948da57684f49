//! A list of the files that were installed into a folder, by which damage to it is told.

use anyhow::Result;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const NAME: &str = "convict-files.json";

/// The size and the hash of each file.
type Manifest = BTreeMap<PathBuf, (u64, String)>;

/// How closely a folder is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Scrutiny {
    /// One with no list passes.
    Sizes,
    Contents,
}

fn hash(path: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    std::io::copy(&mut File::open(path)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}

pub fn write(root: &Path) -> Result<()> {
    let (mut manifest, mut folders) = (Manifest::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let about = path.symlink_metadata()?;
            if about.is_file() {
                manifest.insert(path.strip_prefix(root)?.into(), (about.len(), hash(&path)?));
            }
            folders.extend(about.is_dir().then_some(path));
        }
    }
    Ok(fs::write(root.join(NAME), serde_json::to_vec(&manifest)?)?)
}

pub fn is_whole(root: &Path, scrutiny: Scrutiny) -> bool {
    let Ok(bytes) = fs::read(root.join(NAME)) else { return scrutiny == Scrutiny::Sizes && root.is_dir() };
    let is_unchanged = |(name, (size, digest)): (&PathBuf, &(u64, String))| {
        let path = root.join(name);
        path.metadata().is_ok_and(|own| own.len() == *size)
            && (scrutiny == Scrutiny::Sizes || hash(&path).is_ok_and(|own| own == *digest))
    };
    serde_json::from_slice::<Manifest>(&bytes).is_ok_and(|manifest| manifest.iter().all(is_unchanged))
}

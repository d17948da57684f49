//! What an export needs to build a kernel without convict.

use super::build::Build;
use super::{HEADER, problem};
use crate::runtimes::shim;
use crate::sanitizer::is_foreign;
use crate::spec::Spec;
use anyhow::{Context, Result};
use convict_core::Case;
use serde_json::json;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The user's files of a kernel behind the shim. Their copies lie as they do, so that their includes find each other.
struct Sources {
    files: BTreeSet<PathBuf>,
    /// The innermost folder that has them all.
    root: PathBuf,
}

impl Sources {
    fn of(build: &Build) -> Result<Self> {
        let texts = if build.uses_shim() { build.texts()? } else { vec![] };
        let named = texts.iter().flat_map(|text| shim::own_files(text)).filter(|name| !is_foreign(name));
        let files =
            BTreeSet::from_iter(named.filter_map(|name| std::fs::canonicalize(name).ok()).filter(|own| own.is_file()));
        let folders = files.first().into_iter().flat_map(|first| first.ancestors().skip(1));
        let root = folders.into_iter().find(|folder| files.iter().all(|file| file.starts_with(folder)));
        Ok(Self { root: root.map(PathBuf::from).unwrap_or_default(), files })
    }

    /// Where the export has the file or the folder at `path`.
    fn copy_of(&self, path: &Path) -> Option<String> {
        Some(Path::new("source").join(path.canonicalize().ok()?.strip_prefix(&self.root).ok()?).display().to_string())
    }
}

/// The header. For CUDA on the CPU, also the shim and the kernel's files as they are today, translated.
pub fn copies(spec: &Spec) -> Result<Vec<(String, String)>> {
    let (build, mut files) = (Build::of(spec)?, vec![(HEADER.0.into(), HEADER.1.into())]);
    if build.uses_shim() {
        let sources = Sources::of(&build)?;
        files.extend(shim::headers().into_iter().map(|(name, text)| (format!("host/{name}"), text)));
        files.push(("host/shim.cpp".into(), shim::source(true)));
        for (path, name) in sources.files.iter().filter_map(|path| Some((path, sources.copy_of(path)?))) {
            let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            files.push((name, shim::translate(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'), true)?));
        }
    }
    Ok(files)
}

pub fn context(spec: &Spec, case: &Case) -> Result<serde_json::Value> {
    let build = Build::of(spec)?;
    let (problem, sources) = (problem::Problem::of(case).map_err(anyhow::Error::msg)?, Sources::of(&build)?);
    let flags = Vec::from_iter(build.flags.iter().filter(|flag| !build.is_source(flag)).cloned());
    // A folder to include from is part of its flag, or the word after that.
    let folders = flags.iter().filter_map(|flag| sources.copy_of(flag.trim_start_matches("-I").as_ref()));
    Ok(json!({
        "path": std::path::absolute(build.path)?,
        "folder": std::env::current_dir()?,
        "language": format!("{:?}", build.language),
        "shim": build.uses_shim(),
        "sources": Vec::from_iter(build.sources().into_iter().filter_map(|path| sources.copy_of(path))),
        "includes": Vec::from_iter(folders),
        "flags": ([build.own_flags(), flags.clone()].concat()),
        "check_flags": shim::CHECK_FLAGS,
        "shim_flags": ([&shim::FLAGS[..], &shim::OWN_FLAGS].concat()),
        "sanitize": build.sanitises,
        "op": problem::operator(case.op()).map(|(_, name)| name),
        "problem": problem,
        "saved": Vec::from_iter(super::saved::saved(case).into_iter().map(|(dtype, all)| Vec::from_iter(all.into_iter().map(|own| dtype.show(own))))),
    }))
}

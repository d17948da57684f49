//! Builds bridge.cpp. libtorch promises no ABI, so each release gets a build against its own headers.

use crate::setup::{self, fingerprint};
use crate::spec::Spec;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

const SOURCE: &str = include_str!("bridge.cpp");
/// It is only glue, and optimising libtorch's headers takes long. Its symbols come from the libtorch that is loaded.
const FLAGS: [&str; 5] = ["-std=c++20", "-O0", "-w", "-shared", "-fPIC"];
const API: &str = "torch/csrc/api/include";

/// The bridge for `spec`, which is built unless the cache has it. A build without headers gets the pinned release's.
pub fn build(spec: &Spec) -> Result<PathBuf> {
    let library = setup::library(spec)?;
    let include = library.parent().and_then(Path::parent).context("the library has no folder")?.join("include");
    let Ok(version) = std::fs::read_to_string(include.join(API).join("torch/version.h")) else {
        anyhow::ensure!(*spec != Spec::plain(spec.runtime), "{} has no headers", include.display());
        return pinned();
    };
    // A user's own build changes under one version.
    let modified = spec.path().map(|_| library.metadata()?.modified()).transpose()?;
    let release = (super::version(&library), modified, version);
    let bridge = setup::built("bridges", &format!("torch-{}.so", fingerprint(format!("{SOURCE}{release:?}"))))?;
    if !bridge.is_file() {
        crate::tell!("Building the libtorch bridge, which takes about half a minute");
        let folders = [include.join(API), include].map(|folder| format!("-I{}", folder.display()));
        let flags = [&FLAGS.map(String::from)[..], &folders].concat();
        setup::compile(&bridge, SOURCE, &flags).context("the libtorch bridge does not compile")?;
    }
    Ok(bridge)
}

pub fn pinned() -> Result<PathBuf> {
    build(&Spec::plain(&super::RUNTIME))
}

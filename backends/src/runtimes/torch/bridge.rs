//! Builds the crate that links libtorch. Its source is carried in the binary, so no checkout is needed.

use crate::setup::{self, fingerprint};
use crate::spec::Spec;
use anyhow::{Context, Result, ensure};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const FILES: [(&str, &str); 6] = [
    ("Cargo.toml", include_str!("../../../torch/Cargo.toml")),
    ("Cargo.lock", include_str!("../../../torch/Cargo.lock")),
    ("build.rs", include_str!("../../../torch/build.rs")),
    ("src/lp_pool.cpp", include_str!("../../../torch/src/lp_pool.cpp")),
    ("src/abi.rs", include_str!("../../../torch/src/abi.rs")),
    ("src/lib.rs", include_str!("../../../torch/src/lib.rs")),
];

/// Where the bridge built from this binary's source is kept.
pub fn path() -> Result<PathBuf> {
    let name = fingerprint(&FILES.map(|(_, text)| text).concat());
    setup::built("bridges", &format!("torch-{name}.so"))
}

/// Builds it against the pinned headers, once. It then loads with whichever libtorch the worker chose.
pub fn build(spec: &Spec) -> Result<()> {
    let target = path()?;
    if target.is_file() {
        return Ok(());
    }
    let pinned = Spec::plain(spec.runtime);
    setup::cxx()?;
    setup::unpack(&pinned)?;
    let libtorch = setup::root(&pinned)?.join("torch");
    // torch-sys links this umbrella library, which would pull in the CUDA half.
    setup::link(&libtorch.join("lib/libtorch_cpu.so"), &libtorch.join("lib/libtorch.so"))?;

    let folder = setup::home()?.join("build/torch");
    fs::create_dir_all(folder.join("src"))?;
    FILES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
    eprintln!("Building the libtorch bridge, which takes a few minutes the first time");
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--locked", "--target-dir", "target"]).current_dir(&folder).stdout(std::io::stderr());
    // What was set for the build of convict itself, or of another libtorch, must not reach this one.
    for variable in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_BUILD_TARGET", "LIBTORCH_USE_PYTORCH"] {
        cargo.env_remove(variable);
    }
    let status = cargo.env("LIBTORCH", &libtorch).status().context("no cargo: install Rust to build the bridge")?;
    ensure!(status.success(), "cargo could not build the libtorch bridge in {}", folder.display());

    fs::create_dir_all(target.parent().unwrap_or(&folder))?;
    let copy = folder.join("bridge.so");
    fs::copy(folder.join("target/debug/libconvict_torch.so"), &copy)?;
    Ok(fs::rename(copy, target)?)
}

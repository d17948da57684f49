//! The option `fence`, which turns a stray read or write into a crash.

use crate::setup;
use crate::spec::{Purpose, Setting, Spec, choice};
use anyhow::Result;
use serde_json::{Value, json};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::OnceLock;

const SOURCE: &str = include_str!("../../kernels/fence.c");

/// Which end of each block the guard page touches.
pub(crate) const FENCE: Setting =
    Setting { key: "fence", purpose: Purpose::Tuning, read: |value| choice(value, &["off", "end", "start"]) };

pub(crate) fn is_wanted(spec: &Spec) -> bool {
    spec.option(FENCE.key).is_some()
}

fn guards_start(spec: &Spec) -> bool {
    spec.option(FENCE.key) == Some("start")
}

/// Whether a worker of `spec` fences its backward passes with no option. Another preloaded library may be an allocator.
pub(crate) fn guards_backward(spec: &Spec) -> bool {
    spec.runtime.fences_backward && !spec.on_cuda() && std::env::var_os("LD_PRELOAD").is_none_or(|own| own.is_empty())
}

pub(crate) fn library() -> Result<PathBuf> {
    setup::compiled("fence", SOURCE, &["-x", "c", "-O1", "-fno-builtin", "-shared", "-fPIC"])
}

/// The library as `LD_PRELOAD` names it. That takes no path with a space or a colon, so this process keeps the file open.
pub(crate) fn preload() -> Result<String> {
    static FILE: OnceLock<File> = OnceLock::new();
    let file = File::open(library()?)?;
    Ok(format!("/proc/{}/fd/{}", std::process::id(), FILE.get_or_init(|| file).as_raw_fd()))
}

/// Called in a worker, once its runtime has loaded.
pub(crate) fn start(spec: &Spec) -> Result<()> {
    if is_wanted(spec) { crate::adapter::fence::start(guards_start(spec)) } else { Ok(()) }
}

/// What an exported script needs to fence its own blocks. Null if it has no need to.
pub fn context(spec: &Spec, is_a_backward_crash: bool) -> Value {
    let lines: Vec<&str> = SOURCE.lines().collect();
    let is_needed = is_wanted(spec) || is_a_backward_crash && guards_backward(spec);
    if is_needed { json!({"source": lines, "guards_start": guards_start(spec)}) } else { Value::Null }
}

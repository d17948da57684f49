//! The option `fence`, which turns a stray read or write into a crash.

use crate::setup;
use crate::spec::{Purpose, Setting, Spec, choice};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::path::PathBuf;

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

/// What a worker with the option preloads.
pub(crate) fn library() -> Result<PathBuf> {
    let library = setup::compiled("fence", SOURCE, &["-x", "c", "-O1", "-fno-builtin", "-shared", "-fPIC"])?;
    let is_one_word = !library.to_string_lossy().contains([' ', ':']);
    ensure!(
        is_one_word,
        "LD_PRELOAD cannot name {}; set CONVICT_HOME to a path with no space or colon",
        library.display()
    );
    Ok(library)
}

/// Called in a worker, once its runtime has loaded.
pub(crate) fn start(spec: &Spec) -> Result<()> {
    if is_wanted(spec) { crate::adapter::fence::start(&library()?, guards_start(spec)) } else { Ok(()) }
}

/// What an exported script needs to fence its own blocks. Null without the option.
pub fn context(spec: &Spec) -> Value {
    let lines: Vec<&str> = SOURCE.lines().collect();
    if is_wanted(spec) { json!({"source": lines, "guards_start": guards_start(spec)}) } else { Value::Null }
}

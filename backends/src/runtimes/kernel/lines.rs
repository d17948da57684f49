//! Which basic blocks of a traced kernel hold each line of its source, as `objdump` tells.

use crate::protocol::Line;
use crate::sanitizer::is_foreign;
use anyhow::{Result, anyhow, ensure};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

pub fn of(library: &Path) -> Result<Vec<Line>> {
    let needs = Command::new("ldd").arg("--data-relocs").arg(library).output()?;
    let needs = String::from_utf8_lossy(&[needs.stdout, needs.stderr].concat()).into_owned();
    let missing = needs.lines().find(|line| line.contains("undefined symbol")).and_then(|line| line.split('\t').next());
    missing.iter().try_for_each(|line| Err(anyhow!("its unoptimised copy does not load: {line}")))?;
    let ran = Command::new("objdump").args(["--disassemble", "--line-numbers"]).arg(library).output()?;
    ensure!(ran.status.success(), "objdump fails");
    Ok(parse(&String::from_utf8_lossy(&ran.stdout)))
}

/// A block starts where the call of the callback returns to, and reaches to the next such call.
fn parse(listing: &str) -> Vec<Line> {
    let mut blocks: BTreeMap<(&str, u32), BTreeSet<u32>> = BTreeMap::new();
    let (mut line, mut block, mut follows_call, mut is_wanted) = (None, None, false, false);
    for text in listing.lines() {
        if let Some(offset) = offset(text) {
            block = if follows_call { Some(offset) } else { block };
            follows_call = text.contains("<__sanitizer_cov_trace_pc");
            if let (Some(line), Some(block), true) = (line, block, is_wanted && !follows_call) {
                blocks.entry(line).or_default().insert(block);
            }
        } else if text.ends_with(">:") {
            // What it declines is never run.
            (line, block, is_wanted) = (None, None, !text.ends_with("<convict_accepts>:"));
        } else if let Some((path, number)) = source_line(text) {
            line = (!is_foreign(path)).then_some((path, number));
        }
    }
    let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let line = |((path, number), blocks)| Line { file: name(path), number, blocks: Vec::from_iter(blocks) };
    let mut braces = BTreeMap::new();
    blocks.retain(|&(path, number), _| !braces.entry(path).or_insert_with(|| lone_braces(path)).contains(&number));
    blocks.into_iter().map(line).collect()
}

/// The lines that only close a block. The compiler puts its own code there, such as that for an exception.
fn lone_braces(path: &str) -> BTreeSet<u32> {
    let source = std::fs::read_to_string(path).unwrap_or_default();
    source.lines().zip(1..).filter(|(line, _)| line.trim() == "}").map(|(_, number)| number).collect()
}

/// That of an instruction. The rest of a long one's bytes has a line too, with no name on it.
fn offset(text: &str) -> Option<u32> {
    let (offset, rest) = text.split_once(":\t")?;
    u32::from_str_radix(offset.trim(), 16).ok().filter(|_| rest.contains('\t'))
}

/// Of a line such as `/src/pool.c:12 (discriminator 1)`.
fn source_line(text: &str) -> Option<(&str, u32)> {
    let (path, number) = text.split(" (discriminator").next()?.rsplit_once(':')?;
    Some((path, number.parse().ok()?))
}

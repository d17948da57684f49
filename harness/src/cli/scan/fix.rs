//! `convict scan --fix`

use super::{Scanned, Scanner, output, shape_runtime};
use crate::model_file::{ModelFile, folder_of};
use crate::scan::{self, Cure, Network, Row, Sizes};
use crate::store::write_atomically;
use anyhow::{Context, Result, ensure};
use std::cell::OnceCell;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|own| (own.dev(), own.ino()));
    identity(a).is_some_and(|own| Some(own) == identity(b))
}

pub fn check_destination(network: &Network, model: &Path, out: &Path) -> Result<()> {
    ensure!(!is_same_file(model, out), "--fix never writes to the model itself; name another file");
    ensure!(folder_of(out).is_dir(), "the folder {} does not exist", folder_of(out).display());
    for location in network.graph.tensors().filter_map(|tensor| tensor.location()) {
        let is_beside = is_same_file(folder_of(model), folder_of(out));
        ensure!(
            is_beside,
            "the model keeps weights in `{location}`, so --fix must name a file in the model's own folder"
        );
        ensure!(!is_same_file(&folder_of(model).join(location), out), "--fix never writes to the model's weights");
    }
    Ok(())
}

/// Writes `out`, unless nothing can be mended or the result differs from the original.
pub fn write(scanner: &mut Scanner, network: &Network, sizes: &Sizes, all: &[Scanned], out: &Path) -> Result<()> {
    let (path, size) = (&scanner.arguments.model, &sizes.each[0]);
    let (cures, unpinned): (Vec<Cure>, Vec<Cure>) = all
        .iter()
        .filter_map(|one| Some((&one.group, one.cure?)))
        .partition(|(_, rewrite)| sizes.are_pinned || !rewrite.is_static);
    if !unpinned.is_empty() {
        scanner
            .say("Some nodes need a static shape. To write one, give every open dimension one value with --shape.")?;
    }
    let unwritten = || format!("{} was not written", out.display());
    if cures.is_empty() && all.iter().any(Scanned::is_affected) {
        return scanner.say(&format!("{}: no rewrite is right on every backend.", unwritten()));
    }
    let file = ModelFile::parse(scan::rewritten(network, &cures, size)?, path)?;
    let comparison = scan::compare(network, path, &cures, size, &scanner.limits).with_context(unwritten)?;
    let affected = still_affected(scanner, &file, sizes)?;
    write_atomically(out, &file.bytes)?;
    let count: usize = cures.iter().map(|(group, _)| group.names.len()).sum();
    let state = if affected.is_empty() {
        "It scans clean".into()
    } else {
        format!("Still affected: {}", output::names(&affected))
    };
    let pinned =
        if cures.iter().any(|(_, rewrite)| rewrite.is_static) { " Its inputs now have a static shape." } else { "" };
    scanner.say(&format!("Wrote {}, with {count} of its nodes rewritten.{pinned} {state}.", out.display()))?;
    comparison.iter().try_for_each(|line| scanner.say(line))
}

fn still_affected(scanner: &mut Scanner, file: &ModelFile, sizes: &Sizes) -> Result<Vec<String>> {
    let (runtime, limits, mut names) = (OnceCell::new(), scanner.limits.clone(), Vec::new());
    let network = Network::new(file)?;
    for group in scan::groups(&network, sizes, &|| runtime.get_or_init(|| shape_runtime(&limits))) {
        if scanner.check(&group)?.iter().any(Row::is_affected) {
            names.extend(group.names);
        }
    }
    Ok(names)
}

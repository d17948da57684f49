//! `convict scan --fix`

use super::{Arguments, output};
use crate::model_file::{ModelFile, folder_of};
use crate::scan::{Network, Scan, Subject};
use crate::store::{Known, write_atomically};
use anyhow::{Context, Result, ensure};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|own| (own.dev(), own.ino()));
    identity(a).is_some_and(|own| Some(own) == identity(b))
}

/// `out` must be new, or a regular file that may be written and is no part of the input.
pub fn check_destination(arguments: &Arguments, file: &ModelFile, out: &Path) -> Result<()> {
    let (model, folder, shown) = (&arguments.model, folder_of(out), out.display());
    ensure!(!is_same_file(model, out), "--fix never writes to the model itself; name another file");
    ensure!(folder.is_dir(), "the folder {} does not exist", folder.display());
    for location in &file.locations {
        let weights = folder_of(model).join(location);
        let is_beside = is_same_file(folder_of(model), folder);
        ensure!(
            is_beside,
            "the model keeps weights in `{location}`, so --fix must name a file in the model's own folder"
        );
        let is_its_place = is_same_file(folder_of(&weights), folder) && weights.file_name() == out.file_name();
        ensure!(!is_same_file(&weights, out) && !is_its_place, "--fix never writes to the model's weights");
    }
    for read in arguments.inputs().iter().chain(&arguments.known) {
        let inside = read.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_read = inside.chain([read.clone()]).any(|one| is_same_file(&one, out));
        ensure!(!is_read, "--fix never writes to {shown}, which the scan reads");
    }
    if out.symlink_metadata().is_ok() {
        let metadata = out.metadata().ok().filter(std::fs::Metadata::is_file);
        let metadata = metadata.with_context(|| format!("--fix replaces only a regular file, and {shown} is none"))?;
        let is_writable = !metadata.permissions().readonly() && std::fs::File::options().append(true).open(out).is_ok();
        ensure!(is_writable, "--fix does not replace {shown}, which is read-only");
    }
    Ok(())
}

/// Writes `out`, unless nothing can be mended or the result differs from the original.
pub fn write(arguments: &Arguments, scan: &Scan, has_one_size: bool, out: &Path) -> Result<()> {
    let (fix, unwritten) = (scan.fix(has_one_size)?, || format!("{} was not written", out.display()));
    if fix.wants_a_shape {
        arguments
            .say("Some nodes need a static shape. To write one, give every open dimension one value with --shape.")?;
    }
    if fix.count == 0 && scan.is_affected() {
        return arguments.say(&format!("{}: no rewrite is right on every backend.", unwritten()));
    }
    let file = &ModelFile::parse(fix.bytes, &arguments.model)?;
    let subject = &Subject { file, network: &Network::new(&file.model)?, keeps_reproducers: false, ..*scan.subject };
    let comparison = scan.compare(subject).with_context(unwritten)?;
    let again = Scan::run(subject, scan.backends, scan.sizes, &Known::default())?;
    check_destination(arguments, scan.subject.file, out)?;
    write_atomically(out, &file.bytes)?;
    let state = match output::names_of(&again, output::touched(&again, true)) {
        _ if !again.is_affected() => "It scans clean".into(),
        names if names.is_empty() => "It is still affected".into(),
        names => format!("Still affected: {}", output::names(names)),
    };
    let pinned = if fix.is_static { " Its inputs now have a static shape." } else { "" };
    arguments.say(&format!("Wrote {}, with {} of its nodes rewritten.{pinned} {state}.", out.display(), fix.count))?;
    arguments.say(&comparison)
}

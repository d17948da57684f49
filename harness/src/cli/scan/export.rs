//! `convict scan --export`

use super::{Arguments, output};
use crate::report::templates::render;
use crate::scan::Scan;
use anyhow::{Context, Result};
use minijinja::context;
use std::fs;
use std::path::Path;

/// Writes a folder for each cause, and replaces none that is there.
pub fn write(arguments: &Arguments, scan: &Scan, parent: &Path) -> Result<()> {
    for ((backend, cause), number) in scan.causes().zip(1..) {
        let Some(own) = &cause.reproducer else {
            let how = cause.case.as_ref().map_or("it takes the whole model", |_| "its case is the reproducer");
            arguments.say(&format!("Cause {number} has no subgraph to export: {how}."))?;
            continue;
        };
        let folder = parent.join(format!("cause-{number}"));
        let report = context! {
            verdict => cause.finding.word(),
            backend => backend.target.label(),
            version => backend.target.version(),
            operators => cause.operators(scan.subject.network),
            facts => output::facts(scan, cause),
            command => [shlex::try_join(["convict", "scan", "model.onnx", "-b", &backend.target.spec.to_string()])?],
            has_weights => own.has_weights,
            has_oracle => own.has_oracle,
            has_own_inputs => !scan.subject.samples.is_empty(),
        };
        let write = || {
            fs::create_dir_all(parent)?;
            fs::create_dir(&folder)?;
            fs::create_dir(folder.join("test_data_set_0"))?;
            own.files.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?;
            anyhow::Ok(fs::write(folder.join("report.md"), render("cause.md", &report)?)?)
        };
        write().with_context(|| format!("cannot write {}", folder.display()))?;
        let weights = if own.has_weights { "It contains your weights" } else { "It contains none of your weights" };
        arguments.say(&format!("Wrote {}. {weights} for these nodes.", folder.display()))?;
    }
    Ok(())
}

//! `convict setup`

use super::{Common, Found, print, values};
use crate::run::Backend;
use anyhow::{Context, Result};
use convict_backends::{NoGpu, Spec, setup};

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as ort@1.22.1, openvino@latest or torch:device=cuda. Default: the pinned defaults
    #[arg(value_name = "BACKEND", value_parser = values::parse::<Spec>)]
    specs: Vec<Spec>,
    /// For scripts/release: copy the libraries that were compiled here into this folder
    #[arg(long, value_name = "DIR", hide = true)]
    copy_built: Option<std::path::PathBuf>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let mut specs = [&arguments.specs[..], &common.backends].concat();
    if specs.is_empty() {
        specs = convict_backends::defaults();
    }
    // Another release or build is held to the pinned one.
    for spec in specs.iter().filter_map(Spec::pinned).filter(|pinned| !setup::is_installed(pinned)) {
        setup::install(&spec).with_context(|| format!("cannot set up the baseline {spec}"))?;
    }
    for spec in &specs {
        setup::install(spec).with_context(|| format!("cannot set up {spec}"))?;
        let mut started = Backend::start(spec, &common.limits(1)?);
        if started.as_ref().is_err_and(|error| !error.is::<NoGpu>()) && setup::repair(spec)? {
            started = Backend::start(spec, &common.limits(1)?);
        }
        match started {
            Ok(backend) => {
                let device = backend.target.device_suffix();
                print(&format!(
                    "{} {} is ready{}\n",
                    spec.label(),
                    backend.target.version(),
                    crate::report::text::plain(&device)
                ))?
            }
            // A cache can be filled on one machine for use on another.
            Err(error) if error.is::<NoGpu>() => print(&format!("{spec} is installed; {error:#}\n"))?,
            Err(error) => return Err(error.context(format!("{spec} is installed, but does not start"))),
        }
    }
    arguments.copy_built.iter().try_for_each(|folder| convict_backends::copy_built(folder))?;
    Ok(Found::NothingNew)
}

//! `convict backends`

use super::{Common, Found, print};
use crate::report::text::{row, table};
use crate::run::Backend;
use anyhow::{Result, ensure};
use convict_backends::NoGpu;

pub fn run(common: &Common) -> Result<Found> {
    let (defaults, named) = (convict_backends::defaults(), !common.backends.is_empty());
    let listed = || [defaults.clone(), convict_backends::other_releases(), convict_backends::others()].concat();
    let specs = if named { common.backends.clone() } else { listed() };
    let mut rows = vec![row([&"backend", &"version", &"state"])];
    let mut missing = 0;
    for (spec, started) in specs.iter().zip(Backend::start_each(&specs, &common.limits(1)?)) {
        missing += usize::from(started.is_err());
        rows.push(match started {
            Ok(backend) if defaults.contains(spec) => row([spec, &backend.target.version(), &"ready, runs by default"]),
            Ok(backend) => row([spec, &backend.target.version(), &format!("ready{}", backend.target.device_suffix())]),
            Err(error) if error.is::<NoGpu>() => {
                row([spec, &"-", &format!("{error:#}; with one, run `convict setup {spec}`")])
            }
            Err(error) => row([spec, &"-", &format!("{error:#}")]),
        });
    }
    print(&table(&rows, ""))?;
    ensure!(!named || missing == 0, "a backend that was named is unavailable");
    Ok(Found::NothingNew)
}

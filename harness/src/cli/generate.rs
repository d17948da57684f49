//! `convict generate`

use super::{Found, print, values};
use crate::generate::{Generator, Tier};
use anyhow::Result;
use convict_core::Op;
use std::path::PathBuf;

/// Which cases are generated.
#[derive(clap::Args)]
pub struct Scope {
    /// The operators to generate, with commas between. Default: all
    #[arg(long, value_delimiter = ',', value_parser = values::parse::<Op>)]
    ops: Vec<Op>,
    /// small, or large for sizes around 2^24, 2^31 and 2^32
    #[arg(long, default_value = "small", value_parser = values::parse::<Tier>)]
    tier: Tier,
}

impl Scope {
    pub fn generator(&self) -> Generator {
        Generator {
            ops: Op::ALL.iter().copied().filter(|op| self.ops.is_empty() || self.ops.contains(op)).collect(),
            tier: self.tier,
        }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    #[arg(long, value_name = "N", default_value_t = 10)]
    cases: u64,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Also write each as a backend-test folder in here, named by its number
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Found> {
    let generator = arguments.scope.generator();
    for number in 0..arguments.cases {
        let case = generator.nth(arguments.seed, number);
        if let Some(folder) = &arguments.to {
            crate::export::write(&folder.join(format!("{number:06}")), crate::export::backend_test(&case))?;
        }
        print(&format!("{case}\n"))?;
    }
    Ok(Found::NothingNew)
}

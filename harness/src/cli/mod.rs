//! The command line (docs/commands.md). One file for each command.

mod accept;
mod backends;
mod bisect;
mod compile;
mod export;
mod fuzz;
mod generate;
mod interrupt;
mod lookup;
mod merge;
mod new_kernel;
mod progress;
mod run;
mod scan;
mod selftest;
mod setup;
mod show;
mod values;

use crate::generate::FuzzTarget;
use crate::libfuzzer;
use crate::run::{Selection, free_memory};
use crate::store::DEFAULT_REPORTS;
use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand};
use convict_backends::{Limits, Spec};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

/// A differential conformance fuzzer for ONNX pooling and convolution.
///
/// Exit status: 0 all clear, 1 a finding that fails the run, 2 bad usage, bad input or a run that was not whole.
#[derive(Parser)]
#[command(name = "convict", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
struct Common {
    /// NAME[@VERSION|@PATH][:KEY=VALUE]…, such as ort@1.22.1:opt=off. Repeatable. Default: all that are installed
    #[arg(short = 'b', long = "backend", global = true, value_name = "SPEC", value_parser = values::parse::<Spec>)]
    backends: Vec<Spec>,
    /// The folder of findings.json and the reports
    #[arg(long, global = true, value_name = "DIR", default_value = DEFAULT_REPORTS)]
    reports: PathBuf,
    /// What the workers may hold between them, such as 8G. Default: 70% of what is free
    #[arg(long, global = true, value_name = "SIZE", value_parser = values::bytes)]
    memory: Option<u64>,
    /// How long a small case may take before it is a hang
    #[arg(long, global = true, value_name = "TIME", default_value = "10s", value_parser = values::duration)]
    timeout: Duration,
}

#[derive(Subcommand)]
enum Command {
    /// Install runtimes into the cache ($CONVICT_HOME)
    Setup(setup::Arguments),
    /// List the backends, their versions, and the command that adds each missing one
    Backends,
    /// Generate cases, run them on every backend, and record the differences
    Fuzz(fuzz::Arguments),
    /// Judge given cases on every backend
    Run(run::Arguments),
    /// Check every pooling and convolution node of a model
    Scan(scan::Arguments),
    /// Explain a finding, or show each runtime's worst
    Show(show::Arguments),
    /// Add findings to your own known list
    Accept(accept::Arguments),
    /// Write findings or failing cases as a model, a script that needs no convict, and a draft bug report
    Export(export::Arguments),
    /// Find the releases that introduced and fixed a failure
    Bisect(bisect::Arguments),
    /// Combine the findings of several runs or shards
    Merge(merge::Arguments),
    /// Write a starter for your own C, CUDA or Python kernel
    NewKernel(new_kernel::Arguments),
    /// Fuzz blind against faults planted in convict's own kernels
    Selftest(selftest::Arguments),
    /// Print the cases that `fuzz --cases` would run
    Generate(generate::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true, subcommand)]
    Compile(compile::Arguments),
    #[command(hide = true)]
    Libfuzzer {
        #[arg(value_parser = values::parse::<FuzzTarget>)]
        target: FuzzTarget,
        #[command(flatten)]
        artifacts: libfuzzer::Artifacts,
    },
    #[command(hide = true)]
    Worker {
        #[arg(value_parser = values::parse::<Spec>)]
        spec: Spec,
    },
}

/// What a command came to, if it was not an error.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    NothingNew,
    Something,
}

impl From<bool> for Found {
    fn from(something: bool) -> Self {
        if something { Self::Something } else { Self::NothingNew }
    }
}

impl Common {
    /// The limits of each worker, where `jobs` of them run at once.
    fn limits(&self, jobs: usize) -> Result<Limits> {
        let program = match std::env::var_os("CONVICT_WORKER") {
            Some(program) => program.into(),
            None => std::env::current_exe().context("cannot find convict's own binary")?,
        };
        let memory = self.memory.unwrap_or_else(free_memory) / jobs as u64;
        let gpu = convict_backends::defaults()
            .into_iter()
            .chain(self.backends.clone())
            .find(|spec| spec.to_string() == "cuda");
        Ok(Limits {
            time: self.timeout,
            second_opinion: gpu.map(|spec| spec.to_string()),
            cancelled: std::sync::Arc::new(interrupt::must_stop),
            ..Limits::new(program, memory)
        })
    }

    fn select(&self) -> Result<Selection> {
        let selection = Selection::new(&self.backends, &self.limits(1)?)?;
        selection.gaps.iter().for_each(|gap| convict_backends::tell!("warning: {gap}"));
        Ok(selection)
    }
}

/// Prints results. A reader that has gone, such as `head`, is no error and must not cost a run its findings.
fn print(text: &str) -> Result<()> {
    print_if_read(text).map(drop)
}

/// As [`print`]. False if the reader has gone.
fn print_if_read(text: &str) -> Result<bool> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error).context("cannot write the results"),
        written => Ok(written.is_ok()),
    }
}

pub fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    let result = match command {
        Command::Setup(arguments) => setup::run(&arguments, &common),
        Command::Backends => backends::run(&common),
        Command::Fuzz(arguments) => fuzz::run(&arguments, &common),
        Command::Run(arguments) => run::run(&arguments, &common),
        Command::Scan(arguments) => scan::run(&arguments, &common),
        Command::Show(arguments) => show::run(&arguments, &common),
        Command::Accept(arguments) => accept::run(&arguments, &common),
        Command::Export(arguments) => export::run(&arguments, &common),
        Command::Bisect(arguments) => bisect::run(&arguments, &common),
        Command::Merge(arguments) => merge::run(&arguments, &common),
        Command::Generate(arguments) => generate::run(&arguments),
        Command::NewKernel(arguments) => new_kernel::run(&arguments),
        Command::Selftest(arguments) => selftest::run(&arguments, &common),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "convict", &mut script);
            print(&String::from_utf8_lossy(&script)).map(|()| Found::NothingNew)
        }
        Command::Compile(arguments) => compile::run(&arguments),
        Command::Libfuzzer { target, artifacts } => {
            convict_backends::worker::keep_freed_memory();
            convict_backends::worker::use_fast_heap();
            common.limits(1).and_then(|limits| libfuzzer::serve(target, &artifacts, &limits)).map(Found::from)
        }
        Command::Worker { spec } => convict_backends::worker::serve(&spec).map(|()| Found::NothingNew),
    };
    match result {
        Ok(Found::NothingNew) => ExitCode::SUCCESS,
        Ok(Found::Something) => ExitCode::from(1),
        Err(error) => {
            convict_backends::tell!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

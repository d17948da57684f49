//! What the cargo-fuzz targets do with an input. They are a few lines each over this.

use crate::campaign::{Campaign, Stream, signals};
use crate::generate::FuzzTarget;
use crate::run::{Backend, free_memory};
use crate::store::{Finding, Known, Shard, Status};
use anyhow::{Context, Result};
use convict_backends::{Limits, Spec};
use convict_core::Case;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

/// The size of the map of counters that libFuzzer reads. It scans the map after each input, so this is kept to 64 KiB.
pub const COUNTERS: usize = 1 << 16;

impl FuzzTarget {
    /// Judges one input on every backend, and marks what it reached in `counters`.
    /// A new finding aborts, which makes libFuzzer save the input. A broken set-up exits with status 2.
    pub fn test(self, bytes: &[u8], counters: &mut [u8; COUNTERS]) {
        static SESSION: OnceLock<Session> = OnceLock::new();
        extern "C" fn finish() {
            if let Some(session) = SESSION.get() {
                let _ = session.finish().inspect_err(|error| eprintln!("convict: {error:#}"));
            }
        }
        let session = SESSION.get_or_init(|| {
            // SAFETY: `finish` is a plain function, and touches only what has been initialised.
            unsafe { libc::atexit(finish) };
            Session::start(self).unwrap_or_else(|error| give_up(&error))
        });
        let found = session.test(&self.generator().decode(bytes), counters).unwrap_or_else(|error| give_up(&error));
        for finding in &found {
            eprintln!("\nconvict: new finding\n{}", crate::report::text::finding(finding, &session.reports));
        }
        if !found.is_empty() && !session.keep_going {
            finish();
            std::process::abort();
        }
    }

    /// Replaces `data[..size]` by the one-line form of a mutated case, so that the corpus outlives the generator.
    pub fn mutate(self, data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
        let generator = self.generator();
        let line = generator.mutate(&generator.decode(&data[..size]), seed.into()).to_string();
        let room = max_size.min(data.len());
        let raw = convict_core::random::bytes::<160>(seed.into());
        let bytes = if line.len() <= room { line.as_bytes() } else { &raw[..room.min(raw.len())] };
        data[..bytes.len()].copy_from_slice(bytes);
        bytes.len()
    }
}

fn give_up(error: &anyhow::Error) -> ! {
    eprintln!("convict: {error:#}");
    // SAFETY: it ends the process. `exit` would make libFuzzer save the input as a crash.
    unsafe { libc::_exit(2) }
}

struct Session {
    campaign: Campaign,
    reports: PathBuf,
    keep_going: bool,
    announced: Mutex<HashSet<String>>,
}

/// An instrumented binary cannot be a worker: AddressSanitizer aborts when OpenVINO loads.
fn worker_program() -> Result<PathBuf> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/release/convict");
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join("convict"))
        .collect::<Vec<_>>();
    let found = std::env::var_os("CONVICT_WORKER")
        .map(PathBuf::from)
        .or_else(|| [checkout].into_iter().chain(on_path).find(|path| path.is_file()));
    found.context("the fuzz targets need the convict binary for their workers; run scripts/setup")
}

impl Session {
    fn start(target: FuzzTarget) -> Result<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let named = variable("CONVICT_BACKENDS").unwrap_or_default();
        let specs =
            named.split([',', ' ']).filter(|spec| !spec.is_empty()).map(str::parse).collect::<Result<Vec<Spec>>>()?;
        let known = Known::load(variable("CONVICT_KNOWN").as_deref().map(Path::new))?;
        let reports = PathBuf::from(variable("CONVICT_REPORTS").unwrap_or(crate::store::DEFAULT_REPORTS.into()));
        let backends = Backend::select(&specs, &Limits::new(worker_program()?, free_memory()))?;
        let stream = Stream { seed: None, shard: Shard::WHOLE, repeatable: false };
        Ok(Self {
            campaign: Campaign::new(backends, target.generator(), known, reports.clone(), stream)?,
            reports,
            keep_going: variable("CONVICT_KEEP_GOING").is_some_and(|value| !matches!(&*value, "0" | "false" | "no")),
            announced: Mutex::default(),
        })
    }

    /// The new findings that this case led to.
    fn test(&self, case: &Case, counters: &mut [u8; COUNTERS]) -> Result<Vec<Finding>> {
        let mut failed = false;
        for (lane, observed) in self.campaign.feed(&case.clone().into())?.iter().enumerate() {
            signals(observed)
                .for_each(|signal| counters[convict_core::random::mix(signal, lane as u64) as usize % COUNTERS] = 1);
            failed |= observed.judgement.class.is_some();
        }
        let mut findings = if failed { self.campaign.snapshot(false).findings } else { vec![] };
        let mut announced = crate::lock(&self.announced);
        findings.retain(|finding| finding.status == Status::New && announced.insert(finding.id.clone()));
        Ok(findings)
    }

    fn finish(&self) -> Result<()> {
        crate::report::write(&self.campaign.save(true)?, &self.reports)?;
        eprint!("\n{}", crate::report::text::backends(&self.campaign.snapshot(true)));
        Ok(())
    }
}

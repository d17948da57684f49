//! What it means for a case that its worker sent no reply, or an error that is not about the case.

use crate::process::{Trouble, Watch};
use crate::protocol::{self, Reply};
use crate::runtimes::gpu::STICKY_ERRORS;
use crate::worker::site;
use crate::{cost, sanitizer};
use anyhow::{Result, bail};
use convict_core::Outcome;

/// In place of the signal of a crash. `serve.py` says the same.
pub const OUT_OF_MEMORY: &str = "out of memory";
/// How runtimes and the libraries under them say that an allocation failed.
pub const ALLOCATION_ERRORS: [&str; 10] = [
    "bad_alloc",
    "Failed to allocate",
    "can't allocate memory",
    "Cannot allocate memory",
    "out of memory",
    "OUT_OF_MEMORY",
    "MemoryError",
    "_ALLOC_FAILED",
    "_ALLOCATION_FAILED",
    "cudaErrorMemoryAllocation",
];

/// What it means for a request that its worker, which printed `log`, sent no reply.
pub fn outcome_of(trouble: Trouble, log: &str, watch: &Watch) -> Result<Outcome> {
    if let Some(crash) = sanitizer::crash(log).filter(|_| matches!(trouble, Trouble::Died(_))) {
        return Ok(crash);
    }
    let ((log, site), seconds) = (site::split(log), watch.time.as_secs());
    Ok(match trouble {
        Trouble::Cancelled => bail!("interrupted"),
        Trouble::Overdue => Outcome::Unchecked(format!("still computing after {seconds} s, when the run ended")),
        Trouble::Starved => Outcome::Unchecked("the machine ran out of memory; give a lower --memory".into()),
        Trouble::Died(_) if log.contains(protocol::PANIC) => {
            Outcome::Unchecked(log[log.find(protocol::PANIC).unwrap_or(0)..].replace('\n', " "))
        }
        Trouble::Died(how) => Outcome::Crashed { how, log, site },
        Trouble::Garbage(why) => {
            Outcome::Crashed { how: "garbage".into(), log: format!("a bad reply: {why}"), site: None }
        }
        Trouble::TimedOut(waited) => Outcome::Hung { seconds: waited.as_secs() },
        Trouble::OverMemory => {
            Outcome::Unsupported(format!("passed the memory cap of {}", cost::show_bytes(watch.memory)))
        }
    })
}

/// Turns a lack of memory into `unsupported`.
pub fn excuse_lack_of_memory(outcome: &mut Outcome) {
    if let Outcome::Refused(text) | Outcome::Unchecked(text) = outcome
        && ALLOCATION_ERRORS.iter().any(|sign| text.contains(sign))
    {
        *outcome = Outcome::Unsupported(std::mem::take(text));
    } else if matches!(outcome, Outcome::Crashed { how, .. } if how == OUT_OF_MEMORY) {
        *outcome = Outcome::Unsupported(OUT_OF_MEMORY.into());
    }
}

/// The crash of a request in which an error has spoilt the CUDA context.
pub fn sticky_error(reply: &mut Reply) -> Option<Outcome> {
    reply.outcomes().iter().find_map(|outcome| {
        let (Outcome::Refused(text) | Outcome::Unsupported(text) | Outcome::Unchecked(text)) = outcome else {
            return None;
        };
        let error = STICKY_ERRORS.iter().find(|error| text.contains(*error))?;
        Some(Outcome::Crashed { how: "CUDA error".into(), log: (*error).into(), site: None })
    })
}

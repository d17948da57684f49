//! convict: generate, run, judge, shrink, record.
//!
//! This API is internal, and public only for the binary, the fuzz targets and the tests. What convict promises is
//! its command line and its stored files.

pub mod campaign;
pub mod cli;
pub mod edit;
pub mod explain;
mod export;
pub mod features;
pub mod finding;
pub mod generate;
pub mod inputs;
pub mod judge;
pub mod libfuzzer;
pub mod model_file;
pub mod parsers;
pub mod report;
pub mod run;
pub mod scan;
pub mod shrink;
pub mod signature;
pub mod store;
pub mod triage;

/// The least value in `low + 1..=high` that satisfies `holds`, given that `high` does and that larger ones do too.
fn least(mut low: i64, mut high: i64, holds: impl Fn(i64) -> bool) -> i64 {
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle }
    }
    high
}

/// Locks a mutex. A panic in another thread ends the run anyway, so poisoning is of no interest.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Eight hexadecimal digits that stand for `text` in every release.
fn digest(text: &str) -> String {
    use sha2::Digest;
    format!("{:x}", sha2::Sha256::digest(text))[..8].to_owned()
}

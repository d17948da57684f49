//! convict: generate, run, judge, shrink, record.
//!
//! This API is internal, and public only for the binary, the fuzz targets and the tests. What convict promises is
//! its command line and its stored files.

pub mod campaign;
pub mod cli;
pub mod explain;
mod export;
pub mod finding;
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

pub use convict_core::{edit, features, generate};

/// Locks a mutex. A panic in another thread ends the run anyway, so poisoning is of no interest.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Eight hexadecimal digits that stand for `text` in every release.
fn digest(text: &str) -> String {
    use sha2::Digest;
    format!("{:x}", sha2::Sha256::digest(text))[..8].to_owned()
}

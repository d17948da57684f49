//! The store, for people and for CI.

pub mod story;
pub mod text;

use crate::store::Store;
use anyhow::Result;
use std::path::Path;

pub fn write(_store: &Store, _folder: &Path) -> Result<()> {
    Ok(())
}

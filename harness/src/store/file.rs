//! Reading what people edit, and writing so that a kill or a full disk loses nothing.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

/// Far more than any store or list, so that a wrong path is refused before it fills the memory.
const LARGEST_TEXT: u64 = 1 << 30;

/// UTF-8, or UTF-16 with its byte-order mark. Returned without a mark, and with `\n` for every line ending.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        ensure!(fs::metadata(path)?.len() <= LARGEST_TEXT, "it is larger than 1 GiB");
        let bytes = fs::read(path)?;
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            String::from_utf16(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
        };
        let text = match bytes[..] {
            [0xff, 0xfe, ..] => utf16(u16::from_le_bytes)?,
            [0xfe, 0xff, ..] => utf16(u16::from_be_bytes)?,
            _ => String::from_utf8(bytes).context("it is not UTF-8 text")?,
        };
        if !text.contains(['\u{feff}', '\r']) {
            return Ok(text);
        }
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// Readers see the old file or the new one, whenever this process dies.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    // Through a link, the file that it points to is the one to replace.
    let path = &fs::canonicalize(path).unwrap_or(path.into());
    let write = || -> Result<()> {
        let name = path.file_name().context("it has no name")?.to_string_lossy();
        // One name for each process: a killed one leaves one file, and two never share one.
        let temporary = path.with_file_name(format!(".{name}.{}.tmp", std::process::id()));
        let written =
            File::create(&temporary).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_data()));
        Ok(written.and_then(|()| fs::rename(&temporary, path)).inspect_err(|_| drop(fs::remove_file(&temporary)))?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes what killed processes left of their writes to `path`. Everyone who writes it must hold the folder's lock.
pub fn remove_leftovers(path: &Path) {
    let start = format!(".{}.", path.file_name().unwrap_or_default().to_string_lossy());
    let entries = path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| {
        entry.file_name().to_str().is_some_and(|name| name.starts_with(&start) && name.ends_with(".tmp"))
    }) {
        let _ = fs::remove_file(entry.path());
    }
}

/// Held until the file is dropped, or the process dies.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let lock = || File::open(folder).and_then(|file| file.lock().map(|()| file));
    lock().with_context(|| format!("cannot lock {}", folder.display()))
}

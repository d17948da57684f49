//! Reading what people edit, and writing so that a kill or a full disk loses nothing.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Far more than any store or list, so that a wrong path is refused before it fills the memory.
const LARGEST_TEXT: u64 = 1 << 30;
/// The same for a pipe or a device, whose length shows only when it is read.
const LARGEST_STREAM: u64 = 64 << 20;

/// UTF-8, or UTF-16 with its byte-order mark. Returned without a mark, and with `\n` for every line ending.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let (file, mut bytes) = (File::open(path)?, Vec::new());
        ensure!(file.metadata()?.len() <= LARGEST_TEXT, "it is larger than 1 GiB");
        let most = if file.metadata()?.is_file() { LARGEST_TEXT } else { LARGEST_STREAM };
        ensure!(file.take(most + 1).read_to_end(&mut bytes)? as u64 <= most, "it goes on past {} MiB", most >> 20);
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed, "it is not UTF-8 text");
        Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// How the name of a file starts that is being written to take the place of `path`.
fn temporary_prefix(path: &Path) -> String {
    format!(".{}.", path.file_name().unwrap_or_default().to_string_lossy())
}

/// Readers see the old file or the new one, whenever this process dies.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        // Through a link, the file that it points to is the one to replace.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut file = tempfile::Builder::new()
            .prefix(&temporary_prefix(&path))
            .suffix(".tmp")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().context("it has no name")?)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes what killed processes left of their writes to `path`. Everyone who writes it must hold the folder's lock.
pub fn remove_leftovers(path: &Path) {
    let start = temporary_prefix(path);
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

//! Reads files within limits on size and memory. Writes files so that none is left half written, and none of the user's
//! is lost.

mod contents;
mod kept;
mod lock;
mod memory;
mod output;

use std::{
    fs::{self, File},
    io::{self, BufRead, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

pub use self::{
    contents::Contents,
    kept::{Kept, kept_models},
    memory::{has_memory, require_memory},
    output::{OutputDir, Reservation},
};
use crate::error::{Failure, refuse};

/// The start and the end of the name of a file that is still being written.
const STAGED_PREFIX: &str = ".tapegrad-";
const STAGED_SUFFIX: &str = ".partial";

/// Reads a file, and refuses one of more than `limit` bytes. Errors call the file `what`.
pub fn read(path: &Path, limit: u64, what: &str) -> Result<Vec<u8>> {
    let unreadable = |error| Failure::Input(format!("cannot read the {what} {}: {error}", path.display()));
    let file = File::open(path).map_err(unreadable)?;
    let stated = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Vec::new();
    if stated <= limit {
        // Every caller decodes the bytes into something at least as large.
        require_memory(2 * stated, &format!("reading {}", path.display()), "Allow it more")?;
        bytes.reserve_exact(stated as usize);
        // A pipe states no length, so the limit is also applied while reading.
        file.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if stated.max(bytes.len() as u64) > limit {
        refuse!("{} is too large: the limit on a {what} is {} MiB", path.display(), limit >> 20);
    }
    Ok(bytes)
}

/// The rows of a CSV file, which is read as by [`read`].
pub fn read_csv<Row: DeserializeOwned>(path: &Path, limit: u64, what: &str) -> Result<Vec<Row>> {
    let bytes = read(path, limit, what)?;
    let rows: Result<_, _> = csv::Reader::from_reader(&bytes[..]).deserialize().collect();
    Ok(rows.map_err(|error| Failure::Input(format!("{} is damaged: {error}", path.display())))?)
}

pub fn to_csv(rows: &[impl Serialize]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.serialize(row))?;
    Ok(writer.into_inner()?)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(bytes))
}

fn file_sha256(path: &Path) -> io::Result<String> {
    hash_file(Sha256::new(), path)
}

/// Feeds a file of any size to `hash`, a piece at a time, and returns the digest in hexadecimal.
pub fn hash_file(mut hash: impl Digest, path: &Path) -> io::Result<String> {
    let mut file = io::BufReader::new(File::open(path)?);
    loop {
        let piece = file.fill_buf()?;
        if piece.is_empty() {
            return Ok(hex(&hash.finalize()));
        }
        hash.update(piece);
        let length = piece.len();
        file.consume(length);
    }
}

/// Replaces `path` all at once, so that a kill or a full disk leaves the old file or none.
pub fn write_atomic(path: &Path, contents: impl Contents) -> Result<()> {
    Staged::new(path, &contents)?.finish()
}

/// A file that has been written under a hidden name. `finish` renames it to `path`, and dropping it removes it.
struct Staged {
    file: tempfile::TempPath,
    path: PathBuf,
}

impl Staged {
    fn new(path: &Path, contents: &impl Contents) -> Result<Self> {
        let write = || -> io::Result<_> {
            let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
            fs::create_dir_all(folder)?;
            let mut file = tempfile::Builder::new()
                .prefix(STAGED_PREFIX)
                .suffix(STAGED_SUFFIX)
                // The umask then decides, as for any new file. A temporary file's default is private.
                .permissions(fs::Permissions::from_mode(0o666))
                .tempfile_in(folder)?;
            contents.pieces().try_for_each(|piece| file.as_file_mut().write_all(&piece))?;
            file.as_file().sync_data()?;
            Ok(Self { file: file.into_temp_path(), path: path.into() })
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    fn finish(self) -> Result<()> {
        let renamed = self.file.persist(&self.path).map_err(|error| error.error);
        renamed.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_file_is_refused_at_the_limit() {
        let error = read(Path::new("/dev/zero"), 1 << 20, "config").unwrap_err();
        assert!(error.to_string().contains("the limit on a config is 1 MiB"));
    }
}

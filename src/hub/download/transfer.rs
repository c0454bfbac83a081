//! Downloads one file under a temporary name, resuming where an earlier attempt stopped, and checks it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use log::info;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::{
    client::{Client, Metadata},
    retry::{Transient, with_retries},
};
use crate::{checkpoint::Checkpoint, files};

/// A larger download is announced.
const SILENT_BYTES: u64 = 8 << 20;
const BETWEEN_REPORTS: Duration = Duration::from_secs(3);
const BUFFER_BYTES: usize = 1 << 16;
const SHA256_DIGITS: usize = 64;
const SHA1_DIGITS: usize = 40;

struct BlobTransfer<'a> {
    client: &'a Client,
    file: &'a str,
    metadata: &'a Metadata,
    partial: PathBuf,
    /// The greatest length that `partial` has had.
    furthest: u64,
}

/// Gives the file the name `blob` only once it has the size and the hash that the hub stated.
pub fn download(client: &Client, file: &str, metadata: &Metadata, blob: &Path) -> Result<()> {
    let size = metadata.size.unwrap_or(0);
    ensure!(size <= Checkpoint::MAX_BYTES, "its {file} has {}, which is past the limit", HumanBytes(size));
    if size > SILENT_BYTES {
        info!("Downloading {file}, {}", HumanBytes(size));
    }
    let partial = blob.with_extension("incomplete");
    let mut transfer = BlobTransfer { client, file, metadata, partial, furthest: 0 };
    with_retries(|| transfer.attempt())?;
    fs::rename(&transfer.partial, blob).with_context(|| format!("cannot write {}", blob.display()))
}

impl BlobTransfer<'_> {
    fn attempt(&mut self) -> Result<()> {
        let start = self.partial.metadata().map_or(0, |partial| partial.len());
        let contents = self.client.get(&self.metadata.commit, self.file, start)?;
        let length = self.receive(contents.start, contents.reader)?;
        if self.metadata.size.is_none_or(|size| size == length) && self.has_stated_hash(length)? {
            return Ok(());
        }
        fs::remove_file(&self.partial)?;
        let cause = format!("{} arrived damaged, with a size or hash that is not the hub's", self.file);
        // Waiting would not mend a damaged file, so the retry starts at once.
        Err(Transient { wait: Some(Duration::ZERO), ..Transient::new(cause) }.into())
    }

    /// Writes what `reader` gives from the position `start` on, and returns the file's length.
    fn receive(&mut self, start: u64, reader: impl Read) -> Result<u64> {
        let unwritable = format!("cannot write {}", self.partial.display());
        let partial = File::options().create(true).append(true).open(&self.partial);
        let mut partial = partial.context(unwritable.clone())?;
        partial.set_len(start).context(unwritable.clone())?;

        // One byte too many is enough to fail the check, and an endless answer cannot fill the disk.
        let limit = self.metadata.size.unwrap_or(Checkpoint::MAX_BYTES) + 1;
        let mut reader = reader.take(limit.saturating_sub(start));
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut length = start;
        let mut reported = Instant::now();
        loop {
            let count = match reader.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => count,
                Err(error) => return Err(self.cut_short(length, &error).into()),
            };
            partial.write_all(&buffer[..count]).with_context(|| unwritable.clone())?;
            length += count as u64;
            if reported.elapsed() > BETWEEN_REPORTS {
                info!("downloaded {} of {}", HumanBytes(length), self.file);
                reported = Instant::now();
            }
        }
        partial.sync_data().context(unwritable)?;
        Ok(length)
    }

    fn cut_short(&mut self, length: u64, error: &io::Error) -> Transient {
        let made_progress = length > self.furthest;
        self.furthest = self.furthest.max(length);
        let cause = format!("{} was cut short after {} ({error})", self.file, HumanBytes(length));
        Transient { made_progress, ..Transient::new(cause) }
    }

    /// The hub's ETag is a large file's SHA-256, and a small file's Git object ID. A mirror may give an ETag that
    /// is neither, and then only the size can be checked.
    fn has_stated_hash(&self, length: u64) -> io::Result<bool> {
        let etag = &self.metadata.etag;
        let hash = match etag.len() {
            SHA256_DIGITS => files::hash_file(Sha256::new(), &self.partial)?,
            SHA1_DIGITS => {
                files::hash_file(Sha1::new_with_prefix(format!("blob {length}\0")), &self.partial)?
            }
            _ => return Ok(true),
        };
        Ok(hash.eq_ignore_ascii_case(etag))
    }
}

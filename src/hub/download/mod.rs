//! Fetches a model's files into the cache that Hugging Face's own libraries use, and reads what they left there.
//!
//! | In the model's folder in the cache | Holds |
//! |---|---|
//! | `refs/main` | The commit in use. A model that has one is not looked up again |
//! | `blobs/ETAG` | A file's contents |
//! | `snapshots/COMMIT/FILE` | A link to the file's blob |
//! | `.no_exist/COMMIT/FILE` | A mark that the commit has no such file |

mod client;
mod environment;
mod retry;
mod transfer;

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use hf_hub::{Cache, CacheRepo, Repo};
use log::info;

use self::{
    client::{Client, Lookup, Metadata, is_commit},
    environment::Environment,
    retry::with_retries,
};
use crate::checkpoint::Checkpoint;

const BRANCH: &str = "main";

/// A model on the hub.
pub struct Repository {
    client: Client,
    cache: CacheRepo,
    /// The model's folder in the cache.
    folder: PathBuf,
    /// Where programs that share the cache lock a blob while they download it.
    locks: PathBuf,
    /// The commit that all files are taken from, or [`BRANCH`] if the hub has not named one.
    revision: String,
}

/// Whether a path that does not exist is written like a model's name: `gpt2`, or `owner/model`.
pub fn is_name(text: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.chars().all(|symbol| symbol.is_ascii_alphanumeric() || "-_.".contains(symbol))
    };
    // `build/typo` is a mistyped path, and the hub need not hear of it.
    let is_local = |owner: &str| owner == "build" || Path::new(owner).exists();
    let is_named = match text.split_once('/') {
        Some((owner, model)) => is_word(owner) && is_word(model) && !is_local(owner),
        None => is_word(text),
    };
    is_named && !text.ends_with(".safetensors")
}

impl Repository {
    pub fn open(name: &str) -> Result<Self> {
        let environment = Environment::read();
        let root = environment.cache.clone();
        let repo = Repo::model(name.into());
        let mut repository = Self {
            client: Client::new(name, environment),
            folder: root.join(repo.folder_name()),
            locks: root.join(".locks").join(repo.folder_name()),
            cache: Cache::new(root).repo(repo),
            revision: BRANCH.into(),
        };
        if let Some(commit) = repository.commit()? {
            repository.revision = commit;
        }
        Ok(repository)
    }

    /// Whether the model has such a file, without downloading it.
    pub fn has(&self, file: &str) -> Result<bool> {
        Ok(self.cache.get(file).is_some() || self.look_up(file)?.is_some())
    }

    /// The file in the cache, which is downloaded if need be. `None` if the model has no such file.
    pub fn file(&self, file: &str) -> Result<Option<PathBuf>> {
        let cached = self.cache.pointer_path(&self.revision).join(file);
        if cached.exists() {
            return Ok(Some(cached));
        }
        self.look_up(file)?.map(|metadata| self.download(file, &metadata)).transpose()
    }

    /// The commit that the cache names, or else the hub's newest.
    fn commit(&self) -> Result<Option<String>> {
        let cached = fs::read_to_string(self.folder.join("refs").join(BRANCH)).unwrap_or_default();
        if is_commit(cached.trim()) {
            return Ok(Some(cached.trim().into()));
        }
        ensure!(!self.client.is_offline(), "it is not in Hugging Face's cache, and HF_HUB_OFFLINE is set");
        let commit = match self.ask(BRANCH, "config.json")? {
            Lookup::Found(metadata) => Some(metadata.commit),
            Lookup::Absent { commit } => commit,
            Lookup::Unexplained => {
                bail!("the hub has no such model, or has no config.json for it (404 Not Found)")
            }
        };
        if let Some(commit) = &commit {
            self.cache.create_ref(commit).with_context(|| self.unwritable())?;
        }
        Ok(commit)
    }

    /// `None` if the model has no such file. The cache remembers that only if the hub has stated it.
    fn look_up(&self, file: &str) -> Result<Option<Metadata>> {
        let mark = |commit: &str| self.folder.join(".no_exist").join(commit).join(file);
        if mark(&self.revision).exists() {
            return Ok(None);
        }
        if self.client.is_offline() {
            ensure!(
                !self.is_essential(file),
                "its {file} is not in Hugging Face's cache, and HF_HUB_OFFLINE is set. Run once without that"
            );
            return Ok(None);
        }
        match self.ask(&self.revision, file)? {
            Lookup::Unexplained if self.is_essential(file) && file != Checkpoint::FILE_NAME => {
                bail!(
                    "the hub answers 404 Not Found for {file}, and does not say why. Run the command again later"
                )
            }
            // Nothing is marked, so the next run asks again. If the weights are in shards, their index file is asked
            // for next.
            Lookup::Unexplained => Ok(None),
            Lookup::Found(metadata) => Ok(Some(metadata)),
            Lookup::Absent { commit: None } => Ok(None),
            Lookup::Absent { commit: Some(commit) } => {
                // The mark only spares a later request, so a cache that is read-only can do without.
                create_file(&mark(&commit)).ok();
                Ok(None)
            }
        }
    }

    /// Asks the hub about a file. A 404 with no cause is believed only if a second request gets it too.
    fn ask(&self, revision: &str, file: &str) -> Result<Lookup> {
        let ask_once = || with_retries(|| self.client.look_up(revision, file));
        match ask_once()? {
            Lookup::Unexplained => ask_once(),
            lookup => Ok(lookup),
        }
    }

    /// Whether a model cannot be read without knowing if it has this file. That is unknown offline, and behind some
    /// mirrors. Any other file then counts as absent, as in `transformers`. Most models lack some optional file, and
    /// neither those mirrors nor `hf download` say which.
    fn is_essential(&self, file: &str) -> bool {
        match file {
            "config.json" => true,
            "tokenizer.json" => self.cache.get("vocab.txt").is_none(),
            Checkpoint::FILE_NAME => self.cache.get("model.safetensors.index.json").is_none(),
            _ => file.ends_with(".safetensors"),
        }
    }

    fn download(&self, file: &str, metadata: &Metadata) -> Result<PathBuf> {
        let blobs = self.folder.join("blobs");
        fs::create_dir_all(&blobs).with_context(|| self.unwritable())?;
        let _lock = self.lock(file, &metadata.etag).with_context(|| self.unwritable())?;
        let blob = blobs.join(&metadata.etag);
        if !blob.exists() {
            transfer::download(&self.client, file, metadata, &blob)?;
        }
        let pointer = self.cache.pointer_path(&metadata.commit).join(file);
        link(&pointer, file, &metadata.etag).with_context(|| self.unwritable())?;
        Ok(pointer)
    }

    /// Waits until no other program is downloading the blob. The lock lasts until the result is dropped.
    fn lock(&self, file: &str, etag: &str) -> io::Result<File> {
        let lock = create_file(&self.locks.join(format!("{etag}.lock")))?;
        // Any other error is from a file system with no locks, as a cluster's may be.
        if matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) {
            info!("Waiting for another program, which is downloading {file}");
            lock.lock()?;
        }
        Ok(lock)
    }

    fn unwritable(&self) -> String {
        format!("cannot write in {}. HF_HUB_CACHE can name another cache", self.folder.display())
    }
}

/// Makes `pointer`, which is a snapshot's `file`, a link to its blob. The link is relative, so the cache can move.
fn link(pointer: &Path, file: &str, etag: &str) -> io::Result<()> {
    if pointer.exists() {
        return Ok(());
    }
    pointer.parent().map_or(Ok(()), fs::create_dir_all)?;
    if pointer.is_symlink() {
        // Its blob has been deleted.
        fs::remove_file(pointer)?;
    }
    let to_snapshots = PathBuf::from_iter(Path::new(file).components().map(|_| ".."));
    symlink(to_snapshots.join("../blobs").join(etag), pointer)
}

fn create_file(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create(path)
}

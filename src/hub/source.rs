//! Where a Hugging Face model's files are: in a folder, or on the hub.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use super::download::Repository;
use crate::text::excerpt;

pub enum Source {
    Folder(PathBuf),
    Hub(Repository),
}

impl Source {
    /// The file on this machine, or nothing if the model has none of that name.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        // An index of shards comes from a stranger, and its names become paths in the cache.
        let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_plain, "it names the file {:?}, which lies outside its folder", excerpt(name));
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.exists())),
            Self::Hub(repository) => repository.file(name),
        }
    }

    /// Whether it has such a file, without fetching it.
    pub fn has(&self, name: &str) -> Result<bool> {
        match self {
            Self::Folder(folder) => Ok(folder.join(name).exists()),
            Self::Hub(repository) => repository.has(name),
        }
    }
}

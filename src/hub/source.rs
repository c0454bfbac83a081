//! Where a Hugging Face model's files are: in a folder, or on the hub.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};

use super::download::Repository;
use crate::text::excerpt;

pub enum Source {
    Folder(PathBuf),
    Hub(Box<Repository>),
}

impl Source {
    /// The local path of the model's file, which is downloaded if need be. `None` if the model has no such file.
    pub fn file(&self, name: &str) -> Result<Option<PathBuf>> {
        // The name may come from the model's own index of shards, and must not lead out of the model's folder.
        let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_plain, "it names the file {:?}, which lies outside its folder", excerpt(name));
        match self {
            Self::Folder(folder) => Ok(Some(folder.join(name)).filter(|path| path.exists())),
            Self::Hub(repository) => repository.file(name),
        }
    }

    /// Whether the model has such a file, without downloading it.
    pub fn has(&self, name: &str) -> Result<bool> {
        match self {
            Self::Folder(folder) => Ok(folder.join(name).exists()),
            Self::Hub(repository) => repository.has(name),
        }
    }
}

//! Keeps a folder's earlier models under other names, so that writing a model never removes one.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use indicatif::HumanBytes;
use log::warn;

use super::{Contents, OutputDir};

const EXTENSION: &str = ".safetensors";

/// Why a model makes way for another. That decides the name under which it is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    /// The new model is unrelated. The latest such model is `previous`, and older ones are numbered from 1.
    Previous,
    /// The new model was trained from it. The first such model has no number, and later ones count from 2.
    BeforeFineTuning,
}

impl Kept {
    fn stem(self) -> &'static str {
        match self {
            Self::Previous => "previous",
            Self::BeforeFineTuning => "before-fine-tuning",
        }
    }

    fn plain_name(self) -> String {
        format!("{}{EXTENSION}", self.stem())
    }

    /// A name whose number is `lowest` or more, and above those of all the files in `folder`.
    fn next_name(self, folder: &Path, lowest: u64) -> String {
        let numbers = kept_models(folder).into_iter().filter_map(|path| {
            let number = path.file_stem()?.to_str()?.strip_prefix(self.stem())?.strip_prefix('-')?;
            number.parse::<u32>().ok()
        });
        let number = numbers.map(|number| u64::from(number) + 1).fold(lowest, u64::max);
        format!("{}-{number}{EXTENSION}", self.stem())
    }
}

/// The earlier models in `folder`, in the order of their names.
pub fn kept_models(folder: &Path) -> Vec<PathBuf> {
    let is_kept = |name: &str| {
        let stems = [Kept::Previous.stem(), Kept::BeforeFineTuning.stem()];
        name.ends_with(EXTENSION) && stems.iter().any(|stem| name.starts_with(stem))
    };
    let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name()).filter(|name| name.to_str().is_some_and(is_kept));
    let mut paths = Vec::from_iter(names.map(|name| folder.join(name)));
    paths.sort();
    paths
}

impl OutputDir {
    /// Refuses now, before any long work, if [`Self::write_model`] would find a file in its way.
    pub fn check_model(&self, name: &str) -> Result<()> {
        self.check([name, &Kept::Previous.plain_name()])
    }

    /// Writes a model, and returns its path. A different model that has the same name is renamed, and a notice
    /// says so. Renaming takes no space, and happens only once the new model is whole on the disk.
    pub fn write_model(&self, name: &str, contents: impl Contents, kept: Kept) -> Result<PathBuf> {
        let folder = self.path();
        if !folder.join(name).exists() || self.holds(name, &contents) {
            return self.write(name, contents);
        }
        self.check_model(name)?;
        let staged = self.stage(name, &contents)?;
        let mut kept_name = kept.plain_name();
        if folder.join(&kept_name).exists() {
            match kept {
                Kept::Previous => self.rename(&kept_name, &kept.next_name(folder, 1))?,
                Kept::BeforeFineTuning => kept_name = kept.next_name(folder, 2),
            }
        }
        self.rename(name, &kept_name)?;
        staged.finish()?;

        let all = kept_models(folder);
        let bytes = all.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
        warn!(
            "the model that was there is kept as {}. Earlier models in that folder: {}, taking {}. To prune \
             them, delete the previous* and before-fine-tuning* files that no adapter needs",
            folder.join(kept_name).display(),
            all.len(),
            HumanBytes(bytes)
        );
        Ok(folder.join(name))
    }
}

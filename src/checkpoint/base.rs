//! The model that a LoRA checkpoint adapts.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Checkpoint;
use crate::files;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// A name on the Hugging Face hub, or for a local model its absolute path. A checkpoint file stores only the
    /// [`Self::public_name`], unless the file is of format 2.
    pub name: String,
    /// The [`weights_sha256`](super::weights_sha256) of all the base's weights.
    pub sha256: String,
    /// In a file, for a local model: the key under which the user's computer remembers the model's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_key: Option<String>,
}

impl Base {
    /// The name on the hub, or the last part of a local path. People publish checkpoints and adapters, and a whole path
    /// would reveal their computer's folders.
    pub fn public_name(&self) -> String {
        let mut path = Path::new(&self.name);
        if !path.is_absolute() {
            return self.name.clone();
        }
        // Every model's folder has files of these names, so the folder's own name tells more.
        if path.ends_with(Checkpoint::FILE_NAME) || path.ends_with("config.json") {
            path = path.parent().unwrap_or(path);
        }
        path.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The form that a file stores, which has no local path.
    pub fn stored(&self) -> Self {
        /// Hex digits of the path's hash: enough that no two paths of one user share a key.
        const KEY_DIGITS: usize = 16;
        let is_local = Path::new(&self.name).is_absolute();
        let path_key = is_local.then(|| files::sha256(&self.name)[..KEY_DIGITS].into());
        Self {
            name: self.public_name(),
            sha256: self.sha256.clone(),
            path_key: path_key.or(self.path_key.clone()),
        }
    }
}

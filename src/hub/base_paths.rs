//! Finds a LoRA adapter's base, which is the model that it adapts. A checkpoint holds no local path, so the user's
//! computer remembers each base's path in a file, under a key that the checkpoint holds.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use log::warn;

use crate::{checkpoint::Base, files};

/// Notes the path of a local `base` that is about to be adapted.
pub fn remember(base: &Base) {
    let Some(key) = base.stored().path_key else { return };
    let folder = folder();
    let written = fs::create_dir_all(&folder).map_err(anyhow::Error::from);
    if let Err(error) = written.and_then(|()| files::write_atomic(&folder.join(key), &base.name)) {
        warn!(
            "cannot note the base's path in {}, so the adapter may need --base: {error:#}. XDG_STATE_HOME moves \
             that folder",
            folder.display()
        );
    }
}

/// The places where the base of the checkpoint at `adapter` may be, the likeliest first. For a model from the hub,
/// that is its name.
pub fn candidates(base: &Base, adapter: &Path) -> Vec<PathBuf> {
    let Some(key) = &base.path_key else { return vec![base.name.clone().into()] };
    // The key and the name come from a file that a stranger may have written.
    let is_key = key.bytes().all(|byte| byte.is_ascii_hexdigit());
    let remembered = is_key.then(|| fs::read_to_string(folder().join(key)).ok()).flatten();

    // A project that was moved or copied as a whole has the base in a folder above the adapter, or in the current one.
    let adapter = std::path::absolute(adapter).unwrap_or_default();
    let folders = adapter.ancestors().skip(1).map(PathBuf::from).chain(env::current_dir());
    let nearby = folders.filter_map(|folder| Some(folder.join(Path::new(&base.name).file_name()?)));

    let mut places = Vec::from_iter(remembered.map(PathBuf::from));
    for place in nearby {
        if place.exists() && place != adapter && !places.contains(&place) {
            places.push(place);
        }
    }
    places
}

/// The paths are kept as state and not in the cache, which users delete freely.
fn folder() -> PathBuf {
    let stated = env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let state = stated.unwrap_or_else(|| env::home_dir().unwrap_or_else(env::temp_dir).join(".local/state"));
    state.join("tapegrad/bases")
}

//! A cache of built folders, such as the simulators that Verilator compiles, each named by the hash of its inputs.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::files::hex;

/// `$TAPEGRAD_CACHE`, or `tapegrad` in the user's cache folder. It is always safe to delete.
pub fn cache_dir() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user = || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder =
        variable("TAPEGRAD_CACHE").unwrap_or_else(|| user().unwrap_or_else(env::temp_dir).join("tapegrad"));
    std::path::absolute(&folder).unwrap_or(folder)
}

/// Returns the cache's folder for these `inputs`. Calls `build` to fill it, unless an earlier run has done so.
///
/// `build` gets an empty folder whose path is safe in a Makefile. That folder is moved into place once
/// `build` succeeds, so its contents must not refer to their own path. Runs that want the same entry wait
/// for one another.
pub fn cached(
    kind: &str,
    inputs: &[impl AsRef<[u8]>],
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    cached_in(&cache_dir().join(kind), inputs, build)
}

/// The folder that [`cached`] has built for these `inputs`, if it has.
pub fn find_cached(kind: &str, inputs: &[impl AsRef<[u8]>]) -> Option<PathBuf> {
    Some(cache_dir().join(kind).join(key_of(inputs))).filter(|entry| entry.is_dir())
}

fn key_of(inputs: &[impl AsRef<[u8]>]) -> String {
    let mut hash = Sha256::new();
    for input in inputs {
        hash.update((input.as_ref().len() as u64).to_le_bytes());
        hash.update(input);
    }
    hex(&hash.finalize()[..16])
}

fn cached_in(
    shelf: &Path,
    inputs: &[impl AsRef<[u8]>],
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let key = key_of(inputs);
    let entry = shelf.join(&key);
    if entry.is_dir() {
        return Ok(entry);
    }

    let unusable =
        || format!("cannot use the cache {}; set TAPEGRAD_CACHE to another folder", shelf.display());
    fs::create_dir_all(shelf).with_context(unusable)?;
    let lock = File::create(entry.with_extension("lock")).with_context(unusable)?;
    lock.lock().with_context(unusable)?;
    if entry.is_dir() {
        return Ok(entry);
    }
    // Each attempt builds in a new folder, since the compiler of a killed run may still be writing to the old one.
    let prefix = format!("{key}.partial-");
    for old in fs::read_dir(shelf).with_context(unusable)?.flatten() {
        if old.file_name().to_string_lossy().starts_with(&prefix) {
            fs::remove_dir_all(old.path()).ok();
        }
    }
    let partial = tempfile::Builder::new().prefix(&prefix).tempdir_in(shelf).with_context(unusable)?;
    if is_plain(partial.path()) {
        build_in(partial.path(), "TAPEGRAD_CACHE", build)?;
    } else {
        let elsewhere = Some(env::temp_dir()).filter(|folder| is_plain(folder)).unwrap_or("/tmp".into());
        let made = tempfile::Builder::new().prefix("tapegrad-").tempdir_in(&elsewhere);
        let elsewhere = made.with_context(|| unwritable(&elsewhere, "TMPDIR"))?;
        build_in(elsewhere.path(), "TMPDIR", build)?;
        copy_folder(elsewhere.path(), partial.path()).with_context(unusable)?;
    }
    fs::rename(partial.path(), &entry).with_context(unusable)?;
    Ok(entry)
}

/// Runs `build`. If it fails on a full disk, the error names the folder and the environment `variable` that moves
/// the folder.
fn build_in(folder: &Path, variable: &str, build: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    /// A disk with less free space than this counts as full.
    const SPARE_BYTES: usize = 4 << 20;
    let Err(error) = build(folder) else { return Ok(()) };
    // A tool that runs out of space seldom says so, and may blame a file that it cut short itself. So try a write.
    let probe = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&vec![0; SPARE_BYTES]));
    let is_full = error.downcast_ref().is_some_and(|error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    });
    if is_full || probe.is_err() {
        return Err(error.context(unwritable(folder.parent().unwrap_or(folder), variable)));
    }
    Err(error)
}

fn unwritable(folder: &Path, variable: &str) -> String {
    format!("cannot write in {}; make room there, or set {variable} to another folder", folder.display())
}

/// Whether a path is safe in a Makefile, which cannot hold spaces or most punctuation. Make resolves symbolic
/// links, so the real path must be safe too.
pub fn is_plain(path: &Path) -> bool {
    let plain = |path: &Path| {
        path.to_string_lossy().chars().all(|symbol| symbol.is_ascii_alphanumeric() || "/._-".contains(symbol))
    };
    plain(path) && path.canonicalize().is_ok_and(|real| plain(&real))
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target)
        } else {
            fs::copy(entry.path(), target).map(drop)
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn runs_at_once_build_once_even_under_a_path_with_a_space() {
        let root = tempfile::tempdir().unwrap();
        let shelf = root.path().join("a cache");
        let builds = AtomicUsize::new(0);
        let build = |folder: &Path| {
            builds.fetch_add(1, Ordering::SeqCst);
            assert!(is_plain(folder));
            Ok(fs::write(folder.join("model"), "built")?)
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    assert!(cached_in(&shelf, &["a", "b"], build).unwrap().join("model").is_file())
                });
            }
        });
        assert_eq!(builds.load(Ordering::SeqCst), 1);
        cached_in(&shelf, &["ab", ""], build).unwrap();
        assert_eq!(builds.load(Ordering::SeqCst), 2);
    }

    #[test]
    fn a_failed_build_leaves_no_entry() {
        let shelf = tempfile::tempdir().unwrap();
        let fail = |folder: &Path| {
            fs::write(folder.join("half"), "")?;
            anyhow::bail!("the compiler died")
        };
        assert!(cached_in(shelf.path(), &["a"], fail).is_err());
        assert!(!cached_in(shelf.path(), &["a"], |_| Ok(())).unwrap().join("half").exists());
    }
}

//! Reading within a limit, and writing that leaves whole files and spares the user's own.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use crate::error::{Failure, refuse};

/// The bytes of a file, which errors call `what`. One of more than `limit` bytes is refused.
pub fn read(path: &Path, limit: u64, what: &str) -> Result<Vec<u8>> {
    let unreadable = |error| Failure::Input(format!("cannot read the {what} {}: {error}", path.display()));
    let file = File::open(path).map_err(unreadable)?;
    let stated = file.metadata().map_err(unreadable)?.len();
    let mut bytes = Vec::new();
    if stated <= limit {
        bytes.reserve_exact(stated as usize);
        // A pipe states no length.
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

/// Replaces `path` all at once, so that a kill or a full disk leaves the old file or none.
pub fn write_atomic(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::Builder::new()
            .prefix(".tapegrad-")
            .suffix(".partial")
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder)?;
        file.as_file_mut().write_all(contents.as_ref())?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

const MANIFEST: &str = ".tapegrad-files";
const MANIFEST_HEADER: &str = "# format_version 1. tapegrad replaces a file only if its hash stands here.";
/// Stands in the manifest in place of a hash, for a folder whose whole contents are tapegrad's.
const WHOLE_FOLDER: &str = "folder";

/// A folder of results. It replaces only files that tapegrad wrote and nobody has changed since.
///
/// A manifest gains a line with each file's hash before the file appears, so the two agree after a kill,
/// and between runs that share the folder. Nothing is created until the first write.
#[derive(Clone, Debug)]
pub struct OutputDir {
    root: PathBuf,
}

impl OutputDir {
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Refuses now, before any long work, if one of these files could not be written later.
    pub fn check(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        for name in names {
            let path = self.root.join(name.as_ref());
            if let Some(file) = path.ancestors().skip(1).find(|folder| folder.is_file()) {
                refuse!("{} is a file, not a folder. Choose another --out", file.display());
            }
            if self.is_foreign(name.as_ref()) {
                return Err(self.foreign(name.as_ref()));
            }
        }
        Ok(())
    }

    /// Writes one file atomically, and returns its path. `name` may hold folders, as in `rtl/top.v`.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let (path, contents) = (self.root.join(name), contents.as_ref());
        let same_length =
            path.metadata().is_ok_and(|old| old.is_file() && old.len() == contents.len() as u64);
        if !(same_length && fs::read(&path).is_ok_and(|old| old == contents)) {
            self.check([name])?;
            self.record(&sha256(contents), name)?;
            write_atomic(&path, contents)?;
        }
        Ok(path)
    }

    /// Writes every file, or none if one is in the way. Then removes what earlier runs left in the
    /// subfolders that these files lie in, such as the module of a unit that is gone.
    pub fn write_all(&self, files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<()> {
        let names: Vec<&str> = files.iter().map(|(name, _)| name.as_ref()).collect();
        self.check(&names)?;
        for (name, contents) in files {
            self.write(name.as_ref(), contents)?;
        }
        let folder = |name: &str| name.rsplit_once('/').map(|(folder, _)| folder.to_string());
        let folders: Vec<String> = names.iter().filter_map(|name| folder(name)).collect();
        for (_, name) in self.manifest().lines().filter_map(|line| line.split_once("  ")) {
            let is_stale =
                folder(name).is_some_and(|folder| folders.contains(&folder)) && !names.contains(&name);
            if is_stale {
                self.remove(name)?;
            }
        }
        Ok(())
    }

    /// Removes a file, if it is there and is tapegrad's own.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        if !self.is_foreign(name) && fs::remove_file(&path).is_err() && path.exists() {
            refuse!("cannot remove the old {}", path.display());
        }
        Ok(())
    }

    /// A subfolder for an outside tool to work in. One that tapegrad did not make is refused.
    pub fn work_folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        if !self.lists(WHOLE_FOLDER, name) {
            if path.symlink_metadata().is_ok() {
                return Err(self.foreign(name));
            }
            self.record(WHOLE_FOLDER, name)?;
        }
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    /// Another run may remove or replace the file meanwhile, so it is read once, and before the manifest.
    fn is_foreign(&self, name: &str) -> bool {
        let path = self.root.join(name);
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            return true;
        }
        match fs::read(path) {
            Ok(contents) => !self.lists(&sha256(contents), name),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        }
    }

    fn foreign(&self, name: &str) -> anyhow::Error {
        Failure::Input(format!(
            "{} is in the way: tapegrad did not write it, or it has been changed since. \
             Move or delete it, or choose another --out",
            self.root.join(name).display()
        ))
        .into()
    }

    fn manifest(&self) -> String {
        fs::read_to_string(self.root.join(MANIFEST)).unwrap_or_default()
    }

    fn lists(&self, hash: &str, name: &str) -> bool {
        self.manifest().lines().any(|line| line.split_once("  ") == Some((hash, name)))
    }

    fn record(&self, hash: &str, name: &str) -> Result<()> {
        let append = || -> io::Result<()> {
            fs::create_dir_all(&self.root)?;
            let mut file = File::options().create(true).append(true).open(self.root.join(MANIFEST))?;
            let header = if file.metadata()?.len() == 0 { MANIFEST_HEADER } else { "" };
            // The line break comes first, so that a line cut short cannot spoil the next one.
            file.write_all(format!("{header}\n{hash}  {name}").as_bytes())
        };
        append().with_context(|| format!("cannot write in {}", self.root.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unchanged_files_of_its_own_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let out = OutputDir::new(folder.path());
        out.write("ours", "first").unwrap();
        let path = out.write("ours", "second").unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "second");

        fs::write(&path, "edited").unwrap();
        fs::write(folder.path().join("theirs"), "precious").unwrap();
        for name in ["ours", "theirs"] {
            assert!(out.write(name, "third").is_err() && out.work_folder(name).is_err());
        }
        assert!(out.write_all(&[("new", "a"), ("theirs", "b")]).is_err());
        assert!(!folder.path().join("new").exists());
        assert_eq!(fs::read_to_string(&path).unwrap(), "edited");
    }

    #[test]
    fn a_set_of_files_clears_its_own_leftovers_alone() {
        let folder = tempfile::tempdir().unwrap();
        let out = OutputDir::new(folder.path());
        out.write_all(&[("rtl/old.v", "a"), ("log.csv", "b")]).unwrap();
        fs::write(folder.path().join("rtl/theirs.v"), "c").unwrap();
        out.write_all(&[("rtl/new.v", "d")]).unwrap();
        let exists = ["rtl/old.v", "rtl/new.v", "rtl/theirs.v", "log.csv"]
            .map(|name| folder.path().join(name).exists());
        assert_eq!(exists, [false, true, true, true]);
    }

    #[test]
    fn an_endless_file_is_refused_at_the_limit() {
        let error = read(Path::new("/dev/zero"), 1 << 20, "config").unwrap_err();
        assert!(error.to_string().contains("the limit on a config is 1 MiB"));
    }
}

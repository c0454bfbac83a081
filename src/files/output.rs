//! A command's output folder, in which it may replace only its own files.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
};

use super::{Contents, STAGED_PREFIX, STAGED_SUFFIX, Staged, file_sha256, lock::FolderLock};
use crate::error::{Failure, refuse};

const MANIFEST: &str = ".tapegrad-files";
const MANIFEST_HEADER: &str = "# format_version 1. A command replaces a file only if both stand here.";
/// Stands in the manifest in place of a hash, for a folder whose whole contents are tapegrad's.
const WHOLE_FOLDER: &str = "folder";

/// An output folder. A file in it is the command's *own* if that command wrote it, no other command has written the
/// same file, and nobody has changed it since. Any other file is never replaced or removed.
///
/// A hidden manifest lists each file's hash, command and name. A file's line is added before the file appears, so a
/// kill cannot leave a file that the manifest lacks. The folder is locked from the first check or write until this is
/// dropped, so a second run is refused.
#[derive(Clone, Debug)]
pub struct OutputDir {
    root: PathBuf,
    command: &'static str,
    lock: Arc<Mutex<Option<FolderLock>>>,
}

/// Disk space that nothing else can take until this is dropped. Its file has no name, so a kill leaves nothing.
pub struct Reservation {
    _file: File,
}

/// A line of the manifest. Its fields are separated by two spaces.
struct ManifestEntry {
    hash: String,
    command: String,
    name: String,
}

impl OutputDir {
    pub fn new(root: impl Into<PathBuf>, command: &'static str) -> Self {
        Self { root: root.into(), command, lock: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// Refuses now, before any long work, if one of these files could not be written later.
    pub fn check(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        self.lock()?;
        for name in names {
            let path = self.root.join(name.as_ref());
            path.parent().map_or(Ok(()), require_folder)?;
            self.require_own(name.as_ref())?;
        }
        tempfile::tempfile_in(Path::new(".").join(&self.root)).map_err(|error| self.unwritable(&error))?;
        Ok(())
    }

    /// Sets `bytes` of the folder's disk aside for a later write, or refuses if the disk or a quota has no room.
    pub fn reserve(&self, bytes: u64) -> Result<Reservation> {
        self.lock()?;
        let allocate = || -> io::Result<File> {
            let mut file = tempfile::tempfile_in(Path::new(".").join(&self.root))?;
            match fallocate(&file, FallocateFlags::empty(), 0, bytes) {
                // Some file systems, such as NFS before 4.2, give space only to bytes that are written.
                Err(Errno::OPNOTSUPP) => _ = io::copy(&mut io::repeat(0).take(bytes), &mut file)?,
                outcome => outcome?,
            }
            Ok(file)
        };
        match allocate() {
            Ok(file) => Ok(Reservation { _file: file }),
            Err(error) => refuse!(
                "{} has no room for the {} that this run will write: {error}. Free some space, or choose \
                 another --out",
                self.root.display(),
                HumanBytes(bytes)
            ),
        }
    }

    /// Writes one file atomically, and returns its path. `name` may hold folders, as in `rtl/top.v`.
    pub fn write(&self, name: &str, contents: impl Contents) -> Result<PathBuf> {
        self.lock()?;
        if self.holds(name, &contents) {
            self.share(name, &contents)?;
        } else {
            self.check([name])?;
            self.stage(name, &contents)?.finish()?;
        }
        Ok(self.root.join(name))
    }

    /// Writes `files`, and removes the command's other files. If a file is in the way or the disk is full, the old
    /// files stay as they were. A kill may leave some files missing, but never mixes old and new ones.
    pub fn write_all(&self, files: &[(impl AsRef<str>, impl Contents)]) -> Result<()> {
        self.lock()?;
        let files = files.iter().map(|(name, contents)| (name.as_ref(), contents));
        let (same, changed): (Vec<_>, Vec<_>) =
            files.partition(|&(name, contents)| self.holds(name, contents));
        self.check(changed.iter().map(|(name, _)| name))?;
        let staged = changed.iter().map(|&(name, contents)| self.stage(name, contents));
        let staged = staged.collect::<Result<Vec<_>>>()?;
        same.iter().try_for_each(|&(name, contents)| self.share(name, contents))?;
        let old = BTreeSet::from_iter(self.manifest().into_iter().map(|entry| entry.name));
        for name in old.iter().filter(|name| same.iter().all(|(kept, _)| kept != name)) {
            self.remove(name)?;
        }
        staged.into_iter().try_for_each(Staged::finish)
    }

    /// Removes a file, if it is there and is the command's own, and then its subfolder if that is empty.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.lock()?;
        let path = self.root.join(name);
        if self.require_own(name).is_err() {
            return Ok(());
        }
        if fs::remove_file(&path).is_err() && path.exists() {
            refuse!("cannot remove the old {}", path.display());
        }
        if let Some((subfolder, _)) = name.rsplit_once('/') {
            fs::remove_dir(self.root.join(subfolder)).ok();
        }
        Ok(())
    }

    /// A subfolder for an outside tool to work in. An existing subfolder is refused unless the command made it.
    pub fn work_folder(&self, name: &str) -> Result<PathBuf> {
        self.lock()?;
        let path = self.root.join(name);
        let writers = self.writers(WHOLE_FOLDER, name);
        if !writers.iter().any(|command| command == self.command) {
            if path.symlink_metadata().is_ok() {
                return Err(self.in_the_way(name, &writers));
            }
            self.record(WHOLE_FOLDER, name)?;
        }
        fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    /// Whether the file `name` exists with exactly these contents.
    pub fn holds(&self, name: &str, contents: &impl Contents) -> bool {
        let path = self.root.join(name);
        path.metadata().is_ok_and(|old| old.is_file() && old.len() == contents.byte_count())
            && file_sha256(&path).is_ok_and(|old| old == contents.sha256())
    }

    fn lock(&self) -> Result<()> {
        let mut lock = self.lock.lock().expect("locking a folder does not panic");
        if lock.is_none() {
            require_folder(&self.root)?;
            *lock = FolderLock::take(&self.root).map_err(|error| self.unwritable(&error))?;
            if lock.is_some() {
                self.remove_staged_files();
            }
        }
        if lock.is_none() {
            refuse!(
                "another run is at work in {}. Wait for it, or choose another --out",
                self.root.display()
            );
        }
        Ok(())
    }

    /// Removes the half-written files of a run that was killed. The lock shows that no run is still writing them.
    fn remove_staged_files(&self) {
        let paths = self.manifest().into_iter().map(|entry| Path::new(".").join(&self.root).join(entry.name));
        let folders = BTreeSet::from_iter(paths.filter_map(|path| path.parent().map(PathBuf::from)));
        for entry in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with(STAGED_PREFIX) && name.ends_with(STAGED_SUFFIX) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }

    /// Renames a file of the command's own, which stays its own under the new name.
    pub(super) fn rename(&self, name: &str, new_name: &str) -> Result<()> {
        let path = self.root.join(name);
        self.record(&file_sha256(&path)?, new_name)?;
        fs::rename(&path, self.root.join(new_name))
            .with_context(|| format!("cannot rename {}", path.display()))
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::Input(format!(
            "cannot write in {}: {}. Choose another --out",
            self.root.display(),
            error.kind()
        ))
    }

    /// Records that this command also wrote a file that another command has written with the same contents. Neither
    /// may then replace the file, since the results of both depend on it.
    fn share(&self, name: &str, contents: &impl Contents) -> Result<()> {
        let hash = contents.sha256();
        let writers = self.writers(&hash, name);
        if writers.is_empty() || writers.iter().any(|command| command == self.command) {
            return Ok(());
        }
        self.record(&hash, name)
    }

    pub(super) fn stage(&self, name: &str, contents: &impl Contents) -> Result<Staged> {
        self.record(&contents.sha256(), name)?;
        Staged::new(&self.root.join(name), contents)
    }

    fn require_own(&self, name: &str) -> Result<()> {
        let path = self.root.join(name);
        if path.symlink_metadata().is_ok_and(|file| !file.is_file()) {
            return Err(self.in_the_way(name, &[]));
        }
        let writers = match file_sha256(&path) {
            Ok(hash) => self.writers(&hash, name),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            Err(_) => Vec::new(),
        };
        let is_own = !writers.is_empty() && writers.iter().all(|command| command == self.command);
        if is_own { Ok(()) } else { Err(self.in_the_way(name, &writers)) }
    }

    fn in_the_way(&self, name: &str, writers: &[String]) -> anyhow::Error {
        let cause = match writers.iter().rfind(|command| *command != self.command) {
            Some(command) => format!("it is a result of `tapegrad {command}`"),
            None => "tapegrad did not write it, or it has been changed since".into(),
        };
        let path = self.root.join(name);
        Failure::Input(format!(
            "{} is in the way: {cause}. Move or delete it, or choose another --out",
            path.display()
        ))
        .into()
    }

    /// The commands that have written a file of this name and hash.
    fn writers(&self, hash: &str, name: &str) -> Vec<String> {
        let entries = self.manifest().into_iter().filter(|entry| entry.hash == hash && entry.name == name);
        entries.map(|entry| entry.command).collect()
    }

    fn manifest(&self) -> Vec<ManifestEntry> {
        let entry = |line: &str| {
            let (hash, rest) = line.split_once("  ")?;
            let (command, name) = rest.split_once("  ")?;
            // A manifest that came with someone else's folder must not reach out of it.
            let is_inside =
                Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)));
            is_inside.then(|| ManifestEntry { hash: hash.into(), command: command.into(), name: name.into() })
        };
        fs::read_to_string(self.root.join(MANIFEST)).unwrap_or_default().lines().filter_map(entry).collect()
    }

    fn record(&self, hash: &str, name: &str) -> Result<()> {
        let append = || -> io::Result<()> {
            let mut file = File::options().create(true).append(true).open(self.root.join(MANIFEST))?;
            let header = if file.metadata()?.len() == 0 { MANIFEST_HEADER } else { "" };
            // The line break comes first, so that a line cut short cannot spoil the next one.
            file.write_all(format!("{header}\n{hash}  {}  {name}", self.command).as_bytes())
        };
        append().with_context(|| format!("cannot write in {}", self.root.display()))
    }
}

fn require_folder(path: &Path) -> Result<()> {
    match path.ancestors().find(|folder| folder.is_file()) {
        Some(file) => refuse!("{} is a file, not a folder. Choose another --out", file.display()),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unchanged_files_of_its_own_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let out = OutputDir::new(folder.path(), "train");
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
    fn another_commands_file_may_be_shared_but_not_changed() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let tapeout = || OutputDir::new(root, "tapeout");
        let generate = || OutputDir::new(root, "generate");
        let path = tapeout().write("chip.toml", "submitted").unwrap();
        generate().write_all(&[("chip.toml", "submitted")]).unwrap();
        let error = generate().write_all(&[("chip.toml", "another")]).unwrap_err().to_string();
        assert!(error.contains("a result of `tapegrad tapeout`"), "{error}");
        let error = tapeout().write("chip.toml", "another").unwrap_err().to_string();
        assert!(error.contains("a result of `tapegrad generate`"), "{error}");
        generate().write_all(&[("other", "")]).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "submitted");
    }

    #[test]
    fn a_folder_takes_one_run_at_a_time_and_a_check_alone_leaves_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] =
            ["train", "import"].map(|command| OutputDir::new(folder.path().join("a/b"), command));
        first.check(["model"]).unwrap();
        let refusals = [
            second.check(["other"]),
            second.write("other", "").map(drop),
            second.write_all(&[("other", "")]),
            second.remove("other"),
            second.work_folder("other").map(drop),
        ];
        assert!(refusals.into_iter().all(|refusal| refusal.unwrap_err().to_string().contains("another run")));
        drop(first);
        assert!(!folder.path().join("a").exists());
        assert!(second.write("other", "").unwrap().is_file());
    }

    #[test]
    fn the_next_run_removes_what_a_killed_one_was_writing() {
        let folder = tempfile::tempdir().unwrap();
        let killed = OutputDir::new(folder.path(), "export");
        killed.lock().unwrap();
        std::mem::forget(killed.stage("weights/model", b"half").unwrap());
        drop(killed);
        let count = || fs::read_dir(folder.path().join("weights")).unwrap().count();
        assert_eq!(count(), 1);
        OutputDir::new(folder.path(), "export").write("other", "").unwrap();
        assert_eq!(count(), 0);
    }

    #[test]
    fn a_set_of_files_clears_its_own_leftovers_alone() {
        let folder = tempfile::tempdir().unwrap();
        let out = OutputDir::new(folder.path(), "generate");
        out.write_all(&[("rtl/old.v", "a"), ("bench/old.v", "b")]).unwrap();
        fs::write(folder.path().join("rtl/theirs.v"), "c").unwrap();
        out.write_all(&[("rtl/new.v", "d")]).unwrap();
        let exists =
            ["rtl/old.v", "rtl/new.v", "rtl/theirs.v", "bench"].map(|name| folder.path().join(name).exists());
        assert_eq!(exists, [false, true, true, false]);
    }
}

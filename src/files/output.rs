//! A folder of results, which spares every file that the command at work did not write.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};

use super::{Staged, file_sha256, lock::FolderLock, sha256};
use crate::error::{Failure, refuse};

const MANIFEST: &str = ".tapegrad-files";
const MANIFEST_HEADER: &str = "# format_version 1. A command replaces a file only if both stand here.";
/// Stands in the manifest in place of a hash, for a folder whose whole contents are tapegrad's.
const WHOLE_FOLDER: &str = "folder";

/// It replaces only files that the same command wrote, no other command shares and nobody has changed since.
///
/// A manifest gains a line with each file's hash before the file appears, so the two agree after a kill.
/// The folder is locked from the first check or write until this is dropped, so a second run is refused.
#[derive(Clone, Debug)]
pub struct OutputDir {
    root: PathBuf,
    command: &'static str,
    lock: Arc<Mutex<Option<FolderLock>>>,
}

/// A line of the manifest. Two blanks part its fields.
struct Entry {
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

    /// Writes one file atomically, and returns its path. `name` may hold folders, as in `rtl/top.v`.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        self.lock()?;
        if self.holds(name, contents.as_ref()) {
            self.share(name, contents.as_ref())?;
        } else {
            self.check([name])?;
            self.stage(name, contents.as_ref())?.finish()?;
        }
        Ok(self.root.join(name))
    }

    /// Makes these the command's only files here. A file in the way or a full disk leaves the old ones as
    /// they were. A kill may leave some missing, but never mixes old and new.
    pub fn write_all(&self, files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<()> {
        self.lock()?;
        let files = files.iter().map(|(name, contents)| (name.as_ref(), contents.as_ref()));
        let (same, changed): (Vec<_>, Vec<_>) =
            files.partition(|(name, contents)| self.holds(name, contents));
        self.check(changed.iter().map(|(name, _)| name))?;
        let staged = changed.iter().map(|(name, contents)| self.stage(name, contents));
        let staged = staged.collect::<Result<Vec<_>>>()?;
        same.iter().try_for_each(|(name, contents)| self.share(name, contents))?;
        let mut old: Vec<_> = self.manifest().into_iter().map(|entry| entry.name).collect();
        old.sort();
        old.dedup();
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

    /// A subfolder for an outside tool to work in. One that the command did not make is refused.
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

    pub fn holds(&self, name: &str, contents: &[u8]) -> bool {
        let path = self.root.join(name);
        path.metadata().is_ok_and(|old| old.is_file() && old.len() == contents.len() as u64)
            && fs::read(&path).is_ok_and(|old| old == contents)
    }

    fn lock(&self) -> Result<()> {
        let mut lock = self.lock.lock().expect("locking a folder does not panic");
        if lock.is_none() {
            require_folder(&self.root)?;
            *lock = FolderLock::take(&self.root).map_err(|error| self.unwritable(&error))?;
        }
        if lock.is_none() {
            refuse!(
                "another run is at work in {}. Wait for it, or choose another --out",
                self.root.display()
            );
        }
        Ok(())
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::Input(format!(
            "cannot write in {}: {}. Choose another --out",
            self.root.display(),
            error.kind()
        ))
    }

    /// Joins the writers of another command's file, so that it cannot change under this one's results.
    fn share(&self, name: &str, contents: &[u8]) -> Result<()> {
        let hash = sha256(contents);
        let writers = self.writers(&hash, name);
        if writers.is_empty() || writers.iter().any(|command| command == self.command) {
            return Ok(());
        }
        self.record(&hash, name)
    }

    fn stage(&self, name: &str, contents: &[u8]) -> Result<Staged> {
        self.record(&sha256(contents), name)?;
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

    fn manifest(&self) -> Vec<Entry> {
        let entry = |line: &str| {
            let (hash, rest) = line.split_once("  ")?;
            let (command, name) = rest.split_once("  ")?;
            // A manifest that came with someone else's folder must not reach out of it.
            let is_inside =
                Path::new(name).components().all(|part| matches!(part, std::path::Component::Normal(_)));
            is_inside.then(|| Entry { hash: hash.into(), command: command.into(), name: name.into() })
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
        let [tapeout, generate] =
            ["tapeout", "generate"].map(|command| move || OutputDir::new(root, command));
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

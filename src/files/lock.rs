//! Keeps a folder to one run of tapegrad at a time.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// A lock on the folder itself, so it leaves no lock file. The system releases it when the process ends in any way.
#[derive(Debug)]
pub(super) struct FolderLock {
    folder: File,
    /// The folders that taking the lock created, innermost first. They are removed again if they are still empty.
    created: Vec<PathBuf>,
}

impl FolderLock {
    /// Creates the folder if need be. Gives `None` if another run holds it.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        // Another run may remove its empty folder while this one is locking it. Then try again, a few times.
        const ATTEMPTS: usize = 4;
        let mut outcome = Self::try_take(path);
        for _ in 1..ATTEMPTS {
            if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
                outcome = Self::try_take(path);
            }
        }
        outcome
    }

    fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let path = Path::new(".").join(path);
        let created = path.ancestors().take_while(|folder| !folder.exists()).map(PathBuf::from).collect();
        fs::create_dir_all(&path)?;
        let folder = File::open(&path)?;
        // Any other error is from a file system with no locks, as a cluster's may be.
        if matches!(folder.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(None);
        }
        // Another run removed the folder that was locked, and made a new one of that name.
        if folder.metadata()?.ino() != path.metadata()?.ino() {
            return Err(io::ErrorKind::NotFound.into());
        }
        Ok(Some(Self { folder, created }))
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Removing stops at the first folder that is not empty, which is as intended.
        self.created.iter().try_for_each(fs::remove_dir).ok();
        // Closing is not enough while a child that another thread is starting shares the descriptor.
        self.folder.unlock().ok();
    }
}

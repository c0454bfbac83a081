//! Finished work, a line each, by a hash of all that it depends on. A sweep skips whatever it finds here.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    sync::Mutex,
    thread,
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::Sweep;
use crate::{
    error::refuse,
    files::{OutputDir, sha256},
};

/// Hears how many of a stage's tasks are done, and how many there are.
pub type OnProgress<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub(super) struct Journal<'a> {
    on_progress: OnProgress<'a>,
    file: File,
    /// Each result as JSON.
    known: BTreeMap<String, String>,
}

/// What a task of this `kind` is known by. Another release may give other results.
pub(super) fn key(kind: &str, inputs: &str) -> String {
    sha256(format!("{} {} {kind} {inputs}", Sweep::FORMAT_VERSION, env!("CARGO_PKG_VERSION")))
}

impl<'a> Journal<'a> {
    pub fn open(out: &OutputDir, on_progress: OnProgress<'a>) -> Result<Self> {
        let path = out.work_folder("progress")?.join("journal.txt");
        let file = File::options().create(true).append(true).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        // A cluster's file system may have no locks at all.
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            refuse!(
                "another sweep is at work in {}. Wait for it, or choose another --out",
                out.path().display()
            );
        }
        let bytes = fs::read(&path)?;
        let text = String::from_utf8_lossy(&bytes);
        let entries = text.lines().filter_map(|line| line.split_once(' '));
        Ok(Self {
            on_progress,
            file,
            known: entries.map(|(key, result)| (key.into(), result.into())).collect(),
        })
    }

    /// Every task's result, and how many were worked out now, on all cores. People know the tasks as `what`.
    pub fn complete<T: Send, R: Serialize + DeserializeOwned + Send>(
        &self,
        what: &str,
        tasks: BTreeMap<String, T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<(BTreeMap<String, R>, usize)> {
        let (mut results, mut pending) = (BTreeMap::new(), Vec::new());
        for (key, task) in tasks {
            // A line that a kill cut short does not parse.
            match self.known.get(&key).and_then(|result| serde_json::from_str(result).ok()) {
                Some(result) => _ = results.insert(key, result),
                None => pending.push((key, task)),
            }
        }
        let count = pending.len();
        let known = results.len();
        match known {
            0 if count == 0 => {}
            0 => log::info!("{what}: {count} to do"),
            _ => log::info!("{what}: {count} to do, and {known} kept from an earlier run"),
        }
        (self.on_progress)(0, count);

        let (pending, done) = (Mutex::new(pending), Mutex::new(results));
        let take = || pending.lock().ok()?.pop();
        let worker = || -> Result<()> {
            while let Some((key, task)) = take() {
                let result = work(task).inspect_err(|_| while take().is_some() {})?;
                let line = format!("\n{key} {}", serde_json::to_string(&result)?);
                let Ok(mut done) = done.lock() else { break };
                (&self.file).write_all(line.as_bytes()).context("cannot write the sweep's journal")?;
                done.insert(key, result);
                (self.on_progress)(done.len() - known, count);
            }
            Ok(())
        };
        // Not rayon's own threads: one that waited inside a large model's step would start a second training.
        thread::scope(|scope| {
            let workers: Vec<_> = (0..rayon::current_num_threads()).map(|_| scope.spawn(worker)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("a worker does not panic"))
        })?;
        Ok((done.into_inner().expect("a worker does not panic"), count))
    }
}

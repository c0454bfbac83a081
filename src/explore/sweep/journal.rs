//! The journal of a sweep's finished tasks, which lets an interrupted or extended sweep skip them.
//!
//! A sweep tries a grid of configs, its points. A task is one training, RTL simulation or synthesis, and a setback is
//! the reason why a task gave no result. Each line of the journal has a task's key and its result. The key is a hash of
//! everything that the result depends on.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    sync::Mutex,
    thread,
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    Sweep,
    setback::{Setback, isolated},
};
use crate::{
    error::{Failure, refuse},
    files::{OutputDir, sha256},
};

/// Each task's result or setback, by the task's key.
pub(super) type Outcomes<R> = BTreeMap<String, Result<R, Setback>>;

/// Is called with the number of tasks of the current kind that are done, and the number to do in all.
pub type OnProgress<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub(super) struct Journal<'a> {
    on_progress: OnProgress<'a>,
    file: File,
    /// The results of earlier runs as JSON, by key.
    known: BTreeMap<String, String>,
}

/// A task's key. It covers the release, since another release may give other results.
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

    /// Does the tasks that the journal lacks, on all CPU cores. Returns every task's outcome by its key, and how many
    /// were done now. Messages call the tasks `what`. A setback is not journaled, so the next run tries again.
    pub fn complete<T: Send, R: Serialize + DeserializeOwned + Send>(
        &self,
        what: &str,
        tasks: BTreeMap<String, T>,
        work: impl Fn(T) -> Result<R> + Sync,
    ) -> Result<(Outcomes<R>, usize)> {
        let mut results = BTreeMap::new();
        let mut pending = Vec::new();
        for (key, task) in tasks {
            // A line that a kill cut short does not parse.
            match self.known.get(&key).and_then(|result| serde_json::from_str(result).ok()) {
                Some(result) => _ = results.insert(key, Ok(result)),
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

        let pending = Mutex::new(pending);
        let done = Mutex::new(results);
        let take = || pending.lock().ok()?.pop();
        let worker = || -> Result<()> {
            while let Some((key, task)) = take() {
                let outcome = isolated(|| work(task));
                let Ok(mut done) = done.lock() else { break };
                if let Ok(result) = &outcome {
                    let line = format!("\n{key} {}", serde_json::to_string(result)?);
                    (&self.file).write_all(line.as_bytes()).context("cannot write the sweep's journal")?;
                }
                done.insert(key, outcome);
                (self.on_progress)(done.len() - known, count);
            }
            Ok(())
        };
        // These are plain threads. A rayon thread that waited inside a large model's step would steal another
        // task, and so hold two trainings in memory.
        thread::scope(|scope| {
            let workers: Vec<_> = (0..rayon::current_num_threads()).map(|_| scope.spawn(worker)).collect();
            workers.into_iter().try_for_each(|worker| worker.join().expect("a task's panic is caught"))
        })?;
        let outcomes: Outcomes<R> = done.into_inner().expect("a task's panic is caught");
        // A tool that fails on every point is missing or broken, which is no point's fault.
        if outcomes.values().all(|outcome| outcome.as_ref().is_err_and(|setback| setback.is_of_tool))
            && let Some(Err(setback)) = outcomes.values().next()
        {
            return Err(Failure::Tool(setback.reason.clone()).into());
        }
        Ok((outcomes, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explore::Status;

    #[test]
    fn a_task_that_panics_or_fails_spares_the_others_and_is_tried_again() {
        let folder = tempfile::tempdir().unwrap();
        let out = OutputDir::new(folder.path(), "sweep");
        let complete = |work: fn(u32) -> Result<u32>| {
            let tasks = (0..4).map(|task| (task.to_string(), task)).collect();
            Journal::open(&out, &|_, _| {}).unwrap().complete("Tasks", tasks, work)
        };
        let missing_tool = complete(|_| Err(Failure::Tool("no tool".into()).into()));
        assert!(matches!(missing_tool.err().unwrap().downcast_ref(), Some(Failure::Tool(_))));

        let (outcomes, _) = complete(|task| match task {
            0 => panic!("a bug"),
            1 => refuse!("too large"),
            2 => Err(Failure::Tool("it crashed".into()).into()),
            _ => Ok(task),
        })
        .unwrap();
        let status = |key: &str| outcomes[key].as_ref().map_or_else(|setback| setback.status, |_| Status::Ok);
        assert_eq!(
            ["0", "1", "2", "3"].map(status),
            [Status::Failed, Status::Invalid, Status::Failed, Status::Ok]
        );
        assert!(outcomes["0"].as_ref().is_err_and(|setback| setback.reason.contains("a bug")));
        assert_eq!(complete(Ok).unwrap().1, 3);
    }
}

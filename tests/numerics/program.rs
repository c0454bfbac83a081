//! Runs the `tapegrad` program in a folder of made-up data.

use std::{env, fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::{tasks::write_tasks, words::write_words};

/// A folder with a file for each task, `words.txt`, and whichever of `names.txt` and `text.txt` were given.
pub struct DataFolder(TempDir);

impl DataFolder {
    /// The variables NAMES and TEXT give the paths of the real files.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        write_tasks(folder.path());
        write_words(&folder.path().join("words.txt"), 60);
        for (variable, name) in [("NAMES", "names.txt"), ("TEXT", "text.txt")] {
            if let Some(path) = env::var_os(variable).filter(|path| !path.is_empty()) {
                fs::copy(path, folder.path().join(name)).unwrap();
            }
        }
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// What `train` prints. Each word of `settings` is `table.key=value`.
    pub fn train(&self, preset: &str, engine: &str, settings: &str) -> Value {
        let out = tempfile::tempdir().unwrap();
        self.json(&["train", preset, "--engine", engine, "--out", out.path().to_str().unwrap()], settings)
    }

    /// The JSON that a command prints. A run that fails prints it too.
    pub fn json(&self, command: &[&str], settings: &str) -> Value {
        let output = Command::new(env!("CARGO_BIN_EXE_tapegrad"))
            .current_dir(self.path())
            // The tests run many commands at once.
            .env("RAYON_NUM_THREADS", "1")
            .args(command)
            .arg("--json")
            .args(settings.split_whitespace().flat_map(|setting| ["--set", setting]))
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{command:?} {settings}: {}", String::from_utf8_lossy(&output.stderr)))
    }
}

/// The held-out loss of a run, or infinity if it has none.
pub fn loss(summary: &Value) -> f64 {
    summary["heldout_loss"].as_f64().unwrap_or(f64::INFINITY)
}

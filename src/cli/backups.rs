//! Copies of the checkpoint that `train` is about to replace.

use std::{fs, path::Path};

use anyhow::Result;

use crate::{checkpoint::Checkpoint, config::Train, console::note, files::OutputDir, run::Job};

pub const PREVIOUS_NAME: &str = "previous.safetensors";

/// Whether a run into `out` replaces `checkpoint`.
pub fn is_in(checkpoint: &Path, out: &OutputDir) -> Result<bool> {
    let original = Checkpoint::file(checkpoint).canonicalize()?;
    Ok(out.path().join(Checkpoint::FILE_NAME).canonicalize().is_ok_and(|target| target == original))
}

/// Keeps the checkpoint in `out` that `job` starts from, unless the job only goes on as before.
pub fn keep_original(job: &Job, out: &OutputDir) -> Result<()> {
    let bytes = fs::read(out.path().join(Checkpoint::FILE_NAME))?;
    let (before, now) = (Checkpoint::from_bytes(&bytes)?.config, &job.config);
    let train = Train { steps: now.train.steps, ..before.train };
    if job.first_step > 0 && train == now.train && before.numerics == now.numerics {
        return Ok(());
    }
    let mut name = "before-fine-tuning.safetensors".to_string();
    for copy in 2.. {
        if !out.path().join(&name).exists() || out.holds(&name, &bytes) {
            break;
        }
        name = format!("before-fine-tuning-{copy}.safetensors");
    }
    note!("note: the checkpoint will be replaced, so it is kept as {}", out.write(&name, bytes)?.display());
    Ok(())
}

/// Keeps another run's checkpoint in `out`, unless it equals the `new` one.
pub fn keep_previous(new: &[u8], out: &OutputDir) -> Result<()> {
    if let Ok(old) = fs::read(out.path().join(Checkpoint::FILE_NAME))
        && old != new
    {
        note!("note: the last run's checkpoint is kept as {}", out.write(PREVIOUS_NAME, old)?.display());
    }
    Ok(())
}

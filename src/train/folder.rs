//! The folder of a run: its checkpoints, its log and its record. No checkpoint is replaced without a copy.

use std::{
    fs,
    ops::ControlFlow,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use log::warn;

use super::{Job, LogRow, Record, Trainer};
use crate::{
    checkpoint::Checkpoint,
    config::Train,
    error::refuse,
    files::{self, OutputDir},
    sim::ProfileRow,
};

const PREVIOUS_NAME: &str = "previous.safetensors";
const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(60);

pub struct RunFolder<'a> {
    out: &'a OutputDir,
    /// The run starts from the checkpoint that it will replace.
    is_in_place: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    Stopped,
    /// The weights are not numbers, and were not saved.
    Overflowed,
}

impl<'a> RunFolder<'a> {
    /// Refuses a folder that the run could not write. `from` is the checkpoint that it starts from.
    pub fn open(out: &'a OutputDir, from: Option<&Path>) -> Result<Self> {
        out.check([
            Checkpoint::FILE_NAME,
            LogRow::FILE_NAME,
            Record::FILE_NAME,
            ProfileRow::FILE_NAME,
            PREVIOUS_NAME,
        ])?;
        let original = from.and_then(|from| Checkpoint::file(from).canonicalize().ok());
        let target = out.path().join(Checkpoint::FILE_NAME).canonicalize().ok();
        Ok(Self { out, is_in_place: original.is_some() && original == target })
    }

    /// Refuses to put an adapter in the place of its own base.
    pub fn require_base_kept(&self, job: &Job) -> Result<()> {
        let base =
            job.base.as_ref().and_then(|base| Checkpoint::file(Path::new(&base.name)).canonicalize().ok());
        if base.is_some() && base == self.out.path().join(Checkpoint::FILE_NAME).canonicalize().ok() {
            refuse!(
                "the adapter would replace its own base in {}: give another folder with --out",
                self.out.path().display()
            );
        }
        Ok(())
    }

    /// Trains until done or until `on_progress` breaks, and saves along the way and at the end.
    pub fn train(
        &self,
        trainer: &mut Trainer,
        mut on_progress: impl FnMut(&Trainer) -> ControlFlow<()>,
    ) -> Result<Ending> {
        if self.is_in_place {
            keep_original(trainer.job(), self.out)?;
        }
        let (mut saved, mut keeps_previous, mut has_overflowed) = (Instant::now(), !self.is_in_place, false);
        trainer.run(|trainer| {
            let flow = on_progress(trainer);
            if trainer.is_done() || flow.is_break() || saved.elapsed() >= BETWEEN_CHECKPOINTS {
                has_overflowed = !self.save(trainer, std::mem::take(&mut keeps_previous))?;
                saved = Instant::now();
            }
            Ok(if has_overflowed { ControlFlow::Break(()) } else { flow })
        })?;
        if has_overflowed || !trainer.is_done() {
            return Ok(if has_overflowed { Ending::Overflowed } else { Ending::Stopped });
        }
        if let Some(profile) = trainer.profile()? {
            self.out.write(ProfileRow::FILE_NAME, files::to_csv(&profile)?)?;
        }
        Ok(Ending::Done)
    }

    pub fn write_record(&self, record: &Record) -> Result<()> {
        self.out.write(Record::FILE_NAME, serde_json::to_string_pretty(record)? + "\n").map(drop)
    }

    /// Gives false, and writes nothing, if the weights are not numbers.
    fn save(&self, trainer: &mut Trainer, keeps_previous: bool) -> Result<bool> {
        let (out, checkpoint) = (self.out, trainer.checkpoint()?);
        if !checkpoint.is_finite() {
            return Ok(false);
        }
        let bytes = checkpoint.to_bytes();
        if keeps_previous {
            keep_previous(&bytes, out)?;
        }
        out.write(Checkpoint::FILE_NAME, bytes)?;
        // They would describe an earlier run.
        out.remove(Record::FILE_NAME)?;
        out.remove(ProfileRow::FILE_NAME)?;
        out.write(LogRow::FILE_NAME, files::to_csv(trainer.log())?)?;
        Ok(true)
    }
}

/// Keeps the checkpoint in `out` that `job` starts from, unless the job only goes on as before.
fn keep_original(job: &Job, out: &OutputDir) -> Result<()> {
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
    let copy = out.write(&name, bytes)?;
    warn!("the checkpoint will be replaced, so it is kept as {}", copy.display());
    Ok(())
}

/// Keeps another run's checkpoint in `out`, unless it equals the `new` one.
fn keep_previous(new: &[u8], out: &OutputDir) -> Result<()> {
    if let Ok(old) = fs::read(out.path().join(Checkpoint::FILE_NAME))
        && old != new
    {
        let copy = out.write(PREVIOUS_NAME, old)?;
        warn!("the last run's checkpoint is kept as {}", copy.display());
    }
    Ok(())
}

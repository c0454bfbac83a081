//! The folder of a run: its checkpoint, its log and its record. A run never removes another run's checkpoint.
//!
//! The log has the losses by step, and the record the run's summary. A simulated chip also leaves a profile, which says
//! how many cycles each op took.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{EngineKind, Job, LogRow, Record, TrainingLoop};
use crate::{
    checkpoint::{Checkpoint, tensor_file::EncodedFile},
    error::{Failure, refuse},
    files::{self, Contents, Kept, OutputDir, Reservation},
    sim::ProfileRow,
    text::shell_word,
};

const BETWEEN_CHECKPOINTS: Duration = Duration::from_secs(60);
/// The disk space to reserve for the log, the record and the profile.
const SMALL_FILES_BYTES: u64 = 128 << 10;

pub struct RunFolder<'a> {
    out: &'a OutputDir,
    /// How to keep the checkpoint that the folder holds when the run starts.
    kept: Kept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    Stopped,
    /// A weight became NaN or infinite, so the weights were not saved.
    Overflowed,
}

impl<'a> RunFolder<'a> {
    /// Refuses a folder that the run could not write. `from` is the checkpoint that the run starts from.
    pub fn open(out: &'a OutputDir, from: Option<&Path>) -> Result<Self> {
        out.check_model(Checkpoint::FILE_NAME)?;
        out.check([LogRow::FILE_NAME, Record::FILE_NAME, ProfileRow::FILE_NAME])?;
        let is_in_place = from.is_some_and(|from| is_checkpoint_of(out, from));
        Ok(Self { out, kept: if is_in_place { Kept::BeforeFineTuning } else { Kept::Previous } })
    }

    /// Refuses to put a LoRA adapter in the place of its base, the model that it adapts.
    pub fn require_base_kept(&self, job: &Job) -> Result<()> {
        if job.base.as_ref().is_some_and(|base| is_checkpoint_of(self.out, Path::new(&base.name))) {
            refuse!(
                "the adapter would replace its own base in {}: give another folder with --out",
                self.out.path().display()
            );
        }
        Ok(())
    }

    /// Trains until done or until `on_progress` breaks, and saves along the way and at the end.
    /// A disk with no room for the checkpoint is refused before the first step.
    pub fn train(
        &self,
        trainer: &mut TrainingLoop,
        mut on_progress: impl FnMut(&TrainingLoop) -> ControlFlow<()>,
    ) -> Result<Ending> {
        let room = checkpoint_bytes(&trainer.checkpoint()?) + SMALL_FILES_BYTES;
        let mut reservation: Option<Reservation> = Some(self.out.reserve(room)?);
        // Only the first save meets another run's checkpoint. Later ones replace this run's own.
        let mut kept = Some(self.kept);
        let mut saved = Instant::now();
        let mut has_overflowed = false;
        trainer.run(|trainer| {
            let flow = on_progress(trainer);
            let is_last = trainer.is_done() || flow.is_break();
            if !is_last && saved.elapsed() < BETWEEN_CHECKPOINTS {
                return Ok(flow);
            }
            let checkpoint = trainer.checkpoint()?;
            if !checkpoint.is_finite() {
                has_overflowed = true;
                return Ok(ControlFlow::Break(()));
            }
            drop(reservation.take());
            self.save(checkpoint.encode(), kept.take(), trainer)?;
            if !is_last {
                // If the disk is full by now, the next save goes to the system's temporary folder.
                reservation = self.out.reserve(room).ok();
            }
            saved = Instant::now();
            Ok(flow)
        })?;
        if has_overflowed {
            return Ok(Ending::Overflowed);
        }
        if !trainer.is_done() {
            return Ok(Ending::Stopped);
        }
        if let Some(profile) = trainer.profile()? {
            self.write_beside_model(ProfileRow::FILE_NAME, files::to_csv(&profile)?)?;
        }
        Ok(Ending::Done)
    }

    pub fn write_record(&self, record: &Record) -> Result<()> {
        self.write_beside_model(Record::FILE_NAME, serde_json::to_string_pretty(record)? + "\n")
    }

    fn save(&self, checkpoint: EncodedFile, kept: Option<Kept>, trainer: &TrainingLoop) -> Result<()> {
        let written = match kept {
            Some(kept) => self.out.write_model(Checkpoint::FILE_NAME, checkpoint.clone(), kept),
            None => self.out.write(Checkpoint::FILE_NAME, checkpoint.clone()),
        };
        if let Err(error) = written {
            let outcome = match save_elsewhere(checkpoint) {
                Ok(path) => format!(
                    "The model after step {} is saved as {} instead. Move it to a lasting place. --from takes it",
                    trainer.step(),
                    shell_word(&path.to_string_lossy())
                ),
                Err(error) => format!("Nor could the model be saved in the temporary folder: {error:#}"),
            };
            return Err(Failure::Input(format!("{error:#}\n{outcome}")).into());
        }
        // An earlier run's record and profile do not describe this checkpoint.
        self.out.remove(Record::FILE_NAME)?;
        self.out.remove(ProfileRow::FILE_NAME)?;
        self.write_beside_model(LogRow::FILE_NAME, files::to_csv(trainer.log())?)
    }

    fn write_beside_model(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let saved = || format!("the model is saved in {}, but not its {name}", self.out.path().display());
        self.out.write(name, contents).map(drop).with_context(saved)
    }
}

/// Whether `model`, which is a file or a run's folder, is the checkpoint in `out`.
fn is_checkpoint_of(out: &OutputDir, model: &Path) -> bool {
    let own = out.path().join(Checkpoint::FILE_NAME).canonicalize().ok();
    own.is_some() && own == Checkpoint::file(model).canonicalize().ok()
}

/// The size that the checkpoint's file will have after training.
fn checkpoint_bytes(untrained: &Checkpoint) -> u64 {
    let bytes = untrained.encode().byte_count();
    // Values that fit an f32, as first weights from a file and a new optimizer's zeros do, are stored in half the
    // space. Training in float makes them all f64.
    if EngineKind::of(untrained) == EngineKind::Float { 2 * bytes } else { bytes }
}

/// Saves a checkpoint in a new folder under the system's temporary one, which is often on another disk.
fn save_elsewhere(checkpoint: EncodedFile) -> Result<PathBuf> {
    let folder = tempfile::Builder::new().prefix("tapegrad-rescued-").tempdir()?;
    files::write_atomic(&folder.path().join(Checkpoint::FILE_NAME), checkpoint)?;
    Ok(folder.keep().join(Checkpoint::FILE_NAME))
}

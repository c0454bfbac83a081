//! A whole training run: the rehearsal, the steps, the run's folder, and the verdict.
//!
//! A rehearsal is training in software before the run, to see how large each tensor gets and so choose its binary
//! point. The verdict says whether the model has learnt. An observer is the caller's function that is given each report
//! of progress, and may cancel.

use std::{
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    Model, RunInputs, Start,
    inputs::with_points,
    notices::{WARNING_TARGET, note_if_stale},
};
use crate::{
    config::Config,
    error::Failure,
    files::OutputDir,
    train::{
        Ending, EngineKind, Job, Observer, Progress, RunFolder, Stage, Summary, TrainingLoop, unobserved,
    },
};

/// One training run, with its data and first weights loaded.
///
/// ```
/// use std::ops::ControlFlow;
/// use tapegrad::{Config, Stage, Start, Trained, Trainer};
///
/// let config = Config::load("microgpt", &["train.steps=200"])?;
/// let trained = Trainer::new(&config, Start::Random, None)?.run(|progress| {
///     let has_had_enough = progress.stage == Stage::Training && progress.done > 0;
///     if has_had_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
/// })?;
/// let Trained::Cancelled { model, .. } = trained else { panic!("the observer cancelled") };
/// assert!((1..200).contains(&model.steps()));
/// # Ok::<(), anyhow::Error>(())
/// ```
pub struct Trainer {
    job: Job,
    engine: EngineKind,
    /// The saved model that the run starts from, if any.
    start_path: Option<PathBuf>,
    out: Option<OutputDir>,
}

/// How a training run ended.
#[derive(Debug)]
#[non_exhaustive]
pub enum Trained {
    /// The run took all its steps. The summary's verdict says whether the model has learnt.
    #[non_exhaustive]
    Finished {
        model: Model,
        summary: Box<Summary>,
        /// The samples in the run's `run.json`. A run that is not saved draws none.
        samples: Vec<String>,
    },
    /// The observer cancelled `stage`, after the rehearsal. A [`Trainer`] that starts from `model` takes the steps
    /// that are left.
    #[non_exhaustive]
    Cancelled { model: Model, stage: Stage },
    /// A float run's weights became NaN or infinite, so there is no model.
    #[non_exhaustive]
    Overflowed { summary: Box<Summary> },
}

impl Trained {
    /// The model and the summary of a run that finished. A run that did not is a [`Failure`].
    pub fn finished(self) -> Result<(Model, Summary)> {
        match self {
            Self::Finished { model, summary, .. } => Ok((model, *summary)),
            Self::Cancelled { stage, .. } => Err(stage.interruption().into()),
            Self::Overflowed { summary } => Err(summary.overflow().into()),
        }
    }
}

impl Trainer {
    /// Reads the config's data and the first weights. `chip_file` is the `chip.toml` of a chip that exists, in place of
    /// the config's `[hardware]`. The engine is golden, which is the chip's arithmetic in software, and nothing is
    /// saved.
    pub fn new(config: &Config, start: Start, chip_file: Option<&Path>) -> Result<Self> {
        Self::of(&RunInputs::new(config, start, chip_file)?)
    }

    /// [`Self::new`], for inputs that may have data in memory.
    pub fn of(inputs: &RunInputs) -> Result<Self> {
        let start_path = inputs.start.path().map(PathBuf::from);
        Ok(Self { job: inputs.job()?, engine: EngineKind::Golden, start_path, out: None })
    }

    /// Chooses what does the arithmetic.
    pub fn engine(self, engine: EngineKind) -> Self {
        Self { engine, ..self }
    }

    /// Has the run keep its checkpoint, log and record in `folder`, as `tapegrad train` does. It saves every minute,
    /// and when it ends or is cancelled. A folder with files in the way is refused now.
    pub fn save_to(self, folder: impl AsRef<Path>) -> Result<Self> {
        let out = OutputDir::new(folder.as_ref(), "train");
        RunFolder::open(&out, self.start_path.as_deref())?.require_base_kept(&self.job)?;
        Ok(Self { out: Some(out), ..self })
    }

    pub(crate) fn job(&self) -> &Job {
        &self.job
    }

    /// Rehearses if the config gives widths without binary points, trains, scores the held-out data and judges the run.
    ///
    /// `observer` hears of each stage. If it cancels the rehearsal there is no model yet, so the error is
    /// [`Failure::Interrupted`]. If it cancels a later stage, the result is [`Trained::Cancelled`].
    pub fn run(self, mut observer: impl FnMut(Progress) -> ControlFlow<()>) -> Result<Trained> {
        let Self { job, engine, start_path, out } = self;
        let folder = out.as_ref().map(|out| RunFolder::open(out, start_path.as_deref())).transpose()?;
        let context = job.config.model.context;
        let mut observer = |progress| observer(Progress { context, ..progress });
        let job = if engine == EngineKind::Float { job } else { with_points(job, &mut observer)? };
        let mut training = TrainingLoop::new(job, engine)?;

        let ending = take_steps(&mut training, folder.as_ref(), &mut observer)?;
        if ending == Ending::Overflowed {
            return Ok(Trained::Overflowed { summary: summary_of(&mut training, &mut unobserved)?.into() });
        }
        if let Some(out) = &out {
            note_if_stale(out);
        }
        let model = Model::trained(training.checkpoint()?, training.job().dataset.clone());
        if ending == Ending::Stopped {
            return Ok(Trained::Cancelled { model, stage: Stage::Training });
        }

        let mut stage = Stage::Scoring;
        let summary = summary_of(&mut training, &mut |progress| {
            stage = progress.stage;
            observer(progress)
        });
        let summary = match summary {
            Ok(summary) => summary,
            Err(error) if matches!(error.downcast_ref(), Some(Failure::Interrupted(_))) => {
                return Ok(Trained::Cancelled { model, stage });
            }
            Err(error) => return Err(error),
        };
        let Some(folder) = folder else {
            return Ok(Trained::Finished { model, summary: summary.into(), samples: Vec::new() });
        };
        let record = training.record(summary)?;
        folder.write_record(&record)?;
        Ok(Trained::Finished { model, summary: record.summary.into(), samples: record.samples })
    }
}

/// The run's summary. A run that holds nothing out is judged on examples that it has trained on. Their scores would
/// flatter the model, and are left out.
fn summary_of(training: &mut TrainingLoop, observer: &mut Observer<'_>) -> Result<Summary> {
    let summary = training.summary(observer)?;
    if !training.job().dataset.holds_nothing_out {
        return Ok(summary);
    }
    Ok(Summary {
        heldout_loss: None,
        frequency_loss: None,
        heldout_accuracy: None,
        commonest_accuracy: None,
        heldout_rmse: None,
        warnings: summary.warnings.iter().map(|warning| warning.replace("held-out loss", "loss")).collect(),
        ..summary
    })
}

/// Trains until the job is done or `observer` cancels. With a `folder`, it saves along the way.
fn take_steps(
    training: &mut TrainingLoop,
    folder: Option<&RunFolder<'_>>,
    observer: &mut Observer<'_>,
) -> Result<Ending> {
    let total = training.job().config.train.steps;
    if observer(Progress::new(Stage::Training, training.step(), total)).is_break() {
        return Ok(Ending::Stopped);
    }
    let mut early_warnings = EarlyWarnings { started: Instant::now(), checked_tenth: None, are_given: false };
    let mut report = |training: &TrainingLoop| {
        let loss = Some(training.recent_loss());
        let flow = observer(Progress { loss, ..Progress::new(Stage::Training, training.step(), total) });
        early_warnings.check(training);
        flow
    };
    if let Some(folder) = folder {
        return folder.train(training, report);
    }
    training.run(|training| Ok(report(training)))?;
    Ok(if !training.checkpoint()?.is_finite() {
        Ending::Overflowed
    } else if training.is_done() {
        Ending::Done
    } else {
        Ending::Stopped
    })
}

/// Warns once if a long run is going wrong, so that the user can stop it. It checks in each tenth of the run.
struct EarlyWarnings {
    started: Instant,
    checked_tenth: Option<u64>,
    are_given: bool,
}

impl EarlyWarnings {
    /// A shorter run gets its warnings only at its end.
    const WORTH_STOPPING: Duration = Duration::from_secs(60);

    fn check(&mut self, training: &TrainingLoop) {
        let job = training.job();
        let tenth = Some(training.step() * 10 / job.config.train.steps);
        if self.are_given || tenth == self.checked_tenth {
            return;
        }
        self.checked_tenth = tenth;
        let share_done = (training.step() - job.first_step) as f64 / job.steps_left() as f64;
        let expected_seconds = self.started.elapsed().as_secs_f64() / share_done;
        if expected_seconds > Self::WORTH_STOPPING.as_secs_f64() {
            let warnings = training.warnings();
            warnings.iter().for_each(|warning| log::warn!(target: WARNING_TARGET, "{warning}"));
            self.are_given = !warnings.is_empty();
        }
    }
}

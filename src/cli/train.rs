//! `tapegrad train`: trains a model, shows the run, and saves it when a signal arrives.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use indicatif::HumanCount;
use serde::Serialize;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
};

use super::{
    console::{note, say},
    flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag, OutFlag},
    progress::shown,
};
use crate::{
    api::{Trained, Trainer},
    checkpoint::Checkpoint,
    error::Failure,
    text::{counted, shell_word, significant},
    train::{EngineKind, Job, Stage, Summary, Verdict},
};

/// Train a model, by default on the generated chip in Verilator
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigFlags,
    /// What does the arithmetic
    #[arg(long, value_enum, ignore_case = true, default_value = "rtl")]
    engine: EngineKind,
    #[command(flatten)]
    from: FromFlags,
    #[command(flatten)]
    chip: ChipFlag,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

/// Whether a signal has asked the run to stop.
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// What `--json` prints.
#[derive(Serialize)]
struct RunReport<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    samples: &'a [String],
    /// `None` if there was nothing worth saving.
    checkpoint: Option<&'a str>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { config, engine, from, chip, out, json } = arguments;
    let folder = out.path(config.name());
    let trainer = Trainer::of(&config.inputs_with(&from, &chip)?)?.engine(engine).save_to(&folder)?;
    let job = trainer.job();
    announce(job, engine);
    let guessing_loss = job.guessing_loss();
    let clock_mhz = job.chip.as_ref().map_or(job.config.hardware.clock_mhz, |chip| chip.clock_mhz());
    let path = folder.join(Checkpoint::FILE_NAME).display().to_string();

    match run_until_interrupted(trainer)? {
        Trained::Finished { summary, samples, .. } => {
            summary.warnings.iter().for_each(|warning| note!("warning: {warning}"));
            let report = RunReport { summary: &summary, samples: &samples, checkpoint: Some(&path) };
            json.print(&report, || print(&report, guessing_loss, clock_mhz))?;
            require_success(summary.verdict)
        }
        Trained::Cancelled { model, stage: Stage::Training } => Err(Failure::Interrupted(format!(
            "interrupted after step {}. To continue, run the same command with --from {}",
            model.steps(),
            shell_word(&path)
        ))
        .into()),
        Trained::Cancelled { stage, .. } => Err(Failure::Interrupted(format!(
            "{}. The trained model is in {path}. data.heldout_tokens makes scoring shorter",
            stage.interruption()
        ))
        .into()),
        Trained::Overflowed { summary } => {
            json.print(&RunReport { summary: &summary, samples: &[], checkpoint: None }, || {})?;
            Err(summary.overflow().into())
        }
    }
}

/// Runs the trainer with its progress shown, and cancels it when a signal arrives.
///
/// Until training starts there is nothing to save, so signals are not caught, and end the program at once.
fn run_until_interrupted(trainer: Trainer) -> Result<Trained> {
    let mut show = shown();
    let mut watching: Option<Result<()>> = None;
    let trained = trainer.run(|progress| {
        let is_training = progress.stage == Stage::Training;
        if is_training && watching.is_none() {
            if watching.insert(watch_for_interruption()).is_err() {
                return ControlFlow::Break(());
            }
            return show(progress);
        }
        let is_interrupted = INTERRUPTED.load(Ordering::Relaxed);
        // The steps that have been taken are still shown, but no later stage is announced.
        if is_training || !is_interrupted {
            show(progress)?;
        }
        if is_interrupted { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    watching.transpose()?;
    trained
}

/// Gives exit status 1 for a run that diverged or stalled. Its warnings have said why.
fn require_success(verdict: Verdict) -> Result<()> {
    if verdict.is_failure() { Err(Failure::Check(format!("the run {verdict}")).into()) } else { Ok(()) }
}

/// Says what is about to be trained, and warns if that will take hours.
fn announce(job: &Job, engine: EngineKind) {
    let all = job.config.model.parameter_count();
    let learning = job.config.trainable_count();
    let frozen = if learning == all { String::new() } else { format!(" of a model of {}", HumanCount(all)) };
    let numerics = &job.config.numerics;
    let is_in_blocks = engine != EngineKind::Float && !numerics.is_fixed();
    let format = if is_in_blocks { format!(" in {}", numerics.format) } else { String::new() };
    note!(
        "Training {} weights{frozen} on {} ({} examples) at a rate of {}, with the {engine} engine{format}",
        HumanCount(learning),
        job.dataset.name,
        HumanCount(job.dataset.training_count() as u64),
        job.config.train.peak_rate()
    );
    let hours = job.seconds_per_step(engine) * job.steps_left() as f64 / 3600.0;
    if hours >= 1.0 {
        let faster = match engine {
            EngineKind::Rtl => {
                "--engine golden gives the same weights far sooner, and `tapegrad diff` checks a few steps on the RTL. "
            }
            _ => "",
        };
        let hours = HumanCount(hours.ceil() as u64);
        note!(
            "warning: this will take hours, very roughly {hours}. {faster}Ctrl-C saves a checkpoint to continue from"
        );
    }
}

/// After a first signal (Ctrl-C, a scheduler's SIGTERM or a closed terminal's SIGHUP), the run finishes the steps
/// under way and saves. A second signal ends the program at once, unless it is SIGHUP, which a shell may send twice.
fn watch_for_interruption() -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    std::thread::spawn(move || {
        for signal in signals.forever() {
            if INTERRUPTED.swap(true, Ordering::Relaxed) && signal != SIGHUP {
                std::process::exit(Failure::Interrupted(String::new()).exit_status().into());
            }
            note!("\nSaving a checkpoint after this step. Ctrl-C again stops at once");
        }
    });
    Ok(())
}

fn print(report: &RunReport<'_>, guessing_loss: f64, clock_mhz: f64) {
    let RunReport { summary, samples, checkpoint } = report;
    let steps = counted(summary.steps, "step");
    let tokens = counted(summary.tokens, "token");
    say!("Trained        {steps}, {tokens}, in {:.2} s", summary.train_seconds);
    say!(
        "Held-out loss  {:.4} (guessing scores {guessing_loss:.4}, and the targets' frequencies {:.4})",
        summary.heldout_loss.unwrap_or(f64::NAN),
        summary.frequency_loss.unwrap_or(f64::NAN)
    );
    summary
        .unseen_loss
        .inspect(|loss| say!("               {loss:.4} on those that are not also trained on"));
    if let (Some(accuracy), Some(commonest)) = (summary.heldout_accuracy, summary.commonest_accuracy) {
        say!(
            "Accuracy       {:.1}% (the commonest answer scores {:.1}%)",
            100.0 * accuracy,
            100.0 * commonest
        );
    }
    summary.heldout_rmse.inspect(|&error| say!("Error          {} (RMSE)", significant(error)));
    say!("Verdict        {}", summary.verdict);
    print_samples(samples);
    if let (Some(cycles), Some(multipliers), Some(utilization)) =
        (summary.cycles, summary.multipliers, summary.utilization)
    {
        say!(
            "Cycles         {} ({} a token), or {:.3} s at {clock_mhz} MHz; multipliers: {multipliers}, {:.0}% busy",
            HumanCount(cycles),
            HumanCount((cycles as f64 / summary.tokens as f64).round() as u64),
            cycles as f64 / (clock_mhz * 1e6),
            100.0 * utilization
        );
        say!("RTL            bit-exact: every weight from the RTL equals the golden model's");
    }
    if summary.engine != EngineKind::Float {
        say!("Saturations    {}", HumanCount(summary.saturations));
    }
    checkpoint.inspect(|checkpoint| say!("Checkpoint     {checkpoint}"));
}

fn print_samples(samples: &[String]) {
    const NEXT_LINE: &str = "\n               ";
    // Commas would not show where one sentence ends and the next starts.
    let are_phrases = samples.iter().any(|sample| sample.contains([' ', ',']));
    match samples {
        [] => {}
        [text] => say!("Sample         {}", text.replace('\n', NEXT_LINE)),
        _ => say!("Samples        {}", samples.join(if are_phrases { NEXT_LINE } else { ", " })),
    }
}

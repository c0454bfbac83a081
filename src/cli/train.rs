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
    flags::{ChipFlag, ConfigFlags, FromFlags, JsonFlag, OutFlag},
    progress::{Progress, shown_for_context, with_points},
    report::note_if_stale,
};
use crate::{
    checkpoint::Checkpoint,
    cli::console::{note, say},
    error::Failure,
    text::shell_word,
    train::{Ending, EngineKind, Job, RunFolder, Summary, Trainer, Verdict, unobserved},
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

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    samples: &'a [String],
    /// `None` if there was nothing worth saving.
    checkpoint: Option<&'a str>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { config, engine, from, chip, out, json } = arguments;
    let job = config.job_on(&chip, &from)?;
    let out = out.folder("train", config.name());
    let folder = RunFolder::open(&out, from.from.as_deref())?;
    folder.require_base_kept(&job)?;
    announce(&job, engine);
    let job = if engine == EngineKind::Float { job } else { with_points(job)? };
    let mut trainer = Trainer::new(job, engine)?;
    let path = out.path().join(Checkpoint::FILE_NAME).display().to_string();

    watch_for_interruption()?;
    let mut progress = Progress::new(trainer.step(), trainer.job().config.train.steps)?;
    let ending = folder.train(&mut trainer, move |trainer| {
        progress.update(trainer);
        if INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if ending == Ending::Overflowed {
        return overflowed(&mut trainer, &json);
    }
    note_if_stale(&out);
    if ending == Ending::Stopped {
        let message = format!(
            "interrupted after step {}. To continue, run the same command with --from {}",
            trainer.step(),
            shell_word(&path)
        );
        return Err(Failure::Interrupted(message).into());
    }

    let summary = summarize(&mut trainer, &path)?;
    let record = trainer.record(summary)?;
    folder.write_record(&record)?;
    record.summary.warnings.iter().for_each(|warning| note!("warning: {warning}"));
    let report = Report { summary: &record.summary, samples: &record.samples, checkpoint: Some(&path) };
    json.print(&report, || print(trainer.job(), &report))?;
    require_success(record.summary.verdict)
}

/// Gives exit status 1 for a run that diverged or stalled. Its warnings have said why.
fn require_success(verdict: Verdict) -> Result<()> {
    if verdict.is_failure() { Err(Failure::Check(format!("the run {verdict}")).into()) } else { Ok(()) }
}

/// Scores and judges the trained model, whose checkpoint is at `path`, unless a signal stops that.
fn summarize(trainer: &mut Trainer, path: &str) -> Result<Summary> {
    let mut show = shown_for_context(trainer.job().config.model.context);
    let mut observer = move |progress| {
        if INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { show(progress) }
    };
    trainer.summary(&mut observer).map_err(|error| match error.downcast_ref() {
        Some(Failure::Interrupted(message)) => Failure::Interrupted(format!(
            "{message}. The trained model is in {path}. data.heldout_tokens makes scoring shorter"
        ))
        .into(),
        _ => error,
    })
}

/// Ends a float run whose weights are no longer numbers.
fn overflowed(trainer: &mut Trainer, json: &JsonFlag) -> Result<()> {
    let summary = trainer.summary(&mut unobserved)?;
    json.print(&Report { summary: &summary, samples: &[], checkpoint: None }, || {})?;
    let (step, warnings) = (trainer.step(), summary.warnings.join("\n"));
    Err(Failure::Check(format!(
        "after step {step} the weights are no longer numbers, so they are not saved\n{warnings}"
    ))
    .into())
}

fn announce(job: &Job, engine: EngineKind) {
    let (all, learning) = (job.config.model.parameter_count(), job.config.trainable_count());
    let frozen = if learning == all { String::new() } else { format!(" of a model of {}", HumanCount(all)) };
    note!(
        "Training {} weights{frozen} on {} ({} examples) at a rate of {}, with the {engine} engine",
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

/// The first Ctrl-C, a scheduler's SIGTERM or a closed terminal waits for the steps under way. A second
/// signal does not, unless it is a hangup, which a shell may send twice.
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

fn print(job: &Job, report: &Report<'_>) {
    let Report { summary, samples, checkpoint } = report;
    let guessing = job.guessing_loss();
    let (steps, tokens) = (HumanCount(summary.steps), HumanCount(summary.tokens));
    say!("Trained        {steps} steps, {tokens} tokens, in {:.2} s", summary.train_seconds);
    say!(
        "Held-out loss  {:.4} (guessing scores {guessing:.4}, and the targets' frequencies {:.4})",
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
    say!("Verdict        {}", summary.verdict);
    match samples {
        [text] => say!("Sample         {}", text.replace('\n', "\n               ")),
        _ => say!("Samples        {}", samples.join(", ")),
    }
    if let (Some(cycles), Some(multipliers), Some(utilization)) =
        (summary.cycles, summary.multipliers, summary.utilization)
    {
        let clock = job.chip.as_ref().map_or(job.config.hardware.clock_mhz, |chip| chip.clock_mhz);
        say!(
            "Cycles         {} ({} a token), or {:.3} s at {clock} MHz; multipliers: {multipliers}, {:.0}% busy",
            HumanCount(cycles),
            HumanCount((cycles as f64 / summary.tokens as f64).round() as u64),
            cycles as f64 / (clock * 1e6),
            100.0 * utilization
        );
        say!("RTL            bit-exact: every weight from the RTL equals the golden model's");
    }
    if summary.engine != EngineKind::Float {
        say!("Saturations    {}", HumanCount(summary.saturations));
    }
    checkpoint.inspect(|checkpoint| say!("Checkpoint     {checkpoint}"));
}

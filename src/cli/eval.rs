//! `tapegrad eval`: prints a model's loss on a file.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;

use super::{
    console::{note, say},
    flags::JsonFlag,
    model::CheckpointFlags,
    progress::shown,
};
use crate::{api::Evaluation, data::Corpus, text::significant, train::EngineKind};

/// Give a model's loss on all of a file, and a classifier's accuracy
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    checkpoint: CheckpointFlags,
    /// The text or records to score
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    // Opening a model may download it, so a file that cannot be read is refused first.
    let corpus = Corpus::load(Some(&arguments.data))?;
    let evaluation = arguments.checkpoint.open(Some(&arguments.data))?.evaluate_corpus(&corpus, shown())?;
    for warning in &evaluation.warnings {
        note!("warning: {warning}. --engine float gives the loss without that");
    }
    arguments.json.print(&evaluation, || print(&evaluation))
}

fn print(evaluation: &Evaluation) {
    let targets = HumanCount(evaluation.targets);
    let examples = HumanCount(evaluation.examples);
    let loss = evaluation.loss;
    match evaluation.rmse {
        Some(error) => {
            say!("Error {} (RMSE), or a loss of {loss:.4}, over {examples} examples", significant(error))
        }
        None => say!("Loss {loss:.4} nats a target, over {targets} targets in {examples} examples"),
    }
    if let Some(accuracy) = evaluation.accuracy {
        say!(
            "Accuracy {:.1}%: {} of the {examples} examples",
            100.0 * accuracy,
            HumanCount(evaluation.exact_examples)
        );
    }
    if let Some(share) = evaluation.exact_match {
        let exact = HumanCount(evaluation.exact_examples);
        say!("Exactly right: {exact} of the {examples} completions, or {:.1}%", 100.0 * share);
    }
    if evaluation.engine != EngineKind::Float {
        say!("Saturations: {}", HumanCount(evaluation.saturations));
    }
}

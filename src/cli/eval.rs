use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;
use serde_json::json;

use super::{
    flags::{JsonFlag, print_notices},
    model::CheckpointFlags,
    progress::Count,
};
use crate::{
    cli::console::{note, say},
    data::{Corpus, Dataset},
    train::{EngineKind, Score, Work, heavy_saturations, score_completions},
};

/// Give a model's loss on all of a file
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
    let checkpoint = arguments.checkpoint.read(Some(&arguments.data))?;
    let corpus = Corpus::load(Some(&arguments.data))?;
    let dataset = Dataset::new(&corpus, &checkpoint.config, checkpoint.vocabulary.clone())?;
    print_notices(&dataset);
    let (engine, mut runner) = arguments.checkpoint.runner(&checkpoint)?;
    let (mut scoring, mut work) = (Count::scoring(dataset.all().len(), &checkpoint.config)?, Work::default());
    let examples = dataset.all().inspect(move |_| scoring.update()).inspect(|example| {
        work.examples += 1;
        work.tokens += example.tokens.len() as u64;
    });
    let Score { loss, examples, targets, exact } =
        score_completions(|tokens| runner.logits(tokens), examples, checkpoint.vocabulary.end())?;
    let saturations = runner.software.scoring_saturations();
    for (_, fact) in heavy_saturations(runner.software.graph(), &saturations, work) {
        note!("warning: {fact}. --engine float gives the loss without that");
    }
    let mut result = json!({
        "engine": engine,
        "loss": loss,
        "examples": examples,
        "targets": targets,
        "saturations": saturations.total,
    });
    let exact_match = checkpoint.config.data.prompt_column.is_some().then(|| exact as f64 / examples as f64);
    if let Some(share) = exact_match {
        result["exact_match"] = share.into();
    }
    arguments.json.print(&result, || {
        let (targets, examples) = (HumanCount(targets), HumanCount(examples));
        say!("Loss {loss:.4} nats a target, over {targets} targets in {examples} examples");
        if let Some(share) = exact_match {
            say!(
                "Exactly right: {} of the {examples} completions, or {:.1}%",
                HumanCount(exact),
                100.0 * share
            );
        }
        if engine != EngineKind::Float {
            say!("Saturations: {}", HumanCount(saturations.total));
        }
    })
}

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
    checkpoint::Checkpoint,
    cli::console::{note, say},
    data::{Corpus, Dataset},
    train::{EngineKind, Score, Work, Writer, heavy_saturations, score_records},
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
    let corpus = Corpus::load(Some(&arguments.data))?;
    let read =
        |checkpoint: &Checkpoint| Dataset::new(&corpus, &checkpoint.config, checkpoint.vocabulary.clone());
    let checkpoint = arguments
        .checkpoint
        .read(Some(&arguments.data), |checkpoint| Ok(read(checkpoint)?.longest_line()))?;
    let dataset = read(&checkpoint)?;
    print_notices(&dataset);
    let (engine, mut runner) = arguments.checkpoint.runner(&checkpoint)?;
    let mut scoring = Count::scoring(dataset.all().len(), &checkpoint.config)?;
    let mut work = Work::default();
    let logits = |tokens: &[u32]| {
        scoring.update();
        work.examples += 1;
        work.tokens += tokens.len() as u64;
        runner.logits(tokens)
    };
    let writer = Writer { vocabulary: &checkpoint.vocabulary, context: checkpoint.config.model.context };
    let Score { loss, examples, targets, exact } =
        score_records(logits, dataset.all_records(), dataset.has_prompts().then_some(writer))?;
    drop(scoring);
    let saturations = runner.software.scoring_saturations();
    for (_, fact) in heavy_saturations(runner.software.graph(), &saturations, work) {
        note!("warning: {fact}. --engine float gives the loss without that");
    }
    let mut result = json!({
        "engine": engine,
        "loss": loss,
        "examples": examples,
        "targets": targets,
        "shortened_prompts": dataset.shortened_prompts,
        "unknown_symbols": dataset.unknown_symbols,
        "saturations": saturations.total,
    });
    let exact_match = dataset.has_prompts().then(|| exact as f64 / examples as f64);
    if let Some(share) = exact_match {
        result["exact_match"] = share.into();
    }
    arguments.json.print(&result, || {
        let targets = HumanCount(targets);
        let examples = HumanCount(examples);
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

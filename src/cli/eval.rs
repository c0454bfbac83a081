use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanCount;
use serde_json::json;

use super::flags::{CheckpointFlags, JsonFlag, print_notices};
use crate::{
    console::say,
    data::{Corpus, Dataset},
    run::{Score, score},
};

/// Give a checkpoint's loss on all of a file
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    checkpoint: CheckpointFlags,
    /// The text to score
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let checkpoint = arguments.checkpoint.read()?;
    let corpus = Corpus::load(Some(&arguments.data))?;
    let dataset = Dataset::new(&corpus, &checkpoint.config, checkpoint.vocabulary.clone())?;
    print_notices(&dataset);
    let (engine, mut runner) = arguments.checkpoint.runner(&checkpoint)?;
    let Score { loss, examples, targets } = score(|tokens| runner.logits(tokens), dataset.all())?;
    let result = json!({ "engine": engine, "loss": loss, "examples": examples, "targets": targets });
    arguments.json.print(&result, || {
        say!(
            "Loss {loss:.4} nats a target, over {} targets in {} examples",
            HumanCount(targets),
            HumanCount(examples)
        );
    })
}

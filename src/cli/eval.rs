use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use super::flags::{CheckpointFlags, JsonFlag, print_notices};
use crate::{
    config::Config,
    console::{note, say},
    data::{Corpus, Dataset, Example},
    run::{Score, score},
};

/// Give a checkpoint's loss on all of a file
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
    let checkpoint = arguments.checkpoint.read()?;
    let corpus = Corpus::load(Some(&arguments.data))?;
    let dataset = Dataset::new(&corpus, &checkpoint.config, checkpoint.vocabulary.clone())?;
    print_notices(&dataset);
    let (engine, mut runner) = arguments.checkpoint.runner(&checkpoint)?;
    let examples = with_progress(dataset.all(), &checkpoint.config)?;
    let Score { loss, examples, targets, exact } = score(|tokens| runner.logits(tokens), examples)?;
    let mut result = json!({ "engine": engine, "loss": loss, "examples": examples, "targets": targets });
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
    })
}

/// Shows a bar in a terminal. Scoring that is large or slow also gets a line for each tenth, wherever it runs.
fn with_progress(
    examples: impl ExactSizeIterator<Item = Example>,
    config: &Config,
) -> Result<impl Iterator<Item = Example>> {
    const MANY_TOKENS: u64 = 1_000_000;
    const LONG_SILENCE: Duration = Duration::from_secs(2);
    let count = examples.len() as u64;
    let style = ProgressStyle::with_template("{bar:30} {human_pos}/{human_len}  {eta} left")?;
    let bar = ProgressBar::new(count).with_style(style).with_finish(ProgressFinish::AndClear);
    let (is_large, mut last_tenth) = (count * config.model.context as u64 >= MANY_TOKENS, None);
    Ok((0..).zip(examples).map(move |(done, example)| {
        bar.set_position(done);
        let tenth = Some(done * 10 / count);
        if tenth != last_tenth && (is_large || bar.elapsed() > LONG_SILENCE) {
            last_tenth = tenth;
            bar.suspend(|| note!("scored {} of {} examples", HumanCount(done), HumanCount(count)));
        }
        example
    }))
}

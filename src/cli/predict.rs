//! `tapegrad predict`: prints the label that a model with a head gives to each example of a file.

use std::path::PathBuf;

use anyhow::Result;

use super::{console::say, flags::JsonFlag, model::CheckpointFlags, progress::shown};
use crate::{
    api::Predictions,
    data::{Corpus, Label},
    text::inert,
};

/// Give each example of a file its label, as CSV with each class's probability
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    checkpoint: CheckpointFlags,
    /// The readings or texts, which need no labels
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    // Opening a model may download it, so a file that cannot be read is refused first.
    let corpus = Corpus::load(Some(&arguments.data))?;
    let predictions =
        arguments.checkpoint.open(Some(&arguments.data))?.predictor()?.predict_corpus(&corpus, shown())?;
    let table = to_csv(&predictions)?;
    arguments.json.print(&predictions, || say!("{}", table.trim_end()))
}

pub fn to_csv(Predictions { labels, classes, probabilities }: &Predictions) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(["label".into()].into_iter().chain(classes.iter().cloned().map(inert)))?;
    for (index, label) in labels.iter().enumerate() {
        let label = match label {
            Label::Class(class) => inert(class.clone()),
            Label::Number(number) => format!("{number:?}"),
        };
        let shares =
            probabilities.get(index).into_iter().flatten().map(|probability| format!("{probability:.6}"));
        writer.write_record([label].into_iter().chain(shares))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

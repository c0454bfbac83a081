//! `tapegrad export`: writes a model in Hugging Face's formats.

use anyhow::Result;

use super::{
    console::{note, say},
    flags::{JsonFlag, OutFlag},
    model::ModelFlags,
};
use crate::api::ModelOptions;

/// Write a model for Hugging Face transformers, or a LoRA run as a PEFT adapter
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    model: ModelFlags,
    /// Write the whole model, with the adapters added to its weights
    #[arg(long)]
    merge: bool,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut model = arguments.model.open(ModelOptions::default())?;
    if arguments.merge {
        if !model.has_adapters() {
            note!("note: --merge has no effect, since the model has no adapters");
        }
        model = model.merged();
    }
    let export = model.export(arguments.out.path("export"))?;
    arguments.json.print(&export, || {
        let folder = &export.folder;
        let how = match &export.base {
            Some(base) => format!("onto {base} with PeftModel.from_pretrained"),
            None if model.config().model.task.is_some() => {
                "with AutoModelForSequenceClassification.from_pretrained".into()
            }
            None => "with AutoModelForCausalLM.from_pretrained".into(),
        };
        say!("Wrote {folder}. Load it {how}, and its tokenizer with AutoTokenizer.from_pretrained")
    })
}

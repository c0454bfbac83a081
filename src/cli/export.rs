use anyhow::Result;
use serde_json::json;

use super::{
    console::{note, say},
    flags::{JsonFlag, OutFlag},
    model::ModelFlags,
};
use crate::hub;

/// Write a GPT-2-shaped or Llama-shaped model for Hugging Face transformers, or a LoRA run as a PEFT adapter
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
    let mut checkpoint = arguments.model.open(&[], None)?.checkpoint;
    checkpoint.set_context(checkpoint.known_context())?;
    match (arguments.merge, checkpoint.config.train.lora_rank) {
        (true, 0) => note!("note: --merge has no effect, since the model has no adapters"),
        (true, _) => checkpoint.merge(),
        (false, _) => {}
    }
    let files = hub::export(&checkpoint)?;
    let out = arguments.out.folder("export", "export");
    out.write_all(&files)?;
    let folder = out.path().to_string_lossy();
    arguments.json.print(&json!({ "folder": folder }), || {
        let how = match &checkpoint.base {
            Some(base) => format!("onto {} with PeftModel.from_pretrained", base.name),
            None => "with AutoModelForCausalLM.from_pretrained".into(),
        };
        say!("Wrote {folder}. Load it {how}, and its tokenizer with AutoTokenizer.from_pretrained")
    })
}

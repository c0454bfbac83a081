use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::flags::{JsonFlag, OutFlag};
use crate::{
    checkpoint::{self, Checkpoint},
    cli::console::say,
};

/// Write a GPT-2-shaped model as a folder that Hugging Face transformers loads
#[derive(clap::Args)]
pub struct Arguments {
    /// A model.safetensors from `train`, or its folder
    checkpoint: PathBuf,
    #[command(flatten)]
    out: OutFlag,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let files = checkpoint::export(&Checkpoint::read(&arguments.checkpoint)?)?;
    let out = arguments.out.folder("export", "export");
    out.write_all(&files)?;
    let folder = out.path().to_string_lossy();
    arguments.json.print(&json!({ "folder": folder }), || {
        say!("Wrote {folder}. Load it with AutoModelForCausalLM.from_pretrained and AutoTokenizer.from_pretrained");
    })
}

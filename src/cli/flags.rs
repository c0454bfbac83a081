//! The flags that commands share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::console::say;
use crate::{
    api::{RunInputs, Start, read_chip_file},
    config::Config,
    files::OutputDir,
};

#[derive(Args)]
pub struct ConfigFlags {
    #[arg(help = format!("A TOML file, or a preset: {}", crate::config::preset_names()))]
    pub config: PathBuf,
    /// Change one key of the config; may be repeated
    #[arg(long, value_name = "TABLE.KEY=VALUE")]
    pub set: Vec<String>,
    /// The text or readings to learn from, in place of data.path or the built-in data
    #[arg(long, value_name = "FILE")]
    pub data: Option<PathBuf>,
}

impl ConfigFlags {
    /// The config with `--set` and `--data` applied. Its `model.vocab` may still be missing.
    pub fn config(&self) -> Result<Config> {
        let mut config = Config::load(&self.config, &Vec::from_iter(self.set.iter().map(String::as_str)))?;
        config.data.path = self.data.clone().or(config.data.path);
        Ok(config)
    }

    /// What the flags describe, from random weights and on the config's own chip.
    pub fn inputs(&self) -> Result<RunInputs> {
        Ok(RunInputs::from(self.config()?).with_settings(self.set.clone()))
    }

    /// What the flags describe, with the first weights that `from` names, and on the chip that `chip` names.
    pub fn inputs_with(&self, from: &FromFlags, chip: &ChipFlag) -> Result<RunInputs> {
        let chip = read_chip_file(chip.chip.as_deref(), &self.set)?;
        Ok(RunInputs { start: from.start(), chip, ..self.inputs()? })
    }

    /// The preset's name, or the file's without its extension.
    pub fn name(&self) -> &Path {
        Path::new(self.config.file_stem().unwrap_or_default())
    }
}

#[derive(Args)]
pub struct FromFlags {
    /// Start from a checkpoint, a Hugging Face folder or a name on the hub. An unfinished run is continued
    // After Ctrl-C the user is told to add a --from to the same command, so the last --from wins.
    #[arg(long, value_name = "MODEL", overrides_with = "from")]
    from: Option<PathBuf>,
    /// Where the base of an adapter is, if it has moved
    #[arg(long, value_name = "MODEL", requires = "from")]
    base: Option<PathBuf>,
}

impl FromFlags {
    pub fn start(&self) -> Start {
        self.from.clone().map_or(Start::Random, |path| Start::Saved { path, base: self.base.clone() })
    }
}

#[derive(Args)]
pub struct ChipFlag {
    /// Target the chip that this chip.toml describes, in place of [hardware]
    #[arg(long, value_name = "FILE")]
    pub chip: Option<PathBuf>,
}

#[derive(Args)]
pub struct OutFlag {
    /// Where to write [default: under build/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

impl OutFlag {
    /// The folder that `--out` names, or else `default` under `build/`.
    pub fn path(&self, default: impl AsRef<Path>) -> PathBuf {
        self.out.clone().unwrap_or_else(|| Path::new("build").join(default))
    }

    /// [`Self::path`], as the folder that `command` writes in.
    pub fn folder(&self, command: &'static str, default: impl AsRef<Path>) -> OutputDir {
        OutputDir::new(self.path(default), command)
    }
}

#[derive(Args)]
pub struct JsonFlag {
    /// Print the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

impl JsonFlag {
    /// Prints `result` as JSON if that was asked for, and otherwise calls `for_people`.
    pub fn print(&self, result: &impl Serialize, for_people: impl FnOnce()) -> Result<()> {
        if self.json {
            say!("{}", serde_json::to_string_pretty(result)?);
        } else {
            for_people();
        }
        Ok(())
    }
}

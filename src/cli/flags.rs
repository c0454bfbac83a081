//! The flags that commands share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde::Serialize;

use crate::{
    checkpoint::Checkpoint,
    cli::console::{note, say},
    config::{Config, Optimizer, key_of},
    data::Dataset,
    error::refuse,
    files::OutputDir,
    hub,
    isa::Chip,
    machine, text,
    train::{Job, LogRow},
};

#[derive(Args)]
pub struct ConfigFlags {
    #[arg(help = format!("A TOML file, or a preset: {}", crate::config::preset_names()))]
    pub config: PathBuf,
    /// Change one key of the config; may be repeated
    #[arg(long, value_name = "TABLE.KEY=VALUE")]
    pub set: Vec<String>,
    /// The text to learn from, in place of data.path or the built-in names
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

    /// The config, with `model.vocab` filled in, and its data. Notices about the data are printed.
    pub fn load(&self) -> Result<(Config, Dataset)> {
        let mut config = self.config()?;
        note_unused_rates(&config, &self.set);
        let dataset = Dataset::load(&mut config)?;
        print_notices(&dataset);
        Ok((config, dataset))
    }

    /// The training run that the flags describe, from a model or from random weights.
    pub fn job(&self, from: &FromFlags) -> Result<Job> {
        let config = self.config()?;
        let open = |path| hub::open(path, from.base.as_deref(), &config).map(|opened| opened.checkpoint);
        let job = Job::load(config.clone(), from.from.as_deref().map(open).transpose()?)?;
        let is_overruled = |setting: &&String| {
            let is_of_shape = key_of(setting).starts_with("model.") && key_of(setting) != "model.vocab";
            is_of_shape && value_of(&job.config, setting) != value_of(&config, setting)
        };
        if let Some(setting) = self.set.iter().find(is_overruled) {
            let own = value_of(&job.config, setting).map_or("auto".into(), |value| value.to_string());
            refuse!(
                "`{}` does not suit the model that --from names, which has {own}: leave it out",
                text::excerpt(setting)
            );
        }
        note_unused_rates(&job.config, &self.set);
        print_notices(&job.dataset);
        let earlier_log =
            from.from.as_deref().map(|from| log_before(from, job.first_step)).unwrap_or_default();
        Ok(Job { earlier_log, ..job })
    }

    /// The same for the chip that `chip` names, if it names one.
    pub fn job_on(&self, chip: &ChipFlag, from: &FromFlags) -> Result<Job> {
        let chip = chip.load(&self.set)?;
        Ok(Job { chip, ..self.job(from)? })
    }

    /// The preset's name, or the file's without its extension.
    pub fn name(&self) -> &Path {
        Path::new(self.config.file_stem().unwrap_or_default())
    }
}

/// What `config` has for the key of `[model]` that `setting` sets.
fn value_of(config: &Config, setting: &str) -> Option<toml::Value> {
    toml::Table::try_from(&config.model).ok()?.remove(key_of(setting).strip_prefix("model.")?)
}

#[derive(Args, Default)]
pub struct FromFlags {
    /// Start from a checkpoint, a Hugging Face folder or a name on the hub. An unfinished run is continued
    // The advice after Ctrl-C is to add one, so the last wins.
    #[arg(long, value_name = "MODEL", overrides_with = "from")]
    pub from: Option<PathBuf>,
    /// Where the base of an adapter is, if it has moved
    #[arg(long, value_name = "MODEL", requires = "from")]
    base: Option<PathBuf>,
}

/// The rows up to `step` of the log beside a checkpoint, so that a continued run has a whole curve.
fn log_before(checkpoint: &Path, step: u64) -> Vec<LogRow> {
    let folder = Checkpoint::file(checkpoint).with_file_name("");
    if step == 0 || !folder.join(LogRow::FILE_NAME).exists() {
        return Vec::new();
    }
    let rows = LogRow::read(&folder).inspect_err(|error| note!("note: the log starts anew, since {error:#}"));
    rows.into_iter().flatten().take_while(|row| row.step <= step).collect()
}

pub fn print_notices(dataset: &Dataset) {
    dataset.notices.iter().for_each(|notice| note!("note: {notice}"));
}

/// A notice for each of `settings` that only another optimizer than the config's reads.
pub fn note_unused_rates(config: &Config, settings: &[String]) {
    for setting in settings {
        let (reader, name) = match key_of(setting).as_str() {
            "train.momentum" => (Optimizer::Momentum, "momentum"),
            "train.beta1" | "train.beta2" => (Optimizer::Adam, "adam"),
            _ => continue,
        };
        if config.train.optimizer != reader {
            note!("note: `{}` has no effect without train.optimizer={name}", text::excerpt(setting));
        }
    }
}

#[derive(Args)]
pub struct ChipFlag {
    /// Target the chip that this chip.toml describes, in place of [hardware]
    #[arg(long, value_name = "FILE")]
    pub chip: Option<PathBuf>,
}

impl ChipFlag {
    /// `set` has the command's `--set` flags. One that asks for other hardware gets a notice.
    pub fn load(&self, set: &[String]) -> Result<Option<Chip>> {
        let is_of_chip = |setting: &&String| {
            let key = key_of(setting);
            (key.starts_with("hardware.") && key != "hardware.recompute") || key == "tapeout.top"
        };
        for setting in set.iter().filter(is_of_chip).filter(|_| self.chip.is_some()) {
            note!("note: `{}` has no effect, since --chip describes the hardware", text::excerpt(setting));
        }
        const MAX_BYTES: u64 = 1 << 20;
        let read = |path: &Path| {
            let text = text::read(path, MAX_BYTES, "chip description")?;
            machine::from_toml(&text).with_context(|| path.display().to_string())
        };
        self.chip.as_deref().map(read).transpose()
    }
}

#[derive(Args)]
pub struct OutFlag {
    /// Where to write [default: under build/]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

impl OutFlag {
    /// `--out`, or else `default` under `build/`.
    pub fn folder(&self, command: &'static str, default: impl AsRef<Path>) -> OutputDir {
        OutputDir::new(self.out.clone().unwrap_or_else(|| Path::new("build").join(default)), command)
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

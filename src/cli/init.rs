//! `tapegrad init`: writes a preset, with the user's changes, as a config file.

use anyhow::Result;
use serde_json::json;

use super::flags::JsonFlag;
use crate::{
    cli::console::{note, say},
    config::{self, Config},
    error::refuse,
    files,
    text::shell_word,
};

/// Write a preset as a commented TOML file to edit
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = format!("One of {}", config::preset_names()))]
    preset: String,
    /// Change one key of the preset; may be repeated
    #[arg(long, value_name = "TABLE.KEY=VALUE")]
    set: Vec<String>,
    /// The text to learn from, to write as data.path
    #[arg(long, value_name = "FILE")]
    data: Option<std::path::PathBuf>,
    /// The folder to write PRESET.toml in [default: the current one]
    #[arg(long, value_name = "DIR")]
    out: Option<std::path::PathBuf>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let Arguments { preset, mut set, data, out, json } = arguments;
    let settings = Vec::from_iter(set.iter().map(String::as_str));
    let mut data_table = Config::parse(config::preset_text(&preset)?, &preset, &settings)?.data;
    data_table.path = data.or(data_table.path);
    for (key, file) in data_table.files() {
        if !file.exists() {
            note!("note: there is no {} yet", file.display());
        }
        // A relative path in a config starts from the config's folder, which with --out is not the current folder.
        let file = if out.is_some() { std::path::absolute(file)? } else { file.clone() };
        let Some(file) = file.to_str() else {
            refuse!("the path {} is not UTF-8, which a TOML file cannot hold: rename it", file.display());
        };
        set.push(format!("{key}={}", toml::Value::from(file)));
    }
    let text = config::edited_preset(&preset, &Vec::from_iter(set.iter().map(String::as_str)))?;
    let path = out.unwrap_or_default().join(format!("{}.toml", preset.to_lowercase()));
    // A broken symbolic link counts as a file that is there.
    let exists = path.symlink_metadata().is_ok();
    let is_unchanged = std::fs::read(&path).is_ok_and(|old| old == text.as_bytes());
    if exists && !is_unchanged {
        refuse!("{} is there already. Move or delete it, or choose another --out", path.display());
    }
    files::write_atomic(&path, text)?;
    let path = path.to_string_lossy();
    json.print(&json!({ "config": path }), || {
        say!("Wrote {path}. Edit it, then run: tapegrad train {}", shell_word(&path))
    })
}

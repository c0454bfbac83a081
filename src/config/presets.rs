//! The configs in `configs/`, built into the binary.

use anyhow::Result;
use toml_edit::{DocumentMut, Item, Table};

use super::{Config, nearest};
use crate::error::refuse;

macro_rules! presets {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../configs/", $name, ".toml")))),+]
    };
}

/// Each preset's name and its commented TOML.
pub const PRESETS: [(&str, &str); 16] = presets![
    "microgpt",
    "int8",
    "encoder",
    "gpt2-mini",
    "llama-mini",
    "lora",
    "sensor",
    "classifier",
    "shakespeare",
    "wide",
    "wide-dram",
    "icebreaker",
    "tinytapeout",
    "tinytapeout-small",
    "tinytapeout-mini",
    "tinytapeout-ihp"
];

/// The presets' names, for help and for messages.
pub fn preset_names() -> String {
    PRESETS.map(|(name, _)| name).join(", ")
}

pub fn preset_text(name: &str) -> Result<&'static str> {
    if let Some((_, text)) = PRESETS.iter().find(|(preset, _)| preset.eq_ignore_ascii_case(name)) {
        return Ok(text);
    }
    let names = PRESETS.map(|(name, _)| name);
    let hint = nearest(name, names).map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
    refuse!("there is no preset called {name:?}.{hint}\nThe presets are {}.", preset_names())
}

/// The preset's text with `overrides` written into it, and its comments kept.
pub fn edited_preset(name: &str, overrides: &[&str]) -> Result<String> {
    let text = preset_text(name)?;
    let preset = Config::parse(text, name, &[])?;
    let edited = Config::parse(text, name, overrides)?;
    let before: DocumentMut = preset.to_toml().parse()?;
    let after: DocumentMut = edited.to_toml().parse()?;
    let mut document: DocumentMut = text.parse()?;
    copy_changes(before.as_table(), after.as_table(), document.as_table_mut());
    if preset.numerics.is_fixed() != edited.numerics.is_fixed()
        && let Some(numerics) = document["numerics"].as_table_mut()
    {
        // The comment beside the table's name describes the other arithmetic.
        numerics.decor_mut().set_suffix("");
    }
    Ok(document.to_string())
}

/// Makes the same changes in `text`, a table of the commented preset, as lead from `before` to `after`.
fn copy_changes(before: &Table, after: &Table, text: &mut Table) {
    // Remove the keys that an override has cleared. A key that the preset itself gives as "auto" is in neither
    // `before` nor `after`, and stays.
    text.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
    for (key, item) in after {
        let old = before.get(key);
        match item {
            Item::Table(after) => {
                let entry = text.entry(key).or_insert_with(|| {
                    let mut unseen_while_empty = Table::new();
                    unseen_while_empty.set_implicit(true);
                    Item::Table(unseen_while_empty)
                });
                if let Some(text) = entry.as_table_mut() {
                    copy_changes(old.and_then(Item::as_table).unwrap_or(&Table::new()), after, text);
                }
            }
            Item::Value(value) if old.is_none_or(|old| old.to_string() != item.to_string()) => {
                let mut value = value.clone();
                if let Some(commented) = text.get(key).and_then(Item::as_value) {
                    *value.decor_mut() = commented.decor().clone();
                }
                text[key] = Item::Value(value);
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edited_preset_keeps_its_comments() {
        assert_eq!(edited_preset("wide", &[]).unwrap(), preset_text("wide").unwrap());
        let overrides =
            ["model.heads=2", "hardware.lanes=auto", "tapeout.author=Zoé", "numerics.tensors.a.b=Q4.4"];
        let text = edited_preset("wide", &overrides).unwrap();
        assert!(text.lines().any(|line| line.starts_with("heads = 2") && line.contains('#')), "{text}");
        assert_eq!(Config::parse(&text, "edited", &[]).unwrap(), Config::load("wide", &overrides).unwrap());
    }
}

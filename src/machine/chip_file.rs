//! Writes and reads `chip.toml`.
//!
//! That file describes a generated chip, so that other models can later be compiled for it.

use anyhow::Result;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use toml::{Table, Value};

use super::{Chip, describe::check_limits, has_ram_macros, of};
use crate::{
    config::Config,
    error::refuse,
    isa::{DENSE_ISA_VERSION, DenseDescription, Description, ISA_VERSION},
};

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct ChipFile<T> {
    format_version: u32,
    isa_version: u32,
    id: u16,
    chip: T,
}

pub fn to_toml(chip: &Chip) -> Result<String> {
    let id = chip.id();
    let format_version = FORMAT_VERSION;
    let text = match chip {
        Chip::Fixed(chip) => toml::to_string(&ChipFile {
            format_version,
            isa_version: ISA_VERSION,
            id,
            chip: chip.description(),
        })?,
        Chip::Dense(chip) => toml::to_string(&ChipFile {
            format_version,
            isa_version: DENSE_ISA_VERSION,
            id,
            chip: chip.description(),
        })?,
    };
    let header = "# A tapegrad chip. Keep this file: `--chip` needs it to compile for the chip.";
    Ok(format!("{header}\n{text}"))
}

pub fn from_toml(text: &str) -> Result<Chip> {
    // A file of another version may have other keys, so its versions are read first.
    let keys: Table = text.parse().unwrap_or_default();
    check_versions(&keys)?;
    let (id, chip) = if keys.get("isa_version") == Some(&DENSE_ISA_VERSION.into()) {
        let file = parse::<DenseDescription>(text)?;
        (file.id, file.chip.to_chip().map(Chip::Dense))
    } else {
        let file = parse::<Description>(text)?;
        (file.id, file.chip.to_chip(has_ram_macros(file.chip.process())).map(Chip::from))
    };
    keys.get("chip").into_iter().try_for_each(check_editable_keys)?;
    let Some(chip) = chip.ok().filter(|chip| chip.id() == id) else {
        refuse!(
            "this chip description was edited, and no chip has its ID: use the file that `generate` wrote"
        );
    };
    if let Some(chip) = chip.fixed() {
        check_limits(chip)?;
        of(chip).check(chip)?;
    }
    Ok(chip)
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<ChipFile<T>> {
    match toml::from_str(text) {
        Ok(file) => Ok(file),
        Err(error) => refuse!("this is no chip description, such as `tapegrad generate` writes: {error}"),
    }
}

fn check_versions(keys: &Table) -> Result<()> {
    let version = |key| keys.get(key).and_then(Value::as_integer);
    for (key, known) in [("format_version", FORMAT_VERSION), ("isa_version", DENSE_ISA_VERSION)] {
        if let Some(newer) = version(key).filter(|&version| version > known.into()) {
            refuse!("this chip has {key} {newer}, and this tapegrad knows {known}: install a newer one");
        }
    }
    if let Some(older) = version("isa_version").filter(|&version| version < ISA_VERSION.into()) {
        // Release 0.1 does not know the key for wide ids.
        let releases = match keys.get("chip").and_then(|chip| chip.get("wide_ids")) {
            Some(_) => "release 0.2 (commit fe4b51d)",
            None => "release 0.1 (commit c12b5c4) or 0.2 (commit fe4b51d)",
        };
        refuse!(
            "this chip has instruction set {older}, which tapegrad no longer generates or compiles for: use {releases}"
        );
    }
    let is_on_axi = keys.get("chip").and_then(|chip| chip.get("memory")) == Some(&"axi".into());
    if is_on_axi && version("isa_version") == Some(ISA_VERSION.into()) {
        refuse!(
            "this is a fixed-point chip on AXI, which tapegrad no longer generates or compiles for: use release 0.2 \
             (commit fe4b51d), or leave out --chip and set numerics.format = \"mxint8\""
        );
    }
    Ok(())
}

/// The ID does not cover the names and the clock, so users may edit them. They get the checks of a config's keys.
fn check_editable_keys(chip: &Value) -> Result<()> {
    let config_keys =
        [("name", "hardware.name"), ("top", "tapeout.top"), ("clock_mhz", "hardware.clock_mhz")];
    let settings = config_keys
        .into_iter()
        .filter_map(|(key, config_key)| Some(format!("{config_key}={}", chip.get(key)?)));
    let settings = Vec::from_iter(settings);
    Config::default().with(&Vec::from_iter(settings.iter().map(String::as_str))).map(drop)
}

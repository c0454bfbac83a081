//! `image.json`: all that a host or `import` must know besides the records.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::learning::Learning;
use crate::{
    config::{DataFormat, Memory},
    error::refuse,
    host::Layout,
    text,
};

pub const FORMAT_VERSION: u32 = 1;
pub const MANIFEST: &str = "image.json";
/// The golden model's checkpoint after the image's last step.
pub const EXPECTED: &str = "expected.safetensors";
/// Where the weights lie. A host does not need it, so it takes none of a microcontroller's RAM.
pub const TENSORS: &str = "tensors.json";
/// The model, for the C driver.
pub const MODEL: &str = "model.bin";

const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    /// Every file of records carries it, and so does a dump.
    pub image_id: u32,
    pub chip: Target,
    pub first_step: u64,
    pub last_step: u64,
    /// A position's loss in nats is `loss_offset + loss_unit * element`.
    pub loss: Layout,
    pub loss_offset: f64,
    pub loss_unit: f64,
    pub sampling: Sampling,
    #[serde(default)]
    pub learning: Option<Learning>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Target {
    pub id: u16,
    pub top: String,
    pub memory: Memory,
    pub clock_hz: u64,
    pub lowest_clock_hz: u64,
    /// Only a chip with the aids for bring-up has this: below it, bursts must be short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole_bursts_hz: Option<u64>,
    /// The data memory, for testing it: its first address, its size, and the bytes from one element to the next.
    pub memory_address: usize,
    pub memory_bytes: usize,
    #[serde(default)]
    pub word_bits: Option<u32>,
    pub element_bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Sampling {
    pub format: DataFormat,
    /// Token `n + 1` is the `n`th character.
    pub symbols: String,
    pub mask_token: Option<u32>,
    pub tokens: Layout,
    pub last_position: Layout,
    pub logits: Layout,
    pub logit_unit: f64,
    /// The chip can compute the newest position alone.
    #[serde(default)]
    pub keeps_keys: bool,
}

pub type Layouts = BTreeMap<String, StoredTensor>;

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredTensor {
    /// A value is `zero + unit * element`.
    pub zero: f64,
    pub unit: f64,
    pub layout: Layout,
}

impl Manifest {
    pub fn read(folder: &Path) -> Result<Self> {
        let value: serde_json::Value = read_json(&folder.join(MANIFEST))?;
        if let Some(version) =
            value["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION.into())
        {
            refuse!(
                "this image has format {version}, and this tapegrad knows {FORMAT_VERSION}: install a newer one"
            );
        }
        read_json(&folder.join(MANIFEST))
    }
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    match serde_json::from_str(&text::read(path, MAX_BYTES, "image file")?) {
        Ok(value) => Ok(value),
        Err(error) => {
            refuse!("{} is damaged ({error}): write it again with `tapegrad image`", path.display())
        }
    }
}

//! The text that a model learns from: a file, data in memory, the built-in names, or made-up signals.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use fake::locales::{Data, EN};

use super::{InMemoryData, signals::made_up_signals};
use crate::{
    config::{Config, Records},
    files, text,
};

/// A data file is held in memory whole, and its offsets are stored in 32 bits.
const MAX_DATA_BYTES: u64 = 256 << 20;

/// A whole data file as text.
pub struct Corpus {
    /// What messages call the file.
    pub name: String,
    /// The extension of the file's name, in lower case. It tells whether the file is a table or JSON.
    pub(super) extension: String,
    /// The text, with LF line ends and composed accents. When many configs are trained, their datasets share this one
    /// copy.
    pub text: Arc<String>,
    /// The data, if it is from no file. `text` is then empty for a model with a head.
    pub(super) in_memory: Option<Arc<InMemoryData>>,
}

impl Corpus {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let name = name.into();
        let extension = Path::new(&name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        Self { name, extension, text: Arc::new(text.into()), in_memory: None }
    }

    /// The corpus that `data` is to the config's model.
    pub fn in_memory(data: Arc<InMemoryData>, config: &Config) -> Result<Self> {
        let text = if config.model.task.is_none() { data.as_file()? } else { String::new() };
        let extension = if data.is_json_lines() { "jsonl" } else { "" };
        Ok(Self {
            name: data.name.clone(),
            extension: extension.into(),
            text: text.into(),
            in_memory: Some(data),
        })
    }

    pub fn is_in_memory(&self) -> bool {
        self.in_memory.is_some()
    }

    /// Reads the config's data. With no `data.path`, gives the built-in data that suits the model.
    pub fn of(config: &Config) -> Result<Self> {
        match (&config.data.path, config.model.task) {
            (None, Some(task)) => {
                let signals = Self::new("the built-in, made-up signals", made_up_signals(task));
                Ok(Self { extension: "jsonl".into(), ..signals })
            }
            (path, _) => Self::load(path.as_deref()),
        }
    }

    /// The kind of records that is `stated`, or else the kind that the file's extension stands for. Data in
    /// memory has its own kind.
    pub(super) fn kind(&self, stated: Option<Records>) -> Records {
        stated.filter(|_| !self.is_in_memory()).unwrap_or(match &*self.extension {
            "csv" => Records::Csv,
            "tsv" => Records::Tsv,
            "json" => Records::Json,
            "jsonl" | "ndjson" => Records::Jsonl,
            _ => Records::None,
        })
    }

    /// Reads the file at `path`. With no path, gives the built-in names.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::built_in()) };
        Ok(Self::new(path.display().to_string(), text::read(path, MAX_DATA_BYTES, "data file")?))
    }

    /// Reads the file that `data.validation` names.
    pub(super) fn validation(path: &Path) -> Result<Self> {
        Ok(Self::new(path.display().to_string(), text::read(path, MAX_DATA_BYTES, "validation file")?))
    }

    /// The English first names of the `fake` crate (copyright 2016 cksac, MIT or Apache-2.0), in lower case.
    /// Names with anything but the letters a to z are left out.
    pub fn built_in() -> Self {
        let names =
            EN::NAME_FIRST_NAME.iter().filter(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic()));
        Self::new("the built-in names", names.map(|name| name.to_lowercase() + "\n").collect::<String>())
    }

    pub fn sha256(&self) -> String {
        match &self.in_memory {
            Some(data) if self.text.is_empty() => data.sha256(),
            _ => files::sha256(self.text.as_bytes()),
        }
    }
}

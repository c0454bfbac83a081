//! The text that a model learns from: a file, or the built-in names.

use std::path::Path;

use anyhow::Result;
use fake::locales::{Data, EN};

use crate::{files, text};

const MAX_DATA_BYTES: u64 = 256 << 20;

pub struct Corpus {
    /// What messages call it.
    pub name: String,
    /// With LF line ends, in NFC.
    pub text: String,
}

impl Corpus {
    /// The file at `path`, or else the built-in names.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self::built_in()) };
        Ok(Self { name: path.display().to_string(), text: text::read(path, MAX_DATA_BYTES, "data file")? })
    }

    /// The English first names of the `fake` crate (copyright 2016 cksac, MIT or Apache-2.0), in a to z.
    pub fn built_in() -> Self {
        let names =
            EN::NAME_FIRST_NAME.iter().filter(|name| name.bytes().all(|byte| byte.is_ascii_alphabetic()));
        Self {
            name: "the built-in names".into(),
            text: names.map(|name| name.to_lowercase() + "\n").collect(),
        }
    }

    pub fn sha256(&self) -> String {
        files::sha256(&self.text)
    }
}

//! Reads the keys of Hugging Face's `config.json`.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::excerpt;

/// The keys of a `config.json`, or of an object inside one.
#[derive(Clone, Copy)]
pub struct ConfigJson<'a>(pub &'a Value);

impl ConfigJson<'_> {
    /// The key's value, unless it is absent or null.
    pub fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        serde::Deserialize::deserialize(&self.0[key]).with_context(|| self.unusable(key))
    }

    pub fn require<T: DeserializeOwned>(self, key: &str) -> Result<T> {
        self.get(key)?.with_context(|| format!("it states no {key}"))
    }

    /// Refuses a value of `key` whose JSON is not `only`.
    pub fn require_only(self, key: &str, only: &str) -> Result<()> {
        let value = &self.0[key];
        let is_usual = value.is_null() || value.to_string().trim_end_matches(".0") == only;
        ensure!(is_usual, "its {key} is {}, and only {only} is implemented", excerpt(&value.to_string()));
        Ok(())
    }

    /// The message for a key whose value has the wrong type.
    pub fn unusable(self, key: &str) -> String {
        format!("its {key} cannot be {}", excerpt(&self.0[key].to_string()))
    }
}

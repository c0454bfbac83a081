//! Reads the JSON results of earlier commands.

use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    error::{Failure, refuse},
    files,
};

pub(super) const MAX_BYTES: u64 = 64 << 20;
const FORMAT_VERSION: u64 = 1;

/// Reads a JSON result and checks its `format_version`. Error messages call the file `what`.
pub(super) fn read<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T> {
    let damaged = |error| Failure::Input(format!("{} is damaged: {error}", path.display()));
    let value: Value = serde_json::from_slice(&files::read(path, MAX_BYTES, what)?).map_err(damaged)?;
    if value["format_version"] != FORMAT_VERSION {
        refuse!("{} is not of format {FORMAT_VERSION}, which this release reads", path.display());
    }
    Ok(serde_json::from_value(value).map_err(damaged)?)
}

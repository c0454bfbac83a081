//! The environment variables of Hugging Face's libraries, with the meanings that they have there.

use std::{env, fs, path::PathBuf, time::Duration};

/// The default of both time limits in `huggingface_hub`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Environment {
    /// The hub's address, with no final slash.
    pub endpoint: String,
    pub cache: PathBuf,
    pub token: Option<String>,
    pub is_offline: bool,
    /// How long the hub may be silent when asked for a file's hash and size.
    pub metadata_timeout: Duration,
    /// How long the hub may be silent during a download.
    pub download_timeout: Duration,
}

impl Environment {
    pub fn read() -> Self {
        let caches = path("XDG_CACHE_HOME").unwrap_or_else(|| expand("~/.cache"));
        let home = path("HF_HOME").unwrap_or(caches.join("huggingface"));
        let token_file = path("HF_TOKEN_PATH").unwrap_or(home.join("token"));
        let token = variable("HF_TOKEN")
            .or_else(|| variable("HUGGING_FACE_HUB_TOKEN"))
            .or_else(|| fs::read_to_string(token_file).ok())
            .map(|token| token.trim().to_string())
            .filter(|token| !token.is_empty() && !is_true(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")));
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        Self {
            endpoint: endpoint.trim_end_matches('/').into(),
            cache: path("HF_HUB_CACHE").or(path("HUGGINGFACE_HUB_CACHE")).unwrap_or(home.join("hub")),
            token,
            is_offline: is_true(variable("HF_HUB_OFFLINE").or(variable("TRANSFORMERS_OFFLINE"))),
            metadata_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            download_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()))
}

fn path(name: &str) -> Option<PathBuf> {
    variable(name).map(|value| expand(&value))
}

/// Expands `~` and `$NAME`, which no shell has done if the value came from a Dockerfile or a `.env` file.
fn expand(path: &str) -> PathBuf {
    let home = || env::home_dir().map(|home| home.to_string_lossy().into_owned());
    shellexpand::full_with_context_no_errors(path, home, variable).into_owned().into()
}

fn timeout(name: &str) -> Duration {
    let seconds = variable(name).and_then(|value| value.parse::<u32>().ok()).filter(|&seconds| seconds > 0);
    seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.into()))
}

//! Fetches a model's files into the cache that Hugging Face's own libraries use, and reads what they left there.

use std::{
    env, fs,
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use log::info;
use ureq::{
    Agent, Body,
    config::RedirectAuthHeaders,
    http::{Response, StatusCode},
    tls::{RootCerts, TlsConfig},
};

use crate::{checkpoint::Checkpoint, files};

/// A larger download is announced.
const SILENT_BYTES: u64 = 8 << 20;
const BETWEEN_REPORTS: Duration = Duration::from_secs(3);

pub struct Repository {
    name: String,
    /// One revision's folder in the cache. A model that has one is not looked up again.
    snapshot: PathBuf,
    /// Which files that revision is known to lack.
    absent: PathBuf,
    revision: String,
}

/// Whether a path that does not exist is written like a model's name: `gpt2`, or `owner/model`.
pub fn is_name(text: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.chars().all(|symbol| symbol.is_ascii_alphanumeric() || "-_.".contains(symbol))
    };
    let is_own = |owner: &str| owner == "build" || Path::new(owner).exists();
    let is_named = match text.split_once('/') {
        Some((owner, model)) => is_word(owner) && is_word(model) && !is_own(owner),
        None => is_word(text),
    };
    is_named && !text.ends_with(".safetensors")
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_offline() -> bool {
    variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

fn home() -> PathBuf {
    let caches =
        variable("XDG_CACHE_HOME").map_or(env::home_dir().unwrap_or_default().join(".cache"), PathBuf::from);
    variable("HF_HOME").map_or(caches.join("huggingface"), PathBuf::from)
}

/// Asks for a file's headers alone, or for all of it wherever the hub sends the request on.
fn request(model: &str, revision: &str, file: &str, has_body: bool) -> Result<Response<Body>> {
    ensure!(!is_offline(), "its {file} is not in Hugging Face's cache, and HF_HUB_OFFLINE is set");
    let agent: Agent = Agent::config_builder()
        .http_status_as_error(false)
        .redirect_auth_headers(RedirectAuthHeaders::SameHost)
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_recv_response(Some(Duration::from_secs(300)))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .build()
        .into();
    let hub = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let url = format!("{}/{model}/resolve/{revision}/{file}", hub.trim_end_matches('/'));
    let mut request = if has_body { agent.get(&url) } else { agent.head(&url) };
    if let Some(token) = variable("HF_TOKEN").or(fs::read_to_string(home().join("token")).ok()) {
        request = request.header("Authorization", format!("Bearer {}", token.trim()));
    }
    request.call().with_context(|| format!("{hub} does not answer"))
}

impl Repository {
    pub fn open(name: &str) -> Result<Self> {
        let cache = variable("HF_HUB_CACHE").map_or(home().join("hub"), PathBuf::from);
        let folder = cache.join(format!("models--{}", name.replace('/', "--")));
        let is_commit = |text: &String| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let reference = folder.join("refs/main");
        let mut revision =
            fs::read_to_string(&reference).ok().map(|text| text.trim().into()).filter(is_commit);
        if revision.is_none() {
            let response = request(name, "main", "config.json", false)?;
            ensure!(
                response.status().is_success(),
                "the hub has no such model, or keeps it private ({}). HF_TOKEN opens a private one",
                response.status()
            );
            revision = response
                .headers()
                .get("x-repo-commit")
                .and_then(|commit| commit.to_str().ok())
                .map(String::from);
            if let Some(commit) = revision.as_ref().filter(|commit| is_commit(commit)) {
                fs::create_dir_all(folder.join("refs"))?;
                files::write_atomic(&reference, commit)?;
            }
        }
        let revision = revision.filter(is_commit).unwrap_or("main".into());
        let [snapshot, absent] = ["snapshots", ".no_exist"].map(|part| folder.join(part).join(&revision));
        Ok(Self { name: name.into(), snapshot, absent, revision })
    }

    pub fn has(&self, file: &str) -> Result<bool> {
        Ok(self.snapshot.join(file).exists() || self.ask(file, false)?.is_some())
    }

    pub fn file(&self, file: &str) -> Result<Option<PathBuf>> {
        let path = self.snapshot.join(file);
        if !path.exists() {
            let Some(response) = self.ask(file, true)? else { return Ok(None) };
            self.save(response.into_body(), file, &path)?;
        }
        Ok(Some(path))
    }

    fn ask(&self, file: &str, has_body: bool) -> Result<Option<Response<Body>>> {
        let mark = self.absent.join(file);
        if mark.exists() || is_offline() {
            return Ok(None);
        }
        let response = request(&self.name, &self.revision, file, has_body)?;
        match response.status() {
            StatusCode::NOT_FOUND => {
                // The mark only spares a later request.
                fs::create_dir_all(&self.absent).and_then(|()| fs::write(mark, "")).ok();
                Ok(None)
            }
            status if status.is_success() => Ok(Some(response)),
            status => bail!("the hub answers {status} for its {file}"),
        }
    }

    /// Only a whole file gets its name.
    fn save(&self, body: Body, file: &str, path: &Path) -> Result<()> {
        let length = body.content_length().unwrap_or(0);
        ensure!(
            length <= Checkpoint::MAX_BYTES,
            "its {file} has {}, which is past the limit",
            HumanBytes(length)
        );
        if length > SILENT_BYTES {
            info!("Downloading {file} of {}, {}", self.name, HumanBytes(length));
        }
        let folder = path.parent().unwrap_or(&self.snapshot);
        let staged = fs::create_dir_all(folder).and_then(|()| tempfile::NamedTempFile::new_in(folder));
        let mut staged = staged.with_context(|| format!("cannot write in {}", folder.display()))?;
        let (mut reader, mut done, mut told) = (body.into_reader(), 0, Instant::now());
        let cut = || format!("the download of its {file} was cut short, so run the command again");
        while let more @ 1.. =
            io::copy(&mut reader.by_ref().take(SILENT_BYTES), &mut staged).with_context(cut)?
        {
            done += more;
            if told.elapsed() > BETWEEN_REPORTS {
                info!("downloaded {} of {}", HumanBytes(done), HumanBytes(length));
                told = Instant::now();
            }
        }
        staged.persist(path)?;
        Ok(())
    }
}

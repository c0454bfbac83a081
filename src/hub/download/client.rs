//! The two requests that a download makes of the Hugging Face hub, for a file's metadata and for its bytes, and what
//! the hub's refusals mean.
//!
//! The client in `hf-hub` 0.5 cannot make them. It has no time limit, ignores the system's certificates, drops the
//! header that tells an absent file from a failed request, and passes the user's access token on to the file servers.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::{
    Agent, Body, RequestBuilder,
    config::RedirectAuthHeaders,
    http::{Response, StatusCode},
    tls::{RootCerts, TlsConfig},
    typestate::WithoutBody,
};

use super::{environment::Environment, retry::Transient};
use crate::text::excerpt;

/// A renamed model and a mirror each add one redirect. Many more mean a loop.
const MAX_REDIRECTS: u32 = 10;

pub struct Client {
    agent: Agent,
    environment: Environment,
    model: String,
}

/// What the hub says about a file, without sending it.
pub enum Lookup {
    Found(Metadata),
    /// The hub says that the model has no such file.
    Absent {
        commit: Option<String>,
    },
    /// A 404 that gives no cause. Some mirrors answer so for every absent file, and so may a failing proxy.
    Unexplained,
}

pub struct Metadata {
    /// The model's commit that the requested revision stands for.
    pub commit: String,
    /// The hub's name for the file's contents, which is their hash.
    pub etag: String,
    pub size: Option<u64>,
}

/// A file's bytes as they arrive.
pub struct Download {
    /// The position in the file of the first byte. It is 0 if the server cannot resume.
    pub start: u64,
    pub reader: Box<dyn Read>,
}

/// Commits become folder names in the cache, so nothing but a hash is accepted as one.
pub fn is_commit(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Client {
    pub fn new(model: &str, environment: Environment) -> Self {
        let agent = Agent::config_builder()
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .build()
            .into();
        Self { agent, environment, model: model.into() }
    }

    pub fn is_offline(&self) -> bool {
        self.environment.is_offline
    }

    pub fn look_up(&self, revision: &str, file: &str) -> Result<Lookup> {
        let response = self.head(self.url(revision, file))?;
        let commit = header(&response, "x-repo-commit").filter(|commit| is_commit(commit)).map(String::from);
        if header(&response, "x-error-code") == Some("EntryNotFound") {
            return Ok(Lookup::Absent { commit });
        }
        if response.status() == StatusCode::NOT_FOUND && header(&response, "x-error-code").is_none() {
            return Ok(Lookup::Unexplained);
        }
        let is_redirect = response.status().is_redirection();
        if !response.status().is_success() && !is_redirect {
            return Err(self.refusal(&response, file));
        }
        let not_a_hub = || {
            format!(
                "{} does not answer as the hub does, with a commit and a hash for {file}. Check HF_ENDPOINT, and \
                 whether the network wants you to sign in",
                self.environment.endpoint
            )
        };
        let commit = commit.with_context(not_a_hub)?;
        let etag =
            header(&response, "x-linked-etag").or(header(&response, "etag")).with_context(not_a_hub)?;
        let etag = etag.trim_start_matches("W/").trim_matches('"');
        // The ETag becomes a file name in the cache.
        let is_plain = etag.chars().all(|symbol| symbol.is_ascii_alphanumeric() || "-_".contains(symbol));
        ensure!(is_plain && !etag.is_empty(), not_a_hub());
        // A redirect's own length is not the file's.
        let own_length = header(&response, "content-length").filter(|_| !is_redirect);
        let size = header(&response, "x-linked-size").or(own_length).and_then(|size| size.parse().ok());
        Ok(Lookup::Found(Metadata { commit, etag: etag.into(), size }))
    }

    /// Asks for the file from byte `start` on.
    pub fn get(&self, commit: &str, file: &str, start: u64) -> Result<Download> {
        let url = self.url(commit, file);
        let mut request = self.agent.get(&url);
        if start > 0 {
            request = request.header("Range", format!("bytes={start}-"));
        }
        let response = self.send(request, &url, self.environment.download_timeout)?;
        let start = match response.status() {
            StatusCode::OK => 0,
            StatusCode::PARTIAL_CONTENT => start,
            StatusCode::RANGE_NOT_SATISFIABLE if start > 0 => return self.get(commit, file, 0),
            _ => return Err(self.refusal(&response, file)),
        };
        if response.body().mime_type() == Some("text/html") {
            bail!("a web page came in place of {file}. Check whether the network wants you to sign in");
        }
        Ok(Download { start, reader: Box::new(response.into_body().into_reader()) })
    }

    fn url(&self, revision: &str, file: &str) -> String {
        format!("{}/{}/resolve/{revision}/{file}", self.environment.endpoint, self.model)
    }

    /// Follows redirects up to the answer that describes the file. For a large file that answer is itself a
    /// redirect, to a file server that does not know the hash.
    fn head(&self, mut url: String) -> Result<Response<Body>> {
        for _ in 0..MAX_REDIRECTS {
            let request = self.agent.head(&url).config().max_redirects(0).build();
            let response = self.send(request, &url, self.environment.metadata_timeout)?;
            let leads_on = response.status().is_redirection() && header(&response, "x-linked-etag").is_none();
            let Some(location) = header(&response, "location").filter(|_| leads_on) else {
                return Ok(response);
            };
            url = if location.starts_with('/') {
                let origin = Vec::from_iter(url.split('/').take(3)).join("/");
                format!("{origin}{location}")
            } else {
                location.into()
            };
        }
        bail!("{} redirects without end. Check HF_ENDPOINT", self.environment.endpoint)
    }

    fn send(
        &self,
        mut request: RequestBuilder<WithoutBody>,
        url: &str,
        timeout: Duration,
    ) -> Result<Response<Body>> {
        let Environment { endpoint, token, .. } = &self.environment;
        if let Some(token) = token.as_ref().filter(|_| url.starts_with(&format!("{endpoint}/"))) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        // A compressed answer would state a length that is not the file's.
        let request = request.header("Accept-Encoding", "identity").config();
        let timeout = Some(timeout);
        let request = request.timeout_resolve(timeout).timeout_connect(timeout).timeout_per_read(timeout);
        request.build().call().map_err(|error| {
            let cause = format!("{endpoint} does not answer ({error})");
            if may_pass(&error) {
                Transient::new(cause).into()
            } else {
                anyhow!("{cause}. With no network, HF_HUB_OFFLINE=1 uses what the cache has")
            }
        })
    }

    /// Explains an answer that is neither the file nor word of its absence.
    fn refusal(&self, response: &Response<Body>, file: &str) -> anyhow::Error {
        let Self { model, environment, .. } = self;
        let status = response.status();
        let reason = header(response, "x-error-message").map(|reason| format!(": {}", excerpt(reason)));
        let answer = format!("{status}{}", reason.unwrap_or_default());
        let is_busy = matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        let seconds = header(response, "retry-after").and_then(|seconds| seconds.parse().ok());
        let transient = |cause| Transient { wait: seconds.map(Duration::from_secs), ..Transient::new(cause) };
        match header(response, "x-error-code") {
            Some("GatedRepo") => anyhow!(
                "the model is gated. Accept its terms at {}/{model}, and give your token as HF_TOKEN",
                environment.endpoint
            ),
            Some("RevisionNotFound") => anyhow!(
                "the hub no longer has the revision that was first downloaded. Remove the model from {} to get \
                 the newest",
                environment.cache.display()
            ),
            code if code == Some("RepoNotFound") || status == StatusCode::UNAUTHORIZED => anyhow!(
                "the hub has no such model, or keeps it private ({answer}). A valid HF_TOKEN opens a private one"
            ),
            _ if is_busy || status.is_server_error() => {
                transient(format!("the hub is busy or out of order ({answer})")).into()
            }
            // The hub has just described this file, so a file server's 404 may be temporary.
            None if status == StatusCode::NOT_FOUND => {
                transient(format!("the hub answers {answer} for {file}")).into()
            }
            _ => anyhow!("the hub refuses to send {file} ({answer})"),
        }
    }
}

/// Whether a connection timed out or broke. A wrong address or certificate would only fail again.
fn may_pass(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, TimedOut, UnexpectedEof};
    match error {
        ureq::Error::Timeout(_) => true,
        ureq::Error::Io(error) => {
            matches!(
                error.kind(),
                BrokenPipe | ConnectionAborted | ConnectionReset | TimedOut | UnexpectedEof
            )
        }
        _ => false,
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

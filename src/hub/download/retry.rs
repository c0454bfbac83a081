//! Repeats a request to the Hugging Face hub after a failure that may be temporary.

use std::{thread, time::Duration};

use anyhow::Result;
use log::warn;

const MAX_RETRIES: u32 = 4;
/// The wait before the first retry. It doubles for each further one.
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// The hub counts requests over five minutes. If it asks for a longer wait, the user should decide.
const MAX_WAIT: Duration = Duration::from_secs(300);

/// A failure that a later attempt may not meet. [`with_retries`] gives up at once on any other error.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Transient {
    pub cause: String,
    /// How long to wait, where that is known.
    pub wait: Option<Duration>,
    /// The attempt got further than any before it. That restarts the count of retries, so that a large file still
    /// arrives over a poor connection.
    pub made_progress: bool,
}

impl Transient {
    pub fn new(cause: String) -> Self {
        Self { cause, wait: None, made_progress: false }
    }
}

pub fn with_retries<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut retries = 0;
    loop {
        let failure = match attempt() {
            Ok(value) => return Ok(value),
            Err(error) => error.downcast::<Transient>()?,
        };
        if failure.made_progress {
            retries = 0;
        }
        let wait = failure.wait.unwrap_or(FIRST_WAIT * (1 << retries));
        if retries == MAX_RETRIES || wait > MAX_WAIT {
            anyhow::bail!("{failure}. Run the command again later");
        }
        warn!("{failure}. Trying again in {} s", wait.as_secs_f64());
        thread::sleep(wait);
        retries += 1;
    }
}

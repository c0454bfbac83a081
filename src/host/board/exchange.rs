//! Sends a request to a board until its reply comes. The firmware obeys a repeated request only once.

use std::{
    hash::{BuildHasher, RandomState},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use super::{
    link::{self, BoardLink},
    protocol::{BoardCommand, BoardOutcome, sealed, unsealed},
};
use crate::error::Failure;

/// A USB serial port may hold a reply back for 16 ms.
const SHORTEST_WAIT: Duration = Duration::from_millis(40);
/// The wait for a reply is this many times as long as the last one took.
const WAIT_PER_ROUND_TRIP: u32 = 3;
/// A request is sent at least this often before the board counts as silent.
const FEWEST_TRIES: u32 = 8;

pub struct Reply {
    pub outcome: BoardOutcome,
    pub step: u32,
    pub results: Vec<u32>,
}

pub struct Exchange {
    link: Box<dyn BoardLink>,
    address: String,
    /// How long the board may be silent.
    timeout: Duration,
    /// How long to wait for a reply before a request is sent again.
    wait: Duration,
    last_number: u32,
    /// The count of resets in the board's last reply.
    known_resets: Option<u32>,
    /// How often the board has been reset since the first reply.
    pub resets: u32,
}

impl Exchange {
    pub fn open(address: &str, timeout: Duration) -> Result<Self> {
        Ok(Self {
            link: link::open(address)?,
            address: address.into(),
            timeout,
            wait: SHORTEST_WAIT,
            // The firmware must not take the first request for a repeat of the last program's last.
            last_number: RandomState::new().hash_one(address) as u32,
            known_resets: None,
            resets: 0,
        })
    }

    pub fn ask(&mut self, command: BoardCommand, arguments: [u32; 3], data: &[u32]) -> Result<Reply> {
        self.last_number = self.last_number.wrapping_add(1);
        let request = sealed(&[&[self.last_number, command as u32], &arguments[..], data].concat());
        let start = Instant::now();
        let mut last_heard = start;
        let mut wait = self.wait;
        let mut is_first_try = true;
        loop {
            self.link.send(&request).with_context(|| self.broken())?;
            let deadline = Instant::now() + wait.min(self.timeout / FEWEST_TRIES);
            while let Some(reply) = self.next_reply(deadline)? {
                last_heard = Instant::now();
                if reply.outcome == BoardOutcome::Busy {
                    continue;
                }
                // Only a transfer's time tells the link's speed. After a repeat, nothing says which try was
                // answered, so the longer wait stays.
                if matches!(command, BoardCommand::Write | BoardCommand::Read) {
                    let measured = SHORTEST_WAIT.max(start.elapsed() * WAIT_PER_ROUND_TRIP);
                    self.wait = if is_first_try { measured } else { wait };
                }
                return Ok(reply);
            }
            if last_heard.elapsed() >= self.timeout {
                return Err(Failure::Tool(format!(
                    "the board at {} has not answered for {} s: check its cable, and that it runs the bitstream of \
                     `synth --board`. A simulated board needs a longer --timeout",
                    self.address,
                    self.timeout.as_secs()
                ))
                .into());
            }
            wait = self.timeout.min(2 * wait);
            is_first_try = false;
        }
    }

    /// The next sound reply to the last request, unless the `deadline` comes first.
    fn next_reply(&mut self, deadline: Instant) -> Result<Option<Reply>> {
        while let Some(wait) = deadline.checked_duration_since(Instant::now()).filter(|wait| !wait.is_zero())
        {
            let message = self.link.receive(wait).with_context(|| self.broken())?;
            if let Some(words) = message.as_deref().and_then(unsealed)
                && let [number, outcome, resets, step, ref results @ ..] = words[..]
                && number == !self.last_number
                && let Some(&outcome) = BoardOutcome::ALL.get(outcome as usize)
            {
                if self.known_resets.replace(resets).is_some_and(|known| known != resets) {
                    self.resets += 1;
                    log::warn!("the board was reset, and went back to its last copy of the weights");
                }
                return Ok(Some(Reply { outcome, step, results: results.into() }));
            }
        }
        Ok(None)
    }

    fn broken(&self) -> Failure {
        Failure::Tool(format!("the link to {} broke", self.address))
    }
}

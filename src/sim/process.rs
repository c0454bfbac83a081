//! A running simulator.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    process::{ChildStdin, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use anyhow::Result;
use tempfile::TempDir;

use super::{
    commands::{Commands, Event, Reply, Word},
    stall,
};
use crate::{
    error::Failure,
    tools::{self, Child},
};

/// A batch up to this size fits any pipe, so writing it cannot wait on a harness that waits on us.
const PIPE_BYTES: usize = 4096;
/// How much is kept of what the simulator prints besides its replies.
const CHATTER_BYTES: usize = 1 << 16;
/// Verilator gives up by itself on logic that never settles, with these words.
const UNSETTLED: &str = "did not converge";
const LOOP_ADVICE: &str = "Look for a loop that takes no simulated time: a `for` or `while` that never ends, \
    or logic that feeds itself";

/// It ends when this is dropped.
pub struct Process {
    child: Child,
    input: Option<ChildStdin>,
    output: Output,
    /// The seconds of silence after which it counts as hung, if it gives pulses.
    patience_seconds: Option<u64>,
    /// Its working folder, where a waveform grows.
    folder: TempDir,
}

struct Output {
    reader: BufReader<io::PipeReader>,
    chatter: String,
    /// What the harness has said against the chip.
    failure: Option<String>,
}

impl Process {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("tapegrad-").tempdir()?;
        let (reader, writer) = io::pipe()?;
        command.current_dir(folder.path()).stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        let mut child = Child::spawn(&mut command)?;
        let input = child.stdin.take();
        let output = Output { reader: BufReader::new(reader), chatter: String::new(), failure: None };
        Ok(Self { child, input, output, patience_seconds: None, folder })
    }

    pub fn with_patience(self, seconds: u64) -> Self {
        Self { patience_seconds: Some(seconds), ..self }
    }

    /// Runs a batch, and gives its answers in order. Events are added to `events`, even if it fails.
    pub fn exchange(&mut self, commands: &mut Commands, events: &mut Vec<Event>) -> Result<Vec<Word>> {
        let text = commands.finish();
        let mut input = self.input.take();
        // A failed write means that the harness has ended, and its output says why.
        let mut send = || input.as_mut().map(|input| input.write_all(&text).ok());
        let answers = if text.len() <= PIPE_BYTES {
            send();
            self.receive(events)
        } else {
            thread::scope(|scope| {
                scope.spawn(send);
                self.receive(events)
            })
        };
        self.input = input;
        answers
    }

    fn receive(&mut self, events: &mut Vec<Event>) -> Result<Vec<Word>> {
        if let Some(answers) = self.listen(|output, is_alive| output.answers(events, is_alive))? {
            return Ok(answers);
        }
        let (status, Output { chatter, failure, .. }) = (self.child.wait()?, &mut self.output);
        let died = || format!("the simulator ended unexpectedly ({status})\n{}", tools::tail(chatter));
        Err(failure.take().map_or_else(|| Failure::Tool(died().trim_end().into()), Failure::Check).into())
    }

    fn listen<T>(&mut self, read: impl FnOnce(&mut Output, &AtomicBool) -> io::Result<T>) -> Result<T> {
        let Some(seconds) = self.patience_seconds else {
            return Ok(read(&mut self.output, &AtomicBool::default())?);
        };
        let heard = stall::watch(&mut self.child, seconds, |is_alive| read(&mut self.output, is_alive));
        let hang = || format!("the chip hangs: its clock has stood still for {seconds} s. {LOOP_ADVICE}");
        Ok(heard.ok_or_else(|| Failure::Check(hang()))??)
    }

    /// Ends the simulation, and gives the path of a file that it leaves, which lasts as long as `self`.
    pub fn finish(&mut self, file_name: &str) -> Result<PathBuf> {
        self.input = None;
        self.listen(|output, _| io::copy(&mut output.reader, &mut io::sink()))?;
        self.child.wait()?;
        Ok(self.folder.path().join(file_name))
    }
}

impl Output {
    /// The answers to a batch, or `None` if the simulator ends first.
    fn answers(&mut self, events: &mut Vec<Event>, is_alive: &AtomicBool) -> io::Result<Option<Vec<Word>>> {
        let (mut answers, mut line) = (Vec::new(), Vec::new());
        while (&mut self.reader).take(CHATTER_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
            let text = String::from_utf8_lossy(&line);
            let reply = Reply::parse(text.trim_end());
            // A loop may print for ever, so chatter is no sign of life.
            if reply.is_some() {
                is_alive.store(true, Ordering::Relaxed);
            }
            match reply {
                Some(Reply::Sync) if self.failure.is_none() => return Ok(Some(answers)),
                Some(Reply::Value(word)) => answers.push(word),
                Some(Reply::Event(event)) => events.push(event),
                Some(Reply::Breach(rule)) => {
                    self.failure = Some(format!("the chip broke a rule of its memory: {rule}"))
                }
                Some(Reply::Unanswered) => {
                    self.failure = Some("the chip's host port did not answer, or gave an error".into())
                }
                None if text.starts_with("%Error") && text.contains(UNSETTLED) => {
                    self.failure = Some(format!("the chip hangs: its logic never settles. {LOOP_ADVICE}"))
                }
                None if self.chatter.len() < CHATTER_BYTES => self.chatter += &text,
                _ => {}
            }
            line.clear();
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pretend(script: &str) -> Process {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Process::spawn(command).unwrap()
    }

    #[test]
    fn a_simulator_that_dies_is_a_broken_tool() {
        let mut process = pretend("read line; echo out of memory >&2; kill -s KILL $$");
        let error = process.exchange(Commands::default().idle(1), &mut Vec::new()).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the simulator ended unexpectedly (signal: 9 (SIGKILL))\nout of memory"
        );
        assert!(matches!(error.downcast_ref(), Some(Failure::Tool(_))));
    }

    #[test]
    fn only_replies_keep_a_watched_simulator_alive() {
        let exchange = |script: &str| {
            pretend(script).with_patience(4).exchange(Commands::default().idle(1), &mut Vec::new())
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                exchange("for beat in 1 2 3 4 5 6; do echo pulse; sleep 1; done; echo sync").unwrap()
            });
            let error = exchange("while :; do echo chatter; sleep 1; done").unwrap_err();
            assert!(
                matches!(error.downcast_ref(), Some(Failure::Check(hang)) if hang.starts_with("the chip hangs"))
            );
        });
    }

    #[test]
    fn a_batch_larger_than_both_pipes_does_not_deadlock() {
        let mut process =
            pretend("while read c a b; do [ $c = s ] && echo sync || echo value 0000000x$a; done");
        let mut commands = Commands::default();
        for _ in 0..20_000 {
            commands.read(0xabc);
        }
        let answers = process.exchange(&mut commands, &mut Vec::new()).unwrap();
        assert_eq!(answers, vec![Word { bits: 0xabc, unknown: 0xf000 }; 20_000]);
    }
}

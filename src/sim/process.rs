//! A running simulator.

use std::{
    io::{self, BufRead, BufReader, Write},
    path::PathBuf,
    process::{ChildStdin, Command, Stdio},
    thread,
};

use anyhow::Result;
use tempfile::TempDir;

use super::commands::{Commands, Event, Reply, Word};
use crate::{
    error::Failure,
    tools::{self, Child},
};

/// A batch up to this size fits any pipe, so writing it cannot wait on a harness that waits on us.
const PIPE_BYTES: usize = 4096;
/// How much is kept of what the simulator prints besides its replies.
const CHATTER_BYTES: usize = 1 << 16;

/// It ends when this is dropped.
pub struct Process {
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<io::PipeReader>,
    chatter: String,
    /// Its working folder, where a waveform grows.
    folder: TempDir,
}

impl Process {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("tapegrad-").tempdir()?;
        let (reader, writer) = io::pipe()?;
        command.current_dir(folder.path()).stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        let mut child = Child::spawn(&mut command)?;
        let input = child.stdin.take();
        Ok(Self { child, input, output: BufReader::new(reader), chatter: String::new(), folder })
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
        let (mut answers, mut failure, mut line) = (Vec::new(), None, Vec::new());
        while self.output.read_until(b'\n', &mut line)? > 0 {
            let text = String::from_utf8_lossy(&line);
            match Reply::parse(text.trim_end()) {
                Some(Reply::Sync) if failure.is_none() => return Ok(answers),
                Some(Reply::Value(word)) => answers.push(word),
                Some(Reply::Event(event)) => events.push(event),
                Some(Reply::Breach(rule)) => {
                    failure = Some(format!("the chip broke a rule of the PSRAM: {rule}"))
                }
                Some(Reply::Unanswered) => {
                    failure = Some("the chip's host port did not answer, or gave an error".into())
                }
                _ if self.chatter.len() < CHATTER_BYTES => self.chatter += &text,
                _ => {}
            }
            line.clear();
        }
        let status = self.child.wait()?;
        let died = || format!("the simulator ended unexpectedly ({status})\n{}", tools::tail(&self.chatter));
        Err(failure.map_or_else(|| Failure::Tool(died().trim_end().into()), Failure::Check).into())
    }

    /// Ends the simulation, and gives the path of a file that it leaves, which lasts as long as `self`.
    pub fn finish(&mut self, file_name: &str) -> Result<PathBuf> {
        self.input = None;
        io::copy(&mut self.output, &mut io::sink())?;
        self.child.wait()?;
        Ok(self.folder.path().join(file_name))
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

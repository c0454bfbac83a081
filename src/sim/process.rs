//! A running simulator. Its harness, the code that clocks the chip, reads batches of commands from one pipe and writes
//! its replies to another.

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

/// A batch up to this size fits in any pipe, so writing it never blocks. A larger batch is written from another
/// thread, since the harness may block on its own output until that is read.
const PIPE_BYTES: usize = 4096;
/// The most that is kept of the simulator's other output, which is quoted if the simulator dies.
const CHATTER_BYTES: usize = 1 << 16;
/// Verilator stops by itself on logic that never settles, with these words in its message.
const UNSETTLED: &str = "did not converge";
const LOOP_ADVICE: &str = "Look for a loop that takes no simulated time: a `for` or `while` that never ends, \
    or logic that feeds itself";

/// A simulator's process, which ends when this value is dropped.
pub struct SimulatorProcess {
    child: Child,
    input: Option<ChildStdin>,
    output: SimulatorOutput,
    /// The seconds without a reply after which the simulator counts as hung. `None` if it sends no signs of life.
    patience_seconds: Option<u64>,
    /// The simulator's working folder, where it writes its waveform and its coverage.
    folder: TempDir,
}

struct SimulatorOutput {
    reader: BufReader<io::PipeReader>,
    /// What the simulator has printed besides its replies.
    chatter: String,
    /// A fault of the chip that the harness has reported.
    failure: Option<String>,
}

impl SimulatorProcess {
    pub fn spawn(mut command: Command) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("tapegrad-").tempdir()?;
        let (reader, writer) = io::pipe()?;
        command.current_dir(folder.path()).stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        let mut child = Child::spawn(&mut command)?;
        let input = child.stdin.take();
        let output =
            SimulatorOutput { reader: BufReader::new(reader), chatter: String::new(), failure: None };
        Ok(Self { child, input, output, patience_seconds: None, folder })
    }

    pub fn with_patience(self, seconds: u64) -> Self {
        Self { patience_seconds: Some(seconds), ..self }
    }

    /// Runs a batch, and gives its answers in order. Events are added to `events`, even if the batch fails.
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
        let status = self.child.wait()?;
        let SimulatorOutput { chatter, failure, .. } = &mut self.output;
        let died = || format!("the simulator ended unexpectedly ({status})\n{}", tools::tail(chatter));
        Err(failure.take().map_or_else(|| Failure::Tool(died().trim_end().into()), Failure::Check).into())
    }

    /// Calls `read` on the simulator's output, and kills the simulator if it stays silent for too long.
    fn listen<T>(
        &mut self,
        read: impl FnOnce(&mut SimulatorOutput, &AtomicBool) -> io::Result<T>,
    ) -> Result<T> {
        let Some(seconds) = self.patience_seconds else {
            return Ok(read(&mut self.output, &AtomicBool::default())?);
        };
        let heard = stall::watch(&mut self.child, seconds, |is_alive| read(&mut self.output, is_alive));
        let hang = || format!("the chip hangs: its clock has stood still for {seconds} s. {LOOP_ADVICE}");
        Ok(heard.ok_or_else(|| Failure::Check(hang()))??)
    }

    /// Ends the simulation, and gives the path of a file that it has written. The file is deleted with `self`.
    pub fn finish(&mut self, file_name: &str) -> Result<PathBuf> {
        self.input = None;
        self.listen(|output, _| io::copy(&mut output.reader, &mut io::sink()))?;
        self.child.wait()?;
        Ok(self.folder.path().join(file_name))
    }
}

impl SimulatorOutput {
    /// The answers to a batch, or `None` if the simulator ends first.
    fn answers(&mut self, events: &mut Vec<Event>, is_alive: &AtomicBool) -> io::Result<Option<Vec<Word>>> {
        let mut answers = Vec::new();
        let mut line = Vec::new();
        while (&mut self.reader).take(CHATTER_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
            let text = String::from_utf8_lossy(&line);
            let reply = Reply::parse(text.trim_end());
            // A loop that hangs may print for ever, so only replies count as signs of life.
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

    fn pretend(script: &str) -> SimulatorProcess {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        SimulatorProcess::spawn(command).unwrap()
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

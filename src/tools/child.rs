//! Runs a program so that neither it nor its own children outlive tapegrad.

use std::{
    io::{self, Read, Write},
    ops::{Deref, DerefMut},
    os::unix::process::CommandExt,
    path::Path,
    process::{self, Command, Stdio},
    thread,
};

use anyhow::Result;

use crate::error::Failure;

/// A shell script that leads the child's process group, and waits for a line on a pipe from tapegrad. On a line, it
/// kills the group at once. If the pipe closes without one, tapegrad has died, perhaps by SIGKILL, and the group
/// gets SIGTERM and one second before it is killed. In both cases the script runs its arguments as a cleanup
/// command.
const WATCHDOG: &str =
    r#"trap '' TERM HUP; read -r line || { kill -s TERM 0; "$@"; sleep 1; }; "$@"; kill -s KILL 0"#;

/// A running program, which ends with all of its descendants when this is dropped or tapegrad dies.
///
/// The program has a process group of its own. So Ctrl-C reaches only tapegrad, which can still read a simulator's
/// weights before it stops.
pub struct Child {
    process: process::Child,
    _watchdog: Watchdog,
}

struct Watchdog(process::Child);

impl Child {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Self::watched(command, None)
    }

    /// Starts a program whose work goes on outside its process group, as in a container. The `cleanup` command must
    /// end that work, and may be run twice.
    pub fn spawn_with_cleanup(command: &mut Command, cleanup: &Command) -> Result<Self> {
        Self::watched(command, Some(cleanup))
    }

    fn watched(command: &mut Command, cleanup: Option<&Command>) -> Result<Self> {
        let name = name_of(command);
        let unstarted = |error| Failure::Tool(format!("cannot start {name}: {error}"));
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG, "watchdog"]).process_group(0).stdin(Stdio::piped());
        if let Some(cleanup) = cleanup {
            watchdog.arg(cleanup.get_program()).args(cleanup.get_args());
            watchdog.envs(cleanup.get_envs().filter_map(|(name, value)| Some((name, value?))));
        }
        let watchdog =
            Watchdog(watchdog.stdout(Stdio::null()).stderr(Stdio::null()).spawn().map_err(unstarted)?);
        let process = command.process_group(watchdog.0.id() as i32).spawn().map_err(unstarted)?;
        Ok(Self { process, _watchdog: watchdog })
    }
}

impl Deref for Child {
    type Target = process::Child;

    fn deref(&self) -> &Self::Target {
        &self.process
    }
}

impl DerefMut for Child {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.process
    }
}

// Both `drop`s ignore errors, which mean that the process has ended already.
impl Drop for Child {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            pipe.write_all(b"\n").ok();
        }
        self.0.wait().ok();
    }
}

/// Runs a program to its end, and returns its stdout and stderr together. If it fails, the error quotes the last
/// lines of that output.
pub fn run(command: &mut Command) -> Result<String> {
    let (mut reader, writer) = io::pipe()?;
    let child = Child::spawn(command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer));
    // `command` keeps its own copies of the pipe's writing end. Replace them, or the reader would never see the
    // end.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = child?;
    let output = thread::spawn(move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).map(|_| bytes)
    });
    let status = child.wait()?;
    drop(child);
    let output =
        String::from_utf8_lossy(&output.join().expect("reading a pipe does not panic")?).into_owned();
    if !status.success() {
        return Err(
            Failure::Tool(format!("{} failed ({status}):\n{}", name_of(command), tail(&output))).into()
        );
    }
    Ok(output)
}

/// The last lines of a program's output, for an error message.
pub fn tail(output: &str) -> &str {
    const LINES: usize = 30;
    let output = output.trim_end();
    output.rmatch_indices('\n').nth(LINES - 1).map_or(output, |(offset, _)| &output[offset + 1..])
}

fn name_of(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_a_broken_tool_and_quotes_both_streams() {
        let error = run(Command::new("sh").args(["-c", "echo out; echo err >&2; exit 7"])).unwrap_err();
        assert_eq!(error.to_string(), "sh failed (exit status: 7):\nout\nerr");
        assert!(matches!(error.downcast_ref(), Some(Failure::Tool(_))));
    }

    #[test]
    fn a_dropped_child_takes_its_descendants_along() {
        let mut command = Command::new("sh");
        command.args(["-c", "(sleep 20; echo survived) & echo; wait"]).stdout(Stdio::piped());
        let mut child = Child::spawn(&mut command).unwrap();
        let mut output = child.stdout.take().unwrap();
        output.read_exact(&mut [0]).unwrap();
        drop(child);
        assert_eq!(io::read_to_string(output).unwrap(), "");
    }
}

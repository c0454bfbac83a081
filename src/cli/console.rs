//! Printing that cannot panic. Results go to stdout; progress, notices and errors go to stderr.

use std::{
    fmt,
    io::{self, Write},
    sync::{LazyLock, OnceLock},
};

use indicatif::MultiProgress;

use crate::api::notices::WARNING_TARGET;

/// The progress bars on the terminal. A log message hides them while it is printed, so that the two do not mix.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// The first error in writing to stdout, kept so that the program can report it at its end.
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Prints a line of results to stdout.
macro_rules! say {
    ($($message:tt)*) => { $crate::cli::console::write_result(format_args!($($message)*)) };
}

/// Prints a line of progress, a notice or an error to stderr.
macro_rules! note {
    ($($message:tt)*) => { $crate::cli::console::write_note(format_args!($($message)*)) };
}
pub(crate) use {note, say};

pub fn write_result(line: fmt::Arguments<'_>) {
    // A broken pipe is no failure: a reader such as `head` closes the pipe once it has the lines that it wants.
    if let Err(error) = writeln!(io::stdout(), "{line}")
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        STDOUT_ERROR.get_or_init(|| error);
    }
}

pub fn write_note(line: fmt::Arguments<'_>) {
    // If stderr cannot be written, there is nowhere to report that, so the error is dropped.
    writeln!(io::stderr(), "{line}").ok();
}

/// Installs a logger that prints this crate's log messages to stderr.
pub fn print_log() {
    struct Stderr;
    impl log::Log for Stderr {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
        }

        fn log(&self, record: &log::Record<'_>) {
            if self.enabled(record.metadata()) {
                let prefix = match record.level() {
                    log::Level::Warn if record.target() == WARNING_TARGET => "warning: ",
                    log::Level::Warn => "note: ",
                    _ => "",
                };
                BARS.suspend(|| note!("{prefix}{}", record.args()));
            }
        }

        fn flush(&self) {}
    }
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

/// The error that kept results from reaching stdout, if there was one.
pub fn stdout_error() -> Option<&'static io::Error> {
    STDOUT_ERROR.get()
}

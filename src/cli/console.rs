//! Printing that cannot panic. Results go to stdout; progress, notices and errors go to stderr.

use std::{
    fmt,
    io::{self, Write},
    sync::OnceLock,
};

static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Prints a line of results.
macro_rules! say {
    ($($message:tt)*) => { $crate::cli::console::write_result(format_args!($($message)*)) };
}

/// Prints a line to stderr.
macro_rules! note {
    ($($message:tt)*) => { $crate::cli::console::write_note(format_args!($($message)*)) };
}
pub(crate) use {note, say};

pub fn write_result(line: fmt::Arguments<'_>) {
    // A reader that has stopped, such as `head`, has all that it wants.
    if let Err(error) = writeln!(io::stdout(), "{line}")
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        STDOUT_ERROR.get_or_init(|| error);
    }
}

pub fn write_note(line: fmt::Arguments<'_>) {
    // There is nowhere left to report a failure.
    writeln!(io::stderr(), "{line}").ok();
}

/// Prints what the rest of the crate logs: a warning as a note, and anything else as it is.
pub fn print_log() {
    struct Stderr;
    impl log::Log for Stderr {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
        }

        fn log(&self, record: &log::Record<'_>) {
            if self.enabled(record.metadata()) {
                note!("{}{}", if record.level() == log::Level::Warn { "note: " } else { "" }, record.args());
            }
        }

        fn flush(&self) {}
    }
    if log::set_logger(&Stderr).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}

/// Why results were lost, if any were.
pub fn stdout_error() -> Option<&'static io::Error> {
    STDOUT_ERROR.get()
}

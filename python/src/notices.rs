//! Hands the library's notices to Python's `logging`.
//!
//! A notice may come from any thread, and `log` has no way to return the `KeyboardInterrupt` that any Python code may
//! raise. So notices wait in a queue for the thread that made the call.

use std::sync::{Mutex, MutexGuard, Once};

use log::{Level, LevelFilter, Log, Metadata, Record};
use pyo3::prelude::*;

const LOGGER_NAME: &str = "tapegrad";

static QUEUE: NoticeQueue = NoticeQueue(Mutex::new(Vec::new()));

struct NoticeQueue(Mutex<Vec<(Level, String)>>);

impl NoticeQueue {
    fn lock(&self) -> MutexGuard<'_, Vec<(Level, String)>> {
        self.0.lock().expect("no holder of the lock panics")
    }
}

impl Log for NoticeQueue {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with(LOGGER_NAME)
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            let notice = (record.level(), record.args().to_string());
            self.lock().push(notice);
        }
    }

    fn flush(&self) {}
}

/// Queues the notices from now on. The `tapegrad` command never calls this, since it prints them itself.
pub fn collect() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        if log::set_logger(&QUEUE).is_ok() {
            log::set_max_level(LevelFilter::Info);
        }
    });
}

/// Logs the notices that are in the queue.
pub fn forward(py: Python<'_>) -> PyResult<()> {
    let notices = std::mem::take(&mut *QUEUE.lock());
    for (level, message) in notices {
        let logger = py.import("logging")?.call_method1("getLogger", (LOGGER_NAME,))?;
        logger.call_method1(if level <= Level::Warn { "warning" } else { "info" }, (message,))?;
    }
    Ok(())
}

//! Calls the library with Python's lock released, shows the call's progress, and stops it on Ctrl-C.

use std::{
    ops::ControlFlow,
    process,
    sync::LazyLock,
    time::{Duration, Instant},
};

use anyhow::Result;
use pyo3::{import_exception, prelude::*};
use rayon::ThreadPoolBuilder;
use tapegrad::{Failure, Progress};

use crate::notices;

import_exception!(tapegrad._errors, CheckError);
import_exception!(tapegrad._errors, InputError);
import_exception!(tapegrad._errors, ToolError);

/// The time between two looks at Python's signals. Each look takes Python's lock, for which it may have to wait 5 ms.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// The process that made the first call, and so has the threads of rayon's global pool.
static FIRST_PROCESS: LazyLock<u32> = LazyLock::new(process::id);

/// The function that the library tells of its progress.
pub type Observer<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// Runs `work`, and turns its error into an exception. With `verbose`, a long call shows a progress bar.
pub fn call<T: Send>(
    py: Python<'_>,
    verbose: bool,
    work: impl FnOnce(Observer<'_>) -> Result<T> + Send,
) -> PyResult<T> {
    notices::collect();
    let mut watcher = Watcher { verbose, last_look: Instant::now(), bar: None, exception: None };
    let result = py.detach(|| with_threads(|| work(&mut |progress| watcher.observe(progress))));
    if let Some(bar) = watcher.bar {
        bar.call_method0(py, "close")?;
    }
    notices::forward(py)?;
    match watcher.exception {
        Some(exception) => Err(exception),
        None => result.map_err(exception_of),
    }
}

/// [`call`], for work that reports no progress.
pub fn call_quietly<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    call(py, false, |_| work())
}

/// Runs `work` where rayon has threads. A child that `multiprocessing` forks inherits the global pool without its
/// threads, and would wait for them for ever, so it gets a pool of its own.
fn with_threads<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if process::id() == *FIRST_PROCESS { work() } else { ThreadPoolBuilder::new().build()?.install(work) }
}

/// The exception with the message that the command line prints. Its class stands for the exit status.
fn exception_of(error: anyhow::Error) -> PyErr {
    let message = format!("{error:#}");
    match error.downcast_ref() {
        Some(Failure::Check(_)) => CheckError::new_err(message),
        Some(Failure::Tool(_)) => ToolError::new_err(message),
        _ => InputError::new_err(message),
    }
}

/// Does what needs Python while a call runs.
struct Watcher {
    verbose: bool,
    last_look: Instant,
    /// A `tapegrad._progress.Bar`, once the call has lasted long enough for a look.
    bar: Option<Py<PyAny>>,
    /// What cancelled the call, such as `KeyboardInterrupt`.
    exception: Option<PyErr>,
}

impl Watcher {
    fn observe(&mut self, progress: Progress) -> ControlFlow<()> {
        if self.exception.is_none() && self.last_look.elapsed() >= BETWEEN_LOOKS {
            self.exception = Python::attach(|py| self.look(py, progress)).err();
            self.last_look = Instant::now();
        }
        if self.exception.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn look(&mut self, py: Python<'_>, progress: Progress) -> PyResult<()> {
        py.check_signals()?;
        notices::forward(py)?;
        if !self.verbose {
            return Ok(());
        }
        let bar = match &mut self.bar {
            Some(bar) => bar,
            none => none.insert(py.import("tapegrad._progress")?.call_method0("Bar")?.unbind()),
        };
        let Progress { stage, done, total, loss, .. } = progress;
        bar.call_method1(py, "show", (stage.activity(), done, total, loss)).map(drop)
    }
}

//! `tapegrad._native`, through which the Python package calls the Rust library. `tapegrad/_native.pyi` has its types.
//!
//! A result that the command line prints with `--json` crosses as that JSON.

mod call;
mod chip;
mod data;
mod learner;
mod notices;
mod recipe;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{chip::PyChip, learner::PyLearner, recipe::Recipe};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `tapegrad` program in this process, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tapegrad::run_command(arguments))
    }
}

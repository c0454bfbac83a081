//! A chip's estimate, its Verilog, and its comparison with the golden model.

use std::path::PathBuf;

use pyo3::prelude::*;
use tapegrad::{Chip, DiffOptions};

use crate::call::{call, call_quietly};

#[pyclass(frozen, name = "Chip", module = "tapegrad._native")]
pub struct PyChip(pub Chip);

#[pymethods]
impl PyChip {
    fn estimate(&self, py: Python<'_>) -> PyResult<String> {
        call_quietly(py, || Ok(serde_json::to_string(&self.0.estimate()?)?))
    }

    fn generate(&self, py: Python<'_>, folder: PathBuf) -> PyResult<String> {
        call_quietly(py, || Ok(serde_json::to_string(&self.0.generate(folder)?)?))
    }

    fn diff(
        &self,
        py: Python<'_>,
        steps: Option<u32>,
        weights_only: bool,
        rtl: Option<PathBuf>,
        verbose: bool,
    ) -> PyResult<String> {
        call(py, verbose, |observer| {
            let diff =
                self.0.diff(&DiffOptions { steps, weights_only, rtl, ..DiffOptions::default() }, observer)?;
            diff.check()?;
            Ok(serde_json::to_string(&diff)?)
        })
    }
}

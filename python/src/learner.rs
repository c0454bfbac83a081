//! A trained model, which keeps its engine between calls.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Mutex, MutexGuard},
};

use anyhow::{Result, anyhow};
use pyo3::{
    prelude::*,
    types::{PyByteArray, PyType},
};
use serde_json::json;
use tapegrad::{Label, Learner, Model, ModelOptions, Predictions, SampleOptions, WeightTensor};

use crate::{
    call::{call, call_quietly},
    data::{PyExamples, as_bytearray, shortest_bytes},
    recipe::{engine_named, task_name},
};

/// Python's threads take turns at it. It is locked only inside [`call`], so no thread waits with Python's lock held.
#[pyclass(frozen, name = "Learner", module = "tapegrad._native")]
pub struct PyLearner(Mutex<Learner>);

/// A `tapegrad._model.Sampling`.
#[derive(FromPyObject)]
struct PySampling {
    prompt: String,
    count: u32,
    system: Option<String>,
    temperature: Option<f64>,
    top_k: Option<usize>,
    top_p: Option<f64>,
    length: Option<usize>,
    blank: Option<char>,
    seed: u64,
}

/// A tensor's name, its shape, and the bytes of its values, which are `f32` if that loses nothing and else `f64`.
type NamedTensor<'py> = (String, Vec<usize>, Bound<'py, PyByteArray>);

impl From<Learner> for PyLearner {
    fn from(learner: Learner) -> Self {
        Self(learner.into())
    }
}

impl PyLearner {
    fn lock(&self) -> Result<MutexGuard<'_, Learner>> {
        self.0.lock().map_err(|_| anyhow!("an earlier call of this model crashed: fit it or load it again"))
    }

    /// The model as it is now. It shares the weights, and needs no lock.
    pub fn model(&self) -> Result<Model> {
        self.lock()?.model().cloned()
    }

    fn predictions(&self, py: Python<'_>, examples: PyExamples<'_>, verbose: bool) -> PyResult<Predictions> {
        let data = examples.into_data()?;
        call(py, verbose, |observer| self.lock()?.predict(data, observer))
    }
}

#[pymethods]
impl PyLearner {
    /// Pickles call this, so it must keep its name and its argument.
    #[new]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> PyResult<Self> {
        call_quietly(py, || Ok(Learner::from_bytes(bytes)?.into()))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Vec<u8>,))> {
        Ok((py.get_type::<Self>(), (call_quietly(py, || self.lock()?.to_bytes())?,)))
    }

    #[staticmethod]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        base: Option<PathBuf>,
        engine: Option<&str>,
        settings: Vec<String>,
    ) -> PyResult<Self> {
        call_quietly(py, || {
            let engine = engine.map(engine_named).transpose()?;
            let options = ModelOptions { base, engine, settings, ..ModelOptions::default() };
            Ok(Learner::from(Model::open_with(path, options)?).into())
        })
    }

    /// The facts about the model that learning does not change, as JSON.
    fn describe(&self, py: Python<'_>) -> PyResult<String> {
        call_quietly(py, || {
            let model = self.model()?;
            let facts = json!({
                "task": model.config().task().map(task_name),
                "classes": model.classes(),
                "class_type": model.class_type(),
                "row_length": model.row_length(),
                "columns": model.columns(),
                "engine": model.engine(),
                "recipe": model.recipe().to_toml(),
                "base": model.base(),
            });
            Ok(facts.to_string())
        })
    }

    fn learn(&self, py: Python<'_>, examples: PyExamples<'_>, verbose: bool) -> PyResult<()> {
        let data = examples.into_data()?;
        call(py, verbose, |observer| self.lock()?.learn(data, observer))
    }

    fn set_rate(&self, py: Python<'_>, rate: f64) -> PyResult<()> {
        call_quietly(py, || self.lock()?.set_rate(rate))
    }

    /// For each example its number, or the index of its class.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        examples: PyExamples<'_>,
        verbose: bool,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let Predictions { labels, classes, .. } = self.predictions(py, examples, verbose)?;
        let indices: HashMap<&String, u32> = classes.iter().zip(0..).collect();
        let number = |label: &Label| match label {
            Label::Class(class) => indices[class].into(),
            Label::Number(number) => *number,
            _ => unreachable!("a head predicts a class or a number"),
        };
        Ok(as_bytearray(py, &Vec::from_iter(labels.iter().map(number))))
    }

    /// For each example in turn, the probability of each class.
    fn probabilities<'py>(
        &self,
        py: Python<'py>,
        examples: PyExamples<'_>,
        verbose: bool,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        Ok(as_bytearray(py, &self.predictions(py, examples, verbose)?.probabilities.concat()))
    }

    fn evaluate(&self, py: Python<'_>, examples: PyExamples<'_>, verbose: bool) -> PyResult<String> {
        let data = examples.into_data()?;
        call(py, verbose, |observer| {
            let evaluation = self.model()?.evaluate_data(data, observer)?;
            evaluation.warnings.iter().for_each(|warning| log::warn!("{warning}"));
            Ok(serde_json::to_string(&evaluation)?)
        })
    }

    fn sample(&self, py: Python<'_>, sampling: PySampling, verbose: bool) -> PyResult<Vec<String>> {
        let PySampling { prompt, count, system, temperature, top_k, top_p, length, blank, seed } = sampling;
        let options = SampleOptions {
            prompt,
            count: Some(count),
            system,
            temperature,
            top_k,
            top_p,
            length,
            blank,
            seed,
        };
        call(py, verbose, |observer| Ok(self.lock()?.sample(&options, observer)?.samples))
    }

    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Vec<NamedTensor<'py>>> {
        let named_bytes = |WeightTensor { name, shape, values, .. }| (name, shape, shortest_bytes(&values));
        let tensors = call_quietly(py, || Ok(Vec::from_iter(self.model()?.weights().map(named_bytes))))?;
        Ok(tensors
            .into_iter()
            .map(|(name, shape, bytes)| (name, shape, PyByteArray::new(py, &bytes)))
            .collect())
    }

    fn weights_sha256(&self, py: Python<'_>) -> PyResult<String> {
        call_quietly(py, || Ok(self.model()?.weights_sha256()))
    }

    fn save(&self, py: Python<'_>, folder: PathBuf) -> PyResult<PathBuf> {
        call_quietly(py, || {
            let waiting = self.lock()?.waiting_examples();
            if waiting > 0 {
                log::warn!(
                    "the saved model has not learnt the last {waiting} examples, which do not fill a batch"
                );
            }
            self.model()?.save(folder)
        })
    }

    /// Adapters that have no base to name are merged too, since PEFT could not load them.
    fn export(&self, py: Python<'_>, folder: PathBuf, merge: bool) -> PyResult<String> {
        call_quietly(py, || {
            let model = self.model()?;
            let model = if merge || model.base().is_none() { model.merged() } else { model };
            Ok(serde_json::to_string(&model.export(folder)?)?)
        })
    }
}

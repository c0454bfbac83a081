//! A config with its settings, from which a model or a chip is made.

use std::path::PathBuf;

use anyhow::Result;
use pyo3::prelude::*;
use tapegrad::{
    Chip, Config, EngineKind, Failure, InMemoryData, Learner, Model, RunInputs, Start, Task, Trainer,
};

use crate::{
    call::{call, call_quietly},
    chip::PyChip,
    data::PyExamples,
    learner::PyLearner,
};

#[pyclass(frozen, module = "tapegrad._native")]
pub struct Recipe {
    config: Config,
    settings: Vec<String>,
}

/// Where the first weights come from.
#[derive(FromPyObject)]
enum PyStart {
    Model(Py<PyLearner>),
    Saved(PathBuf),
}

#[pymethods]
impl Recipe {
    /// `config` is a preset's name, a file's path, or TOML of several lines.
    #[new]
    fn new(py: Python<'_>, config: PathBuf, settings: Vec<String>) -> PyResult<Self> {
        let texts = Vec::from_iter(settings.iter().map(String::as_str));
        let config = call_quietly(py, || match config.to_str().filter(|text| text.contains('\n')) {
            Some(toml) => Config::parse(toml, "the config", &texts),
            None => Config::load(&config, &texts),
        })?;
        Ok(Self { config, settings })
    }

    #[getter]
    fn task(&self) -> Option<&'static str> {
        self.config.task().map(task_name)
    }

    #[getter]
    fn learning_rate(&self) -> Option<f64> {
        self.config.learning_rate()
    }

    fn open_as_start(&self, py: Python<'_>, folder: PathBuf) -> PyResult<PyLearner> {
        call_quietly(py, || Ok(Learner::from(Model::open_as_start(folder, &self.config)?).into()))
    }

    /// Takes a whole run, and gives the model and the run's summary.
    fn fit(
        &self,
        py: Python<'_>,
        examples: Option<PyExamples<'_>>,
        start: Option<PyStart>,
        engine: &str,
        verbose: bool,
    ) -> PyResult<(PyLearner, String)> {
        let data = examples.map(PyExamples::into_data).transpose()?;
        call(py, verbose, |observer| {
            let engine = engine_named(engine)?;
            let trainer = Trainer::of(&self.inputs(data, start)?)?.engine(engine);
            let (model, summary) = trainer.run(observer)?.finished()?;
            Ok((Learner::from(model.on_engine(engine)).into(), serde_json::to_string(&summary)?))
        })
    }

    /// A new model that has learnt the first examples of a stream.
    fn start_stream(
        &self,
        py: Python<'_>,
        examples: PyExamples<'_>,
        start: Option<PyStart>,
        engine: &str,
        verbose: bool,
    ) -> PyResult<PyLearner> {
        let data = examples.into_data()?;
        call(py, verbose, |observer| {
            Ok(Learner::start(&self.inputs(Some(data), start)?, engine_named(engine)?, observer)?.into())
        })
    }

    /// The chip for a run on the config's own data.
    fn chip(&self, py: Python<'_>, start: Option<PyStart>) -> PyResult<PyChip> {
        call_quietly(py, || Ok(PyChip(Chip::of(self.inputs(None, start)?))))
    }

    /// The config's hardware, for a model that has been trained.
    fn chip_for(&self, py: Python<'_>, learner: &PyLearner) -> PyResult<PyChip> {
        call_quietly(py, || Ok(PyChip(learner.model()?.chip(&self.config))))
    }
}

impl Recipe {
    fn inputs(&self, data: Option<InMemoryData>, start: Option<PyStart>) -> Result<RunInputs> {
        let start = match start {
            None => Start::Random,
            Some(PyStart::Saved(path)) => Start::saved(path),
            Some(PyStart::Model(learner)) => learner.get().model()?.into(),
        };
        let inputs =
            RunInputs::from(self.config.clone()).with_settings(self.settings.clone()).with_start(start);
        Ok(match data {
            Some(data) => inputs.with_data(data),
            None => inputs,
        })
    }
}

pub fn task_name(task: Task) -> &'static str {
    match task {
        Task::Classify => "classify",
        Task::Regress => "regress",
    }
}

pub fn engine_named(name: &str) -> Result<EngineKind> {
    let engine = serde_json::from_value(name.to_lowercase().into());
    engine.map_err(|error| Failure::Input(format!("bad engine: {error}")).into())
}

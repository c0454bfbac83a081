//! A task's head, which predicts one class or one number for a whole example, in place of a token at each position.

use super::{
    Component, Model, ModelKind,
    declare::choices,
    parameters::{bias, matrix},
    value::{Setting, choose},
};
use crate::graph::Pooling;

choices! {
    Task { Classify, Regress }
}

/// A classifier has this many classes until the data has given `model.outputs`.
const CLASSES_WITHOUT_DATA: usize = 2;

impl Setting for Pooling {
    fn read(value: &toml::Value) -> Result<Self, String> {
        choose(value, &[("mean", Self::Mean), ("first", Self::First), ("last", Self::Last)])
    }
}

/// The parts of a head, in the order of the forward pass.
pub struct TaskHead {
    pub pooling: Pooling,
    /// The projection with a row for each class, or one row for a number.
    pub output: Component,
}

impl TaskHead {
    /// The module of [`Self::output`]. `transformers` calls a regression's so too.
    pub const OUTPUT: &str = "classifier";

    pub(super) fn into_components(self) -> Vec<Component> {
        vec![self.output]
    }
}

impl Model {
    /// `None` for a model that predicts tokens.
    pub(crate) fn task_head(&self) -> Option<TaskHead> {
        self.task?;
        let outputs = self.logit_count();
        // In `transformers` a decoder's head has no bias, and an export could not hold one.
        let has_bias = self.bias && self.kind == ModelKind::Encoder;
        let output = Component {
            bias: has_bias.then(|| bias(TaskHead::OUTPUT, outputs)),
            ..matrix(TaskHead::OUTPUT, [outputs, self.width])
        };
        Some(TaskHead { pooling: self.pooling.unwrap_or(Pooling::Mean), output })
    }

    /// The names of the head's parameters, which learn in every run.
    pub(crate) fn head_names(&self) -> Vec<String> {
        let components = self.task_head().into_iter().flat_map(TaskHead::into_components);
        let parameters = components.flat_map(|component| [component.weight, component.bias]).flatten();
        parameters.map(|parameter| parameter.name).collect()
    }

    /// The length of a row of logits: the tokens, the classes, or a regression's one number.
    pub(crate) fn logit_count(&self) -> usize {
        match self.task {
            None => self.vocab.unwrap_or(0),
            Some(Task::Classify) => self.outputs.unwrap_or(CLASSES_WITHOUT_DATA),
            Some(Task::Regress) => 1,
        }
    }

    /// The loss of giving every token or class the same chance, or of always predicting the mean of numbers whose
    /// deviation is 1.
    pub(crate) fn guessing_loss(&self) -> f64 {
        if self.task == Some(Task::Regress) { 1.0 } else { libm::log(self.logit_count().max(1) as f64) }
    }

    /// This model with the task, the pooling and the classes of `other`.
    pub(crate) fn with_head_of(&self, other: &Self) -> Self {
        Self { task: other.task, pooling: other.pooling, outputs: other.outputs, ..self.clone() }
    }
}

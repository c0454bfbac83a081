//! A task's head, which predicts one class or one number for a whole example, in place of a token at each position.

use super::{
    Component, FamilyName, Model, ModelKind, PoolerActivation,
    declare::choices,
    parameters::{bias, matrix},
    value::{Setting, choose},
};
use crate::graph::{Parameter, Pooling};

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
    /// A pretrained family's projection of the pooled vector, with its activation.
    pub pooler: Option<(Component, PoolerActivation)>,
    /// The projection with a row for each class, or one row for a number.
    pub output: Component,
}

impl TaskHead {
    /// The module of [`Self::output`]. `transformers` calls a regression's so too.
    pub const OUTPUT: &str = "classifier";
    /// The module of [`Self::pooler`].
    pub const POOLER: &str = "pooler";

    pub(super) fn into_components(self) -> Vec<Component> {
        self.pooler.map(|(pooler, _)| pooler).into_iter().chain([self.output]).collect()
    }
}

impl Model {
    /// `None` for a model that predicts tokens.
    pub(crate) fn task_head(&self) -> Option<TaskHead> {
        self.task?;
        let outputs = self.logit_count();
        let own = self.family.map(|name| &name.family().head);
        // In `transformers` a decoder's head has no bias, and an export could not hold one.
        let has_bias = self.bias && self.kind == ModelKind::Encoder;
        let output = Component {
            bias: has_bias.then(|| bias(TaskHead::OUTPUT, outputs)),
            ..matrix(TaskHead::OUTPUT, [outputs, self.width])
        };
        let pooler = own.and_then(|head| head.pooler.as_ref()).map(|pooler| {
            let projection = matrix(TaskHead::POOLER, [self.width, self.width]);
            (Component { bias: Some(bias(TaskHead::POOLER, self.width)), ..projection }, pooler.activation)
        });
        let pooling = self.pooling.or(own.map(|head| head.pooling)).unwrap_or(Pooling::Mean);
        Some(TaskHead { pooling, pooler, output })
    }

    /// The parameters of the head, if there is one.
    pub(crate) fn head_parameters(&self) -> Vec<Parameter> {
        let components = self.task_head().into_iter().flat_map(TaskHead::into_components);
        components.flat_map(|component| [component.weight, component.bias]).flatten().collect()
    }

    /// The names of the head's parameters, which learn in every run. A pooler that is pretrained is left out, since it
    /// is frozen with the rest of the model, as in PEFT.
    pub(crate) fn head_names(&self) -> Vec<String> {
        let is_pooler_pretrained =
            self.family.map(FamilyName::family).is_some_and(|family| family.has_pretrained_pooler());
        let names = self.head_parameters().into_iter().map(|parameter| parameter.name);
        names.filter(|name| !(is_pooler_pretrained && name.starts_with(TaskHead::POOLER))).collect()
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

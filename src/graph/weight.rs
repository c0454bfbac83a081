//! Registers a parameter: makes its tensors, and collects its gradient.
//!
//! The *master* is the precise copy of a weight, to which updates are added. *Ops*, which are the layers of a
//! model, read its *multiplied copy*, which may be narrower. A *node* is one matrix operation.

use anyhow::Result;

use super::{Builder, Class, Parameter, Purpose, Role, Span, Sum, TensorId, UpdateRule, draft::Draft};
use crate::{error::refuse, numerics::Format};

/// The multiplied copy of a weight has this in front of the weight's name.
const COPY_PREFIX: &str = "multiplied.";

/// The weight's name, if `name` is that of a weight's multiplied copy. Otherwise `name` itself.
pub fn source_of(name: &str) -> &str {
    name.strip_prefix(COPY_PREFIX).unwrap_or(name)
}

/// The tensors of a registered parameter. A vector is a matrix of one row.
#[derive(Clone, Copy, Debug)]
pub struct Weight {
    /// The tensor that updates are added to, and that a checkpoint holds.
    pub(super) master: TensorId,
    /// The tensor that ops read: a copy that each step makes at its start, or `master` if no copy is needed.
    pub value: TensorId,
    /// The gradient, summed over a step. Plain SGD has none, and adds each example's part straight to `master`.
    pub(super) gradient: Option<TensorId>,
    /// Whether an op's gradient rule should call [`Weight::add_gradient`].
    pub learns: bool,
    /// Whether weight decay applies. It applies to matrices, and not to biases and gains.
    pub(super) decays: bool,
}

impl Builder {
    /// Registers a parameter. Unless it is frozen, each training step updates it.
    pub fn parameter(&mut self, parameter: Parameter) -> Result<Weight> {
        let name = &parameter.name;
        let (rows, columns) = match parameter.shape[..] {
            [length] if length > 0 => (1, length),
            [rows, columns] if rows > 0 && columns > 0 => (rows, columns),
            _ => refuse!(
                "the parameter {name} has the shape {:?}: give one or two sizes above 0",
                parameter.shape
            ),
        };
        if !self.history.parameter_names.insert(name.clone()) {
            refuse!("there are two parameters called {name}: rename one, or give one weight to both ops");
        }
        let tensor = self.keyed(name, (Span::fixed(rows), Span::fixed(columns)), Class::Weights)?;
        let weight = if parameter.is_frozen {
            self.tensors[tensor.0].role = Role::Frozen;
            Weight { master: tensor, value: tensor, gradient: None, learns: false, decays: false }
        } else {
            self.learning_weight(&parameter, tensor)?
        };
        self.parameters.push(parameter);
        Ok(weight)
    }

    /// Turns `master`, which has the format of the weight as multiplied, into the master weight. Adds the
    /// multiplied copy and the gradient, where they are needed.
    fn learning_weight(&mut self, parameter: &Parameter, master: TensorId) -> Result<Weight> {
        let name = &parameter.name;
        let shape = self.shape(master);
        let multiplied_format = self[master].format;
        // If this weight's binary point was moved from that of its class, the master's moves as far.
        let moved_bits = self.arithmetic.format(Class::Weights).integer() - multiplied_format.integer();
        let class_format = self.arithmetic.format(Class::MasterWeights);
        let master_format = Format { fraction: class_format.fraction + moved_bits, ..class_format };

        let tensor = &mut self.tensors[master.0];
        tensor.class = Class::MasterWeights;
        tensor.format = master_format;
        tensor.role = Role::Parameter(parameter.init);
        if master_format.fraction > multiplied_format.fraction {
            tensor.zero = -multiplied_format.unit() / 2.0;
        }

        let mut value = master;
        if master_format != multiplied_format || self.training.changes_weights_while_read() {
            value = self.derived(&format!("{COPY_PREFIX}{name}"), shape, multiplied_format, Class::Weights);
            self.tensors[value.0].role = Role::Step;
        }
        let mut gradient = None;
        if self.training.rule != UpdateRule::Sgd {
            let total = self.keyed(&format!("gradient.{name}"), shape, Class::WeightGradients)?;
            self.tensors[total.0].role = Role::Step;
            gradient = Some(total);
        }

        let weight = Weight { master, value, gradient, learns: true, decays: parameter.shape.len() == 2 };
        self.gradients.require(value);
        self.learning_weights.push(weight);
        Ok(weight)
    }
}

impl Weight {
    /// The same weight, for an op that should give it no gradient.
    pub fn without_gradient(self) -> Self {
        Self { learns: false, ..self }
    }

    /// Says what the weight is for. Its gradient and the optimizer's state get the same purpose.
    pub fn set_purpose(self, graph: &mut Builder, purpose: Purpose) {
        for tensor in [self.master, self.value].into_iter().chain(self.gradient) {
            graph.set_purpose(tensor, purpose);
        }
    }

    /// Starts the node that adds one example's `part` of the gradient. The node's name ends in `suffix`.
    ///
    /// With plain SGD this node is the update itself, so a rule must first add its nodes that read the weight.
    pub fn add_gradient<'g>(self, graph: &'g mut Builder, suffix: &str, part: Sum) -> Draft<'g> {
        let (total, part) = match self.gradient {
            Some(gradient) => (gradient, part),
            None => (self.master, part.negated().times_rate()),
        };
        // Several ops of one kind may share a weight, and their nodes need different names.
        let mut unique_suffix = suffix.to_owned();
        let mut count = 0;
        while graph.history.has_node(&format!("{}.{unique_suffix}", graph[total].name)) {
            count += 1;
            unique_suffix = format!("{suffix}.{count}");
        }
        graph.write(total, part).plus(total.each()).part(&unique_suffix)
    }
}

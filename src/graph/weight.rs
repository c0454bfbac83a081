//! Registers a parameter: makes its tensors, and collects its gradient.
//!
//! The *master* is the precise copy of a weight, to which updates are added. *Ops*, which are the layers of a
//! model, read its *multiplied copy*, which may be narrower. A *node* is one matrix operation.

use anyhow::Result;

use super::{
    Arithmetic, Builder, Class, Parameter, Purpose, Role, Span, Sum, TensorId, UpdateRule, draft::Draft,
};
use crate::{
    error::refuse,
    numerics::{Encoding, Format, mx::Storage},
};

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
    /// The tensor that ops read. It may be a copy of the weight, which each step makes at its start.
    pub value: TensorId,
    /// The gradient, summed over a step. Plain SGD has none, and adds each example's part straight to `master`.
    pub(super) gradient: Option<TensorId>,
    /// Whether an op's gradient rule should call [`Weight::add_gradient`].
    pub(crate) learns: bool,
    /// Whether weight decay applies. It applies to matrices, and not to biases and gains.
    pub(super) decays: bool,
}

impl Builder {
    /// Registers a parameter, which the optimizer then updates in each step.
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
            if let Arithmetic::Mx(element) = self.arithmetic {
                let storage = if parameter.is_matrix() { Storage::Blocks(element) } else { Storage::Float32 };
                self.tensors[tensor.0].encoding = storage.into();
            }
            Weight { master: tensor, value: tensor, gradient: None, learns: false, decays: false }
        } else {
            self.learning_weight(&parameter, tensor)?
        };
        self.parameters.push(parameter);
        Ok(weight)
    }

    /// Turns `master`, which was declared as the weight that is multiplied, into the master weight. Adds the
    /// multiplied copy and the gradient, where they are needed.
    fn learning_weight(&mut self, parameter: &Parameter, master: TensorId) -> Result<Weight> {
        let name = &parameter.name;
        let shape = self.shape(master);
        let multiplied = self.make_master(master, parameter);
        let mut value = master;
        if self[master].encoding != multiplied || self.training.changes_weights_while_read() {
            value = self.derived(&format!("{COPY_PREFIX}{name}"), shape, multiplied, Class::Weights);
            self.tensors[value.0].role = Role::Step;
        }
        let mut gradient = None;
        if self.training.rule != UpdateRule::Sgd {
            let total = self.keyed(&format!("gradient.{name}"), shape, Class::WeightGradients)?;
            self.tensors[total.0].role = Role::Step;
            gradient = Some(total);
        }

        let weight = Weight { master, value, gradient, learns: true, decays: parameter.is_matrix() };
        self.gradients.require(value);
        self.learning_weights.push(weight);
        Ok(weight)
    }

    /// Gives `master` the encoding of a master weight, and returns the encoding of the weight as multiplied.
    fn make_master(&mut self, master: TensorId, parameter: &Parameter) -> Encoding {
        let tensor = &mut self.tensors[master.0];
        tensor.class = Class::MasterWeights;
        tensor.role = Role::Parameter(parameter.init);
        let Arithmetic::Fixed(fixed) = &self.arithmetic else {
            tensor.encoding = Storage::Float32.into();
            // Blocks are cut from BF16. A gain lies near 1, where BF16's steps are too coarse for it.
            return if parameter.is_matrix() { Storage::Bf16 } else { Storage::Float32 }.into();
        };
        let multiplied_format = tensor.format();
        // If this weight's binary point was moved from that of its class, the master's moves as far.
        let moved_bits = fixed.format(Class::Weights).integer() - multiplied_format.integer();
        let class_format = fixed.format(Class::MasterWeights);
        let master_format = Format { fraction: class_format.fraction + moved_bits, ..class_format };
        tensor.encoding = master_format.into();
        if master_format.fraction > multiplied_format.fraction {
            tensor.zero = -multiplied_format.unit() / 2.0;
        }
        multiplied_format.into()
    }

    /// Stores a frozen matrix as BF16 and not in blocks. That suits a small one which no matrix product reads.
    pub(super) fn keep_out_of_blocks(&mut self, weight: Weight) {
        let encoding = &mut self.tensors[weight.value.0].encoding;
        if matches!(encoding, Encoding::Mx(Storage::Blocks(_))) {
            *encoding = Storage::Bf16.into();
        }
    }

    /// `change` times the part of the learning rate that is a shift. Only fixed point splits the rate.
    pub(super) fn times_rate_exponent(&self, change: Sum) -> Sum {
        Sum { by_rate: self.arithmetic.is_fixed(), ..change }
    }
}

impl Weight {
    /// The same weight, for an op that should give it no gradient.
    pub(crate) fn without_gradient(self) -> Self {
        Self { learns: false, ..self }
    }

    /// Says what the weight is for. Its gradient and the optimizer's state get the same purpose.
    pub(crate) fn set_purpose(self, graph: &mut Builder, purpose: Purpose) {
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
            None => (self.master, graph.times_rate_exponent(part.negated())),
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

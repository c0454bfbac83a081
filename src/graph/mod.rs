//! A training step as a graph of tensors and nodes. A node computes one matrix of results. The float engine, the
//! golden engine and the chip all run this one graph.
//!
//! A model is written with a [`Builder`] and the functions in [`ops`]. This folder knows no config and no
//! particular model: `model/` builds the transformer with it.
//!
//! Start with `node.rs`, which defines the one kind of node, and then `ops/gelu.rs`, the shortest op.

mod builder;
mod class;
mod declare;
mod draft;
mod feed;
mod gradients;
mod inputs;
mod needs;
mod node;
pub mod ops;
mod optimizer;
mod parameter;
mod pattern;
mod settings;
mod tensor;
#[cfg(test)]
mod tests;
mod validate;
mod weight;
mod work;

use std::{collections::BTreeMap, ops::Range};

pub use builder::{Builder, Loss, LossScale};
pub use class::{Class, kind_of};
pub use feed::{Input, MAX_RATE_EXPONENT, PEAK_DECAY, Pooling, Rates, SHARE_OFFSET, StepFactor};
pub use inputs::{Targets, Tokens};
pub use needs::ModelNeeds;
pub use node::{Addend, Axis, Causal, Cutting, Finish, Masking, Node, Operand, Power, Span, Sum, Term};
pub use parameter::{Init, Parameter};
pub use pattern::{FrequencyScaling, Pattern, RotaryFrequencies};
pub use settings::{Arithmetic, FixedPoint, GradientTotal, Training, UpdateRule};
pub use tensor::{Purpose, Role, Shape, Tensor, TensorId};
pub use weight::{Weight, source_of};

use self::work::UsefulWork;
use crate::numerics::Tables;

/// One training step, in four sections of nodes.
///
/// A step runs `prologue` once, then `forward` and `backward` for each example, then `epilogue` once.
/// Running only `prologue` and `forward` gives the outputs, and changes no weight.
#[derive(Clone, Debug)]
pub struct Graph {
    pub tensors: Vec<Tensor>,
    pub prologue: Vec<Node>,
    pub forward: Vec<Node>,
    pub backward: Vec<Node>,
    pub epilogue: Vec<Node>,
    /// The model's parameters, in the order in which they were registered.
    pub parameters: Vec<Parameter>,
    /// The positions of an example. `positions.end` is the context: the length of the longest example.
    pub positions: Span,
    /// Every token and every target is less than this. It is zero if the graph reads neither.
    pub id_count: usize,
    /// The tensors that a host, which is the computer that drives the chip, may read after a forward pass, by name.
    pub outputs: BTreeMap<String, TensorId>,
    /// The output that the loss compares with the targets. It has a row for each target.
    pub logits: TensorId,
    /// A vector with an element for each row of `logits`. [`Graph::loss_in_nats`] converts an element.
    pub loss: TensorId,
    pub training: Training,
    pub arithmetic: Arithmetic,
    /// Whether the results at each position depend on no later position. An engine may then keep them while
    /// a text grows.
    pub is_causal: bool,
    /// Whether the float engine computes GELU in its exact form, and not in its tanh form. The two differ by at most
    /// 0.0005, so every other engine reads the same tables for both.
    pub has_exact_gelu: bool,
    loss_scale: LossScale,
    useful_work: UsefulWork,
}

impl Graph {
    /// The lookup tables of a graph in fixed point.
    pub fn tables(&self) -> &Tables {
        &self.arithmetic.fixed().tables
    }

    pub fn ids(&self) -> impl Iterator<Item = TensorId> + use<> {
        (0..self.tensors.len()).map(TensorId)
    }

    /// The tensors that last from step to step, which are those that a checkpoint holds.
    pub fn persistent(&self) -> impl Iterator<Item = TensorId> {
        self.ids().filter(|&id| self[id].role.is_persistent())
    }

    /// The tensors that a host loads before the first step: the persistent ones and the frozen weights.
    pub fn loaded(&self) -> impl Iterator<Item = TensorId> {
        self.ids().filter(|&id| self[id].role.is_persistent() || self[id].role == Role::Frozen)
    }

    /// Whether a host may read the tensor after a forward pass.
    pub fn is_output(&self, id: TensorId) -> bool {
        self.outputs.values().any(|&output| output == id)
    }

    /// The rows of [`Graph::logits`] that an example of `length` tokens has.
    pub fn logit_rows(&self, length: usize) -> Range<usize> {
        self[self.logits].rows.indices(length)
    }

    /// All nodes, in the order in which a step of one example runs them.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.prologue.iter().chain(&self.forward).chain(&self.backward).chain(&self.epilogue)
    }

    /// The multiply-adds that no implementation can avoid, in training on an example of `length` tokens.
    pub fn useful_multiply_adds(&self, length: usize) -> u64 {
        self.useful_work.multiply_adds(length)
    }

    /// The number of values that learn.
    pub fn parameter_count(&self) -> usize {
        let parameters = self.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Parameter(_)));
        parameters.map(Tensor::len).sum()
    }

    /// The loss of one target, from the real value of its element of [`Graph::loss`].
    pub fn loss_in_nats(&self, value: f64) -> f64 {
        (self.loss_scale.origin - value) * self.loss_scale.factor
    }
}

impl std::ops::Index<TensorId> for Graph {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

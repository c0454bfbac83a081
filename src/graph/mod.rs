//! The builder of models and ops. A training step is a graph of tensors and nodes, and a node computes one matrix:
//!
//! ```text
//! out[row, column] = sum over depth of a * b + addend
//! ```
//!
//! The float engine, the golden engine and the chip all run this one graph, so an op that is made of nodes needs no new
//! hardware. A model is a function that calls a [`Builder`] and the functions in [`ops`]. A
//! [`Network`](crate::Network) checks its gradients and trains it.
//!
//! An op writes its result, and gives the builder a rule for its gradient:
//!
//! ```
//! use tapegrad::graph::{Axis::{Column, Depth}, Builder, Sum, TensorId, Weight};
//!
//! /// `y = x * gain`, where `x` is `[rows, width]` and `gain` is `[width]`.
//! fn amplify(graph: &mut Builder, name: &str, x: TensorId, gain: Weight) -> anyhow::Result<TensorId> {
//!     let (rows, width) = graph.shape(x);
//!     let y = graph.activation(name, (rows, width))?;
//!     graph.write(y, Sum::product(x.each(), gain.value.along(Column))).add()?;
//!     graph.on_backward(y, move |graph, dy| {
//!         graph.add_gradient(x, Sum::product(dy.each(), gain.value.along(Column)))?;
//!         let d_gain = Sum::product(dy.at(Depth, Column), x.at(Depth, Column)).over(rows);
//!         gain.add_gradient(graph, "update", d_gain).add()
//!     });
//!     Ok(y)
//! }
//!
//! # use tapegrad::{Config, Network, NetworkExample, graph::{Init, Parameter, Pooling, Span, ops}};
//! let network = Network::new(&Config::load("microgpt", &[])?, 2, |mut graph| {
//!     let readings = graph.reading_input("readings", 3)?;
//!     let class = graph.target_input("class", 3, Span::ONE)?;
//!     let gain = graph.parameter(Parameter::new("gain", &[3], Init::Ones))?;
//!     let amplified = amplify(&mut graph, "amplified", readings, gain)?;
//!     let logits = ops::pool(&mut graph, "logits", amplified, Pooling::Mean)?;
//!     graph.output("logits", logits)?;
//!     graph.finish(|graph| ops::cross_entropy(graph, logits, class))
//! })?;
//! network.check_gradients(&[NetworkExample::of_readings(&[0.5, -1.0, 2.0, 1.0, 0.0, 0.3]).with_class(1)])?;
//! # Ok::<(), anyhow::Error>(())
//! ```

// This folder knows no config and no particular model: `model/` builds the transformer with it. Start with `node.rs`,
// which defines the one kind of node, and then `ops/gelu.rs`, the shortest op.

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

pub use builder::{Builder, Loss};
pub use draft::Draft;
pub use feed::Pooling;
pub use inputs::{Targets, Tokens};
pub use node::{Axis, Masking, Operand, Span, Sum};
pub use parameter::{Init, Parameter};
pub use tensor::{Shape, TensorId};
pub use weight::Weight;

pub use crate::numerics::mx::Function;

pub(crate) use self::{
    builder::LossScale,
    class::{Class, kind_of},
    feed::{Input, MAX_RATE_EXPONENT, PEAK_DECAY, Rates, SHARE_OFFSET, StepFactor},
    inputs::ExampleForm,
    needs::ModelNeeds,
    node::{Addend, Causal, Cutting, Finish, Node, Power, Term},
    pattern::{FrequencyScaling, Pattern, RotaryFrequencies},
    settings::{Arithmetic, FixedPoint, GradientTotal, Training, UpdateRule},
    tensor::{Purpose, Role, Tensor},
    weight::source_of,
};

use self::work::UsefulWork;
use crate::numerics::Tables;

/// One training step of a model, from [`Builder::finish`].
///
/// A step runs a prologue once, then the forward and the backward pass for each example, then an epilogue once.
/// Running only the prologue and the forward pass gives the outputs, and changes no weight.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) tensors: Vec<Tensor>,
    pub(crate) prologue: Vec<Node>,
    pub(crate) forward: Vec<Node>,
    pub(crate) backward: Vec<Node>,
    pub(crate) epilogue: Vec<Node>,
    /// The model's parameters, in the order in which they were registered.
    pub(crate) parameters: Vec<Parameter>,
    /// The positions of an example. `positions.end` is the context: the length of the longest example.
    pub(crate) positions: Span,
    /// Every token and every target is less than this. It is zero if the graph reads neither.
    pub(crate) id_count: usize,
    pub(crate) example_form: ExampleForm,
    /// The tensors that a host, which is the computer that drives the chip, may read after a forward pass, by name.
    pub(crate) outputs: BTreeMap<String, TensorId>,
    /// The output that the loss compares with the targets. It has a row for each target.
    pub(crate) logits: TensorId,
    /// A vector with an element for each row of `logits`. [`Graph::loss_in_nats`] converts an element.
    pub(crate) loss: TensorId,
    pub(crate) training: Training,
    pub(crate) arithmetic: Arithmetic,
    /// Whether the results at each position depend on no later position. An engine may then keep them while
    /// a text grows.
    pub(crate) is_causal: bool,
    /// Whether the float engine computes GELU in its exact form, and not in its tanh form. The two differ by at most
    /// 0.0005, so every other engine reads the same tables for both.
    pub(crate) has_exact_gelu: bool,
    loss_scale: LossScale,
    useful_work: UsefulWork,
}

impl Graph {
    /// The lookup tables of a graph in fixed point.
    pub(crate) fn tables(&self) -> &Tables {
        &self.arithmetic.fixed().tables
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = TensorId> + use<> {
        (0..self.tensors.len()).map(TensorId)
    }

    /// The tensors that last from step to step, which are those that a checkpoint holds.
    pub(crate) fn persistent(&self) -> impl Iterator<Item = TensorId> {
        self.ids().filter(|&id| self[id].role.is_persistent())
    }

    /// The tensors that a host loads before the first step: the persistent ones and the frozen weights.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = TensorId> {
        self.ids().filter(|&id| self[id].role.is_persistent() || self[id].role == Role::Frozen)
    }

    /// Whether a host may read the tensor after a forward pass.
    pub(crate) fn is_output(&self, id: TensorId) -> bool {
        self.outputs.values().any(|&output| output == id)
    }

    /// The rows of [`Graph::logits`] that an example of `length` tokens has.
    pub(crate) fn logit_rows(&self, length: usize) -> Range<usize> {
        self[self.logits].rows.indices(length)
    }

    /// All nodes, in the order in which a step of one example runs them.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.prologue.iter().chain(&self.forward).chain(&self.backward).chain(&self.epilogue)
    }

    /// The multiply-adds that no implementation can avoid, in training on an example of `length` tokens.
    pub(crate) fn useful_multiply_adds(&self, length: usize) -> u64 {
        self.useful_work.multiply_adds(length)
    }

    /// The number of values that learn.
    pub(crate) fn parameter_count(&self) -> usize {
        let parameters = self.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Parameter(_)));
        parameters.map(Tensor::len).sum()
    }

    /// The loss of one target, from the real value of its element of [`Graph::loss`].
    pub(crate) fn loss_in_nats(&self, value: f64) -> f64 {
        (self.loss_scale.origin - value) * self.loss_scale.factor
    }
}

#[doc(hidden)]
impl std::ops::Index<TensorId> for Graph {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

//! A training step as a graph of tensors and nodes. All three engines run this one graph.

mod builder;
mod check;
mod feed;
mod gradient_scale;
mod gradients;
mod model;
mod node;
mod ops;
mod optimizer;
mod pattern;
mod tensor;

use anyhow::Result;

pub use feed::{Input, MAX_RATE_EXPONENT, Rates};
pub use node::{Addend, Axis, Causal, Finish, Node, Operand, Power, Span, Sum, Term};
pub use optimizer::source_of;
pub use pattern::Pattern;
pub use tensor::{Role, Tensor, TensorId};

use crate::{config::Config, numerics::Tables};

/// A step runs `prologue`, then `forward` and `backward` for each example, then `epilogue`.
/// `prologue` and `forward` alone give the logits, and change no weight.
#[derive(Clone, Debug)]
pub struct Graph {
    pub tensors: Vec<Tensor>,
    pub prologue: Vec<Node>,
    pub forward: Vec<Node>,
    pub backward: Vec<Node>,
    pub epilogue: Vec<Node>,
    /// Positions by vocabulary.
    pub logits: TensorId,
    /// One element a position, which [`Graph::loss_in_nats`] converts.
    pub loss: TensorId,
    pub tables: Tables,
    /// Whether a position's results depend on no later one.
    pub is_causal: bool,
    useful: UsefulWork,
}

/// The multiply-adds that no implementation can avoid.
#[derive(Clone, Copy, Debug, Default)]
struct UsefulWork {
    for_each_token: usize,
    /// Of a query and a key that it sees.
    for_each_pair: usize,
}

impl Graph {
    /// The step of a config whose `model.vocab` is filled in.
    pub fn new(config: &Config) -> Result<Self> {
        model::build(config)
    }

    pub fn ids(&self) -> impl Iterator<Item = TensorId> + use<> {
        (0..self.tensors.len()).map(TensorId)
    }

    /// The tensors that last from step to step: what a checkpoint holds.
    pub fn persistent(&self) -> impl Iterator<Item = TensorId> {
        self.ids().filter(|&id| self[id].role.is_persistent())
    }

    /// What a host loads: those, and the frozen weights.
    pub fn loaded(&self) -> impl Iterator<Item = TensorId> {
        self.ids().filter(|&id| self[id].role.is_persistent() || self[id].role == Role::Frozen)
    }

    /// The multiply-adds that no implementation can avoid, in training on an example of `tokens` tokens.
    pub fn useful_multiply_adds(&self, tokens: usize) -> u64 {
        let pairs = if self.is_causal { tokens * (tokens + 1) / 2 } else { tokens * tokens };
        (tokens * self.useful.for_each_token + pairs * self.useful.for_each_pair) as u64
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.prologue.iter().chain(&self.forward).chain(&self.backward).chain(&self.epilogue)
    }

    /// The count of the weights that learn.
    pub fn parameter_count(&self) -> usize {
        let parameters = self.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Parameter(_)));
        parameters.map(Tensor::len).sum()
    }

    /// The loss at a position, from the real value of its element of `loss`.
    pub fn loss_in_nats(value: f64) -> f64 {
        (f64::from(ops::softmax::HEADROOM) - value) * std::f64::consts::LN_2
    }
}

impl std::ops::Index<TensorId> for Graph {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

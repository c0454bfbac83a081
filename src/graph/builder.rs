//! The builder, which collects a model's forward pass and then completes the training step from it.
//!
//! Its methods are spread over this folder by subject: `inputs.rs` declares inputs, `weight.rs` registers
//! parameters, `declare.rs` adds the other tensors, `draft.rs` adds nodes, and `gradients.rs` adds the backward pass.
//!
//! A *node* computes one matrix of results. An *op* is a layer, such as a norm, that adds a few nodes. The *host*
//! is the computer that drives the chip.

use std::{collections::BTreeMap, mem::take};

use anyhow::Result;

use super::{
    Arithmetic, Axis, FixedPoint, Graph, Node, Parameter, Role, Shape, Span, Sum, Tensor, TensorId, Term,
    Training, UpdateRule, Weight, gradients::Gradients, inputs::DeclaredInputs, optimizer, validate::History,
    work::UsefulWork,
};
use crate::error::refuse;

/// A graph under construction.
///
/// Declare the inputs, register the parameters, apply ops and name the outputs. [`Builder::finish`] then adds
/// the loss, the backward pass and the optimizer.
pub struct Builder {
    pub(super) arithmetic: Arithmetic,
    pub(super) training: Training,
    positions: Span,
    pub(super) tensors: Vec<Tensor>,
    /// The nodes of the section that is being built, such as the forward pass.
    pub(super) nodes: Vec<Node>,
    /// The inputs, constants and constant matrices so far. Each is made once, and shared by all of its readers.
    pub(super) shared_tensors: Vec<TensorId>,
    pub(super) inputs: DeclaredInputs,
    outputs: BTreeMap<String, TensorId>,
    pub(super) parameters: Vec<Parameter>,
    /// The weights that the optimizer updates, which are all but the frozen ones.
    pub(super) learning_weights: Vec<Weight>,
    pub(super) gradients: Gradients,
    pub(super) history: History,
    pub(super) useful_work: UsefulWork,
}

/// What a loss, such as [`cross_entropy`](super::ops::cross_entropy), gives to [`Builder::finish`].
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    /// The output that the op compared with the targets, and whose gradient it wrote.
    pub(crate) logits: TensorId,
    /// A vector with an element for each row of `logits`.
    pub(crate) values: TensorId,
    pub(crate) scale: LossScale,
}

/// An element of [`Loss::values`] stands for the loss `(origin - element) * factor`. The host does this last
/// piece of arithmetic, since no gradient depends on it.
#[derive(Clone, Copy, Debug)]
pub struct LossScale {
    pub origin: f64,
    pub factor: f64,
}

impl Builder {
    /// Starts a graph for examples of 1 to `context` positions.
    pub(crate) fn new(context: usize, arithmetic: Arithmetic, training: Training) -> Result<Self> {
        if context == 0 || training.batch == 0 {
            refuse!("a graph needs a context and a batch of at least 1");
        }
        if training.clip.is_some() && training.rule == UpdateRule::Sgd {
            refuse!("plain SGD stores no gradient to clip: use momentum with a beta of 0");
        }
        Ok(Self {
            inputs: DeclaredInputs::with_rates(&arithmetic),
            arithmetic,
            training,
            positions: Span { start: 0, end: context, per_token: true },
            tensors: Vec::new(),
            nodes: Vec::new(),
            shared_tensors: Vec::new(),
            outputs: BTreeMap::new(),
            parameters: Vec::new(),
            learning_weights: Vec::new(),
            gradients: Gradients::default(),
            history: History::default(),
            useful_work: UsefulWork::default(),
        })
    }

    pub(crate) fn arithmetic(&self) -> &Arithmetic {
        &self.arithmetic
    }

    /// The settings of fixed point, for an op's code that runs only in that arithmetic.
    pub(crate) fn fixed(&self) -> &FixedPoint {
        self.arithmetic.fixed()
    }

    /// The positions of an example, as the span of a tensor or of a loop.
    pub fn positions(&self) -> Span {
        self.positions
    }

    /// Whether the graph computes in fixed point, and not in a block-scaled format.
    pub fn is_fixed_point(&self) -> bool {
        self.arithmetic.is_fixed()
    }

    /// A tensor's rows and columns.
    pub fn shape(&self, id: TensorId) -> Shape {
        (self[id].rows, self[id].columns)
    }

    /// Names a result of the forward pass that a host may read, as it must the one that the loss reads. The compiler
    /// then keeps it in memory until that pass ends.
    pub fn output(&mut self, name: &str, tensor: TensorId) -> Result<()> {
        if self[tensor].role != Role::Temporary || !self.history.has_written(tensor) {
            refuse!(
                "{} cannot be the output {name}: give an activation that a node has written, other than \
                 attention's scores",
                self[tensor].name
            );
        }
        if self.outputs.insert(name.to_owned(), tensor).is_some() {
            refuse!("there are two outputs called {name}: rename one");
        }
        Ok(())
    }

    /// Ends the forward pass, and adds the rest of the step.
    ///
    /// `add_loss` adds the first nodes of the backward pass, which compute the loss and the gradient of an
    /// output. [`cross_entropy`](super::ops::cross_entropy) is such a function.
    pub fn finish(mut self, add_loss: impl FnOnce(&mut Self) -> Result<Loss>) -> Result<Graph> {
        let forward = take(&mut self.nodes);

        let loss = add_loss(&mut self)?;
        if !self.outputs.values().any(|&output| output == loss.logits) {
            refuse!("the loss reads {}, which is no output: name it with `output`", self[loss.logits].name);
        }
        self.run_gradient_rules()?;
        let backward = take(&mut self.nodes);

        let weights = take(&mut self.learning_weights);
        optimizer::begin_step(&mut self, &weights)?;
        let prologue = take(&mut self.nodes);
        optimizer::end_step(&mut self, &weights)?;

        Ok(Graph {
            is_causal: !forward.iter().any(|node| reads_later_positions(node, &self.arithmetic)),
            has_exact_gelu: false,
            tensors: self.tensors,
            prologue,
            forward,
            backward,
            epilogue: self.nodes,
            parameters: self.parameters,
            positions: self.positions,
            id_count: self.inputs.id_count(),
            example_form: self.inputs.form,
            outputs: self.outputs,
            logits: loss.logits,
            loss: loss.values,
            training: self.training,
            arithmetic: self.arithmetic,
            loss_scale: loss.scale,
            useful_work: self.useful_work,
        })
    }
}

/// Whether a node sums over positions with no causal mask to stop the sum at the result's own position, or
/// cuts blocks across positions, whose scales would depend on the later ones.
fn reads_later_positions(node: &Node, arithmetic: &Arithmetic) -> bool {
    let finds_scales = |sum: Sum| sum.is_matrix_product() && sum.term == Term::Product;
    let has_block_scales = !arithmetic.is_fixed() && node.sum.is_some_and(finds_scales);
    let is_masked = node.causal.is_some_and(|causal| causal.key == Axis::Depth);
    node.span(Axis::Depth).per_token && (!is_masked || has_block_scales)
}

#[doc(hidden)]
impl std::ops::Index<TensorId> for Builder {
    type Output = Tensor;

    fn index(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }
}

//! What all engines share in a pass over one example: the bounds of a node's loops, the strides of its operands,
//! and the values of the inputs.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. An
//! *engine* runs nodes in software.

use std::ops::Range;

use crate::{
    config::Train,
    data::Example,
    graph::{Axis, Causal, Graph, Input, Node, Operand, Rates},
};

/// The real value of an input tensor at `position`. For an input that holds rates, `position` is the rate's index
/// in it.
pub fn input_value(input: Input, position: usize, example: &Example, rates: &Rates) -> f64 {
    match input {
        Input::Tokens => example.tokens[position].into(),
        Input::Targets => example.targets[position].unwrap_or(0).into(),
        Input::TargetWeights => example.targets[position].map_or(0.0, |_| rates.target_weight),
        Input::Rate => rates.mantissa,
        Input::Decay | Input::Share => [rates.decay, rates.share][position],
        Input::Scored => example.targets[position].is_some().into(),
        Input::Factor(factor) => rates.factor(factor),
    }
}

/// The row and column of each result that `node` writes for an example of `length` tokens.
pub fn results(node: &Node, length: usize) -> impl Iterator<Item = (usize, usize)> {
    let rows = node.rows.indices(length);
    rows.flat_map(move |row| columns(node, length, row).map(move |column| (row, column)))
}

/// The columns that `node` writes in one row.
pub(super) fn columns(node: &Node, length: usize, row: usize) -> Range<usize> {
    let Range { start, end } = node.columns.indices(length);
    match node.causal {
        Some(Causal { key: Axis::Column, query: Axis::Row }) => start..end.min(row + 1),
        Some(Causal { key: Axis::Row, query: Axis::Column }) => start.max(row)..end,
        _ => start..end,
    }
}

/// The depths that one result sums over.
pub(super) fn depths(node: &Node, length: usize, row: usize, column: usize) -> Range<usize> {
    let Range { start, end } = node.span(Axis::Depth).indices(length);
    let index = |axis| if axis == Axis::Row { row } else { column };
    match node.causal {
        Some(Causal { key: Axis::Depth, query }) => start..end.min(index(query) + 1),
        Some(Causal { key, query: Axis::Depth }) => start.max(index(key))..end,
        _ => start..end,
    }
}

/// The depths at which a one-hot term is not zero: only `token`, and only if `depths` contains it.
pub(super) fn hot_depth(depths: Range<usize>, token: usize) -> Range<usize> {
    depths.start.max(token)..depths.end.min(token + 1)
}

/// The tokens of the last forward pass, whose keys and values are still in the engine's tensors. It is empty once
/// the weights have changed.
#[derive(Default)]
pub(super) struct CachedTokens(Vec<u32>);

impl CachedTokens {
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// Whether the present weights have been copied for the forward pass, by the nodes that start a step.
    pub fn has_weights(&self) -> bool {
        !self.0.is_empty()
    }

    /// Records `tokens`, and gives the first position that the forward pass must compute to have the logits from
    /// position `wanted` on. The results of earlier positions are left from the previous pass.
    pub fn replace(&mut self, graph: &Graph, tokens: &[u32], wanted: usize) -> usize {
        let same = self.0.iter().zip(tokens).take_while(|(old, new)| old == new).count();
        tokens.clone_into(&mut self.0);
        if graph.is_causal { same.min(wanted) } else { 0 }
    }
}

/// How many elements an operand moves in its tensor for one iteration of each loop.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Strides {
    pub row: usize,
    pub column: usize,
    pub depth: usize,
    /// [`Operand::shift`].
    pub shift: isize,
}

impl Strides {
    /// For a tensor whose rows lie `pitch` elements apart.
    pub fn with_pitch(operand: Operand, pitch: usize) -> Self {
        let along =
            |axis| usize::from(operand.row == Some(axis)) * pitch + usize::from(operand.column == Some(axis));
        Self {
            row: along(Axis::Row),
            column: along(Axis::Column),
            depth: along(Axis::Depth),
            shift: operand.shift,
        }
    }

    /// For a tensor with no gap between its rows.
    pub fn new(graph: &Graph, operand: Operand) -> Self {
        Self::with_pitch(operand, graph[operand.tensor].columns.end)
    }

    pub fn offset(self, row: usize, column: usize, depth: usize) -> usize {
        (row * self.row + column * self.column + depth * self.depth).wrapping_add_signed(self.shift)
    }
}

/// The rates of step number `step`, counted from zero.
pub fn rates(train: &Train, step: u64, examples: &[Example]) -> Rates {
    Rates::new(train, step, examples.iter().map(Example::target_count).sum())
}

/// An example with no targets, for a forward pass alone.
pub(super) fn without_targets(tokens: &[u32]) -> Example {
    Example { tokens: tokens.to_vec(), targets: vec![None; tokens.len()] }
}

/// The loss of an example, from the real value of each element of [`Graph::loss`].
pub(super) fn summed_loss(graph: &Graph, example: &Example, value: impl Fn(usize) -> f64) -> f64 {
    let scored = example.targets.iter().enumerate().filter(|(_, target)| target.is_some());
    scored.map(|(position, _)| graph.loss_in_nats(value(position))).sum()
}

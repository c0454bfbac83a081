//! What all engines share in a pass over one example: the bounds of a node's loops, the strides of its operands,
//! and the values of the inputs.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. An
//! *engine* runs nodes in software.

use std::ops::Range;

use crate::{
    config::Train,
    data::{Example, Readings, Standardizer},
    graph::{Axis, Causal, Graph, Input, Node, Operand, Rates, Role, Span, Tensor},
};

/// The real values of an input's `tensor`, row after row from its first element. An example that is shorter than the
/// context has fewer values than the tensor has elements.
pub fn input_values(
    tensor: &Tensor,
    input: Input,
    example: &Example,
    rates: &Rates,
) -> impl Iterator<Item = f64> {
    let length = example.length();
    let Readings { channels, values: readings } = &example.readings;
    let count = tensor.rows.indices(length).len() * tensor.columns.indices(length).len();
    (0..count).map(move |index| match input {
        Input::Tokens => example.tokens[index].into(),
        Input::Readings => Standardizer::real(readings[index]),
        Input::Channel(channel) => Standardizer::real(readings[index * channels + channel]),
        Input::Pooling(pooling) => pooling.weight(index, length),
        Input::Number => example.real_number().unwrap_or(0.0),
        Input::Targets => example.target(index).unwrap_or(0).into(),
        Input::TargetWeights if example.is_scored(index) => rates.target_weight,
        Input::TargetWeights => 0.0,
        Input::Rate => rates.mantissa,
        Input::Decay | Input::Share => [rates.decay, rates.share][index],
        Input::Scored => example.is_scored(index).into(),
        Input::Factor(factor) => rates.factor(factor),
    })
}

/// [`input_values`], as the integers that fixed point stores.
pub fn input_units(
    tensor: &Tensor,
    input: Input,
    example: &Example,
    rates: &Rates,
) -> impl Iterator<Item = i32> {
    input_values(tensor, input, example, rates).enumerate().map(move |(index, value)| match input {
        // Ids are stored as they are, so that no format can saturate them.
        Input::Tokens | Input::Targets => value as i32,
        Input::Pooling(pooling) => pooling.weight_in_units(index, example.length(), tensor.quantize(1.0)),
        _ => tensor.quantize(value),
    })
}

/// The row and column of each result that `node` writes for an example of `length` tokens.
pub fn results(node: &Node, length: usize) -> impl Iterator<Item = (usize, usize)> {
    let rows = node.rows.indices(length);
    rows.flat_map(move |row| columns(node, length, row).map(move |column| (row, column)))
}

/// The node's causal mask, if it leaves some results unwritten.
pub(super) fn result_mask(node: &Node) -> Option<Causal> {
    node.causal.filter(|causal| causal.key != Axis::Depth && causal.query != Axis::Depth)
}

/// The *capacity* for an example of `length` tokens: the number of positions that an engine makes room for. It
/// doubles, so that an engine lays its memory out only a few times as the examples grow.
pub(super) fn capacity_for(graph: &Graph, length: usize) -> usize {
    /// Laying memory out for a short example and soon again for a longer one would cost more than this many positions.
    const LEAST_CAPACITY: usize = 32;
    length.max(LEAST_CAPACITY).next_power_of_two().min(graph.positions.end)
}

/// The real values of a constant or a pattern at the first `capacity` positions, row after row.
pub(super) fn constants(tensor: &Tensor, capacity: usize) -> Option<Vec<f64>> {
    matches!(tensor.role, Role::Constant(_) | Role::Pattern(_))
        .then(|| shortened(tensor, capacity).constants())?
}

/// `tensor` without its positions from `capacity` on.
pub(super) fn shortened(tensor: &Tensor, capacity: usize) -> Tensor {
    let [rows, columns] =
        [tensor.rows, tensor.columns].map(|span| Span { end: span.indices(capacity).end, ..span });
    Tensor { rows, columns, ..tensor.clone() }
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

/// The tokens of the last forward pass, whose keys and values are still in the engine's tensors. It is `None` once
/// the weights have changed.
#[derive(Default)]
pub(super) struct CachedTokens(Option<Vec<u32>>);

impl CachedTokens {
    pub fn forget(&mut self) {
        self.0 = None;
    }

    /// Whether the present weights have been copied for the forward pass, by the nodes that start a step.
    pub fn has_weights(&self) -> bool {
        self.0.is_some()
    }

    /// Records `tokens`, and gives the first position that the forward pass must compute to have the logits from
    /// position `wanted` on. The results of earlier positions are left from the previous pass.
    pub fn replace(&mut self, graph: &Graph, tokens: &[u32], wanted: usize) -> usize {
        let cached = self.0.get_or_insert_default();
        let same = cached.iter().zip(tokens).take_while(|(old, new)| old == new).count();
        tokens.clone_into(cached);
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

/// The loss of an example, from the real value of each element of [`Graph::loss`].
pub(super) fn summed_loss(graph: &Graph, example: &Example, value: impl Fn(usize) -> f64) -> f64 {
    let scored = (0..example.target_rows()).filter(|&row| example.is_scored(row));
    scored.map(|row| graph.loss_in_nats(value(row))).sum()
}

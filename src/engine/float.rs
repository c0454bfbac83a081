//! The float engine: each node's formula in f64, with no rounding, saturation or table.

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;

use super::{
    Engine, Tensors, all_to_load,
    pass::{self, Seen, Strides},
    ranges_by_name,
};
use crate::{
    config::Train,
    data::Example,
    graph::{Addend, Axis, Finish, Graph, Node, Power, Rates, Role, Sum, Term},
    numerics::Tables,
};

pub struct Float {
    graph: Graph,
    train: Train,
    state: State,
    seen: Seen,
}

#[derive(Default)]
struct State {
    values: Vec<Vec<f64>>,
    /// One for each tensor, or none when ranges are not tracked.
    ranges: Vec<f64>,
    /// The sums of the row that is being computed.
    sums: Vec<f64>,
    /// The second factor of a matrix product, depth by column.
    packed: Vec<f64>,
}

impl Float {
    pub fn new(graph: &Graph, train: &Train) -> Self {
        let values =
            graph.tensors.iter().map(|tensor| tensor.constants().unwrap_or_else(|| vec![0.0; tensor.len()]));
        let state = State { values: values.collect(), ..State::default() };
        Self { graph: graph.clone(), train: train.clone(), state, seen: Seen::default() }
    }

    /// The logits of these positions.
    fn forward(&mut self, tokens: &[u32], positions: Range<usize>) -> Vec<f64> {
        let (graph, state, rates) = (&self.graph, &mut self.state, Rates::unused(&self.train));
        let ranges = std::mem::take(&mut state.ranges);
        state.feed(graph, &pass::without_targets(tokens), &rates);
        if !self.seen.has_weights() {
            state.run(graph, &graph.prologue, 0..0, &rates);
        }
        let first = self.seen.replace(graph, tokens, positions.start);
        state.run(graph, &graph.forward, first..tokens.len(), &rates);
        state.ranges = ranges;
        let vocabulary = graph[graph.logits].columns.end;
        state.values[graph.logits.0][positions.start * vocabulary..positions.end * vocabulary].to_vec()
    }
}

impl Engine for Float {
    fn graph(&self) -> &Graph {
        &self.graph
    }

    fn load(&mut self, tensors: &Tensors) -> Result<()> {
        self.seen.forget();
        for (id, values) in all_to_load(&self.graph, tensors)? {
            self.state.values[id.0] = values.to_vec();
        }
        Ok(())
    }

    fn read(&mut self) -> Result<Tensors> {
        let named = |id| (self.graph[id].name.clone(), self.state.values[id.0].iter().copied().collect());
        Ok(self.graph.persistent().map(named).collect())
    }

    fn step(&mut self, step: u64, examples: &[Example]) -> Result<f64> {
        let (graph, state, rates) = (&self.graph, &mut self.state, pass::rates(&self.train, step, examples));
        let mut loss = 0.0;
        self.seen.forget();
        state.run(graph, &graph.prologue, 0..0, &rates);
        for example in examples {
            state.feed(graph, example, &rates);
            state.run(graph, &graph.forward, 0..example.tokens.len(), &rates);
            state.run(graph, &graph.backward, 0..example.tokens.len(), &rates);
            loss += pass::summed_loss(example, |position| state.values[graph.loss.0][position]);
        }
        state.run(graph, &graph.epilogue, 0..0, &rates);
        Ok(loss)
    }

    fn logits(&mut self, tokens: &[u32]) -> Result<Vec<f64>> {
        Ok(self.forward(tokens, 0..tokens.len()))
    }

    fn logits_at(&mut self, tokens: &[u32], position: usize) -> Result<Vec<f64>> {
        Ok(self.forward(tokens, position..position + 1))
    }

    fn track_ranges(&mut self) {
        self.state.ranges = vec![0.0; self.graph.tensors.len()];
    }

    fn ranges(&self) -> BTreeMap<String, f64> {
        ranges_by_name(&self.graph, self.state.ranges.iter().copied())
    }
}

impl State {
    fn feed(&mut self, graph: &Graph, example: &Example, rates: &Rates) {
        for (tensor, values) in graph.tensors.iter().zip(&mut self.values) {
            let Role::Input(input) = tensor.role else { continue };
            for position in tensor.columns.indices(example.tokens.len()) {
                values[position] = pass::input_value(input, position, example, rates);
            }
        }
    }

    /// The rows of the tokens before `positions` are left as they are.
    fn run(&mut self, graph: &Graph, nodes: &[Node], positions: Range<usize>, rates: &Rates) {
        let length = positions.end;
        for node in nodes {
            let is_matrix_product = node.sum.is_some_and(|sum| self.pack(graph, node, sum, length));
            for row in node.rows.indices(length).skip(if node.rows.per_token { positions.start } else { 0 }) {
                let columns = pass::columns(node, length, row);
                self.sums.clear();
                self.sums.resize(columns.len(), 0.0);
                match node.sum {
                    _ if matches!(node.finish, Finish::Log { power: Power::HalfWithEpsilon, .. }) => {}
                    Some(sum) if is_matrix_product => self.multiply_row(graph, node, sum, length, row),
                    Some(sum) => self.sum_row(graph, node, sum, length, row),
                    None => {}
                }
                self.finish_row(graph, node, rates, row, columns);
            }
        }
    }

    /// Copies the second factor if the node is a matrix product, and tells whether it is.
    fn pack(&mut self, graph: &Graph, node: &Node, sum: Sum, length: usize) -> bool {
        let is_matrix_product = sum.term == Term::Product
            && sum.a.follows(Axis::Row)
            && !sum.a.follows(Axis::Column)
            && !sum.b.follows(Axis::Row);
        if is_matrix_product {
            let (b, strides) = (&self.values[sum.b.tensor.0], Strides::new(graph, sum.b));
            self.packed.clear();
            for depth in sum.depth.indices(length) {
                self.packed
                    .extend(node.columns.indices(length).map(|column| b[strides.offset(0, column, depth)]));
            }
        }
        is_matrix_product
    }

    fn multiply_row(&mut self, graph: &Graph, node: &Node, sum: Sum, length: usize, row: usize) {
        let (a, strides) = (&self.values[sum.a.tensor.0], Strides::new(graph, sum.a));
        let (pitch, count) = (node.columns.indices(length).len(), self.sums.len());
        let factor = |depth| a[strides.offset(row, 0, depth)];
        let line = |depth: usize| &self.packed[(depth - sum.depth.start) * pitch..][..count];
        let mut depths = pass::depths(node, length, row, 0);
        // Four depths at a time load and store each sum a quarter as often.
        while depths.len() >= 4 {
            let four = [0, 1, 2, 3].map(|ahead| depths.start + ahead);
            let (factors, lines) = (four.map(factor), four.map(line));
            for (column, total) in self.sums[..count].iter_mut().enumerate() {
                let term = |index: usize| factors[index] * lines[index][column];
                *total += (term(0) + term(1)) + (term(2) + term(3));
            }
            depths.start += 4;
        }
        for depth in depths {
            let factor = factor(depth);
            self.sums.iter_mut().zip(line(depth)).for_each(|(total, b)| *total += factor * b);
        }
    }

    fn sum_row(&mut self, graph: &Graph, node: &Node, sum: Sum, length: usize, row: usize) {
        let [(a, a_strides), (b, b_strides)] =
            [sum.a, sum.b].map(|operand| (&self.values[operand.tensor.0], Strides::new(graph, operand)));
        for (column, total) in pass::columns(node, length, row).zip(&mut self.sums) {
            let mut depths = pass::depths(node, length, row, column);
            if sum.term == Term::OneHot(Axis::Depth) {
                depths = pass::hot_depth(depths, a[a_strides.offset(row, column, 0)] as usize);
            }
            let terms = depths.map(|depth| {
                let (a, b) =
                    (a[a_strides.offset(row, column, depth)], b[b_strides.offset(row, column, depth)]);
                match sum.term {
                    Term::Product | Term::Max => a * b,
                    Term::OneHot(axis) if a as usize == [row, column, depth][axis as usize] => b,
                    Term::OneHot(_) => 0.0,
                    Term::Scale => a * b.exp2(),
                    Term::Exp => (a + b).exp2(),
                    Term::Gelu => a * Tables::exact_gelu_gate(b),
                    Term::GeluSlope => a * Tables::exact_gelu_slope(b),
                }
            });
            *total = if sum.term == Term::Max { terms.fold(f64::MIN, f64::max) } else { terms.sum() };
        }
    }

    fn finish_row(&mut self, graph: &Graph, node: &Node, rates: &Rates, row: usize, columns: Range<usize>) {
        if let Some(sum) = node.sum {
            let magnitude = 2f64.powi(sum.exponent + if sum.by_rate { rates.exponent } else { 0 });
            let factor = if sum.negate { -magnitude } else { magnitude };
            self.sums.iter_mut().for_each(|total| *total *= factor);
        }
        if let Some(addend) = node.addend {
            let (values, strides) =
                (&self.values[addend.operand().tensor.0], Strides::new(graph, addend.operand()));
            for (column, total) in columns.clone().zip(&mut self.sums) {
                match (addend, values[strides.offset(row, column, 0)]) {
                    (Addend::Add(_), value) => *total += value,
                    (Addend::Mask(_), 0.0) => *total = 0.0,
                    (Addend::Mask(_), _) => {}
                }
            }
        }
        let out = &mut self.values[node.out.0][row * graph[node.out].columns.end..][columns];
        for (result, &total) in out.iter_mut().zip(&self.sums) {
            *result = match node.finish {
                Finish::Relu if total < 0.0 => 0.0,
                Finish::Plain | Finish::Relu => total,
                Finish::Log { power: Power::One, offset, .. } => offset - total.log2(),
                Finish::Log { power: Power::Half, offset, .. } => offset - 0.5 * total.log2(),
                Finish::Log { power: Power::HalfWithEpsilon, offset, .. } => {
                    offset - (total.sqrt() + rates.adam_epsilon).log2()
                }
            };
        }
        if let Some(range) = self.ranges.get_mut(node.out.0) {
            *range = out.iter().fold(*range, |range, value| range.max(value.abs()));
        }
    }
}

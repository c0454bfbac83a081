//! Runs nodes on the values of all tensors.

use std::ops::Range;

use super::terms::Factors;
use crate::{
    data::Example,
    engine::pass::{self, Strides},
    graph::{Addend, Finish, Graph, Node, Power, Rates, Role},
};

/// Under a causal mask, a product of so many rows wastes little on results that do not exist.
const CAUSAL_BAND: usize = 32;

#[derive(Default)]
pub struct State {
    pub values: Vec<Vec<f64>>,
    /// One for each tensor, or none when ranges are not tracked.
    pub ranges: Vec<f64>,
    /// Those of the rows that are being computed.
    pub sums: Vec<f64>,
}

impl State {
    pub fn feed(&mut self, graph: &Graph, example: &Example, rates: &Rates) {
        for (tensor, values) in graph.tensors.iter().zip(&mut self.values) {
            let Role::Input(input) = tensor.role else { continue };
            for position in tensor.columns.indices(example.tokens.len()) {
                values[position] = pass::input_value(input, position, example, rates);
            }
        }
    }

    /// The rows of the tokens before `positions` are left as they are.
    pub fn run(&mut self, graph: &Graph, nodes: &[Node], positions: Range<usize>, rates: &Rates) {
        let length = positions.end;
        for node in nodes {
            let (rows, columns) = (node.rows.indices(length), node.columns.indices(length));
            let is_left_out = matches!(node.finish, Finish::Log { power: Power::HalfWithEpsilon, .. });
            let sum = node.sum.filter(|_| !is_left_out);
            let is_matrix = sum.is_some_and(Factors::make_a_matrix_product);
            let band = match (is_matrix, node.causal) {
                (false, _) => 1,
                (true, Some(_)) => CAUSAL_BAND,
                (true, None) => rows.len().max(1),
            };
            let skipped = if node.rows.per_token { positions.start } else { 0 };
            for first in rows.clone().skip(skipped).step_by(band) {
                let rows = first..rows.end.min(first + band);
                self.sums.clear();
                self.sums.resize(rows.len() * columns.len(), 0.0);
                match sum.map(|sum| Factors::new(graph, node, sum, &self.values, length)) {
                    Some(factors) if is_matrix => factors.multiply(rows.clone(), &mut self.sums),
                    Some(factors) => factors.sum_row(first, &mut self.sums),
                    None => {}
                }
                for row in rows {
                    let own = pass::columns(node, length, row);
                    let start = (row - first) * columns.len() + own.start - columns.start;
                    self.finish_row(graph, node, rates, row, own, start);
                }
            }
        }
    }

    /// The sum of the first of `columns` is at `start`.
    fn finish_row(
        &mut self,
        graph: &Graph,
        node: &Node,
        rates: &Rates,
        row: usize,
        columns: Range<usize>,
        start: usize,
    ) {
        let totals = &mut self.sums[start..][..columns.len()];
        if let Some(sum) = node.sum {
            let magnitude = 2f64.powi(sum.exponent + if sum.by_rate { rates.exponent } else { 0 });
            let factor = if sum.negate { -magnitude } else { magnitude };
            totals.iter_mut().for_each(|total| *total *= factor);
        }
        if let Some(addend) = node.addend {
            let strides = Strides::new(graph, addend.operand());
            let values = &self.values[addend.operand().tensor.0][strides.offset(row, columns.start, 0)..];
            let join = |(total, &value): (&mut f64, &f64)| match addend {
                Addend::Add(_) => *total += value,
                Addend::Mask(_) => *total = if value == 0.0 { 0.0 } else { *total },
            };
            match strides.column {
                0 => totals.iter_mut().for_each(|total| join((total, &values[0]))),
                1 => totals.iter_mut().zip(values).for_each(join),
                step => totals.iter_mut().zip(values.iter().step_by(step)).for_each(join),
            }
        }
        let out = &mut self.values[node.out.0][row * graph[node.out].columns.end..][columns];
        out.copy_from_slice(totals);
        let each = out.iter_mut();
        match node.finish {
            Finish::Plain => {}
            Finish::Relu => each.for_each(|total| *total = if *total < 0.0 { 0.0 } else { *total }),
            Finish::Log { power, offset, .. } => each.for_each(|total| {
                *total = offset
                    - match power {
                        Power::One => total.log2(),
                        Power::Half => 0.5 * total.log2(),
                        Power::HalfWithEpsilon => (total.sqrt() + rates.adam_epsilon).log2(),
                    }
            }),
        }
        if let Some(range) = self.ranges.get_mut(node.out.0) {
            *range = out.iter().fold(*range, |range, value| range.max(value.abs()));
        }
    }
}

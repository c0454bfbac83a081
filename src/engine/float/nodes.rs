//! Runs nodes, which each compute one matrix of a training step, on the `f64` values of all tensors.

use std::ops::Range;

use super::{
    memory::FloatMemory,
    terms::{SumOperands, new_columns},
};
use crate::{
    data::Example,
    engine::pass::{self, Strides},
    graph::{Addend, Finish, Graph, Node, Power, Rates, Role},
};

/// A matrix product under a causal mask is computed this many rows at a time. `ndarray` multiplies whole
/// rectangles, so fewer rows waste less work on masked results.
const CAUSAL_BAND: usize = 32;

pub struct FloatState {
    pub values: FloatMemory,
    /// The largest magnitude written to each tensor. Empty when ranges are not tracked.
    pub ranges: Vec<f64>,
    /// The sums of the rows that are being computed.
    pub sums: Vec<f64>,
}

impl FloatState {
    pub fn feed(&mut self, graph: &Graph, example: &Example, rates: &Rates) {
        for id in graph.ids() {
            let tensor = &graph[id];
            let Role::Input(input) = tensor.role else { continue };
            for (element, value) in
                self.values[id].iter_mut().zip(pass::input_values(tensor, input, example, rates))
            {
                *element = value;
            }
        }
    }

    /// Runs `nodes` on an example of `positions.end` tokens. Results for the tokens before `positions.start` are
    /// kept from the previous forward pass.
    pub fn run(&mut self, graph: &Graph, nodes: &[Node], positions: Range<usize>, rates: &Rates) {
        let length = positions.end;
        for node in nodes {
            let rows = node.rows.indices(length);
            let columns = node.columns.indices(length);
            // In fixed point this node's sum stands in for Adam's epsilon. Here `finish_row` adds the true epsilon.
            let is_left_out = matches!(node.finish, Finish::Log { power: Power::HalfWithEpsilon, .. });
            let sum = node.sum.filter(|_| !is_left_out);
            let is_matrix = sum.is_some_and(|sum| sum.is_matrix_product());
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
                match sum.map(|sum| SumOperands::new(graph, node, sum, &self.values, &positions)) {
                    Some(operands) if is_matrix => operands.multiply(rows.clone(), &mut self.sums),
                    Some(operands) => operands.sum_row(first, rates, &mut self.sums),
                    None => {}
                }
                for row in rows {
                    let own = new_columns(node, &positions, row);
                    let start = (row - first) * columns.len() + own.start - columns.start;
                    self.finish_row(graph, node, rates, row, own, start);
                }
            }
        }
    }

    /// Turns the sums of one row into results and stores them. The row's sums begin at `self.sums[start]`.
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
            if factor != 1.0 {
                totals.iter_mut().for_each(|total| *total *= factor);
            }
        }
        if let Some(addend) = node.addend {
            let strides = Strides::new(graph, addend.operand());
            let values = &self.values[addend.operand().tensor][strides.offset(row, columns.start, 0)..];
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
        let out = &mut self.values[node.out][row * graph[node.out].columns.end..][columns];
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

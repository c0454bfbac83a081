//! Computes a node's sums. A matrix product goes to `ndarray`, and any other sum is computed row by row.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*.

use std::{
    f64::consts::{SQRT_2, TAU},
    ops::Range,
};

use ndarray::{
    ArrayView2, ArrayViewMut2, ShapeBuilder,
    linalg::{general_mat_mul, general_mat_vec_mul},
};

use super::memory::FloatMemory;
use crate::{
    engine::pass::{self, Strides},
    graph::{Axis, Graph, Node, Rates, Sum, Term},
    numerics::Tables,
};

/// The values and strides of a sum's `a` and `b`, for an example of `length` tokens.
pub struct SumOperands<'a> {
    node: &'a Node,
    term: Term,
    a: (&'a [f64], Strides),
    b: (&'a [f64], Strides),
    /// The first position to compute.
    first: usize,
    length: usize,
    has_exact_gelu: bool,
}

/// The columns that `node` computes in `row`, if the results before `positions` are left from the previous pass. A
/// vector with an element for each position, such as a softmax's sums, has them in its columns.
pub fn new_columns(node: &Node, positions: &Range<usize>, row: usize) -> Range<usize> {
    let columns = pass::columns(node, positions.end, row);
    if node.columns.per_token && !node.rows.per_token { positions.start..columns.end } else { columns }
}

fn union(one: Range<usize>, other: Range<usize>) -> Range<usize> {
    one.start.min(other.start)..one.end.max(other.end)
}

/// The chance that a standard normal number is below `x`. GELU in its exact form is `x` times this.
fn normal_distribution(x: f64) -> f64 {
    0.5 * libm::erfc(-x / SQRT_2)
}

fn normal_density(x: f64) -> f64 {
    libm::exp(-0.5 * x * x) / TAU.sqrt()
}

impl<'a> SumOperands<'a> {
    pub fn new(
        graph: &Graph,
        node: &'a Node,
        sum: Sum,
        values: &'a FloatMemory,
        positions: &Range<usize>,
    ) -> Self {
        let [a, b] =
            [sum.a, sum.b].map(|operand| (&values[operand.tensor][..], Strides::new(graph, operand)));
        Self {
            node,
            term: sum.term,
            a,
            b,
            first: positions.start,
            length: positions.end,
            has_exact_gelu: graph.has_exact_gelu,
        }
    }

    /// Computes some `rows` of a matrix product. The attention scores that a causal mask leaves out are never
    /// written, so they stay zero and can be multiplied like the rest.
    pub fn multiply(&self, rows: Range<usize>, sums: &mut [f64]) {
        let Self { node, a: (a, a_strides), b: (b, b_strides), length, .. } = *self;
        let all = node.columns.indices(length);
        let ends = [rows.start, rows.end - 1];
        let [first, last] = ends.map(|row| pass::columns(node, length, row));
        let columns = union(first, last);
        let depths = |row, column| pass::depths(node, length, row, column);
        let depths = union(depths(rows.start, columns.start), depths(rows.end - 1, columns.end - 1));
        let view = |values: &'a [f64], shape: (usize, usize), strides| {
            ArrayView2::from_shape(shape.strides(strides), values).expect("a node stays inside its operands")
        };
        let a = &a[a_strides.offset(rows.start, 0, depths.start)..];
        let b = &b[b_strides.offset(0, columns.start, depths.start)..];
        let a = view(a, (rows.len(), depths.len()), (a_strides.row, a_strides.depth));
        let b = view(b, (depths.len(), columns.len()), (b_strides.depth, b_strides.column));
        let shape = (rows.len(), columns.len()).strides((all.len(), 1));
        let mut sums = ArrayViewMut2::from_shape(shape, &mut sums[columns.start - all.start..])
            .expect("there is a sum for each result");
        if self.first > 0 && rows.len() == 1 {
            // A text that grows has a single new row, for which packing `b` would take most of the time.
            general_mat_vec_mul(1.0, &b.t(), &a.row(0), 0.0, &mut sums.row_mut(0));
        } else {
            general_mat_mul(1.0, &a, &b, 0.0, &mut sums);
        }
    }

    pub fn sum_row(&self, row: usize, rates: &Rates, sums: &mut [f64]) {
        let add = |total, term| total + term;
        match self.term {
            Term::Product | Term::Prescaled => self.fold(row, sums, add, |a, b| a * b),
            Term::Max => {
                sums.fill(f64::MIN);
                self.fold(row, sums, f64::max, |a, b| a * b);
            }
            Term::OneHot(axis) => self.one_hot(axis, row, sums),
            Term::Scale => self.fold(row, sums, add, |a, b| a * b.exp2()),
            Term::Exp => self.fold(row, sums, add, |a, b| (a + b).exp2()),
            Term::Gelu if self.has_exact_gelu => self.fold(row, sums, add, |a, b| a * normal_distribution(b)),
            Term::GeluSlope if self.has_exact_gelu => {
                self.fold(row, sums, add, |a, b| a * (normal_distribution(b) + b * normal_density(b)));
            }
            Term::Gelu => self.fold(row, sums, add, |a, b| a * Tables::exact_gelu_gate(b)),
            Term::GeluSlope => self.fold(row, sums, add, |a, b| a * Tables::exact_gelu_slope(b)),
            Term::Times(function) => self.fold(row, sums, add, |a, b| a * function.exact(b)),
            Term::AdamQuotient => self.fold(row, sums, add, |a, b| a / (b.sqrt() + rates.adam_epsilon)),
        }
    }

    /// The columns that the node writes in `row`, and the part of `sums` that belongs to them.
    fn own<'s>(&self, row: usize, sums: &'s mut [f64]) -> (Range<usize>, &'s mut [f64]) {
        let columns = new_columns(self.node, &(self.first..self.length), row);
        (columns.clone(), &mut sums[columns.start - self.node.columns.start..][..columns.len()])
    }

    /// Combines the terms of each result in `row` with `join`, which adds them or keeps the larger.
    fn fold(
        &self,
        row: usize,
        sums: &mut [f64],
        join: impl Fn(f64, f64) -> f64,
        term: impl Fn(f64, f64) -> f64,
    ) {
        let (a, a_strides) = self.a;
        let (b, b_strides) = self.b;
        let (columns, sums) = self.own(row, sums);
        let depths = |column| pass::depths(self.node, self.length, row, column);
        let from = |column, depth| {
            (&a[a_strides.offset(row, column, depth)..], &b[b_strides.offset(row, column, depth)..])
        };
        // The depth is the inner loop if `a` is stored along it, or if the mask gives each column other depths.
        if a_strides.depth == 1 || depths(columns.start) != depths(columns.end - 1) {
            for (column, total) in columns.zip(sums) {
                let (a, b) = from(column, depths(column).start);
                let term = |iteration| term(a[iteration * a_strides.depth], b[iteration * b_strides.depth]);
                *total = (0..depths(column).len()).map(term).fold(*total, &join);
            }
            return;
        }
        for (a, b) in depths(columns.start).map(|depth| from(columns.start, depth)) {
            let totals = sums.iter_mut();
            let first_a = a[0];
            let first_b = b[0];
            let add = |total: &mut f64, a, b| *total = join(*total, term(a, b));
            // The common strides have loops of their own, so that the Rust compiler can vectorise them.
            match (a_strides.column, b_strides.column) {
                (1, 1) => totals.zip(a).zip(b).for_each(|((total, &a), &b)| add(total, a, b)),
                (1, 0) => totals.zip(a).for_each(|(total, &a)| add(total, a, first_b)),
                (0, 1) => totals.zip(b).for_each(|(total, &b)| add(total, first_a, b)),
                (a_step, b_step) => totals
                    .enumerate()
                    .for_each(|(iteration, total)| add(total, a[iteration * a_step], b[iteration * b_step])),
            }
        }
    }

    fn one_hot(&self, axis: Axis, row: usize, sums: &mut [f64]) {
        let (tokens, token_strides) = self.a;
        let (b, b_strides) = self.b;
        let (all, sums) = self.own(row, sums);
        let first = all.start;
        let depths = self.node.span(Axis::Depth).indices(self.length);
        let token = |column, depth| tokens[token_strides.offset(row, column, depth)] as usize;
        let mut add = |column: usize, depth| sums[column - first] += b[b_strides.offset(row, column, depth)];
        match axis {
            Axis::Row => {
                for depth in depths.filter(|&depth| token(0, depth) == row) {
                    all.clone().for_each(|column| add(column, depth));
                }
            }
            Axis::Column => {
                for depth in depths {
                    pass::hot_depth(all.clone(), token(0, depth)).for_each(|column| add(column, depth));
                }
            }
            Axis::Depth => {
                for column in all {
                    pass::hot_depth(depths.clone(), token(column, 0)).for_each(|depth| add(column, depth));
                }
            }
        }
    }
}

//! The arithmetic of a node's results, written out as `graph::node` defines it.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*.

use crate::{
    engine::pass::{self, Strides},
    graph::{Addend, Axis, Cutting, Finish, Graph, Node, Operand, Sum, Term},
    numerics::mx::{BLOCK_LENGTH, Block, Dither, LARGEST, factor},
};

/// A node with the values that it reads, for an example of `length` tokens.
#[derive(Clone, Copy)]
pub struct Computation<'a> {
    pub graph: &'a Graph,
    pub node: &'a Node,
    /// The values of each tensor, row after row.
    pub values: &'a [Vec<f32>],
    pub length: usize,
    /// The node's phase for this example.
    pub dither: Dither,
}

/// One element of a node's tensor.
pub struct Stored {
    pub value: f32,
    pub is_saturated: bool,
}

impl Computation<'_> {
    /// The node's results, in the order of [`pass::results`].
    pub fn results(self) -> Vec<Stored> {
        let places = pass::results(self.node, self.length);
        let Some(sum) = self.node.sum else {
            return places.map(|(row, column)| self.finish(0.0, row, column)).collect();
        };
        let finish =
            |total: f32, row, column| self.finish(if sum.negate { -total } else { total }, row, column);
        if !sum.is_matrix_product() {
            return places
                .map(|(row, column)| finish(self.sum_of_terms(sum, row, column), row, column))
                .collect();
        }
        let rows = self.node.rows.indices(self.length);
        let columns = self.node.columns.indices(self.length);
        let row_blocks = Vec::from_iter(rows.clone().map(|row| self.blocks_of_row(sum, row)));
        let column_blocks = Vec::from_iter(columns.clone().map(|column| self.blocks_of_column(sum, column)));
        let result = |(row, column): (usize, usize)| {
            let pairs = row_blocks[row - rows.start].iter().zip(&column_blocks[column - columns.start]);
            finish(pairs.fold(0.0, |total, (a, b)| total + a.dot(b)), row, column)
        };
        places.map(result).collect()
    }

    fn read(self, operand: Operand, row: usize, column: usize, depth: usize) -> f32 {
        self.values[operand.tensor.0][Strides::new(self.graph, operand).offset(row, column, depth)]
    }

    fn blocks_of_row(self, sum: Sum, row: usize) -> Vec<Block> {
        let unmasked = pass::depths(self.node, self.length, row, 0);
        let value = |depth| if unmasked.contains(&depth) { self.read(sum.a, row, 0, depth) } else { 0.0 };
        self.blocks(sum, sum.cutting(self.graph)[0], row, value)
    }

    fn blocks_of_column(self, sum: Sum, column: usize) -> Vec<Block> {
        self.blocks(sum, sum.cutting(self.graph)[1], column, |depth| self.read(sum.b, 0, column, depth))
    }

    /// The blocks of the row or the column numbered `line`. `value` gives its element at a depth.
    fn blocks(self, sum: Sum, cutting: Cutting, line: usize, value: impl Fn(usize) -> f32) -> Vec<Block> {
        let element = self.graph.arithmetic.element().expect("the arithmetic is block-scaled");
        let depths = sum.depth.indices(self.length);
        let values = Vec::from_iter(depths.clone().map(value));
        let cut = |(first_depth, values)| match cutting {
            Cutting::Nearest => Block::cut(element, values),
            Cutting::Dithered => Block::dithered(element, values, self.dither.at(line, first_depth)),
            Cutting::Prescaled => Block::with_scale(element, 0, values),
        };
        depths.step_by(BLOCK_LENGTH).zip(values.chunks(BLOCK_LENGTH)).map(cut).collect()
    }

    /// The sum of a node that is no matrix product, or its largest term.
    fn sum_of_terms(self, sum: Sum, row: usize, column: usize) -> f32 {
        let mut depths = pass::depths(self.node, self.length, row, column);
        if sum.term == Term::OneHot(Axis::Depth) {
            depths = pass::hot_depth(depths, self.read(sum.a, row, column, 0) as usize);
        }
        let terms = depths.map(|depth| {
            let a = self.read(sum.a, row, column, depth);
            let b = self.read(sum.b, row, column, depth);
            match (sum.term, sum.term.function()) {
                (Term::OneHot(axis), _) if a as usize == [row, column, depth][axis as usize] => b,
                (Term::OneHot(_), _) => 0.0,
                (_, Some(function)) => factor(a) * function.apply(factor(b)),
                (_, None) => factor(a) * factor(b),
            }
        });
        match sum.term {
            Term::Max => terms.reduce(f32::max).unwrap_or(0.0),
            _ => terms.fold(0.0, |total, term| total + term),
        }
    }

    fn finish(self, sum: f32, row: usize, column: usize) -> Stored {
        let mut total = match self.node.addend {
            Some(Addend::Add(addend)) => sum + self.read(addend, row, column, 0),
            Some(Addend::Mask(mask)) if self.read(mask, row, column, 0) == 0.0 => 0.0,
            _ => sum,
        };
        if self.node.finish == Finish::Relu {
            total = total.max(0.0);
        }
        let value = self.graph[self.node.out].storage().round(total.into());
        Stored { value, is_saturated: total.abs() >= LARGEST }
    }
}

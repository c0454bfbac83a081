//! The softmax of each row of `scale * x`, up to its last division. It works in base 2.
//!
//! ```text
//! x, exponent: [rows, columns]
//! offset, sum: [rows]
//!
//! offset   = -c * max(x)               c = log2(e) * scale
//! exponent = c * x + offset            so the largest exponent of a row is 0
//! sum      = sum(2^exponent)
//! p        = 2^exponent / sum
//! ```
//!
//! The softmax has no gradient rule of its own. Attention and the loss each include its gradient in theirs.

use std::f64::consts::LOG2_E;

use anyhow::Result;

use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Masking, Operand, Sum, TensorId, Term,
    },
    numerics::mx::Function,
};

pub struct Softmax {
    pub c: Operand,
    pub offset: TensorId,
    pub exponent: TensorId,
    pub sum: TensorId,
}

impl Softmax {
    pub fn new(graph: &mut Builder, name: &str, x: TensorId, scale: f64, masking: Masking) -> Result<Self> {
        let columns = graph[x].columns;
        let c = graph.constant(scale * LOG2_E);
        let one = graph.constant(1.0);

        let offset = graph.row_statistic(&format!("{name}.offset"), x, 0);
        let largest = Sum::of(Term::Max, x.at(Column, Depth), c).over(columns);
        graph.write(offset, largest.negated()).masked(masking, Depth, Column).add()?;

        let exponent = graph.like(&format!("{name}.exponent"), x);
        let scaled = Sum::product(x.each(), c);
        graph.write(exponent, scaled).plus(offset.along(Row)).masked(masking, Column, Row).add()?;

        let sum = graph.row_statistic(&format!("{name}.sum"), x, 0);
        let powers = Sum::times(one, Function::Exp2, exponent.at(Column, Depth)).over(columns);
        graph.write(sum, powers).masked(masking, Depth, Column).add()?;
        Ok(Self { c, offset, exponent, sum })
    }

    /// Gives `numerator / sum` for each row.
    pub fn share(&self, graph: &mut Builder, name: &str, numerator: Operand) -> Result<TensorId> {
        let share = graph.like(name, self.sum);
        graph.write(share, Sum::times(numerator, Function::Reciprocal, self.sum.each())).add()?;
        Ok(share)
    }

    /// `p` times the numerator of `share`.
    pub fn probabilities_times(&self, share: TensorId) -> Sum {
        Sum::times(share.along(Row), Function::Exp2, self.exponent.each())
    }
}

//! The parts of tensors that tiles use and that transfers move.
//!
//! A *tile* is the part of a graph node that one instruction computes. A *transfer* is a load into the scratchpad,
//! which is the chip's own RAM, or a store from it to the system's memory. A *line* is the `side` elements that memory
//! gives in one access, and a *square* is `side` consecutive lines. A *panel* is the lines that hold `side` columns of
//! a matrix, one line for each row.

use std::ops::Range;

use crate::{
    compiler::Footprint,
    graph::{Axis, Graph, Node, Operand, Span, TensorId},
};

/// A part of a tensor: some rows of some panels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub tensor: TensorId,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
}

impl Region {
    /// The rows, and the panels that hold the columns.
    pub fn of(tensor: TensorId, rows: Span, columns: Span, side: usize) -> Self {
        Self { tensor, rows: rows.start..rows.end, panels: columns.start / side..columns.end.div_ceil(side) }
    }

    pub fn whole(tensor: TensorId, graph: &Graph, side: usize) -> Self {
        Self::of(tensor, graph[tensor].rows, graph[tensor].columns, side)
    }

    /// The region that a node reads or writes through one operand.
    pub fn touched(operand: Operand, node: &Node, graph: &Graph, side: usize) -> Self {
        let tensor = &graph[operand.tensor];
        // A coordinate that follows no loop, or that has only one value, is always zero.
        let span = |axis: Option<Axis>, own: Span| {
            axis.filter(|_| own.end > 1).map_or(Span::ONE, |axis| node.span(axis))
        };
        Self::of(operand.tensor, span(operand.row, tensor.rows), span(operand.column, tensor.columns), side)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let meet = |one: &Range<usize>, other: &Range<usize>| one.start < other.end && other.start < one.end;
        self.tensor == other.tensor && meet(&self.rows, &other.rows) && meet(&self.panels, &other.panels)
    }

    pub fn contains(&self, other: &Self) -> bool {
        let holds =
            |one: &Range<usize>, other: &Range<usize>| one.start <= other.start && other.end <= one.end;
        self.tensor == other.tensor && holds(&self.rows, &other.rows) && holds(&self.panels, &other.panels)
    }

    /// The lines that the region takes in the scratchpad. They start where the square with its first row starts, so
    /// that each row keeps its place within a square.
    pub fn footprint(&self, graph: &Graph, side: usize) -> Footprint {
        let rows = Span { start: self.rows.start / side * side, ..Span::fixed(self.rows.end) };
        let footprint = Footprint::new(rows, Span::fixed(self.panels.len() * side), side);
        // No port reads down a column of a vector, so a vector's panels may lie in neighbouring lines.
        let is_vector = graph[self.tensor].rows.end == 1 && self.rows.end == 1;
        Footprint {
            pitch: if is_vector { 0 } else { footprint.pitch },
            alignment: if is_vector { 1 } else { side },
            ..footprint
        }
    }
}

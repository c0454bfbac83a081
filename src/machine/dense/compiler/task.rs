//! A task: a piece of a node that is one instruction, and that uses one tile of each operand.
//!
//! A *chain* is the tasks that give one tile of a matrix product: those that add each piece of the depth to a set of
//! accumulators, and then the *drain*, in which the vector unit finishes and stores the sums.

use std::ops::Range;

use anyhow::Result;

use super::{grid::Grid, segments::SourcedNode};
use crate::{
    compiler::NodeId,
    graph::{Axis, Causal, Graph, Node, Operand, Role},
    isa::dense::{DenseCore, Extent, Operation, Source, Window},
};

#[derive(Clone)]
pub struct DenseTask {
    /// Its windows count their lines from the start of their tiles.
    pub operation: Operation,
    pub source: NodeId,
    /// What `a`, `b` and `c` read.
    pub reads: [Option<Access>; 3],
    pub writes: Option<Access>,
    pub chain: Option<usize>,
}

/// Some rows and columns of a tile, counted in its tensor.
#[derive(Clone)]
pub struct Access {
    pub tile: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl DenseTask {
    pub fn accesses(&self) -> impl Iterator<Item = &Access> {
        self.reads.iter().chain([&self.writes]).flatten()
    }

    pub fn is_multiply(&self) -> bool {
        matches!(self.operation, Operation::Multiply(_))
    }

    /// Makes a task of a chain use this set of accumulators.
    pub fn use_set(&mut self, set: usize) {
        match &mut self.operation {
            Operation::Multiply(multiply) => multiply.set = set,
            Operation::Vector(drain) => drain.b = Source::Accumulators { set },
            _ => unreachable!("a task computes"),
        }
    }

    /// The operation, once each tile starts at the line that `line_of` gives.
    pub fn placed(&self, line_of: impl Fn(usize) -> usize) -> Operation {
        let place = |window: &mut Window, access: &Option<Access>| {
            window.line += line_of(access.as_ref().expect("a window lies in a tile").tile);
        };
        let mut operation = self.operation;
        match &mut operation {
            Operation::Multiply(multiply) => {
                place(&mut multiply.a.window, &self.reads[0]);
                place(&mut multiply.b.window, &self.reads[1]);
            }
            Operation::Vector(vector) => {
                for (source, access) in
                    [&mut vector.a, &mut vector.b, &mut vector.c].into_iter().zip(&self.reads)
                {
                    if let Source::Scratchpad(strided) = source {
                        place(&mut strided.window, access);
                    }
                }
                place(&mut vector.out.window, &self.writes);
            }
            _ => unreachable!("a task computes"),
        }
        operation
    }
}

/// A segment's tasks, in the order of its nodes.
pub struct TaskList {
    pub tasks: Vec<DenseTask>,
    pub chains: usize,
}

impl TaskList {
    pub fn cut(graph: &mut Graph, grid: &mut Grid, core: &DenseCore, nodes: &[SourcedNode]) -> Result<Self> {
        let mut list = Self { tasks: Vec::new(), chains: 0 };
        for (source, node) in nodes {
            let mut cutter = NodeCutter { graph, grid, core, source: *source, list: &mut list };
            match node.sum.filter(|sum| sum.is_matrix_product()) {
                Some(sum) => cutter.matrix_product(node, sum)?,
                None => cutter.vector_node(node)?,
            }
        }
        Ok(list)
    }
}

/// The indices that a task covers, in each of a node's loops.
#[derive(Clone)]
pub struct Piece {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub depth: Range<usize>,
}

impl Piece {
    pub fn of(&self, axis: Axis) -> Range<usize> {
        match axis {
            Axis::Row => self.rows.clone(),
            Axis::Column => self.columns.clone(),
            Axis::Depth => self.depth.clone(),
        }
    }

    pub fn extent(&self, node: &Node, axis: Axis) -> Extent {
        let indices = self.of(axis);
        Extent { start: indices.start, count: indices.len(), per_token: node.span(axis).per_token }
    }

    /// Whether the node's causal mask skips all of the piece.
    pub fn is_masked(&self, node: &Node) -> bool {
        node.causal.is_some_and(|Causal { key, query }| self.of(key).start >= self.of(query).end)
    }
}

/// Cuts one node into tasks. `matrix_tasks.rs` and `vector_tasks.rs` have its methods for each kind of node.
pub struct NodeCutter<'a> {
    pub graph: &'a mut Graph,
    pub grid: &'a mut Grid,
    pub core: &'a DenseCore,
    pub source: NodeId,
    pub list: &'a mut TaskList,
}

impl NodeCutter<'_> {
    /// The indices of a loop, divided wherever any of the node's tensors passes from one tile to the next.
    pub fn pieces(&mut self, node: &Node, axis: Axis) -> Vec<Range<usize>> {
        let span = node.span(axis);
        let mut cuts = vec![span.start, span.end];
        for operand in node.operands().chain([node.out.each()]) {
            cuts.extend(
                self.cuts_along(operand, axis).into_iter().filter(|cut| (span.start..span.end).contains(cut)),
            );
        }
        cuts.sort_unstable();
        cuts.dedup();
        cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    /// The indices of a loop at which an operand enters a tile.
    pub fn cuts_along(&mut self, operand: Operand, axis: Axis) -> Vec<usize> {
        if !operand.follows(axis) {
            return Vec::new();
        }
        let cuts = self.grid.cuts(self.graph, operand.tensor);
        if operand.row == Some(axis) {
            return cuts.rows.clone();
        }
        cuts.columns.iter().filter_map(|cut| cut.checked_add_signed(-operand.shift)).collect()
    }

    /// The value of an operand that an instruction can hold itself.
    pub fn constant(&self, operand: Operand) -> Option<f32> {
        let tensor = &self.graph[operand.tensor];
        let Role::Constant(value) = tensor.role else { return None };
        Some(tensor.storage().round(value))
    }

    /// The elements that an operand reaches in a piece, and the window that starts at the first of them.
    pub fn access(&mut self, operand: Operand, piece: &Piece) -> (Access, Window) {
        let rows = operand.row.map_or(0..1, |axis| piece.of(axis));
        let indices = operand.column.map_or(0..1, |axis| piece.of(axis));
        let columns =
            indices.start.wrapping_add_signed(operand.shift)..indices.end.wrapping_add_signed(operand.shift);
        let index = self.grid.tile_at(self.graph, operand.tensor, rows.start, columns.start);
        let tile = &self.grid.tiles[index];
        let window = tile.window(0).moved(
            rows.start - tile.rows.start,
            columns.start - tile.columns.start,
            self.core.banks(),
        );
        (Access { tile: index, rows, columns }, window)
    }
}

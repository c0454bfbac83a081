//! Cuts a matrix product into chains, and orders them so that few tiles cross the bus twice.
//!
//! A *chain* is the tasks that give one tile of results. Its *strips* are all that it reads of `a` and of `b`.

use std::ops::Range;

use anyhow::Result;

use super::{
    grid::divide,
    segments::add_tensor,
    task::{DenseTask, NodeCutter, Piece},
    vector_tasks::{Formula, Value, VectorAxes},
};
use crate::{
    error::refuse,
    graph::{Addend, Axis, Causal, Cutting, Finish, Node, Operand, Role, Span, Sum, Tensor},
    isa::dense::{DenseCore, DepthMask, Factor, Multiply, Operation},
    numerics::mx::{BLOCK_LENGTH, Dither, Storage},
};

/// A factor can stay in the scratchpad while the other one passes, if it takes at most this many eighths of it.
const RESIDENT_EIGHTHS: usize = 3;

/// The rows and the columns of one chain's results.
type Results = (Range<usize>, Range<usize>);

impl NodeCutter<'_> {
    pub fn matrix_product(&mut self, node: &Node, sum: Sum) -> Result<()> {
        let sum = Sum {
            a: self.aligned(node, sum.a, Axis::Row)?,
            b: self.aligned(node, sum.b, Axis::Column)?,
            ..sum
        };
        let node = &Node { sum: Some(sum), ..node.clone() };
        let most_rows = self.grid.positions;
        let all_rows =
            Vec::from_iter(self.pieces(node, Axis::Row).into_iter().flat_map(|rows| divide(rows, most_rows)));
        let most_columns = self.core.cells * (DenseCore::ACCUMULATORS / most_rows);
        let all_columns = Vec::from_iter(
            self.pieces(node, Axis::Column).into_iter().flat_map(|columns| divide(columns, most_columns)),
        );
        let depths = self.pieces(node, Axis::Depth);

        let (results, at_once) = self.order_of_results(sum, &all_rows, &all_columns);
        let chain = |(rows, columns): Results| {
            let pieces = depths.iter().map(|depth| Piece {
                rows: rows.clone(),
                columns: columns.clone(),
                depth: depth.clone(),
            });
            Vec::from_iter(pieces.filter(|piece| !piece.is_masked(node)))
        };
        let chains = Vec::from_iter(results.into_iter().map(chain).filter(|pieces| !pieces.is_empty()));
        for group in chains.chunks(at_once) {
            let first_chain = self.list.chains;
            self.list.chains += group.len();
            for turn in 0..depths.len() {
                for (chain, pieces) in (first_chain..).zip(group).filter(|(_, pieces)| turn < pieces.len()) {
                    self.add_multiply(node, sum, &pieces[turn], turn > 0, chain);
                    if turn + 1 == pieces.len() {
                        let drain = Formula::finishing(node, Value::Accumulators, sum.negate);
                        self.add_vector_task(node, &pieces[turn], VectorAxes::ALONG_ROWS, drain, Some(chain));
                    }
                }
            }
        }
        Ok(())
    }

    /// The tiles of results in the order in which to compute them, and how many chains should run side by side.
    fn order_of_results(
        &self,
        sum: Sum,
        all_rows: &[Range<usize>],
        all_columns: &[Range<usize>],
    ) -> (Vec<Results>, usize) {
        let depth = sum.depth.end - sum.depth.start;
        let room = RESIDENT_EIGHTHS * self.core.lines * self.core.banks() / 8;
        let stays = |lines: usize| lines * depth <= room;
        let count = |pieces: &[Range<usize>]| pieces.iter().map(Range::len).sum::<usize>();
        // The bytes of each line of depth that must come again, if a factor passes once for each strip of the other.
        let reloaded = |factor: Operand, own: &[Range<usize>], others: &[Range<usize>]| {
            let bytes = if self.graph[factor.tensor].storage() == Storage::Bf16 { 2 } else { 1 };
            if stays(count(own)) { 0 } else { bytes * count(own) * (others.len() - 1) }
        };
        let by_rows = stays(all_rows[0].len()).then(|| reloaded(sum.b, all_columns, all_rows));
        let by_columns = stays(all_columns[0].len()).then(|| reloaded(sum.a, all_rows, all_columns));

        let row_by_row = all_rows
            .iter()
            .flat_map(|rows| all_columns.iter().map(|columns| (rows.clone(), columns.clone())));
        let mut results = Vec::from_iter(row_by_row);
        if by_columns.is_some_and(|by_columns| by_rows.is_none_or(|by_rows| by_columns < by_rows)) {
            results.sort_by_key(|(_, columns)| columns.start);
        }
        // If no strip can stay, neighbouring chains take turns, so that each tile of their common strip serves both.
        let at_once = if by_rows.or(by_columns).is_some() { 1 } else { DenseCore::ACCUMULATOR_SETS };
        (results, at_once)
    }

    /// A factor none of whose blocks lies across two tiles. A head that starts inside a panel may need a copy of its
    /// columns for that. `line` is the factor's other loop.
    fn aligned(&mut self, node: &Node, factor: Operand, line: Axis) -> Result<Operand> {
        let depth = node.span(Axis::Depth);
        let splits_block = |cut: &usize| {
            (depth.start..depth.end).contains(cut) && !(cut - depth.start).is_multiple_of(BLOCK_LENGTH)
        };
        if !self.cuts_along(factor, Axis::Depth).iter().any(splits_block) {
            return Ok(factor);
        }
        if factor.row != Some(line) {
            refuse!(
                "a chip on AXI needs the sum of the node {} to start at a multiple of {BLOCK_LENGTH} rows",
                node.name
            );
        }
        let columns = Span::fixed(depth.end - depth.start);
        let original = &self.graph[factor.tensor];
        let copy = Tensor {
            name: format!("{}.aligned", original.name),
            columns,
            encoding: Storage::Bf16.into(),
            role: Role::Temporary,
            ..original.clone()
        };
        let copy = add_tensor(self.graph, copy);
        let moved = Operand { shift: factor.shift + depth.start as isize, ..factor.tensor.each() };
        self.vector_node(&Node {
            out: copy,
            rows: node.span(line),
            columns,
            causal: None,
            sum: None,
            addend: Some(Addend::Add(moved)),
            finish: Finish::Plain,
            ..node.clone()
        })?;
        Ok(copy.at(line, Axis::Depth).moved(columns, depth))
    }

    fn add_multiply(&mut self, node: &Node, sum: Sum, piece: &Piece, accumulates: bool, chain: usize) {
        let [a_cutting, b_cutting] = sum.cutting(self.graph);
        let mut factor = |operand: Operand, line: Axis, cutting: Cutting| {
            let (access, window) = self.access(operand, piece);
            let dither = Dither::new(0, &node.name).at(piece.of(line).start, piece.depth.start);
            (
                Factor { window, is_transposed: operand.row == Some(Axis::Depth), cutting, dither },
                Some(access),
            )
        };
        let (a, read_a) = factor(sum.a, Axis::Row, a_cutting);
        let (b, read_b) = factor(sum.b, Axis::Column, b_cutting);
        let multiply = Multiply {
            a,
            b,
            rows: piece.extent(node, Axis::Row),
            columns: piece.extent(node, Axis::Column),
            depth: piece.extent(node, Axis::Depth),
            mask: match node.causal {
                Some(Causal { key: Axis::Depth, .. }) => DepthMask::UpToRow,
                Some(Causal { query: Axis::Depth, .. }) => DepthMask::FromRow,
                _ => DepthMask::None,
            },
            set: 0,
            accumulates,
        };
        let operation = Operation::Multiply(multiply);
        let reads = [read_a, read_b, None];
        self.list.tasks.push(DenseTask {
            operation,
            source: self.source,
            reads,
            writes: None,
            chain: Some(chain),
        });
    }
}

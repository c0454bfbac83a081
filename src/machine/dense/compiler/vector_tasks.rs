//! Cuts a node that is no matrix product into tasks for the vector unit.

use anyhow::Result;

use super::{
    grid::divide,
    segments::add_tensor,
    task::{Access, DenseTask, NodeCutter, Piece},
};
use crate::{
    error::refuse,
    graph::{Addend, Axis, Finish, Node, Operand, Role, Sum, Tensor, TensorId, Term},
    isa::dense::{Addition, Combine, Operation, Precision, Source, Strided, Vector, VectorLoop, VectorTerm},
    numerics::mx::{LARGEST, Storage},
};

/// A maximum starts from this, which is the least that a term can be.
const LEAST_TERM: f32 = -LARGEST * LARGEST;

/// Which of a node's loops are the vector unit's two. The third has one turn in each task.
#[derive(Clone, Copy)]
pub struct VectorAxes {
    pub outer: Axis,
    pub inner: Axis,
}

impl VectorAxes {
    pub const ALONG_ROWS: Self = Self { outer: Axis::Row, inner: Axis::Column };

    fn stepper(self, axis: Axis) -> Option<VectorLoop> {
        [(self.outer, VectorLoop::Outer), (self.inner, VectorLoop::Inner)]
            .into_iter()
            .find_map(|(own, stepper)| (own == axis).then_some(stepper))
    }
}

/// Where a task takes an operand from.
#[derive(Clone, Copy)]
pub enum Value {
    Of(Operand),
    Number(f32),
    /// The set of accumulators is chosen when the tasks are put in order.
    Accumulators,
}

/// What a task computes, in the terms of its node.
#[derive(Clone, Copy)]
pub struct Formula {
    term: VectorTerm,
    negates: bool,
    combine: Combine,
    /// `a`, `b` and `c`.
    values: [Value; 3],
    addition: Addition,
    /// The tensor of unfinished sums that it writes. With `None`, it finishes the node's results.
    partial: Option<TensorId>,
}

impl Formula {
    /// Finishes the node's results from `sums`: it adds the addend, and rounds.
    pub fn finishing(node: &Node, sums: Value, negates: bool) -> Self {
        Self {
            term: VectorTerm::Copy,
            negates,
            combine: Combine::Each,
            values: [
                Value::Number(0.0),
                sums,
                node.addend.map_or(Value::Number(0.0), |addend| Value::Of(addend.operand())),
            ],
            addition: if matches!(node.addend, Some(Addend::Mask(_))) {
                Addition::Mask
            } else {
                Addition::Add
            },
            partial: None,
        }
    }

    /// One term of `sum` for each result, finished.
    fn single_term(node: &Node, sum: Sum, axes: VectorAxes) -> Self {
        let term = match (sum.term, sum.term.function()) {
            (Term::OneHot(axis), _) => {
                VectorTerm::Select(axes.stepper(axis).expect("the selected loop is one of the two"))
            }
            (_, Some(function)) => VectorTerm::Times(function),
            (_, None) => VectorTerm::Product,
        };
        let finishing = Self::finishing(node, Value::Of(sum.b), sum.negate);
        let [_, b, c] = finishing.values;
        Self { term, values: [Value::Of(sum.a), b, c], ..finishing }
    }
}

impl NodeCutter<'_> {
    pub fn vector_node(&mut self, node: &Node) -> Result<()> {
        let has_turns = |axis| node.span(axis).end - node.span(axis).start > 1;
        let is_reduction = |sum: &Sum| has_turns(Axis::Depth) || sum.term == Term::OneHot(Axis::Depth);
        if let Some(sum) = node.sum.filter(is_reduction) {
            return self.reduction(node, sum);
        }
        // The lanes lie along the columns, unless there is only one.
        let axes = if has_turns(Axis::Column) {
            VectorAxes::ALONG_ROWS
        } else {
            VectorAxes { outer: Axis::Column, inner: Axis::Row }
        };
        let formula = match node.sum {
            Some(sum) => Formula::single_term(node, sum, axes),
            None => Formula::finishing(node, Value::Number(0.0), false),
        };
        let depth = self.pieces(node, Axis::Depth).remove(0);
        let all_columns = self.pieces(node, Axis::Column);
        for rows in self.pieces(node, Axis::Row) {
            for columns in &all_columns {
                let piece = Piece { rows: rows.clone(), columns: columns.clone(), depth: depth.clone() };
                if !piece.is_masked(node) {
                    self.add_vector_task(node, &piece, axes, formula, None);
                }
            }
        }
        Ok(())
    }

    /// A sum, or a maximum, over the depth. The lanes lie along one side of the results, and each index of the other
    /// side takes tasks of its own.
    fn reduction(&mut self, node: &Node, sum: Sum) -> Result<()> {
        let length = |axis| node.span(axis).end - node.span(axis).start;
        let can_unroll =
            |&(axis, _): &(Axis, Axis)| !node.span(axis).per_token && sum.term != Term::OneHot(axis);
        let sides = [(Axis::Row, Axis::Column), (Axis::Column, Axis::Row)].into_iter().filter(can_unroll);
        let Some((unrolled, inner)) = sides.min_by_key(|&(unrolled, _)| length(unrolled)) else {
            refuse!(
                "a chip on AXI cannot run the node {}, whose three loops all vary: write it as a matrix product",
                node.name
            );
        };
        let [all_rows, all_columns] = [Axis::Row, Axis::Column].map(|axis| {
            let most = if axis == unrolled { 1 } else { usize::MAX };
            Vec::from_iter(self.pieces(node, axis).into_iter().flat_map(|indices| divide(indices, most)))
        });
        let depths = self.pieces(node, Axis::Depth);
        let sums = Tensor {
            name: format!("{}.partial", node.name),
            encoding: Storage::Float32.into(),
            role: Role::Temporary,
            ..self.graph[node.out].clone()
        };
        let partial = add_tensor(self.graph, sums);
        // The tiles of a wide tensor may be shorter than those of the results.
        let partial_node = Node { out: partial, ..node.clone() };
        let partial_rows = self.pieces(&partial_node, Axis::Row);
        let all_rows = all_rows.into_iter().flat_map(|rows| {
            let overlaps =
                partial_rows.iter().map(move |own| own.start.max(rows.start)..own.end.min(rows.end));
            overlaps.filter(|rows| !rows.is_empty())
        });
        for rows in all_rows {
            for columns in &all_columns {
                let pieces = depths.iter().map(|depth| Piece {
                    rows: rows.clone(),
                    columns: columns.clone(),
                    depth: depth.clone(),
                });
                let pieces = Vec::from_iter(pieces.filter(|piece| !piece.is_masked(node)));
                self.reduce_pieces(node, sum, &pieces, VectorAxes { outer: Axis::Depth, inner }, partial);
            }
        }
        Ok(())
    }

    /// The tasks for some results, whose depth is `pieces`. Each goes on from the sums that the last left in `partial`.
    fn reduce_pieces(
        &mut self,
        node: &Node,
        sum: Sum,
        pieces: &[Piece],
        axes: VectorAxes,
        partial: TensorId,
    ) {
        let is_max = sum.term == Term::Max;
        let negates_later = is_max && sum.negate;
        // A later piece over positions does nothing for a short example, so it cannot be the one that finishes.
        let last_always_runs = pieces.len() == 1 || !sum.depth.per_token;
        let last_finishes = last_always_runs && node.addend.is_none() && !negates_later;

        let term = Formula::single_term(node, sum, axes);
        let [a, b, _] = term.values;
        let mut total = Value::Number(if is_max { LEAST_TERM } else { 0.0 });
        for (index, piece) in pieces.iter().enumerate() {
            let finishes = last_finishes && index + 1 == pieces.len();
            let formula = Formula {
                negates: sum.negate && !is_max,
                combine: if is_max { Combine::Max } else { Combine::Sum },
                values: [a, b, total],
                addition: Addition::Add,
                partial: (!finishes).then_some(partial),
                ..term
            };
            self.add_vector_task(node, piece, axes, formula, None);
            total = Value::Of(partial.each());
        }
        if !last_finishes {
            let outer = if axes.inner == Axis::Row { Axis::Column } else { Axis::Row };
            let finishing = Formula::finishing(node, total, negates_later);
            self.add_vector_task(node, &pieces[0], VectorAxes { outer, ..axes }, finishing, None);
        }
    }

    pub fn add_vector_task(
        &mut self,
        node: &Node,
        piece: &Piece,
        axes: VectorAxes,
        formula: Formula,
        chain: Option<usize>,
    ) {
        let [(a, read_a), (b, read_b), (c, read_c)] =
            formula.values.map(|value| self.source(value, piece, axes));
        let (out, writes) = self.strided(formula.partial.unwrap_or(node.out).each(), piece, axes);
        let precision = match (formula.partial, out.window.is_wide) {
            (Some(_), _) => Precision::Partial,
            (None, true) => Precision::Float32,
            (None, false) => Precision::Bf16,
        };
        let vector = Vector {
            outer: piece.extent(node, axes.outer),
            inner: piece.extent(node, axes.inner),
            key: node.causal.and_then(|causal| axes.stepper(causal.query).and(axes.stepper(causal.key))),
            term: formula.term,
            negates: formula.negates,
            combine: formula.combine,
            a,
            b,
            c,
            addition: formula.addition,
            has_relu: formula.partial.is_none() && node.finish == Finish::Relu,
            out,
            precision,
        };
        let reads = [read_a, read_b, read_c];
        let operation = Operation::Vector(vector);
        self.list.tasks.push(DenseTask {
            operation,
            source: self.source,
            reads,
            writes: Some(writes),
            chain,
        });
    }

    fn source(&mut self, value: Value, piece: &Piece, axes: VectorAxes) -> (Source, Option<Access>) {
        match value {
            Value::Number(number) => (Source::Constant(number), None),
            Value::Accumulators => (Source::Accumulators { set: 0 }, None),
            Value::Of(operand) => self.constant(operand).map_or_else(
                || {
                    let (strided, access) = self.strided(operand, piece, axes);
                    (Source::Scratchpad(strided), Some(access))
                },
                |number| (Source::Constant(number), None),
            ),
        }
    }

    fn strided(&mut self, operand: Operand, piece: &Piece, axes: VectorAxes) -> (Strided, Access) {
        let (access, window) = self.access(operand, piece);
        let stepper = |axis: Option<Axis>| axis.and_then(|axis| axes.stepper(axis));
        (Strided { window, rows: stepper(operand.row), columns: stepper(operand.column) }, access)
    }
}

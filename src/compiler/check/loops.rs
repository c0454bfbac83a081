//! Which elements of its operands an instruction's loops reach.
//!
//! The three loops run over rows, *lanes* (the columns of the array of multipliers) and the *depth* of each sum. An
//! instruction's *ports* are its two factors `a` and `b`, the addend that is added to their sum, and the result. A
//! *lookup* is a one-hot product that goes straight to its token's row.

use std::ops::Range;

use crate::{
    compiler::Entry,
    graph::{Axis, Graph},
    isa::{AddendMode, CausalMask, Compute, Half, Loop, LoopRange, Operand, Port, Term},
};

/// The indices that the three loops run through, in a whole instruction or in a part of it.
#[derive(Clone, Debug)]
pub struct Loops {
    pub rows: Range<usize>,
    pub lanes: Range<usize>,
    pub depth: Range<usize>,
}

/// Some rows and columns of a matrix.
#[derive(Clone, Debug)]
pub struct Rectangle {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Rectangle {
    pub fn meets(&self, other: &Self) -> bool {
        ranges_meet(&self.rows, &other.rows) && ranges_meet(&self.columns, &other.columns)
    }
}

pub fn ranges_meet<T: Ord + Copy>(one: &Range<T>, other: &Range<T>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}

pub fn halves_meet(one: Half, other: Half) -> bool {
    one == other || one == Half::Both || other == Half::Both
}

/// The indices of one loop, for an example of `length` tokens.
pub fn indices(range: LoopRange, length: usize) -> Range<usize> {
    range.start..if range.per_token { length.min(range.last + 1) } else { range.last + 1 }
}

/// The ports whose values affect an instruction's results.
pub fn read_ports(instruction: &Compute) -> impl Iterator<Item = Port> + use<> {
    let has_term = instruction.term != Term::Zero;
    let has_addend = matches!(instruction.addend_mode, AddendMode::Add | AddendMode::Mask);
    let ports = [(Port::A, has_term), (Port::B, has_term), (Port::Addend, has_addend)];
    ports.into_iter().filter_map(|(port, is_read)| is_read.then_some(port))
}

/// The instruction as it runs when the host asks for the newest position of `length` tokens alone.
pub fn for_newest_position(mut instruction: Compute, length: usize) -> Compute {
    for range in [&mut instruction.rows, &mut instruction.lanes] {
        if range.over_queries {
            range.start = length - 1;
        }
    }
    instruction
}

/// The number of different tokens that an entry's one-hot term may meet.
pub fn token_count(entry: &Entry, graph: &Graph) -> usize {
    let is_by_row = entry.instruction.compute().is_some_and(|compute| compute.term == Term::OneHotRow);
    let hot_axis = if is_by_row { Axis::Row } else { Axis::Depth };
    entry.source.map_or(1, |source| source.node(graph).span(hot_axis).end)
}

impl Loops {
    /// The whole instruction, for an example of `length` tokens.
    pub fn new(instruction: &Compute, length: usize) -> Self {
        Self {
            rows: indices(instruction.rows, length),
            lanes: indices(instruction.lanes, length),
            depth: indices(instruction.depth, length),
        }
    }

    /// In a lookup, a token takes the place of one loop's index, so that index may be any of `token_count`.
    pub fn with_any_token(self, instruction: &Compute, token_count: usize) -> Self {
        match instruction.term {
            _ if !instruction.lookup => self,
            Term::OneHotRow => Self { rows: 0..token_count, ..self },
            _ => Self { depth: 0..token_count, ..self },
        }
    }

    /// The indices of a coordinate that follows `axis`. A coordinate that follows no loop is zero.
    pub fn along(&self, axis: Option<Loop>) -> Range<usize> {
        match axis {
            Some(Loop::Row) => self.rows.clone(),
            Some(Loop::Lane) => self.lanes.clone(),
            Some(Loop::Depth) => self.depth.clone(),
            None => 0..1,
        }
    }

    fn get_mut(&mut self, axis: Loop) -> &mut Range<usize> {
        match axis {
            Loop::Row => &mut self.rows,
            Loop::Lane => &mut self.lanes,
            Loop::Depth => &mut self.depth,
        }
    }

    /// The elements of `operand` that the loops reach, including any that a causal mask leaves out.
    pub fn reach(&self, operand: &Operand) -> Rectangle {
        Rectangle { rows: self.along(operand.row), columns: self.along(operand.column) }
    }

    /// The columns that the loops reach in one row of `operand`, without those that the causal mask leaves out.
    pub fn unmasked_columns(&self, instruction: &Compute, operand: &Operand, row: usize) -> Range<usize> {
        let Some(masked_loop) = instruction.causal.axis() else { return self.along(operand.column) };
        let mut loops = self.clone();
        if let Some(axis) = operand.row {
            *loops.get_mut(axis) = row..row + 1;
        }
        // The mask keeps the points whose key is no later than their query.
        let [key, query] = if instruction.causal == CausalMask::FromLane(masked_loop) {
            [Loop::Lane, masked_loop]
        } else {
            [masked_loop, Loop::Lane]
        };
        let keys = loops.along(Some(key));
        let queries = loops.along(Some(query));
        if keys.start >= queries.end {
            return 0..0;
        }
        loops.get_mut(key).end = keys.end.min(queries.end);
        loops.get_mut(query).start = queries.start.max(keys.start);
        loops.along(operand.column)
    }
}

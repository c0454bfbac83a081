//! Where the tensors lie.
//!
//! One coordinate of a tensor runs across the lanes of a block, and the other counts *lines*. The lanes
//! take the tokens where there are any, so a sum over features needs no shuffle and a narrow head wastes no
//! lane. A *panel* is all the lines of eight lanes. A node writes zeros to the lanes past its last.

use std::{cell::Cell, collections::HashMap};

use super::{
    lanes::{Group, LANES},
    plan::pair_count,
};
use crate::graph::{Axis, Graph, Node, Role, Tensor, TensorId, Term};

#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub first_block: usize,
    pub lines: usize,
    pub panels: usize,
    /// The index of its peak.
    pub slot: usize,
    /// Whether the rows run across the lanes, and not the columns.
    pub rows_in_lanes: bool,
    /// Whether a line is a pair of columns, of 16 bits each: a frozen matrix, as its forward product wants it.
    pub is_packed: bool,
}

impl Place {
    fn new(tensor: &Tensor, is_packed: bool) -> Self {
        let place = Self { rows_in_lanes: tensor.rows.per_token || is_packed, is_packed, ..Self::default() };
        let (lanes, lines) = place.lane_and_line(tensor.rows.end, tensor.columns.end);
        Self {
            lines: if is_packed { pair_count(lines) } else { lines },
            panels: lanes.div_ceil(LANES),
            ..place
        }
    }

    /// Puts what belongs to the row and to the column in that order. It is its own inverse.
    pub fn lane_and_line<T>(self, row: T, column: T) -> (T, T) {
        if self.rows_in_lanes { (row, column) } else { (column, row) }
    }

    pub fn block(self, panel: usize, line: usize) -> usize {
        self.first_block + panel * self.lines + line
    }

    /// Transposing reads eight lines at a time, and must not run into another thread's results.
    pub fn end(self) -> usize {
        self.block(self.panels, LANES - 1)
    }

    pub fn cell(self, blocks: &[Group], lane: usize, line: usize) -> &Cell<i32> {
        &blocks[self.block(lane / LANES, line)].0[lane % LANES]
    }

    pub fn get(self, blocks: &[Group], row: usize, column: usize) -> i32 {
        let (lane, line) = self.lane_and_line(row, column);
        match self.is_packed {
            true => ((self.cell(blocks, lane, line / 2).get() >> (line % 2 * 16)) as i16).into(),
            false => self.cell(blocks, lane, line).get(),
        }
    }

    pub fn set(self, blocks: &[Group], row: usize, column: usize, units: i32) {
        let (lane, line) = self.lane_and_line(row, column);
        if self.is_packed {
            let (cell, shift) = (self.cell(blocks, lane, line / 2), line % 2 * 16);
            cell.set(cell.get() & !(0xffff << shift) | (units & 0xffff) << shift);
        } else {
            self.cell(blocks, lane, line).set(units);
        }
    }
}

/// Whether all that a node reads of `id` is a linear layer's weights, or a token's row.
fn can_read_packed(node: &Node, id: TensorId) -> bool {
    use Axis::{Column, Depth, Row};
    let Some(sum) = node.sum.filter(|sum| sum.b.tensor == id) else { return false };
    let is_lookup = sum.term == Term::OneHot(Depth) && sum.b == id.at(Depth, Column);
    let is_linear = sum.term == Term::Product
        && sum.a == sum.a.tensor.at(Row, Depth)
        && [id.at(Column, Depth), id.at(Depth, Column)].contains(&sum.b);
    let uses = node.operands().filter(|operand| operand.tensor == id).count();
    (is_lookup || is_linear) && uses == 1 && node.rows.per_token && node.columns.start + sum.depth.start == 0
}

/// The tensors that all examples share come first, and of those the frozen weights.
pub struct Layout {
    places: Vec<Place>,
    shared_blocks: usize,
    /// Those that each example under way has to itself.
    pub own_blocks: usize,
}

impl Layout {
    /// A temporary takes over the blocks of a dead one, which are likely in the cache. Keys and values stay, for a
    /// later pass over a longer text. The tensors from `first_part` on are an example's parts of the gradients.
    pub fn new(graph: &Graph, first_part: usize) -> Self {
        let mut is_kept = vec![false; graph.tensors.len()];
        for node in graph.forward.iter().filter(|node| node.rows.per_token) {
            for operand in node.operands().filter(|operand| graph[operand.tensor].rows.per_token) {
                is_kept[operand.tensor.0] |= operand.row != Some(Axis::Row);
            }
        }
        [graph.logits, graph.loss].iter().for_each(|id| is_kept[id.0] = true);
        let is_temporary =
            |id: TensorId| matches!(graph[id].role, Role::Temporary | Role::Scores) && !is_kept[id.0];
        let mut last_use = vec![0; graph.tensors.len()];
        let can_pack = |tensor: &Tensor| tensor.role == Role::Frozen && tensor.format.bits <= 16;
        let mut is_packed = Vec::from_iter(graph.tensors.iter().map(can_pack));
        for (index, node) in graph.nodes().enumerate() {
            for id in node.tensors() {
                last_use[id.0] = index;
                is_packed[id.0] &= can_read_packed(node, id);
            }
        }

        let mut places = vec![None; graph.tensors.len()];
        let (mut free, mut end) = (HashMap::<usize, Vec<usize>>::new(), 0);
        let mut allocate = |id: TensorId, free: &mut HashMap<usize, Vec<usize>>| {
            let place = Place::new(&graph[id], is_packed[id.0]);
            let first_block = free.get_mut(&place.end()).and_then(Vec::pop).unwrap_or(end);
            let place = Place { first_block, slot: id.0, ..place };
            end = end.max(place.end());
            place
        };
        let is_own = |id: TensorId| {
            id.0 >= first_part || matches!(graph[id].role, Role::Temporary | Role::Scores | Role::Input(_))
        };
        let mut lasting = Vec::from_iter(graph.ids().filter(|&id| !is_temporary(id)));
        lasting.sort_by_key(|&id| (is_own(id), graph[id].role != Role::Frozen));
        let mut shared_blocks = 0;
        for id in lasting {
            let place = places[id.0].insert(allocate(id, &mut free));
            shared_blocks = if is_own(id) { shared_blocks } else { place.end() };
        }
        for (index, node) in graph.nodes().enumerate() {
            places[node.out.0].get_or_insert_with(|| allocate(node.out, &mut free));
            for id in node.tensors().filter(|&id| is_temporary(id)) {
                if let Some(place) = places[id.0].filter(|_| last_use[id.0] == index) {
                    free.entry(place.end() - place.first_block).or_default().push(place.first_block);
                    last_use[id.0] = usize::MAX;
                }
            }
        }
        let places = places.into_iter().map(Option::unwrap_or_default).collect();
        Self { places, shared_blocks, own_blocks: end - shared_blocks }
    }

    /// For one of the examples that are under way together.
    pub fn places(&self, example: usize) -> Vec<Place> {
        let moved = |&place: &Place| {
            let copy = if place.first_block >= self.shared_blocks { example } else { 0 };
            Place {
                first_block: place.first_block + copy * self.own_blocks,
                slot: place.slot + copy * self.places.len(),
                ..place
            }
        };
        self.places.iter().map(moved).collect()
    }

    pub fn blocks(&self, examples: usize) -> usize {
        self.shared_blocks + examples * self.own_blocks
    }
}

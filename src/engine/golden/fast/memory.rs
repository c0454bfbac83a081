//! Where the tensors lie.
//!
//! One coordinate of a tensor runs across the lanes of a block, and the other counts *lines*. The lanes
//! take the tokens where there are any, so a sum over features needs no shuffle and a narrow head wastes no
//! lane. A *panel* is all the lines of eight lanes. A node writes zeros to the lanes past its last.

use std::{cell::Cell, collections::HashMap};

use super::lanes::{Group, LANES};
use crate::{
    engine::Magnitudes,
    graph::{Axis, Graph, Role, Tensor, TensorId},
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub first_block: usize,
    pub lines: usize,
    pub panels: usize,
    /// Whether the rows run across the lanes, and not the columns.
    pub rows_in_lanes: bool,
}

impl Place {
    fn new(tensor: &Tensor) -> Self {
        let rows_in_lanes = tensor.rows.per_token;
        let place = Self { rows_in_lanes, ..Self::default() };
        let (lanes, lines) = place.lane_and_line(tensor.rows.end, tensor.columns.end);
        Self { lines, panels: lanes.div_ceil(LANES), ..place }
    }

    /// Puts what belongs to the row and to the column in that order. It is its own inverse.
    pub fn lane_and_line<T>(self, row: T, column: T) -> (T, T) {
        if self.rows_in_lanes { (row, column) } else { (column, row) }
    }

    pub fn block(self, panel: usize, line: usize) -> usize {
        self.first_block + panel * self.lines + line
    }

    pub fn blocks(self) -> std::ops::Range<usize> {
        self.first_block..self.block(self.panels, 0)
    }

    pub fn cell(self, blocks: &[Group], lane: usize, line: usize) -> &Cell<i32> {
        &blocks[self.block(lane / LANES, line)].0[lane % LANES]
    }
}

/// The place of each tensor. A temporary takes over the blocks of a dead one, which are likely in the cache.
/// Frozen weights come first. Keys and values stay, for a later pass over a longer text.
pub fn lay_out(graph: &Graph) -> Vec<Place> {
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
    for (index, node) in graph.nodes().enumerate() {
        node.tensors().for_each(|id| last_use[id.0] = index);
    }

    let mut places = vec![None; graph.tensors.len()];
    let (mut free, mut end) = (HashMap::<usize, Vec<usize>>::new(), 0);
    let mut allocate = |id: TensorId, free: &mut HashMap<usize, Vec<usize>>| {
        let place = Place::new(&graph[id]);
        let first_block = free.get_mut(&place.blocks().len()).and_then(Vec::pop).unwrap_or(end);
        let place = Place { first_block, ..place };
        end = end.max(place.blocks().end);
        place
    };
    let mut lasting = Vec::from_iter(graph.ids().filter(|&id| !is_temporary(id)));
    lasting.sort_by_key(|&id| graph[id].role != Role::Frozen);
    for id in lasting {
        places[id.0] = Some(allocate(id, &mut free));
    }
    for (index, node) in graph.nodes().enumerate() {
        places[node.out.0].get_or_insert_with(|| allocate(node.out, &mut free));
        for id in node.tensors().filter(|&id| is_temporary(id)) {
            if let Some(place) = places[id.0].filter(|_| last_use[id.0] == index) {
                free.entry(place.blocks().len()).or_default().push(place.first_block);
                last_use[id.0] = usize::MAX;
            }
        }
    }
    places.into_iter().map(Option::unwrap_or_default).collect()
}

/// The values of all tensors, and room for the kernels to work in.
#[derive(Clone)]
pub struct Memory {
    pub blocks: Vec<Group>,
    /// For each tensor, a magnitude that none of its elements exceeds. It proves which sums fit 32 bits.
    pub peaks: Vec<u32>,
    /// The largest that each peak has been.
    pub ranges: Vec<u32>,
    pub saturations: Vec<u64>,
    /// Those of forward passes that are no part of a step.
    pub scoring_saturations: Vec<u64>,
    /// One for each tensor during a sampled step, and otherwise none.
    pub magnitudes: Vec<Magnitudes>,
    pub scratch: Scratch,
}

/// All but `packed_lines` hold one panel.
#[derive(Clone)]
pub struct Scratch {
    pub sums: Vec<Group>,
    /// For an operand that is not stored in the order that it is read.
    pub operands: [Vec<Group>; 2],
    pub offsets: Vec<Group>,
    pub packed_lines: Vec<Group>,
}

impl Memory {
    pub fn new(places: &[Place], packed_blocks: usize, mut blocks: Vec<Group>) -> Self {
        // Transposing reads eight lines at a time, and may run past the last.
        let zeros = |count: usize| vec![Group::default(); count + LANES];
        let longest = places.iter().map(|place| place.lines.max(place.panels * LANES)).max().unwrap_or(0);
        let count = places.iter().map(|place| place.blocks().end).max().unwrap_or(0) + LANES;
        blocks.reserve_exact(count - blocks.len());
        blocks.resize(count, Group::default());
        Self {
            blocks,
            peaks: vec![0; places.len()],
            ranges: vec![0; places.len()],
            saturations: vec![0; places.len()],
            scoring_saturations: vec![0; places.len()],
            magnitudes: Vec::new(),
            scratch: Scratch {
                sums: zeros(2 * (longest + LANES)),
                operands: [zeros(longest), zeros(longest)],
                offsets: zeros(longest),
                packed_lines: zeros(packed_blocks),
            },
        }
    }

    /// Sets a tensor's first elements, row after row.
    pub fn set(&mut self, id: TensorId, place: Place, columns: usize, units: impl Iterator<Item = i32>) {
        let (mut row, mut column, mut peak) = (0, 0, 0);
        for units in units {
            let (lane, line) = place.lane_and_line(row, column);
            place.cell(&self.blocks, lane, line).set(units);
            peak = units.unsigned_abs().max(peak);
            (row, column) = if column + 1 == columns { (row + 1, 0) } else { (row, column + 1) };
        }
        self.peaks[id.0] = peak;
    }

    pub fn get(&self, place: Place, row: usize, column: usize) -> i32 {
        let (lane, line) = place.lane_and_line(row, column);
        place.cell(&self.blocks, lane, line).get()
    }

    pub fn copy_from(&mut self, other: &Self, id: TensorId, place: Place) {
        self.blocks[place.blocks()].clone_from_slice(&other.blocks[place.blocks()]);
        self.peaks[id.0] = other.peaks[id.0];
    }
}

//! How and where the tensors are stored.
//!
//! Memory is an array of vectors of eight *lanes*. One coordinate of a tensor runs across the lanes, and the other
//! counts *lines*. A *panel* is all the lines of eight lanes, stored one vector after another. A node writes zeros
//! to the lanes past its last result.
//!
//! A tensor with a row for each token has its tokens in the lanes. A sum over features then needs no shuffle, and a
//! narrow attention head wastes no lane.
//!
//! A *node* is one matrix operation of a training step. A *replica* runs one of the examples that are computed in
//! parallel.

use std::{cell::Cell, collections::HashMap};

use super::{
    lanes::{LANES, Vector},
    plan::pair_count,
};
use crate::graph::{Axis, Graph, Node, Role, Tensor, TensorId, Term};

/// Where one tensor is stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorPlace {
    pub first_vector: usize,
    pub lines: usize,
    pub panels: usize,
    /// The index of the bound on the tensor's magnitudes in [`TensorMemory`](super::memory::TensorMemory).
    pub slot: usize,
    /// Whether the rows run across the lanes, and not the columns.
    pub rows_in_lanes: bool,
    /// Whether each line holds two columns of 16 bits. A frozen matrix is stored so, ready for its forward product.
    pub is_packed: bool,
}

impl TensorPlace {
    fn new(tensor: &Tensor, is_packed: bool) -> Self {
        let place = Self { rows_in_lanes: tensor.rows.per_token || is_packed, is_packed, ..Self::default() };
        let (lanes, lines) = place.lane_and_line(tensor.rows.end, tensor.columns.end);
        Self {
            lines: if is_packed { pair_count(lines) } else { lines },
            panels: lanes.div_ceil(LANES),
            ..place
        }
    }

    /// Turns a row and a column into a lane and a line. Given a lane and a line, it gives back the row and the
    /// column.
    pub fn lane_and_line<T>(self, row: T, column: T) -> (T, T) {
        if self.rows_in_lanes { (row, column) } else { (column, row) }
    }

    pub fn address(self, panel: usize, line: usize) -> usize {
        self.first_vector + panel * self.lines + line
    }

    /// The end of the tensor's memory. Seven vectors of padding follow the last line, because transposing reads
    /// eight lines at a time and must not read what another thread is writing.
    pub fn end(self) -> usize {
        self.address(self.panels, LANES - 1)
    }

    pub fn cell(self, vectors: &[Vector], lane: usize, line: usize) -> &Cell<i32> {
        &vectors[self.address(lane / LANES, line)].0[lane % LANES]
    }

    pub fn get(self, vectors: &[Vector], row: usize, column: usize) -> i32 {
        let (lane, line) = self.lane_and_line(row, column);
        match self.is_packed {
            true => ((self.cell(vectors, lane, line / 2).get() >> (line % 2 * 16)) as i16).into(),
            false => self.cell(vectors, lane, line).get(),
        }
    }

    pub fn set(self, vectors: &[Vector], row: usize, column: usize, units: i32) {
        let (lane, line) = self.lane_and_line(row, column);
        if self.is_packed {
            let cell = self.cell(vectors, lane, line / 2);
            let shift = line % 2 * 16;
            cell.set(cell.get() & !(0xffff << shift) | (units & 0xffff) << shift);
        } else {
            self.cell(vectors, lane, line).set(units);
        }
    }
}

/// Whether `node` could read `id` in packed form: as a linear layer's weights, or as the table of an embedding.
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

/// The places of all tensors. The frozen weights come first, then the other tensors that all replicas share, and
/// then each replica's own tensors.
pub struct TensorLayout {
    places: Vec<TensorPlace>,
    shared_vectors: usize,
    /// The number of vectors that each replica has to itself.
    pub own_vectors: usize,
}

impl TensorLayout {
    /// A temporary reuses the memory of a dead temporary of the same size, which is likely still in the cache.
    /// Attention's keys and values keep their memory, so that a later pass over a longer text can use them. The
    /// tensors from `first_contribution` on hold one example's contributions to the gradients.
    pub fn new(graph: &Graph, first_contribution: usize) -> Self {
        // A tensor is kept if a token's result reads the rows of other tokens from it.
        let mut is_kept = vec![false; graph.tensors.len()];
        for node in graph.forward.iter().filter(|node| node.rows.per_token) {
            for operand in node.operands().filter(|operand| graph[operand.tensor].rows.per_token) {
                is_kept[operand.tensor.0] |= operand.row != Some(Axis::Row);
            }
        }
        graph.outputs.values().chain([&graph.loss]).for_each(|id| is_kept[id.0] = true);
        let is_temporary =
            |id: TensorId| matches!(graph[id].role, Role::Temporary | Role::Scores) && !is_kept[id.0];
        let mut last_use = vec![0; graph.tensors.len()];
        let can_pack = |tensor: &Tensor| tensor.role == Role::Frozen && tensor.format().bits <= 16;
        let mut is_packed = Vec::from_iter(graph.tensors.iter().map(can_pack));
        for (index, node) in graph.nodes().enumerate() {
            for id in node.tensors() {
                last_use[id.0] = index;
                is_packed[id.0] &= can_read_packed(node, id);
            }
        }

        let mut places = vec![None; graph.tensors.len()];
        let mut free = HashMap::<usize, Vec<usize>>::new();
        let mut end = 0;
        let mut allocate = |id: TensorId, free: &mut HashMap<usize, Vec<usize>>| {
            let place = TensorPlace::new(&graph[id], is_packed[id.0]);
            let first_vector = free.get_mut(&place.end()).and_then(Vec::pop).unwrap_or(end);
            let place = TensorPlace { first_vector, slot: id.0, ..place };
            end = end.max(place.end());
            place
        };
        let is_own = |id: TensorId| {
            id.0 >= first_contribution
                || matches!(graph[id].role, Role::Temporary | Role::Scores | Role::Input(_))
        };
        let mut lasting = Vec::from_iter(graph.ids().filter(|&id| !is_temporary(id)));
        lasting.sort_by_key(|&id| (is_own(id), graph[id].role != Role::Frozen));
        let mut shared_vectors = 0;
        for id in lasting {
            let place = places[id.0].insert(allocate(id, &mut free));
            shared_vectors = if is_own(id) { shared_vectors } else { place.end() };
        }
        for (index, node) in graph.nodes().enumerate() {
            places[node.out.0].get_or_insert_with(|| allocate(node.out, &mut free));
            for id in node.tensors().filter(|&id| is_temporary(id)) {
                if let Some(place) = places[id.0].filter(|_| last_use[id.0] == index) {
                    free.entry(place.end() - place.first_vector).or_default().push(place.first_vector);
                    last_use[id.0] = usize::MAX;
                }
            }
        }
        let places = places.into_iter().map(Option::unwrap_or_default).collect();
        Self { places, shared_vectors, own_vectors: end - shared_vectors }
    }

    /// The places of all tensors, as replica number `replica` sees them.
    pub fn places(&self, replica: usize) -> Vec<TensorPlace> {
        let moved = |&place: &TensorPlace| {
            let copy = if place.first_vector >= self.shared_vectors { replica } else { 0 };
            TensorPlace {
                first_vector: place.first_vector + copy * self.own_vectors,
                slot: place.slot + copy * self.places.len(),
                ..place
            }
        };
        self.places.iter().map(moved).collect()
    }

    pub fn vectors(&self, replicas: usize) -> usize {
        self.shared_vectors + replicas * self.own_vectors
    }
}

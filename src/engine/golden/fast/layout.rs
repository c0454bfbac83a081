//! How and where the tensors are stored.
//!
//! Memory is an array of vectors, each with as many *lanes* as the processor's registers. One coordinate of a tensor
//! runs across the lanes, and the other counts *lines*. A *panel* is all the lines of one vector's worth of lanes,
//! stored one after another. The lanes and lines beyond a tensor's end hold any bits.
//!
//! A tensor with a row for each token has its tokens in the lanes. A sum over features then needs no shuffle, and a
//! narrow attention head wastes no lane.
//!
//! A *replica* runs one of the examples that are computed in parallel, and has its own inputs and temporaries. Those
//! have room for a *capacity*: a number of positions that no example so far has exceeded.

use crate::{
    engine::fast::{
        instructions::OCTET,
        placement::{lasting_tensors, own_offsets},
    },
    graph::{Axis, Graph, Node, Role, Tensor, TensorId, Term},
};

/// Where one tensor is stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorPlace {
    pub first_vector: usize,
    /// The lines of a panel: one, or else a multiple of eight.
    pub lines: usize,
    /// The index of the tensor's peak in [`TensorMemory`](super::memory::TensorMemory).
    pub slot: usize,
    /// Whether the rows run across the lanes, and not the columns.
    pub rows_in_lanes: bool,
    /// Whether an element takes 16 bits and not 32. A frozen matrix is stored so.
    pub is_narrow: bool,
    /// Whether the tensor is one of the [`lasting_tensors`].
    pub is_lasting: bool,
}

impl TensorPlace {
    /// The place of a tensor at the start of the memory, and the vectors that it takes.
    fn new(tensor: &Tensor, capacity: usize, vector_lanes: usize, is_narrow: bool) -> (Self, usize) {
        let rows_in_lanes = tensor.rows.per_token || is_narrow;
        let place = Self { rows_in_lanes, is_narrow, ..Self::default() };
        let (lanes, lines) = place.lane_and_line(tensor.rows, tensor.columns);
        let is_one_line = lines.end == 1 && !lines.per_token;
        let lines = if is_one_line { 1 } else { lines.indices(capacity).end.next_multiple_of(OCTET) };
        let vectors = lanes.indices(capacity).end.div_ceil(vector_lanes) * lines;
        // A kernel may read this far beyond a tensor's end, where no other thread may be writing.
        let padding = vector_lanes;
        (Self { lines, ..place }, if is_narrow { vectors / 2 + 1 } else { vectors } + padding)
    }

    /// Turns a row and a column into a lane and a line. Given a lane and a line, it gives back the row and the
    /// column.
    #[inline(always)]
    pub fn lane_and_line<T>(&self, row: T, column: T) -> (T, T) {
        if self.rows_in_lanes { (row, column) } else { (column, row) }
    }

    /// The index of a vector of a tensor that is not narrow.
    #[inline(always)]
    pub fn vector(&self, panel: usize, line: usize) -> usize {
        self.first_vector.wrapping_add(panel.wrapping_mul(self.lines)).wrapping_add(line)
    }

    /// The index of an element, if the whole memory is taken as an array of such elements. `vector_lanes` is a power
    /// of two.
    #[inline(always)]
    pub fn element(&self, vector_lanes: usize, lane: usize, line: usize) -> usize {
        let skipped = if self.is_narrow { self.first_vector } else { 0 };
        let vector = self.vector(lane >> vector_lanes.trailing_zeros(), line).wrapping_add(skipped);
        vector.wrapping_mul(vector_lanes) | (lane & (vector_lanes - 1))
    }
}

/// Whether `node` could read `id` in 16 bits: as a linear layer's weights, or as the table of an embedding.
fn can_read_narrow(node: &Node, id: TensorId) -> bool {
    use Axis::{Column, Depth, Row};
    let Some(sum) = node.sum.filter(|sum| sum.b.tensor == id) else { return false };
    let is_lookup = sum.term == Term::OneHot(Depth) && sum.b == id.at(Depth, Column);
    let is_linear = sum.term == Term::Product
        && sum.a == sum.a.tensor.at(Row, Depth)
        && [id.at(Column, Depth), id.at(Depth, Column)].contains(&sum.b);
    is_lookup || is_linear
}

/// The places of all tensors. The frozen weights come first, so that their places depend on no other tensor. Then come
/// the other tensors that all replicas share, whose places do not depend on the capacity, and then each replica's own.
pub struct TensorLayout {
    /// The places that the first replica sees.
    places: Vec<TensorPlace>,
    pub frozen_vectors: usize,
    pub shared_vectors: usize,
    /// The vectors that each replica has to itself.
    pub own_vectors: usize,
}

impl TensorLayout {
    pub fn new(graph: &Graph, is_shared: &[bool], capacity: usize, vector_lanes: usize) -> Self {
        let can_narrow = |tensor: &Tensor| tensor.role == Role::Frozen && tensor.format().bits <= u16::BITS;
        let mut is_narrow = Vec::from_iter(graph.tensors.iter().map(can_narrow));
        for node in graph.nodes() {
            node.tensors().for_each(|id| is_narrow[id.0] &= can_read_narrow(node, id));
        }
        let unplaced = |id: TensorId| {
            let positions = if is_shared[id.0] { graph.positions.end } else { capacity };
            TensorPlace::new(&graph[id], positions, vector_lanes, is_narrow[id.0])
        };
        let (mut places, sizes): (Vec<_>, Vec<_>) = graph.ids().map(unplaced).unzip();

        let own_sizes = Vec::from_iter(graph.ids().map(|id| (!is_shared[id.0]).then_some(sizes[id.0])));
        let lasting = lasting_tensors(graph);
        lasting.iter().for_each(|id| places[id.0].is_lasting = true);
        let (offsets, own_vectors) = own_offsets(&own_sizes, &lasting, &Vec::from_iter(graph.nodes()));
        let mut order = Vec::from_iter(graph.ids());
        order.sort_by_key(|&id| (!is_shared[id.0], graph[id].role != Role::Frozen));
        let mut frozen_vectors = 0;
        let mut shared_vectors = 0;
        for (slot, id) in order.into_iter().enumerate() {
            places[id.0].slot = slot;
            places[id.0].first_vector = shared_vectors + offsets[id.0].unwrap_or(0);
            if is_shared[id.0] {
                shared_vectors += sizes[id.0];
            }
            if graph[id].role == Role::Frozen {
                frozen_vectors = shared_vectors;
            }
        }
        Self { places, frozen_vectors, shared_vectors, own_vectors }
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
}

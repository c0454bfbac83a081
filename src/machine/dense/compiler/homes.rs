//! Lays out the chip's memory: the queue of examples, and each tensor that has a fixed place, which is its *home*.

use super::segments::Segments;
use crate::{
    graph::{Role, TensorId},
    isa::dense::{INSTRUCTION_BYTES, MemoryMatrix, PANEL_BYTES, SlotHeader},
    machine::dense::{Home, Queue},
};

pub struct MemoryMap {
    /// By tensor.
    pub homes: Vec<Option<Home>>,
    pub queue: Queue,
    /// A byte after the last home, with room below it for a row of a panel at each position.
    pub end: usize,
}

impl MemoryMap {
    pub fn new(segments: &Segments, instructions: usize, slots: usize) -> Self {
        let graph = &segments.graph;
        let mut homes = vec![None; graph.tensors.len()];
        let mut lay_out = |ids: &[TensorId], mut address: usize, is_in_slot: bool| {
            for &id in ids {
                let tensor = &graph[id];
                let matrix = MemoryMatrix {
                    address,
                    rows: tensor.rows.end,
                    columns: tensor.columns.end,
                    storage: tensor.storage(),
                };
                homes[id.0] = Some(Home { matrix, is_in_slot });
                address += matrix.bytes();
            }
            address
        };
        // What a host loads lies together, with the part that it reads back first.
        let group = |id: TensorId| match graph[id].role {
            Role::Parameter(_) | Role::OptimizerState => 0,
            Role::Frozen | Role::Pattern(_) => 1,
            _ => 2,
        };
        let mut housed = Vec::from_iter(segments.with_homes());
        housed.sort_by_key(|&id| (group(id), id));
        let (in_slot, others): (Vec<_>, Vec<_>) =
            housed.into_iter().partition(|&id| matches!(graph[id].role, Role::Input(_)) || id == graph.loss);

        let slot_bytes =
            lay_out(&in_slot, SlotHeader::BYTES.next_multiple_of(PANEL_BYTES), true).next_power_of_two();
        let address = (instructions * INSTRUCTION_BYTES).next_multiple_of(slot_bytes);
        let queue = Queue { address, slots: slots.next_power_of_two(), slot_bytes };
        let end = lay_out(&others, queue.address + queue.slots * slot_bytes, false);
        Self { homes, queue, end: end.max(graph.positions.end * PANEL_BYTES) }
    }
}

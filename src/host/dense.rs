//! Converts tensors and examples to the bytes that a host writes to a dense core's memory, and back.
//!
//! A tensor's *home* is its place in that memory. A *slot* holds one example, and the *queue* is all the slots. A
//! *panel* is the columns of a matrix whose rows follow one another in memory.

use std::ops::Range;

use anyhow::Result;

use super::Slot;
use crate::{
    engine::{Tensors, input_values, values_to_load},
    graph::{Role, Tensor, TensorId},
    isa::{
        HostBytes,
        dense::{MemoryMatrix, PANEL_BYTES, SlotHeader},
    },
    machine::dense::{DenseProgram, Home},
};

impl DenseProgram {
    /// All that a host loads before the first examples: the program, the constant matrices, the weights and the
    /// optimizer's state.
    pub fn load_blocks(&self, chip_id: u16, tensors: &Tensors) -> Result<Vec<HostBytes>> {
        let mut blocks = vec![HostBytes { address: 0, bytes: self.encode(chip_id) }];
        for (tensor, home) in self.housed() {
            if let Some(constants) = tensor.constants() {
                blocks.push(block(home.matrix, constants.into_iter()));
            } else if tensor.role.is_persistent() || tensor.role == Role::Frozen {
                blocks.push(block(home.matrix, values_to_load(tensor, tensors)?.iter()));
            }
        }
        Ok(blocks)
    }

    /// One of the tensors that a host loads, with the values that [`crate::engine::Engine::load`] would give it.
    pub fn value_block(&self, id: TensorId, tensors: &Tensors) -> Result<HostBytes> {
        Ok(block(self.home(id).matrix, values_to_load(&self.graph[id], tensors)?.iter()))
    }

    /// The bytes that put `slots` into the queue, from slot `first` on. They wrap around at the queue's end.
    pub fn queue_blocks(&self, first: usize, slots: &[Slot]) -> Vec<HostBytes> {
        let inputs = Vec::from_iter(self.housed().filter_map(|(tensor, home)| match tensor.role {
            Role::Input(input) => Some((tensor, input, home.matrix)),
            _ => None,
        }));
        let mut blocks = Vec::new();
        for (number, &Slot { example, rates, key, ends_step }) in (first..).zip(slots) {
            let start = self.slot_address(number);
            let header = SlotHeader { length: example.length() as u16, key, ends_step };
            let mut bytes = header.encode();
            // The chip may read the header as a whole row of a panel.
            bytes.resize(PANEL_BYTES, 0);
            blocks.push(HostBytes { address: start, bytes });
            for &(tensor, input, matrix) in &inputs {
                let matrix = MemoryMatrix { address: start + matrix.address, ..matrix };
                blocks.push(block(matrix, input_values(tensor, input, example, &rates)));
            }
        }
        blocks
    }

    /// Blocks of zeros that cover some rows of a tensor, one for each panel, for the host to read into.
    /// [`Self::read_rows`] then decodes them. `slot` matters only for the loss, which lies in each example's slot.
    pub fn blank_row_blocks(&self, id: TensorId, rows: Range<usize>, slot: usize) -> Vec<HostBytes> {
        let Home { matrix, is_in_slot } = self.home(id);
        let start = matrix.address + if is_in_slot { self.slot_address(slot) } else { 0 };
        let panel = |column| HostBytes {
            address: start + matrix.offset(rows.start, column),
            bytes: vec![0; rows.len() * PANEL_BYTES],
        };
        (0..matrix.columns).step_by(matrix.panel_columns()).map(panel).collect()
    }

    /// The values of so many `rows` of a tensor, row after row, from the blocks of [`Self::blank_row_blocks`].
    pub fn read_rows(&self, id: TensorId, rows: usize, blocks: &[HostBytes]) -> Vec<f32> {
        let bytes = Vec::from_iter(blocks.iter().flat_map(|block| &block.bytes).copied());
        MemoryMatrix { rows, ..self.home(id).matrix }.decode(&bytes)
    }

    fn slot_address(&self, number: usize) -> usize {
        self.queue.address + number % self.queue.slots * self.queue.slot_bytes
    }

    pub(super) fn home(&self, id: TensorId) -> Home {
        self.homes[id.0].expect("a tensor that the host reads or writes has a home")
    }

    fn housed(&self) -> impl Iterator<Item = (&Tensor, Home)> {
        self.graph.tensors.iter().zip(&self.homes).filter_map(|(tensor, home)| Some((tensor, (*home)?)))
    }
}

/// A matrix with these real values, row after row.
fn block(matrix: MemoryMatrix, values: impl Iterator<Item = f64>) -> HostBytes {
    HostBytes {
        address: matrix.address,
        bytes: matrix.encode(&matrix.storage.round_all(values, matrix.columns)),
    }
}

//! Converts tensors and slots to the bytes that a host writes to a fixed-point chip, and back.
//!
//! A slot holds one example, and the queue is the slots in the chip's memory. A block is bytes at consecutive
//! addresses. A line is the `side` elements that memory gives in one access, and a panel is the lines that hold `side`
//! columns of a matrix. A plane is a range of addresses that holds the same bytes of every element.

use std::ops::Range;

use anyhow::Result;

use super::Slot;
use crate::{
    compiler::{FixedProgram, FurtherInput, further_inputs},
    engine::{Tensors, input_units, values_to_load},
    graph::{Graph, TensorId},
    isa::{HostBytes, Placement, SLOT_LINES, SlotLine},
};

impl FixedProgram {
    /// The instructions and the constants.
    pub fn code_blocks(&self, graph: &Graph) -> Vec<HostBytes> {
        let encoding = self.chip.encoding();
        let bytes = self.entries.iter().flat_map(|entry| encoding.encode(&entry.instruction)).collect();
        let mut blocks = vec![HostBytes { address: self.addresses.program, bytes }];
        for id in graph.ids() {
            if let Some(units) = graph[id].constant_units() {
                blocks.extend(self.tensor_blocks(graph, id, &units));
            }
        }
        blocks
    }

    /// One of the tensors that a host loads, with the values that [`crate::engine::Engine::load`] would give it.
    pub fn value_blocks(&self, graph: &Graph, id: TensorId, tensors: &Tensors) -> Result<Vec<HostBytes>> {
        let tensor = &graph[id];
        let units: Vec<_> =
            values_to_load(tensor, tensors)?.iter().map(|value| tensor.quantize(value)).collect();
        Ok(self.tensor_blocks(graph, id, &units))
    }

    /// All that a host loads before the first examples: the code, the weights and the optimizer's state.
    pub fn load_blocks(&self, graph: &Graph, tensors: &Tensors) -> Result<Vec<HostBytes>> {
        let mut blocks = self.code_blocks(graph);
        for id in graph.loaded() {
            blocks.extend(self.value_blocks(graph, id, tensors)?);
        }
        Ok(blocks)
    }

    /// A tensor whose stored integers are `units`, row by row. Its lines are zero beyond its last column.
    pub fn tensor_blocks(&self, graph: &Graph, id: TensorId, units: &[i32]) -> Vec<HostBytes> {
        let columns = graph[id].columns.end;
        let elements =
            units.iter().enumerate().map(|(index, &value)| (index / columns, index % columns, value));
        let placement = self.placement(id);
        let mut blocks = self.blank_blocks(placement, 0..graph[id].rows.end, columns);
        self.fill(&mut blocks, placement, elements);
        blocks
    }

    /// Blocks of zeros that cover a tensor, for the host to read into. [`Self::read_tensor`] then decodes them.
    pub fn blank_tensor_blocks(&self, graph: &Graph, id: TensorId) -> Vec<HostBytes> {
        self.blank_blocks(self.placement(id), 0..graph[id].rows.end, graph[id].columns.end)
    }

    /// A tensor's stored integers, row by row, from the blocks of [`Self::blank_tensor_blocks`].
    pub fn read_tensor(&self, graph: &Graph, id: TensorId, blocks: &[HostBytes]) -> Vec<i32> {
        let placement = self.placement(id);
        let columns = graph[id].columns.end;
        let read = |index: usize| {
            let element = self.chip.element_index(placement, index / columns, index % columns);
            let mut value = 0;
            let mut unused_bits = i32::BITS;
            for (address, shift) in self.addresses.element_bytes(element, placement.wide) {
                let (block, position) = find(blocks, address);
                value |= i32::from(blocks[block].bytes[position]) << shift;
                unused_bits -= 8;
            }
            // The two shifts extend the sign.
            value << unused_bits >> unused_bits
        };
        (0..graph[id].len()).map(read).collect()
    }

    /// The bytes that put `slots` into the queue, from slot `first` on. They must not run past the queue's end.
    pub fn queue_blocks(&self, graph: &Graph, first: usize, slots: &[Slot]) -> Vec<HostBytes> {
        let rows = first * SLOT_LINES..(first + slots.len()) * SLOT_LINES;
        let longest = slots.iter().map(|slot| slot.example.length()).max().unwrap_or(0);
        // The blocks cover the tokens' planes in every panel. A slot's single numbers, such as its noise key, may be
        // wider than a token, so the blocks also cover their further planes, in the first panel only.
        let tokens = self.slot_line(SlotLine::Tokens);
        let wide = Placement { wide: self.slot_line(SlotLine::Key).wide, ..tokens };
        let mut blocks = self.blank_blocks(tokens, rows.clone(), longest);
        blocks.extend(self.blank_blocks(wide, rows.clone(), 1));
        let further = further_inputs(graph, self.chip.side);
        for &FurtherInput { tensor, row, .. } in &further {
            let own = self.placement(tensor);
            let top_of_slot = Placement { line: own.line - row as i64, ..own };
            blocks.extend(self.blank_blocks(
                top_of_slot,
                rows.clone(),
                graph[tensor].columns.indices(longest).end,
            ));
        }
        blocks.sort_by_key(|block| block.address);
        blocks.dedup_by_key(|block| block.address);

        let fields = self.slot_fields(graph);
        for (number, slot) in (first..).zip(slots) {
            for &used in &fields {
                let columns = used.field.column()..;
                let elements = columns.zip(slot.elements(graph, used));
                let elements = elements.map(|(column, value)| (number * SLOT_LINES, column, value));
                self.fill(&mut blocks, self.slot_line(used.field.row()), elements);
            }
            for &FurtherInput { tensor, input, .. } in &further {
                let elements = input_units(&graph[tensor], input, slot.example, &slot.rates).enumerate();
                let elements = elements.map(|(column, value)| (number * SLOT_LINES, column, value));
                self.fill(&mut blocks, self.placement(tensor), elements);
            }
        }
        blocks
    }

    /// Zeros for some rows of a matrix: one block for each plane of each panel, in the order of their addresses.
    fn blank_blocks(&self, placement: Placement, rows: Range<usize>, columns: usize) -> Vec<HostBytes> {
        let Self { chip, addresses, .. } = self;
        let mut blocks: Vec<HostBytes> = Vec::new();
        for column in (0..columns).step_by(chip.side) {
            let first = chip.element_index(placement, rows.start, column);
            let ends = addresses.element_bytes(first + rows.len() * chip.side, placement.wide);
            for ((start, _), (end, _)) in addresses.element_bytes(first, placement.wide).zip(ends) {
                // An element's bytes within one plane are adjacent, so the block for the first byte covers the others.
                if blocks
                    .last()
                    .is_none_or(|last| !(last.address..last.address + last.bytes.len()).contains(&start))
                {
                    blocks.push(HostBytes { address: start, bytes: vec![0; end - start] });
                }
            }
        }
        blocks.sort_by_key(|block| block.address);
        blocks
    }

    /// Stores each row, column and value of `elements` into the blocks that cover them.
    fn fill(
        &self,
        blocks: &mut [HostBytes],
        placement: Placement,
        elements: impl Iterator<Item = (usize, usize, i32)>,
    ) {
        for (row, column, value) in elements {
            let element = self.chip.element_index(placement, row, column);
            for (address, shift) in self.addresses.element_bytes(element, placement.wide) {
                let (block, position) = find(blocks, address);
                blocks[block].bytes[position] = (value >> shift) as u8;
            }
        }
    }
}

/// The index of the block that holds an address, and the address's offset in that block.
fn find(blocks: &[HostBytes], address: usize) -> (usize, usize) {
    let block = blocks.partition_point(|block| block.address <= address) - 1;
    (block, address - blocks[block].address)
}

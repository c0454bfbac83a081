//! The bytes that a host loads into the chip and reads back, by the program's memory map.

use std::ops::Range;

use anyhow::Result;

use super::Slot;
use crate::{
    compiler::{Program, slot_line_of},
    engine::{Tensors, values_to_load},
    graph::{Graph, Input, Role, TensorId},
    isa::{Block, Placement, SLOT_LINES, SlotLine},
};

impl Program {
    /// The instructions and the constants.
    pub fn code_blocks(&self, graph: &Graph) -> Vec<Block> {
        let encoding = self.chip.encoding();
        let bytes = self.entries.iter().flat_map(|entry| encoding.encode(&entry.instruction)).collect();
        let mut blocks = vec![Block { address: self.addresses.program, bytes }];
        for id in graph.ids() {
            if let Some(units) = graph[id].constant_units() {
                blocks.extend(self.tensor_blocks(graph, id, &units));
            }
        }
        blocks
    }

    /// A tensor that is loaded, with the values that [`crate::engine::Engine::load`] would give it.
    pub fn value_blocks(&self, graph: &Graph, id: TensorId, tensors: &Tensors) -> Result<Vec<Block>> {
        let tensor = &graph[id];
        let units: Vec<_> =
            values_to_load(tensor, tensors)?.iter().map(|value| tensor.quantize(value)).collect();
        Ok(self.tensor_blocks(graph, id, &units))
    }

    /// All that a host loads before the first examples.
    pub fn load_blocks(&self, graph: &Graph, tensors: &Tensors) -> Result<Vec<Block>> {
        let mut blocks = self.code_blocks(graph);
        for id in graph.loaded() {
            blocks.extend(self.value_blocks(graph, id, tensors)?);
        }
        Ok(blocks)
    }

    /// A tensor with these elements, row by row, in units. The unused ends of its lines are zero.
    pub fn tensor_blocks(&self, graph: &Graph, id: TensorId, units: &[i32]) -> Vec<Block> {
        let columns = graph[id].columns.end;
        let elements =
            units.iter().enumerate().map(|(index, &value)| (index / columns, index % columns, value));
        let placement = self.placement(id);
        let mut blocks = self.blank_blocks(placement, 0..graph[id].rows.end, columns);
        self.fill(&mut blocks, placement, elements);
        blocks
    }

    /// Blocks of zeros over a tensor, for the host to read into. [`Self::read_tensor`] then decodes them.
    pub fn blank_tensor_blocks(&self, graph: &Graph, id: TensorId) -> Vec<Block> {
        self.blank_blocks(self.placement(id), 0..graph[id].rows.end, graph[id].columns.end)
    }

    /// A tensor's elements, row by row, in units, from the blocks of [`Self::blank_tensor_blocks`].
    pub fn read_tensor(&self, graph: &Graph, id: TensorId, blocks: &[Block]) -> Vec<i32> {
        let (placement, columns) = (self.placement(id), graph[id].columns.end);
        let read = |index: usize| {
            let element = self.chip.element_index(placement, index / columns, index % columns);
            let (mut value, mut unused_bits) = (0, 32);
            for (address, shift) in self.addresses.element_bytes(element, placement.wide) {
                let (block, position) = find(blocks, address);
                value |= i32::from(blocks[block].bytes[position]) << shift;
                unused_bits -= 8;
            }
            value << unused_bits >> unused_bits
        };
        (0..graph[id].len()).map(read).collect()
    }

    /// The queue's slots from `first` on, which must not run past its end.
    pub fn queue_blocks(&self, graph: &Graph, first: usize, slots: &[Slot]) -> Vec<Block> {
        let rows = first * SLOT_LINES..(first + slots.len()) * SLOT_LINES;
        let longest = slots.iter().map(|slot| slot.tokens.len()).max().unwrap_or(0);
        // A slot's single numbers may have planes that its tokens lack, and lie in its first panel.
        let tokens = self.slot_line(SlotLine::Tokens);
        let wide = Placement { wide: self.slot_line(SlotLine::Key).wide, ..tokens };
        let mut blocks = self.blank_blocks(tokens, rows.clone(), longest);
        blocks.extend(self.blank_blocks(wide, rows, 1));
        blocks.sort_by_key(|block| block.address);
        blocks.dedup_by_key(|block| block.address);

        let inputs: Vec<_> =
            graph.tensors.iter().filter(|tensor| matches!(tensor.role, Role::Input(_))).collect();
        for (number, slot) in (first..).zip(slots) {
            let mut put = |line: SlotLine, values: &mut dyn Iterator<Item = i32>| {
                let elements = values.enumerate().map(|(column, value)| (number * SLOT_LINES, column, value));
                self.fill(&mut blocks, self.slot_line(line), elements);
            };
            let control =
                Slot::MARK | slot.rates.shift() | u32::from(slot.ends_step) << SlotLine::ENDS_STEP_BIT;
            put(SlotLine::LastPosition, &mut [slot.tokens.len() as i32 - 1].into_iter());
            put(SlotLine::Key, &mut [i32::from(slot.key as i16)].into_iter());
            put(SlotLine::Control, &mut [control as i32].into_iter());
            for tensor in &inputs {
                let Role::Input(input) = tensor.role else { continue };
                let (line, targets) = (slot_line_of(input), slot.targets.iter());
                let weight = tensor.quantize(slot.rates.target_weight);
                match input {
                    Input::Tokens => put(line, &mut slot.tokens.iter().map(|&token| token as i32)),
                    Input::Targets => put(line, &mut targets.map(|target| target.unwrap_or(0) as i32)),
                    Input::TargetWeights => {
                        put(line, &mut targets.map(|target| target.map_or(0, |_| weight)))
                    }
                    Input::Rate => put(line, &mut [tensor.quantize(slot.rates.mantissa)].into_iter()),
                    Input::Decay => put(line, &mut [tensor.quantize(slot.rates.decay)].into_iter()),
                    Input::Share => put(
                        line,
                        &mut [slot.rates.decay, slot.rates.share].map(|log| tensor.quantize(log)).into_iter(),
                    ),
                }
            }
        }
        blocks
    }

    /// One block for each plane of each panel, in the order of their addresses.
    fn blank_blocks(&self, placement: Placement, rows: Range<usize>, columns: usize) -> Vec<Block> {
        let (chip, addresses) = (&self.chip, self.addresses);
        let mut blocks: Vec<Block> = Vec::new();
        for column in (0..columns).step_by(chip.side) {
            let first = chip.element_index(placement, rows.start, column);
            let ends = addresses.element_bytes(first + rows.len() * chip.side, placement.wide);
            for ((start, _), (end, _)) in addresses.element_bytes(first, placement.wide).zip(ends) {
                // The bytes of an on-chip word lie together, so the first of them has covered the rest.
                if blocks
                    .last()
                    .is_none_or(|last| !(last.address..last.address + last.bytes.len()).contains(&start))
                {
                    blocks.push(Block { address: start, bytes: vec![0; end - start] });
                }
            }
        }
        blocks.sort_by_key(|block| block.address);
        blocks
    }

    fn fill(
        &self,
        blocks: &mut [Block],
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

/// The block that holds an address, and the place in it.
fn find(blocks: &[Block], address: usize) -> (usize, usize) {
    let block = blocks.partition_point(|block| block.address <= address) - 1;
    (block, address - blocks[block].address)
}

//! What a host needs of a program, in terms that outlast the compiler's choices.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Program, Slot};
use crate::{
    config::{Memory, Train},
    data::Example,
    engine::{Tensors, values_to_load},
    graph::{Graph, Rates, TensorId},
    isa::{Block, Chip, Placement, SlotLine},
    numerics::noise,
};

/// Where a matrix lies. In each plane, an element has `element_bytes` bytes, the lowest first, at
/// `plane + column / side * panel_bytes + (row * side + column % side) * element_bytes`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub rows: usize,
    pub columns: usize,
    /// The address of the first element in each plane, the most significant first.
    pub planes: Vec<usize>,
    pub element_bytes: usize,
    pub side: usize,
    pub panel_bytes: usize,
}

impl Layout {
    /// The addresses of an element's bytes, the most significant first.
    pub fn addresses(&self, row: usize, column: usize) -> impl Iterator<Item = usize> {
        let offset = column / self.side * self.panel_bytes
            + (row * self.side + column % self.side) * self.element_bytes;
        self.planes.iter().flat_map(move |plane| (plane + offset..plane + offset + self.element_bytes).rev())
    }
}

impl Program {
    pub fn layout(&self, graph: &Graph, id: TensorId) -> Layout {
        self.layout_at(self.placement(id), graph[id].rows.end, graph[id].columns.end)
    }

    /// One line of the queue's first slot.
    pub fn slot_layout(&self, line: SlotLine, columns: usize) -> Layout {
        self.layout_at(self.map.slot_line(line), 1, columns)
    }

    /// A persistent tensor, with the values that [`crate::engine::Engine::load`] would give it.
    pub fn value_blocks(&self, graph: &Graph, id: TensorId, tensors: &Tensors) -> Result<Vec<Block>> {
        let tensor = &graph[id];
        let units: Vec<_> =
            values_to_load(tensor, tensors)?.iter().map(|&value| tensor.quantize(value)).collect();
        Ok(self.tensor_blocks(graph, id, &units))
    }

    /// All that a host loads before the first examples.
    pub fn load_blocks(&self, graph: &Graph, tensors: &Tensors) -> Result<Vec<Block>> {
        let mut blocks = self.code_blocks(graph);
        for id in graph.persistent() {
            blocks.extend(self.value_blocks(graph, id, tensors)?);
        }
        Ok(blocks)
    }

    fn layout_at(&self, placement: Placement, rows: usize, columns: usize) -> Layout {
        let chip = &self.chip;
        let element_bytes = chip.host_element_bytes();
        let bytes = chip.element_bytes(chip.element_index(placement, 0, 0), placement.wide);
        Layout {
            rows,
            columns,
            planes: bytes.step_by(element_bytes).map(|(offset, _)| self.data_address + offset).collect(),
            element_bytes,
            side: chip.side,
            panel_bytes: (chip.side * element_bytes) << placement.pitch,
        }
    }
}

impl Chip {
    /// How far apart the host finds neighbouring elements.
    pub fn host_element_bytes(&self) -> usize {
        if self.memory == Memory::Sram { Self::HOST_WORD_BYTES } else { 1 }
    }

    /// The addresses that the data memory takes.
    pub fn host_data_bytes(&self) -> usize {
        match self.memory {
            Memory::Sram => self.lines * self.side * Self::HOST_WORD_BYTES,
            Memory::Psram => self.memory_bytes(),
        }
    }
}

impl<'a> Slot<'a> {
    /// The examples of one step for each batch, starting with step `first`.
    pub fn of_steps(train: &Train, first: u64, batches: &'a [Vec<Example>]) -> Vec<Self> {
        let steps = (first..).zip(batches).flat_map(|(step, batch)| {
            let rates = Rates::new(train, step, batch.iter().map(Example::target_count).sum());
            batch.iter().enumerate().map(move |(index, example)| Self {
                tokens: &example.tokens,
                targets: &example.targets,
                rates,
                key: noise::key(train.seed, step, index as u64),
                ends_step: index + 1 == batch.len(),
            })
        });
        steps.collect()
    }
}

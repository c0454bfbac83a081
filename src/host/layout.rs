//! Where a matrix lies, in a host's byte addresses. An image, the folder that a host loads into a chip, stores these
//! layouts, so that a host and `import` need no compiler.

use serde::{Deserialize, Serialize};

use crate::{
    compiler::FixedProgram,
    graph::{Graph, TensorId},
    isa::{Placement, SlotLine},
    machine::{Program, dense::Home},
};

/// A matrix is cut into panels of `side` columns, and each element is spread over one or more planes. A plane is a
/// range of addresses that holds the same bytes of every element.
///
/// In each plane, an element has `element_bytes` bytes, the lowest first, at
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
    /// Where a tensor lies. For one that each slot of the queue has, it is that of the first slot.
    pub fn layout(&self, graph: &Graph, id: TensorId) -> Layout {
        let program = match self {
            Self::Fixed(program) => return program.layout(graph, id),
            Self::Dense(_, program) => program,
        };
        let Home { matrix, is_in_slot } = program.home(id);
        Layout {
            rows: matrix.rows,
            columns: matrix.columns,
            planes: vec![matrix.address + if is_in_slot { program.queue.address } else { 0 }],
            element_bytes: matrix.element_bytes(),
            side: matrix.panel_columns(),
            panel_bytes: matrix.pitch(),
        }
    }
}

impl FixedProgram {
    pub fn layout(&self, graph: &Graph, id: TensorId) -> Layout {
        self.layout_at(self.placement(id), graph[id].rows.end, graph[id].columns.end)
    }

    /// One row of the first slot, which holds the first of the examples that are queued in the chip's memory.
    pub fn slot_layout(&self, line: SlotLine, columns: usize) -> Layout {
        self.layout_at(self.slot_line(line), 1, columns)
    }

    fn layout_at(&self, placement: Placement, rows: usize, columns: usize) -> Layout {
        let chip = &self.chip;
        let element_bytes = self.addresses.element_stride();
        let bytes_of_first_element =
            self.addresses.element_bytes(chip.element_index(placement, 0, 0), placement.wide);
        Layout {
            rows,
            columns,
            planes: bytes_of_first_element.step_by(element_bytes).map(|(address, _)| address).collect(),
            element_bytes,
            side: chip.side,
            panel_bytes: (chip.side * element_bytes) << placement.pitch,
        }
    }
}

//! The parts of a chip's memory that a dump holds: the weights that learn, and the optimizer's state.
//!
//! A dump is the file that a driver reads back from a trained chip. A line is the elements that memory gives in one
//! access, or on a dense core one row of a panel of columns.

use super::records::{DUMP_RECORD_BYTES, HEADER_BYTES, RECORD_BYTES};
use crate::{
    compiler::FixedProgram,
    graph::{Graph, TensorId},
    isa::dense::{MemoryMatrix, PANEL_BYTES},
    machine::Program,
};

/// Whole lines at consecutive addresses.
#[derive(Clone, Copy, Debug)]
pub struct DumpRegion {
    pub address: usize,
    pub bytes: usize,
    /// The bytes at the start of each line that belong to the tensor. The rest of the line lies beyond the tensor's
    /// last column. A chip that stores whole lines leaves arbitrary values there, so a driver dumps zeros in their
    /// place.
    pub used_bytes_per_line: usize,
}

/// In the order of their addresses.
pub fn of_tensor(graph: &Graph, program: &Program, id: TensorId) -> Vec<DumpRegion> {
    match program {
        Program::Fixed(program) => of_fixed_tensor(graph, program, id),
        Program::Dense(_, program) => of_panels(program.home(id).matrix),
    }
}

fn of_panels(matrix: MemoryMatrix) -> Vec<DumpRegion> {
    let width = matrix.panel_columns();
    let panel = |column| DumpRegion {
        address: matrix.address + matrix.offset(0, column),
        bytes: matrix.rows * PANEL_BYTES,
        used_bytes_per_line: width.min(matrix.columns - column) * matrix.element_bytes(),
    };
    (0..matrix.columns).step_by(width).map(panel).collect()
}

/// One region for each block of [`FixedProgram::tensor_blocks`].
fn of_fixed_tensor(graph: &Graph, program: &FixedProgram, id: TensorId) -> Vec<DumpRegion> {
    let line_bytes = program.chip.side * program.addresses.element_stride();
    // Every byte of an element of -1 is all ones, and the bytes beyond the last column stay zero.
    let masks = program.tensor_blocks(graph, id, &vec![-1; graph[id].len()]);
    let regions = masks.iter().map(|mask| DumpRegion {
        address: mask.address,
        bytes: mask.bytes.len(),
        used_bytes_per_line: mask.bytes[..line_bytes].iter().filter(|&&byte| byte != 0).count(),
    });
    regions.collect()
}

/// The size of the file that the C driver dumps.
pub fn dump_bytes(graph: &Graph, program: &Program) -> usize {
    let with_records =
        |region: &DumpRegion| region.bytes + region.bytes.div_ceil(DUMP_RECORD_BYTES) * RECORD_BYTES;
    HEADER_BYTES + of_dump(graph, program).iter().map(with_records).sum::<usize>() + RECORD_BYTES
}

/// The regions of all tensors that last from step to step. Neighbours are joined, to keep the list in `model.bin`
/// short.
pub fn of_dump(graph: &Graph, program: &Program) -> Vec<DumpRegion> {
    let mut regions = Vec::from_iter(graph.persistent().flat_map(|id| of_tensor(graph, program, id)));
    regions.sort_by_key(|region| region.address);
    regions.dedup_by(|next, previous| {
        let continues = previous.address + previous.bytes == next.address
            && previous.used_bytes_per_line == next.used_bytes_per_line;
        if continues {
            previous.bytes += next.bytes;
        }
        continues
    });
    regions
}

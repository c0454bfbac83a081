//! Keeps the blocks that have been cut, and runs the passes.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::index_of,
            counters::{WrappingCounter, delayed, pulse},
            fifo::{Fifo, FifoShape},
            ram,
            stages::Stages,
        },
    },
    CutBlock, ENTRY,
    cell::{RowBlock, RowWork},
    cutter::BlockRole,
    walker::ROW_BUFFERS,
};
use crate::{
    hdl::{BIT, Bundled, Error, bundle, concat, ports},
    isa::dense::DenseCore,
};

/// The passes that can be planned ahead. With one cell, each block of a column is a pass.
const PLANNED_PASSES: usize = 32;
/// The cycles from a row's turn in its pass to its block at the first cell.
const ROW_STAGES: usize = 3;

bundle! {
    CellPass(core: &DenseCore) {
        last_row: index_of(core.most_rows());
        /// The last cell that has a column.
        last_cell: index_of(core.cells);
        /// The pass's cycles, minus 1.
        last_turn: index_of(core.most_rows());
        /// The accumulator of the first row.
        entry: ENTRY;
        set: BIT;
        is_from_zero: BIT;
        ends_slice: BIT;
        ends_instruction: BIT;
    }
}

ports! {
    parameters(core: &DenseCore);
    input plans_pass: BIT;
    inputs pass: CellPass(core), prefix "pass_";
    output has_room: BIT;
    input has_block: BIT;
    inputs block: CutBlock(core), prefix "block_";
    inputs role: BlockRole(), prefix "role_";
    output frees_rows: BIT;
    output frees_column: BIT;
    /// What the first cell takes.
    outputs row: RowBlock(core), prefix "row_";
    /// The block for the cell that the pass's first row has reached.
    outputs column: CutBlock(core), prefix "column_";
    /// `row` is the last of its instruction.
    output ends_instruction: BIT;
}

pub fn feeder(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let m = plan.module(
        "feeder",
        format!(
            "Holds the blocks of the rows of {ROW_BUFFERS} slices, and a queue of {} blocks of columns. A pass \
             starts once its last column has been cut. In its cycle N, it reads row N and the column for cell N.",
            core.column_blocks()
        ),
    );
    let ports = Ports::declare(&m, core);
    let Ports { has_block, role, .. } = ports;
    let shape = FifoShape { depth: PLANNED_PASSES, lag: 2, is_published: true };
    let passes = Fifo::place(plan, "next_pass", shape, ports.pass)?;
    let pass = passes.head;

    let has_row = m.wire("has_row", has_block & !role.is_column);
    let has_column = m.wire("has_column", has_block & role.is_column);
    let written_row = WrappingCounter::new(&m, "written_row", core.most_rows());
    let written_buffer = WrappingCounter::new(&m, "written_buffer", ROW_BUFFERS);
    let written_column = WrappingCounter::new(&m, "written_column", core.column_blocks());
    written_row.step_when(has_row);
    written_row.clear_when(has_row & role.is_last);
    written_buffer.step_when(has_row & role.is_last);
    written_column.step_when(has_column);

    let turn = WrappingCounter::new(&m, "turn", core.most_rows());
    let buffer = WrappingCounter::new(&m, "buffer", ROW_BUFFERS);
    m.comment("A pass has several cycles, so its end is found a cycle ahead.");
    let ends_pass = pulse("ends_pass", passes.has_head & (turn.value + 1).eq(pass.last_turn));
    turn.step_when(passes.has_head);
    turn.clear_when(ends_pass);
    buffer.step_when(ends_pass & pass.ends_slice);
    passes.connect_published(ports.plans_pass, has_column & role.is_last, ends_pass);
    let turn = turn.value;

    let mut rows = Stages::new("reads_row", m.wire("reads_row", passes.has_head & turn.le(pass.last_row)));
    let reads_column = passes.has_head & turn.le(pass.last_cell.resize(turn.bits()));
    let mut columns = Stages::new("reads_column", m.wire("reads_column", reads_column));
    let row_address = rows.register("row_address", concat(&[buffer.value, turn]));
    let work = RowWork {
        cells_after: pass.last_cell,
        entry: pass.entry + turn.resize(ENTRY.bits()),
        set: pass.set,
        is_from_zero: pass.is_from_zero,
    };
    let work = rows.carry("work", work);
    let starts_pass = delayed("pass_starts", passes.has_head & turn.eq(0), ROW_STAGES);
    let is_final = rows.carry("is_final", pass.ends_instruction & turn.eq(pass.last_row));
    rows.advance();
    columns.advance();

    let word = m.wire("word", ports.block.packed());
    let row_ram =
        ram::ram(plan, ROW_BUFFERS * core.most_rows(), word.bits()).place(&m, "rows").connect(ram::Inputs {
            clk: m.clock(),
            write: has_row,
            write_address: concat(&[written_buffer.value, written_row.value]),
            write_data: word,
            read: rows.valid(),
            read_address: row_address,
        });
    let read_column = WrappingCounter::new(&m, "read_column", core.column_blocks());
    read_column.step_when(columns.valid());
    let column_ram =
        ram::ram(plan, core.column_blocks(), word.bits()).place(&m, "columns").connect(ram::Inputs {
            clk: m.clock(),
            write: has_column,
            write_address: written_column.value,
            write_data: word,
            read: columns.valid(),
            read_address: read_column.value,
        });
    rows.advance();
    columns.advance();
    let row = rows.register("row", row_ram.read_data);
    let column = columns.register("column", column_ram.read_data);
    ports.frees_column.drive(columns.valid());
    rows.advance();

    assert_eq!(rows.stage(), ROW_STAGES);
    ports.row.drive(RowBlock {
        valid: rows.valid(),
        starts_pass,
        work: rows.take(&work),
        block: ports.block.unpacked("row_3", row),
    });
    ports.column.drive(ports.block.unpacked("column_3", column));
    ports.ends_instruction.drive(rows.valid() & rows.take(&is_final));
    ports.frees_rows.drive(pulse("frees_rows", ends_pass & pass.ends_slice));
    ports.has_room.drive(passes.has_room);
    ports.finish()
}

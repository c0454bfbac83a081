//! Runs the loops of a matrix product. It asks for each piece of each block, and plans the passes.

use super::{
    super::{
        Blueprint,
        control::{HEADER_NUMBER, UnitJob},
        parts::{
            bits::{divided, index_of, wrapped},
            counters::{WrappingCounter, count_up_and_down, pulse},
            fields::{field, named},
        },
        scratchpad::{LinePlace, LineRead},
    },
    ENTRY, PHASE,
    cutter::{BlockPiece, BlockRole, BlockSettings, LEAD},
    feeder::CellPass,
};
use crate::{
    hdl::{BIT, Bundled, Error, bundle_group, ports, unsigned},
    isa::dense::{
        BitField, DenseCore,
        Unit::Matrix,
        fields::{extent, factor, multiply},
    },
    numerics::mx::{
        BLOCK_LENGTH,
        dither::{DEPTH_STEP, LINE_STEP},
    },
};

/// The slices whose rows the feeder can hold.
pub const ROW_BUFFERS: usize = 2;

/// The blocks that may end between a look at the free columns and the piece that it allows.
const COLUMN_LAG: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
enum ProductState {
    Idle,
    /// A slice waits for a buffer for its rows.
    Slicing,
    Rows,
    Turning,
    Columns,
    Leaving,
}

bundle_group! {
    /// The first element of a block.
    BlockStart(core: &DenseCore) {
        phase: PHASE;
        cutting: unsigned(factor::CUTTING.bits);
        ..at: LinePlace(core);
    }
}

ports! {
    parameters(core: &DenseCore);
    inputs job: UnitJob(Matrix), prefix "job_";
    output releases: BIT;
    input key: HEADER_NUMBER;
    outputs read: LineRead(core), prefix "read_";
    /// A piece comes in the same cycle as the read of its elements, or one later if the piece before shares that read.
    output has_piece: BIT;
    outputs piece: BlockPiece(core), prefix "piece_";
    output plans_pass: BIT;
    outputs pass: CellPass(core), prefix "pass_";
    /// The feeder has room for a pass, has used up a slice's rows, and has used up a column's block.
    input has_room: BIT;
    input frees_rows: BIT;
    input frees_column: BIT;
}

pub fn walker(plan: Blueprint) -> Result<Unit, Error> {
    use ProductState::*;
    let core = plan.core;
    let m = plan.module(
        "matrix_walker",
        format!(
            "For each 32 of a product's depth, it walks the rows of `a` and then the columns of `b`, {} elements in \
             a cycle. It starts a block only if the feeder will have room for it.",
            core.cutter_width()
        ),
    );
    let ports = Ports::declare(&m, core);
    let instruction = ports.job.instruction();
    let [rows, columns, depth] = ports.job.turns_of(["rows", "columns", "depth"]);
    let state = m.state_machine("state", &[Idle, Slicing, Rows, Turning, Columns, Leaving]);
    let begins = m.wire("begins", state.is(Idle) & ports.job.valid);
    let is_slicing = state.is(Slicing);
    let is_turning = state.is(Turning);

    m.comment("These describe the current slice. `lead` is the index of a row, less that of the slice's first depth.");
    let index = |prefix, wanted| named(prefix, field(instruction, wanted), extent::START).resize(LEAD.bits());
    let first_lead = (index("rows_", multiply::ROWS) - index("depth_", multiply::DEPTH)).as_signed();
    let slice_lead = m.delay_when("slice_lead", begins, first_lead);
    let depth_after = m.delay_when("depth_after", begins, depth - 1);
    let is_from_zero = m.delay_when("is_from_zero", begins, !named("", instruction, multiply::ACCUMULATES));
    let a = first_block(core, ports, "a_", multiply::A).registered("slice_a", begins);
    let b = first_block(core, ports, "b_", multiply::B).registered("slice_b", begins);
    let is_short = m.wire("is_short", divided(depth_after, BLOCK_LENGTH).eq(0));
    let is_last_slice = m.delay_when("is_last_slice", is_slicing, is_short);
    let place_bits = BLOCK_LENGTH.ilog2();
    let new_last_place =
        m.wire("new_last_place", depth_after.resize(place_bits) | (!is_short).repeat(place_bits));
    let last_place = m.delay_when("last_place", is_slicing, new_last_place);

    m.comment("These describe the current block.");
    let block = a.registered("block", is_slicing);
    let lead = m.delay_when("lead", is_slicing, slice_lead);
    let blocks_left = m.delay_when("blocks_left", is_slicing, rows);
    let is_last_block = m.delay_when("is_last_block", is_slicing, rows.eq(1));
    let is_column = m.delay_when("is_column", is_slicing, m.low());
    is_column.set_when(is_turning, 1);
    block.load_when(is_turning, b);
    blocks_left.set_when(is_turning, columns);
    is_last_block.set_when(is_turning, columns.eq(1));

    let free_buffers = m.register_reset("free_buffers", index_of(ROW_BUFFERS + 1), ROW_BUFFERS as i128);
    let column_blocks = core.column_blocks();
    let free_columns = m.register_reset("free_columns", index_of(column_blocks + 1), column_blocks as i128);
    let takes_buffer = m.wire("takes_buffer", is_slicing & free_buffers.any());
    m.comment("A piece is walked in this cycle. It is a register, since it enables many others.");
    let walks = m.register_reset("walks", BIT, 0);
    let number = WrappingCounter::new(&m, "number", BLOCK_LENGTH / core.cutter_width());
    let last_number = divided(last_place, core.cutter_width());
    let is_last_piece =
        m.delay_when("is_last_piece", is_slicing, divided(new_last_place, core.cutter_width()).eq(0));
    is_last_piece.set_when(walks, is_last_piece.mux(last_number.eq(0), (number.value + 1).eq(last_number)));
    let ends_block = m.wire("ends_block", walks & is_last_piece);
    let ends_column = m.wire("ends_column", ends_block & is_column);
    let ends_factor = m.wire("ends_factor", ends_block & is_last_block);
    let has_free_columns = m.delay("has_free_columns", free_columns.gt(COLUMN_LAG));
    let walks_row = takes_buffer | (state.is(Rows) & !ends_factor);
    let wants_column = is_turning | (state.is(Columns) & !ends_factor);
    walks.next(walks_row | (wants_column & has_free_columns & ports.has_room));
    number.step_when(walks);
    number.clear_when(ends_block);
    count_up_and_down(free_buffers, ports.frees_rows, takes_buffer);
    count_up_and_down(free_columns, ports.frees_column, ends_column);
    block.at.load_when(ends_block, block.at.moved(!block.at.is_down, 1));
    block.phase.set_when(ends_block, block.phase + LINE_STEP);
    lead.set_when(ends_block, lead + 1);
    blocks_left.set_when(ends_block, blocks_left - 1);
    is_last_block.set_when(ends_block, blocks_left.eq(2));

    m.comment("Once both factors' starts have been copied, they move on to the next slice.");
    for start in [a, b] {
        start.at.load_when(is_turning, start.at.moved(start.at.is_down, BLOCK_LENGTH));
        start.phase.set_when(is_turning, start.phase + DEPTH_STEP.wrapping_mul(BLOCK_LENGTH as u16));
    }
    slice_lead.set_when(is_turning, slice_lead - BLOCK_LENGTH);
    depth_after.set_when(is_turning, depth_after - BLOCK_LENGTH);

    m.comment("A read serves two pieces. `further` is its line, less that of the block's first element.");
    let reads = m.wire("reads", walks & !number.value.bit(0));
    let mut line = block.at.line;
    if core.banks() < BLOCK_LENGTH {
        let further = m.register_reset("further", line.ty(), 0);
        further.set_when(reads, further + block.at.is_down.mux(wrapped(line, core.banks()), block.at.pitch));
        further.set_when(ends_block, 0);
        line = line + further;
    }
    let at = LinePlace { line, is_wide: m.low(), ..block.at }.registered("read_at", reads);
    ports.read.drive(LineRead { valid: pulse("read_valid", reads), at });

    let cell = WrappingCounter::new(&m, "cell_number", core.cells);
    let ends_group = m.wire("ends_group", cell.is_last | is_last_block);
    let plans_pass = m.wire("ends_pass", ends_column & ends_group);
    ports.plans_pass.drive(pulse("plans_pass", plans_pass));
    cell.step_when(ends_column);
    cell.clear_when(is_turning);
    let entry = m.delay_when("entry", is_turning, m.constant(ENTRY, 0));
    entry.set_when(
        plans_pass,
        entry + named("rows_", field(instruction, multiply::ROWS), extent::COUNT).resize(ENTRY.bits()),
    );
    let last_row = m.delay_when("last_row", begins, (rows - 1).resize(index_of(core.most_rows()).bits()));
    let last_turn = last_row.lt(core.shortest_pass()).mux(core.shortest_pass() - 1, last_row);
    let pass = CellPass {
        last_row,
        last_cell: cell.value,
        last_turn: m.delay_when("last_turn", is_turning, last_turn),
        entry,
        set: named("", instruction, multiply::SET),
        is_from_zero,
        ends_slice: is_last_block,
        ends_instruction: is_last_block & is_last_slice,
    };
    ports.pass.drive(pass.registered("pass", walks));

    let piece = BlockPiece {
        number: number.value,
        is_last: is_last_piece,
        last_place,
        lead,
        mask: is_column.mux(0, named("depth_", instruction, multiply::MASK)),
        rounding: BlockSettings { cutting: block.cutting, phase: block.phase },
        role: BlockRole { is_column, is_last: is_column.mux(ends_group, is_last_block) },
    };
    ports.has_piece.drive(pulse("has_piece", walks));
    ports.piece.drive(piece.registered("piece", walks));

    let ends_slice = m.wire("ends_slice", ends_column & is_last_block);
    is_from_zero.set_when(ends_slice, 0);
    state.transitions(|from| match from {
        Idle => vec![(ports.job.valid, Slicing)],
        Slicing => vec![(takes_buffer, Rows)],
        Rows => vec![(ends_factor, Turning)],
        Turning => vec![(m.high(), Columns)],
        Columns => vec![(ends_factor & is_last_slice, Leaving), (ends_factor, Slicing)],
        Leaving => vec![(m.high(), Idle)],
    });
    ports.releases.drive(pulse("releases", ends_slice & is_last_slice));
    ports.finish()
}

/// The start of a factor's first block. The names of its wires start with `prefix`.
fn first_block<'m>(core: &DenseCore, ports: Ports<'m>, prefix: &str, wanted: BitField) -> BlockStart<'m> {
    let fields = field(ports.job.instruction(), wanted);
    let is_down = named(prefix, fields, factor::IS_TRANSPOSED);
    BlockStart {
        phase: named(prefix, fields, factor::DITHER) + ports.key,
        cutting: named(prefix, fields, factor::CUTTING),
        at: LinePlace::of_window(core, prefix, field(fields, factor::WINDOW), is_down),
    }
}

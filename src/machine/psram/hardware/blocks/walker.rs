//! The loop nest, in tiles that fit the buffers.
//!
//! The *walker* runs an instruction's loops over the rows and the *lanes* of its result, and over the *depth*
//! that it sums. A *tile* is up to `side` indices of each loop, and an *issue* is one cycle of the
//! multipliers. An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a
//! bias. A *line* is `side` elements of one row of a matrix. *Write-back* is the unit that rounds sums into
//! results.

use super::counter::TileCounter;
use crate::{
    chip::{
        fields::{Code, Fields, LOOP_CODE, PORT_CODE, instruction_type},
        indices::{Indices, LaneMasks, index_type},
        link::registers::PHASE_NUMBER,
    },
    hdl::{BIT, Error, Module, concat, ports},
    isa::{AddendMode, Field, FixedChip, Loop, Port, Term},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum BufferingPhase {
    Idle,
    Fetch,
    /// The sequencer looks at the instruction.
    Decode,
    /// Starts a tile of results, and skips the products if the instruction has none.
    Begin,
    LoadA,
    LoadB,
    Multiply,
    /// Waits for the last product to reach its accumulator.
    Settle,
    LoadAddend,
    WriteBack,
    Store,
}
use BufferingPhase::*;

/// In the order of their numbers, which the host sees.
const PHASES: [BufferingPhase; 11] =
    [Idle, Fetch, Decode, Begin, LoadA, LoadB, Multiply, Settle, LoadAddend, WriteBack, Store];

ports! {
    parameters(chip: &FixedChip);
    input instruction: instruction_type(chip);
    input running: BIT;
    /// `instruction` is a compute instruction, which the walker is to run.
    input compute: BIT;
    /// The sequencer is done with `instruction`.
    input advance: BIT;
    /// The example's length in tokens, minus 1.
    input last_position: index_type(chip);
    /// The loop that the lines of the operand on the bus follow.
    input line_loop: LOOP_CODE;
    /// One line of that operand has moved.
    input line_moved: BIT;
    /// The fetch, load or store of this phase has ended.
    input moved: BIT;
    /// A sum is still on its way to the accumulators.
    input multiplying: BIT;
    outputs indices: Indices(chip);
    /// All of the array's rows work at once.
    output all_rows: BIT;
    /// The indices are at the last line that the operand on the bus has in this tile.
    output is_last_line: BIT;
    /// This issue is the last term that its sums have in this tile.
    output completes: BIT;
    /// The instruction's last results have been stored.
    output accept: BIT;
    output phase_number: PHASE_NUMBER;
    /// `instruction` is complete, and waits for the sequencer.
    output fetched: BIT;
    /// The walker is fetching or running an instruction.
    output working: BIT;
    output fetching: BIT;
    output loading: BIT;
    output storing: BIT;
    /// The operand that is on the bus or is being read: 0 a, 1 b, 2 the addend, 3 the result.
    output port: PORT_CODE;
    /// The array starts one term of each sum.
    output issue: BIT;
    /// This issue is the first term that its sums have in this tile.
    output first: BIT;
    /// Those sums go on from an earlier tile of depth.
    output resumes: BIT;
    /// A result enters write-back. It is kept only if `mask` is high.
    output valid: BIT;
    output mask: BIT;
}

pub fn walker(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_walker", chip.name),
        format!(
            "The walker runs an instruction's three loops in tiles of {0} x {0} x {0}. Each loop's index is \
             the number of a tile (`_block`) and an `_offset` within it. For each tile of lanes, and each \
             tile of rows:\n\
             \x20 for each tile of depth: load a, load b, multiply into the accumulators\n\
             \x20 load the addend, write the results into the buffers, store them\n\
             Every phase steps the same three offsets through the tile, and leaves them at the tile's \
             start.",
            chip.side
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { running, compute, advance, last_position, line_loop, moved, .. } = ports;
    let fields = Fields::new(chip, ports.instruction, "");

    let machine = m.state_machine("phase", &PHASES);
    let is = |phase| machine.is(phase);
    let [row, lane, depth] = Loop::ALL.map(|axis| TileCounter::new(&m, chip, &fields, axis));
    let indices = ports.indices.drive(Indices { row: row.index(), lane: lane.index(), depth: depth.index() });

    // Where each loop stands.
    let all_rows = ports.all_rows.drive(is(Multiply) & !fields.get_or_off(Field::Lanewise));
    let last_row_offset = match chip.rows {
        1 => row.offset,
        rows => m.wire("last_row_offset", all_rows.mux(row.offset | (rows - 1), row.offset)),
    };
    let rows = row.ends(&fields, last_row_offset, last_position, lane.tile);
    let lanes = lane.ends(&fields, lane.offset, last_position, lane.tile);
    let depths = depth.ends(&fields, depth.offset, last_position, lane.tile);
    let tile_ends = Indices { row: rows.tile_ends, lane: lanes.tile_ends, depth: depths.tile_ends };
    ports.is_last_line.drive(tile_ends.follow("is_last_line", line_loop, 1));

    // Steps within a tile.
    let completes = ports.completes.drive(is(Multiply) & tile_ends.depth);
    let multiplied = m.wire("multiplied", completes & tile_ends.row & tile_ends.lane);
    let written = m.wire("written", is(WriteBack) & tile_ends.row & tile_ends.lane);
    m.comment(
        "The row loop runs inside the lane loop. Write-back chooses the order that fills the results' \
         square line by line, since an addend that is a vector lies in the last line and must be \
         overwritten last.",
    );
    let rows_inside =
        m.wire("rows_inside", is(Multiply) | fields.is(Field::ColumnLoop(Port::Out), Loop::Row));
    let next_result = m.wire("next_result", completes | is(WriteBack));
    let next_line = |axis: Loop| ports.line_moved & axis.is_in(line_loop);
    depth.step(is(Multiply) | next_line(Loop::Depth), depth.offset, tile_ends.depth);
    let row_steps = (next_result & (rows_inside | tile_ends.lane)) | next_line(Loop::Row);
    row.step(row_steps, last_row_offset, tile_ends.row);
    let lane_steps = (next_result & (!rows_inside | tile_ends.row)) | next_line(Loop::Lane);
    lane.step(lane_steps, lane.offset, tile_ends.lane);

    // Steps from tile to tile.
    let stored = m.wire("stored", is(Store) & moved);
    let accept = ports.accept.drive(stored & rows.in_last_tile & lanes.in_last_tile);
    depth.change_tile(multiplied | is(Begin), is(Begin) | depths.in_last_tile);
    row.change_tile(stored | is(Decode), is(Decode) | rows.in_last_tile);
    lane.change_tile((stored & rows.in_last_tile) | is(Decode), is(Decode));

    let has_term = m.wire("has_term", !fields.is(Field::Term, Term::Zero));
    let has_addend = m.wire("has_addend", !fields.is(Field::AddendMode, AddendMode::None));
    let b_follows_depth = |field: fn(Port) -> Field| fields.is(field(Port::B), Loop::Depth);
    m.comment(
        "A b that does not follow the depth loop is the same in every tile of depth, and is loaded only \
         once.",
    );
    let needs_b = m.wire(
        "needs_b",
        depth.in_first_tile | b_follows_depth(Field::RowLoop) | b_follows_depth(Field::ColumnLoop),
    );
    let after_sums = |summed| vec![(summed & has_addend, LoadAddend), (summed, Settle)];
    machine.transitions(|phase| match phase {
        Idle => vec![(running, Fetch)],
        Fetch => vec![(moved, Decode)],
        Decode => vec![(!running, Idle), (compute, Begin), (advance, Fetch)],
        Begin => [vec![(has_term, LoadA)], after_sums(m.high())].concat(),
        LoadA => vec![(moved & needs_b, LoadB), (moved, Multiply)],
        LoadB => vec![(moved, Multiply)],
        Multiply => [vec![(multiplied & !depths.in_last_tile, LoadA)], after_sums(multiplied)].concat(),
        Settle => vec![(!ports.multiplying, WriteBack)],
        LoadAddend => vec![(moved, WriteBack)],
        WriteBack => vec![(written, Store)],
        Store => vec![(accept, Fetch), (moved, Begin)],
    });

    ports.phase_number.drive(machine.number());
    ports.fetched.drive(is(Decode));
    ports.working.drive(!is(Idle) & !is(Decode));
    ports.fetching.drive(is(Fetch));
    ports.loading.drive(is(LoadA) | is(LoadB) | is(LoadAddend));
    ports.storing.drive(is(Store));
    let is_addend_or_result = is(LoadAddend) | is(WriteBack) | is(Store);
    ports.port.drive(concat(&[is_addend_or_result, is(LoadB) | is(Store)]));
    ports.issue.drive(is(Multiply));
    ports.first.drive(m.delay("first", !is(Multiply) | tile_ends.depth));
    ports.resumes.drive(!depth.in_first_tile);
    ports.valid.drive(is(WriteBack));
    ports.mask.drive(LaneMasks::new(chip, indices.lane).results(&fields, indices.row, last_position));
    ports.finish()
}

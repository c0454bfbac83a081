//! The loop nest, in blocks that fit the buffers.
//!
//! ```text
//! for each block of lanes, and each block of rows:
//!     for each block of depth:  load a, load b, multiply into the accumulators
//!     load the addend, write back into the buffers, store
//! ```
//!
//! One counter for each loop serves all of these: every phase runs it through the block and rewinds it.

use super::counter::Counter;
use crate::{
    chip::{
        fields::{Code, Fields},
        indices::{Indices, LaneMasks, index_name, index_type},
    },
    hdl::{BIT, Definition, Error, Module, concat, unsigned},
    isa::{AddendMode, Chip, Field, Loop, Port, Term},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Idle,
    Fetch,
    Decode,
    /// Decides how a block of results begins.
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

const PHASES: [Phase; 11] = {
    use Phase::*;
    [Idle, Fetch, Decode, Begin, LoadA, LoadB, Multiply, Settle, LoadAddend, WriteBack, Store]
};

pub fn walker(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_walker", chip.name),
        format!(
            "Runs an instruction's loops in blocks of {0} x {0} x {0}. For each block of results:\n\
             \x20 for each block of depth: load a, load b, multiply into the accumulators\n\
             \x20 load the addend, write back into the buffers, store\n\
             Every phase steps the same three counters through the block, and leaves them at its start.",
            chip.side
        ),
    );
    let fields = Fields::input(&m, chip);
    let [running, compute, advance] = ["running", "compute", "advance"].map(|name| m.input(name, BIT));
    let last_position = m.input("last_position", index_type(chip));
    m.comment("The loop that the lines of the operand on the bus follow.");
    let line_loop = m.input("line_loop", unsigned(2));
    let [line_moved, moved, multiplying] =
        ["line_moved", "moved", "multiplying"].map(|name| m.input(name, BIT));

    let machine = m.machine("phase", &PHASES);
    // Named together, where the register is.
    PHASES.into_iter().for_each(|phase| _ = machine.is(phase));
    let is = |phase: Phase| machine.is(phase);
    let [row, lane, depth] = Loop::ALL.map(|axis| Counter::new(&m, chip, &fields, axis));
    let indices = Indices::by_loop(|axis| {
        let counter = [row, lane, depth][axis as usize - 1];
        m.output(index_name(axis), concat(&[counter.block, counter.offset]))
    });

    m.comment("All of the array's rows work at once.");
    let all_rows = m.output("all_rows", is(Phase::Multiply) & !fields.get(Field::Lanewise));
    let last_row_offset = match chip.rows {
        1 => row.offset,
        rows => m.wire("last_row_offset", all_rows.mux(row.offset | (rows - 1), row.offset)),
    };
    let [[last_rows, rows_end], [last_lanes, lanes_end], [last_depth, depth_ends]] =
        [(row, last_row_offset), (lane, lane.offset), (depth, depth.offset)].map(|(counter, offset)| {
            let (name, [mut loop_ends, block_ends]) =
                (index_name(counter.axis), counter.ends(&fields, offset, last_position));
            if counter.axis != Loop::Lane {
                loop_ends = loop_ends | (fields.stops_at_lane(counter.axis) & counter.block.eq(lane.block));
            }
            [
                m.wire(format!("{name}_in_last_block"), loop_ends),
                m.wire(format!("{name}_block_ends"), block_ends),
            ]
        });
    let block_ends = Indices { row: rows_end, lane: lanes_end, depth: depth_ends };
    m.output("is_last_line", block_ends.follow("is_last_line", line_loop, 1));

    let completes = m.output("completes", is(Phase::Multiply) & depth_ends);
    let multiplied = m.wire("multiplied", completes & rows_end & lanes_end);
    let written = m.wire("written", is(Phase::WriteBack) & rows_end & lanes_end);
    m.comment(
        "Results are written a line at a time, so that a vector addend in the last line is overwritten last.",
    );
    let rows_inside =
        m.wire("rows_inside", is(Phase::Multiply) | fields.is(Field::ColumnLoop(Port::Out), Loop::Row));
    let next_result = m.wire("next_result", completes | is(Phase::WriteBack));
    let follows_lines = |axis: Loop| line_moved & axis.is_in(line_loop);
    depth.step(is(Phase::Multiply) | follows_lines(Loop::Depth), depth.offset, depth_ends);
    row.step((next_result & (rows_inside | lanes_end)) | follows_lines(Loop::Row), last_row_offset, rows_end);
    lane.step((next_result & (!rows_inside | rows_end)) | follows_lines(Loop::Lane), lane.offset, lanes_end);

    let stored = m.wire("stored", is(Phase::Store) & moved);
    let accept = m.output("accept", stored & last_rows & last_lanes);
    depth.change_block(multiplied | is(Phase::Begin), is(Phase::Begin) | last_depth);
    row.change_block(stored | is(Phase::Decode), is(Phase::Decode) | last_rows);
    lane.change_block((stored & last_rows) | is(Phase::Decode), is(Phase::Decode));

    let has_term = m.wire("has_term", !fields.is(Field::Term, Term::Zero));
    let has_addend = m.wire("has_addend", !fields.is(Field::AddendMode, AddendMode::None));
    let follows_depth = |field: fn(Port) -> Field| fields.is(field(Port::B), Loop::Depth);
    m.comment("A b that is the same for every block of depth is loaded once.");
    let needs_b = m.wire(
        "needs_b",
        depth.in_first_block | follows_depth(Field::RowLoop) | follows_depth(Field::ColumnLoop),
    );
    let after_sums = |summed| [(summed & has_addend, Phase::LoadAddend), (summed, Phase::Settle)];
    machine.run(|phase| match phase {
        Phase::Idle => vec![(running, Phase::Fetch)],
        Phase::Fetch => vec![(moved, Phase::Decode)],
        Phase::Decode => vec![(!running, Phase::Idle), (compute, Phase::Begin), (advance, Phase::Fetch)],
        Phase::Begin => [&[(has_term, Phase::LoadA)][..], &after_sums(machine.always())].concat(),
        Phase::LoadA => vec![(moved & needs_b, Phase::LoadB), (moved, Phase::Multiply)],
        Phase::LoadB => vec![(moved, Phase::Multiply)],
        Phase::Multiply => {
            [&[(multiplied & !last_depth, Phase::LoadA)][..], &after_sums(multiplied)].concat()
        }
        Phase::Settle => vec![(!multiplying, Phase::WriteBack)],
        Phase::LoadAddend => vec![(moved, Phase::WriteBack)],
        Phase::WriteBack => vec![(written, Phase::Store)],
        Phase::Store => vec![(accept, Phase::Fetch), (moved, Phase::Begin)],
    });

    m.output("phase_number", machine.number());
    m.output("fetched", is(Phase::Decode));
    m.output("working", !is(Phase::Idle) & !is(Phase::Decode));
    m.output("fetching", is(Phase::Fetch));
    m.output("loading", is(Phase::LoadA) | is(Phase::LoadB) | is(Phase::LoadAddend));
    m.output("storing", is(Phase::Store));
    m.comment("The operand that is on the bus or being read: a, b, the addend or the result.");
    let is_late = is(Phase::LoadAddend) | is(Phase::WriteBack) | is(Phase::Store);
    m.output("port", concat(&[is_late, is(Phase::LoadB) | is(Phase::Store)]));
    m.output("issue", is(Phase::Multiply));
    m.output("first", m.delay("first", !is(Phase::Multiply) | depth_ends));
    m.output("resumes", !depth.in_first_block);
    m.output("valid", is(Phase::WriteBack));
    m.output("mask", LaneMasks::new(chip, indices.lane).results(&fields, indices.row, last_position));
    m.finish_lean()
}

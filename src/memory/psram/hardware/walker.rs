//! The loop nest, in blocks that fit the buffers.
//!
//! ```text
//! for each block of lanes, and each block of rows:
//!     for each block of depth:  load a, load b, multiply into the accumulators
//!     load the addend, write back into the buffers, store
//! ```
//!
//! One counter for each loop serves all of these: every phase runs it through the block and rewinds it.

use crate::{
    chip::{
        fields::{Fields, code},
        indices::{Indices, LaneMasks, index_name, index_type},
    },
    hdl::{BIT, Definition, Error, Module, Signal, concat, unsigned},
    isa::{AddendMode, Chip, Field, Loop, Port, Term},
};

#[derive(Clone, Copy, Debug)]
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

/// A loop's index: the number of its block, and its offset in the block.
#[derive(Clone, Copy)]
struct Counter<'m> {
    axis: Loop,
    block: Signal<'m>,
    offset: Signal<'m>,
    in_first_block: Signal<'m>,
    start: Signal<'m>,
}

impl<'m> Counter<'m> {
    fn new(m: &'m Module, chip: &Chip, fields: &Fields<'m>, axis: Loop) -> Self {
        let name = index_name(axis);
        Self {
            axis,
            block: m.register(format!("{name}_block"), unsigned(chip.index_bits() - chip.side_bits())),
            offset: m.register(format!("{name}_offset"), unsigned(chip.side_bits())),
            in_first_block: m.register(format!("{name}_in_first_block"), BIT),
            start: fields.get(Field::Start(axis)),
        }
    }

    fn split(self, index: Signal<'m>) -> (Signal<'m>, Signal<'m>) {
        (index.slice(self.offset.bits(), self.block.bits()), index.resize(self.offset.bits()))
    }

    /// Whether the loop ends in this block, and whether the block ends at `offset`.
    fn ends(self, fields: &Fields<'m>, offset: Signal<'m>, last_position: Signal<'m>) -> [Signal<'m>; 2] {
        let (last_block, last_offset) = self.split(fields.get(Field::Last(self.axis)));
        let (position_block, position_offset) = self.split(last_position);
        let range_ends = self.block.eq(last_block);
        // Only a block of lanes can start after the example's end.
        let is_past = if self.axis == Loop::Lane {
            self.block.ge(position_block)
        } else {
            self.block.eq(position_block)
        };
        let example_ends = fields.get(Field::PerToken(self.axis)) & is_past;
        let block_ends = offset.all()
            | (range_ends & offset.ge(last_offset))
            | (example_ends & offset.ge(position_offset));
        [range_ends | example_ends, block_ends]
    }

    /// Steps on from `offset`, or back to the block's start from its end.
    fn step(self, when: Signal<'m>, offset: Signal<'m>, block_ends: Signal<'m>) {
        let first_offset = self.in_first_block.mux(self.split(self.start).1, 0);
        self.offset.set_when(when, block_ends.mux(first_offset, offset + 1));
    }

    /// Goes to the next block, or with `restart` to the loop's start.
    fn change_block(self, when: Signal<'m>, restart: Signal<'m>) {
        let (first_block, first_offset) = self.split(self.start);
        self.block.set_when(when, restart.mux(first_block, self.block + 1));
        self.offset.set_when(when, restart.mux(first_offset, 0));
        self.in_first_block.set_when(when, restart);
    }
}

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

    let phases = PHASES.map(|phase| {
        let (number, name) = code!(phase);
        m.register_reset(format!("in_{name}"), BIT, (number == 0).into())
    });
    let is = |phase: Phase| phases[phase as usize];
    let [row, lane, depth] = Loop::ALL.map(|axis| Counter::new(&m, chip, &fields, axis));
    let indices = Indices::from_fn(|axis| {
        let counter = [row, lane, depth][axis as usize - 1];
        m.output(index_name(axis), concat(&[counter.block, counter.offset]))
    });

    m.comment("All of the array's rows work at once.");
    let all_rows = m.output("all_rows", is(Phase::Multiply) & !fields.get(Field::Lanewise));
    let last_row_offset = all_rows.mux(row.offset | (chip.rows - 1), row.offset);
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
    m.output("is_last_line", line_loop.select(&[m.constant(BIT, 1), rows_end, lanes_end, depth_ends]));

    let completes = m.output("completes", is(Phase::Multiply) & depth_ends);
    let multiplied = m.wire("multiplied", completes & rows_end & lanes_end);
    let written = m.wire("written", is(Phase::WriteBack) & rows_end & lanes_end);
    m.comment(
        "Results are written a line at a time, so that a vector addend in the last line is overwritten last.",
    );
    let rows_inside = m
        .wire("rows_inside", is(Phase::Multiply) | fields.is(Field::ColumnLoop(Port::Out), code!(Loop::Row)));
    let next_result = m.wire("next_result", completes | is(Phase::WriteBack));
    let follows_lines = |axis: Loop| line_moved & line_loop.eq(axis as u32);
    depth.step(is(Phase::Multiply) | follows_lines(Loop::Depth), depth.offset, depth_ends);
    row.step((next_result & (rows_inside | lanes_end)) | follows_lines(Loop::Row), last_row_offset, rows_end);
    lane.step((next_result & (!rows_inside | rows_end)) | follows_lines(Loop::Lane), lane.offset, lanes_end);

    let stored = m.wire("stored", is(Phase::Store) & moved);
    let accept = m.output("accept", stored & last_rows & last_lanes);
    depth.change_block(multiplied | is(Phase::Begin), is(Phase::Begin) | last_depth);
    row.change_block(stored | is(Phase::Decode), is(Phase::Decode) | last_rows);
    lane.change_block((stored & last_rows) | is(Phase::Decode), is(Phase::Decode));

    let has_term = !fields.is(Field::Term, code!(Term::Zero));
    let has_addend = !fields.is(Field::AddendMode, code!(AddendMode::None));
    let follows_depth = |field: fn(Port) -> Field| fields.is(field(Port::B), code!(Loop::Depth));
    m.comment("A b that is the same for every block of depth is loaded once.");
    let needs_b = m.wire(
        "needs_b",
        depth.in_first_block | follows_depth(Field::RowLoop) | follows_depth(Field::ColumnLoop),
    );
    let summed = m.wire("summed", (multiplied & last_depth) | (is(Phase::Begin) & !has_term));
    let settled = m.wire("settled", is(Phase::Settle) & !multiplying);
    let ends = |phase: Phase| is(phase) & moved;
    let halts = m.wire("halts", is(Phase::Decode) & !running);
    // Each phase, with the condition that enters it and the one that leaves it.
    let transitions = [
        (Phase::Idle, halts, running),
        (Phase::Fetch, (is(Phase::Idle) & running) | advance, moved),
        (Phase::Decode, ends(Phase::Fetch), halts | compute | advance),
        (Phase::Begin, compute | (stored & !accept), m.constant(BIT, 1)),
        (Phase::LoadA, (is(Phase::Begin) & has_term) | (multiplied & !last_depth), moved),
        (Phase::LoadB, ends(Phase::LoadA) & needs_b, moved),
        (Phase::Multiply, ends(Phase::LoadB) | (ends(Phase::LoadA) & !needs_b), multiplied),
        (Phase::Settle, summed & !has_addend, settled),
        (Phase::LoadAddend, summed & has_addend, moved),
        (Phase::WriteBack, settled | ends(Phase::LoadAddend), written),
        (Phase::Store, written, moved),
    ];
    for (phase, enters, leaves) in transitions {
        is(phase).next(enters | (is(phase) & !leaves));
    }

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
    m.finish()
}

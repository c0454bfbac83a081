//! The loop nest, in tiles that fit the accumulators.
//!
//! The *walker* runs an instruction's loops over the rows and the *lanes* of its result, and over the *depth*
//! that it sums. A *tile* is the part of those loops that is worked on at once. An instruction sums products
//! of the *factors* `a` and `b`, and adds an *addend*, such as a bias. A *square* holds `side` by `side`
//! elements of a matrix, as `side` *lines* of `side` columns. `a` is kept in squares of latches, while `b`
//! and the addend *stream*: each byte starts a *scan* of the products or results that need it. *Write-back*
//! is the unit that rounds sums into results. A *compact* chip is the smallest kind, with one multiplier.

use super::{SquareBounds, counter::TileRange};
use crate::{
    chip::{
        datapath::serial::TURN,
        fields::{Code, Fields, LOOP_CODE, PORT_CODE, instruction_type},
        indices::{Indices, LaneMasks, index_name, index_type},
        link::registers::PHASE_NUMBER,
    },
    hdl::{BIT, Error, Module, Signal, concat, ports, unsigned},
    isa::{AddendMode, Field, FixedChip, Loop, Pairing, Port, Term},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum StreamingPhase {
    Idle,
    Fetch,
    /// The sequencer looks at the instruction.
    Decode,
    /// Starts a tile of depth, and skips the load of `a` or the products if they are not needed.
    Begin,
    LoadA,
    StreamB,
    /// Finishes the products of the last byte of `b`.
    Multiply,
    /// Waits for the last product to reach its accumulator.
    Settle,
    StreamAddend,
    /// Finishes the results of the addend's last byte. With no addend, it rounds results that cannot be
    /// rounded during their store.
    WriteBack,
    Store,
}
use StreamingPhase::*;

/// In the order of their numbers, which the host sees.
const PHASES: [StreamingPhase; 11] =
    [Idle, Fetch, Decode, Begin, LoadA, StreamB, Multiply, Settle, StreamAddend, WriteBack, Store];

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
    /// A byte of b or of the addend arrives, and starts a scan.
    input byte_streams: BIT;
    /// The fetch, load, stream or store of this phase has ended.
    input moved: BIT;
    /// A sum is still on its way to the accumulators.
    input multiplying: BIT;
    /// The loops that the lines and the columns of the operand on the bus follow.
    input line_loop: LOOP_CODE;
    input column_loop: LOOP_CODE;
    /// The place of the byte on the bus within its square.
    input burst_line: unsigned(chip.side_bits());
    input burst_column: unsigned(chip.side_bits());
    /// The part of its square that the operand on the bus has in this tile.
    outputs bounds: SquareBounds(chip);
    /// The PSRAM's clock.
    input sck: BIT, if !chip.machine().is_compact();
    /// During a store, the bus reads the accumulators while SCK is high. Write-back has the other cycles.
    output reads_for_bus: BIT, if !chip.machine().is_compact();
    /// The array multiplies, at the indices `row`, `lane` and `depth`.
    output issue: BIT;
    /// The result at `row` and `lane` enters write-back. Its saturation counts only if `mask` is high.
    output valid: BIT;
    /// Counts the four cycles that write-back takes for each result.
    output turn: TURN, if chip.machine().is_compact();
    /// All of the array's rows work at once.
    output all_rows: BIT, if chip.rows > 1;
    /// The loops' indices for the byte on the bus.
    output bus_row: index_type(chip);
    output bus_lane: index_type(chip);
    output bus_depth: index_type(chip);
    /// The instruction's last results have been stored.
    output accept: BIT;
    /// The number of the buffers' square that is in use.
    output square: BIT, if !chip.machine().is_compact();
    output phase_number: PHASE_NUMBER;
    /// `instruction` is complete, and waits for the sequencer.
    output fetched: BIT;
    /// The walker is fetching or running an instruction.
    output working: BIT;
    output fetching: BIT;
    output loading: BIT;
    output streaming: BIT;
    output storing: BIT;
    /// The operand that is on the bus or is being worked on: 0 a, 1 b, 2 the addend, 3 the result.
    output port: PORT_CODE;
    /// The product is not the first term of its sum.
    output resumes: BIT;
    outputs indices: Indices(chip);
    output mask: BIT;
}

impl<'m> Instance<'m> {
    pub fn bus_indices(self) -> Indices<'m> {
        Indices { row: self.bus_row, lane: self.bus_lane, depth: self.bus_depth }
    }
}

pub fn walker(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_walker", chip.name),
        format!(
            "The walker runs an instruction's three loops in tiles of {1} x {0} x {0}. Each loop's index is \
             the number of a tile (`_block`) and an `_offset` within it. For each tile of rows, and each \
             tile of lanes:\n\
             \x20 for each tile of depth: load a unless the buffers still hold it, and stream b into the accumulators\n\
             \x20 stream the addend through write-back, and store the results\n\
             Each byte that streams starts a scan. The byte's place sets the offsets of the loops that its \
             operand follows, and the other loops run through the tile.",
            chip.side,
            chip.accumulator_rows()
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { running, compute, advance, last_position, moved, multiplying, .. } = ports;
    let fields = Fields::new(chip, ports.instruction, "");

    let machine = m.state_machine("phase", &PHASES);
    let is = |phase| machine.is(phase);
    let ranges @ [row, lane, depth] =
        Loop::ALL.map(|axis| TileRange::new(chip, &fields, axis, last_position));
    m.comment("The tile's products are done, so a scan makes results.");
    let is_late = m.wire("is_late", is(Settle) | is(StreamAddend) | is(WriteBack) | is(Store));
    let scan_starts = ports.byte_streams | (is(Settle) & !multiplying);
    let is_quiet = scan(chip, ports, &fields, ranges, scan_starts, is_late, is(Store));

    // Steps from tile to tile. The causal mask ends a loop at the last tile that has anything visible. A
    // compact chip's tiles have fewer rows than lanes, so the rows' tile is first scaled to the lanes' size.
    let row_tile = row.tile.slice(row.tile.bits() - lane.tile.bits(), lane.tile.bits());
    m.comment("Each of the next three wires says that its loop is in its last tile.");
    let last_rows = m.wire("last_rows", row.ends_here);
    let last_lanes =
        m.wire("last_lanes", lane.ends_here | (fields.starts_at_lane(Loop::Row) & lane.tile.ge(row_tile)));
    let last_depth = m
        .wire("last_depth", depth.ends_here | (fields.stops_at_lane(Loop::Depth) & depth.tile.eq(lane.tile)));
    let multiplied = m.wire("multiplied", is(Multiply) & is_quiet);
    let stored = m.wire("stored", is(Store) & moved);
    let accept = ports.accept.drive(stored & last_rows & last_lanes);
    let next_depth = multiplied | is(Decode);
    let depth_restarts = is(Decode) | last_depth;
    let next_rows = m.wire("next_rows", (stored & last_lanes) | is(Decode));
    depth.change_tile(next_depth, depth_restarts);
    lane.change_tile(stored | is(Decode), is(Decode) | last_lanes);
    row.change_tile(next_rows, is(Decode));

    // Which squares of `a` are still in the buffers. `is_early` says that this tile of depth has a square to
    // keep.
    let mut square = m.low();
    let mut is_early = depth.in_first_tile;
    if let Some(port) = ports.square {
        square = !depth.in_first_tile;
        m.comment(
            "The first tile of depth has square 0, and all later tiles share square 1. So only the first \
             two can be kept.",
        );
        is_early = m.delay_when("depth_is_early", next_depth, depth_restarts | depth.in_first_tile);
        port.drive(square | is_late);
    }
    let a_follows_lanes = |field: fn(Port) -> Field| fields.is(field(Port::A), Loop::Lane);
    m.comment(
        "An a that does not follow the lane loop is the same for the next tile of lanes, and need not be \
         loaded again.",
    );
    let may_keep =
        m.wire("may_keep", is_early & !a_follows_lanes(Field::RowLoop) & !a_follows_lanes(Field::ColumnLoop));
    let mut forgets = next_rows;
    if !chip.machine().is_compact() {
        m.comment(
            "New rows need a new a. But an instruction with only one tile of rows leaves its squares for \
             the next instruction, which says whether it `inherits` them.",
        );
        let has_one_tile_of_rows = row.in_first_tile & last_rows;
        forgets = m.wire(
            "forgets",
            (stored & last_lanes & !has_one_tile_of_rows) | (is(Decode) & !fields.get(Field::Inherits)),
        );
    }
    let kept = Vec::from_iter((0..chip.kept_squares()).map(|number| {
        let kept = m.register(format!("square_{number}_is_kept"), BIT);
        let is_last_square = number + 1 == chip.kept_squares();
        let takes_addend = is(StreamAddend) & fields.get_or_off(Field::Wide(Port::Addend)) & is_last_square;
        kept.set_when(is(LoadA) & square.eq(number), may_keep);
        kept.set_when(forgets | takes_addend, 0);
        kept
    }));
    let is_kept = is_early & square.mux(kept[kept.len() - 1], kept[0]);
    let needs_a = m.wire("needs_a", !is_kept & !fields.is(Field::Pairing, Pairing::Squared));

    let has_term = m.wire("has_term", !fields.is(Field::Term, Term::Zero));
    let has_addend = m.wire("has_addend", !fields.is(Field::AddendMode, AddendMode::None));
    m.comment(if chip.machine().is_compact() {
        "The store could overtake this chip's slow write-back, so it never starts until all results are made."
    } else {
        "If write-back makes the results in the order in which they are stored, it stays ahead of the bus. \
         The store may then start at once."
    });
    let may_store =
        m.wire("may_store", !fields.is(Field::RowLoop(Port::Out), Loop::Lane) & !chip.machine().is_compact());
    let after_sums = |summed| vec![(summed & has_addend, StreamAddend), (summed, Settle)];
    machine.transitions(|phase| match phase {
        Idle => vec![(running, Fetch)],
        Fetch => vec![(moved, Decode)],
        Decode => vec![(!running, Idle), (compute, Begin), (advance, Fetch)],
        Begin => [vec![(has_term & needs_a, LoadA), (has_term, StreamB)], after_sums(m.high())].concat(),
        LoadA => vec![(moved, StreamB)],
        StreamB => vec![(moved, Multiply)],
        Multiply => [vec![(multiplied & !last_depth, Begin)], after_sums(multiplied)].concat(),
        Settle => vec![(!multiplying & may_store, Store), (!multiplying, WriteBack)],
        StreamAddend => vec![(moved, WriteBack)],
        WriteBack => vec![(is_quiet, Store)],
        Store => vec![(accept, Fetch), (moved, Begin)],
    });

    ports.phase_number.drive(machine.number());
    ports.fetched.drive(is(Decode));
    ports.working.drive(!is(Idle) & !is(Decode));
    ports.fetching.drive(is(Fetch));
    ports.loading.drive(is(LoadA));
    ports.streaming.drive(is(StreamB) | is(StreamAddend));
    ports.storing.drive(is(Store));
    ports.port.drive(concat(&[is_late, is(StreamB) | is(Multiply) | is(Store)]));
    ports.resumes.drive(!(depth.in_first_tile & depth.offset.eq(depth.first_offset)));
    let indices = ports.indices.drive(for_each_loop(ranges, |range| range.index(range.offset)));
    ports.mask.drive(LaneMasks::new(chip, indices.lane).results(&fields, indices.row, last_position));
    ports.finish()
}

fn for_each_loop<'m>(
    [row, lane, depth]: [TileRange<'m>; 3],
    value: impl Fn(TileRange<'m>) -> Signal<'m>,
) -> Indices<'m> {
    Indices { row: value(row), lane: value(lane), depth: value(depth) }
}

/// Runs the offsets through a *scan*: the products of one byte of `b`, or while `is_late` a run of results.
///
/// Between two scans, the offsets follow the byte on the bus. Returns whether the next cycle has no work
/// left.
fn scan<'m>(
    chip: &FixedChip,
    ports: Ports<'m>,
    fields: &Fields<'m>,
    ranges: [TileRange<'m>; 3],
    starts: Signal<'m>,
    is_late: Signal<'m>,
    storing: Signal<'m>,
) -> Signal<'m> {
    let m = starts.module();
    let [row, lane, _] = ranges;
    let Ports { line_loop, column_loop, .. } = ports;
    let firsts = for_each_loop(ranges, |range| range.index(range.first_offset).resize(chip.side_bits()));
    let lasts = for_each_loop(ranges, |range| range.index(range.last_offset).resize(chip.side_bits()));
    ports.bounds.drive(SquareBounds {
        first_line: firsts.follow("first_line", line_loop, 0),
        last_line: lasts.follow("last_line", line_loop, 0),
        first_column: firsts.follow("first_column", column_loop, 0),
        last_column: lasts.follow("last_column", column_loop, 0),
    });

    // `steps` says that the scan moves on to its next product or result.
    m.comment("A scan is under way.");
    let is_active = m.register_reset("is_active", BIT, 0);
    let mut steps = is_active;
    if let Some((reads_for_bus, sck)) = ports.reads_for_bus.zip(ports.sck) {
        let reads_for_bus = reads_for_bus.drive(m.delay("was_storing", storing) & sck);
        steps = m.wire("steps", is_active & !reads_for_bus);
    }
    let issue = ports.issue.drive(is_active & !is_late);
    let valid = ports.valid.drive(steps & is_late);
    if let Some(port) = ports.turn {
        let turn = m.register("turn", TURN);
        turn.next(valid.mux(turn + 1, 0));
        steps = m.wire("steps", issue | (valid & port.drive(turn).all()));
    }
    let mut last_row_offset = row.offset;
    if let Some(port) = ports.all_rows {
        let all_rows = port.drive(!is_late & !fields.get(Field::Lanewise));
        last_row_offset =
            m.wire("offset_of_array_end", all_rows.mux(row.offset | (chip.rows - 1), row.offset));
    }
    // Whether the byte on the bus sets a loop's offset, and whether that loop has no further step in this
    // scan.
    let loop_state = |range: TileRange<'m>, offset: Signal<'m>| {
        let name = index_name(range.axis);
        let is_followed = range.axis.is_in(line_loop) | range.axis.is_in(column_loop);
        let is_set = m.wire(format!("byte_sets_{name}"), is_followed & !storing);
        (is_set, m.wire(format!("{name}s_end"), is_set | offset.ge(range.last_offset)))
    };
    let (byte_sets_row, rows_end) = loop_state(row, last_row_offset);
    let (byte_sets_lane, lanes_end) = loop_state(lane, lane.offset);
    m.comment("No scan has work left for the next cycle.");
    let is_quiet = m.wire("is_quiet", !is_active | (steps & rows_end & lanes_end));
    is_active.next(starts | !is_quiet);

    let outputs = [ports.bus_row, ports.bus_lane, ports.bus_depth];
    let mut offsets_on_bus = Vec::new();
    for (range, output) in ranges.into_iter().zip(outputs) {
        let TileRange { axis, first_offset, .. } = range;
        let line = ports.burst_line.resize(first_offset.bits());
        let column = ports.burst_column.resize(first_offset.bits());
        let offset = axis.is_in(line_loop).mux(line, axis.is_in(column_loop).mux(column, first_offset));
        let offset = m.wire(format!("{}_on_bus", index_name(axis)), offset);
        output.drive(range.index(offset));
        offsets_on_bus.push(offset);
    }
    lane.offset.set_when(steps & !byte_sets_lane, lanes_end.mux(lane.first_offset, lane.offset + 1));
    row.offset.set_when(steps & lanes_end & !byte_sets_row, last_row_offset + 1);
    for (range, offset) in ranges.into_iter().zip(offsets_on_bus) {
        range.offset.set_when(is_quiet, offset);
    }
    is_quiet
}

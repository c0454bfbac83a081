//! Reads instructions ahead of the dispatcher.

use super::{
    super::{
        Blueprint,
        bus::{
            ADDRESS, GRANULE_BYTES, GRANULE_NUMBER, Granules, Payload, READ_TAG_BITS, ReadBeat, longest_burst,
        },
        parts::{
            bits::{divided, index_of, wrapped},
            counters::{count_up_and_down, pulse},
            fifo::{Fifo, FifoShape},
            gearbox::Gearbox,
        },
    },
    COUNTER,
};
use crate::{
    hdl::{BIT, Error, bundle, concat, ports, unsigned},
    isa::dense::{DenseCore, INSTRUCTION_BYTES, timing::FETCHED_AHEAD},
};

const INSTRUCTION_GRANULES: usize = INSTRUCTION_BYTES / GRANULE_BYTES;

bundle! {
    /// The next bits of the program.
    ProgramWord(core: &DenseCore) {
        valid: BIT;
        data: unsigned(core.dispatch_bits());
        /// The bits lie beyond the limit, or the bus answered with an error.
        is_lost: BIT;
    }
}

ports! {
    parameters(core: &DenseCore);
    input limit: GRANULE_NUMBER;
    /// The program goes on at `target`.
    input jumps: BIT;
    input target: COUNTER;
    outputs burst: Granules(longest_burst(core), READ_TAG_BITS), prefix "burst_";
    input takes_burst: BIT;
    inputs beat: ReadBeat(core), prefix "beat_";
    outputs word: ProgramWord(core), prefix "word_";
    input takes_word: BIT;
    /// What was fetched before a jump is being dropped.
    output is_flushing: BIT;
}

pub fn fetcher(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let m = plan.module(
        "fetcher",
        format!(
            "Reads up to {FETCHED_AHEAD} instructions ahead, two in a burst, and only as many as it has room for. \
             It stops at the host's limit, and from there on gives words that are marked as lost."
        ),
    );
    let ports = Ports::declare(&m, core);
    let beat = ports.beat;
    m.leave_unread(beat.first_scale);
    let instruction_beats = INSTRUCTION_BYTES / core.bus_bytes();
    let depth = FETCHED_AHEAD * instruction_beats;

    m.comment("The next instruction to ask for.");
    let counter = m.register_reset("counter", COUNTER, 0);
    m.comment("The beats that have been asked for, and have not left the queue.");
    let reserved = m.register_reset("reserved", index_of(depth + 1), 0);
    let open_bursts = m.register_reset("open_bursts", index_of(FETCHED_AHEAD + 1), 0);
    let is_flushing = m.register_reset("is_flushing", BIT, 0);
    let asks = m.register_reset("asks", BIT, 0);

    let end = m.wire("end_of_memory", divided(ports.limit, INSTRUCTION_GRANULES));
    let is_within = m.wire("is_within", counter.lt(end));
    let is_pair = m.delay("is_pair", !counter.bit(0) & (counter | 1).ne(end));
    let has_room = m.wire("has_room", reserved.le(depth - 2 * instruction_beats));
    asks.next(is_within & has_room & !ports.takes_burst & !ports.jumps & !is_flushing);
    counter.set_when(ports.takes_burst, counter + concat(&[is_pair, !is_pair]).resize(counter.bits()));
    counter.set_when(ports.jumps, ports.target);
    ports.burst.drive(Granules {
        valid: asks,
        address: counter.shifted_up(INSTRUCTION_GRANULES.ilog2()).resize(ADDRESS.bits()),
        last: concat(&[is_pair, m.high()]).resize(index_of(longest_burst(core)).bits()),
        tag: Payload::Instructions.tag(&m),
    });

    let arrives = m.wire("arrives", beat.brings(Payload::Instructions));
    count_up_and_down(open_bursts, ports.takes_burst, arrives & beat.is_last);
    is_flushing.next(ports.jumps | (is_flushing & open_bursts.any()));
    let shape = FifoShape { depth, ..FifoShape::SHORT };
    let beats = Fifo::place(plan, "program_beat", shape, concat(&[beat.is_error, beat.data]))?;
    let takes_word = m.wire("takes_stored_word", ports.takes_word & beats.has_head);
    let gearbox =
        Gearbox::new(beats.has_head, beats.head.resize(core.bus_bits), core.dispatch_bits(), takes_word);
    gearbox.part.clear_when(is_flushing);
    beats.clear_when(is_flushing);
    beats.connect(arrives, gearbox.takes_input);

    let asked = is_pair.mux(wrapped(reserved, 2 * instruction_beats), instruction_beats);
    let has_left = pulse("has_left", gearbox.takes_input & !is_flushing);
    reserved.next(reserved + ports.takes_burst.mux(asked, 0) - has_left.resize(reserved.bits()));
    reserved.set_when(is_flushing, 0);
    let is_exhausted = pulse("is_exhausted", !is_within & reserved.eq(0) & !is_flushing);
    ports.word.drive(ProgramWord {
        valid: gearbox.has_output | is_exhausted,
        data: gearbox.output,
        is_lost: is_exhausted | beats.head.msb(),
    });
    ports.is_flushing.drive(is_flushing);
    ports.finish()
}

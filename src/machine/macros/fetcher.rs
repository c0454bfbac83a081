//! Reads each instruction from the data memory, once the instruction before has written its last result.
//!
//! The sequencer has the program counter. The *walker* runs an instruction's row, lane and depth loops, and
//! an *issue* is one iteration of them.

use crate::{
    chip::{fields::instruction_type, link::registers::PHASE_NUMBER},
    hdl::{BIT, Error, Module, concat, ports, signed, unsigned},
    isa::FixedChip,
    machine::on_chip::hardware::banks::HostAccess,
};

/// Each word of memory holds this many bits of an instruction.
pub const PART_BITS: u32 = 16;

/// How many words an instruction takes.
pub fn parts(chip: &FixedChip) -> usize {
    chip.encoding().bits().div_ceil(PART_BITS) as usize
}

/// The distance in words from one instruction to the next.
pub fn stride(chip: &FixedChip) -> usize {
    8 * chip.encoding().stride() / PART_BITS as usize
}

/// The phases that the aids for bring-up show, in the order of their numbers.
enum FetcherPhase {
    Idle,
    Fetch,
    Decode,
    Issue,
    Drain,
}

ports! {
    parameters(chip: &FixedChip);
    /// The host's access to the memory, which is passed on in cycles with no fetch.
    inputs host: HostAccess(chip), prefix "host_";
    input running: BIT;
    /// The sequencer is done with `instruction`.
    input advance: BIT;
    /// The walker has issues left.
    input active: BIT;
    /// The instruction has results still to write.
    input working: BIT;
    /// The program counter.
    input counter: unsigned(chip.counter_bits());
    /// The word that `data_read` asked for in the cycle before.
    input read_word: signed(chip.word_bits);
    output instruction: instruction_type(chip);
    /// All of `instruction` has arrived.
    output fetched: BIT;
    outputs data: HostAccess(chip), prefix "data_";
    /// The host reads this during bring-up, to test the instruction's registers.
    output instruction_parity: BIT;
    /// For bring-up: 0 idle, 1 fetching, 2 decoding, 3 issuing, 4 writing back.
    output phase_number: PHASE_NUMBER;
}

pub fn fetcher(chip: &FixedChip) -> Result<Unit, Error> {
    let bits = chip.encoding().bits();
    let parts = parts(chip);
    let m = Module::new(
        format!("{}_fetcher", chip.name),
        format!(
            "Reads an instruction of {bits} bits from {parts} words of the data memory, through the host's \
             port. It starts only when the pipeline is empty. So `instruction` does not change while any \
             stage needs it, and no stage needs a copy."
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { host, running, working, .. } = ports;

    m.comment("The number of the next word to read, within the instruction.");
    let part = m.register("part", unsigned(stride(chip).ilog2()));
    let has_asked = m.register_reset("has_asked", BIT, 0);
    let fetched = m.register_reset("fetched", BIT, 0);
    let arrives = m.register_reset("arrives", BIT, 0);
    let reads = m.wire("reads", running & !working & !has_asked);
    let restarts = m.wire("restarts", ports.advance | !running);
    part.set_when(reads, part + 1);
    part.set_when(restarts, 0);
    has_asked.set_when(reads & part.is("last_part", parts as u64 - 1), 1);
    has_asked.set_when(restarts, 0);
    fetched.next(has_asked & !restarts);
    arrives.next(reads);

    let arriving = m.delay("arriving_part", part);
    let held_parts = (0..parts as u32).rev().map(|number| {
        let value = ports.read_word.as_unsigned().resize(PART_BITS.min(bits - number * PART_BITS));
        m.delay_when(format!("part_{number}"), arrives & arriving.eq(number), value)
    });
    let instruction = ports.instruction.drive(concat(&Vec::from_iter(held_parts)));
    ports.fetched.drive(fetched);

    let element =
        m.wire("element", concat(&[ports.counter, part]).resize(chip.line_bits() + chip.side_bits()));
    let line = reads.mux(element.slice(chip.side_bits(), chip.line_bits()), host.line);
    let column = reads.mux(element.resize(chip.side_bits()), host.column);
    ports.data.drive(HostAccess { read: reads | host.read, line, column, ..host });

    ports.instruction_parity.drive(instruction.parity());
    // Several of these conditions can hold at once, and the last that holds names the phase.
    let phases = [
        (running, FetcherPhase::Fetch),
        (fetched, FetcherPhase::Decode),
        (working, FetcherPhase::Drain),
        (ports.active, FetcherPhase::Issue),
    ];
    let number = |phase: FetcherPhase| m.constant(PHASE_NUMBER, phase as i128);
    let idle = number(FetcherPhase::Idle);
    ports
        .phase_number
        .drive(phases.into_iter().fold(idle, |other, (holds, phase)| holds.mux(number(phase), other)));
    ports.finish()
}

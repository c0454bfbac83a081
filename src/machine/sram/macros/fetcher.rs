//! Brings each instruction out of the data memory, once the one before has written its last result.

use crate::{
    hdl::{BIT, Bundle, Definition, Error, Module, concat, signed, unsigned},
    isa::Chip,
    machine::sram::hardware::banks::HostAccess,
};

/// The bits of an instruction that a word holds.
pub const PART_BITS: u32 = 16;

pub fn parts(chip: &Chip) -> usize {
    chip.encoding().bits().div_ceil(PART_BITS) as usize
}

/// The words from one instruction to the next.
pub fn stride(chip: &Chip) -> usize {
    8 * chip.encoding().stride() / PART_BITS as usize
}

/// What the aids show as the phase.
enum Phase {
    Idle,
    Fetch,
    Decode,
    Issue,
    Drain,
}

pub fn fetcher(chip: &Chip) -> Result<Definition, Error> {
    let (bits, parts) = (chip.encoding().bits(), parts(chip));
    let m = Module::new(
        format!("{}_fetcher", chip.name),
        format!(
            "Reads an instruction of {bits} bits from {parts} words of the data memory, through the host's port.\n\
             It waits until nothing is at work, so `instruction` holds still for every stage of the pipeline."
        ),
    );
    let host = HostAccess::inputs(&m, "host_", chip);
    let [running, advance, active, working] =
        ["running", "advance", "active", "working"].map(|name| m.input(name, BIT));
    let counter = m.input("counter", unsigned(chip.counter_bits()));
    let word = m.input("read_word", signed(chip.word_bits)).as_unsigned();

    let part = m.register("part", unsigned(stride(chip).ilog2()));
    let [has_asked, fetched, arrives] =
        ["has_asked", "fetched", "arrives"].map(|name| m.register_reset(name, BIT, 0));
    let reads = m.wire("reads", running & !working & !has_asked);
    let restarts = m.wire("restarts", advance | !running);
    part.set_when(reads, part + 1);
    part.set_when(restarts, 0);
    has_asked.set_when(reads & part.is("last_part", parts as u64 - 1), 1);
    has_asked.set_when(restarts, 0);
    fetched.next(has_asked & !restarts);
    arrives.next(reads);

    let arriving = m.delay("arriving_part", part);
    let held = (0..parts as u32).rev().map(|number| {
        let own = word.resize(PART_BITS.min(bits - number * PART_BITS));
        m.delay_when(format!("part_{number}"), arrives & arriving.eq(number), own)
    });
    let instruction = m.output("instruction", concat(&Vec::from_iter(held)));
    m.output("fetched", fetched);

    let element = m.wire("element", concat(&[counter, part]).resize(chip.line_bits() + chip.side_bits()));
    let line = reads.mux(element.slice(chip.side_bits(), chip.line_bits()), host.line);
    let column = reads.mux(element.resize(chip.side_bits()), host.column);
    HostAccess { read: reads | host.read, line, column, ..host }.output(&m, "data_");

    m.output("instruction_parity", instruction.parity());
    let phases =
        [(running, Phase::Fetch), (fetched, Phase::Decode), (working, Phase::Drain), (active, Phase::Issue)];
    let number = |phase: Phase| m.constant(unsigned(4), phase as i128);
    let phase =
        phases.into_iter().fold(number(Phase::Idle), |other, (holds, phase)| holds.mux(number(phase), other));
    m.output("phase_number", phase);
    m.finish_lean()
}

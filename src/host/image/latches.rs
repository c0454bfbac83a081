//! `latches.bin`, with which a board's driver names a faulty latch.
//!
//! It tests the latches that hold the current instruction. On a chip that streams, which multiplies its external
//! memory's bytes as they arrive, it also tests the accumulators and the buffers of the squares, with tiny programs
//! that each copy a square of patterns through those latches.
//!
//! A line is the `side` elements that memory gives in one access. A plane is the part of memory that holds the same
//! byte of every element, and a square is `side` lines, which the chip buffers one plane at a time.

use super::records::{Latches, Records};
use crate::{
    compiler::FixedProgram,
    isa::{
        AddendMode, ArrayUse, Compute, HostBytes, Instruction, Loop, LoopRange, Operand, Pairing, Placement,
        StreamingFields, Term,
    },
    numerics::GUARD_BITS,
};

/// The time limit of each program. None takes a tenth of it, even at the lowest clock.
const MOST_MILLISECONDS: u32 = 20;
/// Each program has three instructions, and the chip fetches one beyond them.
const PROGRAM_INSTRUCTIONS: usize = 4;
/// An opcode that the chip refuses. No flip of a single bit turns it into one that computes.
const INVALID_OPCODE: u8 = 0b111;

/// Each test relies only on latches that earlier tests have checked, so a failure points at the latches under test.
pub fn records(program: &FixedProgram) -> Records {
    let chip = &program.chip;
    let mut records = Records::default();
    instruction_latches(program, &mut records);
    if !chip.machine().streams() {
        return records;
    }
    // In memory, three squares of `side` by `side` elements follow the program.
    let first_line =
        (PROGRAM_INSTRUCTIONS * chip.encoding().stride()).div_ceil(chip.side).next_multiple_of(chip.side);
    let square = |number: usize, wide| Operand {
        placement: Placement {
            line: (first_line + number * chip.side) as i64,
            pitch: chip.side_bits(),
            wide,
            ..Placement::default()
        },
        row: Some(Loop::Row),
        column: Some(Loop::Lane),
        ..Operand::default()
    };
    let given = square(0, false);
    let minus_ones = square(1, false);
    let out = square(2, true);
    let whole = LoopRange { last: chip.side - 1, ..LoopRange::default() };
    // With this shift, a sum, or the addend that an instruction adds to it, reaches the result unchanged.
    let unit_shift = chip.lift_bits() - GUARD_BITS;
    let plain = Compute {
        rows: whole,
        lanes: whole,
        array_use: ArrayUse::Lanewise,
        operands: [given, minus_ones, Operand::default(), out],
        sum_shift: unit_shift as i32,
        addend_shift: unit_shift,
        bits: chip.word_bits,
        ..Compute::default()
    };
    let copy = |addend| Compute {
        addend_mode: AddendMode::Add,
        operands: [given, minus_ones, addend, out],
        ..plain
    };
    // A sum of zeros clears every bit of an accumulator, and a negated one sets every bit. The further shift brings the
    // accumulator's top byte, which a copy never shows, into the result.
    let zeros = |negate| Compute {
        term: Term::Product,
        streaming: StreamingFields { pairing: Pairing::Squared, ..StreamingFields::default() },
        negate,
        sum_shift: plain.sum_shift + 8,
        operands: [given, given, Operand::default(), out],
        ..plain
    };
    let count = chip.side * chip.side;
    let sums = Latches::Accumulators { rows: chip.accumulator_rows() };
    // The same bytes in each plane of a square.
    let planes = |operand: Operand, bytes: &[u8]| {
        let addresses = program.addresses.element_bytes(chip.element_index(operand.placement, 0, 0), true);
        Vec::from_iter(addresses.map(|(address, _)| HostBytes { address, bytes: bytes.into() }))
    };
    records.write(&planes(minus_ones, &vec![0xff; count]));
    for (latches, instruction, patterns) in [
        (sums, copy(given), patterns(count)),
        (sums, zeros(false), vec![vec![0; count]]),
        (sums, zeros(true), vec![vec![0; count]]),
        (Latches::Square(0), Compute { term: Term::Product, negate: true, ..plain }, patterns(count)),
        (Latches::Square(chip.kept_squares() - 1), copy(square(0, true)), patterns(count)),
    ] {
        let instructions =
            [Instruction::CheckId(chip.id()), Instruction::Compute(instruction), Instruction::EndForward];
        let bytes = instructions.iter().flat_map(|instruction| chip.encoding().encode(instruction)).collect();
        records.write(&[HostBytes { address: program.addresses.program, bytes }]);
        for pattern in patterns {
            records.write(&planes(given, &pattern));
            records.run(1, 0, 0, MOST_MILLISECONDS);
            planes(out, &pattern).iter().for_each(|block| records.expect(block, Some(latches)));
        }
    }
    records
}

/// The host flips each bit of an invalid instruction in turn, and the parity that the chip shows must flip too.
fn instruction_latches(program: &FixedProgram, records: &mut Records) {
    let encoding = program.chip.encoding();
    let mut bytes = vec![0; encoding.stride()];
    bytes[0] = INVALID_OPCODE;
    let block = HostBytes { address: program.addresses.program, bytes };
    records.expect(&block, Some(Latches::Instruction { bits: encoding.bits() }));
}

/// Patterns with a byte for each of `words` words of latches. Every word is all zeros in some pattern and all ones in
/// another, and any two words differ in some pattern.
fn patterns(words: usize) -> Vec<Vec<u8>> {
    let pattern = |(bit, value): (u32, usize)| {
        (0..words).map(|word| if word >> bit & 1 == value { 0xff } else { 0 }).collect()
    };
    (0..words.next_power_of_two().ilog2()).map(|bit| (bit, 1)).chain([(0, 0)]).map(pattern).collect()
}

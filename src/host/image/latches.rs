//! `latches.bin`: patterns that pass through each latch word of a chip that streams, and what must come back.

use super::records::{Latches, Records};
use crate::{
    compiler::Program,
    isa::{
        AddendMode, ArrayUse, Block, Compute, Extension, Instruction, Loop, LoopRange, Operand, Pairing,
        Placement, StreamingFields, Term,
    },
    numerics::GUARD_BITS,
};

/// None of these programs takes a tenth of it, even at the lowest clock.
const MOST_MILLISECONDS: u32 = 20;

/// Each test uses only latches that those before it have tested, apart from its own.
pub fn records(program: &Program) -> Records {
    let (mut records, chip) = (Records::default(), &program.chip);
    instruction_latches(program, &mut records);
    if !chip.machine().streams() {
        return records;
    }
    // Three squares follow a program of three instructions.
    let first_line = (4 * chip.encoding().stride()).div_ceil(chip.side).next_multiple_of(chip.side);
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
    let (given, minus_ones, out) = (square(0, false), square(1, false), square(2, true));
    let (whole, unit_shift) =
        (LoopRange { last: chip.side - 1, ..LoopRange::default() }, chip.lift_bits() - GUARD_BITS);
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
    // A negated sum of zeros is all ones. The shift brings out the bits above a result's.
    let zeros = |negate| Compute {
        term: Term::Product,
        extension: Extension::Streaming(StreamingFields {
            pairing: Pairing::Squared,
            ..StreamingFields::default()
        }),
        negate,
        sum_shift: plain.sum_shift + 8,
        operands: [given, given, Operand::default(), out],
        ..plain
    };
    let (count, sums) = (chip.side * chip.side, Latches::Accumulators { rows: chip.accumulator_rows() });
    let planes = |operand: Operand, bytes: &[u8]| {
        let addresses = program.addresses.element_bytes(chip.element_index(operand.placement, 0, 0), true);
        Vec::from_iter(addresses.map(|(address, _)| Block { address, bytes: bytes.into() }))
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
        records.write(&[Block { address: program.addresses.program, bytes }]);
        for pattern in patterns {
            records.write(&planes(given, &pattern));
            records.run(1, 0, 0, MOST_MILLISECONDS);
            planes(out, &pattern).iter().for_each(|block| records.expect(block, Some(latches)));
        }
    }
    records
}

/// The host flips each bit of an instruction that the chip refuses, and the parity that the chip shows must follow.
/// No single flip of that opcode gives arithmetic.
fn instruction_latches(program: &Program, records: &mut Records) {
    let encoding = program.chip.encoding();
    let mut bytes = vec![0; encoding.stride()];
    bytes[0] = 0b111;
    let block = Block { address: program.addresses.program, bytes };
    records.expect(&block, Some(Latches::Instruction { bits: encoding.bits() }));
}

/// Every word gets zeros and ones, and any two words differ in some pattern.
fn patterns(words: usize) -> Vec<Vec<u8>> {
    let pattern = |(bit, value): (u32, usize)| {
        (0..words).map(|word| if word >> bit & 1 == value { 0xff } else { 0 }).collect()
    };
    (0..words.next_power_of_two().ilog2()).map(|bit| (bit, 1)).chain([(0, 0)]).map(pattern).collect()
}

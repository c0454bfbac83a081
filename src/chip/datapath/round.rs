//! Aligns a sum and its addend, adds them with the rounding offset, and saturates.

use crate::{
    chip::pipeline::{hold, stage},
    hdl::{BIT, Definition, Error, Module, Signal, bits_for, concat, signed, unsigned},
    isa::Chip,
    numerics::GUARD_BITS,
};

pub fn sum_shift_bits(chip: &Chip) -> u32 {
    bits_for((chip.sum_bits() + chip.lift_bits()) as usize - 1)
}

pub fn addend_shift_bits(chip: &Chip) -> u32 {
    bits_for((chip.word_bits + chip.lift_bits()) as usize - 1)
}

/// A signed value, saturated to fewer bits.
pub fn clamp(value: Signal<'_>, bits: u32) -> Signal<'_> {
    clamp_within(value, bits, bits)
}

/// The same, extended to `width`.
pub fn clamp_within(value: Signal<'_>, bits: u32, width: u32) -> Signal<'_> {
    if value.bits() <= bits {
        return value.resize(width);
    }
    let top = value.slice(bits - 1, value.bits() - bits + 1);
    let limit = concat(&[value.msb().repeat(width - bits + 1), (!value.msb()).repeat(bits - 1)]).as_signed();
    (top.all() | !top.any()).mux(value.resize(width), limit)
}

pub fn round(chip: &Chip) -> Result<Definition, Error> {
    let (lift, aligned_bits, total_bits) =
        (chip.lift_bits(), chip.aligned_bits(), chip.word_bits + GUARD_BITS);
    let m = Module::new(
        format!("{}_round", chip.name),
        format!(
            "total = saturate((+-sum << {lift} >> sum_shift) + (addend << {lift} >> addend_shift) + offset)\n\
             The total has {GUARD_BITS} guard bits, and is ready two cycles after the sum. `beyond` comes\n\
             in the cycle between, and has ones from the total's sign bit up."
        ),
    );
    let align = m.input("align", BIT);
    let (sum, negate) = (m.input("sum", signed(chip.sum_bits())), m.input("negate", BIT));
    let sum_shift = m.input("sum_shift", unsigned(sum_shift_bits(chip)));
    let addend = m.input("addend", signed(chip.word_bits));
    let addend_shift = m.input("addend_shift", unsigned(addend_shift_bits(chip)));
    let offset = m.input("offset", unsigned(GUARD_BITS));
    let add = m.input("add", BIT);
    let beyond = m.input("beyond", unsigned(total_bits));
    stage(chip, "aligning", align);
    stage(chip, "adding", add);

    let shifted_sum =
        m.wire("shifted_sum", m.wire("signed_sum", negate.mux(-sum, sum)).shifted_up(lift) >> sum_shift);
    m.comment("No addend can bring a sum that is clamped here back into range.");
    let aligned_sum = hold(chip, "aligned_sum", align, clamp(shifted_sum, aligned_bits + 1));
    let shifted_addend = m.wire("shifted_addend", addend.shifted_up(lift) >> addend_shift);
    let aligned_addend = hold(chip, "aligned_addend", align, shifted_addend.resize(aligned_bits));
    let held_offset = hold(chip, "held_offset", align, offset);

    let exact_bits = aligned_bits + 2;
    let parts = m.wire("parts", aligned_sum.resize(exact_bits) + aligned_addend.resize(exact_bits));
    let exact = m.wire("exact", parts + held_offset.resize(exact_bits).as_signed());
    let differs_from_sign = m.wire("differs_from_sign", exact.as_unsigned() ^ exact.msb().repeat(exact_bits));
    let overflows =
        m.wire("overflows", (differs_from_sign & beyond.as_signed().resize(exact_bits).as_unsigned()).any());
    let limit = exact.msb().mux(beyond, !beyond).as_signed();
    m.output("total", hold(chip, "total", add, overflows.mux(limit, exact.resize(total_bits))));
    m.output("saturated", hold(chip, "saturated", add, overflows));
    m.finish_lean()
}

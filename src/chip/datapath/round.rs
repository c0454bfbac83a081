//! Aligns a sum and its addend, adds them with the rounding offset, and saturates.

use crate::{
    chip::pipeline::{hold, stage},
    hdl::{BIT, Definition, Error, Module, Signal, bits_for, concat, signed, unsigned},
    isa::Core,
    numerics::GUARD_BITS,
};

pub fn sum_shift_bits(chip: &Core) -> u32 {
    bits_for((chip.sum_bits() + chip.lift_bits()) as usize - 1)
}

pub fn addend_shift_bits(chip: &Core) -> u32 {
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

/// The low `bits` of `value >> shift`, and whether any above them differs from the sign. The longest step comes
/// first, so that each later one has fewer bits to move.
pub(super) fn shift_into<'m>(value: Signal<'m>, shift: Signal<'m>, bits: u32) -> (Signal<'m>, Signal<'m>) {
    let (m, sign) = (value.module(), value.msb());
    let (mut rest, mut losses) = (value, Vec::new());
    for step in (0..shift.bits()).rev() {
        let (distance, is_taken) = (1 << step, shift.bit(step));
        let kept = rest.bits().min(bits + distance - 1);
        if kept < rest.bits() {
            let dropped = rest.slice(kept, rest.bits() - kept);
            losses.push(
                m.wire(format!("lost_at_{distance}"), !is_taken & dropped.ne(sign.repeat(dropped.bits()))),
            );
        }
        let extended = match (kept + distance).saturating_sub(rest.bits()) {
            0 => rest,
            more => concat(&[sign.repeat(more), rest]),
        };
        rest = m.wire(
            format!("sum_after_{distance}"),
            is_taken.mux(extended.slice(distance, kept), rest.slice(0, kept)),
        );
    }
    (rest, m.wire("is_beyond", concat(&losses).any()))
}

/// The low `bits` of `value << lift >> shift`, as a rotation and two masks. All lanes have the same masks, which
/// synthesis makes once, so this is the smaller where there are many.
fn shift_by_masks<'m>(value: Signal<'m>, lift: u32, shift: Signal<'m>, bits: u32) -> Signal<'m> {
    let (m, period) = (value.module(), value.bits().next_power_of_two());
    let mut turned = value.resize(period).as_unsigned();
    for step in 0..period.ilog2() {
        let (low, high) = (turned.slice(0, 1 << step), turned.slice(1 << step, period - (1 << step)));
        turned =
            m.wire(format!("addend_by_{}", 1 << step), shift.bit(step).mux(concat(&[low, high]), turned));
    }
    let first = lift.next_multiple_of(period) - lift;
    let copies = m.wire("addend_copies", turned.repeat((first + bits).div_ceil(period))).slice(first, bits);
    let from = |name: &str, place: u32| {
        let ones = (!m.constant(unsigned(bits.saturating_sub(place).max(1)), 0)).as_signed();
        m.wire(name, ones.shifted_up(place) >> shift).slice(0, bits)
    };
    let (is_own, is_sign) = (from("from_lowest_bit", lift), from("from_sign_bit", lift + period - 1));
    ((is_sign & value.msb().repeat(bits)) | (!is_sign & is_own & copies)).as_signed()
}

pub fn round(chip: &Core) -> Result<Definition, Error> {
    let (lift, aligned_bits, total_bits) =
        (chip.lift_bits(), chip.aligned_bits(), chip.word_bits + GUARD_BITS);
    let m = Module::new(
        format!("{}_round", chip.name),
        format!(
            "total = saturate((sum << {lift} >> sum_shift) + (addend << {lift} >> addend_shift) + offset)\n\
             The total has {GUARD_BITS} guard bits, and is ready two cycles after the sum. `beyond` comes\n\
             in the cycle between, and has ones from the total's sign bit up. `negate` inverts the sum."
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

    let signed_sum = m.wire("signed_sum", negate.mux(!sum, sum));
    let (window, is_beyond) = shift_into(signed_sum.shifted_up(lift), sum_shift, aligned_bits);
    m.comment(
        "A sum beyond this window only has to stay so large that no addend can bring it back into range.",
    );
    let top = [signed_sum.msb(), signed_sum.msb() ^ is_beyond];
    let aligned_sum = hold(chip, "aligned_sum", align, concat(&[top[0], top[1], window]).as_signed());
    let shifted_addend = match chip.lanes {
        ..=2 => m.wire("shifted_addend", addend.shifted_up(lift) >> addend_shift).resize(aligned_bits),
        _ => shift_by_masks(addend, lift, addend_shift, aligned_bits),
    };
    let aligned_addend = hold(chip, "aligned_addend", align, shifted_addend);
    let held_offset = hold(chip, "held_offset", align, offset);

    let exact_bits = aligned_bits + 3;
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

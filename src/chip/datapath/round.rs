//! Aligns a sum and its addend, adds them with the rounding offset, and saturates.
//!
//! Each *lane*, or column of the array of multipliers, has one such unit. The *addend* is what is added to a
//! sum, such as a bias or the weight that is being updated. *Guard bits* lie below a result's last bit, and
//! are kept until it is rounded. The *window* is the low bits of the shifted sum, which are all that the
//! shifter computes.

use crate::{
    chip::pipeline::{hold, stage},
    hdl::{BIT, Error, Module, Signal, bits_for, concat, ports, signed, unsigned},
    isa::Core,
    numerics::GUARD_BITS,
};

/// With more lanes than this, [`shift_by_masks`] takes less area than a plain shifter in each lane.
const MOST_LANES_WITH_PLAIN_SHIFTERS: usize = 2;
/// The aligned sum has two bits above its window, and adding the addend can carry into a third.
const HEADROOM_BITS: u32 = 3;

/// The Verilog's comment on the two bits above the window of an aligned sum.
pub(super) const ABOUT_LARGE_SUMS: &str = "The shifter gives only a window of the sum's low bits. A sum that does \
    not fit the window will saturate, so its value need not be exact. The bits above the window only keep it so \
    large that no addend can bring it back into range.";

ports! {
    parameters(chip: &Core);
    /// Cycle 0: the inputs from `sum` to `offset` are valid.
    input align: BIT, if chip.gates_idle_logic;
    input sum: signed(chip.sum_bits());
    /// Inverts the sum's bits. The array has started such a sum at -1, so this negates it.
    input negate: BIT;
    input sum_shift: unsigned(sum_shift_bits(chip));
    input addend: signed(chip.word_bits);
    input addend_shift: unsigned(addend_shift_bits(chip));
    /// Added to the guard bits: 0 rounds down, a half rounds to nearest, and noise rounds stochastically.
    input offset: unsigned(GUARD_BITS);
    /// Cycle 1: the aligned values are valid.
    input add: BIT, if chip.gates_idle_logic;
    /// Cycle 1: a mask with ones from the sign bit of the result's format upwards. It sets where the total
    /// saturates.
    input beyond: unsigned(total_bits(chip));
    output total: signed(total_bits(chip));
    output saturated: BIT;
}

/// The width of a total: a result that still has its guard bits.
pub fn total_bits(chip: &Core) -> u32 {
    chip.word_bits + GUARD_BITS
}

pub fn sum_shift_bits(chip: &Core) -> u32 {
    bits_for((chip.sum_bits() + chip.lift_bits()) as usize - 1)
}

pub fn addend_shift_bits(chip: &Core) -> u32 {
    bits_for((chip.word_bits + chip.lift_bits()) as usize - 1)
}

pub fn round(chip: &Core) -> Result<Unit, Error> {
    let lift = chip.lift_bits();
    let aligned_bits = chip.aligned_bits();
    let m = Module::new(
        format!("{}_round", chip.name),
        format!(
            "total = saturate((sum << {lift} >> sum_shift) + (addend << {lift} >> addend_shift) + offset)\n\
             The shifts bring the sum and the addend to the result's binary point, with {GUARD_BITS} guard \
             bits below it. The sum comes in cycle 0, and the outputs are ready in cycle 2."
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { sum, addend, addend_shift, beyond, .. } = ports;
    stage("aligning", ports.align);
    stage("adding", ports.add);

    let signed_sum = m.wire("signed_sum", ports.negate.mux(!sum, sum));
    let (window, is_beyond) = shift_into_window(signed_sum.shifted_up(lift), ports.sum_shift, aligned_bits);
    m.comment(ABOUT_LARGE_SUMS);
    let aligned_sum = concat(&[signed_sum.msb(), signed_sum.msb() ^ is_beyond, window]).as_signed();
    let aligned_sum = hold("aligned_sum", ports.align, aligned_sum);
    let shifted_addend = if chip.lanes <= MOST_LANES_WITH_PLAIN_SHIFTERS {
        m.wire("shifted_addend", addend.shifted_up(lift) >> addend_shift).resize(aligned_bits)
    } else {
        shift_by_masks(addend, lift, addend_shift, aligned_bits)
    };
    let aligned_addend = hold("aligned_addend", ports.align, shifted_addend);
    let held_offset = hold("held_offset", ports.align, ports.offset);

    let exact_bits = aligned_bits + HEADROOM_BITS;
    let parts = m.wire("parts", aligned_sum.resize(exact_bits) + aligned_addend.resize(exact_bits));
    let exact = m.wire("exact", parts + held_offset.resize(exact_bits).as_signed());
    let overflows = overflows(exact, beyond);
    let limit = exact.msb().mux(beyond, !beyond).as_signed();
    ports.total.drive(hold("total", ports.add, overflows.mux(limit, exact.resize(total_bits(chip)))));
    ports.saturated.drive(hold("saturated", ports.add, overflows));
    ports.finish()
}

/// Whether `exact` does not fit its format. `beyond` has ones from that format's sign bit upwards.
pub(super) fn overflows<'m>(exact: Signal<'m>, beyond: Signal<'m>) -> Signal<'m> {
    let m = exact.module();
    m.comment("The value fits its format if every bit that `beyond` marks equals the sign.");
    let differs_from_sign =
        m.wire("differs_from_sign", exact.as_unsigned() ^ exact.msb().repeat(exact.bits()));
    m.wire("overflows", (differs_from_sign & beyond.as_signed().resize(exact.bits()).as_unsigned()).any())
}

/// Saturates a signed value to `bits` bits.
pub fn clamp(value: Signal<'_>, bits: u32) -> Signal<'_> {
    clamp_and_extend(value, bits, bits)
}

/// Saturates a signed value to `bits` bits, and extends its sign to `width` bits.
pub fn clamp_and_extend(value: Signal<'_>, bits: u32, width: u32) -> Signal<'_> {
    if value.bits() <= bits {
        return value.resize(width);
    }
    let sign_and_above = value.slice(bits - 1, value.bits() - bits + 1);
    let limit = concat(&[value.msb().repeat(width - bits + 1), (!value.msb()).repeat(bits - 1)]).as_signed();
    let fits = sign_and_above.all() | !sign_and_above.any();
    fits.mux(value.resize(width), limit)
}

/// Returns the low `bits` of `value >> shift`, and whether any higher bit differs from the sign.
///
/// It is a barrel shifter with the longest step first. After each step it drops the bits that the remaining
/// steps cannot bring into the window, so each step has fewer multiplexers than the step before.
pub(super) fn shift_into_window<'m>(
    value: Signal<'m>,
    shift: Signal<'m>,
    bits: u32,
) -> (Signal<'m>, Signal<'m>) {
    let m = value.module();
    let sign = value.msb();
    let mut rest = value;
    let mut losses = Vec::new();
    m.comment(
        "A right shifter, with its longest step first. `lost_at_N` says that the step of N bits has dropped \
         a high bit that differs from the sign.",
    );
    for step in (0..shift.bits()).rev() {
        let distance = 1 << step;
        let is_taken = shift.bit(step);
        let kept = rest.bits().min(bits + distance - 1);
        if kept < rest.bits() {
            let dropped = rest.slice(kept, rest.bits() - kept);
            let is_lost = !is_taken & dropped.ne(sign.repeat(dropped.bits()));
            losses.push(m.wire(format!("lost_at_{distance}"), is_lost));
        }
        let extended = match (kept + distance).saturating_sub(rest.bits()) {
            0 => rest,
            more => concat(&[sign.repeat(more), rest]),
        };
        let shifted = is_taken.mux(extended.slice(distance, kept), rest.slice(0, kept));
        rest = m.wire(format!("sum_after_{distance}"), shifted);
    }
    (rest, m.wire("is_beyond", concat(&losses).any()))
}

/// The low `bits` of `value << lift >> shift`, made by a rotation and two masks.
///
/// The masks depend only on `shift`, which all lanes share, so synthesis builds them once. Each lane then
/// needs only a rotator as wide as `value`, in place of a shifter as wide as the result.
fn shift_by_masks<'m>(value: Signal<'m>, lift: u32, shift: Signal<'m>, bits: u32) -> Signal<'m> {
    let m = value.module();
    let period = value.bits().next_power_of_two();
    let mut rotated = value.resize(period).as_unsigned();
    m.comment(
        "The addend is shifted by rotating it and laying copies side by side. Two masks then clear the bits \
         below the right copy, and put the sign above it. All lanes have the same masks, so synthesis can \
         share them.",
    );
    for step in 0..period.ilog2() {
        let distance = 1 << step;
        let low = rotated.slice(0, distance);
        let high = rotated.slice(distance, period - distance);
        rotated = m.wire(format!("addend_by_{distance}"), shift.bit(step).mux(concat(&[low, high]), rotated));
    }
    // The copies are cut so that, with no shift, one of them starts at bit `lift`.
    let first = lift.next_multiple_of(period) - lift;
    let copies = m.wire("addend_copies", rotated.repeat((first + bits).div_ceil(period))).slice(first, bits);
    let ones_from = |name: &str, place: u32| {
        let ones = (!m.constant(unsigned(bits.saturating_sub(place).max(1)), 0)).as_signed();
        m.wire(name, ones.shifted_up(place) >> shift).slice(0, bits)
    };
    let is_value = ones_from("from_lowest_bit", lift);
    let is_sign = ones_from("from_sign_bit", lift + period - 1);
    ((is_sign & value.msb().repeat(bits)) | (!is_sign & is_value & copies)).as_signed()
}

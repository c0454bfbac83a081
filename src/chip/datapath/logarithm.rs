//! The base-2 logarithm. The chip divides and takes square roots by a logarithm followed by a power of two.
//!
//! The unit gives `offset - log2(total)`, where the *total* is a saturated sum and the *offset* a constant of
//! the instruction. It is part of write-back, which turns exact sums into stored results.

use super::{
    round::{clamp_and_extend, total_bits},
    table::table,
};
use crate::{
    hdl::{BIT, Error, Module, Signal, Type, bits_for, concat, ports, signed, unsigned},
    isa::Core,
    numerics::Tables,
};

/// The subtraction keeps this many fraction bits more than its result: one because the lookup table of `log2`
/// has one more, and one for halving.
const EXTRA_FRACTION_BITS: u32 = 2;
/// The offset's integer bits, with its sign.
const OFFSET_INTEGER_BITS: u32 = 8;
/// Where the unit has a register, this many steps of the search for the top bit are decided in parallel. That
/// costs gates and shortens the longest path, which an FPGA needs.
const PARALLEL_STEPS: u32 = 3;

ports! {
    parameters(chip: &Core);
    /// It is never negative. Zero counts as one.
    input total: signed(total_bits(chip));
    /// Halves the logarithm, for a square root.
    input halve: BIT;
    /// It has two more fraction bits than the result.
    input offset: signed(offset_bits(chip));
    /// The inputs are valid. The result follows one cycle later.
    input valid: BIT, if chip.write_back.pipelines_logarithm;
    output result: result_type(chip);
}

pub fn offset_bits(chip: &Core) -> u32 {
    OFFSET_INTEGER_BITS + Tables::log_fraction_for(chip.operand_bits) + EXTRA_FRACTION_BITS
}

/// A pipelined unit's result goes straight to write-back's output. It is already as wide as a word, since a
/// simulator would otherwise evaluate a sign extension in every cycle.
pub fn result_type(chip: &Core) -> Type {
    let log_bits = chip.tables().log_format().bits;
    signed(if chip.write_back.pipelines_logarithm { chip.word_bits.max(log_bits) } else { log_bits })
}

pub fn logarithm(chip: &Core) -> Result<Unit, Error> {
    let timing =
        if chip.write_back.pipelines_logarithm { "has one register stage" } else { "is combinational" };
    let m = Module::new(
        format!("{}_logarithm", chip.name),
        format!(
            "result = offset - log2(total), or with `halve` offset - log2(total) / 2. The unit {timing}.\n\
             The position of the total's highest set bit is the logarithm's integer part. The bits below \
             that one index a table, which gives the fraction."
        ),
    );
    let ports = Ports::declare(&m, chip);
    if let Some(valid) = ports.valid {
        m.stage("searching", valid);
    }
    let tables = chip.tables();

    let normalised = normalise(ports.total, ports.valid);
    let fraction_bits = tables.log_fraction + 1;
    let top_bit = normalised.value.bits() - 1;
    let leading = m.wire("leading", normalised.value.slice(top_bit - fraction_bits, fraction_bits));
    let fraction = table(chip, "log2_fraction", leading, unsigned(fraction_bits + 1), &tables.log2)?;

    let bits = ports.offset.bits() + 1;
    let whole = m.wire("place", concat(&normalised.position)).shifted_up(fraction_bits).resize(bits);
    let fraction = fraction.resize(bits);
    let aligned = |log| align_with_offset(ports.halve, log);
    let difference = match ports.valid {
        Some(valid) => {
            let without_whole = ports.offset.resize(bits) - aligned(m.wire("whole", whole));
            m.comment(
                "The integer part is subtracted while the table is read, and the fraction one cycle later.",
            );
            m.delay_when("without_whole", valid, without_whole)
                - m.delay_when("held_fraction", valid, aligned(fraction))
        }
        None => ports.offset.resize(bits) - aligned(m.wire("log2", whole + fraction)),
    };
    let difference = m.wire("difference", difference);
    let result = difference.slice(EXTRA_FRACTION_BITS, bits - EXTRA_FRACTION_BITS).as_signed();
    ports.result.drive(clamp_and_extend(result, tables.log_format().bits, result_type(chip).bits()));
    ports.finish()
}

/// A logarithm has one fraction bit fewer than the offset, so a shift left aligns it. Without the shift it is
/// halved.
fn align_with_offset<'m>(halve: Signal<'m>, log: Signal<'m>) -> Signal<'m> {
    halve.mux(log, log << 1).as_signed()
}

/// The state of a binary search for the highest set bit of a value.
struct Search<'m> {
    /// The value, shifted left past the leading zeros that have been found.
    value: Signal<'m>,
    /// The bits of the highest set bit's position that have been decided, the most significant first.
    position: Vec<Signal<'m>>,
}

/// Shifts `total` left until its highest set bit is at the top. A total of zero gets position 0, as a total
/// of one does.
fn normalise<'m>(total: Signal<'m>, valid: Option<Signal<'m>>) -> Search<'m> {
    let m = total.module();
    let magnitude_bits = total.bits() - 1;
    let steps = bits_for(magnitude_bits as usize - 1);
    m.comment(
        "A binary search for the highest set bit. `after_N` has been shifted left by N bits if those were \
         zero.",
    );
    let mut value = m.wire("magnitude", total.slice(0, magnitude_bits).resize(1 << steps));
    let mut position = Vec::new();
    let mut steps_left = steps;
    while steps_left > 0 {
        let is_first = steps_left == steps;
        let steps_now = if valid.is_some() { steps_left.min(PARALLEL_STEPS) } else { 1 };
        let padding = if is_first { value.bits() - magnitude_bits } else { 0 };
        let found = search(value, padding, 0, 1 << (steps_left - 1), steps_now);
        // Few results take a logarithm. For the others, zeros keep the later steps and the table from
        // switching.
        let shifted = valid.filter(|_| is_first).map_or(found.value, |valid| valid.mux(found.value, 0));
        steps_left -= steps_now;
        value = m.wire(format!("after_{}", 1 << steps_left), shifted);
        position.extend(found.position);
    }
    Search { value, position }
}

/// Takes `steps` steps of the search in parallel.
///
/// The top `skipped` bits of `value` are assumed to be zero, and the first step tests the `distance` bits
/// below them. Both outcomes of that test are searched further, and the test chooses between their results.
/// The top `padding` bits of `value` are constant zeros.
fn search(value: Signal<'_>, padding: u32, skipped: u32, distance: u32, steps: u32) -> Search<'_> {
    let m = value.module();
    if steps == 0 {
        return Search { value: value << skipped, position: Vec::new() };
    }
    let search_on = |skipped| search(value, padding, skipped, distance / 2, steps - 1);
    // A test of nothing but padding is decided here. Verilator 5.006 miscompiles a choice between two bits if
    // it finds out only late that one of them is constant.
    if skipped + distance <= padding {
        let mut lower = search_on(skipped + distance);
        lower.position.insert(0, m.low());
        return lower;
    }
    let name =
        if skipped == 0 { format!("in_top_{distance}") } else { format!("in_{distance}_below_{skipped}") };
    let known_zeros = padding.saturating_sub(skipped);
    let is_in_upper =
        m.wire(name, value.slice(value.bits() - skipped - distance, distance - known_zeros).any());
    let upper = search_on(skipped);
    let lower = search_on(skipped + distance);

    let mut shifted = is_in_upper.mux(upper.value, lower.value);
    // A wire for each choice among four shifts keeps the Verilog's expressions short.
    if steps == 2 {
        shifted = m.wire(format!("top_of_{}_below_{skipped}", 2 * distance), shifted);
    }
    let later_bits =
        upper.position.iter().zip(&lower.position).map(|(&upper, &lower)| is_in_upper.mux(upper, lower));
    Search { value: shifted, position: [is_in_upper].into_iter().chain(later_bits).collect() }
}

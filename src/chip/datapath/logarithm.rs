//! The base-2 logarithm, which stands in for division and the square root.

use super::{round::clamp_within, table::table};
use crate::{
    hdl::{BIT, Definition, Error, Module, Signal, Type, bits_for, concat, signed, unsigned},
    isa::Core,
    numerics::{GUARD_BITS, Tables},
};

pub fn offset_bits(chip: &Core) -> u32 {
    Tables::log_fraction_for(chip.operand_bits) + 10
}

/// With no register behind it, a narrower result would cost a simulator one more wire in every cycle.
pub fn result_type(chip: &Core) -> Type {
    let log_bits = chip.tables().log_format().bits;
    signed(if chip.write_back.pipelines_logarithm { chip.word_bits.max(log_bits) } else { log_bits })
}

pub fn logarithm(chip: &Core) -> Result<Definition, Error> {
    let timing = match chip.write_back.pipelines_logarithm {
        true => "\nThe inputs come with `valid`, and the result a cycle later.",
        false => " No register.",
    };
    let m = Module::new(
        format!("{}_logarithm", chip.name),
        format!(
            "result = offset - log2(total), or half that logarithm for a square root.{timing}\n\
         The place of the top bit gives the integer part, and a table of the next bits the fraction.\n\
         A total of zero counts as one. The total is never negative."
        ),
    );
    let (tables, magnitude_bits) = (chip.tables(), chip.word_bits + GUARD_BITS - 1);
    let total = m.input("total", signed(magnitude_bits + 1));
    let halve = m.input("halve", BIT);
    m.comment("With two more fraction bits than the result.");
    let offset = m.input("offset", signed(offset_bits(chip)));
    let valid = chip.write_back.pipelines_logarithm.then(|| m.input("valid", BIT));
    valid.into_iter().for_each(|valid| m.stage("searching", valid));

    // A binary search for the top bit, which moves it to the top. Zero ends where one does.
    let steps = bits_for(magnitude_bits as usize - 1);
    let mut rest = m.wire("magnitude", total.slice(0, magnitude_bits).resize(1 << steps));
    let mut place = Vec::new();
    let mut steps_left = steps;
    while steps_left > 0 {
        // Taking several steps at once costs gates and saves time, which an FPGA needs.
        let at_once = if chip.write_back.pipelines_logarithm { steps_left.min(3) } else { 1 };
        let padding = if steps_left == steps { rest.bits() - magnitude_bits } else { 0 };
        let (shifted, found) = search(rest, padding, 0, 1 << (steps_left - 1), at_once);
        // Few results take a logarithm. For the others, the rest of the search and the table rest.
        let shifted = valid.filter(|_| steps_left == steps).map_or(shifted, |valid| valid.mux(shifted, 0));
        steps_left -= at_once;
        rest = m.wire(format!("after_{}", 1 << steps_left), shifted);
        place.extend(found);
    }
    let fraction_bits = tables.log_fraction + 1;
    let leading = m.wire("leading", rest.slice(rest.bits() - 1 - fraction_bits, fraction_bits));
    let fraction = table(chip, "log2_fraction", leading, unsigned(fraction_bits + 1), &tables.log2);

    let bits = offset.bits() + 1;
    let (whole, fraction) =
        (m.wire("place", concat(&place)).shifted_up(fraction_bits).resize(bits), fraction.resize(bits));
    let scaled = |log| in_result_units(halve, log);
    let difference = match valid {
        Some(valid) => {
            let without_whole = offset.resize(bits) - scaled(m.wire("whole", whole));
            m.comment("The integer part is taken off while the table is read.");
            m.delay_when("without_whole", valid, without_whole)
                - m.delay_when("held_fraction", valid, scaled(fraction))
        }
        None => offset.resize(bits) - scaled(m.wire("log2", whole + fraction)),
    };
    let difference = m.wire("difference", difference);
    let (log_bits, width) = (tables.log_format().bits, result_type(chip).bits());
    m.output("result", clamp_within(difference.slice(2, bits - 2).as_signed(), log_bits, width));
    m.finish_lean()
}

fn in_result_units<'m>(halve: Signal<'m>, log: Signal<'m>) -> Signal<'m> {
    halve.mux(log, log << 1).as_signed()
}

/// `steps` steps of the search, the first of them `distance` long, in `value` without its top `skipped` bits.
/// Its top `padding` bits are zero. Gives the shifted value, and the bits of the place.
fn search(
    value: Signal<'_>,
    padding: u32,
    skipped: u32,
    distance: u32,
    steps: u32,
) -> (Signal<'_>, Vec<Signal<'_>>) {
    if steps == 0 {
        return (if skipped == 0 { value } else { value << skipped }, Vec::new());
    }
    // Verilator 5.006 miscompiles a choice between two bits if it finds out late that one is constant.
    if skipped + distance <= padding {
        let (low, low_place) = search(value, padding, skipped + distance, distance / 2, steps - 1);
        return (low, [value.module().constant(BIT, 0)].into_iter().chain(low_place).collect());
    }
    let name =
        if skipped == 0 { format!("in_top_{distance}") } else { format!("in_{distance}_below_{skipped}") };
    let known_zeros = padding.saturating_sub(skipped);
    let found = value
        .module()
        .wire(name, value.slice(value.bits() - skipped - distance, distance - known_zeros).any());
    let [(high, high_place), (low, low_place)] =
        [skipped, skipped + distance].map(|skipped| search(value, padding, skipped, distance / 2, steps - 1));
    let lower_bits = high_place.into_iter().zip(low_place).map(|(high, low)| found.mux(high, low));
    let is_halfway = steps == 2;
    let shifted = found.mux(high, low);
    let shifted = if is_halfway {
        value.module().wire(format!("top_of_{}_below_{skipped}", 2 * distance), shifted)
    } else {
        shifted
    };
    (shifted, [found].into_iter().chain(lower_bits).collect())
}

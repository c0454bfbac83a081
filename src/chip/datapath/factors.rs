//! Turns the operands of any term into two factors and a shift, so that one multiplier serves them all.

use super::table::table;
use crate::{
    chip::{indices::index_type, pipeline::isolate},
    hdl::{BIT, Definition, Error, Module, Signal, bundle, concat, signed, unsigned},
    isa::Core,
    numerics::{LOG_INTEGER_BITS, Tables},
};

bundle! {
    /// Which term the operands are for.
    TermFlags(chip: &Core) {
        /// What a one-hot term compares its token with.
        index: index_type(chip),
        is_one_hot: BIT,
        is_power: BIT,
        is_exp: BIT,
        is_gelu: BIT,
        is_slope: BIT,
        /// The fraction bits of GELU's input.
        gelu_shift: unsigned(TermFlags::SHIFT_BITS),
    }
}

impl TermFlags<'_> {
    pub const SHIFT_BITS: u32 = 5;
}

/// Whether the token id in the low bits of `a` is `index`.
pub fn matches<'m>(chip: &Core, a: Signal<'m>, index: Signal<'m>) -> Signal<'m> {
    let id_bits = if chip.wide_ids { chip.word_bits } else { chip.operand_bits };
    let bits = id_bits.max(index.bits());
    a.slice(0, id_bits).resize(bits).eq(index.resize(bits))
}

pub fn factors(chip: &Core) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_factors", chip.name),
        "The factors of one lane's term, with no register. The term is factor_a * factor_b, or for a\n\
         power of two factor_a * mantissa * 2^octave.\n\
         \x20 product, max   a * b\n\
         \x20 one-hot        (a == index) * b\n\
         \x20 scale          a * 2^b        the fraction of b by table, its integer part as the octave\n\
         \x20 exp            1 * 2^(a + b)  likewise\n\
         \x20 GELU           a * table(b)   where the chip has that option",
    );
    let (tables, (a_bits, b_bits)) = (chip.tables(), chip.vector_bits());
    let (a, b) = (m.input("a", signed(a_bits)), m.input("b", signed(b_bits)));
    let flags @ TermFlags { index, is_one_hot, is_power, is_exp, .. } = TermFlags::inputs(&m, "", chip);

    let (log_bits, fraction) = (tables.log_format().bits, tables.log_fraction);
    let [log_a, log_b] = [a, b].map(|log| log.resize(log_bits).resize(log_bits + 1));
    let exponent = m.wire("exponent", is_exp.mux(log_a, 0) + log_b);
    let out_of_range = m.wire("out_of_range", exponent.msb() ^ exponent.bit(log_bits - 1));
    // The same either way. A wire with one reader can be skipped by a simulator while the table rests.
    let beyond = if chip.gates_idle_logic { !exponent.bit(log_bits - 1) } else { out_of_range };
    let underflows = m.wire("underflows", beyond & exponent.msb());
    m.comment("The exponent, saturated, plus 8.");
    let biased = concat(&[!exponent.bit(log_bits - 1), exponent.slice(0, log_bits - 1)]);
    let biased = m.wire("biased", isolate(chip, is_power, biased | out_of_range.repeat(log_bits)));
    let mantissa_type = unsigned(tables.exp2_fraction() + 1);
    let mantissa = table(
        chip,
        "exp2_mantissa",
        m.wire("fraction", biased.slice(0, fraction)),
        mantissa_type,
        &tables.exp2,
    );
    m.output("octave", biased.slice(fraction, LOG_INTEGER_BITS));

    let one_or_zero = m.wire("one_or_zero", is_exp.mux(!underflows, matches(chip, a, index)));
    m.output("factor_a", (is_exp | is_one_hot).mux(one_or_zero.resize(a_bits).as_signed(), a));
    m.output("factor_b", if chip.gelu { gelu(chip, &tables, b, flags) } else { b });
    m.output("mantissa", mantissa);
    m.finish_lean()
}

/// `b`, or for GELU and its slope the table's entry for `b`.
fn gelu<'m>(chip: &Core, tables: &Tables, b: Signal<'m>, flags: TermFlags<'m>) -> Signal<'m> {
    let (m, format) = (b.module(), tables.gelu_index);
    let TermFlags { is_gelu, is_slope, gelu_shift: shift, .. } = flags;
    m.comment("`gelu_shift` is the number of b's fraction bits.");
    let position = m.wire("gelu_position", b.shifted_up(format.fraction as u32) >> shift);
    let clamped = m.wire("gelu_clamped", super::round::clamp(position, format.bits));
    let entry = m.wire("gelu_entry", concat(&[!clamped.msb(), clamped.slice(0, format.bits - 1)]));
    let entry_type = signed(tables.gelu_format.bits);
    let gate = table(chip, "gelu_gate", entry, entry_type, &tables.gelu_gate);
    let slope = table(chip, "gelu_slope", entry, entry_type, &tables.gelu_slope);
    is_gelu.mux(m.wire("gelu_factor", is_slope.mux(slope, gate)).resize(b.bits()), b)
}

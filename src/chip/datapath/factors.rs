//! Turns the operands of any term into two factors and a shift, so that one multiplier serves every kind of
//! term.
//!
//! A *term* is what an instruction sums: `a * b`, the one-hot `(a == index) * b`, the scale `a * 2^b`, the
//! exp `2^(a + b)`, or `a` times a function of `b` for GELU. A lookup table gives a power of two's
//! *mantissa*, and the shift is its *octave*.

use super::{round::clamp, table::table};
use crate::{
    chip::indices::index_type,
    hdl::{BIT, Error, Module, Signal, Type, bundle, concat, ports, signed, unsigned},
    isa::Core,
    numerics::{LOG_INTEGER_BITS, Tables},
};

bundle! {
    /// Which kind of term the operands are for. With no flag set, the term is a plain product.
    TermFlags(chip: &Core) {
        /// The loop index that a one-hot term compares its token with.
        index: index_type(chip);
        is_one_hot: BIT;
        /// The term is a * 2^b or 2^(a + b).
        is_power: BIT;
        /// The term is 2^(a + b).
        is_exp: BIT;
    }
}

bundle! {
    /// The same, for the terms that only a chip with GELU has.
    GeluFlags() {
        /// The term is a * gelu(b) / b, or with `is_slope` a * gelu'(b).
        is_gelu: BIT;
        is_slope: BIT;
        /// How many fraction bits b has.
        gelu_shift: unsigned(5);
    }
}

ports! {
    parameters(chip: &Core);
    input a: signed(chip.vector_bits().0);
    input b: signed(chip.vector_bits().1);
    /// The loop index that a one-hot term compares its token with.
    input index: index_type(chip);
    input is_one_hot: BIT;
    /// The term is a scale or an exp. For other terms the table's address stays at zero, to save power.
    input is_power: BIT, if chip.gates_idle_logic;
    input is_exp: BIT;
    inputs gelu: GeluFlags(), if chip.gelu;
    /// The integer part of the biased exponent.
    output octave: unsigned(LOG_INTEGER_BITS);
    output factor_a: signed(chip.vector_bits().0);
    output factor_b: signed(chip.vector_bits().1);
    /// 2 to the power of the exponent's fraction.
    output mantissa: mantissa_type(&chip.tables());
}

/// A mantissa is at least 1 and less than 2, so it has one integer bit.
fn mantissa_type(tables: &Tables) -> Type {
    unsigned(tables.exp2_fraction() + 1)
}

/// Whether the token ID in the low bits of `a` equals `index`.
pub fn is_token<'m>(chip: &Core, a: Signal<'m>, index: Signal<'m>) -> Signal<'m> {
    let id_bits = if chip.wide_ids { chip.word_bits } else { chip.operand_bits };
    let bits = id_bits.max(index.bits());
    a.slice(0, id_bits).resize(bits).eq(index.resize(bits))
}

pub fn factors(chip: &Core) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_factors", chip.name),
        "Combinational logic that turns one lane's operands into factors. The term is factor_a * factor_b. \
         For a power of two it is factor_a * mantissa * 2^octave.\n\
         \x20 product, max   a * b\n\
         \x20 one-hot        (a == index) * b\n\
         \x20 scale          a * 2^b        b's fraction gives the mantissa, and its integer part the octave\n\
         \x20 exp            1 * 2^(a + b)  the same, for the sum of a and b\n\
         \x20 GELU           a * table(b)   only on a chip with GELU",
    );
    let ports = Ports::declare(&m, chip);
    let Ports { a, b, is_exp, .. } = ports;
    let tables = chip.tables();

    // The exponent has one bit more than a logarithm, so that the sum of two logarithms cannot wrap.
    let log_bits = tables.log_format().bits;
    let [log_a, log_b] = [a, b].map(|log| log.resize(log_bits).resize(log_bits + 1));
    let exponent = m.wire("exponent", is_exp.mux(log_a, 0) + log_b);
    let out_of_range = m.wire("out_of_range", exponent.msb() ^ exponent.bit(log_bits - 1));
    // For a negative exponent both branches below are equal. The first leaves `out_of_range` with only the
    // table of `2^x` as its reader, so that a simulator can skip it while the table is idle.
    let is_too_low = if ports.is_power.is_some() { !exponent.bit(log_bits - 1) } else { out_of_range };
    let underflows = m.wire("underflows", is_too_low & exponent.msb());
    m.comment(
        "Inverting the sign bit adds 8, which makes the exponent unsigned. An exponent out of range gives \
         all ones.",
    );
    let biased = concat(&[!exponent.bit(log_bits - 1), exponent.slice(0, log_bits - 1)]);
    let biased = biased | out_of_range.repeat(log_bits);
    let biased = m.wire("biased", ports.is_power.map_or(biased, |is_power| is_power.mux(biased, 0)));
    let fraction = m.wire("fraction", biased.slice(0, tables.log_fraction));
    let mantissa = table(chip, "exp2_mantissa", fraction, mantissa_type(&tables), &tables.exp2)?;
    ports.octave.drive(biased.slice(tables.log_fraction, LOG_INTEGER_BITS));

    let one_or_zero = m.wire("one_or_zero", is_exp.mux(!underflows, is_token(chip, a, ports.index)));
    ports.factor_a.drive((is_exp | ports.is_one_hot).mux(one_or_zero.resize(a.bits()).as_signed(), a));
    ports.factor_b.drive(match ports.gelu {
        Some(flags) => gelu_or_b(chip, &tables, b, flags)?,
        None => b,
    });
    ports.mantissa.drive(mantissa);
    ports.finish()
}

/// The entry for `b` in the table of GELU or of its slope, if the term is one of those. Otherwise `b` itself.
fn gelu_or_b<'m>(
    chip: &Core,
    tables: &Tables,
    b: Signal<'m>,
    flags: GeluFlags<'m>,
) -> Result<Signal<'m>, Error> {
    let m = b.module();
    let index_format = tables.gelu_index;
    m.comment("b is shifted to the binary point of the tables' index, saturated, and made unsigned.");
    let position = m.wire("gelu_position", b.shifted_up(index_format.fraction as u32) >> flags.gelu_shift);
    let clamped = m.wire("gelu_clamped", clamp(position, index_format.bits));
    let entry = m.wire("gelu_entry", concat(&[!clamped.msb(), clamped.slice(0, index_format.bits - 1)]));
    let entry_type = signed(tables.gelu_format.bits);
    let gate = table(chip, "gelu_gate", entry, entry_type, &tables.gelu_gate)?;
    let slope = table(chip, "gelu_slope", entry, entry_type, &tables.gelu_slope)?;
    let factor = m.wire("gelu_factor", flags.is_slope.mux(slope, gate));
    Ok(flags.is_gelu.mux(factor.resize(b.bits()), b))
}

//! A single-port RAM of any size, made of the process's macros.

use super::RamCore;
use crate::{
    hdl::{BIT, Definition, Error, Module, bits_for, concat, unsigned},
    process::{Process, RamMacro, Rams, Tiling, Width},
};

pub fn macros_of(chip: &RamCore) -> &'static Rams {
    process_of(chip).rams.as_ref().expect("the kind of machine was chosen for its process")
}

fn process_of(chip: &RamCore) -> &'static Process {
    chip.macro_process.expect("only RAMs that are made of macros ask for their process")
}

/// Its ports are those of `single_port_ram.v`. Its instances are `macro_0` and so on.
pub fn macro_ram(chip: &RamCore, words: usize, bits: u32, parts: u32) -> Result<Definition, Error> {
    let rams = macros_of(chip);
    let Tiling { kind, deep, wide } = rams.tiling(words, bits);
    let m = Module::new(
        format!("{}_ram_{words}x{bits}", chip.name),
        format!(
            "{words} words of {bits} bits in {}, {deep} deep and {wide} wide.\n\
             It reads or writes in a cycle. `read_data` comes one cycle after `read`.",
            kind.name
        ),
    );
    let (write, read) = (m.input("write", unsigned(parts)), m.input("read", BIT));
    let (address, data) =
        (m.input("address", unsigned(bits_for(words - 1))), m.input("write_data", unsigned(bits)));
    let (within, all_bits) = (bits_for(kind.words - 1), wide as u32 * kind.bits);

    let writes = m.wire("writes", write.any());
    let by_part = Vec::from_iter((0..parts).rev().map(|part| write.bit(part).repeat(bits / parts)));
    let (mask, data) =
        (m.wire("mask", concat(&by_part).resize(all_bits)), m.wire("data", data.resize(all_bits)));
    let level = (deep > 1).then(|| m.wire("level", address.slice(within, address.bits() - within)));
    let (definition, [clock, enable, writing, reading, place, data_in, bit_mask, data_out]) =
        (ports_of(process_of(chip), rams, kind), rams.ports);
    let levels = Vec::from_iter((0..deep).map(|number| {
        let is_used = level.map_or(read | writes, |level| (read | writes) & level.eq(number));
        let is_used = m.wire(format!("uses_level_{number}"), is_used);
        let columns = (0..wide).rev().map(|column| {
            let unit = m.instance(format!("macro_{}", number * wide + column), &definition);
            let [own_data, own_mask] =
                [data, mask].map(|all| all.slice(column as u32 * kind.bits, kind.bits));
            unit.connect(clock, m.clock()).connect(enable, is_used);
            unit.connect(writing, writes).connect(reading, !writes).connect(place, address.resize(within));
            unit.connect(data_in, own_data).connect(bit_mask, own_mask);
            rams.tied.iter().fold(unit, |unit, &(port, is_high, _)| unit.connect(port, u32::from(is_high)));
            unit.output(data_out)
        });
        concat(&Vec::from_iter(columns)).resize(bits)
    }));
    m.output("read_data", level.map_or(levels[0], |level| m.delay("read_level", level).select(&levels)));
    m.finish()
}

fn ports_of(process: &Process, rams: &Rams, kind: &RamMacro) -> Definition {
    let (address, data) = (unsigned(bits_for(kind.words - 1)), unsigned(kind.bits));
    let verilog = (rams.model.replace("__NAME__", kind.name))
        .replace("__ADDRESS_BITS__", &address.bits().to_string())
        .replace("__BITS__", &kind.bits.to_string())
        .replace("__CELL_MACRO__", process.cell_macro);
    let tied = rams.tied.iter().map(|&(port, _, width)| match width {
        Width::Bit => (port, BIT),
        Width::Address => (port, address),
        Width::Data => (port, data),
    });
    let [inputs @ .., output] = rams.ports;
    let inputs = inputs.into_iter().zip([BIT, BIT, BIT, BIT, address, data, data]).chain(tied);
    Definition::external(kind.name, verilog, &Vec::from_iter(inputs), &[(output, data)])
}

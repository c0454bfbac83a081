//! A single-port RAM of any size, made of the process's macros.
//!
//! A *macro* is a block of RAM that the foundry has laid out.

use super::RamCore;
use crate::{
    hdl::{BIT, Definition, Error, Module, RamShape, bits_for, concat, ports, unsigned},
    process::{MacroTiling, Process, RamMacro, Rams, Width},
};

ports! {
    parameters(shape: RamShape);
    /// A write enable for each part of the word.
    input write: unsigned(shape.parts);
    input read: BIT;
    input address: unsigned(shape.address_bits());
    input write_data: unsigned(shape.word_bits);
    /// It comes one cycle after `read`.
    output read_data: unsigned(shape.word_bits);
}

pub fn macros_of(chip: &RamCore) -> &'static Rams {
    process_of(chip).rams.as_ref().expect("the kind of machine was chosen for its process")
}

fn process_of(chip: &RamCore) -> &'static Process {
    chip.macro_process.expect("only RAMs that are made of macros ask for their process")
}

/// A replacement for `single_port_ram.v`. The layout finds its macros by their names, `macro_0` and so on.
pub fn macro_ram(chip: &RamCore, shape: RamShape) -> Result<Unit, Error> {
    let RamShape { words, word_bits, parts } = shape;
    let rams = macros_of(chip);
    let MacroTiling { kind, deep, wide } = rams.tiling(words, word_bits);
    let m = Module::new(
        format!("{}_ram_{words}x{word_bits}", chip.name),
        format!(
            "A single-port RAM of {words} words of {word_bits} bits, which either reads or writes in a \
             cycle. It is made of {} macros: {wide} side by side in each level of addresses, and {deep} \
             deep.",
            kind.name
        ),
    );
    let ports = Ports::declare(&m, shape);
    let Ports { write, read, address, .. } = ports;
    let macro_address_bits = bits_for(kind.words - 1);
    let level_bits = wide as u32 * kind.bits;

    let writes = m.wire("writes", write.any());
    let mask_by_part = Vec::from_iter((0..parts).rev().map(|part| write.bit(part).repeat(word_bits / parts)));
    let mask = m.wire("mask", concat(&mask_by_part).resize(level_bits));
    let data = m.wire("data", ports.write_data.resize(level_bits));
    let level = (deep > 1)
        .then(|| m.wire("level", address.slice(macro_address_bits, address.bits() - macro_address_bits)));

    // Each process names its macros' ports differently, so these ports are connected by the names in its
    // table.
    let definition = macro_definition(process_of(chip), rams, kind);
    let [clock_port, enable_port, write_port, read_port, address_port, data_port, mask_port, output_port] =
        rams.ports;
    let level_data = Vec::from_iter((0..deep).map(|number| {
        let is_used = level.map_or(read | writes, |level| (read | writes) & level.eq(number));
        let is_used = m.wire(format!("uses_level_{number}"), is_used);
        let columns = (0..wide).rev().map(|column| {
            let instance = m.instance(format!("macro_{}", number * wide + column), &definition);
            let low_bit = column as u32 * kind.bits;
            instance.connect(clock_port, m.clock());
            instance.connect(enable_port, is_used);
            instance.connect(write_port, writes);
            instance.connect(read_port, !writes);
            instance.connect(address_port, address.resize(macro_address_bits));
            instance.connect(data_port, data.slice(low_bit, kind.bits));
            instance.connect(mask_port, mask.slice(low_bit, kind.bits));
            for &(port, is_high, _) in rams.tied {
                instance.connect(port, u32::from(is_high));
            }
            instance.output(output_port)
        });
        concat(&Vec::from_iter(columns)).resize(word_bits)
    }));
    ports
        .read_data
        .drive(level.map_or(level_data[0], |level| m.delay("read_level", level).select(&level_data)));
    ports.finish()
}

/// The ports of one macro, with the process's Verilog model of it.
fn macro_definition(process: &Process, rams: &Rams, kind: &RamMacro) -> Definition {
    let address = unsigned(bits_for(kind.words - 1));
    let data = unsigned(kind.bits);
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

//! Places a RAM. It is made of the process's macros, or is a hand-written module that a user or an FPGA
//! replaces.
//!
//! A *macro* is a block of RAM that the foundry has laid out. A *bank* is one of the RAMs that the data
//! memory reads side by side.

use super::RamCore;
use super::macro_ram::macro_ram;
use crate::hdl::{BIT, Definition, Error, Signal, bits_for, ports, unsigned};

const TWO_PORTS: &str = include_str!("../../../../rtl-templates/ram.v");
const ONE_PORT: &str = include_str!("../../../../rtl-templates/single_port_ram.v");

#[derive(Clone, Copy)]
pub struct RamShape {
    pub words: usize,
    pub word_bits: u32,
    /// A word has this many parts of equal width, each with its own write enable.
    pub parts: u32,
}

impl RamShape {
    pub fn address_bits(self) -> u32 {
        bits_for(self.words - 1)
    }
}

ports! {
    parameters(shape: RamShape, has_one_port: bool);
    input clk: BIT;
    input address: unsigned(shape.address_bits()), if has_one_port;
    input write_address: unsigned(shape.address_bits()), if !has_one_port;
    input read_address: unsigned(shape.address_bits()), if !has_one_port;
    input write: unsigned(shape.parts);
    input write_data: unsigned(shape.word_bits);
    input read: BIT;
    output read_data: unsigned(shape.word_bits);
}

/// What a RAM is asked to do. `write` has an enable for each part of a word. The addresses are cut to the
/// RAM's size.
pub struct RamAccess<'m> {
    pub write: Signal<'m>,
    pub write_address: Signal<'m>,
    pub write_data: Signal<'m>,
    pub read: Signal<'m>,
    pub read_address: Signal<'m>,
}

/// The name of the RAM module for `contents`, which is `bank` or `program`.
///
/// Single-port RAMs get a module for each use. An FPGA has only a few large single-port RAMs, and so replaces
/// only the banks' module with them.
pub fn module_name(chip: &RamCore, contents: &str) -> String {
    if chip.single_port { format!("{}_{contents}_ram", chip.name) } else { format!("{}_ram", chip.name) }
}

/// Places a RAM of so many words as the instance `name`, and returns its read data.
pub fn ram<'m>(
    chip: &RamCore,
    contents: &str,
    name: &str,
    words: usize,
    access: RamAccess<'m>,
) -> Result<Signal<'m>, Error> {
    let RamAccess { write, write_data, read, .. } = access;
    let m = read.module();
    let shape = RamShape { words, word_bits: write_data.bits(), parts: write.bits() };
    let write_address = access.write_address.resize(shape.address_bits());
    let read_address = access.read_address.resize(shape.address_bits());
    let inputs = Inputs {
        clk: m.clock(),
        address: chip
            .single_port
            .then(|| m.wire(format!("{name}_address"), write.any().mux(write_address, read_address))),
        write_address: (!chip.single_port).then_some(write_address),
        read_address: (!chip.single_port).then_some(read_address),
        write,
        write_data,
        read,
    };
    let unit = match chip.macro_process.is_some() {
        true => Unit::from(Definition::from(macro_ram(chip, shape)?)),
        false => hand_written(&module_name(chip, contents), shape, chip.single_port),
    };
    Ok(unit.place(m, name).connect(inputs).read_data)
}

fn hand_written(module: &str, shape: RamShape, has_one_port: bool) -> Unit {
    let mut parameters = vec![
        ("WORDS", shape.words as i64),
        ("ADDRESS_BITS", shape.address_bits().into()),
        ("BITS", shape.word_bits.into()),
    ];
    if shape.parts > 1 {
        parameters.push(("PARTS", shape.parts.into()));
    }
    let template = if has_one_port { ONE_PORT } else { TWO_PORTS };
    Unit::external(module, &template.replace("__NAME__", module), &parameters, shape, has_one_port)
}

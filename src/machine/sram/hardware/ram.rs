//! Places a RAM: of the process's macros, or a hand-written one that a user or an FPGA family replaces.

use super::{RamCore, macro_ram::macro_ram};
use crate::hdl::{BIT, Definition, Signal, bits_for, unsigned};

const TWO_PORTS: &str = include_str!("../../../../rtl-templates/ram.v");
const ONE_PORT: &str = include_str!("../../../../rtl-templates/single_port_ram.v");

/// What a RAM is asked to do. `write` has a bit for each part of a word, and addresses are cut to the RAM's size.
pub struct Access<'m> {
    pub write: Signal<'m>,
    pub write_address: Signal<'m>,
    pub write_data: Signal<'m>,
    pub read: Signal<'m>,
    pub read_address: Signal<'m>,
}

/// The module of a RAM that holds the `bank`s of data or the `program`. Single-port ones are apart, since an FPGA
/// has only a few large ones.
pub fn module_name(chip: &RamCore, contents: &str) -> String {
    if chip.single_port { format!("{}_{contents}_ram", chip.name) } else { format!("{}_ram", chip.name) }
}

/// Places a RAM of so many words, and gives what it reads.
pub fn ram<'m>(chip: &RamCore, contents: &str, name: &str, words: usize, access: Access<'m>) -> Signal<'m> {
    let Access { write, write_address, write_data, read, read_address } = access;
    let (m, module, address_bits) = (read.module(), module_name(chip, contents), bits_for(words - 1));
    let (write_address, read_address) =
        (write_address.resize(address_bits), read_address.resize(address_bits));
    let (template, mut inputs) = match chip.single_port {
        true => (
            ONE_PORT,
            vec![(
                "address",
                m.wire(format!("{name}_address"), write.any().mux(write_address, read_address)),
            )],
        ),
        false => (TWO_PORTS, vec![("write_address", write_address), ("read_address", read_address)]),
    };
    inputs.extend([("write", write), ("write_data", write_data), ("read", read)]);
    let definition = match chip.macro_process.is_some() {
        true => macro_ram(chip, words, write_data.bits(), write.bits()),
        false => Ok(hand_written(template, module, words, &inputs)),
    };
    let unit = m.instance(name, &definition.expect("macros of any size join up"));
    inputs.into_iter().fold(unit, |unit, (port, input)| unit.connect(port, input)).output("read_data")
}

fn hand_written(template: &str, module: String, words: usize, inputs: &[(&str, Signal)]) -> Definition {
    let ports = Vec::from_iter(
        [("clk", BIT)].into_iter().chain(inputs.iter().map(|&(port, input)| (port, input.ty()))),
    );
    let bits_of = |name: &str| ports.iter().find(|port| port.0 == name).map_or(0, |(_, ty)| ty.bits());
    let (bits, parts) = (bits_of("write_data"), bits_of("write"));
    let mut parameters =
        vec![("WORDS", words as i64), ("ADDRESS_BITS", bits_for(words - 1).into()), ("BITS", bits.into())];
    parameters.extend((parts > 1).then_some(("PARTS", parts.into())));
    let verilog = template.replace("__NAME__", &module);
    Definition::external(module, verilog, &ports, &[("read_data", unsigned(bits))])
        .with_parameters(&parameters)
}

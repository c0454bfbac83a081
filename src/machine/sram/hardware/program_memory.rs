//! The program's RAM: a whole instruction a cycle for the sequencer, 32 bits at a time for the host.

use super::{
    RamCore,
    ram::{Access, ram},
};
use crate::{
    hdl::{BIT, Definition, Error, Module, concat, unsigned},
    isa::{AddressMap, Core},
};

/// The bits of a host address that choose a word within an instruction.
pub fn part_bits(chip: &Core) -> u32 {
    (chip.encoding().stride() / AddressMap::WORD_BYTES).ilog2()
}

pub fn program_memory(chip: &RamCore) -> Result<Definition, Error> {
    let bits = chip.encoding().bits();
    let m = Module::new(
        format!("{}_program_memory", chip.name),
        format!(
            "{} instructions of {bits} bits, in parts of 32. While the chip runs, `instruction` is the one that\n\
             `next_counter` named a cycle ago. While it is halted, the host reads and writes single parts.",
            chip.instructions
        ),
    );
    let running = m.input("running", BIT);
    let next_counter = m.input("next_counter", unsigned(chip.counter_bits()));
    let [read, write] = ["program_read", "program_write"].map(|name| m.input(name, BIT));
    let address = m.input("host_instruction", next_counter.ty());
    let part = m.input("host_part", unsigned(part_bits(chip)));
    let data = m.input("host_data", unsigned(32));

    let read_address = m.wire("read_address", running.mux(next_counter, address));
    let place = |name: &str, number, bits| {
        let (write, write_data) = (write & part.eq(number), data.resize(bits));
        let access = Access { write, write_address: address, write_data, read: running | read, read_address };
        ram(chip, "program", name, chip.instructions, access)
    };
    let whole = (bits - 1) / 32;
    let low = m.repeat("parts", "n", whole as usize, |turn| {
        turn.gather("whole_parts", place("ram", turn.number(part.ty()), 32))
    });
    let high = place("last_part", m.constant(part.ty(), whole.into()), bits - 32 * whole);
    let instruction = m.output("instruction", concat(&[high, low]));
    m.output(
        "program_data",
        part.select(&m.wire("padded", instruction.resize(32 << part.bits())).parts(data.ty())),
    );
    m.output("fetched", m.delay("fetched", running));
    m.finish_lean()
}

//! The program's RAM: a whole instruction a cycle for the sequencer, and 32 bits at a time for the host.

use super::RamCore;
use super::ram::ram;
use crate::{
    chip::{fields::instruction_type, ports::BUS_WORD},
    hdl::{BIT, Error, Module, RamAccess, concat, ports, unsigned},
    isa::{AddressMap, Core},
};

ports! {
    parameters(chip: &RamCore);
    input running: BIT;
    input next_counter: unsigned(chip.counter_bits());
    /// The host reads or writes part number `host_part` of instruction number `host_instruction`.
    input program_read: BIT;
    input program_write: BIT;
    input host_instruction: unsigned(chip.counter_bits());
    input host_part: unsigned(part_bits(chip));
    input host_data: BUS_WORD;
    /// While the chip runs, the instruction that `next_counter` named in the cycle before.
    output instruction: instruction_type(chip);
    /// The part that the host has read, one cycle after `program_read`.
    output program_data: BUS_WORD;
    /// `instruction` is valid.
    output fetched: BIT;
}

/// The width of the number of a 32-bit part within an instruction.
pub fn part_bits(chip: &Core) -> u32 {
    (chip.encoding().stride() / AddressMap::WORD_BYTES).ilog2()
}

pub fn program_memory(chip: &RamCore) -> Result<Unit, Error> {
    let bits = chip.encoding().bits();
    let m = Module::new(
        format!("{}_program_memory", chip.name),
        format!(
            "The program: {} instructions of {bits} bits, with a RAM for each part of 32 bits. A running \
             chip reads all parts at once. While the chip is halted, the host reads and writes single \
             parts.",
            chip.instructions
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { running, host_part, .. } = ports;

    let read_address = m.wire("read_address", running.mux(ports.next_counter, ports.host_instruction));
    let place_ram = |name: &str, number, bits| {
        let access = RamAccess {
            write: ports.program_write & host_part.eq(number),
            write_address: ports.host_instruction,
            write_data: ports.host_data.resize(bits),
            read: running | ports.program_read,
            read_address,
        };
        ram(chip, "program", name, chip.instructions, access)
    };
    // The last part may be narrower than the others, so it stands outside the loop.
    let whole_parts = (bits - 1) / BUS_WORD.bits();
    let low = m.generate("parts", "n", whole_parts as usize, |part| {
        let data = place_ram("ram", part.number(host_part.ty()), BUS_WORD.bits())?;
        Ok::<_, Error>(part.gather("whole_parts", data))
    })?;
    let last_part = m.constant(host_part.ty(), whole_parts.into());
    let high = place_ram("last_part", last_part, bits - BUS_WORD.bits() * whole_parts)?;
    let instruction = ports.instruction.drive(concat(&[high, low]));
    let padded = m.wire("padded", instruction.resize(BUS_WORD.bits() << host_part.bits()));
    ports.program_data.drive(host_part.select(&padded.parts(BUS_WORD)));
    ports.fetched.drive(m.delay("fetched", running));
    ports.finish()
}

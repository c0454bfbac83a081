//! The top module, which joins the sequencer, the memories and the arithmetic to the Wishbone port.

use crate::{
    chip::{
        bus_ports::Ports,
        sequencer::{self, sequencer},
    },
    hdl::{Definition, Error, Module},
    isa::FixedChip,
    machine::on_chip::hardware::{RamCore, RamUnits, program_memory, wishbone},
};

pub fn top(chip: &FixedChip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_top", chip.name),
        format!(
            "A chip that trains a transformer. It has {} multipliers, {} bytes of on-chip RAM, and a \
             Wishbone B4 slave port. Its ID is {:04x}. `reset` is synchronous and active high.\n\n\
             \x20 sequencer -> walker -> addresses -> memory -> mac_array -> write_back -> memory\n\
             \x20 walker -> drain -> write_back",
            chip.multipliers(),
            chip.memory_bytes(),
            chip.id()
        ),
    );
    let reach = wishbone::Reach::RegistersAndMemory(chip);
    let ports = Ports::declare(&m, wishbone::address_bits(reach));
    let host = wishbone::wishbone(&chip.name, chip.id(), reach)?.place(&m, "host");
    let program = program_memory::program_memory(&RamCore::new(chip))?.place(&m, "program_memory");
    let sequencer = sequencer(chip)?.place(&m, "sequencer");
    let core = RamUnits::place(&m, &RamCore::new(chip), sequencer)?;

    let program_access = host.program.expect("the host reaches the program memory");
    let host_access = host.data.expect("the host reaches the data memory");
    program.connect(program_memory::Inputs {
        running: sequencer.running,
        next_counter: sequencer.next_counter.expect("a chip on a bus fetches ahead"),
        program_read: program_access.program_read,
        program_write: program_access.program_write,
        host_instruction: program_access.host_instruction,
        host_part: program_access.host_part,
        host_data: host_access.word,
    });
    core.connect_addresses(host_access);
    core.connect_walker(program.instruction, sequencer.compute);
    host.connect(wishbone::Inputs {
        request: ports.request,
        progress: sequencer.progress,
        program_data: Some(program.program_data),
        host_word: Some(core.memory.host_word),
        is_occupied: core.addresses.is_occupied,
        bus_error: None,
    });
    sequencer.connect(sequencer::Inputs {
        control: host.control,
        adds_steps: Some(host.adds_steps),
        instruction: program.instruction,
        fetched: program.fetched,
        accept: core.walker.accept,
        working: core.walker.working,
        active: Some(core.walker.active),
        feedback: core.write_back.feedback,
        single_steps: None,
    });

    ports.answer.drive(host.answer);
    ports.irq.drive(host.irq);
    ports.busy.drive(sequencer.busy);
    Ok(ports.finish()?.into())
}

//! The sequencer, the scratchpad and the arithmetic: every unit that does not touch a bus.
//!
//! The sequencer has the program counter. The *walker* runs an instruction's row, lane and depth loops. A
//! *transfer* is a load into the scratchpad, which is the chip's own RAM, or a store from it to the system's
//! memory. The *addend* is what an instruction adds to its sums, such as a bias.

use crate::{
    chip::{
        fields::instruction_type,
        indices::index_type,
        ports::{Control, KEY, Progress},
        sequencer::{self, sequencer},
    },
    hdl::{BIT, Error, Module, bus, ports, unsigned},
    isa::Chip,
    machine::on_chip::{IN_FLIGHT, LineMove, MemoryClient, RamCore, RamUnits},
};

ports! {
    parameters(chip: &Chip);
    /// A transfer or a fetch is under way.
    input is_moving: BIT;
    input instruction: instruction_type(chip);
    /// Offers `instruction` to the walker.
    input may_compute: BIT;
    /// A bit for each RAM that a store reads.
    input rams_taken: unsigned(chip.rams().len() as u32);
    output walker_accepts: BIT;
    /// How many instructions have results still to write.
    output unwritten: IN_FLIGHT;
    /// The data of the addend's read port, through which stores read.
    output addend: bus(chip.lanes, unsigned(chip.word_bits));
    inputs store: LineMove(chip), prefix "store_";
    inputs load: LineMove(chip), prefix "load_";
    input load_data: bus(chip.lanes, unsigned(chip.half_bits()));
    output store_granted: BIT;
    /// A result takes the write port in this cycle, so a load must wait.
    output is_occupied: BIT;
    /// The remaining ports are the sequencer's.
    inputs control: Control();
    input adds_steps: BIT;
    input fetched: BIT;
    input accept: BIT;
    input bus_fails: BIT;
    output busy: BIT;
    output last_position: index_type(chip);
    output key: KEY;
    output compute: BIT;
    output next_counter: unsigned(chip.counter_bits());
    output jumps: BIT;
    output start: BIT;
    outputs progress: Progress(chip.sequencer.saturation_bits);
    output running: BIT;
    output counter: unsigned(chip.counter_bits());
    output slot: unsigned(chip.slot_bits());
}

pub fn core(chip: &Chip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        "The sequencer, and the arithmetic with its scratchpad. Loads enter the scratchpad by its write \
         port, and stores leave by the addend's read port.\n\n\
         \x20 walker -> addresses -> memory -> mac_array -> write_back -> memory",
    );
    let ports = Ports::declare(&m, chip);
    let sequencer = sequencer(chip)?.place(&m, "sequencer");
    let units = RamUnits::place(&m, &RamCore::new(chip), sequencer)?;
    // The shared units have these outputs only on a chip with a scratchpad.
    let present = |output: Option<_>| output.expect("the chip has a scratchpad");

    units.connect_walker(ports.instruction, ports.may_compute, Some(ports.rams_taken));
    ports.walker_accepts.drive(units.walker.accept);
    ports.unwritten.drive(present(units.walker.unwritten));
    ports.addend.drive(units.memory.addend);

    let Ports { store, load, load_data, .. } = ports;
    units.connect_addresses(MemoryClient::Transfers { store, load, load_data });
    ports.store_granted.drive(present(units.addresses.store_granted));
    ports.is_occupied.drive(present(units.addresses.is_occupied));

    sequencer.connect(sequencer::Inputs {
        control: ports.control,
        adds_steps: Some(ports.adds_steps),
        instruction: ports.instruction,
        fetched: ports.fetched,
        accept: ports.accept,
        working: units.walker.working | ports.is_moving,
        active: Some(units.walker.active),
        feedback: units.write_back.feedback,
        single_steps: None,
        bus_fails: Some(ports.bus_fails),
    });
    ports.busy.drive(sequencer.busy);
    ports.last_position.drive(sequencer.last_position);
    ports.key.drive(sequencer.key);
    ports.compute.drive(sequencer.compute);
    ports.next_counter.drive(present(sequencer.next_counter));
    ports.jumps.drive(present(sequencer.jumps));
    ports.start.drive(present(sequencer.start));
    ports.progress.drive(sequencer.progress);
    ports.running.drive(sequencer.running);
    ports.counter.drive(sequencer.counter);
    ports.slot.drive(sequencer.slot);
    ports.finish()
}

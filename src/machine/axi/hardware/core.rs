//! The sequencer, the scratchpad and the arithmetic: all that does not touch a bus.

use crate::{
    chip::{bus_tops::pass_through, sequencer::sequencer},
    hdl::{Definition, Error, Instance, Module},
    isa::Chip,
    machine::on_chip::Core,
};

pub fn core(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_core", chip.name),
        "The arithmetic on its scratchpad. Loads come in by the write port, and stores leave by the addend's.\n\n\
         \x20 walker -> addresses -> memory -> mac_array -> write_back -> memory",
    );
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let Core { walker, addresses, memory, drain } = Core::place(&m, chip, sequencer)?;
    let input = |unit: Instance<'_>, port: &str, name: &str| m.input(name, unit.input_type(port));

    sequencer.connect("working", walker.output("working") | input(sequencer, "working", "is_moving"));
    let instruction = input(sequencer, "instruction", "instruction");
    sequencer.connect("instruction", instruction);
    walker.connect("fetched", instruction).connect("compute", input(walker, "compute", "may_compute"));
    walker.connect("rams_taken", drain.output("rams_taken") | input(walker, "rams_taken", "rams_taken"));
    m.output("walker_accepts", walker.output("accept"));
    pass_through(&m, walker, &["unwritten"]);
    pass_through(&m, memory, &["addend"]);
    pass_through(&m, addresses, &["load_", "store_", "is_occupied"]);
    let from_host = ["control", "steps", "adds_steps", "status", "saturations", "busy"];
    let with_fetcher = ["fetched", "running", "counter", "next_counter", "jumps"];
    let with_dispatcher = ["accept", "bus_fails", "compute", "start", "slot", "key", "last_position"];
    pass_through(&m, sequencer, &[&from_host[..], &with_fetcher, &with_dispatcher].concat());
    m.finish()
}

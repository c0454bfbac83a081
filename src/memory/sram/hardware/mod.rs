//! The units that give the core its on-chip RAM, and the top that joins them.

mod addresses;
mod banks;
mod drain;
mod program_memory;
mod ram;
mod walker;
mod wishbone;

use crate::chip::{
    datapath::{mac_array, write_back},
    sequencer::sequencer,
    wiring::{feed, place_at_pins},
};
use crate::{
    hdl::{Definition, Error, Module},
    isa::Chip,
};

pub fn top(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_top", chip.name),
        format!(
            "A transformer trainer: {} multipliers and {} bytes of on-chip RAM, with a Wishbone B4 slave port.\n\
             Its ID is {:04x}. `reset` is synchronous. `irq` is high from the end of a run until the\n\
             next write to the control register.\n\n\
             \x20 sequencer -> walker -> addresses -> memory -> mac_array -> drain -> write_back -> memory",
            chip.multipliers(),
            chip.memory_bytes(),
            chip.id()
        ),
    );
    let host = place_at_pins(&m, "host", &wishbone::wishbone(chip)?, |port| port.starts_with("wb_"));
    let program = m.instance("program_memory", &program_memory::program_memory(chip)?);
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let walker = m.instance("walker", &walker::walker(chip)?);
    let addresses = m.instance("addresses", &addresses::addresses(chip)?);
    let memory = m.instance("memory", &banks::banks(chip)?);
    let array = m.instance("mac_array", &mac_array(chip)?);
    let drain = m.instance("drain", &drain::drain(chip)?);
    let write_back = m.instance("write_back", &write_back(chip)?);

    feed(host, &[sequencer, program, memory]);
    feed(program, &[host, sequencer]);
    feed(sequencer, &[host, program, walker, write_back]);
    walker.connect("offered", program.output("instruction"));
    feed(walker, &[program, sequencer, drain]);
    for port in ["instruction", "valid", "mask", "row", "lane"] {
        addresses.connect(format!("drain_{port}"), drain.output(port));
    }
    feed(addresses, &[walker, sequencer, host, write_back, drain]);
    feed(memory, &[addresses]);
    feed(array, &[walker, memory]);
    for port in ["instruction", "row", "lane", "finishes"] {
        drain.connect(format!("issued_{port}"), walker.output(port));
    }
    feed(drain, &[walker, sequencer, array]);
    feed(write_back, &[drain, sequencer, memory]);

    for port in ["wb_dat_o", "wb_ack_o", "wb_err_o", "irq"] {
        m.output(port, host.output(port));
    }
    m.output("busy", sequencer.output("busy"));
    m.finish()
}

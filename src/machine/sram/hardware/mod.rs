//! The units that give the core its on-chip RAM, and the top that joins them.

mod addresses;
pub mod banks;
mod core;
mod drain;
mod lookup;
pub mod macro_ram;
mod program_memory;
pub mod ram;
mod ram_core;
pub mod stores;
mod walker;
pub mod wishbone;

use self::banks::HostAccess;
pub use self::{
    core::Core,
    ram_core::{RamCore, SideAccess},
};
use super::regions::address_map;
use crate::{
    chip::{
        ports::{Answer, Control, Progress, Request},
        sequencer::sequencer,
    },
    hdl::{Bundle, Definition, Error, Module},
    isa::Chip,
};

pub fn top(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_top", chip.name),
        format!(
            "A transformer trainer: {} multipliers and {} bytes of on-chip RAM, with a Wishbone B4 slave port.\n\
             Its ID is {:04x}. `reset` is synchronous. `irq` is high from the end of a run until the\n\
             next write to the control register.\n\n\
             \x20 sequencer -> walker -> addresses -> memory -> mac_array -> write_back -> memory\n\
             \x20 walker -> drain -> write_back",
            chip.multipliers(),
            chip.memory_bytes(),
            chip.id()
        ),
    );
    let host = m.instance("host", &wishbone::wishbone(chip, wishbone::Reach::RegistersAndMemory)?);
    let program = m.instance("program_memory", &program_memory::program_memory(&RamCore::new(chip))?);
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let Core { walker, addresses, memory, drain } = Core::place(&m, chip, sequencer)?;

    Request::inputs(&m, "", address_map(chip).word_address_bits()).feed(host, "");
    Progress::of(sequencer, "").feed(host, "");
    host.take(program, &["program_data"]).take(memory, &["host_word"]);

    program.take(host, &["program_read", "program_write", "host_instruction", "host_part"]);
    program.connect("host_data", host.output("data_word")).take(sequencer, &["running", "next_counter"]);

    Control::of(host, "").feed(sequencer, "");
    sequencer.take(program, &["instruction", "fetched"]).take(walker, &["accept", "working"]);
    walker.connect("fetched", program.output("instruction")).take(sequencer, &["compute"]);
    HostAccess::of(host, "data_").feed(addresses, "host_");
    walker.take(drain, &["rams_taken"]);
    host.take(addresses, &["is_occupied"]);
    sequencer.take(host, &["adds_steps"]);

    Answer::of(host, "").output(&m, "");
    m.output("irq", host.output("irq"));
    m.output("busy", sequencer.output("busy"));
    m.finish()
}

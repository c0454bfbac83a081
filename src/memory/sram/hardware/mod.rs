//! The units that give the core its on-chip RAM, and the top that joins them.

mod addresses;
mod banks;
mod drain;
mod lookup;
mod program_memory;
mod ram;
mod stores;
mod walker;
mod wishbone;

use self::{
    banks::{HostAccess, Run},
    drain::Issued,
    stores::READ_PORTS,
};
use super::regions::address_map;
use crate::{
    chip::{
        datapath::{mac_array, write_back},
        indices::Indices,
        ports::{Answer, Control, Feedback, Progress, Request, ResultRow},
        sequencer::sequencer,
    },
    hdl::{Bundle, Definition, Error, Module},
    isa::Chip,
};

/// The cycles after a completing issue in which its addend, and its result, are where a new issue's factors would be.
pub const ADDEND_TURN: u64 = 3;
pub const RESULT_TURN: u64 = 8;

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
    let host = m.instance("host", &wishbone::wishbone(chip)?);
    let program = m.instance("program_memory", &program_memory::program_memory(chip)?);
    let sequencer = m.instance("sequencer", &sequencer(chip)?);
    let walker = m.instance("walker", &walker::walker(chip)?);
    let addresses = m.instance("addresses", &addresses::addresses(chip)?);
    let memory = m.instance("memory", &banks::banks(chip)?);
    let array = m.instance("mac_array", &mac_array(chip)?);
    let drain = m.instance("drain", &drain::drain(chip)?);
    let write_back = m.instance("write_back", &write_back(chip)?);

    Request::inputs(&m, "", address_map(chip).word_address_bits()).feed(host, "");
    Progress::of(sequencer, "").feed(host, "");
    host.take(program, &["program_data"]).take(memory, &["host_word"]);

    program.take(host, &["program_read", "program_write", "host_instruction", "host_part"]);
    program.connect("host_data", host.output("data_word")).take(sequencer, &["running", "next_counter"]);

    Control::of(host, "").feed(sequencer, "");
    Feedback::of(write_back, "").feed(sequencer, "");
    sequencer.take(program, &["instruction", "fetched"]).take(walker, &["accept", "working", "active"]);

    walker.connect("fetched", program.output("instruction"));
    walker.take(sequencer, &["compute", "last_position"]).take(drain, &["retire"]);
    if !chip.rams.is_empty() {
        walker.take(sequencer, &["newest"]).take(drain, &["rams_taken"]);
        walker.connect("id", memory.output("a").resize(lookup::id_bits(chip)));
        drain.take(walker, &["repeats"]);
        host.take(addresses, &["is_occupied"]);
        sequencer.take(host, &["adds_steps"]);
    }

    let (indices, results) = (Indices::of(walker, ""), ResultRow::of(drain, ""));
    indices.feed(addresses, "");
    results.feed(addresses, "drain_");
    HostAccess::of(host, "data_").feed(addresses, "host_");
    addresses
        .take(walker, &["instruction", "reads_a", "reads_b"])
        .take(sequencer, &["slot"])
        .take(write_back, &["results"]);
    addresses
        .connect("drain_instruction", drain.output("instruction"))
        .connect("drain_slot", drain.output("slot"));
    addresses.take(drain, &["next_instruction", "next_valid", "next_row", "next_lane", "next_slot"]);

    for prefix in READ_PORTS[..3].iter().map(|port| format!("read_{port}_")) {
        Run::of(addresses, &prefix).feed(memory, &prefix);
    }
    memory.take(addresses, &["write_mask", "write_line", "write_column", "write_down", "write_data"]);

    indices.feed(array, "");
    array.take(walker, &["instruction", "issue", "first"]).take(memory, &["a", "b"]);
    if chip.rows > 1 {
        array.take(drain, &["copies", "chosen_row"]);
    }
    if chip.crossing_rams() != 0 {
        memory.take(addresses, &["read_a_next_line"]);
    }
    if chip.folds {
        memory.take(addresses, &["read_next_b_enable", "read_next_b_line"]);
        array.take(memory, &["next_b"]);
    }
    if chip.packs {
        memory.take(addresses, &["write_half"]);
    }

    Issued::of(walker, "").feed(drain, "issued_");
    drain.take(walker, &["completes"]).take(sequencer, &["last_position"]);
    drain.connect("issued_slot", sequencer.output("slot"));

    results.feed(write_back, "");
    write_back.take(drain, &["instruction"]).take(sequencer, &["key", "rate_shift"]);
    write_back.take(array, &["sums"]).connect("addends", memory.output("addend"));

    if chip.shared_logarithms.is_some() {
        write_back.take(drain, &["pass"]);
    }

    Answer::of(host, "").output(&m, "");
    m.output("irq", host.output("irq"));
    m.output("busy", sequencer.output("busy"));
    m.finish()
}

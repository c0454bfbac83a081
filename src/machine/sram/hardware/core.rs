//! The units that work on on-chip RAM, joined to each other and to the sequencer.

use super::{
    RamCore,
    addresses::addresses,
    banks::{Run, banks},
    drain::{Issued, drain},
    lookup::id_bits,
    stores::READ_PORTS,
    walker::walker,
};
use crate::{
    chip::{
        datapath::{mac_array, write_back},
        indices::Indices,
        ports::{Feedback, ResultRow},
    },
    hdl::{Bundle, Error, Instance, Module},
    isa::Chip,
};

/// Those that have inputs left to connect: the walker's instruction, and whatever else reaches the RAM.
pub struct Core<'m> {
    pub walker: Instance<'m>,
    pub addresses: Instance<'m>,
    pub memory: Instance<'m>,
    pub drain: Instance<'m>,
}

impl<'m> Core<'m> {
    pub fn place(m: &'m Module, chip: &Chip, sequencer: Instance<'m>) -> Result<Self, Error> {
        let chip = &RamCore::new(chip);
        let walker = m.instance("walker", &walker(chip)?);
        let addresses = m.instance("addresses", &addresses(chip)?);
        let memory = m.instance("memory", &banks(chip)?);
        let array = m.instance("mac_array", &mac_array(chip)?);
        let drain = m.instance("drain", &drain(chip)?);
        let write_back = m.instance("write_back", &write_back(chip)?);
        let only = |is_present: bool, ports: &'static [&'static str]| if is_present { ports } else { &[] };

        Feedback::of(write_back, "").feed(sequencer, "");
        sequencer.take(walker, &["active"]);
        walker.take(sequencer, &["last_position"]).take(drain, &["retire"]);
        walker.connect("id", memory.output("a").resize(id_bits(chip)));
        drain.take(walker, &["repeats"]);
        match chip.sequencer.keeps_keys {
            true => walker.take(sequencer, &["newest"]),
            false => walker.connect("newest", 0),
        };

        let (indices, results) = (Indices::of(walker, ""), ResultRow::of(drain, ""));
        indices.feed(addresses, "");
        results.feed(addresses, "drain_");
        addresses.take(walker, &["instruction", "reads_a", "reads_b"]);
        addresses.take(sequencer, &["slot"]).take(write_back, &["results"]);
        addresses
            .connect("drain_instruction", drain.output("instruction"))
            .connect("drain_slot", drain.output("slot"));
        addresses.take(drain, &["next_instruction", "next_valid", "next_row", "next_lane", "next_slot"]);

        for prefix in READ_PORTS[..3].iter().map(|port| format!("read_{port}_")) {
            Run::of(addresses, &prefix).feed(memory, &prefix);
        }
        memory.take(addresses, &["write_mask", "write_line", "write_column", "write_down", "write_data"]);
        memory.take(addresses, only(chip.crossing_rams() != 0, &["read_a_next_line"]));
        memory.take(addresses, only(chip.array.folds, &["read_next_b_enable", "read_next_b_line"]));
        memory.take(addresses, only(chip.packs, &["write_half"]));

        indices.feed(array, "");
        array.take(walker, &["instruction", "issue", "first"]).take(memory, &["a", "b"]);
        array.take(drain, only(chip.rows > 1, &["copies", "chosen_row"]));
        array
            .take(memory, only(chip.array.folds, &["next_b"]))
            .take(walker, only(chip.array.voids_issues, &["is_void"]));

        Issued::of(walker, "").feed(drain, "issued_");
        drain.take(walker, &["completes"]).take(sequencer, &["last_position"]);
        drain.connect("issued_slot", sequencer.output("slot"));

        results.feed(write_back, "");
        write_back.take(drain, &["instruction"]).take(sequencer, &["key", "rate_shift"]);
        write_back.take(array, &["sums"]).connect("addends", memory.output("addend"));
        write_back.take(drain, only(chip.write_back.shared_logarithms.is_some(), &["pass"]));
        Ok(Self { walker, addresses, memory, drain })
    }
}

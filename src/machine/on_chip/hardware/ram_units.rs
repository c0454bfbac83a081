//! The units that compute on on-chip RAM, connected to each other and to the sequencer's outputs.
//!
//! The *walker* runs an instruction's row, lane and depth loops.

use super::{
    RamCore,
    addresses::{self, addresses},
    banks::{self, BankRead, HostAccess, banks},
    drain::{self, Issued, drain},
    lookup::id_type,
    walker::{self, walker},
};
use crate::{
    chip::{
        datapath::{
            array::{self, mac_array},
            write_back::{self, write_back},
        },
        sequencer,
    },
    hdl::{Error, Module, Signal},
};

/// The units, placed in a module. That module must still call [`Self::connect_addresses`] and
/// [`Self::connect_walker`].
pub struct RamUnits<'m> {
    pub walker: walker::Instance<'m>,
    pub addresses: addresses::Instance<'m>,
    pub memory: banks::Instance<'m>,
    pub write_back: write_back::Instance<'m>,
    drain: drain::Instance<'m>,
    sequencer: sequencer::Instance<'m>,
    /// The token that a lookup has read through port `a`.
    token_id: Signal<'m>,
}

impl<'m> RamUnits<'m> {
    pub fn place(m: &'m Module, chip: &RamCore, sequencer: sequencer::Instance<'m>) -> Result<Self, Error> {
        let walker = walker(chip)?.place(m, "walker");
        let addresses = addresses(chip)?.place(m, "addresses");
        let memory = banks(chip)?.place(m, "memory");
        let array = mac_array(chip)?.place(m, "mac_array");
        let drain = drain(chip)?.place(m, "drain");
        let write_back = write_back(chip)?.place(m, "write_back");

        memory.connect(banks::Inputs {
            write_mask: addresses.write_mask,
            write_line: addresses.write_line,
            write_column: addresses.write_column,
            write_down: addresses.write_down,
            write_half: addresses.write_half,
            write_data: addresses.write_data,
            read_a: BankRead::of(chip, banks::a_elements(chip), addresses.read_a),
            read_b: BankRead::of(chip, chip.lanes, addresses.read_b),
            read_addend: BankRead::of(chip, chip.lanes, addresses.read_addend),
            read_next_b_enable: addresses.read_next_b_enable,
            read_next_b_line: addresses.read_next_b_line,
            read_a_next_line: addresses.read_a_next_line,
        });
        array.connect(array::Inputs {
            instruction: walker.instruction,
            issue: Some(walker.issue),
            first: Some(walker.first),
            indices: walker.indices,
            a: memory.a,
            b: memory.b,
            next_b: memory.next_b,
            resume: None,
            copies: drain.copies,
            chosen_row: drain.chosen_row,
            partials: None,
        });
        drain.connect(drain::Inputs {
            completes: walker.completes,
            issued: Issued {
                instruction: walker.instruction,
                row: walker.indices.row,
                lane: walker.indices.lane,
                finishes: walker.finishes,
                slot: sequencer.slot,
            },
            last_position: sequencer.last_position,
            repeats: walker.repeats,
        });
        let for_noise = |signal| chip.stochastic_rounding.then_some(signal);
        write_back.connect(write_back::Inputs {
            instruction: drain.instruction,
            valid: drain.results.valid,
            mask: drain.results.mask,
            row: for_noise(drain.results.row),
            lane: for_noise(drain.results.lane),
            key: for_noise(sequencer.key),
            rate_shift: sequencer.rate_shift,
            sums: array.sums,
            addends: memory.addend,
            pass: drain.pass,
        });
        let token_id = memory.a.resize(id_type(chip).bits());
        Ok(Self { walker, addresses, memory, write_back, drain, sequencer, token_id })
    }

    /// `host` is the host's access to single elements of the data memory.
    pub fn connect_addresses(&self, host: HostAccess<'m>) {
        let Self { walker, drain, .. } = self;
        self.addresses.connect(addresses::Inputs {
            instruction: walker.instruction,
            indices: walker.indices,
            slot: self.sequencer.slot,
            next_slot: drain.next_slot,
            drain_slot: drain.slot,
            host,
            reads_a: walker.reads_a,
            reads_b: walker.reads_b,
            next_instruction: drain.next_instruction,
            next_row: drain.next_row,
            next_lane: drain.next_lane,
            next_valid: drain.next_valid,
            drain_instruction: drain.instruction,
            drain: drain.results,
            results: self.write_back.results,
        });
    }

    /// `compute` offers `instruction` to the walker.
    pub fn connect_walker(&self, instruction: Signal<'m>, compute: Signal<'m>) {
        self.walker.connect(walker::Inputs {
            fetched: instruction,
            compute,
            newest: self.sequencer.newest,
            retire: self.drain.retire,
            last_position: self.sequencer.last_position,
            rams_taken: self.drain.rams_taken,
            id: self.token_id,
        });
    }
}

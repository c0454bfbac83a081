//! The units that compute on on-chip RAM, connected to each other and to the sequencer's outputs.
//!
//! The *walker* runs an instruction's row, lane and depth loops. A *scratchpad* is a data memory that
//! *transfers* load and store over a bus. They move *half lines*: one half of each word of one access.

use super::{
    RamCore,
    addresses::{self, WriteSources, addresses},
    banks::{self, BankRead, HostAccess, LineMove, banks},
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

/// Who else uses the data memory.
pub enum MemoryClient<'m> {
    /// The host reads and writes single elements.
    Host(HostAccess<'m>),
    /// The memory is a scratchpad, and transfers load and store half lines.
    Transfers { store: LineMove<'m>, load: LineMove<'m>, load_data: Signal<'m> },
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
            is_void: walker.is_void,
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

    pub fn connect_addresses(&self, client: MemoryClient<'m>) {
        let Self { walker, drain, .. } = self;
        let results = self.write_back.results;
        let unshared = addresses::Inputs {
            instruction: walker.instruction,
            indices: walker.indices,
            slot: self.sequencer.slot,
            next_slot: drain.next_slot,
            drain_slot: drain.slot,
            host: None,
            reads_a: walker.reads_a,
            reads_b: walker.reads_b,
            next_instruction: drain.next_instruction,
            next_row: drain.next_row,
            next_lane: drain.next_lane,
            next_valid: drain.next_valid,
            store: None,
            drain_instruction: drain.instruction,
            drain: drain.results,
            load: None,
            write_sources: None,
            results: None,
        };
        self.addresses.connect(match client {
            MemoryClient::Host(host) => {
                addresses::Inputs { host: Some(host), results: Some(results), ..unshared }
            }
            MemoryClient::Transfers { store, load, load_data } => addresses::Inputs {
                store: Some(store),
                load: Some(load),
                write_sources: Some(WriteSources { results, load_data }),
                ..unshared
            },
        });
    }

    /// `compute` offers `instruction` to the walker. `rams_of_stores` marks the RAMs that a transfer reads.
    pub fn connect_walker(
        &self,
        instruction: Signal<'m>,
        compute: Signal<'m>,
        rams_of_stores: Option<Signal<'m>>,
    ) {
        let rams_taken = self.drain.rams_taken;
        self.walker.connect(walker::Inputs {
            fetched: instruction,
            compute,
            // A chip that does not keep attention's keys never runs a forward pass for the newest position alone.
            newest: self.sequencer.newest.unwrap_or(compute.module().low()),
            retire: self.drain.retire,
            last_position: self.sequencer.last_position,
            rams_taken: rams_of_stores.map_or(rams_taken, |more| rams_taken | more),
            id: self.token_id,
        });
    }
}

//! Fetches the program ahead of the sequencer, several instructions in each burst.
//!
//! The sequencer is the unit with the program counter. Fetched instructions wait for it in a ring buffer.

use super::beat_type;
use crate::{
    chip::{bus_ports::AXI_ADDRESS, fields::instruction_type},
    hdl::{BIT, Error, Module, concat, ports, unsigned},
    isa::Chip,
    machine::{
        axi::bus_bytes,
        on_chip::{RamAccess, RamCore, ram},
    },
};

/// How many instructions the chip holds.
pub const FETCHED: usize = 32;
/// How many instructions one burst brings. They are a *group*, which identifiers in the Verilog call a
/// `block`.
pub const FETCH_BLOCK: usize = 4;

ports! {
    parameters(chip: &Chip);
    input running: BIT;
    /// The program counter jumps, so the instructions that were fetched ahead are of no use.
    input jumps: BIT;
    /// The burst that `wants_fetch` asks for has started.
    input fetch_taken: BIT;
    /// `beat_data` is the next beat of the program.
    input fetch_beat: BIT;
    input counter: unsigned(chip.counter_bits());
    input next_counter: unsigned(chip.counter_bits());
    /// The address of the program's first instruction.
    input base: AXI_ADDRESS;
    input beat_data: beat_type(chip);
    /// A burst is under way.
    output fetching: BIT;
    output wants_fetch: BIT;
    output fetch_address: AXI_ADDRESS;
    /// `instruction` is the one that `next_counter` named in the cycle before.
    output fetched: BIT;
    output instruction: instruction_type(chip);
}

/// The length of the burst that brings one group of instructions.
pub fn beats_of_a_fetch(chip: &Chip) -> usize {
    FETCH_BLOCK * chip.encoding().stride() / bus_bytes(chip)
}

pub fn fetcher(chip: &Chip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_fetcher", chip.name),
        format!(
            "A ring buffer of up to {FETCHED} instructions, from `counter` on. Each burst brings a group \
             (`_block`) of {FETCH_BLOCK} instructions. After a jump, the fetcher lets the bursts that are \
             under way arrive, and then starts again at the new `counter`."
        ),
    );
    let ports = Ports::declare(&m, chip);
    let Ports { running, jumps, fetch_beat, .. } = ports;
    let encoding = chip.encoding();

    // A group's place in the ring has one bit more than the ring needs, which tells a full ring from an empty
    // one.
    let in_group_bits = FETCH_BLOCK.ilog2();
    let ring_bits = (FETCHED / FETCH_BLOCK).ilog2() + 1;
    // The fetcher runs ahead of the program's last instruction, so a group's number has a spare bit too.
    let group_bits = (chip.counter_bits() + 1 - in_group_bits).max(ring_bits);
    let own_group = m
        .wire("own_block", ports.counter.resize(group_bits + in_group_bits).slice(in_group_bits, group_bits));
    let next_group = m.wire(
        "next_block",
        ports.next_counter.resize(group_bits + in_group_bits).slice(in_group_bits, group_bits),
    );
    m.comment("The number of the next group to ask for.");
    let asked = m.register_reset("asked", own_group.ty(), 0);
    let beat_bits = beats_of_a_fetch(chip).ilog2();
    m.comment("The place in the ring of the next beat to arrive.");
    let beats = m.register_reset("beats", unsigned(ring_bits + beat_bits), 0);
    let arrived = m.wire("arrived", beats.slice(beat_bits, ring_bits));
    let fetching = ports.fetching.drive(asked.resize(ring_bits).ne(arrived));
    let restarts = m.register_reset("restarts", BIT, 1);
    restarts.next(!running | jumps | (restarts & fetching));
    asked.set_when(ports.fetch_taken, asked + 1);
    beats.set_when(fetch_beat, beats + 1);
    let begins = m.wire("begins", restarts & !fetching);
    asked.set_when(begins, own_group);
    beats.set_when(begins, own_group.resize(ring_bits).shifted_up(beat_bits));

    let is_on_course = m.wire("is_on_course", running & !restarts & !jumps);
    let ahead = m.wire("ahead", (asked - own_group).resize(ring_bits));
    ports.wants_fetch.drive(running & !restarts & !ahead.msb());
    let offset = asked.shifted_up(in_group_bits + encoding.stride().ilog2());
    ports.fetch_address.drive(ports.base + offset.resize(AXI_ADDRESS.bits()));
    ports.fetched.drive(m.delay("fetched", is_on_course & next_group.resize(ring_bits).ne(arrived)));

    // The ring has a RAM for each beat of an instruction. The last may be narrower than a beat.
    let part_number_bits = beat_bits - in_group_bits;
    let write_address = m.wire("write_address", beats.slice(part_number_bits, FETCHED.ilog2()));
    let part_bits = beat_type(chip).bits();
    let part = |number: u32| {
        let is_own_beat =
            if part_number_bits == 0 { m.high() } else { beats.resize(part_number_bits).eq(number) };
        let access = RamAccess {
            write: fetch_beat & is_own_beat,
            write_address,
            write_data: ports.beat_data.resize(part_bits.min(encoding.bits() - number * part_bits)),
            read: running,
            read_address: ports.next_counter,
        };
        ram(&RamCore::new(chip), "program", &format!("part_{number}"), FETCHED, access)
    };
    let parts = (0..encoding.bits().div_ceil(part_bits)).rev().map(part).collect::<Result<Vec<_>, _>>()?;
    ports.instruction.drive(concat(&parts));
    ports.finish()
}

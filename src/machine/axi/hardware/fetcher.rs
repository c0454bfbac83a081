//! Fetches the program ahead of the sequencer, in blocks.

use crate::{
    hdl::{BIT, Definition, Error, Module, concat, unsigned},
    isa::Chip,
    machine::{
        axi::bus_bytes,
        on_chip::{Access, RamCore, ram},
    },
};

/// The instructions that the chip holds, and those that one burst brings.
pub const FETCHED: usize = 32;
pub const FETCH_BLOCK: usize = 4;

pub fn block_beats(chip: &Chip) -> usize {
    FETCH_BLOCK * chip.encoding().stride() / bus_bytes(chip)
}

pub fn fetcher(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_fetcher", chip.name),
        format!(
            "Keeps up to {FETCHED} instructions from `counter` on, which it asks for in blocks of {FETCH_BLOCK}. After a jump it lets\n\
             the blocks under way arrive, and starts again. `instruction` is the one that `next_counter` named a\n\
             cycle ago, if `fetched`."
        ),
    );
    let (encoding, bus_bits) = (chip.encoding(), 8 * bus_bytes(chip) as u32);
    let [running, jumps, taken, beat] =
        ["running", "jumps", "fetch_taken", "fetch_beat"].map(|name| m.input(name, BIT));
    let [counter, next_counter] =
        ["counter", "next_counter"].map(|name| m.input(name, unsigned(chip.counter_bits())));
    let (base, data) = (m.input("base", unsigned(32)), m.input("beat_data", unsigned(bus_bits)));

    // One bit more than the RAM needs tells full from empty.
    let (index_bits, near_bits) = (FETCH_BLOCK.ilog2(), (FETCHED / FETCH_BLOCK).ilog2() + 1);
    let block_bits = chip.counter_bits() + 1 - index_bits;
    let [own_block, next_block] =
        [("own_block", counter), ("next_block", next_counter)].map(|(name, counter)| {
            m.wire(
                name,
                counter
                    .resize(block_bits.max(near_bits) + index_bits)
                    .slice(index_bits, block_bits.max(near_bits)),
            )
        });
    m.comment("The next block to ask for, and the beats that have arrived of those before it.");
    let asked = m.register_reset("asked", own_block.ty(), 0);
    let beat_bits = block_beats(chip).ilog2();
    let beats = m.register_reset("beats", unsigned(near_bits + beat_bits), 0);
    let arrived = m.wire("arrived", beats.slice(beat_bits, near_bits));
    let fetching = m.output("fetching", asked.resize(near_bits).ne(arrived));
    let restarts = m.register_reset("restarts", BIT, 1);
    restarts.next(!running | jumps | (restarts & fetching));
    asked.set_when(taken, asked + 1);
    beats.set_when(beat, beats + 1);
    let begins = m.wire("begins", restarts & !fetching);
    asked.set_when(begins, own_block);
    beats.set_when(begins, own_block.resize(near_bits).shifted_up(beat_bits));

    let is_on_course = m.wire("is_on_course", running & !restarts & !jumps);
    let ahead = m.wire("ahead", (asked - own_block).resize(near_bits));
    m.output("wants_fetch", running & !restarts & !ahead.msb());
    m.output("fetch_address", base + asked.shifted_up(index_bits + encoding.stride().ilog2()).resize(32));
    m.output("fetched", m.delay("fetched", is_on_course & next_block.resize(near_bits).ne(arrived)));

    let part_bits = beat_bits - index_bits;
    let (place_bits, whole) = (FETCHED.ilog2(), (encoding.bits() - 1) / bus_bits);
    let write_address = m.wire("write_address", beats.slice(part_bits, place_bits));
    let part = |number: u32| {
        let bits = if number < whole { bus_bits } else { encoding.bits() - whole * bus_bits };
        let write = if part_bits == 0 { beat } else { beat & beats.resize(part_bits).eq(number) };
        let access = Access {
            write,
            write_address,
            write_data: data.resize(bits),
            read: running,
            read_address: next_counter,
        };
        ram(&RamCore::new(chip), "program", &format!("part_{number}"), FETCHED, access)
    };
    m.output("instruction", concat(&Vec::from_iter((0..=whole).rev().map(part))));
    m.finish_lean()
}

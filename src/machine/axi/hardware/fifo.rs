//! A short queue of words, in registers.

use crate::{
    hdl::{BIT, Error, Module, Signal, Type, concat, ports, unsigned},
    isa::Chip,
};

ports! {
    parameters(bits: u32);
    /// Appends `word`. It must be low while `is_full`.
    input push: BIT;
    /// Removes `head`. It must be low unless `has_head`.
    input pop: BIT;
    input word: unsigned(bits);
    /// The oldest word.
    output head: unsigned(bits);
    output has_head: BIT;
    output is_full: BIT;
}

/// `depth` is a power of two.
pub fn fifo(chip: &Chip, name: &str, depth: usize, bits: u32) -> Result<Unit, Error> {
    let m =
        Module::new(format!("{}_{name}_queue", chip.name), format!("A FIFO of {depth} words, in registers."));
    let ports = Ports::declare(&m, bits);
    let place_bits = depth.ilog2();
    let counter = |name: &str, counts| {
        let count = m.register_reset(name, unsigned(place_bits + 1), 0);
        count.set_when(counts, count + 1);
        count
    };
    m.comment(
        "The two counters have one bit more than a word's place, which tells a full queue from an empty one.",
    );
    let pushed = counter("pushed", ports.push);
    let popped = counter("popped", ports.pop);
    let held = |place: usize| {
        m.delay_when(format!("word_{place}"), ports.push & pushed.resize(place_bits).eq(place), ports.word)
    };
    ports.head.drive(popped.resize(place_bits).select(&Vec::from_iter((0..depth).map(held))));
    ports.has_head.drive(pushed.ne(popped));
    ports.is_full.drive(m.wire("length", pushed - popped).msb());
    ports.finish()
}

/// Joins `parts` into one word for a queue, with the first part in the lowest bits.
pub fn pack<'m>(parts: &[Signal<'m>]) -> Signal<'m> {
    concat(&Vec::from_iter(parts.iter().rev().copied()))
}

/// Splits a word from [`pack`] into wires of these names and types.
pub fn unpack<'m, const COUNT: usize>(word: Signal<'m>, parts: [(&str, Type); COUNT]) -> [Signal<'m>; COUNT] {
    let mut low = 0;
    parts.map(|(name, ty)| {
        low += ty.bits();
        word.module().wire(name, word.slice(low - ty.bits(), ty.bits()))
    })
}

//! A short queue of words, in registers.

use crate::{
    hdl::{BIT, Definition, Error, Module, Signal, Type, concat, unsigned},
    isa::Chip,
};

/// `depth` is a power of two. Nothing may be pushed while it `is_full`, or popped unless it `has_head`.
pub fn fifo(chip: &Chip, name: &str, depth: usize, bits: u32) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_{name}_queue", chip.name),
        format!("A queue of {depth} words. `head` is the oldest, while there is one."),
    );
    let [push, pop] = ["push", "pop"].map(|name| m.input(name, BIT));
    let (word, place_bits) = (m.input("word", unsigned(bits)), depth.ilog2());
    let [pushed, popped] = [("pushed", push), ("popped", pop)].map(|(name, counts)| {
        let count = m.register_reset(name, unsigned(place_bits + 1), 0);
        count.set_when(counts, count + 1);
        count
    });
    let held = |place: usize| {
        m.delay_when(format!("word_{place}"), push & pushed.resize(place_bits).eq(place), word)
    };
    m.output("head", popped.resize(place_bits).select(&Vec::from_iter((0..depth).map(held))));
    m.output("has_head", pushed.ne(popped));
    m.output("is_full", m.wire("length", pushed - popped).msb());
    m.finish_lean()
}

/// Joins the parts of a word, the first lowest.
pub fn pack<'m>(parts: &[Signal<'m>]) -> Signal<'m> {
    concat(&Vec::from_iter(parts.iter().rev().copied()))
}

/// The parts of such a word, as wires.
pub fn unpack<'m, const COUNT: usize>(word: Signal<'m>, parts: [(&str, Type); COUNT]) -> [Signal<'m>; COUNT] {
    let mut low = 0;
    parts.map(|(name, ty)| {
        low += ty.bits();
        word.module().wire(name, word.slice(low - ty.bits(), ty.bits()))
    })
}

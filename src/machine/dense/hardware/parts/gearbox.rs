//! Changes the width of a stream of words, by a power of two. The lowest bits come first.

use super::{bits::part_at, counters::WrappingCounter};
use crate::hdl::{Signal, concat, unsigned};

/// The two sides of a gearbox, which adds no delay.
pub struct Gearbox<'m> {
    pub has_output: Signal<'m>,
    pub output: Signal<'m>,
    /// The input is used up in this cycle.
    pub takes_input: Signal<'m>,
    /// Counts the narrow words of a wide one.
    pub part: WrappingCounter<'m>,
}

impl<'m> Gearbox<'m> {
    /// The output has `bits`. `takes_output` may be high only while there is an output.
    pub fn new(has_input: Signal<'m>, input: Signal<'m>, bits: u32, takes_output: Signal<'m>) -> Self {
        let m = input.module();
        let parts = (input.bits().max(bits) / input.bits().min(bits)) as usize;
        let part = WrappingCounter::new(m, "part", parts);
        if bits <= input.bits() {
            part.step_when(takes_output);
            let output = part_at(input, bits, part.value);
            return Self { has_output: has_input, output, takes_input: takes_output & part.is_last, part };
        }
        let takes_input = m.wire("takes_part", has_input & (!part.is_last | takes_output));
        part.step_when(takes_input);
        let earlier = gathered("earlier_parts", takes_input, input, bits - input.bits());
        Self { has_output: has_input & part.is_last, output: concat(&[input, earlier]), takes_input, part }
    }
}

/// A register of `bits` with the last words that were `valid`, of which the newest is in its highest bits.
pub fn gathered<'m>(name: &str, valid: Signal<'m>, word: Signal<'m>, bits: u32) -> Signal<'m> {
    let register = word.module().register(name, unsigned(bits));
    register.set_when(valid, concat(&[word, register]).slice(word.bits(), bits));
    register
}

//! A loop's block, the part of it that the loop covers, and the index that is being worked on.

use crate::{
    chip::{fields::Fields, indices::index_name},
    hdl::{BIT, Signal, concat, unsigned},
    isa::{Chip, Field, Loop},
};

#[derive(Clone, Copy)]
pub struct Counter<'m> {
    pub axis: Loop,
    pub block: Signal<'m>,
    pub offset: Signal<'m>,
    pub in_first_block: Signal<'m>,
    /// Whether its range or the example ends in this block.
    pub ends_here: Signal<'m>,
    pub first_offset: Signal<'m>,
    pub last_offset: Signal<'m>,
    first_block: Signal<'m>,
}

impl<'m> Counter<'m> {
    pub fn new(chip: &Chip, fields: &Fields<'m>, axis: Loop, last_position: Signal<'m>) -> Self {
        let (m, bits) =
            (last_position.module(), if axis == Loop::Row { chip.block_rows() } else { chip.side }.ilog2());
        let name = |part: &str| format!("{}_{part}", index_name(axis));
        let block = m.register(name("block"), unsigned(chip.index_bits() - bits));
        let (offset, in_first_block) =
            (m.register(name("offset"), unsigned(bits)), m.register(name("in_first_block"), BIT));
        let [(first_block, start_offset), (last_block, end_offset), (position_block, position_offset)] =
            [fields.get(Field::Start(axis)), fields.get(Field::Last(axis)), last_position]
                .map(|index| (index.slice(bits, block.bits()), index.resize(bits)));

        let range_ends = m.wire(name("range_ends"), block.eq(last_block));
        // Only a block of lanes can start after the example's end.
        let is_past = if axis == Loop::Lane { block.ge(position_block) } else { block.eq(position_block) };
        let example_ends = m.wire(name("example_ends"), fields.get(Field::PerToken(axis)) & is_past);
        let in_range = m.wire(name("last_in_range"), end_offset | (!range_ends).repeat(bits));
        let last_offset = (example_ends & in_range.gt(position_offset)).mux(position_offset, in_range);
        Self {
            axis,
            block,
            offset,
            in_first_block,
            ends_here: range_ends | example_ends,
            first_offset: m.wire(name("first_offset"), start_offset & in_first_block.repeat(bits)),
            last_offset: m.wire(name("last_offset"), last_offset),
            first_block,
        }
    }

    /// The index at this offset in the current block.
    pub fn index(self, offset: Signal<'m>) -> Signal<'m> {
        concat(&[self.block, offset])
    }

    /// Goes to the next block, or with `restart` to the loop's first.
    pub fn change_block(self, when: Signal<'m>, restart: Signal<'m>) {
        self.block.set_when(when, restart.mux(self.first_block, self.block + 1));
        self.in_first_block.set_when(when, restart);
    }
}

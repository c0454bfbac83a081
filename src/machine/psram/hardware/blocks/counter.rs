//! A loop's index, as the walker steps it through a block and from block to block.

use crate::{
    chip::{fields::Fields, indices::index_name},
    hdl::{BIT, Module, Signal, unsigned},
    isa::{Chip, Field, Loop},
};

/// The number of the block, and the offset in the block.
#[derive(Clone, Copy)]
pub struct Counter<'m> {
    pub axis: Loop,
    pub block: Signal<'m>,
    pub offset: Signal<'m>,
    pub in_first_block: Signal<'m>,
    start: Signal<'m>,
}

impl<'m> Counter<'m> {
    pub fn new(m: &'m Module, chip: &Chip, fields: &Fields<'m>, axis: Loop) -> Self {
        let name = index_name(axis);
        Self {
            axis,
            block: m.register(format!("{name}_block"), unsigned(chip.index_bits() - chip.side_bits())),
            offset: m.register(format!("{name}_offset"), unsigned(chip.side_bits())),
            in_first_block: m.register(format!("{name}_in_first_block"), BIT),
            start: fields.get(Field::Start(axis)),
        }
    }

    fn split(self, index: Signal<'m>) -> (Signal<'m>, Signal<'m>) {
        (index.slice(self.offset.bits(), self.block.bits()), index.resize(self.offset.bits()))
    }

    /// Whether the loop ends in this block, and whether the block ends at `offset`.
    pub fn ends(self, fields: &Fields<'m>, offset: Signal<'m>, last_position: Signal<'m>) -> [Signal<'m>; 2] {
        let (last_block, last_offset) = self.split(fields.get(Field::Last(self.axis)));
        let (position_block, position_offset) = self.split(last_position);
        let (m, name) = (offset.module(), index_name(self.axis));
        let range_ends = m.wire(format!("{name}_range_ends"), self.block.eq(last_block));
        // Only a block of lanes can start after the example's end.
        let is_past = if self.axis == Loop::Lane {
            self.block.ge(position_block)
        } else {
            self.block.eq(position_block)
        };
        let example_ends =
            m.wire(format!("{name}_example_ends"), fields.get(Field::PerToken(self.axis)) & is_past);
        let block_ends = offset.all()
            | (range_ends & offset.ge(last_offset))
            | (example_ends & offset.ge(position_offset));
        [range_ends | example_ends, block_ends]
    }

    /// Steps on from `offset`, or back to the block's start from its end.
    pub fn step(self, when: Signal<'m>, offset: Signal<'m>, block_ends: Signal<'m>) {
        let first_offset = self.in_first_block.mux(self.split(self.start).1, 0);
        let (m, name) = (when.module(), index_name(self.axis));
        let (when, first_offset) =
            (m.wire(format!("{name}_steps"), when), m.wire(format!("{name}_first_offset"), first_offset));
        self.offset.set_when(when, block_ends.mux(first_offset, offset + 1));
    }

    /// Goes to the next block, or with `restart` to the loop's start.
    pub fn change_block(self, when: Signal<'m>, restart: Signal<'m>) {
        let (first_block, first_offset) = self.split(self.start);
        self.block.set_when(when, restart.mux(first_block, self.block + 1));
        self.offset.set_when(when, restart.mux(first_offset, 0));
        self.in_first_block.set_when(when, restart);
    }
}

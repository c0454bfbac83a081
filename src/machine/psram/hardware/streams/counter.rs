//! A loop's current tile, the part of that tile which the loop covers, and the index that is being worked on.
//!
//! The *walker* runs an instruction's row, lane and depth loops. A *tile* of a loop is an aligned group of
//! indices that are worked on together, and a *place* is an index's offset in its tile.

use crate::{
    chip::{fields::Fields, indices::index_name},
    hdl::{BIT, Signal, concat, unsigned},
    isa::{Field, FixedChip, Loop},
};

#[derive(Clone, Copy)]
pub struct TileRange<'m> {
    pub axis: Loop,
    /// A register with the number of the current tile.
    pub tile: Signal<'m>,
    /// A register with the place in that tile that is being worked on. The walker drives it.
    pub offset: Signal<'m>,
    pub in_first_tile: Signal<'m>,
    /// The loop's range, or the example, ends in the current tile.
    pub ends_here: Signal<'m>,
    /// The first and the last place that the loop covers in the current tile.
    pub first_offset: Signal<'m>,
    pub last_offset: Signal<'m>,
    first_tile: Signal<'m>,
}

impl<'m> TileRange<'m> {
    pub fn new(chip: &FixedChip, fields: &Fields<'m>, axis: Loop, last_position: Signal<'m>) -> Self {
        let m = last_position.module();
        let offset_bits = if axis == Loop::Row { chip.accumulator_rows() } else { chip.side }.ilog2();
        let name = |part: &str| format!("{}_{part}", index_name(axis));
        let tile = m.register(name("block"), unsigned(chip.index_bits() - offset_bits));
        let offset = m.register(name("offset"), unsigned(offset_bits));
        let in_first_tile = m.register(name("in_first_block"), BIT);
        let split = |index: Signal<'m>| (index.slice(offset_bits, tile.bits()), index.resize(offset_bits));
        let (first_tile, start_offset) = split(fields.get(Field::Start(axis)));
        let (last_tile, end_offset) = split(fields.get(Field::Last(axis)));
        let (position_tile, position_offset) = split(last_position);

        let range_ends = m.wire(name("range_ends"), tile.eq(last_tile));
        // Only the lane loop can start beyond the example's end. The other loops need only the smaller test.
        let reaches_position =
            if axis == Loop::Lane { tile.ge(position_tile) } else { tile.eq(position_tile) };
        let example_ends = m.wire(name("example_ends"), fields.get(Field::PerToken(axis)) & reaches_position);
        let last_in_range = m.wire(name("last_in_range"), end_offset | (!range_ends).repeat(offset_bits));
        let last_offset =
            (example_ends & last_in_range.gt(position_offset)).mux(position_offset, last_in_range);
        Self {
            axis,
            tile,
            offset,
            in_first_tile,
            ends_here: range_ends | example_ends,
            first_offset: m.wire(name("first_offset"), start_offset & in_first_tile.repeat(offset_bits)),
            last_offset: m.wire(name("last_offset"), last_offset),
            first_tile,
        }
    }

    /// The loop's index at this offset in the current tile.
    pub fn index(self, offset: Signal<'m>) -> Signal<'m> {
        concat(&[self.tile, offset])
    }

    /// While `when` is high, goes to the next tile, or with `restart` to the loop's first.
    pub fn change_tile(self, when: Signal<'m>, restart: Signal<'m>) {
        self.tile.set_when(when, restart.mux(self.first_tile, self.tile + 1));
        self.in_first_tile.set_when(when, restart);
    }
}

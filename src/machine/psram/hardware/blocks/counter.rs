//! A loop's index, which the walker steps through a tile and from one tile to the next.
//!
//! The *walker* runs an instruction's row, lane and depth loops. A *tile* of a loop is up to `side`
//! consecutive indices, and ends at a multiple of `side`.

use crate::{
    chip::{fields::Fields, indices::index_name},
    hdl::{BIT, Module, Signal, concat, unsigned},
    isa::{Field, FixedChip, Loop},
};

/// The registers of one loop's index: the number of the tile, and the offset within that tile.
#[derive(Clone, Copy)]
pub struct TileCounter<'m> {
    pub axis: Loop,
    pub tile: Signal<'m>,
    pub offset: Signal<'m>,
    pub in_first_tile: Signal<'m>,
    /// The loop's first index.
    start: Signal<'m>,
}

/// Where a loop stands in its range.
#[derive(Clone, Copy)]
pub struct LoopEnds<'m> {
    pub in_last_tile: Signal<'m>,
    /// The index is the loop's last within the current tile.
    pub tile_ends: Signal<'m>,
}

impl<'m> TileCounter<'m> {
    pub fn new(m: &'m Module, chip: &FixedChip, fields: &Fields<'m>, axis: Loop) -> Self {
        let name = index_name(axis);
        Self {
            axis,
            tile: m.register(format!("{name}_block"), unsigned(chip.index_bits() - chip.side_bits())),
            offset: m.register(format!("{name}_offset"), unsigned(chip.side_bits())),
            in_first_tile: m.register(format!("{name}_in_first_block"), BIT),
            start: fields.get(Field::Start(axis)),
        }
    }

    pub fn index(self) -> Signal<'m> {
        concat(&[self.tile, self.offset])
    }

    /// The tile and the offset of any index of this loop.
    fn split(self, index: Signal<'m>) -> (Signal<'m>, Signal<'m>) {
        (index.slice(self.offset.bits(), self.tile.bits()), index.resize(self.offset.bits()))
    }

    /// Where the loop stands while the array has reached `offset`. `lane_tile` is the lane loop's current
    /// tile.
    pub fn ends(
        self,
        fields: &Fields<'m>,
        offset: Signal<'m>,
        last_position: Signal<'m>,
        lane_tile: Signal<'m>,
    ) -> LoopEnds<'m> {
        let m = offset.module();
        let name = index_name(self.axis);
        let (last_tile, last_offset) = self.split(fields.get(Field::Last(self.axis)));
        let (position_tile, position_offset) = self.split(last_position);
        let range_ends = m.wire(format!("{name}_range_ends"), self.tile.eq(last_tile));
        // Only the lane loop can start beyond the example's end. The other loops need only the smaller test.
        let reaches_position =
            if self.axis == Loop::Lane { self.tile.ge(position_tile) } else { self.tile.eq(position_tile) };
        let example_ends =
            m.wire(format!("{name}_example_ends"), fields.get(Field::PerToken(self.axis)) & reaches_position);
        let tile_ends = offset.all()
            | (range_ends & offset.ge(last_offset))
            | (example_ends & offset.ge(position_offset));
        let mut in_last_tile = range_ends | example_ends;
        if self.axis != Loop::Lane {
            // The causal mask hides all tiles beyond the lanes' own.
            in_last_tile = in_last_tile | (fields.stops_at_lane(self.axis) & self.tile.eq(lane_tile));
        }
        LoopEnds {
            in_last_tile: m.wire(format!("{name}_in_last_block"), in_last_tile),
            tile_ends: m.wire(format!("{name}_block_ends"), tile_ends),
        }
    }

    /// While `when` is high, goes to the index after `offset`, or from the tile's end back to its start.
    pub fn step(self, when: Signal<'m>, offset: Signal<'m>, tile_ends: Signal<'m>) {
        let m = when.module();
        let name = index_name(self.axis);
        let (_, start_offset) = self.split(self.start);
        let when = m.wire(format!("{name}_steps"), when);
        let first_offset = m.wire(format!("{name}_first_offset"), self.in_first_tile.mux(start_offset, 0));
        self.offset.set_when(when, tile_ends.mux(first_offset, offset + 1));
    }

    /// While `when` is high, goes to the next tile, or with `restart` to the loop's start.
    pub fn change_tile(self, when: Signal<'m>, restart: Signal<'m>) {
        let (first_tile, first_offset) = self.split(self.start);
        self.tile.set_when(when, restart.mux(first_tile, self.tile + 1));
        self.offset.set_when(when, restart.mux(first_offset, 0));
        self.in_first_tile.set_when(when, restart);
    }
}

//! A node at work, one panel of its result, and the reading of operands in its order.

use std::ops::Range;

use super::{
    bounds::Shifts,
    finish::{Sheet, Tally, finish},
    lanes::{Group, LANES, Lanes, Total, kernel},
    memory::Scratch,
    place::Place,
    plan::{Loop, Plan, Source},
    tile::Sixteen,
};
use crate::numerics::Tables;

/// What all tasks of a node share.
pub struct Work<'a> {
    pub plan: &'a Plan,
    pub blocks: &'a [Group],
    pub tables: &'a Tables,
    pub shifts: &'a Shifts,
    pub sixteen: Option<Sixteen>,
    /// Of the example, as is the `key` of its noise.
    pub length: usize,
    pub key: u16,
    pub panels: Range<usize>,
    /// The lanes of the whole result, in all panels.
    pub lane_count: usize,
    /// No sum is larger.
    pub bound: i64,
}

impl<'a> Work<'a> {
    #[inline(always)]
    pub fn panel(
        &'a self,
        index: usize,
        lines: Range<usize>,
        scratch: &'a Scratch,
        sums: &'a [Group],
    ) -> Panel<'a> {
        Panel { work: self, scratch, sums, index, lines }
    }
}

/// Some lines of a panel.
pub struct Panel<'a> {
    work: &'a Work<'a>,
    pub scratch: &'a Scratch,
    pub sums: &'a [Group],
    pub index: usize,
    pub lines: Range<usize>,
}

impl<'a> std::ops::Deref for Panel<'a> {
    type Target = Work<'a>;

    #[inline(always)]
    fn deref(&self) -> &Work<'a> {
        self.work
    }
}

/// An operand over the turns of a loop.
#[derive(Clone, Copy)]
pub enum Run<'a, V> {
    /// Exactly one block for each turn.
    Each(&'a [Group]),
    Same(V),
}

impl<'a, V: Lanes> Run<'a, V> {
    /// A block for each of `turns`, in `room` if they are all the same.
    #[inline(always)]
    pub fn spelt_out(self, turns: usize, room: &'a [Group]) -> &'a [Group] {
        match self {
            Self::Each(blocks) => &blocks[..turns],
            Self::Same(values) => {
                for block in &room[..turns] {
                    values.write(block);
                }
                &room[..turns]
            }
        }
    }
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub fn first_lane(&self) -> usize {
        self.index * LANES
    }

    #[inline(always)]
    pub fn depths(&self) -> Range<usize> {
        self.plan.depths_of(self.index, self.length)
    }

    /// For when its sums are ready.
    #[inline(always)]
    pub fn finish<V: Lanes, T: Total<V>>(&self) -> Tally {
        kernel!(V, finish::<V, T>(self.sheet::<V>()))
    }

    #[inline(always)]
    fn sheet<V: Lanes>(&self) -> Sheet<'a> {
        let (room, count) = (&self.scratch.operands[1], self.lines.len());
        Sheet {
            work: self.work,
            first_lane: self.first_lane(),
            first_line: self.lines.start,
            results: &self.blocks[self.plan.out.block(self.index, self.lines.start)..][..count],
            sums: self.sums,
            addends: match &self.plan.addend {
                Some(addend) => self.along_lines::<V>(addend, room).spelt_out(count, room),
                None => room,
            },
            offsets: &self.scratch.offsets,
        }
    }

    /// `source` along the lines, through `room` if it is stored otherwise.
    #[inline(always)]
    pub fn along_lines<V: Lanes>(&self, source: &Source, room: &'a [Group]) -> Run<'a, V> {
        self.along(source, Loop::Line, self.lines.clone(), 0, room)
    }

    /// `source` along the depth, for one line.
    #[inline(always)]
    pub fn along_depth<V: Lanes>(&self, source: &Source, line: usize, room: &'a [Group]) -> Run<'a, V> {
        self.along(source, Loop::Depth, self.depths(), line, room)
    }

    #[inline(always)]
    fn along<V: Lanes>(
        &self,
        source: &Source,
        inner: Loop,
        turns: Range<usize>,
        line: usize,
        room: &'a [Group],
    ) -> Run<'a, V> {
        let (place, blocks) = (source.place, self.blocks);
        if source.lane == Loop::Lane && source.line == inner {
            return Run::Each(&blocks[place.block(self.index, turns.start)..][..turns.len()]);
        }
        let coordinate = |follows, turn| match follows {
            _ if follows == inner => turn,
            Loop::Line => line,
            _ => 0,
        };
        if source.lane == Loop::Lane {
            return Run::Same(V::read(&blocks[place.block(self.index, coordinate(source.line, 0))]));
        }
        if source.line == Loop::Lane {
            debug_assert_eq!(source.lane, inner);
            let (first, panels) = (self.first_lane(), turns.start / LANES..turns.end.div_ceil(LANES));
            kernel!(V, {
                for (panel, room) in panels.clone().zip(&room.as_chunks::<LANES>().0[panels]) {
                    let transposed = V::transpose(read_eight(&blocks[place.block(panel, first)..]));
                    for line in 0..LANES {
                        transposed[line].write(&room[line]);
                    }
                }
            });
            return Run::Each(&room[turns]);
        }
        if source.lane == inner {
            return spread::<V>(blocks, &place, coordinate(source.line, 0), turns, room);
        }
        let lane = coordinate(source.lane, 0);
        if source.line != inner {
            return Run::Same(V::splat(place.cell(blocks, lane, coordinate(source.line, 0)).get()));
        }
        let lines = &blocks[place.block(lane / LANES, turns.start)..][..turns.len()];
        for (line, block) in lines.iter().zip(room) {
            V::splat(line.0[lane % LANES].get()).write(block);
        }
        Run::Each(&room[..turns.len()])
    }
}

/// A block for each of some lanes of one line.
#[inline(always)]
pub fn spread<'a, V: Lanes>(
    blocks: &[Group],
    place: &Place,
    line: usize,
    lanes: Range<usize>,
    room: &'a [Group],
) -> Run<'a, V> {
    let panels = lanes.start / LANES..lanes.end.div_ceil(LANES);
    for (panel, room) in panels.clone().zip(&room.as_chunks::<LANES>().0[panels]) {
        for (cell, block) in blocks[place.block(panel, line)].0.iter().zip(room) {
            V::splat(cell.get()).write(block);
        }
    }
    Run::Each(&room[lanes])
}

#[inline(always)]
pub fn read_eight<V: Lanes>(blocks: &[Group]) -> [V; LANES] {
    let mut values = [V::splat(0); LANES];
    for (values, block) in values.iter_mut().zip(&blocks[..LANES]) {
        *values = V::read(block);
    }
    values
}

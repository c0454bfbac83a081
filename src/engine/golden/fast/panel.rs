//! One panel of a node's result, and the reading of operands in its order.

use std::ops::Range;

use super::{
    lanes::{Block, LANES, Lanes},
    memory::Scratch,
    plan::{Loop, Plan, Source},
};
use crate::numerics::Tables;

pub struct Panel<'a> {
    pub plan: &'a Plan,
    pub blocks: &'a [Block],
    pub scratch: &'a Scratch,
    pub tables: &'a Tables,
    pub index: usize,
    /// The lanes of the whole result, in all panels.
    pub lane_count: usize,
    pub lines: Range<usize>,
    pub depths: Range<usize>,
}

/// An operand's block for each turn of a loop.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    blocks: &'a [Block],
    /// 0 if every turn has the same block, and otherwise 1.
    step: usize,
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn each(blocks: &'a [Block]) -> Self {
        Self { blocks, step: 1 }
    }

    #[inline(always)]
    pub fn same(block: &'a Block) -> Self {
        Self { blocks: std::slice::from_ref(block), step: 0 }
    }

    #[inline(always)]
    pub fn is_same(self) -> bool {
        self.step == 0
    }

    #[inline(always)]
    pub fn get<V: Lanes>(self, turn: usize) -> V {
        V::read(&self.blocks[turn * self.step])
    }
}

impl<'a> Panel<'a> {
    #[inline(always)]
    pub fn first_lane(&self) -> usize {
        self.index * LANES
    }

    /// `source` along the lines, through `room` if it is stored otherwise.
    #[inline(always)]
    pub fn along_lines<V: Lanes>(&self, source: &Source, room: &'a [Block]) -> Run<'a> {
        self.along::<V>(source, Loop::Line, self.lines.clone(), 0, room)
    }

    /// `source` along the depth, for one line.
    #[inline(always)]
    pub fn along_depth<V: Lanes>(&self, source: &Source, line: usize, room: &'a [Block]) -> Run<'a> {
        self.along::<V>(source, Loop::Depth, self.depths.clone(), line, room)
    }

    #[inline(always)]
    fn along<V: Lanes>(
        &self,
        source: &Source,
        inner: Loop,
        turns: Range<usize>,
        line: usize,
        room: &'a [Block],
    ) -> Run<'a> {
        let (place, blocks) = (source.place, self.blocks);
        let coordinate = |follows, turn| match follows {
            _ if follows == inner => turn,
            Loop::Line => line,
            _ => 0,
        };
        if source.lane == Loop::Lane {
            let first = place.block(self.index, coordinate(source.line, turns.start));
            return if source.line == inner {
                Run::each(&blocks[first..])
            } else {
                Run::same(&blocks[first])
            };
        }
        if source.line == Loop::Lane {
            debug_assert_eq!(source.lane, inner);
            for panel in turns.start / LANES..turns.end.div_ceil(LANES) {
                let transposed = V::transpose(read_eight(&blocks[place.block(panel, self.first_lane())..]));
                for (values, block) in transposed.into_iter().zip(&room[panel * LANES..][..LANES]) {
                    values.write(block);
                }
            }
            return Run::each(&room[turns.start..]);
        }
        let varies = source.follows(inner);
        for (turn, block) in turns.zip(if varies { room } else { &room[..1] }) {
            V::splat(place.cell(blocks, coordinate(source.lane, turn), coordinate(source.line, turn)).get())
                .write(block);
        }
        if varies { Run::each(room) } else { Run::same(&room[0]) }
    }
}

#[inline(always)]
pub fn read_eight<V: Lanes>(blocks: &[Block]) -> [V; LANES] {
    let mut values = [V::splat(0); LANES];
    for (values, block) in values.iter_mut().zip(&blocks[..LANES]) {
        *values = V::read(block);
    }
    values
}

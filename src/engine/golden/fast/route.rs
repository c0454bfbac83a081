//! Where each panel of a small node finds its blocks, worked out for every length of example. Doing that at each
//! step would take longer than the arithmetic.

use std::ops::Range;

use super::{
    lanes::LANES,
    plan::{Kernel, Loop, Plan, Source, Terms},
};

/// The most lanes and lines of a node that has routes, and the most depths of its matrix product.
pub const BRIEF_SIDE: usize = if cfg!(test) { 16 } else { 64 };

const LONGEST_CONTEXT: usize = 32;

/// What a panel finds of an operand, over the turns of its inner loop.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    /// A block for each turn.
    Each {
        start: u32,
    },
    Same {
        block: u32,
    },
    Scalar {
        block: u32,
    },
    /// An element for each turn.
    Vector {
        first_turn: u32,
    },
}

/// The blocks that make eight packed lanes or lines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packing {
    pub start: u32,
    /// Lines to pair, or else runs of eight blocks to turn.
    pub count: u32,
    /// From one such run to the next, and zero for lines.
    pub step: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Operands {
    Read([Reading; 2]),
    /// `a`, which has so many `pairs`, of the packed `b`'s after those `skipped`.
    Packed {
        a: Packing,
        pairs: u32,
        skipped: u32,
    },
}

#[derive(Clone, Debug)]
pub struct Route {
    pub first_lane: u32,
    pub first_line: u32,
    pub results: Range<u32>,
    /// Of the inner loop.
    pub turns: u32,
    pub operands: Operands,
    pub addend: Option<Reading>,
}

/// Those of one length.
#[derive(Clone, Debug)]
pub struct Routes {
    pub panels: Box<[Route]>,
    /// For a matrix product: each group of eight lines.
    pub b: Box<[Packing]>,
    pub lane_count: usize,
}

impl Routes {
    /// By length, from 1 to `context`. There are none if the node is large, or reads an operand the other way round.
    pub fn all(plan: &Plan, context: usize) -> Vec<Self> {
        let lines = plan.lines.end - plan.lines.start;
        let is_brief = |terms: &Terms| match terms.kernel {
            Kernel::Elementwise => true,
            Kernel::Reduction => lines == 1,
            Kernel::Matrix => terms.depth.end - terms.depth.start <= BRIEF_SIDE && !terms.b.place.is_packed,
            Kernel::OneHot(_) => false,
        };
        let is_small = lines.max(plan.lanes.end) <= BRIEF_SIDE && context <= LONGEST_CONTEXT;
        let Some(terms) = plan.terms.as_ref().filter(|terms| is_small && is_brief(terms)) else {
            return Vec::new();
        };
        (1..=context).map(|length| Self::new(plan, terms, length)).collect::<Option<_>>().unwrap_or_default()
    }

    fn new(plan: &Plan, terms: &Terms, length: usize) -> Option<Self> {
        let lane_count = plan.lanes.indices(length).end;
        let panels = (0..lane_count.div_ceil(LANES)).map(|index| Route::new(plan, terms, length, index));
        let groups = plan.lines.indices(length).step_by(LANES).filter(|_| terms.kernel == Kernel::Matrix);
        let b = groups
            .map(|line| Packing::new(&terms.b, line, terms.depth.indices(length)))
            .collect::<Option<_>>()?;
        Some(Self { panels: panels.collect::<Option<_>>()?, b, lane_count })
    }
}

fn short(number: usize) -> Option<u32> {
    number.try_into().ok()
}

impl Route {
    fn new(plan: &Plan, terms: &Terms, length: usize, index: usize) -> Option<Self> {
        let (lines, depths) = (plan.lines_of(index, length), plan.depths_of(index, length));
        let (inner, turns) = match terms.kernel {
            Kernel::Elementwise => (Loop::Line, &lines),
            _ => (Loop::Depth, &depths),
        };
        let read = |source| Reading::new(source, index, inner, turns);
        let first = short(plan.out.block(index, lines.start))?;
        Some(Self {
            first_lane: short(index * LANES)?,
            first_line: short(lines.start)?,
            results: first..first + short(lines.len())?,
            turns: short(turns.len())?,
            operands: match terms.kernel {
                Kernel::Matrix => Operands::Packed {
                    a: Packing::new(&terms.a, index * LANES, depths.clone())?,
                    pairs: short(depths.len().div_ceil(2))?,
                    skipped: short((depths.start - terms.depth.start) / 2)?,
                },
                _ => Operands::Read([read(&terms.a)?, read(&terms.b)?]),
            },
            addend: match &plan.addend {
                Some(addend) => Some(Reading::new(addend, index, Loop::Line, &lines)?),
                None => None,
            },
        })
    }
}

impl Reading {
    fn new(source: &Source, index: usize, inner: Loop, turns: &Range<usize>) -> Option<Self> {
        let block = |line| short(source.place.block(index, line));
        Some(match (source.lane, source.line) {
            (Loop::Lane, line) if line == inner => Self::Each { start: block(turns.start)? },
            (Loop::Lane, Loop::None) if turns.len() == 1 => Self::Each { start: block(0)? },
            (Loop::Lane, Loop::None) => Self::Same { block: block(0)? },
            (Loop::None, Loop::None) => Self::Scalar { block: short(source.place.first_block)? },
            (lane, Loop::None) if lane == inner => Self::Vector { first_turn: short(turns.start)? },
            _ => return None,
        })
    }
}

impl Packing {
    /// Of the lanes or the lines from `first` on.
    fn new(source: &Source, first: usize, depths: Range<usize>) -> Option<Self> {
        let place = source.place;
        let [start, count, step] = match source.line {
            Loop::Depth => [place.block(first / LANES, depths.start), depths.len(), 0],
            _ => [place.block(depths.start / LANES, first), depths.len().div_ceil(LANES), place.lines],
        };
        Some(Self { start: short(start)?, count: short(count)?, step: short(step)? })
    }
}

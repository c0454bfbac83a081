//! The addresses that a small node reads and writes, worked out in advance for every length of example. Working
//! them out at each step would take longer than the node's arithmetic.
//!
//! A node computes a matrix. Each result is a sum over a loop called the *depth*, from the operands `a` and `b`. A
//! tensor is stored in vectors of eight integers: one coordinate runs across the *lanes* of the vectors, and the
//! other counts *lines*. A *panel* is all the lines of eight lanes. A *pair* is two 16-bit values from neighbouring
//! depths, packed into one lane.

use std::ops::Range;

use super::{
    lanes::LANES,
    plan::{Kernel, NodeLoop, NodePlan, OperandPlan, SumPlan},
    sizes::TileSizes,
};

/// A node needs a plan for each length, so a model with a longer context than this has no small nodes.
const LONGEST_CONTEXT: usize = 32;

/// Where a panel reads an operand, over the iterations of the node's inner loop.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    /// One vector for each iteration, stored in order from `start`.
    Each { start: u32 },
    /// The same vector in every iteration.
    Same { vector: u32 },
    /// The first element of this vector, in every lane and iteration.
    Scalar { vector: u32 },
    /// One element of a one-row tensor for each iteration, copied to every lane.
    Spread { first_iteration: u32 },
}

/// The vectors from which eight lanes of `a`, or eight lines of `b`, are packed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Packing {
    pub start: u32,
    /// If the depth runs along the operand's lines, the number of lines to pair. If the depth runs across its
    /// lanes, the number of runs of eight vectors to transpose.
    pub count: u32,
    /// The distance from one run of eight vectors to the next. Zero if lines are paired.
    pub step: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Operands {
    /// The `a` and `b` of any node but a matrix product.
    Read([Reading; 2]),
    /// A matrix product. `a` is packed into `pairs` pairs. They multiply the packed pairs of `b` that follow its
    /// first `skipped` pairs, which the causal mask leaves out.
    Packed { a: Packing, pairs: u32, skipped: u32 },
}

/// The addresses of one panel.
#[derive(Clone, Debug)]
pub struct PanelPlan {
    pub first_lane: u32,
    pub first_line: u32,
    pub results: Range<u32>,
    /// The iterations of the inner loop, which runs over the lines of an element-wise node and over the depth
    /// otherwise.
    pub iterations: u32,
    pub operands: Operands,
    pub addend: Option<Reading>,
}

/// The addresses of a small node for one length of example.
#[derive(Clone, Debug)]
pub struct SmallPlan {
    pub panels: Box<[PanelPlan]>,
    /// For a matrix product, how to pack each group of eight lines of `b`. Empty for other nodes.
    pub b: Box<[Packing]>,
    pub lane_count: usize,
}

impl SmallPlan {
    /// A plan for each length from 1 to `context`. There are none if the node is large, or reads an operand
    /// transposed.
    pub fn all(plan: &NodePlan, context: usize, sizes: &TileSizes) -> Vec<Self> {
        let lines = plan.lines.end - plan.lines.start;
        let has_small_kernel = |terms: &SumPlan| match terms.kernel {
            Kernel::Elementwise => true,
            Kernel::Reduction => lines == 1,
            Kernel::Matrix => {
                terms.depth.end - terms.depth.start <= sizes.small_side && !terms.b.place.is_packed
            }
            Kernel::OneHot(_) => false,
        };
        let is_small = lines.max(plan.lanes.end) <= sizes.small_side && context <= LONGEST_CONTEXT;
        let Some(terms) = plan.terms.as_ref().filter(|terms| is_small && has_small_kernel(terms)) else {
            return Vec::new();
        };
        (1..=context).map(|length| Self::new(plan, terms, length)).collect::<Option<_>>().unwrap_or_default()
    }

    fn new(plan: &NodePlan, terms: &SumPlan, length: usize) -> Option<Self> {
        let lane_count = plan.lanes.indices(length).end;
        let panels = (0..lane_count.div_ceil(LANES)).map(|index| PanelPlan::new(plan, terms, length, index));
        let groups = plan.lines.indices(length).step_by(LANES).filter(|_| terms.kernel == Kernel::Matrix);
        let b = groups
            .map(|line| Packing::new(&terms.b, line, terms.depth.indices(length)))
            .collect::<Option<_>>()?;
        Some(Self { panels: panels.collect::<Option<_>>()?, b, lane_count })
    }
}

/// Plans hold 32-bit addresses, so that they take little of the cache.
fn to_u32(number: usize) -> Option<u32> {
    number.try_into().ok()
}

impl PanelPlan {
    fn new(plan: &NodePlan, terms: &SumPlan, length: usize, index: usize) -> Option<Self> {
        let lines = plan.lines_of(index, length);
        let depths = plan.depths_of(index, length);
        let (inner, iterations) = match terms.kernel {
            Kernel::Elementwise => (NodeLoop::Line, &lines),
            _ => (NodeLoop::Depth, &depths),
        };
        let read = |source| Reading::new(source, index, inner, iterations);
        let first = to_u32(plan.out.address(index, lines.start))?;
        Some(Self {
            first_lane: to_u32(index * LANES)?,
            first_line: to_u32(lines.start)?,
            results: first..first + to_u32(lines.len())?,
            iterations: to_u32(iterations.len())?,
            operands: match terms.kernel {
                Kernel::Matrix => Operands::Packed {
                    a: Packing::new(&terms.a, index * LANES, depths.clone())?,
                    pairs: to_u32(depths.len().div_ceil(2))?,
                    skipped: to_u32((depths.start - terms.depth.start) / 2)?,
                },
                _ => Operands::Read([read(&terms.a)?, read(&terms.b)?]),
            },
            addend: match &plan.addend {
                Some(addend) => Some(Reading::new(addend, index, NodeLoop::Line, &lines)?),
                None => None,
            },
        })
    }
}

impl Reading {
    fn new(source: &OperandPlan, index: usize, inner: NodeLoop, iterations: &Range<usize>) -> Option<Self> {
        let vector = |line| to_u32(source.place.address(index, line));
        Some(match (source.lane, source.line) {
            (NodeLoop::Lane, line) if line == inner => Self::Each { start: vector(iterations.start)? },
            (NodeLoop::Lane, NodeLoop::None) if iterations.len() == 1 => Self::Each { start: vector(0)? },
            (NodeLoop::Lane, NodeLoop::None) => Self::Same { vector: vector(0)? },
            (NodeLoop::None, NodeLoop::None) => Self::Scalar { vector: to_u32(source.place.first_vector)? },
            (lane, NodeLoop::None) if lane == inner => {
                Self::Spread { first_iteration: to_u32(iterations.start)? }
            }
            _ => return None,
        })
    }
}

impl Packing {
    /// The packing of the eight lanes or lines of `source` that start at `first`.
    fn new(source: &OperandPlan, first: usize, depths: Range<usize>) -> Option<Self> {
        let place = source.place;
        let [start, count, step] = match source.line {
            NodeLoop::Depth => [place.address(first / LANES, depths.start), depths.len(), 0],
            _ => [place.address(depths.start / LANES, first), depths.len().div_ceil(LANES), place.lines],
        };
        Some(Self { start: to_u32(start)?, count: to_u32(count)?, step: to_u32(step)? })
    }
}

//! Lists the ways in which a node can lie on the array: which axis runs along the lanes, and how the rows are used.
//!
//! A *node* is one matrix of results in the graph of a training step. Each result is a sum, over the *depth* axis, of
//! a *term* of `a` and `b`. The *array* of multipliers has rows and *lanes*, its columns. A *one-hot* term is
//! `(a == index) * b`, where `a` is a token.

use crate::{
    graph::{self, Axis, Graph, Node, Span},
    isa::{ArrayUse, CausalMask, Compute, Finish, FixedChip, Loop, LoopRange, Term},
};

/// A way to lay a node on the array.
#[derive(Clone, Copy, Debug)]
pub struct Orientation {
    /// The node's axis that runs along the lanes.
    lane: Axis,
    /// Whether the node's `a` and `b` change places.
    swapped: bool,
    /// Whether the array's first two rows work side by side, as one row of twice the lanes.
    folded: bool,
    /// Whether a one-hot term goes straight to its token's row.
    lookup: bool,
}

impl Orientation {
    /// Every way in which the chip can run the node, each with an instruction that has its loops. The simplest ways
    /// come first, so they win ties.
    pub fn all<'a>(
        node: &'a Node,
        graph: &'a Graph,
        chip: &'a FixedChip,
    ) -> impl Iterator<Item = (Self, Compute)> {
        let choices = |is_offered: bool| [false, true].into_iter().take(1 + usize::from(is_offered));
        let is_one_hot = node.sum.is_some_and(|sum| matches!(sum.term, graph::Term::OneHot(_)));
        let modes = choices(chip.machine().reads_ram() && is_one_hot)
            .flat_map(move |lookup| choices(chip.array.folds).map(move |folded| (lookup, folded)));
        let options = modes.flat_map(|(lookup, folded)| {
            [Axis::Column, Axis::Row]
                .into_iter()
                .flat_map(move |lane| [false, true].map(|swapped| Self { lane, swapped, folded, lookup }))
        });
        options
            .filter(|option| option.is_possible(node, graph, chip))
            .map(|option| (option, option.loops(node, graph, chip)))
    }

    pub fn loop_of(self, axis: Axis) -> Loop {
        match axis {
            Axis::Depth => Loop::Depth,
            _ if axis == self.lane => Loop::Lane,
            _ => Loop::Row,
        }
    }

    /// The node's operands that become the instruction's `a` and `b`.
    pub fn factors(self, node: &Node) -> Option<[graph::Operand; 2]> {
        node.sum.map(|sum| if self.swapped { [sum.b, sum.a] } else { [sum.a, sum.b] })
    }

    fn row(self) -> Axis {
        if self.lane == Axis::Row { Axis::Column } else { Axis::Row }
    }

    fn is_possible(self, node: &Node, graph: &Graph, chip: &FixedChip) -> bool {
        let term = node.sum.map(|sum| sum.term);
        let is_narrow = |operand: graph::Operand| graph[operand.tensor].format().bits <= chip.operand_bits;
        let commutes = node.sum.is_some_and(|sum| sum.term == graph::Term::Product && is_narrow(sum.a));
        // An example may end before a chunk of positions starts. The chip can mask lanes for that but not rows, so
        // such a chunk must lie along the lanes.
        let row = node.span(self.row());
        let row_is_chunk = row.per_token && (row.start, row.end) != (0, graph.positions.end);
        (commutes || !self.swapped)
            && term != Some(graph::Term::OneHot(self.lane))
            && node.causal.is_none_or(|causal| [causal.key, causal.query].contains(&self.lane))
            && !row_is_chunk
            && (!self.folded || self.can_fold(node, graph, chip))
            && (!self.lookup || self.can_look_up(node, graph))
    }

    /// Whether every row of the array can take part: `a` is the same along a row, and `b` down a lane.
    fn is_outer_product(self, node: &Node, graph: &Graph, chip: &FixedChip) -> bool {
        let (Some(sum), Some([a, b])) = (node.sum, self.factors(node)) else { return false };
        let fits = |factor: graph::Operand, bits| graph[factor.tensor].format().bits <= bits;
        let a_fits = match sum.term {
            graph::Term::Product => fits(a, chip.factor_bits()),
            graph::Term::OneHot(_) => fits(a, chip.operand_bits) || self.lookup,
            _ => false,
        };
        let waits_for_logarithms =
            chip.write_back.shared_logarithms.is_some() && matches!(node.finish, graph::Finish::Log { .. });
        a_fits
            && fits(b, chip.factor_bits())
            && !a.follows(self.lane)
            && !b.follows(self.row())
            && !waits_for_logarithms
    }

    fn can_fold(self, node: &Node, graph: &Graph, chip: &FixedChip) -> bool {
        let is_whole_matrix = |[_, b]: [graph::Operand; 2]| {
            let tensor = &graph[b.tensor];
            b.follows(self.lane) && tensor.rows.end > 1 && (tensor.rows.start, tensor.columns.start) == (0, 0)
        };
        self.is_outer_product(node, graph, chip)
            && node.causal.is_none()
            && self.factors(node).is_some_and(is_whole_matrix)
    }

    /// Whether a one-hot term can go straight to its token. A gather then reads one depth for each row. A scatter
    /// writes only the rows of the example's tokens, which is right only for a node that adds to its own result.
    fn can_look_up(self, node: &Node, graph: &Graph) -> bool {
        let Some(sum) = node.sum.filter(|_| node.causal.is_none()) else { return false };
        match sum.term {
            graph::Term::OneHot(Axis::Depth) => sum.a == sum.a.tensor.along(self.row()),
            _ => {
                sum.a == sum.a.tensor.along(Axis::Depth)
                    && node.addend == Some(graph::Addend::Add(node.out.each()))
                    && (self.row(), node.rows) == (Axis::Row, graph[node.out].rows)
            }
        }
    }

    /// An instruction with the loops, the term and the mode for this way, and no operands yet.
    pub fn loops(self, node: &Node, graph: &Graph, chip: &FixedChip) -> Compute {
        let range = |axis: Axis| {
            let Span { start, end, per_token } = node.span(axis);
            LoopRange { start, last: end - 1, per_token, over_queries: false }
        };
        let term = node.sum.map_or(Term::Zero, |sum| match sum.term {
            graph::Term::Product => Term::Product,
            graph::Term::Max => Term::Max,
            graph::Term::OneHot(Axis::Depth) => Term::OneHotDepth,
            graph::Term::OneHot(_) => Term::OneHotRow,
            graph::Term::Scale => Term::Scale,
            graph::Term::Exp => Term::Exp,
            graph::Term::Gelu => Term::Gelu,
            graph::Term::GeluSlope => Term::GeluSlope,
            _ => unreachable!("fixed point has no such term"),
        });
        let (rows, depth) = match term {
            Term::OneHotDepth if self.lookup => (range(self.row()), LoopRange::default()),
            _ if self.lookup => (range(Axis::Depth), range(Axis::Depth)),
            _ => (range(self.row()), range(Axis::Depth)),
        };
        let may_cross = chip.crossing_rams() == 0 && !rows.start.is_multiple_of(chip.rows);
        let uses_rows = self.is_outer_product(node, graph, chip) && !self.lookup && !may_cross;
        Compute {
            term,
            array_use: match uses_rows {
                _ if self.folded => ArrayUse::Folded,
                true => ArrayUse::AllRows,
                false => ArrayUse::Lanewise,
            },
            lookup: self.lookup,
            rows,
            lanes: range(self.lane),
            depth,
            causal: match node.causal {
                None => CausalMask::None,
                Some(causal) if causal.key == self.lane => CausalMask::FromLane(self.loop_of(causal.query)),
                Some(causal) => CausalMask::UpToLane(self.loop_of(causal.key)),
            },
            finish: finish(node),
            ..Compute::default()
        }
    }
}

fn finish(node: &Node) -> Finish {
    match node.finish {
        graph::Finish::Plain => Finish::Plain,
        graph::Finish::Relu => Finish::Relu,
        graph::Finish::Log { power: graph::Power::One, .. } => Finish::Log,
        graph::Finish::Log { .. } => Finish::HalfLog,
    }
}

//! Chooses which of a node's axes lies along the array's lanes.

use crate::{
    graph::{self, Axis, Graph, Node, Span},
    isa::{Chip, Instruction, Loop, LoopRange, Term},
};

/// A way to lay a node on the array.
#[derive(Clone, Copy, Debug)]
pub struct Orientation {
    lane: Axis,
    /// A product's factors change places.
    pub swapped: bool,
}

impl Orientation {
    /// The orientation that takes the fewest cycles for an example of `length` tokens, with its loops.
    pub fn best(node: &Node, graph: &Graph, chip: &Chip, length: usize) -> (Self, Instruction) {
        let context = graph[graph.logits].rows.end;
        let options = [Axis::Column, Axis::Row]
            .into_iter()
            .flat_map(|lane| [false, true].map(|swapped| Self { lane, swapped }));
        options
            .filter(|option| option.is_possible(node, graph, chip, context))
            .map(|option| (option, option.loops(node, graph, chip)))
            .min_by_key(|(_, loops)| issue_cycles(loops, chip, length))
            .expect("the graph's ops make only nodes that the array can run")
    }

    pub fn loop_of(self, axis: Axis) -> Loop {
        match axis {
            Axis::Depth => Loop::Depth,
            _ if axis == self.lane => Loop::Lane,
            _ => Loop::Row,
        }
    }

    fn row(self) -> Axis {
        if self.lane == Axis::Row { Axis::Column } else { Axis::Row }
    }

    fn is_possible(self, node: &Node, graph: &Graph, chip: &Chip, context: usize) -> bool {
        let term = node.sum.map(|sum| sum.term);
        let is_narrow = |operand: graph::Operand| graph[operand.tensor].format.bits <= chip.operand_bits;
        let commutes = node.sum.is_some_and(|sum| sum.term == graph::Term::Product && is_narrow(sum.a));
        // Only lanes are masked one by one, which a block of positions needs if the example ends before it.
        let row = node.span(self.row());
        let row_is_block = row.per_token && (row.start, row.end) != (0, context);
        (commutes || !self.swapped)
            && term != Some(graph::Term::OneHot(self.lane))
            && node.causal.is_none_or(|causal| [causal.key, causal.query].contains(&self.lane))
            && !row_is_block
    }

    /// The instruction's loops, term and mode.
    fn loops(self, node: &Node, graph: &Graph, chip: &Chip) -> Instruction {
        let range =
            |span: Span| LoopRange { start: span.start, last: span.end - 1, per_token: span.per_token };
        let term = node.sum.map_or(Term::Zero, |sum| match sum.term {
            graph::Term::Product => Term::Product,
            graph::Term::Max => Term::Max,
            graph::Term::OneHot(Axis::Depth) => Term::OneHotDepth,
            graph::Term::OneHot(_) => Term::OneHotRow,
            graph::Term::Scale => Term::Scale,
            graph::Term::Exp => Term::Exp,
            graph::Term::Gelu => Term::Gelu,
            graph::Term::GeluSlope => Term::GeluSlope,
        });
        let is_outer_product = node.sum.is_some_and(|sum| {
            let (a, b) = if self.swapped { (sum.b, sum.a) } else { (sum.a, sum.b) };
            matches!(term, Term::Product | Term::OneHotRow | Term::OneHotDepth)
                && !a.follows(self.lane)
                && !b.follows(self.row())
                && [a, b].iter().all(|factor| graph[factor.tensor].format.bits <= chip.operand_bits)
        });
        let causal_from = node.causal.is_some_and(|causal| causal.key == self.lane);
        Instruction {
            term,
            lanewise: !is_outer_product,
            rows: range(node.span(self.row())),
            lanes: range(node.span(self.lane)),
            depth: range(node.span(Axis::Depth)),
            causal: node
                .causal
                .map(|causal| self.loop_of(if causal_from { causal.query } else { causal.key })),
            causal_from,
            ..Instruction::default()
        }
    }
}

/// The cycles that the array spends on an instruction for an example of `length` tokens, waits for memory
/// and for other instructions left out.
pub fn issue_cycles(instruction: &Instruction, chip: &Chip, length: usize) -> u64 {
    let last = |range: LoopRange| if range.per_token { range.last.min(length - 1) } else { range.last };
    let rows_at_once = if instruction.lanewise { 1 } else { chip.rows };
    let first_lane = instruction.lanes.start / chip.lanes * chip.lanes;
    let cycles_of_lanes = |lane: usize| {
        let count = |axis: Loop| {
            let (mut start, mut end) = (instruction.range(axis).start, last(instruction.range(axis)));
            if instruction.causal == Some(axis) && chip.options.skips_masked {
                match instruction.causal_from {
                    true => start = lane,
                    false => end = end.min(lane + chip.lanes - 1),
                }
            }
            end.saturating_sub(start) + 1
        };
        let draining = if chip.options.drains_rows { rows_at_once } else { 1 };
        count(Loop::Row).div_ceil(rows_at_once) * count(Loop::Depth).max(draining)
    };
    let lanes = (first_lane..=last(instruction.lanes).max(first_lane)).step_by(chip.lanes);
    lanes.map(|lane| cycles_of_lanes(lane) as u64).sum()
}

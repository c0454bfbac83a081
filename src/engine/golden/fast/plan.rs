//! A node, worked out once in terms of lanes and lines.

use std::ops::Range;

use super::{bounds::Shifts, lanes::LANES, place::Place, route::Routes};
use crate::{
    engine::golden::plain::Pass,
    graph::{Addend, Axis, Finish, Graph, MAX_RATE_EXPONENT, Node, Operand, Role, Span, TensorId, Term},
    numerics::{Format, MAX_RATE_SHIFT, Rounding, noise},
};

/// A loop of a node, named after the layout of its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loop {
    Lane,
    Line,
    Depth,
    /// What a coordinate follows that stays zero.
    None,
}

/// An operand: where it lies, and the loop that each of its coordinates follows.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub place: Place,
    pub lane: Loop,
    pub line: Loop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// One term for each result.
    Elementwise,
    Reduction,
    /// `a` follows the lanes and the depth, and `b` the lines and the depth.
    Matrix,
    OneHot(Loop),
}

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    pub kernel: Kernel,
    pub term: Term,
    pub a: Source,
    pub b: Source,
    pub depth: Span,
    pub b_fraction: i32,
    /// Whether its format fits an `i16`.
    pub b_is_short: bool,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub node: Box<Node>,
    pub tensor: TensorId,
    pub rounding: Rounding,
    pub finish: Finish,
    pub quiet: bool,
    pub out: Place,
    pub lanes: Span,
    pub lines: Span,
    /// The key and the query of the causal mask.
    pub causal: Option<(Loop, Loop)>,
    /// Whether a ReLU, a mask or the causal mask may zero a result.
    pub zeroes_some: bool,
    pub terms: Option<Terms>,
    /// The addend or the mask.
    pub addend: Option<Source>,
    /// One for each [`Rates::shift`](crate::graph::Rates::shift) if the rate matters, and otherwise none.
    shifts_by_rate: Vec<Shifts>,
    shifts: Shifts,
    pub format: Format,
    pub log_offset: Option<i32>,
    pub salt: u16,
    /// Whether elements that the node leaves alone are still needed, so that their peak stands.
    pub keeps_peak: bool,
    /// By length, from 1 on. Only small nodes have any.
    pub routes: Vec<Routes>,
}

impl Plan {
    pub fn new(graph: &Graph, places: &[Place], node: &Node) -> Self {
        let (out, tensor, format) = (places[node.out.0], &graph[node.out], node.rounded_format(graph));
        let (lane_axis, _) = out.lane_and_line(Axis::Row, Axis::Column);
        let to_loop = |axis| match axis {
            None => Loop::None,
            Some(Axis::Depth) => Loop::Depth,
            Some(axis) if axis == lane_axis => Loop::Lane,
            Some(_) => Loop::Line,
        };
        let source = |Operand { tensor, row, column }| {
            let (lane, line) = places[tensor.0].lane_and_line(to_loop(row), to_loop(column));
            Source { place: places[tensor.0], lane, line }
        };
        let terms = node.sum.map(|sum| {
            let spans = |operand: Operand, other| {
                source(operand).follows(Loop::Depth) && source(operand).follows(other)
            };
            let is_matrix = |a, b| sum.term == Term::Product && spans(a, Loop::Lane) && spans(b, Loop::Line);
            let (a, b) = if is_matrix(sum.b, sum.a) { (sum.b, sum.a) } else { (sum.a, sum.b) };
            // Packing takes whole blocks, and a narrow head may start inside one.
            let starts_a_block = |operand: Operand| {
                let (across_lanes, _) = places[operand.tensor.0].lane_and_line(operand.row, operand.column);
                across_lanes.is_none_or(|axis| node.span(axis).start.is_multiple_of(LANES))
            };
            let kernel = match sum.term {
                Term::OneHot(axis) => Kernel::OneHot(to_loop(Some(axis))),
                _ if is_matrix(a, b) && starts_a_block(b) => Kernel::Matrix,
                _ if a.follows(Axis::Depth) || b.follows(Axis::Depth) => Kernel::Reduction,
                _ => Kernel::Elementwise,
            };
            Terms {
                kernel,
                term: sum.term,
                a: source(a),
                b: source(b),
                depth: sum.depth,
                b_fraction: graph[b.tensor].format.fraction,
                b_is_short: graph[b.tensor].format.bits <= 16,
            }
        });

        let (lanes, lines) = out.lane_and_line(node.rows, node.columns);
        let causal = node.causal.map(|causal| (to_loop(Some(causal.key)), to_loop(Some(causal.query))));
        assert!(
            lanes == out.lane_and_line(tensor.rows, tensor.columns).0,
            "{} writes part of a block",
            node.name
        );
        assert!(causal.is_none_or(|mask| mask.1 == Loop::Lane || mask == (Loop::Lane, Loop::Depth)));
        let is_partial = (node.rows, node.columns) != (tensor.rows, tensor.columns);
        let rates = (0..=MAX_RATE_SHIFT as i32).filter(|_| node.sum.is_some_and(|sum| sum.by_rate));
        let addend = node.addend.map(|addend| source(addend.operand()));
        let plan = Self {
            routes: Vec::new(),
            node: Box::new(node.clone()),
            tensor: node.out,
            rounding: node.rounding,
            finish: node.finish,
            quiet: node.quiet,
            out,
            lanes,
            lines,
            causal,
            zeroes_some: node.finish == Finish::Relu
                || matches!(node.addend, Some(Addend::Mask(_)))
                || causal == Some((Loop::Line, Loop::Lane)),
            terms,
            addend,
            shifts_by_rate: rates.map(|shift| Shifts::new(graph, node, MAX_RATE_EXPONENT - shift)).collect(),
            shifts: Shifts::new(graph, node, 0),
            format,
            log_offset: node.log_offset(graph),
            salt: noise::salt(&node.name),
            keeps_peak: is_partial && (lines.start > 0 || tensor.role != Role::Temporary),
        };
        Self { routes: Routes::all(&plan, graph[graph.logits].rows.end), ..plan }
    }

    #[inline]
    pub fn shifts(&self, rate_exponent: i32) -> &Shifts {
        self.shifts_by_rate.get((MAX_RATE_EXPONENT - rate_exponent) as usize).unwrap_or(&self.shifts)
    }

    /// The panels that a pass writes.
    #[inline]
    pub fn panels(&self, pass: Pass) -> Range<usize> {
        let first = if self.lanes.per_token { pass.first / LANES } else { 0 };
        first..self.lanes.indices(pass.length).end.div_ceil(LANES)
    }

    /// The lines that any lane of `panel` writes.
    #[inline]
    pub fn lines_of(&self, panel: usize, length: usize) -> Range<usize> {
        self.masked(Loop::Line, self.lines.indices(length), panel)
    }

    /// The depths that any lane of `panel` sums over.
    #[inline]
    pub fn depths_of(&self, panel: usize, length: usize) -> Range<usize> {
        self.masked(Loop::Depth, self.terms.as_ref().map_or(0..1, |terms| terms.depth.indices(length)), panel)
    }

    #[inline]
    fn masked(&self, which: Loop, all: Range<usize>, panel: usize) -> Range<usize> {
        match self.causal {
            Some((key, _)) if key == which => all.start..all.end.min((panel + 1) * LANES),
            Some((_, query)) if query == which => panel * LANES..all.end,
            _ => all,
        }
    }

    #[inline]
    pub fn matrix(&self) -> Option<&Terms> {
        self.terms.as_ref().filter(|terms| terms.kernel == Kernel::Matrix)
    }
}

/// The pairs that `depth` values are packed into, with padding to a whole block.
pub fn pair_count(depth: usize) -> usize {
    depth.next_multiple_of(LANES) / 2
}

impl Source {
    pub fn follows(&self, which: Loop) -> bool {
        self.lane == which || self.line == which
    }
}

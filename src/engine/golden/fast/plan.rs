//! Translates a node, once, from rows and columns into the lanes and lines in which its tensors are stored.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*, plus
//! an optional *addend*, such as a bias. A tensor is stored in vectors of eight integers: one coordinate runs
//! across the *lanes* of the vectors, and the other counts *lines*. A *panel* is all the lines of eight lanes. A
//! *pair* is two 16-bit values from neighbouring depths, packed into one lane.

use std::ops::Range;

use super::{
    bounds::Shifts, coverage::has_kernel, lanes::LANES, place::TensorPlace, sizes::TileSizes,
    small_plan::SmallPlan,
};
use crate::{
    engine::golden::plain::Pass,
    graph::{Addend, Axis, Finish, Graph, MAX_RATE_EXPONENT, Node, Operand, Role, Span, TensorId, Term},
    numerics::{Format, MAX_RATE_SHIFT, Rounding, noise},
};

/// A loop of a node. The row and column loops are named after the way that the node's result is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeLoop {
    Lane,
    Line,
    Depth,
    /// No loop: the coordinate stays zero.
    None,
}

/// Where an operand is stored, and which of the node's loops gives its lane and which its line.
#[derive(Clone, Copy, Debug)]
pub struct OperandPlan {
    pub place: TensorPlace,
    pub lane: NodeLoop,
    pub line: NodeLoop,
}

/// The kernel that computes a node's sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kernel {
    /// One term for each result.
    Elementwise,
    /// A sum or maximum over the depth that is not a matrix product.
    Reduction,
    /// A matrix product: `a` follows the lanes and the depth, and `b` follows the lines and the depth.
    Matrix,
    /// A one-hot term, whose token is compared with the index of this loop.
    OneHot(NodeLoop),
}

/// The plan of a node's sum.
#[derive(Clone, Copy, Debug)]
pub struct SumPlan {
    pub kernel: Kernel,
    pub term: Term,
    pub a: OperandPlan,
    pub b: OperandPlan,
    pub depth: Span,
    pub b_fraction: i32,
    /// Whether the format of `b` fits an `i16`.
    pub b_fits_i16: bool,
}

/// All that the kernels need to know of one node.
#[derive(Clone, Debug)]
pub struct NodePlan {
    pub node: Box<Node>,
    pub tensor: TensorId,
    pub rounding: Rounding,
    pub finish: Finish,
    pub quiet: bool,
    pub out: TensorPlace,
    pub lanes: Span,
    pub lines: Span,
    /// The loops that are the key and the query of the causal mask.
    pub causal: Option<(NodeLoop, NodeLoop)>,
    /// Whether a ReLU, a mask or the causal mask may zero a result.
    pub zeroes_some: bool,
    pub terms: Option<SumPlan>,
    /// The addend or the mask.
    pub addend: Option<OperandPlan>,
    /// If the learning rate scales the sum, the shifts for each [`Rates::shift`](crate::graph::Rates::shift).
    /// Otherwise this is empty, and `shifts` applies.
    shifts_by_rate: Vec<Shifts>,
    shifts: Shifts,
    pub format: Format,
    pub log_offset: Option<i32>,
    pub salt: u16,
    /// Whether the node writes only part of its tensor while the rest is still needed. The tensor's new peak, which
    /// bounds its magnitudes, must then cover its old peak too.
    pub keeps_peak: bool,
    /// Whether a vector kernel can run the node. If none can, its results are computed one at a time.
    pub has_kernel: bool,
    /// For a small node, a plan for each length of example from 1 up. Empty for other nodes.
    pub small_plans: Vec<SmallPlan>,
}

impl NodePlan {
    pub fn new(graph: &Graph, places: &[TensorPlace], node: &Node, sizes: &TileSizes) -> Self {
        let out = places[node.out.0];
        let tensor = &graph[node.out];
        let format = node.rounded_format(graph);
        let (lane_axis, _) = out.lane_and_line(Axis::Row, Axis::Column);
        let to_loop = |axis| match axis {
            None => NodeLoop::None,
            Some(Axis::Depth) => NodeLoop::Depth,
            Some(axis) if axis == lane_axis => NodeLoop::Lane,
            Some(_) => NodeLoop::Line,
        };
        let source = |Operand { tensor, row, column, .. }| {
            let (lane, line) = places[tensor.0].lane_and_line(to_loop(row), to_loop(column));
            OperandPlan { place: places[tensor.0], lane, line }
        };
        let terms = node.sum.map(|sum| {
            let spans = |operand: Operand, other| {
                source(operand).follows(NodeLoop::Depth) && source(operand).follows(other)
            };
            let is_matrix =
                |a, b| sum.term == Term::Product && spans(a, NodeLoop::Lane) && spans(b, NodeLoop::Line);
            let (a, b) = if is_matrix(sum.b, sum.a) { (sum.b, sum.a) } else { (sum.a, sum.b) };
            // Packing reads whole vectors, so it cannot serve a narrow attention head that starts inside a vector.
            let starts_a_vector = |operand: Operand| {
                let (across_lanes, _) = places[operand.tensor.0].lane_and_line(operand.row, operand.column);
                across_lanes.is_none_or(|axis| node.span(axis).start.is_multiple_of(LANES))
            };
            // Packing also reads past the end of the depth, so one operand must be zero there.
            let ends_in_zeros = |operand: Operand| {
                let tensor = &graph[operand.tensor];
                let (all_lanes, _) = places[operand.tensor.0].lane_and_line(tensor.rows, tensor.columns);
                let is_cleared =
                    !all_lanes.per_token || matches!(tensor.role, Role::Temporary | Role::Scores);
                source(operand).line == NodeLoop::Depth || (sum.depth == all_lanes && is_cleared)
            };
            let can_pack = starts_a_vector(a) && starts_a_vector(b) && (ends_in_zeros(a) || ends_in_zeros(b));
            // The matrix kernel applies no mask to the depth. It relies on `a` being zero where the mask is.
            let masks_depth =
                node.causal.is_some_and(|causal| [causal.key, causal.query].contains(&Axis::Depth));
            let needs_mask = masks_depth && graph[a.tensor].mask_for(a) != node.causal;
            let kernel = match sum.term {
                Term::OneHot(axis) => Kernel::OneHot(to_loop(Some(axis))),
                _ if is_matrix(a, b) && can_pack && !needs_mask => Kernel::Matrix,
                _ if a.follows(Axis::Depth) || b.follows(Axis::Depth) => Kernel::Reduction,
                _ => Kernel::Elementwise,
            };
            SumPlan {
                kernel,
                term: sum.term,
                a: source(a),
                b: source(b),
                depth: sum.depth,
                b_fraction: graph[b.tensor].format().fraction,
                b_fits_i16: graph[b.tensor].format().bits <= 16,
            }
        });

        let (lanes, lines) = out.lane_and_line(node.rows, node.columns);
        let causal = node.causal.map(|causal| (to_loop(Some(causal.key)), to_loop(Some(causal.query))));
        let is_partial = (node.rows, node.columns) != (tensor.rows, tensor.columns);
        let rates = (0..=MAX_RATE_SHIFT as i32).filter(|_| node.sum.is_some_and(|sum| sum.by_rate));
        let addend = node.addend.map(|addend| source(addend.operand()));
        let plan = Self {
            has_kernel: true,
            small_plans: Vec::new(),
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
                || causal == Some((NodeLoop::Line, NodeLoop::Lane)),
            terms,
            addend,
            shifts_by_rate: rates.map(|shift| Shifts::new(graph, node, MAX_RATE_EXPONENT - shift)).collect(),
            shifts: Shifts::new(graph, node, 0),
            format,
            log_offset: node.log_offset(graph),
            salt: noise::salt(&node.name),
            keeps_peak: is_partial && (lines.start > 0 || tensor.role != Role::Temporary),
        };
        if !has_kernel(&plan, tensor) {
            // With no mask in the plan, every result is visited. The node's own mask then skips those it should.
            return Self { has_kernel: false, causal: None, keeps_peak: is_partial, ..plan };
        }
        Self { small_plans: SmallPlan::all(&plan, graph.positions.end, sizes), ..plan }
    }

    #[inline]
    pub fn shifts(&self, rate_exponent: i32) -> &Shifts {
        self.shifts_by_rate.get((MAX_RATE_EXPONENT - rate_exponent) as usize).unwrap_or(&self.shifts)
    }

    /// The panels that the node writes in `pass`.
    #[inline]
    pub fn panels(&self, pass: Pass) -> Range<usize> {
        let first = if self.lanes.per_token { pass.first / LANES } else { 0 };
        first..self.lanes.indices(pass.length).end.div_ceil(LANES)
    }

    /// The lines that any lane of `panel` writes.
    #[inline]
    pub fn lines_of(&self, panel: usize, length: usize) -> Range<usize> {
        self.masked(NodeLoop::Line, self.lines.indices(length), panel)
    }

    /// The depths that any lane of `panel` sums over.
    #[inline]
    pub fn depths_of(&self, panel: usize, length: usize) -> Range<usize> {
        self.masked(
            NodeLoop::Depth,
            self.terms.as_ref().map_or(0..1, |terms| terms.depth.indices(length)),
            panel,
        )
    }

    /// The indices among `all` of the loop `which` that the causal mask leaves for any lane of `panel`.
    #[inline]
    fn masked(&self, which: NodeLoop, all: Range<usize>, panel: usize) -> Range<usize> {
        match self.causal {
            Some((key, _)) if key == which => all.start..all.end.min((panel + 1) * LANES),
            Some((_, query)) if query == which => panel * LANES..all.end,
            _ => all,
        }
    }

    #[inline]
    pub fn matrix(&self) -> Option<&SumPlan> {
        self.terms.as_ref().filter(|terms| terms.kernel == Kernel::Matrix)
    }
}

/// The number of pairs that `depth` values are packed into, after padding `depth` to a multiple of eight.
pub fn pair_count(depth: usize) -> usize {
    depth.next_multiple_of(LANES) / 2
}

impl OperandPlan {
    pub fn follows(&self, which: NodeLoop) -> bool {
        self.lane == which || self.line == which
    }
}

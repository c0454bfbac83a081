//! Translates a node, once, from rows and columns into the lanes and lines of `layout.rs`, and chooses its kernel.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*, plus
//! an optional *addend*, such as a bias. A kernel reads an operand along an *inner loop*, which is the depth of a
//! reduction or of a matrix product, and otherwise the lines of the result.

use super::{bounds::Shifts, layout::TensorPlace};
use crate::{
    engine::{fast::instructions::OCTET, pass},
    graph::{
        Addend, Axis, Finish, Graph, MAX_RATE_EXPONENT, Node, Operand, Power, Role, Span, Sum, TensorId, Term,
    },
    numerics::{Format, GUARD_BITS, MAX_RATE_SHIFT, Rounding, noise},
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

/// How a kernel gets an operand's vector for each iteration of the inner loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandAccess {
    /// The vectors are stored in that order.
    InOrder,
    /// One stored vector serves all iterations.
    Repeated,
    /// As `Repeated`, but in a reduction whose lines each have such a vector.
    OnLine,
    /// One element serves all lanes and iterations.
    Scalar,
    /// Each iteration has one element for all lanes, and those elements lie side by side.
    Row,
    /// Each iteration has one element for all lanes, anywhere in its tensor.
    Elements,
    /// The operand's lines are the result's lanes, and its lanes are the iterations.
    Transposed,
    /// No vector kernel can read it.
    Impossible,
}

/// Where an operand is stored, and which of the node's loops gives its lane and which its line.
#[derive(Clone, Copy, Debug)]
pub struct OperandPlan {
    pub place: TensorPlace,
    pub lane: NodeLoop,
    pub line: NodeLoop,
    pub access: OperandAccess,
}

impl OperandPlan {
    pub fn follows(&self, which: NodeLoop) -> bool {
        self.lane == which || self.line == which
    }
}

/// The kernel that computes a node's sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SumKernel {
    /// One term for each result, or none.
    Elementwise,
    /// The same with one vector at a time, for a node that has one line or takes logarithms.
    LineByLine,
    /// A sum or maximum over the depth that is none of those below.
    Reduction,
    /// A matrix product: `a` follows the lanes and the depth, and `b` follows the lines and the depth.
    Matrix,
    /// A one-hot sum in which each lane's token is a depth, as in an embedding.
    Lookup,
    /// A one-hot sum in which each depth's token is a line, as in the gradient of an embedding.
    Scatter,
    /// The plain engine's arithmetic, for one result at a time. No node of a transformer needs it.
    OneByOne,
}

#[derive(Clone, Copy, Debug)]
pub struct SumPlan {
    pub term: Term,
    pub a: OperandPlan,
    pub b: OperandPlan,
    pub b_format: Format,
}

/// The constants of [`Finish::Log`].
#[derive(Clone, Copy, Debug)]
pub struct LogPlan {
    pub offset: i32,
    /// What the table's logarithm is multiplied by.
    pub factor: i32,
    /// The bits of a total that has not saturated, without its sign.
    pub input_bits: u32,
}

impl LogPlan {
    fn new(graph: &Graph, node: &Node) -> Option<Self> {
        let Finish::Log { input, power, .. } = node.finish else { return None };
        let factor = if power == Power::One { 2 } else { 1 };
        Some(Self { offset: node.log_offset(graph)?, factor, input_bits: input.bits + GUARD_BITS - 1 })
    }
}

/// All that the kernels need to know of one node.
#[derive(Clone, Debug)]
pub struct NodePlan {
    pub node: Box<Node>,
    pub kernel: SumKernel,
    pub tensor: TensorId,
    pub out: TensorPlace,
    pub lanes: Span,
    pub lines: Span,
    pub depths: Span,
    /// The loop that is the key of the causal mask, or `NodeLoop::None`. The query is the lanes or, if they are the
    /// key, the depth.
    pub key_loop: NodeLoop,
    pub sum: Option<SumPlan>,
    /// The addend or the mask.
    pub addend: Option<OperandPlan>,
    /// If the learning rate scales the sum, the shifts for each [`Rates::shift`](crate::graph::Rates::shift).
    /// Otherwise this is empty, and `shifts` applies.
    shifts_by_rate: Box<[Shifts]>,
    shifts: Shifts,
    pub log: Option<LogPlan>,
    /// The largest value of the result's format.
    pub largest: i32,
    /// The [salt](noise::salt), in both halves.
    pub salts: u32,
    pub is_relu: bool,
    pub quiet: bool,
    /// Whether both sides of the tensor run over positions. Zeros may then be written beyond its last line.
    pub is_square: bool,
    /// Whether the node writes only part of its tensor while the rest is still needed. The tensor's new peak must then
    /// cover its old peak too.
    pub keeps_peak: bool,
}

pub fn in_both_halves(half: u16) -> u32 {
    u32::from(half) << u16::BITS | u32::from(half)
}

/// A node, with the way that its tensors are stored.
struct PlacedNode<'a> {
    graph: &'a Graph,
    places: &'a [TensorPlace],
    node: &'a Node,
}

impl PlacedNode<'_> {
    fn to_loop(&self, axis: Option<Axis>) -> NodeLoop {
        let (lane_axis, _) = self.places[self.node.out.0].lane_and_line(Axis::Row, Axis::Column);
        match axis {
            None => NodeLoop::None,
            Some(Axis::Depth) => NodeLoop::Depth,
            Some(axis) if axis == lane_axis => NodeLoop::Lane,
            Some(_) => NodeLoop::Line,
        }
    }

    fn follows(&self, operand: Operand, which: NodeLoop) -> bool {
        self.to_loop(operand.row) == which || self.to_loop(operand.column) == which
    }

    /// Packing and transposing read whole octets of lanes, so they cannot serve a head that starts inside one.
    fn starts_an_octet(&self, operand: Operand) -> bool {
        let (across_lanes, _) = self.places[operand.tensor.0].lane_and_line(operand.row, operand.column);
        across_lanes.is_none_or(|axis| self.node.span(axis).start.is_multiple_of(OCTET))
    }

    fn operand(&self, operand: Operand, inner: NodeLoop) -> OperandPlan {
        let place = self.places[operand.tensor.0];
        let (lane, line) = place.lane_and_line(self.to_loop(operand.row), self.to_loop(operand.column));
        let access = match (lane, line) {
            _ if place.is_narrow => OperandAccess::Impossible,
            (NodeLoop::Lane, _) if line == inner => OperandAccess::InOrder,
            (NodeLoop::Lane, NodeLoop::Line) => OperandAccess::OnLine,
            (NodeLoop::Lane, _) => OperandAccess::Repeated,
            (_, NodeLoop::Lane) if lane == inner && self.starts_an_octet(operand) => {
                OperandAccess::Transposed
            }
            (_, NodeLoop::Lane) => OperandAccess::Impossible,
            (NodeLoop::None, NodeLoop::None) => OperandAccess::Scalar,
            _ if lane == inner && place.lines == 1 => OperandAccess::Row,
            _ => OperandAccess::Elements,
        };
        OperandPlan { place, lane, line, access }
    }

    /// The factors of a sum, in the order in which the matrix kernel can multiply them, if it can.
    fn matrix_factors(&self, sum: Sum) -> Option<[Operand; 2]> {
        let can_pack = |factor, other| {
            self.follows(factor, NodeLoop::Depth)
                && self.follows(factor, other)
                && self.starts_an_octet(factor)
        };
        // The kernel applies no mask to the depth. It relies on `a` being zero where the mask is.
        let masks_depth = self.node.causal != pass::result_mask(self.node);
        let is_masked = |a: Operand| !masks_depth || self.graph[a.tensor].mask_for(a) == self.node.causal;
        let suits = |&[a, b]: &[Operand; 2]| {
            can_pack(a, NodeLoop::Lane) && can_pack(b, NodeLoop::Line) && is_masked(a)
        };
        [[sum.a, sum.b], [sum.b, sum.a]].into_iter().find(suits).filter(|_| sum.term == Term::Product)
    }

    fn sum(&self, sum: Sum) -> (SumKernel, SumPlan) {
        let factors = self.matrix_factors(sum);
        let [a, b] = factors.unwrap_or([sum.a, sum.b]);
        let inner = if sum.depth == Span::ONE { NodeLoop::Line } else { NodeLoop::Depth };
        let b_format = self.graph[b.tensor].format();
        let [a, b] = [a, b].map(|operand| self.operand(operand, inner));
        let can_read = |operand: OperandPlan| operand.access != OperandAccess::Impossible;
        let hot = if let Term::OneHot(axis) = sum.term { Some(self.to_loop(Some(axis))) } else { None };
        let kernel = match (hot, a.lane, inner) {
            _ if factors.is_some() => SumKernel::Matrix,
            (Some(NodeLoop::Depth), NodeLoop::Lane, _) => SumKernel::Lookup,
            (Some(NodeLoop::Line), NodeLoop::Depth, NodeLoop::Depth)
                if can_read(b) && !b.follows(NodeLoop::Line) =>
            {
                SumKernel::Scatter
            }
            _ if !can_read(a) || !can_read(b) || hot.is_some_and(|hot| hot != inner) => SumKernel::OneByOne,
            (.., NodeLoop::Line) => SumKernel::Elementwise,
            _ => SumKernel::Reduction,
        };
        (kernel, SumPlan { term: sum.term, a, b, b_format })
    }
}

impl NodePlan {
    pub fn new(graph: &Graph, places: &[TensorPlace], node: &Node) -> Self {
        let placed = PlacedNode { graph, places, node };
        let tensor = &graph[node.out];
        let out = places[node.out.0];
        let (lanes, lines) = out.lane_and_line(node.rows, node.columns);
        let (all_lanes, all_lines) = out.lane_and_line(tensor.rows, tensor.columns);
        let (kernel, sum) = node.sum.map(|sum| placed.sum(sum)).unzip();
        let log = LogPlan::new(graph, node);
        let kernel = match kernel.unwrap_or(SumKernel::Elementwise) {
            SumKernel::Elementwise if lines.width() == 1 || log.is_some() => SumKernel::LineByLine,
            kernel => kernel,
        };
        let addend = node.addend.map(|addend| placed.operand(addend.operand(), NodeLoop::Line));

        let causal =
            node.causal.map(|causal| (placed.to_loop(Some(causal.key)), placed.to_loop(Some(causal.query))));
        let knows_mask = causal.is_none_or(|mask| {
            mask.1 == NodeLoop::Lane
                || (mask == (NodeLoop::Lane, NodeLoop::Depth) && kernel == SumKernel::Matrix)
        });
        let is_usual_log = |log: LogPlan| {
            matches!(kernel, SumKernel::LineByLine | SumKernel::Reduction)
                && node.rounding == Rounding::Floor
                && !matches!(node.addend, Some(Addend::Mask(_)))
                && log.input_bits > graph.tables().log_fraction + 1
        };
        let has_kernel = kernel != SumKernel::OneByOne
            && lanes == all_lanes
            && knows_mask
            && log.is_none_or(is_usual_log)
            && addend.is_none_or(|addend| addend.access != OperandAccess::Impossible);

        let is_first_part = lanes == all_lanes && lines.start == 0 && tensor.role == Role::Temporary;
        let rates = (0..=MAX_RATE_SHIFT as i32).filter(|_| node.sum.is_some_and(|sum| sum.by_rate));
        Self {
            node: Box::new(node.clone()),
            kernel: if has_kernel { kernel } else { SumKernel::OneByOne },
            tensor: node.out,
            out,
            lanes,
            lines,
            depths: node.span(Axis::Depth),
            key_loop: causal.filter(|_| has_kernel).map_or(NodeLoop::None, |(key, _)| key),
            sum,
            addend,
            shifts_by_rate: rates.map(|shift| Shifts::new(graph, node, MAX_RATE_EXPONENT - shift)).collect(),
            shifts: Shifts::new(graph, node, 0),
            log,
            largest: tensor.format().max() as i32,
            salts: in_both_halves(noise::salt(&node.name)),
            is_relu: node.finish == Finish::Relu,
            quiet: node.quiet,
            is_square: all_lines.per_token && lines == all_lines,
            keeps_peak: (lanes, lines) != (all_lanes, all_lines) && !is_first_part,
        }
    }

    #[inline(always)]
    pub fn shifts(&self, rate_exponent: i32) -> &Shifts {
        self.shifts_by_rate
            .get(MAX_RATE_EXPONENT.wrapping_sub(rate_exponent) as usize)
            .unwrap_or(&self.shifts)
    }
}

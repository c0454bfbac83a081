//! Translates a node into what the kernels need: its operands' addresses, and the kind of work that it is.

use std::sync::Mutex;

use super::{
    demand::Demand,
    growing::GrowingCut,
    layout::{OperandAddress, TensorSite},
    writer::ResultLimits,
};
use crate::{
    engine::pass::result_mask,
    graph::{Addend, Axis, Causal, Cutting, Finish, Graph, Node, Operand, Role, Span, Sum, TensorId, Term},
    numerics::{
        mx::{Function, Storage},
        noise,
    },
};

pub struct PlannedNode {
    /// The rows, the columns and the depths.
    pub spans: [Span; 3],
    /// Outside training: the loop that runs over the results' positions, and which of those are needed.
    pub positions: Option<(Axis, Demand)>,
    /// The node's causal mask, if it hides results, or else if it hides terms.
    pub result_mask: Option<Causal>,
    pub depth_mask: Option<Causal>,
    pub work: NodeWork,
    pub negate: bool,
    pub addend: Option<OperandAddress>,
    pub addend_is_mask: bool,
    pub limits: ResultLimits,
    pub out: OperandAddress,
    /// The tensor whose saturations and range the results count towards.
    pub counted: Option<TensorId>,
}

/// How a node gets its sums.
pub enum NodeWork {
    /// They are zero.
    Nothing,
    /// Another node has computed them.
    StoredSum(OperandAddress),
    /// A one-hot sum along the depth.
    Lookup {
        ids: OperandAddress,
        table: OperandAddress,
    },
    OneTerm(TermPlan),
    Reduction(TermPlan),
    Product(ProductPlan),
}

pub struct TermPlan {
    pub term: Term,
    pub function: Option<Function>,
    pub a: OperandAddress,
    pub b: OperandAddress,
}

pub struct ProductPlan {
    pub a: OperandAddress,
    pub b: OperandAddress,
    pub cuttings: [Cutting; 2],
    /// The node's [salt](noise::salt).
    pub salt: u16,
    /// Whether the matrix product before this one cut the same values alike, so that its blocks may serve again.
    pub has_previous_a: bool,
    pub source: ColumnSource,
}

/// Where the blocks of a matrix product's `b` come from.
pub enum ColumnSource {
    /// They are a frozen matrix's own.
    Frozen,
    /// A frozen matrix is cut along its other axis.
    FrozenAcross,
    /// `b` is a weight that learns, and is cut once after each prologue. This is the index of that cut.
    Kept(usize),
    /// `b` lasts from one forward pass to the next, and gains a position with each token. Only one thread locks it.
    Growing(Mutex<GrowingCut>),
    Cut,
}

/// Plans the nodes of one section of a step, in their order.
pub struct NodePlanner<'a> {
    graph: &'a Graph,
    sites: &'a [Option<TensorSite>],
    /// For each tensor, whether it stays the same throughout the section, so that its cuts may be kept.
    is_steady: Vec<bool>,
    kept_count: usize,
    /// The tensors that last from one forward pass to the next, and the most positions that they have.
    growing: (&'a [TensorId], usize),
    /// The `a` and the depths of the last matrix product, while its blocks are still right for them.
    previous_a: Option<(Operand, Span)>,
}

impl<'a> NodePlanner<'a> {
    /// A planner that keeps no cuts.
    pub fn new(graph: &'a Graph, sites: &'a [Option<TensorSite>]) -> Self {
        Self {
            graph,
            sites,
            is_steady: vec![false; graph.tensors.len()],
            kept_count: 0,
            growing: (&[], 0),
            previous_a: None,
        }
    }

    /// A planner for the forward and backward passes.
    pub fn for_examples(graph: &'a Graph, sites: &'a [Option<TensorSite>]) -> Self {
        let is_weight = |id: TensorId| matches!(graph[id].role, Role::Step | Role::Parameter(_));
        let mut is_steady = Vec::from_iter(graph.ids().map(is_weight));
        graph.forward.iter().chain(&graph.backward).for_each(|node| is_steady[node.out.0] = false);
        Self { is_steady, ..Self::new(graph, sites) }
    }

    /// Keeps the cuts of the tensors in `growing`, which have room for `capacity` positions.
    pub fn with_growing(self, growing: &'a [TensorId], capacity: usize) -> Self {
        Self { growing: (growing, capacity), ..self }
    }

    pub fn address(&self, operand: Operand) -> OperandAddress {
        self.sites[operand.tensor.0].expect("a tensor that a node uses has a site").address(operand)
    }

    pub fn plan(&mut self, node: &Node) -> PlannedNode {
        let work = node.sum.map_or(NodeWork::Nothing, |sum| self.work(node, sum));
        self.previous_a.take_if(|(a, _)| a.tensor == node.out);
        PlannedNode {
            spans: [Axis::Row, Axis::Column, Axis::Depth].map(|axis| node.span(axis)),
            positions: None,
            result_mask: result_mask(node),
            depth_mask: node.causal.filter(|_| result_mask(node).is_none()),
            work,
            negate: node.sum.is_some_and(|sum| sum.negate),
            addend: node.addend.map(|addend| self.address(addend.operand())),
            addend_is_mask: matches!(node.addend, Some(Addend::Mask(_))),
            limits: if node.finish == Finish::Relu { ResultLimits::RECTIFIED } else { ResultLimits::SIGNED },
            out: self.address(node.out.each()),
            counted: Some(node.out),
        }
    }

    fn work(&mut self, node: &Node, sum: Sum) -> NodeWork {
        let a = self.address(sum.a);
        let b = self.address(sum.b);
        let terms = TermPlan { term: sum.term, function: sum.term.function(), a, b };
        match sum.term {
            _ if sum.is_matrix_product() => {
                let cuttings = sum.cutting(self.graph);
                let is_unmasked = node.causal == result_mask(node);
                let this_a = (cuttings[0] == Cutting::Nearest && is_unmasked).then_some((sum.a, sum.depth));
                let has_previous_a = this_a.is_some() && this_a == self.previous_a;
                self.previous_a = this_a;
                let source = self.column_source(node, sum, cuttings[1]);
                NodeWork::Product(ProductPlan {
                    a,
                    b,
                    cuttings,
                    salt: noise::salt(&node.name),
                    has_previous_a,
                    source,
                })
            }
            Term::OneHot(Axis::Depth) => NodeWork::Lookup { ids: a, table: b },
            _ if sum.depth == Span::ONE => NodeWork::OneTerm(terms),
            _ => NodeWork::Reduction(terms),
        }
    }

    fn column_source(&mut self, node: &Node, sum: Sum, cutting: Cutting) -> ColumnSource {
        let tensor = &self.graph[sum.b.tensor];
        let (growing, capacity) = self.growing;
        if let Some(along) = sum.b.row.filter(|_| tensor.rows.per_token && !tensor.columns.per_token)
            && node.span(along) == self.graph.positions
            && (along == Axis::Depth || self.graph[node.out].rows.per_token)
            && cutting != Cutting::Dithered
            && growing.contains(&sum.b.tensor)
        {
            let most = [node.columns, sum.depth].map(|span| span.indices(capacity).len());
            return ColumnSource::Growing(Mutex::new(GrowingCut::new(along, most)));
        }
        if cutting != Cutting::Nearest || node.columns.per_token || sum.depth.per_token {
            return ColumnSource::Cut;
        }
        if matches!(tensor.storage(), Storage::Blocks(_)) {
            let shape = (tensor.rows, tensor.columns);
            return match sum.b.row {
                Some(Axis::Column) if shape == (node.columns, sum.depth) => ColumnSource::Frozen,
                Some(Axis::Depth) if shape == (sum.depth, node.columns) => ColumnSource::FrozenAcross,
                _ => ColumnSource::Cut,
            };
        }
        if !self.is_steady[sum.b.tensor.0] {
            return ColumnSource::Cut;
        }
        self.kept_count += 1;
        ColumnSource::Kept(self.kept_count - 1)
    }
}

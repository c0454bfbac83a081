//! Divides a graph into segments. A segment is a run of nodes that starts with an empty scratchpad, and leaves its
//! results in memory.

use std::collections::{HashMap, HashSet};

use super::{
    newest,
    shares::{self, Share},
    turns,
};
use crate::{
    compiler::{NodeId, Section},
    graph::{Axis, Graph, Node, Role, Span, Sum, Tensor, TensorId, Term},
    machine::dense::Part,
    numerics::mx::Storage,
};

/// A node, perhaps rewritten, with the place in the original graph that it comes from.
pub type SourcedNode = (NodeId, Node);

pub struct Segments {
    /// A copy of the graph, to which passes add tensors.
    pub graph: Graph,
    pub list: Vec<Segment>,
    pub views: HashMap<TensorId, View>,
    /// The activations that a forward pass leaves in memory for the passes over the newest position.
    pub kept: HashSet<TensorId>,
}

pub struct Segment {
    pub part: Part,
    /// Which of several cores runs it, if only one does.
    pub share: Option<Share>,
    pub nodes: Vec<SourcedNode>,
}

/// A tensor that is some rows of another one in memory. Which rows is known only as the chip runs.
#[derive(Clone, Copy)]
pub struct View {
    pub of: TensorId,
    /// The input whose ids choose the rows.
    pub ids: Option<TensorId>,
    /// Whether the view is the one row of the example's last position.
    pub is_at_last_position: bool,
}

/// Which tensors cross the ends of a segment.
pub struct Liveness {
    /// Those whose values in memory matter when the segment starts.
    pub before: HashSet<TensorId>,
    /// Those that must be in memory when it ends, if it writes them.
    pub after: HashSet<TensorId>,
}

/// Adds a tensor to a graph that is being compiled.
pub fn add_tensor(graph: &mut Graph, tensor: Tensor) -> TensorId {
    graph.tensors.push(tensor);
    TensorId(graph.tensors.len() - 1)
}

pub fn is_temporary(tensor: &Tensor) -> bool {
    matches!(tensor.role, Role::Temporary | Role::Scores)
}

impl Segments {
    pub fn new(graph: &Graph, cores: usize) -> Self {
        let mut segments =
            Self { graph: graph.clone(), list: Vec::new(), views: HashMap::new(), kept: HashSet::new() };
        let [prologue, forward, backward, epilogue] = Section::ALL.map(|section| {
            let nodes = section.nodes(graph).iter().enumerate();
            Vec::from_iter(nodes.map(|(index, node)| (NodeId { section, index }, segments.gathered(node))))
        });
        // A forward pass needs the weights' copies, but not the cleared gradients.
        let copies = prologue.iter().filter(|(_, node)| node.addend.is_some()).cloned().collect();
        let newest = newest::derive(&mut segments, &forward).unwrap_or_default();

        let mut example = Vec::from_iter(forward.iter().cloned().chain(backward));
        if cores > 1 {
            turns::gather_additions(&segments.graph, &mut example);
        }
        let parts = [
            (Part::Prologue, prologue),
            (Part::Example, example),
            (Part::Epilogue, epilogue),
            (Part::Forward, copies),
            (Part::Forward, forward),
        ];
        let parts = parts.into_iter().chain(newest.into_iter().map(|nodes| (Part::Newest, nodes)));
        for (part, nodes) in parts {
            if cores > 1 && matches!(part, Part::Prologue | Part::Epilogue) {
                let shares = shares::divide(&segments.graph, nodes, cores).into_iter();
                segments.list.extend(shares.map(|(share, nodes)| Segment {
                    part,
                    share: Some(share),
                    nodes,
                }));
            } else {
                segments.list.push(Segment { part, share: None, nodes });
            }
        }
        segments
    }

    /// Makes an embedding's lookup read a view of its table, whose rows the load unit fetches by their ids.
    fn gathered(&mut self, node: &Node) -> Node {
        let Some(sum @ Sum { term: Term::OneHot(Axis::Depth), a: ids, b: table, .. }) = node.sum else {
            return node.clone();
        };
        let source = &self.graph[table.tensor];
        let is_lookup =
            ids == ids.tensor.along(Axis::Row) && table == table.tensor.at(Axis::Depth, Axis::Column);
        // The product below would shorten a wide value, and a table that this segment writes may not be in memory.
        let is_bf16 = matches!(source.storage(), Storage::Bf16 | Storage::Blocks(_));
        if !is_lookup || !is_bf16 || is_temporary(source) {
            return node.clone();
        }
        let rows = Tensor { name: format!("{}.rows", node.name), rows: node.rows, ..source.clone() };
        let one = Tensor {
            rows: Span::ONE,
            columns: Span::ONE,
            role: Role::Constant(1.0),
            encoding: Storage::Factor.into(),
            ..rows.clone()
        };
        let [rows, one] = [rows, one].map(|tensor| add_tensor(&mut self.graph, tensor));
        self.views.insert(rows, View { of: table.tensor, ids: Some(ids.tensor), is_at_last_position: false });
        Node {
            sum: Some(Sum { negate: sum.negate, ..Sum::product(rows.each(), one.scalar()) }),
            ..node.clone()
        }
    }

    /// The tensors that have a fixed place in memory.
    pub fn with_homes(&self) -> HashSet<TensorId> {
        let mut housed = HashSet::from_iter(self.graph.ids().filter(|&id| !is_temporary(&self.graph[id])));
        housed.extend(self.graph.outputs.values().chain(&self.kept).chain([&self.graph.loss]));
        housed.extend(self.between_segments(Part::Epilogue));
        housed.extend(self.between_segments(Part::Newest));
        housed
            .retain(|id| !self.views.contains_key(id) && !matches!(self.graph[*id].role, Role::Constant(_)));
        housed
    }

    /// The tensors that one segment of a part writes, and a later one uses.
    fn between_segments(&self, part: Part) -> HashSet<TensorId> {
        let mut written = HashSet::new();
        let mut crossing = HashSet::new();
        for segment in self.list.iter().filter(|segment| segment.part == part) {
            let used = segment.nodes.iter().flat_map(|(_, node)| node.tensors());
            crossing.extend(used.filter(|id| written.contains(id)));
            written.extend(segment.nodes.iter().map(|(_, node)| node.out));
        }
        crossing
    }

    /// The liveness of each segment.
    pub fn liveness(&self) -> Vec<Liveness> {
        let crossing_epilogue = self.between_segments(Part::Epilogue);
        let crossing_newest = self.between_segments(Part::Newest);
        let mut written_in_part = HashSet::new();
        let mut all = Vec::new();
        for (index, segment) in self.list.iter().enumerate() {
            if index > 0 && self.list[index - 1].part != segment.part {
                written_in_part.clear();
            }
            let written = segment.nodes.iter().map(|(_, node)| node.out);
            let is_result = |id: &TensorId| match segment.part {
                Part::Example => *id == self.graph.loss,
                Part::Forward => self.graph.is_output(*id) || self.kept.contains(id),
                Part::Newest => self.views.contains_key(id) || crossing_newest.contains(id),
                Part::Epilogue => crossing_epilogue.contains(id),
                Part::Start | Part::Prologue => false,
            };
            // The epilogue is the last to read what lasts for a step, such as a weight's gradient.
            let outlasts = |id: &TensorId| match self.graph[*id].role {
                Role::Step => segment.part != Part::Epilogue,
                role => role.is_persistent(),
            };
            let after = written.clone().filter(|id| is_result(id) || outlasts(id)).collect();
            all.push(Liveness { before: self.live_before(segment, &written_in_part), after });
            written_in_part.extend(written);
        }
        all
    }

    /// The tensors that a segment reads before it writes them, or of which it writes only a piece.
    fn live_before(&self, segment: &Segment, written_earlier: &HashSet<TensorId>) -> HashSet<TensorId> {
        let mut seen = HashSet::new();
        let mut live = HashSet::new();
        for (_, node) in &segment.nodes {
            live.extend(node.operands().map(|operand| operand.tensor).filter(|&id| seen.insert(id)));
            let out = &self.graph[node.out];
            let is_whole = node.rows == out.rows && node.columns == out.columns;
            let has_values = !is_temporary(out) || written_earlier.contains(&node.out);
            if seen.insert(node.out) && !is_whole && has_values {
                live.insert(node.out);
            }
        }
        live
    }
}

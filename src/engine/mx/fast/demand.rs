//! Works out how little of the forward pass gives the logits that are wanted.
//!
//! Most nodes compute each position from that same position of their operands. A few read other positions, as
//! attention reads its keys and values. Only the tensors that they read are needed at every position, and in a causal
//! model those can be kept while a text grows. What follows the last of them, such as the head, is needed only at the
//! wanted positions.

use crate::graph::{Axis, Graph, Node, Tensor, TensorId};

/// The positions at which a tensor must be computed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// Those whose logits are wanted.
    Wanted,
    /// All that the previous pass did not leave.
    New,
}

pub struct NeededNode<'a> {
    pub node: &'a Node,
    /// The loop that runs over the results' positions, if there is one, and which of them are needed.
    pub positions: Option<(Axis, Demand)>,
}

pub struct NeededNodes<'a> {
    pub prologue: Vec<NeededNode<'a>>,
    pub forward: Vec<NeededNode<'a>>,
    /// The tensors that must last from one pass to the next, or `None` if each pass must start from position 0.
    pub kept: Option<Vec<TensorId>>,
}

/// The side of a tensor that runs over positions. If both do, it is that of the queries.
fn position_side(tensor: &Tensor) -> Option<Axis> {
    let rows = tensor.rows.per_token.then_some(Axis::Row);
    tensor.causal.map(|causal| causal.query).or(rows).or(tensor.columns.per_token.then_some(Axis::Column))
}

pub fn needed_nodes(graph: &Graph) -> NeededNodes<'_> {
    let mut demands = vec![None; graph.tensors.len()];
    demands[graph.logits.0] = Some(Demand::Wanted);
    let mut is_written_later = vec![false; graph.tensors.len()];
    let mut kept = graph.is_causal.then(Vec::new);
    let [forward, prologue] = [&graph.forward, &graph.prologue].map(|nodes| {
        let mut needed = Vec::new();
        for node in nodes.iter().rev() {
            let Some(demand) = demands[node.out.0] else { continue };
            let own_loop = position_side(&graph[node.out]);
            for operand in node.operands() {
                let id = operand.tensor;
                let side = position_side(&graph[id]);
                let read_loop =
                    side.and_then(|side| if side == Axis::Row { operand.row } else { operand.column });
                let reads_own_position = own_loop.is_some() && read_loop == own_loop;
                demands[id.0] =
                    demands[id.0].max(Some(if reads_own_position { demand } else { Demand::New }));
                if side.is_some() && !reads_own_position {
                    kept.take_if(|_| is_written_later[id.0]);
                    kept.iter_mut().for_each(|kept| kept.push(id));
                }
            }
            is_written_later[node.out.0] = true;
            needed.push(NeededNode { node, positions: own_loop.map(|axis| (axis, demand)) });
        }
        needed.reverse();
        needed
    });
    NeededNodes { prologue, forward, kept }
}

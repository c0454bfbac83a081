//! A netlist with its loops written out, which is what a census counts.
//!
//! The loops are `generate` loops, and a *census* counts a design's gates and registers to estimate its area.
//! A *node* is a port, wire, register or expression.

use crate::hdl::{
    Type,
    netlist::{ChildInstance, Id, Netlist, Op, Update},
};

/// A finished module's netlist, with a copy of each loop's body for each iteration.
#[derive(Debug)]
pub(in crate::hdl) struct Logic {
    pub nodes: Vec<(Op, Type)>,
    pub updates: Vec<Update>,
    /// The node at each port.
    pub ports: Vec<Id>,
    pub children: Vec<ChildInstance>,
}

impl Logic {
    pub fn of(netlist: &Netlist) -> Self {
        let iterations =
            |loop_id: Option<usize>| 0..loop_id.map_or(1, |loop_id| netlist.loops[loop_id].count);
        // A node or an instance inside a loop gets one copy for each iteration. This gives the new index of
        // each first copy.
        let starts = |loops: &mut dyn Iterator<Item = Option<usize>>| -> Vec<usize> {
            loops
                .scan(0, |next, loop_id| Some(std::mem::replace(next, *next + iterations(loop_id).len())))
                .collect()
        };
        let node_starts = starts(&mut netlist.nodes.iter().map(|node| node.loop_id));
        let child_starts = starts(&mut netlist.children.iter().map(|child| child.loop_id));
        let copy =
            |id: Id, iteration: usize| node_starts[id] + netlist.nodes[id].loop_id.map_or(0, |_| iteration);

        let unrolled = |op: &Op, ty: Type, iteration: usize| match *op {
            Op::LoopIndex(_) => Op::Constant(iteration as i128),
            Op::Part { of, .. } => Op::Slice { of: copy(of, iteration), low: iteration as u32 * ty.bits() },
            Op::Gather { value, loop_id } => {
                Op::Concat(iterations(Some(loop_id)).rev().map(|iteration| copy(value, iteration)).collect())
            }
            Op::LoopArray { first, value, loop_id } => Op::Array(
                [copy(first, 0)]
                    .into_iter()
                    .chain(iterations(Some(loop_id)).map(|iteration| copy(value, iteration)))
                    .collect(),
            ),
            Op::InstanceOutput { instance, port } => {
                Op::InstanceOutput { instance: child_starts[instance] + iteration, port }
            }
            _ => {
                let mut op = op.clone();
                op.operands_mut().into_iter().for_each(|id| *id = copy(*id, iteration));
                op
            }
        };
        let nodes = netlist
            .nodes
            .iter()
            .flat_map(|node| iterations(node.loop_id).map(move |iteration| (node, iteration)));
        let updates = netlist.updates().flat_map(|Update { register, condition, value }| {
            iterations(netlist.nodes[register].loop_id).map(move |iteration| Update {
                register: copy(register, iteration),
                condition: condition.map(|id| copy(id, iteration)),
                value: copy(value, iteration),
            })
        });
        let children = netlist.children.iter().flat_map(|child| {
            let connections = move |iteration| {
                child.connections.iter().map(|id| id.map(|id| copy(id, iteration))).collect()
            };
            iterations(child.loop_id)
                .map(move |iteration| ChildInstance { connections: connections(iteration), ..child.clone() })
        });
        Self {
            nodes: nodes.map(|(node, iteration)| (unrolled(&node.op, node.ty, iteration), node.ty)).collect(),
            updates: updates.collect(),
            ports: netlist.ports.iter().map(|port| copy(port.id, 0)).collect(),
            children: children.collect(),
        }
    }
}

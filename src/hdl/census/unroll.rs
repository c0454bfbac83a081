//! A netlist with its loops written out, which is what a census counts.

use crate::hdl::{
    Type,
    netlist::{Child, Id, Netlist, Op, Update},
};

/// What a finished module keeps of its netlist.
#[derive(Debug)]
pub(in crate::hdl) struct Logic {
    pub nodes: Vec<(Op, Type)>,
    pub updates: Vec<Update>,
    /// The node at each port.
    pub ports: Vec<Id>,
    pub children: Vec<Child>,
}

impl Logic {
    pub fn of(netlist: &Netlist) -> Self {
        let turns = |repeat: Option<usize>| 0..repeat.map_or(1, |repeat| netlist.repeats[repeat].count);
        let starts = |repeats: &mut dyn Iterator<Item = Option<usize>>| -> Vec<usize> {
            repeats
                .scan(0, |next, repeat| Some(std::mem::replace(next, *next + turns(repeat).len())))
                .collect()
        };
        let node_starts = starts(&mut netlist.nodes.iter().map(|node| node.repeat));
        let child_starts = starts(&mut netlist.children.iter().map(|child| child.repeat));
        let copy = |id: Id, turn: usize| node_starts[id] + netlist.nodes[id].repeat.map_or(0, |_| turn);

        let unrolled = |op: &Op, ty: Type, turn: usize| match *op {
            Op::Turn(_) => Op::Constant(turn as i128),
            Op::Part { of, .. } => Op::Slice { of: copy(of, turn), low: turn as u32 * ty.bits() },
            Op::Gather { value, repeat } => {
                Op::Concat(turns(Some(repeat)).rev().map(|turn| copy(value, turn)).collect())
            }
            Op::Turns { first, value, repeat } => Op::Array(
                [copy(first, 0)]
                    .into_iter()
                    .chain(turns(Some(repeat)).map(|turn| copy(value, turn)))
                    .collect(),
            ),
            Op::InstanceOutput { instance, port } => {
                Op::InstanceOutput { instance: child_starts[instance] + turn, port }
            }
            _ => {
                let mut op = op.clone();
                op.operands_mut().into_iter().for_each(|id| *id = copy(*id, turn));
                op
            }
        };
        let nodes = netlist.nodes.iter().flat_map(|node| turns(node.repeat).map(move |turn| (node, turn)));
        let updates = netlist.updates().flat_map(|Update { register, condition, value }| {
            turns(netlist.nodes[register].repeat).map(move |turn| Update {
                register: copy(register, turn),
                condition: condition.map(|id| copy(id, turn)),
                value: copy(value, turn),
            })
        });
        let children = netlist.children.iter().flat_map(|child| {
            let connections =
                move |turn| child.connections.iter().map(|id| id.map(|id| copy(id, turn))).collect();
            turns(child.repeat).map(move |turn| Child { connections: connections(turn), ..child.clone() })
        });
        Self {
            nodes: nodes.map(|(node, turn)| (unrolled(&node.op, node.ty, turn), node.ty)).collect(),
            updates: updates.collect(),
            ports: netlist.ports.iter().map(|port| copy(port.id, 0)).collect(),
            children: children.collect(),
        }
    }
}

//! Leaves out what a module's parameters have made needless.

use super::definition::Direction;
use super::netlist::{Id, Item, Netlist, Op, RESET};

impl Netlist {
    /// Drops each wire, register and input that no output or instance depends on, with its comment.
    pub(super) fn prune(&mut self) {
        let outputs =
            self.ports.iter().filter(|port| port.direction == Direction::Output).map(|port| port.id);
        let pins = self.children.iter().flat_map(|child| child.connections.iter().flatten().copied());
        let mut pending: Vec<Id> = outputs.chain(pins).chain(0..=RESET).collect();
        let mut is_live = vec![false; self.nodes.len()];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_live[id], true) {
                pending.extend(self.nodes[id].op.operands());
                let updates = self.updates().filter(|update| update.register == id);
                pending.extend(updates.flat_map(|update| update.condition.into_iter().chain([update.value])));
            }
        }
        let is_kept = |items: &&[Item]| match items.last() {
            Some(&(Item::Declare(id) | Item::Drive(id) | Item::Define(id))) => is_live[id],
            Some(Item::Update(update)) => is_live[update.register],
            _ => true,
        };
        let commented = self.items.split_inclusive(|item| !matches!(item, Item::Comment(_)));
        self.items = commented.filter(is_kept).flatten().cloned().collect();
        self.ports.retain(|port| is_live[port.id]);
        self.named.retain(|_, id| is_live[*id]);
        for (node, _) in self.nodes.iter_mut().zip(is_live).filter(|(_, is_live)| !is_live) {
            let name = node.name.take();
            self.dropped_inputs.extend(name.filter(|_| node.op == Op::Input));
            node.op = Op::Constant(0);
        }
    }
}

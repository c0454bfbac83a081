//! Removes the logic that no output depends on, so that a unit can describe logic that only some chips use.
//!
//! A *unit* is a hardware module. A *node* is a port, wire, register or expression of the module's netlist.

use super::definition::Direction;
use super::netlist::{CLOCK, Id, Item, Netlist, Op, RESET};

impl Netlist {
    /// Drops each wire and register that no output or instance depends on, together with its comment.
    ///
    /// An input that nothing depends on is a mistake. Its parent would connect a signal that has no effect.
    pub(super) fn prune(&mut self) {
        let is_live = self.find_live_nodes();
        for port in self.ports.iter().filter(|port| !is_live[port.id]) {
            self.problems.push(format!(
                "nothing reads the input {}, so it would be pruned: remove it, give it an `if`, or call \
                 `leave_unread`",
                self.describe(port.id)
            ));
        }

        let is_kept = |items: &&[Item]| match items.last() {
            Some(&(Item::Declare(id) | Item::Drive(id) | Item::Define(id))) => is_live[id],
            Some(Item::Update(update)) => is_live[update.register],
            _ => true,
        };
        let items_with_comments = self.items.split_inclusive(|item| !matches!(item, Item::Comment(_)));
        self.items = items_with_comments.filter(is_kept).flatten().cloned().collect();
        self.named.retain(|_, id| is_live[*id]);
        // Other nodes are known by their positions, so a dead node keeps its position as a nameless constant.
        for (node, _) in self.nodes.iter_mut().zip(is_live).filter(|(_, is_live)| !is_live) {
            node.name = None;
            node.op = Op::Constant(0);
        }
    }

    /// For each node, whether an output or an instance depends on it, in this cycle or through registers.
    fn find_live_nodes(&self) -> Vec<bool> {
        let outputs =
            self.ports.iter().filter(|port| port.direction == Direction::Output).map(|port| port.id);
        let connections = self.children.iter().flat_map(|child| child.connections.iter().flatten().copied());
        let always_kept = self.left_unread.keys().copied().chain([CLOCK, RESET]);
        let mut pending: Vec<Id> = outputs.chain(connections).chain(always_kept).collect();
        let mut is_live = vec![false; self.nodes.len()];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut is_live[id], true) {
                pending.extend(self.nodes[id].op.operands());
                let updates = self.updates().filter(|update| update.register == id);
                pending.extend(updates.flat_map(|update| update.condition.into_iter().chain([update.value])));
            }
        }
        is_live
    }
}

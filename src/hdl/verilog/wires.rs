//! Which expressions get a wire, what it is called, and which of its bits are read.

use super::{Printer, text};
use crate::hdl::netlist::{Id, Item, Netlist, Op};

/// A longer expression that is used twice gets a wire.
const MOST_WORDS_REPEATED: usize = 3;

/// How many printed expressions use each node.
pub(super) fn count_uses(netlist: &Netlist) -> Vec<usize> {
    let mut pending: Vec<Id> = netlist.named.values().copied().collect();
    pending.extend(netlist.updates().map(|update| update.value));
    pending.extend(netlist.children.iter().flat_map(|child| child.connections.iter().flatten()));
    // Updates with one condition share an `if`.
    let conditions = netlist.updates().filter_map(|update| update.condition);
    pending.extend(conditions.collect::<std::collections::BTreeSet<_>>());
    let mut uses = vec![0; netlist.nodes.len()];
    while let Some(id) = pending.pop() {
        uses[id] += 1;
        if uses[id] == 1 {
            pending.extend(netlist.nodes[id].op.operands());
        }
    }
    uses
}

/// For each unnamed expression, the first wire that the user defined as exactly that.
pub(super) fn find_aliases(netlist: &Netlist) -> Vec<Option<Id>> {
    let mut aliases = vec![None; netlist.nodes.len()];
    for item in &netlist.items {
        if let Item::Define(wire) = *item
            && let Op::Wire { driver: Some(driver) } = netlist.nodes[wire].op
            && !is_brief(netlist, driver)
        {
            aliases[driver].get_or_insert(wire);
        }
    }
    aliases
}

/// Whether writing the node again reads better than naming it.
fn is_brief(netlist: &Netlist, id: Id) -> bool {
    use crate::hdl::netlist::Unary::Not;
    match netlist.nodes[id].op {
        Op::Input | Op::Wire { .. } | Op::Register { .. } | Op::InstanceOutput { .. } => true,
        Op::Constant(_) | Op::Parameter(..) | Op::Slice { .. } | Op::Field { .. } => true,
        Op::Turn(_) | Op::Part { .. } | Op::Gather { .. } => true,
        Op::Cast(of) | Op::Unary(Not, of) | Op::Repeat(of, _) => is_brief(netlist, of),
        _ => false,
    }
}

impl Printer<'_> {
    pub(super) fn has_own_wire(&self, id: Id) -> bool {
        let is_worth_a_name = || self.aliases[id].is_some() || self.words(id) > MOST_WORDS_REPEATED;
        self.names[id].is_some() || (self.uses[id] > 1 && is_worth_a_name())
    }

    /// About how many names and numbers it takes to write a node. Arithmetic is never written twice.
    fn words(&self, id: Id) -> usize {
        use crate::hdl::netlist::Binary;
        let op = &self.netlist.nodes[id].op;
        match op {
            _ if is_brief(self.netlist, id) || self.names[id].is_some() || self.aliases[id].is_some() => 1,
            Op::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, ..) | Op::ShiftBySignal(..) => {
                1 + MOST_WORDS_REPEATED
            }
            _ => {
                let add = |sum: usize, operand| {
                    if sum > MOST_WORDS_REPEATED { sum } else { sum + self.words(operand) }
                };
                op.operands().into_iter().fold(0, add)
            }
        }
    }

    /// Names some bits of a node, first giving it a wire if it has none.
    pub(super) fn read_bits(&mut self, id: Id, low: u32, bits: u32, owner: &str) -> String {
        let name = self.read_whole_name(id, low, bits, owner);
        if bits == self.netlist.nodes[id].ty.bits() { name } else { text::bit_range(&name, low, bits) }
    }

    /// The same, but gives the name of the whole node.
    pub(super) fn read_whole_name(&mut self, mut id: Id, low: u32, bits: u32, owner: &str) -> String {
        if let Op::Parameter(..) = self.netlist.nodes[id].op {
            return self.spell(id, owner).text;
        } else if let Some(wire) = self.aliases[id] {
            self.define(wire);
            id = wire;
        } else if self.names[id].is_none() {
            let value = self.spell(id, owner).text;
            self.define_helper(id, owner, &value);
        }
        let width = self.netlist.nodes[id].ty.bits();
        self.bits_read[id].resize(width as usize, false);
        self.bits_read[id][low as usize..(low + bits) as usize].fill(true);
        self.name(id)
    }

    pub(super) fn define_helper(&mut self, id: Id, owner: &str, value: &str) {
        self.names[id] = Some(self.fresh_name(&format!("{owner}_{}", self.role(id))));
        self.introduce(id, value);
    }

    /// The word that a helper wire adds to the name of the signal that it feeds.
    fn role(&self, id: Id) -> &'static str {
        use crate::hdl::netlist::{Binary, Unary};
        let node = &self.netlist.nodes[id];
        match node.op {
            Op::Cast(of) => self.role(of),
            Op::Binary(Binary::Add, ..) => "sum",
            Op::Binary(Binary::Subtract, ..) => "difference",
            Op::Binary(Binary::Multiply, ..) => "product",
            Op::Unary(Unary::Negate, _) => "negated",
            Op::ShiftByConstant(..) | Op::ShiftBySignal(..) => "shifted",
            Op::Mux { .. } | Op::Element { .. } => "chosen",
            _ if node.ty.bits() == 1 => "flag",
            _ => "bits",
        }
    }

    pub(super) fn fresh_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut copy = 1;
        while crate::hdl::names::objection(&name).is_some() || !self.taken.insert(name.clone()) {
            copy += 1;
            name = format!("{wanted}_{copy}");
        }
        name
    }

    /// The bits of a stage, a loop or the module that nothing reads, and a name that tells lint it is deliberate.
    pub(super) fn gather_unused(
        &mut self,
        stage: Option<usize>,
        repeat: Option<usize>,
    ) -> Option<(String, String)> {
        let mut parts = Vec::new();
        // Signals are listed in the order in which they were described. For an input that was given to
        // `leave_unread`, that call counts as its description.
        let mut nodes = Vec::from_iter(self.netlist.nodes.iter().enumerate());
        nodes.sort_by_key(|&(id, _)| self.netlist.left_unread.get(&id).map_or((id, 0), |&after| (after, id)));
        for (id, node) in nodes {
            let Some(name) = &self.names[id] else { continue };
            let is_input = node.op == Op::Input;
            if (self.homes[id], node.repeat) != (stage, repeat)
                || is_input != self.is_port[id]
                || matches!(node.op, Op::Array(_) | Op::Turns { .. })
            {
                continue;
            }
            // A wide word of which only some fields are read is named whole.
            if self.bits_read[id].is_empty() || (node.ty.bits() > 64 && self.bits_read[id].contains(&false)) {
                parts.push(name.clone());
                continue;
            }
            let mut low = 0;
            for run in self.bits_read[id].chunk_by(|a, b| a == b) {
                if !run[0] {
                    parts.push(text::bit_range(name, low, run.len() as u32));
                }
                low += run.len() as u32;
            }
        }
        let name = repeat
            .map_or("unused".into(), |repeat| format!("unused_in_{}", self.netlist.repeats[repeat].name));
        (!parts.is_empty()).then(|| (self.fresh_name(&name), format!("&{{1'b0, {}}}", parts.join(", "))))
    }
}

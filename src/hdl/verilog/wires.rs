//! Which expressions get a wire, what it is called, and which of its bits are read.
//!
//! A *node* is a port, wire, register or expression of the module's netlist. A *helper wire* is one that the
//! printer adds, and that the designer did not name. A *stage* is the registers that load under one named
//! enable. The logic that feeds only them is printed as a Verilog `task`.

use super::{Printer, text};
use crate::hdl::netlist::{Id, Item, Netlist, Op};

/// An expression that is used more than once gets a wire if it has more names and numbers than this.
const MOST_WORDS_REPEATED: usize = 3;
/// If a signal wider than this has unread bits, the wire `unused` names the whole signal. A list of all
/// unread fields of an instruction would be long and tell the reader nothing.
const WIDEST_LISTED_BY_BITS: u32 = 64;

/// How many printed expressions use each node.
pub(super) fn count_uses(netlist: &Netlist) -> Vec<usize> {
    let mut pending: Vec<Id> = netlist.named.values().copied().collect();
    pending.extend(netlist.updates().map(|update| update.value));
    pending.extend(netlist.children.iter().flat_map(|child| child.connections.iter().flatten()));
    // Updates with the same condition share one `if`, so a condition counts only once.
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

/// For each expression, the first wire that the designer defined as exactly that expression. Other uses of
/// the expression can then be printed as that wire's name.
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

/// Whether the node is so short that repeating it reads better than referring to a wire.
fn is_brief(netlist: &Netlist, id: Id) -> bool {
    use crate::hdl::netlist::Unary::Not;
    match netlist.nodes[id].op {
        Op::Input | Op::Wire { .. } | Op::Register { .. } | Op::InstanceOutput { .. } => true,
        Op::Constant(_) | Op::Parameter(..) | Op::Slice { .. } | Op::Field { .. } => true,
        Op::LoopIndex(_) | Op::Part { .. } | Op::Gather { .. } => true,
        Op::Cast(of) | Op::Unary(Not, of) | Op::Repeat(of, _) => is_brief(netlist, of),
        _ => false,
    }
}

impl Printer<'_> {
    /// Whether the node is printed as a name, and not spelt out where it is used.
    pub(super) fn has_own_wire(&self, id: Id) -> bool {
        let is_worth_a_name = || self.aliases[id].is_some() || self.words(id) > MOST_WORDS_REPEATED;
        self.names[id].is_some() || (self.uses[id] > 1 && is_worth_a_name())
    }

    /// About how many names and numbers it takes to write a node. Arithmetic always counts as too long to
    /// repeat, so that one adder or shifter appears once in the Verilog.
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

    /// The Verilog for some bits of a node, which are marked as read. A node with no name first gets a helper
    /// wire, named after the signal `owner`.
    pub(super) fn read_bits(&mut self, id: Id, low: u32, bits: u32, owner: &str) -> String {
        let name = self.read_whole_name(id, low, bits, owner);
        if bits == self.netlist.nodes[id].ty.bits() { name } else { text::bit_range(&name, low, bits) }
    }

    /// As [`Self::read_bits`], but returns the node's name with no range of bits.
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

    /// Takes the name `wanted`, with a number after it if it is in use or is a keyword.
    pub(super) fn fresh_name(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        let mut copy = 1;
        while crate::hdl::names::objection(&name).is_some() || !self.taken.insert(name.clone()) {
            copy += 1;
            name = format!("{wanted}_{copy}");
        }
        name
    }

    /// The name and the value of a wire that reads every otherwise unread bit of a stage, a loop or the
    /// module. Verilator's lint does not warn about a signal with `unused` in its name.
    pub(super) fn gather_unused(
        &mut self,
        stage: Option<usize>,
        loop_id: Option<usize>,
    ) -> Option<(String, String)> {
        let mut parts = Vec::new();
        // Signals are listed in the order in which they were described. For an input that was given to
        // `leave_unread`, that call counts as its description.
        let mut nodes = Vec::from_iter(self.netlist.nodes.iter().enumerate());
        nodes.sort_by_key(|&(id, _)| self.netlist.left_unread.get(&id).map_or((id, 0), |&after| (after, id)));
        for (id, node) in nodes {
            let Some(name) = &self.names[id] else { continue };
            let is_input = node.op == Op::Input;
            // An output is read outside the module, and a `clk` or `reset` that is no port does not exist.
            if (self.stage_of[id], node.loop_id) != (stage, loop_id)
                || is_input != self.is_port[id]
                || matches!(node.op, Op::Array(_) | Op::LoopArray { .. })
            {
                continue;
            }
            let is_wide = node.ty.bits() > WIDEST_LISTED_BY_BITS;
            if self.bits_read[id].is_empty() || (is_wide && self.bits_read[id].contains(&false)) {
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
        let name = loop_id
            .map_or("unused".into(), |loop_id| format!("unused_in_{}", self.netlist.loops[loop_id].name));
        (!parts.is_empty()).then(|| (self.fresh_name(&name), format!("&{{1'b0, {}}}", parts.join(", "))))
    }
}

//! Which expressions get a wire, what it is called, and which of its bits are read.

use super::{Printer, text};
use crate::hdl::netlist::{Id, Item, Netlist, Op};
use crate::hdl::types::Type;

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
        Op::Constant(_) | Op::Slice { .. } => true,
        Op::Cast(of) | Op::Unary(Not, of) | Op::Repeat(of, _) => is_brief(netlist, of),
        _ => false,
    }
}

impl Printer<'_> {
    pub(super) fn has_own_wire(&self, id: Id) -> bool {
        self.names[id].is_some() || (self.uses[id] > 1 && !is_brief(self.netlist, id))
    }

    /// Names some bits of a node, first giving it a wire if it has none.
    pub(super) fn read_bits(&mut self, mut id: Id, low: u32, bits: u32, owner: &str) -> String {
        if let Some(wire) = self.aliases[id] {
            self.define(wire);
            id = wire;
        } else if self.names[id].is_none() {
            let value = self.spell(id, owner).text;
            self.define_helper(id, owner, &value);
        }
        let width = self.netlist.nodes[id].ty.bits();
        self.bits_read[id].resize(width as usize, false);
        self.bits_read[id][low as usize..(low + bits) as usize].fill(true);
        let name = self.name(id);
        if bits == width { name } else { text::bit_range(&name, low, bits) }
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

    /// The name of the array that holds a selection's choices.
    pub(super) fn array(&mut self, id: Id, owner: &str) -> String {
        if self.names[id].is_none() {
            let node = &self.netlist.nodes[id];
            let choices: Vec<_> =
                node.op.operands().iter().map(|&choice| self.value(choice, owner)).collect();
            let name = self.fresh_name(&format!("{owner}_choices"));
            let shape = text::shape(crate::hdl::unsigned(node.ty.bits()));
            self.line(&format!("wire {shape}{name} [0:{}];", choices.len() - 1));
            for (index, choice) in choices.iter().enumerate() {
                self.line(&format!("assign {name}[{index}] = {choice};"));
            }
            self.names[id] = Some(name);
        }
        self.name(id)
    }

    /// Prints a constant table, and returns the name of its entry. Verilator makes an array of a `case` only
    /// in an `always` block of its own that reads one narrow signal; anywhere else it makes branches.
    pub(super) fn table(&mut self, owner: &str, index: Id, ty: Type, entries: &[i32]) -> String {
        let index_type = self.netlist.nodes[index].ty;
        let index = self.read_bits(index, 0, index_type.bits(), owner);
        let entry_name = self.fresh_name(&format!("{owner}_entry"));
        self.line(&format!("reg {}{entry_name};", text::shape(ty)));
        self.line(&format!("always @* case ({index})"));
        for (position, &entry) in entries.iter().enumerate() {
            let is_last = position + 1 == entries.len();
            let label = if is_last { "default".into() } else { text::literal(index_type, position as i128) };
            self.body +=
                &text::statement(2, &format!("{label}: {entry_name} = {};", text::literal(ty, entry.into())));
        }
        self.line("endcase");
        entry_name
    }

    /// The bits of a stage, or of the module, that nothing reads, and a name that tells lint it is deliberate.
    pub(super) fn gather_unused(&mut self, stage: Option<usize>) -> Option<(String, String)> {
        let mut parts = Vec::new();
        for (id, node) in self.netlist.nodes.iter().enumerate() {
            let Some(name) = &self.names[id] else { continue };
            let is_input = node.op == Op::Input;
            if self.homes[id] != stage || is_input != self.is_port[id] || matches!(node.op, Op::Array(_)) {
                continue;
            }
            if self.bits_read[id].is_empty() {
                parts.push(name.clone());
            }
            let mut low = 0;
            for run in self.bits_read[id].chunk_by(|a, b| a == b) {
                if !run[0] {
                    parts.push(text::bit_range(name, low, run.len() as u32));
                }
                low += run.len() as u32;
            }
        }
        (!parts.is_empty()).then(|| (self.fresh_name("unused"), format!("&{{1'b0, {}}}", parts.join(", "))))
    }
}

//! A stage's logic as a task, which a simulator runs only while the stage is enabled.
//!
//! A named block would do as well for the hardware, but Verilator keeps its variables in memory.

use super::{Printer, text};
use crate::hdl::netlist::{Id, Item, Netlist, Op};

/// A stage's variables and their assignments, as printed so far.
#[derive(Clone, Default)]
pub(super) struct Task {
    declarations: String,
    pub statements: String,
}

impl Task {
    pub fn add(&mut self, shape: &str, name: &str, value: &str) {
        self.declarations += &text::statement(2, &format!("reg {shape}{name};"));
        self.statements += &text::statement(3, &format!("{name} = {value};"));
    }
}

impl Printer<'_> {
    /// Prints the task of the stage with this enable, unless it has no variables or is printed. Gives its name.
    pub(super) fn task(&mut self, enable: Id, assignments: &str) -> Option<String> {
        let stage = self.netlist.stages.iter().position(|stage| stage.enable == enable)?;
        let mut task = std::mem::take(&mut self.tasks[stage]);
        if task.declarations.is_empty() {
            return None;
        }
        if let Some((name, bits)) = self.gather_unused(Some(stage), None) {
            task.add("", &name, &bits);
        }
        let name = self.netlist.stages[stage].name.clone();
        let [begin, end] = ["begin", "end"].map(|word| text::statement(2, word));
        self.blank_line(None);
        self.line(None, &format!("task {name};"));
        self.body += &[&task.declarations, &begin, &task.statements, assignments, &end].concat();
        self.line(None, "endtask");
        Some(name)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Readers {
    None,
    Stage(usize),
    Module,
}

impl Readers {
    fn add(&mut self, more: Self) {
        *self = if *self == Self::None || *self == more { more } else { Self::Module };
    }
}

/// For each node, the stage whose registers alone depend on it.
pub(super) fn find_homes(netlist: &Netlist, aliases: &[Option<Id>]) -> Vec<Option<usize>> {
    let mut readers = vec![Readers::None; netlist.nodes.len()];
    let ports = netlist.ports.iter().map(|port| &port.id);
    let pins = netlist.children.iter().flat_map(|child| child.connections.iter().flatten());
    ports.chain(pins).for_each(|&id| readers[id] = Readers::Module);
    let mut is_set = vec![false; netlist.nodes.len()];
    for item in &netlist.items {
        match *item {
            Item::Update(update) => {
                // A register's later assignments may have to stand under a later `if`.
                let is_first = !std::mem::replace(&mut is_set[update.register], true);
                let stage = netlist.stages.iter().position(|stage| Some(stage.enable) == update.condition);
                readers[update.value].add(stage.filter(|_| is_first).map_or(Readers::Module, Readers::Stage));
                update.condition.into_iter().for_each(|id| readers[id] = Readers::Module);
            }
            // Its driver may be a later node, which the pass below would reach too soon.
            Item::Drive(wire) => {
                let ends = netlist.nodes[wire].op.operands().into_iter().chain([wire]);
                ends.for_each(|id| readers[id] = Readers::Module);
            }
            _ => {}
        }
    }
    for (id, node) in netlist.nodes.iter().enumerate().rev() {
        let operands = node.op.operands();
        match (&node.op, readers[id]) {
            (Op::Wire { .. }, Readers::None) if operands.iter().all(|&of| aliases[of] != Some(id)) => {
                readers[id] = Readers::Module;
            }
            (_, Readers::None) if aliases[id].is_none() => continue,
            (_, Readers::None) => readers[id] = Readers::Module,
            (Op::Input | Op::Register { .. } | Op::InstanceOutput { .. }, _) => readers[id] = Readers::Module,
            (Op::Array(_) | Op::Lookup { .. } | Op::Case { .. }, _) => readers[id] = Readers::Module,
            (Op::Gather { .. } | Op::Turns { .. }, _) => readers[id] = Readers::Module,
            _ => {}
        }
        let own = readers[id];
        operands.into_iter().for_each(|operand| readers[operand].add(own));
    }
    // Whatever reads an expression reads the wire that names it.
    for (expression, alias) in aliases.iter().enumerate() {
        alias.iter().for_each(|&wire| readers[wire] = readers[expression]);
    }
    readers.into_iter().map(|own| if let Readers::Stage(stage) = own { Some(stage) } else { None }).collect()
}

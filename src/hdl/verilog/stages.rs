//! A stage's logic as a task, which a simulator runs only while the stage is enabled.
//!
//! A named `begin` block would describe the same hardware. But Verilator stores such a block's variables in
//! the simulated design's state, and keeps a task's variables local, which is faster.
//!
//! A *stage* is the registers that load under one named enable, and a *task* is Verilog's. A *node* is a
//! port, wire, register or expression of the module's netlist.

use super::{Printer, text};
use crate::hdl::netlist::{Id, Item, Netlist, Op};

/// How far the statements of a task are indented.
pub(super) const TASK_BODY_DEPTH: usize = 3;

/// A stage's variables and their assignments, as printed so far.
#[derive(Clone, Default)]
pub(super) struct StageTask {
    declarations: String,
    pub statements: String,
}

impl StageTask {
    pub fn add(&mut self, shape: &str, name: &str, value: &str) {
        self.declarations += &text::statement(2, &format!("reg {shape}{name};"));
        self.statements += &text::statement(TASK_BODY_DEPTH, &format!("{name} = {value};"));
    }
}

impl Printer<'_> {
    /// Prints the task of the stage that has this enable, ending in `assignments`, and returns its name.
    /// Returns `None` if there is no such stage, if its task has no variables, or if the task has already
    /// been printed.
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

/// What reads a node's value.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    None,
    /// Only the registers of this stage, so the node can be a variable of its task.
    PipelineStage(usize),
    /// Anything else, so the node must be a wire of the module.
    Module,
}

impl Readers {
    fn add(&mut self, more: Self) {
        *self = if *self == Self::None || *self == more { more } else { Self::Module };
    }
}

/// For each node, the stage whose task can hold it, because only that stage's registers depend on the node.
pub(super) fn find_stages(netlist: &Netlist, aliases: &[Option<Id>]) -> Vec<Option<usize>> {
    let mut readers = vec![Readers::None; netlist.nodes.len()];
    let ports = netlist.ports.iter().map(|port| &port.id);
    let pins = netlist.children.iter().flat_map(|child| child.connections.iter().flatten());
    ports.chain(pins).for_each(|&id| readers[id] = Readers::Module);
    let mut is_set = vec![false; netlist.nodes.len()];
    for item in &netlist.items {
        match *item {
            Item::Update(update) => {
                // Only a register's first assignment is sure to be in the task. A later one may need a later
                // `if`.
                let is_first = !std::mem::replace(&mut is_set[update.register], true);
                let stage = netlist.stages.iter().position(|stage| Some(stage.enable) == update.condition);
                readers[update.value]
                    .add(stage.filter(|_| is_first).map_or(Readers::Module, Readers::PipelineStage));
                update.condition.into_iter().for_each(|id| readers[id] = Readers::Module);
            }
            // The loop below assumes that a node comes after its operands. A wire that was declared early may
            // come before its driver, so both stay in the module.
            Item::Drive(wire) => {
                let ends = netlist.nodes[wire].op.operands().into_iter().chain([wire]);
                ends.for_each(|id| readers[id] = Readers::Module);
            }
            _ => {}
        }
    }
    // Each node passes its readers on to its operands, from the last node back.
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
            (Op::Gather { .. } | Op::LoopArray { .. }, _) => readers[id] = Readers::Module,
            _ => {}
        }
        let own = readers[id];
        operands.into_iter().for_each(|operand| readers[operand].add(own));
    }
    // An expression that has a wire is printed as that wire's name, so the wire has the expression's readers.
    for (expression, alias) in aliases.iter().enumerate() {
        alias.iter().for_each(|&wire| readers[wire] = readers[expression]);
    }
    readers
        .into_iter()
        .map(|own| if let Readers::PipelineStage(stage) = own { Some(stage) } else { None })
        .collect()
}

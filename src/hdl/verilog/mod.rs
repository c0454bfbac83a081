//! Prints a checked netlist as Verilog-2005.
//!
//! A *node* is a port, wire, register or expression of the module's netlist. A *helper wire* is one that the
//! printer adds, and that the designer did not name. A *stage* is the registers that load under one named
//! enable. The logic that feeds only them is printed as a Verilog `task`.

mod cases;
mod clocked;
mod expression;
mod loops;
mod stages;
mod text;
mod wires;

use std::collections::{BTreeMap, HashSet};

use self::{clocked::Group, stages::StageTask};
use super::definition::Direction;
use super::netlist::{Id, Item, Netlist, Op};

/// Verilator warns if only some modules of a design have a timescale. These modules have no delays, so they
/// declare none and waive that warning. They then fit a user's design with or without one. The waiver ends
/// with the file.
const TIMESCALE_WAIVER: &str = "// verilator lint_off TIMESCALEMOD";

pub(super) fn print(netlist: &Netlist) -> String {
    let mut printer = Printer::new(netlist);
    for items in netlist.items.split_inclusive(|item| !matches!(item, Item::Comment(_))) {
        // `items` is one statement with the comments before it, which go wherever the statement goes.
        let (stage, loop_id) = match items[items.len() - 1] {
            Item::Define(id) => (printer.stage_of[id], netlist.nodes[id].loop_id),
            Item::Declare(id) | Item::Drive(id) => (None, netlist.nodes[id].loop_id),
            Item::ChildOutputs(child) | Item::Child(child) => (None, netlist.children[child].loop_id),
            _ => (None, None),
        };
        if stage.is_none() && matches!(items[0], Item::Comment(_)) {
            printer.blank_line(loop_id);
        }
        items.iter().for_each(|item| printer.item(item, stage, loop_id));
    }
    printer.end_scope(None);
    format!(
        "{}\n`default_nettype none\n{TIMESCALE_WAIVER}\nmodule {} \
         (\n{});\n{}{}\nendmodule\n\n`default_nettype wire\n",
        text::comment(0, &netlist.header),
        netlist.name,
        printer.port_list(),
        printer.preamble(),
        printer.body.trim_end()
    )
}

/// How far the statements of the module, or of a loop, are indented.
fn depth(loop_id: Option<usize>) -> usize {
    if loop_id.is_some() { 3 } else { 1 }
}

struct Printer<'n> {
    netlist: &'n Netlist,
    /// The module's statements so far.
    body: String,
    /// The statements so far of the `generate` loop that is being printed.
    loop_body: String,
    /// The declaration of each `localparam` and function that is used. The keys only set their order.
    constants: BTreeMap<(String, i128, String), String>,
    /// The assignments for the module's `always` block, and for the current loop's.
    groups: [Vec<Group>; 2],
    /// The task of each stage.
    tasks: Vec<StageTask>,
    /// Every name that is in use.
    taken: HashSet<String>,
    /// The wires from `Item::Define` that have been printed.
    defined: HashSet<Id>,
    // The remaining fields have one entry for each node.
    /// The node's name in the Verilog. An expression gets one when it needs a helper wire.
    names: Vec<Option<String>>,
    /// The designer's wire that has exactly this expression as its value.
    aliases: Vec<Option<Id>>,
    /// The stage whose task has the node as a variable.
    stage_of: Vec<Option<usize>>,
    /// How many expressions and statements use the node.
    uses: Vec<usize>,
    is_port: Vec<bool>,
    /// Which of the node's bits the printed code reads. It is empty while none is read.
    bits_read: Vec<Vec<bool>>,
}

impl<'n> Printer<'n> {
    fn new(netlist: &'n Netlist) -> Self {
        let aliases = wires::find_aliases(netlist);
        let mut is_port = vec![false; netlist.nodes.len()];
        netlist.ports.iter().for_each(|port| is_port[port.id] = true);
        Self {
            netlist,
            body: String::new(),
            loop_body: String::new(),
            constants: BTreeMap::new(),
            groups: Default::default(),
            tasks: vec![StageTask::default(); netlist.stages.len()],
            taken: netlist
                .named
                .keys()
                .chain(netlist.scope_names())
                .chain([&netlist.name])
                .cloned()
                .collect(),
            defined: HashSet::new(),
            names: netlist.nodes.iter().map(|node| node.name.clone()).collect(),
            stage_of: stages::find_stages(netlist, &aliases),
            aliases,
            uses: wires::count_uses(netlist),
            is_port,
            bits_read: vec![Vec::new(); netlist.nodes.len()],
        }
    }

    fn name(&self, id: Id) -> String {
        self.names[id].clone().expect("a node is named before it is mentioned")
    }

    fn text(&mut self, loop_id: Option<usize>) -> &mut String {
        if loop_id.is_some() { &mut self.loop_body } else { &mut self.body }
    }

    fn line(&mut self, loop_id: Option<usize>, statement: &str) {
        *self.text(loop_id) += &text::statement(depth(loop_id), statement);
    }

    fn blank_line(&mut self, loop_id: Option<usize>) {
        let text = self.text(loop_id);
        if !text.is_empty() && !text.ends_with("\n\n") {
            text.push('\n');
        }
    }

    fn declaration(&self, id: Id) -> String {
        let node = &self.netlist.nodes[id];
        let kind =
            if matches!(node.op, Op::Register { .. }) || self.case_of(id).is_some() { "reg" } else { "wire" };
        format!("{kind} {}{}", text::shape(node.ty), self.name(id))
    }

    fn declare(&mut self, id: Id) {
        if !self.is_port[id] {
            self.line(self.netlist.nodes[id].loop_id, &format!("{};", self.declaration(id)));
        }
    }

    /// The `localparam`s and functions, which stand before the statements.
    fn preamble(&self) -> String {
        let text: String = self.constants.values().map(String::as_str).collect();
        if text.is_empty() { text } else { text + "\n" }
    }

    /// Prints what comes last in the module or in a loop: its `always` block, and its wire of unused bits.
    fn end_scope(&mut self, loop_id: Option<usize>) {
        self.clocked_block(loop_id);
        if let Some((name, bits)) = self.gather_unused(None, loop_id) {
            self.blank_line(loop_id);
            self.line(loop_id, &format!("wire {name} = {bits};"));
        }
    }

    fn port_list(&self) -> String {
        let mut list = String::new();
        for (position, port) in self.netlist.ports.iter().enumerate() {
            list.extend(port.comments.iter().map(|comment| text::comment(1, comment)));
            for (name, value) in &port.attributes {
                list += &format!("{}(* {name} = \"{value}\" *)\n", text::INDENT);
            }
            let comma = if position + 1 < self.netlist.ports.len() { "," } else { "" };
            list += &text::statement(
                1,
                &format!("{:6} {}{comma}", port.direction.keyword(), self.declaration(port.id)),
            );
        }
        list
    }

    /// Prints one item. A comment goes into the task of `stage`, or into the loop, that has the statement
    /// after it.
    fn item(&mut self, item: &Item, stage: Option<usize>, loop_id: Option<usize>) {
        match *item {
            Item::Comment(ref comment) => match stage {
                Some(stage) => {
                    self.tasks[stage].statements += &text::comment(stages::TASK_BODY_DEPTH, comment)
                }
                None => *self.text(loop_id) += &text::comment(depth(loop_id), comment),
            },
            Item::Declare(id) => self.declare(id),
            Item::Drive(wire) => self.assign(wire, true),
            Item::Define(wire) => self.define(wire),
            Item::Update(update) => self.update(update),
            Item::ChildOutputs(index) => self.child_outputs(index),
            Item::Child(index) => self.child(index),
            Item::EndOfLoop(loop_id) => self.end_loop(loop_id),
        }
    }

    /// Prints a named wire, unless it has been printed early because an earlier statement uses its
    /// expression.
    fn define(&mut self, wire: Id) {
        if !self.defined.insert(wire) {
            return;
        }
        match (self.case_of(wire), &self.netlist.nodes[wire].op) {
            (Some(case), _) => self.case(wire, case),
            (None, Op::Wire { .. }) => self.assign(wire, self.is_port[wire]),
            (None, _) => self.collect_iterations(wire),
        }
    }

    fn assign(&mut self, wire: Id, is_declared: bool) {
        let owner = self.name(wire);
        for driver in self.netlist.nodes[wire].op.operands() {
            let value = if self.aliases[driver] == Some(wire) {
                self.spell(driver, &owner).text
            } else {
                self.value(driver, &owner)
            };
            if is_declared {
                self.line(self.netlist.nodes[wire].loop_id, &format!("assign {owner} = {value};"));
            } else {
                self.introduce(wire, &value);
            }
        }
    }

    /// Declares a named node and gives it its value, as a wire or as a variable of its stage's task.
    fn introduce(&mut self, id: Id, value: &str) {
        let shape = text::shape(self.netlist.nodes[id].ty);
        let name = self.name(id);
        match self.stage_of[id] {
            Some(stage) => self.tasks[stage].add(&shape, &name, value),
            None => self.line(self.netlist.nodes[id].loop_id, &format!("wire {shape}{name} = {value};")),
        }
    }

    fn child_outputs(&mut self, index: usize) {
        let child = &self.netlist.children[index];
        for (port, id) in child.definition.ports().iter().zip(&child.connections) {
            // An output that is forwarded has its name already, and is declared as a port.
            if let (Direction::Output, &Some(id)) = (port.direction, id)
                && !self.is_port[id]
            {
                self.names[id] = Some(self.fresh_name(&format!("{}_{}", child.name, port.name)));
                self.declare(id);
            }
        }
    }

    fn child(&mut self, index: usize) {
        let child = &self.netlist.children[index];
        let mut connections = Vec::new();
        for (port, &id) in child.definition.ports().iter().zip(child.connections.iter().flatten()) {
            let value = match port.direction {
                Direction::Input => self.operand(id, &format!("{}_{}", child.name, port.name)).text,
                Direction::Output => self.name(id),
            };
            connections.push(format!(
                "{}.{}({value})",
                text::INDENT.repeat(depth(child.loop_id) + 1),
                port.name
            ));
        }
        let values = child.definition.parameters().iter().map(|(name, value)| format!(".{name}({value})"));
        let values = values.collect::<Vec<_>>().join(", ");
        let parameters = if values.is_empty() { values } else { format!(" #({values})") };
        self.line(child.loop_id, &format!("{}{parameters} {} (", child.definition.name(), child.name));
        *self.text(child.loop_id) += &(connections.join(",\n") + "\n");
        self.line(child.loop_id, ");");
        self.blank_line(child.loop_id);
    }
}

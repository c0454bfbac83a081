//! Prints a checked netlist as Verilog-2005.

mod cases;
mod clocked;
mod expression;
mod loops;
mod stages;
mod text;
mod wires;

use std::collections::{BTreeMap, HashSet};

use self::{clocked::Group, stages::Task};
use super::definition::Direction;
use super::netlist::{Id, Item, Netlist, Op};

/// A module without delays needs no timescale, and one of its own would make Verilator fault the user's
/// files that have none. The waiver ends with the file.
const TIMESCALE_WAIVER: &str = "// verilator lint_off TIMESCALEMOD";

pub(super) fn print(netlist: &Netlist) -> String {
    let mut printer = Printer::new(netlist);
    for items in netlist.items.split_inclusive(|item| !matches!(item, Item::Comment(_))) {
        let (stage, repeat) = match items[items.len() - 1] {
            Item::Define(id) => (printer.homes[id], netlist.nodes[id].repeat),
            Item::Declare(id) | Item::Drive(id) => (None, netlist.nodes[id].repeat),
            Item::ChildOutputs(child) | Item::Child(child) => (None, netlist.children[child].repeat),
            _ => (None, None),
        };
        if stage.is_none() && matches!(items[0], Item::Comment(_)) {
            printer.blank_line(repeat);
        }
        items.iter().for_each(|item| printer.item(item, stage, repeat));
    }
    printer.end_scope(None);
    format!(
        "{}\n`default_nettype none\n{TIMESCALE_WAIVER}\nmodule {} (\n{});\n{}{}\nendmodule\n\n`default_nettype wire\n",
        text::comment(0, &netlist.header),
        netlist.name,
        printer.port_list(),
        printer.preamble(),
        printer.body.trim_end()
    )
}

/// How far the statements of the module, or of a loop, are indented.
fn depth(repeat: Option<usize>) -> usize {
    if repeat.is_some() { 3 } else { 1 }
}

struct Printer<'n> {
    netlist: &'n Netlist,
    body: String,
    /// That of the loop that is being printed.
    loop_body: String,
    /// The declaration of each `localparam` and function that is used, in the order of the keys.
    constants: BTreeMap<(String, i128, String), String>,
    /// The module's, and the loop's.
    groups: [Vec<Group>; 2],
    /// One for each stage.
    tasks: Vec<Task>,
    taken: HashSet<String>,
    /// The wires from `Item::Define` that have been printed.
    defined: HashSet<Id>,
    // One entry for each node:
    names: Vec<Option<String>>,
    aliases: Vec<Option<Id>>,
    homes: Vec<Option<usize>>,
    uses: Vec<usize>,
    is_port: Vec<bool>,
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
            tasks: vec![Task::default(); netlist.stages.len()],
            taken: netlist
                .named
                .keys()
                .chain(netlist.scope_names())
                .chain([&netlist.name])
                .cloned()
                .collect(),
            defined: HashSet::new(),
            names: netlist.nodes.iter().map(|node| node.name.clone()).collect(),
            homes: stages::find_homes(netlist, &aliases),
            aliases,
            uses: wires::count_uses(netlist),
            is_port,
            bits_read: vec![Vec::new(); netlist.nodes.len()],
        }
    }

    fn name(&self, id: Id) -> String {
        self.names[id].clone().expect("a node is named before it is mentioned")
    }

    fn text(&mut self, repeat: Option<usize>) -> &mut String {
        if repeat.is_some() { &mut self.loop_body } else { &mut self.body }
    }

    fn line(&mut self, repeat: Option<usize>, statement: &str) {
        *self.text(repeat) += &text::statement(depth(repeat), statement);
    }

    fn blank_line(&mut self, repeat: Option<usize>) {
        let text = self.text(repeat);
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
            self.line(self.netlist.nodes[id].repeat, &format!("{};", self.declaration(id)));
        }
    }

    fn preamble(&self) -> String {
        let text: String = self.constants.values().map(String::as_str).collect();
        if text.is_empty() { text } else { text + "\n" }
    }

    fn end_scope(&mut self, repeat: Option<usize>) {
        self.clocked_block(repeat);
        if let Some((name, bits)) = self.gather_unused(None, repeat) {
            self.blank_line(repeat);
            self.line(repeat, &format!("wire {name} = {bits};"));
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

    /// `stage` and `repeat` are the home of what a comment stands before.
    fn item(&mut self, item: &Item, stage: Option<usize>, repeat: Option<usize>) {
        match *item {
            Item::Comment(ref comment) => match stage {
                Some(stage) => self.tasks[stage].statements += &text::comment(3, comment),
                None => *self.text(repeat) += &text::comment(depth(repeat), comment),
            },
            Item::Declare(id) => self.declare(id),
            Item::Drive(wire) => self.assign(wire, true),
            Item::Define(wire) => self.define(wire),
            Item::Update(update) => self.update(update),
            Item::ChildOutputs(index) => self.child_outputs(index),
            Item::Child(index) => self.child(index),
            Item::Repeat(repeat) => self.repeat(repeat),
        }
    }

    /// Prints a named wire, unless an earlier use of its expression has done so.
    fn define(&mut self, wire: Id) {
        if !self.defined.insert(wire) {
            return;
        }
        match (self.case_of(wire), &self.netlist.nodes[wire].op) {
            (Some(case), _) => self.case(wire, case),
            (None, Op::Wire { .. }) => self.assign(wire, self.is_port[wire]),
            (None, _) => self.collect_turns(wire),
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
                self.line(self.netlist.nodes[wire].repeat, &format!("assign {owner} = {value};"));
            } else {
                self.introduce(wire, &value);
            }
        }
    }

    /// Declares a named node and gives it its value, as a wire or as a variable of its stage's task.
    fn introduce(&mut self, id: Id, value: &str) {
        let (shape, name) = (text::shape(self.netlist.nodes[id].ty), self.name(id));
        match self.homes[id] {
            Some(stage) => self.tasks[stage].add(&shape, &name, value),
            None => self.line(self.netlist.nodes[id].repeat, &format!("wire {shape}{name} = {value};")),
        }
    }

    fn child_outputs(&mut self, index: usize) {
        let child = &self.netlist.children[index];
        for (port, id) in child.definition.ports().iter().zip(&child.connections) {
            if let (Direction::Output, &Some(id)) = (port.direction, id) {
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
                text::INDENT.repeat(depth(child.repeat) + 1),
                port.name
            ));
        }
        let values = child.definition.parameters().iter().map(|(name, value)| format!(".{name}({value})"));
        let values = values.collect::<Vec<_>>().join(", ");
        let parameters = if values.is_empty() { values } else { format!(" #({values})") };
        self.line(child.repeat, &format!("{}{parameters} {} (", child.definition.name(), child.name));
        *self.text(child.repeat) += &(connections.join(",\n") + "\n");
        self.line(child.repeat, ");");
        self.blank_line(child.repeat);
    }
}

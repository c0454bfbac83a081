//! Prints a checked netlist as Verilog-2005.

mod expression;
mod stages;
mod text;
mod wires;

use std::collections::HashSet;

use self::stages::Task;
use super::definition::Direction;
use super::netlist::{CLOCK, Id, Item, Netlist, Op, RESET, Update};

/// A module without delays needs no timescale, and one of its own would make Verilator fault the user's
/// files that have none. The waiver ends with the file.
const TIMESCALE_WAIVER: &str = "// verilator lint_off TIMESCALEMOD";

pub(super) fn print(netlist: &Netlist) -> String {
    let mut printer = Printer::new(netlist);
    for items in netlist.items.split_inclusive(|item| !matches!(item, Item::Comment(_))) {
        let stage = if let Some(&Item::Define(wire)) = items.last() { printer.homes[wire] } else { None };
        if stage.is_none() && matches!(items[0], Item::Comment(_)) {
            printer.blank_line();
        }
        items.iter().for_each(|item| printer.item(item, stage));
    }
    printer.clocked_block();
    if let Some((name, bits)) = printer.gather_unused(None) {
        printer.body.push('\n');
        printer.line(&format!("wire {name} = {bits};"));
    }
    format!(
        "{}\n`default_nettype none\n{TIMESCALE_WAIVER}\nmodule {} (\n{});\n{}\nendmodule\n\n`default_nettype wire\n",
        text::comment(0, &netlist.header),
        netlist.name,
        printer.port_list(),
        printer.body.trim_end()
    )
}

/// The register assignments under one condition.
struct Group {
    condition: Option<(Id, String)>,
    assignments: Vec<(Id, String)>,
}

struct Printer<'n> {
    netlist: &'n Netlist,
    body: String,
    groups: Vec<Group>,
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
            groups: Vec::new(),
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

    fn line(&mut self, statement: &str) {
        self.body += &text::statement(1, statement);
    }

    fn blank_line(&mut self) {
        if !self.body.is_empty() && !self.body.ends_with("\n\n") {
            self.body.push('\n');
        }
    }

    fn declaration(&self, id: Id) -> String {
        let node = &self.netlist.nodes[id];
        let kind = if matches!(node.op, Op::Register { .. }) { "reg" } else { "wire" };
        format!("{kind} {}{}", text::shape(node.ty), self.name(id))
    }

    fn port_list(&self) -> String {
        let mut list = String::new();
        for (position, port) in self.netlist.ports.iter().enumerate() {
            list.extend(port.comments.iter().map(|comment| text::comment(1, comment)));
            let comma = if position + 1 < self.netlist.ports.len() { "," } else { "" };
            list += &text::statement(
                1,
                &format!("{:6} {}{comma}", port.direction.keyword(), self.declaration(port.id)),
            );
        }
        list
    }

    /// `stage` is the home of the wire that a comment stands before.
    fn item(&mut self, item: &Item, stage: Option<usize>) {
        match *item {
            Item::Comment(ref comment) => match stage {
                Some(stage) => self.tasks[stage].statements += &text::comment(3, comment),
                None => self.body += &text::comment(1, comment),
            },
            Item::Declare(id) if self.is_port[id] => {}
            Item::Declare(id) => self.line(&format!("{};", self.declaration(id))),
            Item::Drive(wire) => self.assign(wire, true),
            Item::Define(wire) => self.define(wire),
            Item::Update(update) => self.update(update),
            Item::ChildOutputs(index) => self.child_outputs(index),
            Item::Child(index) => self.child(index),
        }
    }

    /// Prints a named wire, unless an earlier use of its expression has done so.
    fn define(&mut self, wire: Id) {
        if self.defined.insert(wire) {
            self.assign(wire, self.is_port[wire]);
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
                self.line(&format!("assign {owner} = {value};"));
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
            None => self.line(&format!("wire {shape}{name} = {value};")),
        }
    }

    fn child_outputs(&mut self, index: usize) {
        let child = &self.netlist.children[index];
        for (port, id) in child.definition.ports().iter().zip(&child.connections) {
            if let (Direction::Output, &Some(id)) = (port.direction, id) {
                self.names[id] = Some(self.fresh_name(&format!("{}_{}", child.name, port.name)));
                self.line(&format!("{};", self.declaration(id)));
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
            connections.push(format!("{}.{}({value})", text::INDENT.repeat(2), port.name));
        }
        let values = child.definition.parameters().iter().map(|(name, value)| format!(".{name}({value})"));
        let values = values.collect::<Vec<_>>().join(", ");
        let parameters = if values.is_empty() { values } else { format!(" #({values})") };
        self.line(&format!("{}{parameters} {} (", child.definition.name(), child.name));
        self.body += &(connections.join(",\n") + "\n");
        self.line(");");
        self.blank_line();
    }

    /// Joins the first group with the same condition that follows the register's earlier updates.
    fn update(&mut self, Update { register, condition, value }: Update) {
        let name = self.name(register);
        let assignment = (register, format!("{name} <= {};", self.value(value, &name)));
        let sets_register = |group: &Group| group.assignments.iter().any(|(target, _)| *target == register);
        let first_allowed = self.groups.iter().rposition(sets_register).unwrap_or(0);
        let has_condition = |group: &&mut Group| group.condition.as_ref().map(|(id, _)| *id) == condition;
        if let Some(group) = self.groups[first_allowed..].iter_mut().find(has_condition) {
            group.assignments.push(assignment);
        } else {
            let condition = condition.map(|id| (id, self.operand(id, &name).text));
            self.groups.push(Group { condition, assignments: vec![assignment] });
        }
    }

    fn clocked_block(&mut self) {
        if self.groups.is_empty() {
            return;
        }
        let resets = self.netlist.nodes.iter().enumerate().filter_map(|(id, node)| match node.op {
            Op::Register { reset: Some(value) } => {
                Some((id, format!("{} <= {};", self.name(id), text::literal(node.ty, value))))
            }
            _ => None,
        });
        let assignments: Vec<_> = resets.collect();
        if !assignments.is_empty() {
            let condition = Some((RESET, self.operand(RESET, "reset").text));
            self.groups.push(Group { condition, assignments });
        }
        let mut statements = String::new();
        for Group { condition, assignments } in std::mem::take(&mut self.groups) {
            let lines =
                |depth| assignments.iter().map(|(_, line)| text::statement(depth, line)).collect::<String>();
            let Some((enable, condition)) = condition else {
                statements += &lines(2);
                continue;
            };
            statements += &match (self.task(enable, &lines(3)), assignments.as_slice()) {
                (Some(task), _) => text::statement(2, &format!("if ({condition}) {task};")),
                (None, [(_, only)]) => text::statement(2, &format!("if ({condition}) {only}")),
                (None, _) => {
                    text::statement(2, &format!("if ({condition}) begin"))
                        + &lines(3)
                        + &text::statement(2, "end")
                }
            };
        }
        self.blank_line();
        let clock = self.operand(CLOCK, "clk").text;
        self.line(&format!("always @(posedge {clock}) begin"));
        self.body += &statements;
        self.line("end");
    }
}

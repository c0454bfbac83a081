//! Prints a checked netlist as Verilog-2005.

mod expression;
mod text;
mod wires;

use std::collections::HashSet;

use super::definition::Direction;
use super::netlist::{CLOCK, Id, Item, Netlist, Op, RESET, Update};

pub(super) fn print(netlist: &Netlist) -> String {
    let mut printer = Printer::new(netlist);
    let mut after_comment = false;
    for item in &netlist.items {
        let is_comment = matches!(item, Item::Comment(_));
        if is_comment && !after_comment {
            printer.blank_line();
        }
        after_comment = is_comment;
        printer.item(item);
    }
    printer.clocked_block();
    printer.gather_unused();
    format!(
        "{}\n`default_nettype none\n\nmodule {} (\n{});\n{}\nendmodule\n\n`default_nettype wire\n",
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
    taken: HashSet<String>,
    /// The wires from `Item::Define` that have been printed.
    defined: HashSet<Id>,
    // One entry for each node:
    names: Vec<Option<String>>,
    aliases: Vec<Option<Id>>,
    uses: Vec<usize>,
    is_port: Vec<bool>,
    bits_read: Vec<Vec<bool>>,
}

impl<'n> Printer<'n> {
    fn new(netlist: &'n Netlist) -> Self {
        let instances = netlist.children.iter().map(|child| &child.name);
        let mut is_port = vec![false; netlist.nodes.len()];
        netlist.ports.iter().for_each(|port| is_port[port.id] = true);
        Self {
            netlist,
            body: String::new(),
            groups: Vec::new(),
            taken: netlist.named.keys().chain(instances).chain([&netlist.name]).cloned().collect(),
            defined: HashSet::new(),
            names: netlist.nodes.iter().map(|node| node.name.clone()).collect(),
            aliases: wires::find_aliases(netlist),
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

    fn item(&mut self, item: &Item) {
        match *item {
            Item::Comment(ref comment) => self.body += &text::comment(1, comment),
            Item::Declare(id) if self.is_port[id] => {}
            Item::Declare(id) => self.line(&format!("{};", self.declaration(id))),
            Item::Drive(wire) => self.assign(wire, &format!("assign {}", self.name(wire))),
            Item::Define(wire) => self.define(wire),
            Item::Update(update) => self.update(update),
            Item::ChildOutputs(index) => self.child_outputs(index),
            Item::Child(index) => self.child(index),
        }
    }

    /// Prints a named wire, unless an earlier use of its expression has done so.
    fn define(&mut self, wire: Id) {
        if self.defined.insert(wire) {
            let target = if self.is_port[wire] {
                format!("assign {}", self.name(wire))
            } else {
                self.declaration(wire)
            };
            self.assign(wire, &target);
        }
    }

    fn assign(&mut self, wire: Id, target: &str) {
        let owner = self.name(wire);
        for driver in self.netlist.nodes[wire].op.operands() {
            let value = if self.aliases[driver] == Some(wire) {
                self.spell(driver, &owner).text
            } else {
                self.value(driver, &owner)
            };
            self.line(&format!("{target} = {value};"));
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
        self.blank_line();
        let clock = self.operand(CLOCK, "clk").text;
        self.line(&format!("always @(posedge {clock}) begin"));
        for Group { condition, assignments } in std::mem::take(&mut self.groups) {
            let lines =
                |depth| assignments.iter().map(|(_, line)| text::statement(depth, line)).collect::<String>();
            self.body += &match (condition, assignments.as_slice()) {
                (None, _) => lines(2),
                (Some((_, condition)), [(_, only)]) => {
                    text::statement(2, &format!("if ({condition}) {only}"))
                }
                (Some((_, condition)), _) => {
                    text::statement(2, &format!("if ({condition}) begin"))
                        + &lines(3)
                        + &text::statement(2, "end")
                }
            };
        }
        self.line("end");
    }
}

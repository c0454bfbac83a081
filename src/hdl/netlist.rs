//! What a module holds while it is being built.

use std::collections::HashMap;
use std::panic::Location;

use super::definition::{Definition, Direction};
use super::names;
pub(super) use super::op::{Binary, Op, Shift, Unary};
use super::ports::Declaration;
use super::types::{BIT, Type};

/// An index into [`Netlist::nodes`].
pub(super) type Id = usize;

pub(super) const CLOCK: Id = 0;
pub(super) const RESET: Id = 1;

pub(super) struct Node {
    pub op: Op,
    pub ty: Type,
    pub name: Option<String>,
    /// The loop in each turn of which it exists anew.
    pub repeat: Option<usize>,
}

/// One assignment to a register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Update {
    pub register: Id,
    pub condition: Option<Id>,
    pub value: Id,
}

#[derive(Clone, Debug)]
pub(super) struct Child {
    pub name: String,
    pub definition: Definition,
    /// The node at each of the definition's ports.
    pub connections: Vec<Option<Id>>,
    pub repeat: Option<usize>,
}

/// The module's body, in the order in which it was described and is printed.
#[derive(Clone)]
pub(super) enum Item {
    Comment(String),
    Declare(Id),
    Drive(Id),
    /// A wire that is declared and driven at once.
    Define(Id),
    Update(Update),
    ChildOutputs(usize),
    Child(usize),
    /// The end of a loop.
    Repeat(usize),
}

/// A `generate` loop.
pub(super) struct Repeat {
    pub name: String,
    pub variable: String,
    pub count: usize,
}

/// The registers that load while `enable` is high.
pub(super) struct Stage {
    pub name: String,
    pub enable: Id,
}

pub(super) struct PortNode {
    pub id: Id,
    pub direction: Direction,
    pub comments: Vec<String>,
    /// The name and the value of each Verilog attribute.
    pub attributes: Vec<(&'static str, &'static str)>,
}

#[derive(Default)]
pub(super) struct Netlist {
    pub name: String,
    pub header: String,
    pub nodes: Vec<Node>,
    pub ports: Vec<PortNode>,
    pub children: Vec<Child>,
    pub items: Vec<Item>,
    pub stages: Vec<Stage>,
    pub repeats: Vec<Repeat>,
    /// The loop whose body is being described.
    pub open_repeat: Option<usize>,
    /// The ports that `ports!` has declared, in order. An output joins `ports` when it is driven.
    pub declarations: Vec<Declaration>,
    /// The inputs that were given to `leave_unread`, each with the newest node at the time of that call.
    pub left_unread: HashMap<Id, Id>,
    pub named: HashMap<String, Id>,
    pub problems: Vec<String>,
    /// Comments that wait for the next named thing.
    pub comments: Vec<String>,
    expressions: HashMap<(Op, Type), Id>,
}

impl Netlist {
    pub fn new(name: String, header: String) -> Self {
        let mut netlist = Self { name, header, ..Self::default() };
        for name in ["clk", "reset"] {
            netlist.add_named(name.into(), Op::Input, BIT);
        }
        netlist
    }

    /// Records a mistake, with the line of Rust that made it.
    #[track_caller]
    pub fn report(&mut self, problem: String) {
        let caller = Location::caller();
        self.problems.push(format!("{problem} (at {}:{})", caller.file(), caller.line()));
    }

    #[track_caller]
    pub fn check_new_name(&mut self, name: &str) {
        if let Some(objection) = names::objection(name) {
            self.report(objection);
        } else if self.named.contains_key(name) || self.scope_names().any(|scope| scope == name) {
            self.report(format!("the name `{name}` is used twice"));
        }
    }

    /// The names of instances, stages and loops.
    pub fn scope_names(&self) -> impl Iterator<Item = &String> {
        let loops = self.repeats.iter().flat_map(|repeat| [&repeat.name, &repeat.variable]);
        self.children
            .iter()
            .map(|child| &child.name)
            .chain(self.stages.iter().map(|stage| &stage.name))
            .chain(loops)
    }

    #[track_caller]
    pub fn add_named(&mut self, name: String, op: Op, ty: Type) -> Id {
        self.check_new_name(&name);
        if ty.bits() == 0 {
            self.report(format!("`{name}` has zero width"));
        }
        self.named.insert(name.clone(), self.nodes.len());
        self.nodes.push(Node { repeat: self.repeat_of(&op), op, ty, name: Some(name) });
        self.nodes.len() - 1
    }

    /// Equal expressions are one node.
    pub fn add_expression(&mut self, op: Op, ty: Type) -> Id {
        let repeat = self.repeat_of(&op);
        *self.expressions.entry((op.clone(), ty)).or_insert_with(|| {
            self.nodes.push(Node { op, ty, name: None, repeat });
            self.nodes.len() - 1
        })
    }

    /// What does not depend on a loop's turn stands outside the loop, wherever it was described.
    fn repeat_of(&self, op: &Op) -> Option<usize> {
        match *op {
            Op::Turn(repeat) | Op::Part { repeat, .. } => Some(repeat),
            Op::Gather { .. } | Op::Turns { .. } => None,
            Op::InstanceOutput { .. } => self.open_repeat,
            _ => op.operands().into_iter().find_map(|operand| self.nodes[operand].repeat),
        }
    }

    pub fn add_item(&mut self, item: Item) {
        self.items.extend(self.comments.drain(..).map(Item::Comment));
        self.items.push(item);
    }

    pub fn add_port(&mut self, id: Id, direction: Direction) {
        let comments = std::mem::take(&mut self.comments);
        self.ports.push(PortNode { id, direction, comments, attributes: Vec::new() });
    }

    pub fn is_port(&self, id: Id) -> bool {
        self.ports.iter().any(|port| port.id == id)
    }

    pub fn updates(&self) -> impl Iterator<Item = Update> {
        self.items
            .iter()
            .filter_map(|item| if let Item::Update(update) = item { Some(*update) } else { None })
    }

    /// The node's value, if it is a constant or a name for one.
    pub fn constant_value(&self, mut id: Id) -> Option<i128> {
        loop {
            match self.nodes[id].op {
                Op::Constant(value) => return Some(value),
                // Only earlier nodes are followed, so a loop of wires ends the search.
                Op::Wire { driver: Some(driver) } if driver < id => id = driver,
                _ => return None,
            }
        }
    }

    /// The name that the user gave, or that of an instance's port.
    pub fn label(&self, id: Id) -> Option<String> {
        match self.nodes[id].op {
            Op::InstanceOutput { instance, port } => {
                let child = &self.children[instance];
                Some(format!("{}.{}", child.name, child.definition.ports()[port].name))
            }
            _ => self.nodes[id].name.clone(),
        }
    }

    /// How an error message refers to a node.
    pub fn describe(&self, id: Id) -> String {
        let mut pending = vec![id];
        while let Some(source) = pending.pop() {
            match self.label(source) {
                Some(label) if source == id => return format!("`{label}`"),
                Some(label) => return format!("an expression of `{label}`"),
                None => pending.extend(self.nodes[source].op.operands().iter().rev()),
            }
        }
        "a constant".into()
    }
}

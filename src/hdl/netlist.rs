//! What a module holds while it is being built.

use std::collections::HashMap;
use std::panic::Location;

use super::definition::{Definition, Direction};
use super::names;
use super::types::{BIT, Type};

/// An index into [`Netlist::nodes`].
pub(super) type Id = usize;

pub(super) const CLOCK: Id = 0;
pub(super) const RESET: Id = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Unary {
    Not,
    Negate,
    Any,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Binary {
    Add,
    Subtract,
    And,
    Or,
    Xor,
    Multiply,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Binary {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::And => "&",
            Self::Or => "|",
            Self::Xor => "^",
            Self::Multiply => "*",
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shift {
    Left,
    Right,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Input,
    Wire {
        driver: Option<Id>,
    },
    Register {
        reset: Option<i128>,
    },
    InstanceOutput {
        instance: usize,
        port: usize,
    },
    Constant(i128),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    ShiftByConstant(Shift, Id, u32),
    ShiftBySignal(Shift, Id, Id),
    Mux {
        condition: Id,
        if_true: Id,
        if_false: Id,
    },
    Slice {
        of: Id,
        low: u32,
    },
    /// The same bits with the other signedness.
    Cast(Id),
    Concat(Vec<Id>),
    Repeat(Id, u32),
    /// The choices of a selection: a node of its own, so that selections can share it.
    Array(Vec<Id>),
    Element {
        array: Id,
        index: Id,
    },
    Lookup {
        index: Id,
        entries: Vec<i32>,
    },
}

impl Op {
    /// The nodes of this module that the value follows within a cycle.
    pub fn operands(&self) -> Vec<Id> {
        match *self {
            Self::Input | Self::Register { .. } | Self::InstanceOutput { .. } | Self::Constant(_) => vec![],
            Self::Wire { driver } => driver.into_iter().collect(),
            Self::Unary(_, of)
            | Self::ShiftByConstant(_, of, _)
            | Self::Slice { of, .. }
            | Self::Cast(of)
            | Self::Repeat(of, _)
            | Self::Lookup { index: of, .. } => vec![of],
            Self::Binary(_, left, right) | Self::ShiftBySignal(_, left, right) => vec![left, right],
            Self::Element { array, index } => vec![array, index],
            Self::Mux { condition, if_true, if_false } => vec![condition, if_true, if_false],
            Self::Concat(ref parts) | Self::Array(ref parts) => parts.clone(),
        }
    }
}

pub(super) struct Node {
    pub op: Op,
    pub ty: Type,
    pub name: Option<String>,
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

    /// The names of instances and stages.
    pub fn scope_names(&self) -> impl Iterator<Item = &String> {
        self.children.iter().map(|child| &child.name).chain(self.stages.iter().map(|stage| &stage.name))
    }

    #[track_caller]
    pub fn add_named(&mut self, name: String, op: Op, ty: Type) -> Id {
        self.check_new_name(&name);
        if ty.bits() == 0 {
            self.report(format!("`{name}` has zero width"));
        }
        self.named.insert(name.clone(), self.nodes.len());
        self.nodes.push(Node { op, ty, name: Some(name) });
        self.nodes.len() - 1
    }

    /// Equal expressions are one node.
    pub fn add_expression(&mut self, op: Op, ty: Type) -> Id {
        *self.expressions.entry((op.clone(), ty)).or_insert_with(|| {
            self.nodes.push(Node { op, ty, name: None });
            self.nodes.len() - 1
        })
    }

    pub fn add_item(&mut self, item: Item) {
        self.items.extend(self.comments.drain(..).map(Item::Comment));
        self.items.push(item);
    }

    pub fn add_port(&mut self, id: Id, direction: Direction) {
        let comments = std::mem::take(&mut self.comments);
        self.ports.push(PortNode { id, direction, comments });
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

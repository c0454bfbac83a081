//! What a module holds while it is being built.

use std::collections::HashMap;
use std::panic::Location;

use super::definition::{Definition, Direction};
use super::names;
pub(super) use super::op::{Binary, Op, Shift, Unary};
use super::ports::PortDeclaration;
use super::types::{BIT, Type};

/// An index into [`Netlist::nodes`].
pub(super) type Id = usize;

pub(super) const CLOCK: Id = 0;
pub(super) const RESET: Id = 1;

/// A port, a wire, a register or an expression.
pub(super) struct NetlistNode {
    pub op: Op,
    pub ty: Type,
    pub name: Option<String>,
    /// The `generate` loop that has a copy of this node in each iteration. A node outside all loops has
    /// `None`.
    pub loop_id: Option<usize>,
}

/// One assignment to a register, which happens at a clock edge if `condition` is high or absent.
#[derive(Clone, Copy, Debug)]
pub(super) struct Update {
    pub register: Id,
    pub condition: Option<Id>,
    pub value: Id,
}

/// An instance of another module.
#[derive(Clone, Debug)]
pub(super) struct ChildInstance {
    pub name: String,
    pub definition: Definition,
    /// The node at each of the definition's ports, or `None` for an input that is not yet connected.
    pub connections: Vec<Option<Id>>,
    /// The `generate` loop that the instance is in.
    pub loop_id: Option<usize>,
}

/// One statement of the module's body. The statements are printed in the order in which they were described.
#[derive(Clone)]
pub(super) enum Item {
    Comment(String),
    /// The declaration of a register, or of a wire that is driven later.
    Declare(Id),
    /// The `assign` of a wire that was declared earlier.
    Drive(Id),
    /// A wire that is declared and driven at once.
    Define(Id),
    Update(Update),
    /// The wires for an instance's outputs.
    ChildOutputs(usize),
    /// The instance itself.
    Child(usize),
    EndOfLoop(usize),
}

/// A `generate` loop.
pub(super) struct GenerateLoop {
    pub name: String,
    pub variable: String,
    pub count: usize,
}

/// A pipeline stage: the registers that load while `enable` is high.
pub(super) struct PipelineStage {
    pub name: String,
    pub enable: Id,
}

pub(super) struct PortNode {
    pub id: Id,
    pub direction: Direction,
    pub comments: Vec<String>,
    /// The name and the value of each Verilog attribute.
    pub attributes: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub(super) struct Netlist {
    pub name: String,
    pub header: String,
    pub nodes: Vec<NetlistNode>,
    pub ports: Vec<PortNode>,
    pub children: Vec<ChildInstance>,
    pub items: Vec<Item>,
    pub stages: Vec<PipelineStage>,
    pub loops: Vec<GenerateLoop>,
    /// The `generate` loop whose body is being described.
    pub open_loop: Option<usize>,
    /// The ports that `ports!` has declared, in order. An output joins `ports` when it is driven.
    pub declarations: Vec<PortDeclaration>,
    /// The inputs that were given to `leave_unread`, each with the newest node at the time of that call.
    pub left_unread: HashMap<Id, Id>,
    pub named: HashMap<String, Id>,
    /// The mistakes so far, which `finish` reports.
    pub problems: Vec<String>,
    /// Comments that will be printed before the next port, wire, register or instance.
    pub comments: Vec<String>,
    /// The node of each expression, so that an equal expression can share it.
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
        let loops = self.loops.iter().flat_map(|each| [&each.name, &each.variable]);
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
        self.nodes.push(NetlistNode { loop_id: self.loop_of(&op), op, ty, name: Some(name) });
        self.nodes.len() - 1
    }

    /// The node of an expression. An expression that equals an earlier one gets the same node.
    pub fn add_expression(&mut self, op: Op, ty: Type) -> Id {
        let loop_id = self.loop_of(&op);
        *self.expressions.entry((op.clone(), ty)).or_insert_with(|| {
            self.nodes.push(NetlistNode { op, ty, name: None, loop_id });
            self.nodes.len() - 1
        })
    }

    /// The loop that a node belongs in. A node that does not depend on the iteration is printed outside the
    /// loop, even if it was described inside.
    fn loop_of(&self, op: &Op) -> Option<usize> {
        match *op {
            Op::LoopIndex(loop_id) | Op::Part { loop_id, .. } => Some(loop_id),
            Op::Gather { .. } | Op::LoopArray { .. } => None,
            Op::InstanceOutput { .. } => self.open_loop,
            _ => op.operands().into_iter().find_map(|operand| self.nodes[operand].loop_id),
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

    /// The node's value, if it is a constant or a wire that a constant drives.
    pub fn constant_value(&self, mut id: Id) -> Option<i128> {
        loop {
            match self.nodes[id].op {
                Op::Constant(value) => return Some(value),
                // Following only earlier nodes makes the search end even if the wires form a cycle.
                Op::Wire { driver: Some(driver) } if driver < id => id = driver,
                _ => return None,
            }
        }
    }

    /// The name that the designer gave the node, or `instance.port` for an instance's output.
    pub fn label(&self, id: Id) -> Option<String> {
        match self.nodes[id].op {
            Op::InstanceOutput { instance, port } if self.nodes[id].name.is_none() => {
                let child = &self.children[instance];
                Some(format!("{}.{}", child.name, child.definition.ports()[port].name))
            }
            _ => self.nodes[id].name.clone(),
        }
    }

    /// How an error message refers to a node: by its name, or by the name of a signal that it is computed
    /// from.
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

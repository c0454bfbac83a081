//! The checks that need the whole module.
//!
//! They look at each *node* of its netlist: a port, wire, register or expression.

use std::collections::{BTreeSet, HashSet};
use std::fmt;

use super::names;
use super::netlist::{Id, Netlist, Op};

/// The mistakes in a module, one a line.
#[derive(Clone)]
pub struct Error {
    module: String,
    problems: Vec<String>,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "in module `{}`:", self.module)?;
        self.problems.iter().try_for_each(|problem| write!(formatter, "\n  {problem}"))
    }
}

/// Prints the same as `Display`, so that `unwrap`, and `?` in `main`, print a readable list.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}

pub(super) fn check(netlist: &Netlist) -> Result<Paths, Error> {
    let mut problems = netlist.problems.clone();
    problems.extend(names::objection(&netlist.name));
    problems.extend(undriven(netlist));
    problems.extend(out_of_their_loops(netlist));
    problems.extend(clashing_modules(netlist));
    match Paths::trace(netlist) {
        Ok(paths) if problems.is_empty() => return Ok(paths),
        Ok(_) => {}
        Err(combinational_loop) => problems.push(combinational_loop),
    }
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert(problem.clone()));
    Err(Error { module: netlist.name.clone(), problems })
}

fn undriven(netlist: &Netlist) -> Vec<String> {
    let updated: HashSet<Id> = netlist.updates().map(|update| update.register).collect();
    let mut labels = Vec::new();
    for (id, node) in netlist.nodes.iter().enumerate() {
        match node.op {
            Op::Wire { driver: None } => labels.extend(netlist.label(id)),
            Op::Register { .. } if !updated.contains(&id) => labels.extend(netlist.label(id)),
            _ => {}
        }
    }
    for child in &netlist.children {
        let open = child.definition.ports().iter().zip(&child.connections).filter(|(_, id)| id.is_none());
        labels.extend(open.map(|(port, _)| format!("{}.{}", child.name, port.name)));
    }
    labels.iter().map(|label| format!("`{label}` is never driven")).collect()
}

/// Finds signals that differ in each iteration of a `generate` loop and are used outside it. Such a signal
/// can leave its loop only through `gather` or `select`.
fn out_of_their_loops(netlist: &Netlist) -> Vec<String> {
    let nodes = &netlist.nodes;
    // Each use of a node, as the loop that the user is in and the node that it uses.
    let mut uses: Vec<(Option<usize>, Id)> = netlist.ports.iter().map(|port| (None, port.id)).collect();
    for node in nodes.iter().filter(|node| !matches!(node.op, Op::Gather { .. } | Op::LoopArray { .. })) {
        uses.extend(node.op.operands().into_iter().map(|operand| (node.loop_id, operand)));
    }
    for update in netlist.updates() {
        uses.extend(
            update.condition.into_iter().chain([update.value]).map(|id| (nodes[update.register].loop_id, id)),
        );
    }
    for child in &netlist.children {
        uses.extend(child.connections.iter().flatten().map(|&id| (child.loop_id, id)));
    }
    let strays =
        uses.into_iter().filter(|&(place, id)| nodes[id].loop_id.is_some() && nodes[id].loop_id != place);
    strays.map(|(_, id)| format!("{} is used outside its loop", netlist.describe(id))).collect()
}

/// Finds module names in the hierarchy that are illegal, or that two different modules have.
fn clashing_modules(netlist: &Netlist) -> Vec<String> {
    let mut modules = Vec::new();
    for child in &netlist.children {
        child.definition.collect(&mut modules);
    }
    let mut seen = HashSet::from([netlist.name.as_str()]);
    let objection = |name| match seen.insert(name) {
        true => names::objection(name),
        false => Some(format!("two different modules are named `{name}`")),
    };
    modules.iter().map(|module| module.name()).filter_map(objection).collect()
}

/// The combinational paths of a module.
pub(super) struct Paths {
    /// For each node that has been visited, the inputs that reach it without passing a register.
    inputs: Vec<Option<BTreeSet<Id>>>,
}

impl Paths {
    /// Visits every node. Fails with a description of the first combinational loop.
    fn trace(netlist: &Netlist) -> Result<Self, String> {
        let mut paths = Self { inputs: vec![None; netlist.nodes.len()] };
        for id in 0..netlist.nodes.len() {
            paths.visit(netlist, id, &mut Vec::new())?;
        }
        Ok(paths)
    }

    /// A depth-first search. `trail` has the nodes that are being visited, so meeting one of them again is a
    /// loop.
    fn visit(&mut self, netlist: &Netlist, id: Id, trail: &mut Vec<Id>) -> Result<(), String> {
        if self.inputs[id].is_some() {
            return Ok(());
        }
        if let Some(start) = trail.iter().position(|&earlier| earlier == id) {
            let labels: Vec<_> = trail[start..].iter().rev().filter_map(|&id| netlist.label(id)).collect();
            return Err(format!("a combinational loop runs through `{}`", labels.join("`, `")));
        }
        let mut inputs = BTreeSet::new();
        let sources = match &netlist.nodes[id].op {
            Op::Input => {
                inputs.insert(id);
                Vec::new()
            }
            &Op::InstanceOutput { instance, port } => {
                let child = &netlist.children[instance];
                child.definition.ports()[port]
                    .follows
                    .iter()
                    .filter_map(|&input| child.connections[input])
                    .collect()
            }
            op => op.operands(),
        };
        trail.push(id);
        for source in sources {
            self.visit(netlist, source, trail)?;
            inputs.extend(self.inputs_of(source));
        }
        trail.pop();
        self.inputs[id] = Some(inputs);
        Ok(())
    }

    pub fn inputs_of(&self, id: Id) -> impl Iterator<Item = Id> {
        self.inputs[id].iter().flatten().copied()
    }
}

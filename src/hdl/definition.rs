//! A finished module.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::census::Logic;
use super::check::Paths;
use super::netlist::Netlist;
use super::types::Type;
use super::verilog;

/// Which way a port points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Into the module.
    Input,
    /// Out of the module.
    Output,
}

impl Direction {
    pub(super) fn keyword(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }
}

/// A port of a [`Definition`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name in the Verilog.
    pub name: String,
    /// Its width and signedness.
    pub ty: Type,
    /// Input or output.
    pub direction: Direction,
    /// For an output, the positions of the inputs that reach it through combinational logic alone.
    pub(super) follows: BTreeSet<usize>,
}

/// A checked module with its Verilog, and the modules inside it. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Definition {
    module: Arc<FinishedModule>,
    /// The values that each instance gives to a hand-written module's Verilog parameters.
    parameters: Vec<(String, i64)>,
}

#[derive(Debug)]
struct FinishedModule {
    name: String,
    verilog: String,
    ports: Vec<Port>,

    children: Vec<Definition>,
    /// The netlist from which `census` counts gates, for an estimate of area. A hand-written module has none.
    logic: Option<Logic>,
}

impl Definition {
    /// Wraps a hand-written module. The check for combinational loops assumes that its outputs come from
    /// registers.
    ///
    /// Inputs named `clk` and `reset` are connected to the parent's.
    pub fn external(
        name: impl Into<String>,
        verilog: impl Into<String>,
        inputs: &[(&str, Type)],
        outputs: &[(&str, Type)],
    ) -> Self {
        let port = |direction| {
            move |&(name, ty): &(&str, Type)| Port {
                name: name.into(),
                ty,
                direction,
                follows: BTreeSet::new(),
            }
        };
        let inputs = inputs.iter().map(port(Direction::Input));
        let ports = inputs.chain(outputs.iter().map(port(Direction::Output))).collect();
        let module = FinishedModule {
            name: name.into(),
            verilog: verilog.into(),
            ports,
            children: Vec::new(),
            logic: None,
        };
        Self { module: Arc::new(module), parameters: Vec::new() }
    }

    /// Gives the instances of a hand-written module these parameter values.
    pub(super) fn with_parameters(self, parameters: &[(&str, i64)]) -> Self {
        Self { parameters: parameters.iter().map(|&(name, value)| (name.into(), value)).collect(), ..self }
    }

    pub(super) fn parameters(&self) -> &[(String, i64)] {
        &self.parameters
    }

    pub(super) fn logic(&self) -> Option<&Logic> {
        self.module.logic.as_ref()
    }

    pub(super) fn generated(netlist: &Netlist, paths: &Paths) -> Self {
        let position = |input| netlist.ports.iter().position(|port| port.id == input);
        let ports = netlist.ports.iter().map(|port| Port {
            name: netlist.label(port.id).unwrap_or_default(),
            ty: netlist.nodes[port.id].ty,
            direction: port.direction,
            follows: paths.inputs_of(port.id).filter_map(position).collect(),
        });
        let module = FinishedModule {
            name: netlist.name.clone(),
            verilog: verilog::print(netlist),
            ports: ports.collect(),

            children: netlist.children.iter().map(|child| child.definition.clone()).collect(),
            logic: Some(Logic::of(netlist)),
        };
        Self { module: Arc::new(module), parameters: Vec::new() }
    }

    /// The module's name.
    pub fn name(&self) -> &str {
        &self.module.name
    }

    /// The ports in order, `clk` and `reset` included.
    pub fn ports(&self) -> &[Port] {
        &self.module.ports
    }

    /// The value that this instance of a hand-written module gives to the Verilog parameter of this name.
    pub(crate) fn parameter(&self, name: &str) -> Option<i64> {
        self.parameters.iter().find(|(own, _)| own == name).map(|&(_, value)| value)
    }

    /// The modules directly inside this one, once for each instance.
    pub(crate) fn instances(&self) -> impl Iterator<Item = &Self> {
        self.logic().into_iter().flat_map(|logic| &logic.children).map(|child| &child.definition)
    }

    /// The width of the port of this name, if the module has one.
    pub(crate) fn port_bits(&self, name: &str) -> Option<u32> {
        self.ports().iter().find(|port| port.name == name).map(|port| port.ty.bits())
    }

    /// The file name and the Verilog of each module in the hierarchy. Each comes once, and before its
    /// parents.
    pub fn files(&self) -> Vec<(String, String)> {
        let mut modules = Vec::new();
        self.collect(&mut modules);
        modules.iter().map(|module| (format!("{}.v", module.name()), module.module.verilog.clone())).collect()
    }

    /// Adds the distinct modules of this hierarchy to `modules`, children first.
    pub(super) fn collect<'d>(&'d self, modules: &mut Vec<&'d Self>) {
        if modules.iter().any(|known| Arc::ptr_eq(&known.module, &self.module)) {
            return;
        }
        for child in &self.module.children {
            child.collect(modules);
        }
        if !modules
            .iter()
            .any(|known| known.name() == self.name() && known.module.verilog == self.module.verilog)
        {
            modules.push(self);
        }
    }
}

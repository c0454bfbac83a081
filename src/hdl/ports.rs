//! Declares, drives, connects and checks typed ports. The code that [`ports!`](super::ports!) generates calls
//! this.
//!
//! A *unit* is a hardware module whose ports that macro declares, and a *bundle* is a group of ports that is
//! one Rust struct.

use std::marker::PhantomData;

use super::bundle::Signals;
use super::check::{self, Error};
use super::definition::{Definition, Direction};
use super::instance::Instance;
use super::module::Module;
use super::netlist::{Item, Netlist, Op};
use super::signal::Signal;
use super::types::Type;

/// An output port, or a bundle of output ports, that its unit must drive once.
#[derive(Clone, Copy)]
pub struct OutputPort<'m, T = Signal<'m>> {
    module: &'m Module,
    /// The port's name, or the prefix of a bundle's ports.
    name: &'static str,
    value: PhantomData<T>,
}

impl<'m, T: Signals<'m>> OutputPort<'m, T> {
    /// Drives the port, and returns the port's own signal. A wire or register of the port's name becomes the
    /// port.
    #[track_caller]
    pub fn drive(self, value: T) -> T {
        for (name, signal) in value.list(self.name) {
            self.module.drive_output(&name, signal);
        }
        T::find(self.name, &|name| self.module.find(name), &|_| None).unwrap_or(value)
    }

    /// Like [`Self::drive`], for an instance's outputs. The instance drives the port itself, with no wire between.
    #[track_caller]
    pub(crate) fn forward(self, value: T) {
        for (name, signal) in value.list(self.name) {
            let id = self.module.own(signal);
            let mut netlist = self.module.edit();
            let node = &netlist.nodes[id];
            if !matches!(node.op, Op::InstanceOutput { .. }) || node.name.is_some() || node.loop_id.is_some()
            {
                netlist
                    .report(format!("the output `{name}` needs an instance's output of its own to forward"));
                continue;
            }
            netlist.check_new_name(&name);
            netlist.nodes[id].name = Some(name.clone());
            netlist.named.insert(name, id);
        }
        self.drive(value);
    }
}

impl Module {
    /// Says that the unit leaves some or all bits of this input unread on purpose, as when a standard bus has
    /// a signal that the unit does not need. The port stays, and its unread bits go into the wire `unused`.
    #[track_caller]
    pub fn leave_unread(&self, input: Signal<'_>) {
        let id = self.own(input);
        if input.op() != Op::Input {
            return self.report(format!("{} is not an input", input.describe()));
        }
        let mut netlist = self.edit();
        let newest_node = netlist.nodes.len() - 1;
        netlist.left_unread.insert(id, newest_node);
    }

    /// Adds an input for each of a bundle's `fields`, where `ports!` cannot know the prefix.
    #[track_caller]
    pub(crate) fn bundle_inputs<'m, T: Signals<'m>>(&'m self, prefix: &str, fields: Vec<BundleField>) -> T {
        declare(self, PortDeclaration::of(Direction::Input, prefix, &[], fields));
        inputs(self, prefix)
    }

    /// Adds an output for each field of `bundle`, where `ports!` cannot know the prefix.
    #[track_caller]
    pub(crate) fn bundle_outputs<'m>(&'m self, prefix: &str, bundle: impl Signals<'m>) {
        for (name, signal) in bundle.list(prefix) {
            self.output(name, signal);
        }
    }

    /// Drives an optional output from an optional value. It is a mistake if only one of the two exists.
    #[track_caller]
    pub fn drive_optional<'m, T: Signals<'m>>(&self, port: Option<OutputPort<'m, T>>, value: Option<T>) {
        match (port, value) {
            (Some(port), Some(value)) => _ = port.drive(value),
            (None, Some(_)) => {
                self.report("a signal drives an output that does not exist with these parameters".into())
            }
            // `finish` reports an output that exists and is not driven.
            (_, None) => {}
        }
    }

    #[track_caller]
    fn drive_output<'m>(&'m self, name: &str, signal: Signal<'m>) {
        let is_this_output =
            |port: &&PortDeclaration| port.name == name && port.direction == Direction::Output;
        let declared_type = self.read().declarations.iter().find(is_this_output).map(|port| port.ty);
        let Some(ty) = declared_type else {
            return self.report(format!("the output `{name}` does not exist with these parameters"));
        };
        if self.read().has_port(name) {
            return self.report(format!("the output `{name}` is driven twice"));
        }
        self.operand(signal, ty, || format!("the output `{name}`"));

        // The port has its comment from its declaration, so a comment from `Module::comment` that waits to be
        // printed stays beside the `assign`.
        let comments = std::mem::take(&mut self.edit().comments);
        self.edit().items.extend(comments.into_iter().map(Item::Comment));
        self.output(name, signal);
    }
}

impl Netlist {
    fn has_port(&self, name: &str) -> bool {
        self.named.get(name).is_some_and(|&id| self.is_port(id))
    }

    /// Puts the ports in the order of their declarations, and gives each its comments.
    fn arrange_ports(&mut self) {
        let mut remaining = std::mem::take(&mut self.ports);
        let mut printed_field_comments = Vec::new();
        for declaration in &self.declarations {
            let id = self.named[&declaration.name];
            let place = remaining.iter().position(|port| port.id == id).expect("each output has been driven");
            let mut port = remaining.remove(place);
            let mut comments = Vec::from_iter(declaration.comment.clone());
            // A unit that has a bundle several times explains the bundle's fields once.
            if !printed_field_comments.contains(&&declaration.field_comment) {
                printed_field_comments.push(&declaration.field_comment);
                comments.extend(declaration.field_comment.clone());
            }
            port.comments.splice(0..0, comments);
            self.ports.push(port);
        }
        self.ports.extend(remaining);
    }
}

/// One field of a bundle, as [`bundle!`](super::bundle!) declares it.
#[derive(Clone)]
pub struct BundleField {
    name: String,
    ty: Type,
    comment: Option<String>,
}

impl BundleField {
    /// `doc` has the lines of the field's doc comment.
    pub fn new(name: &'static str, ty: Type, doc: &[&str]) -> Self {
        Self { name: name.into(), ty, comment: paragraph(doc) }
    }

    pub(crate) fn name_and_type(&self) -> (&str, Type) {
        (&self.name, self.ty)
    }

    /// The fields of a bundle that is itself the field `outer` of another.
    pub(crate) fn nested(outer: &str, fields: Vec<Self>) -> Vec<Self> {
        fields.into_iter().map(|field| Self { name: format!("{outer}_{}", field.name), ..field }).collect()
    }
}

/// One port, as [`ports!`](super::ports!) declares it.
#[derive(Clone)]
pub struct PortDeclaration {
    name: String,
    ty: Type,
    direction: Direction,
    /// The comment of the port's line in `ports!`. In a bundle, only the first port has it.
    comment: Option<String>,
    /// The comment of the port's field in `bundle!`.
    field_comment: Option<String>,
}

impl PortDeclaration {
    /// The ports of one line of `ports!`. A single port is one field with an empty name.
    pub fn of(direction: Direction, prefix: &str, doc: &[&str], fields: Vec<BundleField>) -> Vec<Self> {
        let mut comment = paragraph(doc);
        let declare = |field: BundleField| Self {
            name: format!("{prefix}{}", field.name),
            ty: field.ty,
            direction,
            comment: comment.take(),
            field_comment: field.comment,
        };
        fields.into_iter().map(declare).collect()
    }
}

/// Joins the lines of a doc comment, which the printer breaks again at its own width.
fn paragraph(doc: &[&str]) -> Option<String> {
    (!doc.is_empty()).then(|| Vec::from_iter(doc.iter().map(|line| line.trim())).join(" "))
}

/// Adds the inputs to `module`, and records the outputs that it must drive.
#[track_caller]
pub fn declare(module: &Module, declarations: Vec<PortDeclaration>) {
    for port in declarations.iter().filter(|port| port.direction == Direction::Input) {
        module.input(&port.name, port.ty);
    }
    module.edit().declarations.extend(declarations);
}

/// The signals of an input that has just been declared.
pub fn inputs<'m, T: Signals<'m>>(module: &'m Module, name: &str) -> T {
    T::find(name, &|name| module.find(name), &|_| None).expect("the inputs have been declared")
}

/// The handle of an output that has just been declared.
pub fn output<'m, T>(module: &'m Module, name: &'static str) -> OutputPort<'m, T> {
    OutputPort { module, name, value: PhantomData }
}

/// The signals of an instance's output.
pub fn outputs<'m, T: Signals<'m>>(instance: Instance<'m>, name: &str) -> T {
    // `Instance::output` reports a missing port, and gives a placeholder so that other mistakes are found
    // too.
    T::find(name, &|name| instance.find_output(name), &|name| Some(instance.output(name)))
        .expect("every port has a signal or a placeholder")
}

/// Connects one field of `Inputs`.
#[track_caller]
pub fn connect<'m>(instance: Instance<'m>, name: &str, value: impl Signals<'m>) {
    for (port, signal) in value.list(name) {
        instance.connect(port, signal);
    }
}

/// Finishes a module whose ports were declared.
pub fn finish(module: &Module) -> Result<Definition, Error> {
    let mut netlist = module.edit();
    let undriven = netlist.declarations.iter().filter(|port| !netlist.has_port(&port.name));
    let undriven = Vec::from_iter(undriven.map(|port| format!("the output `{}` is never driven", port.name)));
    netlist.problems.extend(undriven);
    check::check(&netlist)?;
    netlist.arrange_ports();
    netlist.prune();
    drop(netlist);
    module.finish()
}

/// A hand-written module with the declared ports.
pub fn external(
    name: &str,
    verilog: &str,
    parameters: &[(&str, i64)],
    ports: &[PortDeclaration],
) -> Definition {
    let pointing = |direction: Direction| {
        let ports = ports.iter().filter(|port| port.direction == direction);
        Vec::from_iter(ports.map(|port| (port.name.as_str(), port.ty)))
    };
    Definition::external(name, verilog, &pointing(Direction::Input), &pointing(Direction::Output))
        .with_parameters(parameters)
}

//! The builder of one module: its ports, wires and registers.
//!
//! Each of those, and each expression, is a *node* of the module's netlist.

use std::cell::{Ref, RefCell, RefMut};

use super::check::{self, Error};
use super::definition::{Definition, Direction};
use super::instance::Instance;
use super::netlist::{CLOCK, Id, Item, Netlist, Op, PipelineStage, RESET};
use super::operators::Operand;
use super::signal::Signal;
use super::types::{BIT, Type};

/// A module under construction.
///
/// It has one clock, `clk`, and one synchronous, active-high `reset`. Each becomes a port if a register
/// or an instance needs it.
pub struct Module {
    netlist: RefCell<Netlist>,
}

impl Module {
    /// Starts a module; `header` becomes the comment at the top of its file.
    pub fn new(name: impl Into<String>, header: impl Into<String>) -> Self {
        Self { netlist: RefCell::new(Netlist::new(name.into(), header.into())) }
    }

    /// Adds an input port. Naming `clk` or `reset` makes it a port even if nothing needs it.
    #[track_caller]
    pub fn input(&self, name: impl Into<String>, ty: Type) -> Signal<'_> {
        let name = name.into();
        let mut netlist = self.edit();
        let id = match netlist.named.get(&name) {
            Some(&id @ (CLOCK | RESET)) if ty == BIT && !netlist.is_port(id) => id,
            _ => netlist.add_named(name, Op::Input, ty),
        };
        netlist.add_port(id, Direction::Input);
        self.signal(id)
    }

    /// Adds an output port, which may share the name of the wire or register that it exports.
    #[track_caller]
    pub fn output<'m>(&'m self, name: impl Into<String>, signal: Signal<'m>) -> Signal<'m> {
        let name = name.into();
        let id = self.own(signal);
        let exports_itself = {
            let netlist = self.read();
            netlist.named.get(&name) == Some(&id) && id > RESET && !netlist.is_port(id)
        };
        let mut comments = std::mem::take(&mut self.edit().comments);
        if exports_itself {
            comments.extend(self.edit().take_comments_of_declaration(id));
        }
        let port = if exports_itself { signal } else { self.wire(name, signal) };
        let mut netlist = self.edit();
        netlist.comments = comments;
        netlist.add_port(port.id, Direction::Output);
        port
    }

    /// Puts the Verilog attribute `(* name = "value" *)` on a port, for a vendor's tools to read.
    #[track_caller]
    pub(crate) fn attribute(&self, port: Signal<'_>, name: &'static str, value: &str) {
        let id = self.own(port);
        let mut netlist = self.edit();
        match netlist.ports.iter_mut().find(|port| port.id == id) {
            Some(port) => port.attributes.push((name, value.into())),
            None => netlist.report(format!("the attribute {name} is on a signal that is no port")),
        }
    }

    /// Names an expression.
    #[track_caller]
    pub fn wire<'m>(&'m self, name: impl Into<String>, signal: Signal<'m>) -> Signal<'m> {
        let driver = Some(self.own(signal));
        self.named(name.into(), Op::Wire { driver }, signal.ty(), Item::Define)
    }

    /// Adds a wire that can be used now and driven later, with [`Signal::drive`].
    #[track_caller]
    pub fn declare(&self, name: impl Into<String>, ty: Type) -> Signal<'_> {
        self.named(name.into(), Op::Wire { driver: None }, ty, Item::Declare)
    }

    /// A constant, which must fit its type.
    #[track_caller]
    pub fn constant(&self, ty: Type, value: i128) -> Signal<'_> {
        if ty.bits() == 0 {
            self.report(format!("the constant {value} has zero width"));
        } else if !ty.holds(value) {
            self.report(format!("the constant {value} does not fit {ty}"));
        }
        self.expression(Op::Constant(value), ty)
    }

    /// The constant bit 0.
    pub fn low(&self) -> Signal<'_> {
        self.constant(BIT, 0)
    }

    /// The constant bit 1.
    pub fn high(&self) -> Signal<'_> {
        self.constant(BIT, 1)
    }

    /// Puts a comment before the next port, wire, register or instance.
    pub fn comment(&self, text: impl Into<String>) {
        self.edit().comments.push(text.into());
    }

    /// Runs `describe`. A comment that waits to be printed skips what `describe` adds, and goes before
    /// whatever is added next.
    pub(crate) fn before_comments<T>(&self, describe: impl FnOnce() -> T) -> T {
        let comments = std::mem::take(&mut self.edit().comments);
        let result = describe();
        self.edit().comments.splice(0..0, comments);
        result
    }

    /// Adds a register with no reset. Write it with [`Signal::next`] and [`Signal::set_when`].
    #[track_caller]
    pub fn register(&self, name: impl Into<String>, ty: Type) -> Signal<'_> {
        self.named(name.into(), Op::Register { reset: None }, ty, Item::Declare)
    }

    /// Adds a register that takes `value` at a clock edge while `reset` is high.
    #[track_caller]
    pub fn register_reset(&self, name: impl Into<String>, ty: Type, value: i128) -> Signal<'_> {
        let name = name.into();
        if !ty.holds(value) {
            self.report(format!("the reset value {value} does not fit `{name}`, which is {ty}"));
        }
        self.named(name, Op::Register { reset: Some(value) }, ty, Item::Declare)
    }

    /// A register that holds `signal` one cycle later.
    #[track_caller]
    pub fn delay<'m>(&'m self, name: impl Into<String>, signal: Signal<'m>) -> Signal<'m> {
        self.delay_when(name, true, signal)
    }

    /// A register that takes `signal` in the cycles in which `enable` is high.
    #[track_caller]
    pub fn delay_when<'m>(
        &'m self,
        name: impl Into<String>,
        enable: impl Operand,
        signal: Signal<'m>,
    ) -> Signal<'m> {
        let register = self.register(name, signal.ty());
        // A signal that differs in each iteration of a `generate` loop needs a register in each iteration.
        let loop_id = signal.module.read().nodes[signal.id].loop_id;
        self.edit().nodes[register.id].loop_id = loop_id;
        register.set_when(enable, signal);
        register
    }

    /// Makes the registers that load while `enable` is high a pipeline stage called `name`.
    ///
    /// The logic that feeds only those registers is printed as a task, which a simulator skips while `enable`
    /// is low. The hardware is the same as without the stage.
    #[track_caller]
    pub(crate) fn stage(&self, name: &str, enable: Signal<'_>) {
        let enable = self.operand(enable, BIT, || format!("the enable of `{name}`"));
        let mut netlist = self.edit();
        netlist.check_new_name(name);
        netlist.stages.push(PipelineStage { name: name.into(), enable });
    }

    /// The clock, as a signal.
    pub fn clock(&self) -> Signal<'_> {
        self.signal(CLOCK)
    }

    /// The reset, as a signal.
    pub fn reset(&self) -> Signal<'_> {
        self.signal(RESET)
    }

    /// Makes `reset` a wire driven by `signal`, in place of a port.
    #[track_caller]
    pub fn reset_from(&self, signal: Signal<'_>) {
        let mut netlist = self.edit();
        if netlist.nodes[RESET].op == Op::Input && !netlist.is_port(RESET) {
            netlist.nodes[RESET].op = Op::Wire { driver: None };
            netlist.items.insert(0, Item::Declare(RESET));
        }
        drop(netlist);
        self.reset().drive(signal);
    }

    /// Places a finished module inside this one.
    #[track_caller]
    pub fn instance(&self, name: impl Into<String>, definition: &Definition) -> Instance<'_> {
        Instance::new(self, name.into(), definition)
    }

    /// The port, wire or register of this name, if the module has one.
    pub fn find(&self, name: &str) -> Option<Signal<'_>> {
        self.read().named.get(name).map(|&id| self.signal(id))
    }

    /// Checks the module and prints it.
    ///
    /// # Errors
    /// Lists every mistake: mismatched types, a signal that is undriven or driven twice, a combinational
    /// loop, a name that is reserved or used twice, a zero width.
    pub fn finish(&self) -> Result<Definition, Error> {
        let mut netlist = self.edit();
        let paths = check::check(&netlist)?;
        netlist.add_clock_and_reset_ports();
        Ok(Definition::generated(&netlist, &paths))
    }

    /// Adds a node with a name, and the `item` that prints it.
    #[track_caller]
    pub(super) fn named(&self, name: String, op: Op, ty: Type, item: fn(Id) -> Item) -> Signal<'_> {
        let mut netlist = self.edit();
        let id = netlist.add_named(name, op, ty);
        netlist.add_item(item(id));
        self.signal(id)
    }

    pub(super) fn read(&self) -> Ref<'_, Netlist> {
        self.netlist.borrow()
    }

    pub(super) fn edit(&self) -> RefMut<'_, Netlist> {
        self.netlist.borrow_mut()
    }

    pub(super) fn signal(&self, id: Id) -> Signal<'_> {
        Signal { module: self, id }
    }

    pub(super) fn expression(&self, op: Op, ty: Type) -> Signal<'_> {
        let id = self.edit().add_expression(op, ty);
        self.signal(id)
    }

    /// Records a mistake, which `finish` reports with the caller's line of Rust.
    #[track_caller]
    pub(crate) fn report(&self, problem: String) {
        self.edit().report(problem);
    }

    /// The node of `signal`. A signal of another module is reported as a mistake, and a constant stands in
    /// for it.
    #[track_caller]
    pub(super) fn own(&self, signal: Signal<'_>) -> Id {
        if std::ptr::eq(self, signal.module) {
            return signal.id;
        }
        let owner = signal.module.read().name.clone();
        self.report(format!("{} belongs to module `{owner}`: pass it through a port", signal.describe()));
        self.expression(Op::Constant(0), signal.ty()).id
    }

    /// The node of an operand that must have type `ty`. `role` tells an error message where the operand is
    /// used.
    #[track_caller]
    pub(super) fn operand(&self, operand: impl Operand, ty: Type, role: impl Fn() -> String) -> Id {
        match operand.as_signal() {
            Ok(signal) => {
                if signal.ty() != ty {
                    let found = signal.describe();
                    self.report(format!("{} must be {ty}, but {found} is {}", role(), signal.ty()));
                }
                self.own(signal)
            }
            Err(value) => {
                if !ty.holds(value) {
                    self.report(format!("{} must be {ty}, which cannot hold {value}", role()));
                }
                self.expression(Op::Constant(value), ty).id
            }
        }
    }
}

impl Netlist {
    /// Removes and returns the comments before the declaration of `id`. A register that becomes a port is
    /// declared in the port list, so its comments must move there.
    fn take_comments_of_declaration(&mut self, id: Id) -> Vec<String> {
        let end =
            self.items.iter().position(|item| matches!(*item, Item::Declare(declared) if declared == id));
        let before = &self.items[..end.unwrap_or(0)];
        let start =
            before.iter().rposition(|item| !matches!(item, Item::Comment(_))).map_or(0, |last| last + 1);
        let text = |item| if let Item::Comment(text) = item { Some(text) } else { None };
        self.items.drain(start..end.unwrap_or(0)).filter_map(text).collect()
    }

    /// Puts `clk` and `reset` at the head of the port list, each only if something uses it.
    fn add_clock_and_reset_ports(&mut self) {
        for id in [RESET, CLOCK] {
            let needed_by_node = |op: &Op| match op {
                Op::Register { reset } => id == CLOCK || reset.is_some(),
                _ => op.operands().contains(&id),
            };
            let needed = self.nodes.iter().any(|node| needed_by_node(&node.op))
                || self.children.iter().any(|child| child.connections.contains(&Some(id)))
                || self.updates().any(|update| update.value == id || update.condition == Some(id));
            if needed && self.nodes[id].op == Op::Input && !self.is_port(id) {
                self.add_port(id, Direction::Input);
                self.ports.rotate_right(1);
            }
        }
    }
}

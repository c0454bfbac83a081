//! One module placed inside another.

use super::definition::{Definition, Direction, Port};
use super::module::Module;
use super::netlist::{CLOCK, ChildInstance, Item, Op, RESET};
use super::operators::Operand;
use super::signal::Signal;
use super::types::BIT;

/// A [`Definition`] placed in a [`Module`].
///
/// Its ports are connected by name, and [`Module::finish`] reports a name that is wrong. With
/// [`ports!`](super::ports!), Rust checks the names instead. Its `clk` and `reset` are the parent's, unless
/// they are connected to something else.
#[derive(Clone, Copy)]
pub struct Instance<'m> {
    module: &'m Module,
    index: usize,
}

impl<'m> Instance<'m> {
    #[track_caller]
    pub(super) fn new(module: &'m Module, name: String, definition: &Definition) -> Self {
        let mut netlist = module.edit();
        netlist.check_new_name(&name);
        let instance = netlist.children.len();
        let ports = definition.ports().iter().enumerate();
        let connections = ports
            .map(|(index, port)| match (port.direction, port.name.as_str()) {
                (Direction::Input, "clk") => Some(CLOCK),
                (Direction::Input, "reset") => Some(RESET),
                (Direction::Input, _) => None,
                (Direction::Output, _) => {
                    Some(netlist.add_expression(Op::InstanceOutput { instance, port: index }, port.ty))
                }
            })
            .collect();
        let loop_id = netlist.open_loop;
        netlist.children.push(ChildInstance { name, definition: definition.clone(), connections, loop_id });
        netlist.add_item(Item::ChildOutputs(instance));
        netlist.add_item(Item::Child(instance));
        Self { module, index: instance }
    }

    /// Drives an input, once.
    #[track_caller]
    pub fn connect(self, port: impl AsRef<str>, value: impl Operand) -> Self {
        let port = port.as_ref();
        let Some(position) = self.position(port, Direction::Input) else { return self };
        let label = format!("`{}.{port}`", self.module.read().children[self.index].name);
        let value = self.module.operand(value, self.definition().ports()[position].ty, || label.clone());
        let mut netlist = self.module.edit();
        let earlier = netlist.children[self.index].connections[position].replace(value);
        if !matches!((port, earlier), (_, None) | ("clk", Some(CLOCK)) | ("reset", Some(RESET))) {
            netlist.report(format!("{label} is driven twice"));
        }
        // Verilog wants declarations first, so the instance is printed after the last thing that it uses.
        netlist.items.retain(|item| !matches!(item, Item::Child(index) if *index == self.index));
        netlist.items.push(Item::Child(self.index));
        self
    }

    /// Calls `source` with the name of each input that is not yet connected, and connects the signal that it
    /// returns.
    #[track_caller]
    pub fn connect_all(self, mut source: impl FnMut(&str) -> Option<Signal<'m>>) -> Self {
        for (position, port) in self.definition().ports().iter().enumerate() {
            let is_open = self.module.read().children[self.index].connections[position].is_none();
            if is_open && let Some(signal) = source(&port.name) {
                self.connect(&port.name, signal);
            }
        }
        self
    }

    /// Makes each port whose name starts with `prefix` a port of the parent too, under the same name.
    #[track_caller]
    pub fn pass_through(self, prefix: &str) {
        for port in self.definition().ports().iter().filter(|port| port.name.starts_with(prefix)) {
            if port.direction == Direction::Input {
                self.connect(&port.name, self.module.input(&port.name, port.ty));
            } else {
                self.module.output(&port.name, self.output(&port.name));
            }
        }
    }

    /// An output, which may be used before the inputs are connected.
    #[track_caller]
    pub fn output(self, port: impl AsRef<str>) -> Signal<'m> {
        let position = self.position(port.as_ref(), Direction::Output);
        let id = position.and_then(|position| self.module.read().children[self.index].connections[position]);
        id.map_or_else(|| self.module.constant(BIT, 0), |id| self.module.signal(id))
    }

    /// The names of the inputs, in order, without `clk` and `reset`.
    pub fn input_names(self) -> Vec<String> {
        let mut names = self.names(Direction::Input);
        names.retain(|name| name != "clk" && name != "reset");
        names
    }

    /// The output of this name, if the instance has one.
    pub(super) fn find_output(self, name: &str) -> Option<Signal<'m>> {
        let is_it = |port: &Port| port.name == name && port.direction == Direction::Output;
        self.definition().ports().iter().any(is_it).then(|| self.output(name))
    }

    /// The names of the outputs, in order.
    pub fn output_names(self) -> Vec<String> {
        self.names(Direction::Output)
    }

    fn names(self, direction: Direction) -> Vec<String> {
        let definition = self.definition();
        let ports = definition.ports().iter().filter(|port| port.direction == direction);
        ports.map(|port| port.name.clone()).collect()
    }

    fn definition(self) -> Definition {
        self.module.read().children[self.index].definition.clone()
    }

    /// The port's position among all ports. A port that does not exist is reported as a mistake.
    #[track_caller]
    fn position(self, name: &str, direction: Direction) -> Option<usize> {
        let definition = self.definition();
        let position =
            definition.ports().iter().position(|port| port.name == name && port.direction == direction);
        if position.is_none() {
            let instance = self.module.read().children[self.index].name.clone();
            let kind = direction.keyword();
            let known = self.names(direction).join(", ");
            self.module.report(format!("`{instance}` has no {kind} `{name}`; its {kind}s are: {known}"));
        }
        position
    }
}

//! `generate` loops, and the buses and arrays that go through them.

use super::{Printer, depth, text};
use crate::hdl::netlist::{Id, Op, Repeat};
use crate::hdl::{Type, unsigned};

fn loop_head(Repeat { name, variable, count }: &Repeat) -> String {
    format!("for ({variable} = 0; {variable} < {count}; {variable} = {variable} + 1) begin : {name}")
}

/// The part of `bus` that belongs to the turn that `variable` counts.
pub(super) fn part(bus: &str, variable: &str, bits: u32) -> String {
    if bits == 1 { format!("{bus}[{variable}]") } else { format!("{bus}[{variable} * {bits} +: {bits}]") }
}

impl Printer<'_> {
    /// Closes the loop whose body has been printed.
    pub(super) fn repeat(&mut self, repeat: usize) {
        self.end_scope(Some(repeat));
        let (body, repeat) = (std::mem::take(&mut self.loop_body), &self.netlist.repeats[repeat]);
        self.line(None, &format!("genvar {};", repeat.variable));
        self.generate(repeat, &(body.trim_end().to_owned() + "\n"));
    }

    fn generate(&mut self, repeat: &Repeat, body: &str) {
        self.line(None, "generate");
        self.body += &[&text::statement(2, &loop_head(repeat)), body, &text::statement(2, "end")].concat();
        self.line(None, "endgenerate");
        self.blank_line(None);
    }

    /// Declares a bus or an array before its loop, and gives it its value in the loop.
    pub(super) fn collect_turns(&mut self, id: Id) {
        let (node, name) = (&self.netlist.nodes[id], self.name(id));
        let (target, value, repeat) = match node.op {
            Op::Gather { value, repeat } => {
                self.declare(id);
                let variable = &self.netlist.repeats[repeat].variable;
                (part(&name, variable, self.netlist.nodes[value].ty.bits()), value, repeat)
            }
            Op::Turns { first, value, repeat } => {
                let (Repeat { variable, count, .. }, first) =
                    (&self.netlist.repeats[repeat], self.value(first, &name));
                self.declare_array(None, &name, node.ty, count + 1);
                self.line(None, &format!("assign {name}[0] = {first};"));
                (format!("{name}[{variable} + 1]"), value, repeat)
            }
            _ => unreachable!("nothing else but a wire is defined"),
        };
        let value = self.value(value, &name);
        self.line(Some(repeat), &format!("assign {target} = {value};"));
    }

    fn declare_array(&mut self, repeat: Option<usize>, name: &str, ty: Type, count: usize) {
        self.line(repeat, &format!("wire {}{name} [0:{}];", text::shape(unsigned(ty.bits())), count - 1));
    }

    /// The bus whose parts these choices are, in order.
    pub(super) fn bus_of(&self, choices: &[Id]) -> Option<Id> {
        let nodes = &self.netlist.nodes;
        let source = |(number, &choice): (usize, &Id)| {
            let choice = if let Op::Cast(of) = nodes[choice].op { of } else { choice };
            let Op::Slice { of, low } = nodes[choice].op else { return None };
            (low == number as u32 * nodes[choice].ty.bits()).then_some(of)
        };
        let sources: Vec<Id> = choices.iter().enumerate().map(source).collect::<Option<_>>()?;
        sources.iter().all(|&source| source == sources[0]).then_some(sources[0])
    }

    /// The name of the array that holds a selection's choices.
    pub(super) fn array(&mut self, id: Id, owner: &str) -> String {
        if let Some(name) = &self.names[id] {
            return name.clone();
        }
        let node = &self.netlist.nodes[id];
        let (choices, bits, repeat) = (node.op.operands(), node.ty.bits(), node.repeat);
        let name = self.fresh_name(&format!("{owner}_choices"));
        self.names[id] = Some(name.clone());
        let Some(bus) = self.bus_of(&choices) else {
            let values: Vec<_> = choices.iter().map(|&choice| self.value(choice, owner)).collect();
            self.declare_array(repeat, &name, node.ty, choices.len());
            for (index, value) in values.iter().enumerate() {
                self.line(repeat, &format!("assign {name}[{index}] = {value};"));
            }
            return name;
        };
        let bus = self.read_whole_name(bus, 0, choices.len() as u32 * bits, owner);
        let split = Repeat {
            name: self.fresh_name(&format!("{owner}_split")),
            variable: "choice".into(),
            count: choices.len(),
        };
        let assignment = format!("assign {name}[choice] = {};", part(&bus, &split.variable, bits));
        if self.taken.insert(split.variable.clone()) {
            self.line(None, "genvar choice;");
        }
        self.declare_array(repeat, &name, node.ty, choices.len());
        if repeat.is_none() {
            self.generate(&split, &text::statement(3, &assignment));
        } else {
            self.line(repeat, &loop_head(&split));
            *self.text(repeat) += &text::statement(depth(repeat) + 1, &assignment);
            self.line(repeat, "end");
        }
        name
    }

    /// Declares the function that counts the ones of so many bits, and gives its name.
    pub(super) fn ones_counter(&mut self, bits: u32, result: Type) -> String {
        let (name, zeros) = (format!("ones_of_{bits}"), result.bits() - 1);
        let lines = [
            (1, format!("function {}{name}(input [{}:0] flags);", text::shape(result), bits - 1)),
            (2, "integer flag;".into()),
            (2, "begin".into()),
            (3, format!("{name} = {};", text::literal(result, 0))),
            (
                3,
                format!(
                    "for (flag = 0; flag < {bits}; flag = flag + 1) {name} = {name} + {{{zeros}'d0, flags[flag]}};"
                ),
            ),
            (2, "end".into()),
            (1, "endfunction".into()),
        ];
        let function = lines.map(|(depth, line)| text::statement(depth, &line)).concat();
        self.constants.insert(("~".into(), 0, name.clone()), function);
        name
    }
}

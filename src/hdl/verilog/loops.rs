//! `generate` loops, and the buses and arrays that go through them.
//!
//! A *bus* is a vector with one equal part for each iteration, the first lowest.

use super::{Printer, depth, text};
use crate::hdl::netlist::{GenerateLoop, Id, Op};
use crate::hdl::{Type, unsigned};

fn loop_head(GenerateLoop { name, variable, count }: &GenerateLoop) -> String {
    format!("for ({variable} = 0; {variable} < {count}; {variable} = {variable} + 1) begin : {name}")
}

/// The part of `bus` that belongs to the iteration that `variable` counts.
pub(super) fn part(bus: &str, variable: &str, bits: u32) -> String {
    if bits == 1 { format!("{bus}[{variable}]") } else { format!("{bus}[{variable} * {bits} +: {bits}]") }
}

impl Printer<'_> {
    /// Prints a `generate` loop around the statements that have been collected for its body.
    pub(super) fn end_loop(&mut self, loop_id: usize) {
        self.end_scope(Some(loop_id));
        let body = std::mem::take(&mut self.loop_body);
        let generate_loop = &self.netlist.loops[loop_id];
        self.line(None, &format!("genvar {};", generate_loop.variable));
        self.generate(generate_loop, &(body.trim_end().to_owned() + "\n"));
    }

    fn generate(&mut self, generate_loop: &GenerateLoop, body: &str) {
        self.line(None, "generate");
        self.body +=
            &[&text::statement(2, &loop_head(generate_loop)), body, &text::statement(2, "end")].concat();
        self.line(None, "endgenerate");
        self.blank_line(None);
    }

    /// Declares a bus or an array before its loop, and gives it its value in the loop.
    pub(super) fn collect_iterations(&mut self, id: Id) {
        let node = &self.netlist.nodes[id];
        let name = self.name(id);
        let (target, value, loop_id) = match node.op {
            Op::Gather { value, loop_id } => {
                self.declare(id);
                let variable = &self.netlist.loops[loop_id].variable;
                (part(&name, variable, self.netlist.nodes[value].ty.bits()), value, loop_id)
            }
            Op::LoopArray { first, value, loop_id } => {
                let GenerateLoop { variable, count, .. } = &self.netlist.loops[loop_id];
                let first = self.value(first, &name);
                self.declare_array(None, &name, node.ty, count + 1);
                self.line(None, &format!("assign {name}[0] = {first};"));
                (format!("{name}[{variable} + 1]"), value, loop_id)
            }
            _ => unreachable!("only wires, buses and arrays are defined"),
        };
        let value = self.value(value, &name);
        self.line(Some(loop_id), &format!("assign {target} = {value};"));
    }

    fn declare_array(&mut self, loop_id: Option<usize>, name: &str, ty: Type, count: usize) {
        self.line(loop_id, &format!("wire {}{name} [0:{}];", text::shape(unsigned(ty.bits())), count - 1));
    }

    /// If `choices` are the consecutive parts of one bus, from its lowest bit up, returns that bus.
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

    /// Declares the array that holds a selection's choices, if that has not been done, and returns its name.
    /// Choices that are the parts of one bus are assigned in a loop.
    pub(super) fn array(&mut self, id: Id, owner: &str) -> String {
        if let Some(name) = &self.names[id] {
            return name.clone();
        }
        let node = &self.netlist.nodes[id];
        let choices = node.op.operands();
        let bits = node.ty.bits();
        let loop_id = node.loop_id;
        let name = self.fresh_name(&format!("{owner}_choices"));
        self.names[id] = Some(name.clone());
        let Some(bus) = self.bus_of(&choices) else {
            let values: Vec<_> = choices.iter().map(|&choice| self.value(choice, owner)).collect();
            self.declare_array(loop_id, &name, node.ty, choices.len());
            for (index, value) in values.iter().enumerate() {
                self.line(loop_id, &format!("assign {name}[{index}] = {value};"));
            }
            return name;
        };
        let bus = self.read_whole_name(bus, 0, choices.len() as u32 * bits, owner);
        let split = GenerateLoop {
            name: self.fresh_name(&format!("{owner}_split")),
            variable: "choice".into(),
            count: choices.len(),
        };
        let assignment = format!("assign {name}[choice] = {};", part(&bus, &split.variable, bits));
        if self.taken.insert(split.variable.clone()) {
            self.line(None, "genvar choice;");
        }
        self.declare_array(loop_id, &name, node.ty, choices.len());
        if loop_id.is_none() {
            self.generate(&split, &text::statement(3, &assignment));
        } else {
            self.line(loop_id, &loop_head(&split));
            *self.text(loop_id) += &text::statement(depth(loop_id) + 1, &assignment);
            self.line(loop_id, "end");
        }
        name
    }

    /// Declares a Verilog function that counts the ones among so many bits, and returns its name.
    pub(super) fn ones_counter(&mut self, bits: u32, result: Type) -> String {
        let name = format!("ones_of_{bits}");
        let zeros = result.bits() - 1;
        let lines = [
            (1, format!("function {}{name}(input [{}:0] flags);", text::shape(result), bits - 1)),
            (2, "integer flag;".into()),
            (2, "begin".into()),
            (3, format!("{name} = {};", text::literal(result, 0))),
            (
                3,
                format!(
                    "for (flag = 0; flag < {bits}; flag = flag + 1) {name} = {name} + {{{zeros}'d0, \
                     flags[flag]}};"
                ),
            ),
            (2, "end".into()),
            (1, "endfunction".into()),
        ];
        let function = lines.map(|(depth, line)| text::statement(depth, &line)).concat();
        // The key `~` sorts the function after every `localparam`.
        self.constants.insert(("~".into(), 0, name.clone()), function);
        name
    }
}

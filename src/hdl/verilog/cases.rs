//! Constant lookup tables and `case` statements.
//!
//! Each gets an `always` block of its own. Verilator turns a `case` into a fast array lookup only if its
//! block reads nothing but one narrow signal, and otherwise into branches.

use super::{Printer, depth, text};
use crate::hdl::{
    Type,
    netlist::{Id, Op},
};

impl Printer<'_> {
    /// The table or the `case` that drives this wire, if one does.
    pub(super) fn case_of(&self, wire: Id) -> Option<Id> {
        let Op::Wire { driver: Some(driver) } = self.netlist.nodes[wire].op else { return None };
        let is_case = matches!(self.netlist.nodes[driver].op, Op::Lookup { .. } | Op::Case { .. });
        (is_case && self.aliases[driver] == Some(wire)).then_some(driver)
    }

    pub(super) fn case(&mut self, wire: Id, case: Id) {
        let nodes = &self.netlist.nodes;
        let name = self.name(wire);
        let (subject, mut arms) = match nodes[case].op {
            Op::Lookup { index, ref entries } => {
                let arm = |(position, &entry): (usize, &i32)| {
                    (
                        text::literal(nodes[index].ty, position as i128),
                        text::literal(nodes[case].ty, entry.into()),
                    )
                };
                (index, entries.iter().enumerate().map(arm).collect::<Vec<_>>())
            }
            Op::Case { subject, ref arms, otherwise } => {
                let arms = arms.iter().copied().chain([(otherwise, otherwise)]);
                (
                    subject,
                    arms.map(|(label, value)| (self.value(label, &name), self.value(value, &name))).collect(),
                )
            }
            _ => unreachable!("`case_of` gave it"),
        };
        if let Some((label, _)) = arms.last_mut() {
            *label = "default".into();
        }
        let subject = self.read_bits(subject, 0, nodes[subject].ty.bits(), &name);
        let loop_id = nodes[wire].loop_id;
        self.declare(wire);
        self.line(loop_id, &format!("always @* case ({subject})"));
        for (label, value) in arms {
            *self.text(loop_id) +=
                &text::statement(depth(loop_id) + 1, &format!("{label}: {name} = {value};"));
        }
        self.line(loop_id, "endcase");
        self.blank_line(loop_id);
    }

    /// Declares a `localparam`, and returns its name. One with no type is the bit position of a named slice.
    ///
    /// The positions are printed first, and the other constants then by width and value.
    pub(super) fn constant(&mut self, name: &str, ty: Option<Type>, value: i128) -> String {
        let (shape, literal) = match ty {
            Some(ty) if ty.bits() >= 8 && value > 9 => (text::shape(ty), format!("{}'h{value:x}", ty.bits())),
            Some(ty) => (text::shape(ty), text::literal(ty, value)),
            None => (String::new(), value.to_string()),
        };
        let declaration = text::statement(1, &format!("localparam {shape}{name} = {literal};"));
        // Narrow constants are the codes of enums. Those whose names start with the same word stay together.
        let family = name
            .split_once('_')
            .filter(|_| ty.is_some_and(|ty| ty.bits() < 4))
            .map_or("", |(first, _)| first);
        self.constants
            .insert((format!("{:3}{family}", ty.map_or(0, Type::bits)), value, name.into()), declaration);
        name.into()
    }
}

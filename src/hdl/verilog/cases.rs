//! Tables and `case` statements. Verilator makes an array of a `case` only in an `always` block of its own that
//! reads one narrow signal; anywhere else it makes branches.

use super::{Printer, depth, text};
use crate::hdl::{
    Type,
    netlist::{Id, Op},
};

impl Printer<'_> {
    /// The table or case that this wire is the name of.
    pub(super) fn case_of(&self, wire: Id) -> Option<Id> {
        let Op::Wire { driver: Some(driver) } = self.netlist.nodes[wire].op else { return None };
        let is_case = matches!(self.netlist.nodes[driver].op, Op::Lookup { .. } | Op::Case { .. });
        (is_case && self.aliases[driver] == Some(wire)).then_some(driver)
    }

    pub(super) fn case(&mut self, wire: Id, case: Id) {
        let (nodes, name) = (&self.netlist.nodes, self.name(wire));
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
        let (subject, repeat) =
            (self.read_bits(subject, 0, nodes[subject].ty.bits(), &name), nodes[wire].repeat);
        self.declare(wire);
        self.line(repeat, &format!("always @* case ({subject})"));
        for (label, value) in arms {
            *self.text(repeat) += &text::statement(depth(repeat) + 1, &format!("{label}: {name} = {value};"));
        }
        self.line(repeat, "endcase");
        self.blank_line(repeat);
    }

    /// Declares a `localparam`, and gives its name. Positions of bits come first, and then the codes of each width.
    pub(super) fn constant(&mut self, name: &str, ty: Option<Type>, value: i128) -> String {
        let (shape, literal) = match ty {
            Some(ty) if ty.bits() >= 8 && value > 9 => (text::shape(ty), format!("{}'h{value:x}", ty.bits())),
            Some(ty) => (text::shape(ty), text::literal(ty, value)),
            None => (String::new(), value.to_string()),
        };
        let declaration = text::statement(1, &format!("localparam {shape}{name} = {literal};"));
        let family = name
            .split_once('_')
            .filter(|_| ty.is_some_and(|ty| ty.bits() < 4))
            .map_or("", |(first, _)| first);
        self.constants
            .insert((format!("{:3}{family}", ty.map_or(0, Type::bits)), value, name.into()), declaration);
        name.into()
    }
}

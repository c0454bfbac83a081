//! The `always` block that loads the registers.

use super::{Printer, depth, text};
use crate::hdl::netlist::{CLOCK, Id, Op, RESET, Update};

/// The register assignments under one condition.
pub(super) struct Group {
    condition: Option<(Id, String)>,
    assignments: Vec<(Id, String)>,
}

impl Printer<'_> {
    /// Joins the first group with the same condition that follows the register's earlier updates.
    pub(super) fn update(&mut self, Update { register, condition, value }: Update) {
        let name = self.name(register);
        let assignment = (register, format!("{name} <= {};", self.value(value, &name)));
        let sets_register = |group: &Group| group.assignments.iter().any(|(target, _)| *target == register);
        let place = usize::from(self.netlist.nodes[register].repeat.is_some());
        let first_allowed = self.groups[place].iter().rposition(sets_register).unwrap_or(0);
        let has_condition = |group: &&mut Group| group.condition.as_ref().map(|(id, _)| *id) == condition;
        if let Some(group) = self.groups[place][first_allowed..].iter_mut().find(has_condition) {
            group.assignments.push(assignment);
        } else {
            let condition = condition.map(|id| (id, self.operand(id, &name).text));
            self.groups[place].push(Group { condition, assignments: vec![assignment] });
        }
    }

    pub(super) fn clocked_block(&mut self, repeat: Option<usize>) {
        let (mut groups, inner) =
            (std::mem::take(&mut self.groups[usize::from(repeat.is_some())]), depth(repeat) + 1);
        if groups.is_empty() {
            return;
        }
        let resets = self.netlist.nodes.iter().enumerate().filter_map(|(id, node)| match node.op {
            Op::Register { reset: Some(value) } if node.repeat == repeat => {
                Some((id, format!("{} <= {};", self.name(id), text::literal(node.ty, value))))
            }
            _ => None,
        });
        let assignments: Vec<_> = resets.collect();
        if !assignments.is_empty() {
            let condition = Some((RESET, self.operand(RESET, "reset").text));
            match groups.last_mut().filter(|last| last.condition == condition) {
                Some(last) => last.assignments.extend(assignments),
                None => groups.push(Group { condition, assignments }),
            }
        }
        let mut statements = String::new();
        for Group { condition, assignments } in groups {
            let lines =
                |depth| assignments.iter().map(|(_, line)| text::statement(depth, line)).collect::<String>();
            let Some((enable, condition)) = condition else {
                statements += &lines(inner);
                continue;
            };
            statements += &match (
                repeat.map_or_else(|| self.task(enable, &lines(3)), |_| None),
                assignments.as_slice(),
            ) {
                (Some(task), _) => text::statement(inner, &format!("if ({condition}) {task};")),
                (None, [(_, only)]) => text::statement(inner, &format!("if ({condition}) {only}")),
                (None, _) => {
                    text::statement(inner, &format!("if ({condition}) begin"))
                        + &lines(inner + 1)
                        + &text::statement(inner, "end")
                }
            };
        }
        self.blank_line(repeat);
        let clock = self.operand(CLOCK, "clk").text;
        self.line(repeat, &format!("always @(posedge {clock}) begin"));
        *self.text(repeat) += &statements;
        self.line(repeat, "end");
    }
}

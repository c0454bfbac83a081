//! The `always` block that loads the registers.

use super::{Printer, depth, stages::TASK_BODY_DEPTH, text};
use crate::hdl::netlist::{CLOCK, Id, Op, RESET, Update};

/// The register assignments that share one `if`.
pub(super) struct Group {
    /// The condition's netlist node and its Verilog, or `None` for assignments that happen in every cycle.
    condition: Option<(Id, String)>,
    /// Each register, with its statement.
    assignments: Vec<(Id, String)>,
}

impl Printer<'_> {
    /// Adds an assignment to the first group with the same condition, or to a new group. In Verilog the last
    /// assignment wins, so the group must not come before one that has an earlier assignment to the register.
    pub(super) fn update(&mut self, Update { register, condition, value }: Update) {
        let name = self.name(register);
        let assignment = (register, format!("{name} <= {};", self.value(value, &name)));
        let sets_register = |group: &Group| group.assignments.iter().any(|(target, _)| *target == register);
        let place = usize::from(self.netlist.nodes[register].loop_id.is_some());
        let first_allowed = self.groups[place].iter().rposition(sets_register).unwrap_or(0);
        let has_condition = |group: &&mut Group| group.condition.as_ref().map(|(id, _)| *id) == condition;
        if let Some(group) = self.groups[place][first_allowed..].iter_mut().find(has_condition) {
            group.assignments.push(assignment);
        } else {
            let condition = condition.map(|id| (id, self.operand(id, &name).text));
            self.groups[place].push(Group { condition, assignments: vec![assignment] });
        }
    }

    /// Prints the `always` block of the module or of a `generate` loop. The reset values come last, so that
    /// they win.
    pub(super) fn clocked_block(&mut self, loop_id: Option<usize>) {
        let mut groups = std::mem::take(&mut self.groups[usize::from(loop_id.is_some())]);
        let inner = depth(loop_id) + 1;
        if groups.is_empty() {
            return;
        }
        let resets = self.netlist.nodes.iter().enumerate().filter_map(|(id, node)| match node.op {
            Op::Register { reset: Some(value) } if node.loop_id == loop_id => {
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
                loop_id.map_or_else(|| self.task(enable, &lines(TASK_BODY_DEPTH)), |_| None),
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
        self.blank_line(loop_id);
        let clock = self.operand(CLOCK, "clk").text;
        self.line(loop_id, &format!("always @(posedge {clock}) begin"));
        *self.text(loop_id) += &statements;
        self.line(loop_id, "end");
    }
}

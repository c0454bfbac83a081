//! Which nodes must wait for which.

use super::Task;
use crate::{graph::Node, isa::Instruction};

/// Whether `reader` may read something that `writer` writes.
pub fn reads_from(reader: &Node, writer: &Node) -> bool {
    reader.operands().filter(|operand| operand.tensor == writer.out).any(|operand| {
        // Heads write separate columns of one tensor.
        let columns = operand.column.map(|axis| reader.span(axis));
        columns.is_none_or(|columns| columns.start < writer.columns.end && writer.columns.start < columns.end)
    })
}

pub fn must_precede(earlier: &Node, later: &Node) -> bool {
    let overwrites = earlier.out == later.out && earlier.columns == later.columns;
    overwrites || reads_from(later, earlier) || reads_from(earlier, later)
}

/// [`Instruction::wait`] for `node`: how many instructions back its nearest source is.
pub fn wait(node: &Node, before: &[Task]) -> u32 {
    let recent = before.iter().rev().take(Instruction::MAX_WAIT as usize - 1);
    1 + recent.take_while(|earlier| !reads_from(node, &earlier.node)).count() as u32
}

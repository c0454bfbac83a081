//! Finds the nodes that must wait for other nodes.
//!
//! A *node* is one matrix of results in the graph of a training step. A *task* is a node, or a part of one, that is
//! to become an instruction.

use super::{Lowering, Task};
use crate::{graph::Node, isa::Instruction};

impl Lowering<'_> {
    /// Whether `reader` may read something that `writer` writes.
    pub fn reads_from(&self, reader: &Node, writer: &Node) -> bool {
        reader.operands().filter(|operand| self.stored_in(operand.tensor) == writer.out).any(|operand| {
            // Attention heads write separate columns of one tensor, so the columns must overlap too.
            let columns = operand.column.map(|axis| reader.span(axis));
            columns.is_none_or(|columns| {
                columns.start < writer.columns.end && writer.columns.start < columns.end
            })
        })
    }

    /// Whether two nodes must keep their order, because one of them writes what the other reads or writes.
    pub fn must_precede(&self, earlier: &Node, later: &Node) -> bool {
        let overwrites = earlier.out == later.out && earlier.columns == later.columns;
        overwrites || self.reads_from(later, earlier) || self.reads_from(earlier, later)
    }

    /// The value of [`Compute::wait`](crate::isa::Compute::wait) for `node`: how many instructions back the nearest
    /// writer of its operands is. The last `skipped` tasks of `before` are not counted as writers.
    pub(super) fn wait(&self, node: &Node, before: &[Task], skipped: usize) -> u32 {
        let recent = before.iter().rev().take(Instruction::MAX_WAIT as usize - 1).skip(skipped);
        (1 + skipped + recent.take_while(|earlier| !self.reads_from(node, &earlier.node)).count()) as u32
    }
}

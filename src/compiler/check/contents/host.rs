//! The host's accesses: it loads tensors and fills the queue before a run, and reads results after it.
//!
//! The *queue* holds the examples in the chip's memory, and a *run* lasts until the chip halts. A *line* is the
//! elements that memory gives in one access.

use super::{MemoryContents, TensorLines};
use crate::{
    compiler::check::{
        Violation,
        addresses::{TouchedLine, column_mask, line_of},
        shadow::half_lines,
    },
    graph::{Role, TensorId},
    isa::Placement,
};

impl MemoryContents<'_> {
    /// Gives a value to each line that the host writes before a run.
    pub(super) fn load(&mut self) -> Result<(), Violation> {
        for tensor in self.loaded_by_host() {
            let placement = self.host_placement(tensor);
            for (index, touched) in self.host_lines(tensor).enumerate() {
                let stamp = self.new_stamp();
                self.tensors[tensor].stamps[index] = stamp;
                let parts = half_lines(touched.line, placement.half);
                self.memory.store(parts, stamp).map_err(by_host)?;
            }
        }
        Ok(())
    }

    /// Checks that the host finds the loss, and the newest value of everything that it loaded.
    pub fn check_after_training(&mut self) -> Result<(), Violation> {
        let mut tensors = self.loaded_by_host().into_iter().chain([self.graph.loss.0]);
        tensors.try_for_each(|tensor| self.check_host_read(tensor, 0))
    }

    /// Checks that the host finds the graph's outputs: for all positions, or for the newest one.
    pub fn check_after_forward_pass(&mut self, is_newest_only: bool) -> Result<(), Violation> {
        let graph = self.graph;
        graph.outputs.values().try_for_each(|&output| {
            let rows = graph[output].rows;
            self.check_host_read(output.0, if is_newest_only && rows.per_token { rows.end - 1 } else { 0 })
        })
    }

    fn check_host_read(&mut self, tensor: usize, first_row: usize) -> Result<(), Violation> {
        let placement = self.host_placement(tensor);
        for touched in self.host_lines(tensor).filter(|touched| touched.row >= first_row) {
            let parts = half_lines(touched.line, placement.half);
            self.expect(tensor, &touched, parts).map_err(by_host)?;
        }
        Ok(())
    }

    /// The indices into `tensors` of all that the host writes before a run.
    fn loaded_by_host(&self) -> Vec<usize> {
        let is_loaded = |id: &TensorId| {
            !matches!(self.graph[*id].role, Role::Step | Role::Temporary | Role::Scores | Role::Input(_))
        };
        self.graph.ids().filter(is_loaded).map(|id| id.0).chain([self.queue()]).collect()
    }

    /// Every line of a tensor, where the host finds it.
    fn host_lines(&self, tensor: usize) -> impl Iterator<Item = TouchedLine> + use<> {
        let placement = self.host_placement(tensor);
        let TensorLines { rows, panels, .. } = self.tensors[tensor];
        let side = self.program.chip.side;
        let width = self.graph.tensors.get(tensor).map_or(panels * side, |tensor| tensor.columns.end);
        (0..panels).flat_map(move |panel| {
            let columns = column_mask(0..width, panel, side);
            (0..rows).map(move |row| TouchedLine {
                row,
                panel,
                columns,
                line: line_of(placement, 0, row, panel),
            })
        })
    }

    fn host_placement(&self, tensor: usize) -> Placement {
        if tensor == self.queue() { self.queue_placement() } else { self.program.placement(TensorId(tensor)) }
    }
}

fn by_host(violation: Violation) -> Violation {
    violation.by("the host")
}

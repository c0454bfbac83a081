//! From a graph to a dense core's program. The compiler plans every transfer, so the core has no cache.
//!
//! A *segment* is a run of nodes that starts with an empty scratchpad, and leaves its results in memory. A *tile* is
//! a piece of a tensor, and a *task* is a piece of a node that reads and writes one tile of each operand. No pass
//! changes a bit of any result.

mod emit;
mod free_list;
mod grid;
mod homes;
mod matrix_tasks;
mod newest;
mod order;
mod place;
mod precedence;
mod scratchpad;
mod segments;
mod shares;
mod task;
mod transfers;
mod turns;
mod vector_tasks;
mod waits;

use anyhow::Result;

use self::{grid::Grid, homes::MemoryMap, precedence::Precedence, segments::Segments, task::TaskList};
use super::{DenseProgram, Part};
use crate::{error::refuse, graph::Graph, isa::dense::DenseCore};

/// A length and an index of an instruction have so many values.
const MOST_POSITIONS: usize = u16::MAX as usize;
const MOST_INDICES: usize = 1 << crate::isa::dense::fields::extent::START.bits;

/// `slots` is the length of the queue of examples, which is rounded up to a power of two.
pub fn compile(graph: &Graph, core: &DenseCore, cores: usize, slots: usize) -> Result<DenseProgram> {
    validate(graph, core)?;
    let mut segments = Segments::new(graph, cores);
    let mut grid = Grid::new(core)?;
    let mut placed = Vec::new();
    for (liveness, segment) in segments.liveness().iter().zip(&segments.list) {
        let mut tasks = TaskList::cut(&mut segments.graph, &mut grid, core, &segment.nodes)?;
        let precedence = Precedence::new(&tasks);
        let order = order::schedule(&mut tasks, &precedence, core);
        let mut instructions = place::place(&tasks, &order, &grid.tiles, liveness, core);
        if cores > 1 && segment.part == Part::Example {
            instructions = turns::await_previous_core(&segments.graph, &grid.tiles, instructions);
        }
        placed.push(instructions);
    }
    let map = MemoryMap::new(&segments, emit::instruction_count(&placed, cores), slots);
    let mut program = emit::program(segments, grid.tiles, placed, map, core, cores)?;
    waits::add(&mut program);
    Ok(program)
}

fn validate(graph: &Graph, core: &DenseCore) -> Result<()> {
    if graph.arithmetic.element() != Some(core.element) {
        refuse!("this chip multiplies another format than the model's: give both the same numerics.format");
    }
    if graph.positions.end > MOST_POSITIONS {
        refuse!("a chip on AXI takes a model.context of at most {MOST_POSITIONS}");
    }
    if graph.needs().largest_dimension > MOST_INDICES {
        refuse!(
            "a chip on AXI takes tensors of at most {MOST_INDICES} rows and columns: make the model narrower"
        );
    }
    Ok(())
}

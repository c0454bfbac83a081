//! The fixed-point compiler's passes, in the order in which they run. No pass changes a bit of any result.
//!
//! A *node* of the graph computes one matrix of results. A *task* is a graph node, or a part of one, with the section
//! of the program that it runs in. The *array* is the multipliers, a *lane* is a column of it, and a *line* is the
//! elements that memory gives in one access.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{of, on_chip, psram, sram};
use crate::{
    compiler::{self, Entry, FixedProgram, Lowering, MemoryMap, Sizing, Task},
    config::Config,
    error::Failure,
    graph::{Graph, TensorId},
    isa::{FixedChip, LoopRange},
};

pub struct CompilerPass {
    pub name: &'static str,
    /// Whether a chip needs the pass.
    pub applies: fn(&FixedChip) -> bool,
    run: fn(&mut Compilation) -> Result<()>,
}

pub const PASSES: [CompilerPass; 11] = [
    CompilerPass { name: "validate", applies: always, run: validate },
    // These passes decide which tasks there are, and in which order they run.
    CompilerPass { name: "alias", applies: always, run: alias },
    CompilerPass { name: "recompute", applies: always, run: recompute },
    CompilerPass { name: "split", applies: computes_on_ram, run: split },
    CompilerPass { name: "schedule", applies: overlaps_instructions, run: schedule },
    // These passes make one instruction of each task.
    CompilerPass { name: "allocate", applies: always, run: allocate },
    CompilerPass { name: "lower", applies: always, run: lower },
    CompilerPass { name: "chain", applies: overlaps_instructions, run: chain },
    CompilerPass { name: "size", applies: always, run: size },
    CompilerPass { name: "arrange", applies: streams, run: arrange },
    CompilerPass { name: "check", applies: always, run: check },
];

/// What a program is compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProgramUse {
    /// It will be simulated, or written out for a chip.
    Run,
    /// Only its cycles and its memory will be counted.
    Estimate,
}

/// Compiles `graph` for `chip`.
pub fn run(
    config: &Config,
    graph: &Graph,
    chip: FixedChip,
    sizing: Sizing,
    program_use: ProgramUse,
) -> Result<FixedProgram> {
    let mut compilation = Compilation {
        config,
        source_graph: graph,
        sizing,
        program_use,
        graph: graph.clone(),
        tasks: Task::all(graph),
        aliases: BTreeMap::new(),
        map: MemoryMap::default(),
        entries: Vec::new(),
        program: None,
        chip,
    };
    for pass in &PASSES {
        if (pass.applies)(&compilation.chip) {
            log::debug!("compiler pass: {}", pass.name);
            (pass.run)(&mut compilation)?;
        }
    }
    Ok(compilation.program.expect("`size` has made the program"))
}

/// What the passes hand on to each other.
struct Compilation<'a> {
    config: &'a Config,
    /// The graph as the model gave it.
    source_graph: &'a Graph,
    /// The chip before its memories are sized to the program.
    chip: FixedChip,
    sizing: Sizing,
    program_use: ProgramUse,
    /// The same graph, with the tensors that passes have added.
    graph: Graph,
    tasks: Vec<Task>,
    /// Each weight that needs no copy, and the master that it is read from.
    aliases: BTreeMap<TensorId, TensorId>,
    map: MemoryMap,
    entries: Vec<Entry>,
    program: Option<FixedProgram>,
}

impl Compilation<'_> {
    fn lowering(&self) -> Lowering<'_> {
        Lowering::new(self.config, &self.graph, &self.chip, self.aliases.clone())
    }

    fn take_tasks(&mut self) -> Vec<Task> {
        std::mem::take(&mut self.tasks)
    }
}

fn always(_: &FixedChip) -> bool {
    true
}

/// The array reads on-chip RAM, so it is the array's own cycles that set the speed.
fn computes_on_ram(chip: &FixedChip) -> bool {
    chip.machine().reads_ram()
}

/// The chip starts an instruction before the previous one has ended.
fn overlaps_instructions(chip: &FixedChip) -> bool {
    chip.overlaps_instructions
}

/// The chip multiplies a PSRAM's bytes as they arrive.
fn streams(chip: &FixedChip) -> bool {
    chip.machine().streams()
}

/// Refuses a model that needs a unit, a width or a size that the chip lacks.
fn validate(state: &mut Compilation) -> Result<()> {
    compiler::check_units(state.config, &state.graph, &state.chip, state.sizing == Sizing::Made)
}

/// Drops the copies of weights that the chip can read from the top bits of their masters.
fn alias(state: &mut Compilation) -> Result<()> {
    state.aliases = compiler::find_aliases(&state.graph, &state.chip);
    state.tasks.retain(|task| !state.aliases.contains_key(&task.node.out));
    Ok(())
}

/// With `hardware.recompute`, computes attention's scores a few positions at a time, just before each use.
fn recompute(state: &mut Compilation) -> Result<()> {
    if state.config.hardware.recompute {
        state.tasks = compiler::recompute_scores(state.take_tasks(), &mut state.graph, &state.chip);
    }
    Ok(())
}

/// Gives the ragged edge of a result its own task, if it fills more lanes when it is transposed.
fn split(state: &mut Compilation) -> Result<()> {
    state.tasks = on_chip::without_padding(state.take_tasks(), &state.lowering());
    Ok(())
}

/// Puts independent tasks between a task and its reader, so that the pipeline stays full.
fn schedule(state: &mut Compilation) -> Result<()> {
    state.tasks = sram::hide_latency(state.take_tasks(), &state.lowering());
    Ok(())
}

/// Chooses a RAM and lines for each tensor.
fn allocate(state: &mut Compilation) -> Result<()> {
    let instructions = compiler::instruction_count(&state.tasks, &state.chip);
    compiler::check_program(&state.chip, instructions, state.sizing == Sizing::Made)?;
    let program_lines = of(&state.chip).program_lines(&state.chip, instructions);
    state.map = compiler::allocate(&state.tasks, &state.lowering(), program_lines, state.sizing)?;
    Ok(())
}

/// Turns each task into an instruction that waits for its sources, and adds the instructions that loop.
fn lower(state: &mut Compilation) -> Result<()> {
    state.entries = compiler::assemble(&state.tasks, &state.lowering(), &state.map)?;
    Ok(())
}

/// Removes the wait of each instruction whose first reads do not meet the previous instruction's last writes.
fn chain(state: &mut Compilation) -> Result<()> {
    let mut entries = std::mem::take(&mut state.entries);
    compiler::chain(&mut entries, &state.tasks, &state.lowering());
    state.entries = entries;
    Ok(())
}

/// Shrinks a chip that is sized to its model, and refuses a model that does not fit the memory.
fn size(state: &mut Compilation) -> Result<()> {
    let entries = std::mem::take(&mut state.entries);
    let map = std::mem::take(&mut state.map);
    let chip =
        compiler::size_memories(state.config, &state.graph, &state.chip, &map, entries.len(), state.sizing)?;
    let addresses = of(&chip).address_map(&chip);
    state.program = Some(FixedProgram::new(addresses, chip, entries, map));
    Ok(())
}

/// Chooses the factor that streams from the PSRAM, and the axis that the array's rows take.
fn arrange(state: &mut Compilation) -> Result<()> {
    let program = state.program.as_mut().expect("`size` has made the program");
    let positions = LoopRange { last: state.graph.positions.end - 1, ..LoopRange::default() };
    psram::arrange(&mut program.entries, &program.chip, positions);
    Ok(())
}

/// Checks the program against the model's own graph, so that a mistake in a pass never reaches a chip.
fn check(state: &mut Compilation) -> Result<()> {
    // For a large model the check takes several times as long as the other passes, and a sweep estimates many.
    if state.program_use == ProgramUse::Estimate {
        return Ok(());
    }
    let program = state.program.as_ref().expect("`size` has made the program");
    let pipeline = program.chip.pipeline();
    compiler::check(program, state.source_graph, pipeline).map_err(|violation| {
        let problem = format!("the compiler made a wrong program: {violation}");
        Failure::Check(format!("{problem}. This is a bug in tapegrad: please report it with the config"))
            .into()
    })
}

//! A chip that computes in fixed point: all that its Verilog depends on.
//!
//! Its *machine* is its kind of memory, with the units that reach it. Its *core* is the parameters of the units that
//! all machines share. A *line* is the `side` elements that memory gives in one access.

use std::ops::{Deref, Range};

use super::{
    ArrayOptions, Core, CoreSpec, Description, Encoding, Link, Machine, Pipeline, PsramWalker,
    SequencerOptions, SumStorage, WriteBackOptions,
    rules::{self, Impossible},
};
use crate::config::ProcessName;

/// A chip that can be built. [`FixedChip::new`] is the only way to make one, and only its clock can change afterwards.
///
/// It dereferences to its [`Core`], so a `&FixedChip` can be given to a shared unit, which then sees the core alone.
#[derive(Clone, Debug, PartialEq)]
pub struct FixedChip {
    core: Core,
    machine: Machine,
    /// The lines of each on-chip RAM, which follow from the two fields above.
    rams: Vec<usize>,
    process: ProcessName,
    pub clock_mhz: f64,
}

impl Deref for FixedChip {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}

impl FixedChip {
    pub fn new(
        spec: CoreSpec,
        machine: Machine,
        process: ProcessName,
        clock_mhz: f64,
    ) -> Result<Self, Impossible> {
        rules::check(&spec, &machine)?;
        let id = Description::new(&spec, &machine, process, clock_mhz).id(machine.has_macros());
        let rams = machine.rams();
        Ok(Self { core: core_for(spec, &machine, id), machine, rams, process, clock_mhz })
    }

    /// The same chip with on-chip RAMs of these lines, and with room for so many instructions.
    pub fn resized(&self, ram_lines: &[usize], instructions: usize) -> Result<Self, Impossible> {
        let spec = CoreSpec { lines: ram_lines.iter().sum(), instructions, ..self.core.spec.clone() };
        let mut machine = self.machine.clone();
        if let Machine::Sram { rams, .. } | Machine::Macros { rams, .. } = &mut machine {
            rams.lines = ram_lines.into();
        }
        Self::new(spec, machine, self.process, self.clock_mhz)
    }

    pub fn with_clock(&self, clock_mhz: f64) -> Self {
        Self { clock_mhz, ..self.clone() }
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// The process whose latches or RAM macros the Verilog names.
    pub fn process(&self) -> ProcessName {
        self.process
    }

    pub fn link(&self) -> Link {
        self.machine.link()
    }

    pub fn description(&self) -> Description {
        Description::new(&self.core.spec, &self.machine, self.process, self.clock_mhz)
    }

    /// The name of the top module.
    pub fn top_name(&self) -> String {
        match self.link() {
            Link::Wishbone => format!("{}_top", self.name),
            Link::Spi => self.machine.top().map_or_else(|| format!("tt_um_{}", self.name), str::to_owned),
        }
    }

    /// The lines of each on-chip RAM, in the order of their addresses. A PSRAM chip has none.
    pub fn rams(&self) -> &[usize] {
        &self.rams
    }

    /// The range of lines that each on-chip RAM holds.
    pub fn ram_lines(&self) -> impl Iterator<Item = Range<usize>> {
        line_ranges(&self.rams)
    }

    /// How many squares (`side` lines each) of the factor `a` a PSRAM chip that streams can keep in its latches.
    pub fn kept_squares(&self) -> usize {
        if self.machine.is_compact() { 1 } else { 2 }
    }

    /// The rows of results that a PSRAM chip sums at a time.
    pub fn accumulator_rows(&self) -> usize {
        if self.machine.is_compact() { 2 } else { self.side }
    }

    /// The cycles from one result to the next, in each lane of write-back, the unit that rounds the sums.
    pub fn cycles_a_result(&self) -> usize {
        if self.machine.is_compact() { 4 } else { 1 }
    }
}

/// The range of lines that each RAM holds, if RAMs of these sizes follow one another from line 0.
pub fn line_ranges(ram_lines: &[usize]) -> impl Iterator<Item = Range<usize>> {
    ram_lines.iter().scan(0, |end, lines| {
        *end += lines;
        Some(*end - lines..*end)
    })
}

/// The options of the shared units that suit a machine. This is the only place that chooses them.
fn core_for(spec: CoreSpec, machine: &Machine, id: u16) -> Core {
    // A PSRAM chip is limited by its bus and its area, so it leaves out registers that give speed or save power.
    let is_pipelined = machine.reads_ram();
    // A chip on Tiny Tapeout's pins fetches each instruction from the data's memory, once the one before has ended.
    let overlaps_instructions = machine.link() == Link::Wishbone;
    let sequencer = SequencerOptions {
        adds_steps: machine.link() == Link::Wishbone,
        single_steps: machine.has_aids(),
        saturation_bits: match machine.link() {
            Link::Wishbone => 32,
            Link::Spi => 16,
        },
    };
    let array = ArrayOptions {
        folds: machine.folds(),
        sums: match machine {
            Machine::Psram { walker: PsramWalker::Buffered, .. } => SumStorage::OutsideBetweenRuns,
            Machine::Psram { .. } => SumStorage::Outside,
            _ => SumStorage::InArray,
        },
    };
    let write_back = WriteBackOptions {
        shared_logarithms: machine.shared_logarithms(),
        pipelines_logarithm: is_pipelined,
    };
    Core {
        encoding: Encoding::new(&spec, machine, overlaps_instructions),
        spec,
        id,
        pipeline: if is_pipelined { Pipeline::FROM_RAM } else { Pipeline::FROM_LATCHES },
        overlaps_instructions,
        gates_idle_logic: is_pipelined,
        sequencer,
        array,
        write_back,
    }
}

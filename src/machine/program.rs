//! A compiled program of either arithmetic, for the callers that need not know which.

use std::collections::BTreeMap;

use super::{
    Chip, Cycles,
    dense::{Buses, DenseProgram},
    kind::Pace,
    of,
};
use crate::{
    compiler::{Entry, FixedProgram, Section},
    graph::Graph,
    isa::{DenseChip, dense::INSTRUCTION_BYTES, host::WordRegister},
};

/// A finished program, with the chip that it is for.
#[derive(Clone, Debug)]
pub enum Program {
    Fixed(Box<FixedProgram>),
    Dense(DenseChip, Box<DenseProgram>),
}

impl From<FixedProgram> for Program {
    fn from(program: FixedProgram) -> Self {
        Self::Fixed(program.into())
    }
}

impl Program {
    /// The program, if it computes in fixed point.
    pub fn fixed(&self) -> Option<&FixedProgram> {
        match self {
            Self::Fixed(program) => Some(program),
            Self::Dense(..) => None,
        }
    }

    pub fn chip(&self) -> Chip {
        match self {
            Self::Fixed(program) => program.chip.clone().into(),
            Self::Dense(chip, _) => Chip::Dense(chip.clone()),
        }
    }

    /// The program's length.
    pub fn instructions(&self) -> usize {
        match self {
            Self::Fixed(program) => program.entries.len(),
            Self::Dense(_, program) => program.entries.len(),
        }
    }

    /// The bytes from one instruction to the next in memory.
    pub fn instruction_bytes(&self) -> usize {
        self.fixed().map_or(INSTRUCTION_BYTES, |program| program.chip.encoding().stride())
    }

    /// How much of the chip's memory the program, the model and its examples need.
    pub fn memory_bytes(&self) -> usize {
        match self {
            Self::Fixed(program) => program.memory_bytes(),
            Self::Dense(_, program) => program.memory_bytes(),
        }
    }

    /// The examples that the queue in the chip's memory holds.
    pub fn queue_slots(&self) -> usize {
        match self {
            Self::Fixed(program) => program.chip.queue,
            Self::Dense(_, program) => program.queue.slots,
        }
    }

    /// The width of an address at the chip's Wishbone port, which counts words.
    pub fn word_address_bits(&self) -> u32 {
        let of_registers = WordRegister::ALL.len().next_power_of_two().ilog2();
        self.fixed().map_or(of_registers, |program| program.addresses.word_address_bits())
    }

    /// Whether a forward pass can compute the last position alone, from the keys and values of earlier passes.
    pub fn keeps_keys(&self, graph: &Graph) -> bool {
        match self {
            Self::Fixed(_) => graph.is_causal,
            Self::Dense(_, program) => program.keeps_keys(),
        }
    }

    /// A line for each instruction, for people to read.
    pub fn listing(&self, graph: &Graph) -> String {
        match self {
            Self::Fixed(program) => program.listing(graph),
            Self::Dense(chip, program) => {
                format!("# The program for chip {:04x}.\n{}", chip.id(), program.listing())
            }
        }
    }

    /// Where each tensor lies, for people to read.
    pub fn memory_map(&self, graph: &Graph) -> String {
        match self {
            Self::Fixed(program) => program.memory_map(graph),
            Self::Dense(_, program) => program.memory_map(),
        }
    }

    /// The mean cycles of a step. `lengths` has the tokens of each example of some steps, `batch` to a step.
    pub fn mean_step_cycles(&self, lengths: &[usize], batch: usize, buses: Buses) -> Cycles {
        match self {
            Self::Fixed(program) => {
                let mut counts = BTreeMap::<usize, f64>::new();
                lengths.iter().for_each(|&length| *counts.entry(length).or_default() += 1.0);
                let weighted =
                    |(length, count)| program.step_cycles(length, batch) * (count / lengths.len() as f64);
                counts.into_iter().map(weighted).sum()
            }
            Self::Dense(_, program) => program.mean_step_cycles(lengths, batch, buses),
        }
    }

    /// Far more cycles than an example of `length` tokens can take, with memory of the usual speed. A chip that runs
    /// for longer has hung.
    pub fn most_cycles(&self, length: usize) -> u64 {
        /// The dense core's cycle model is within a few percent, except on programs of a few hundred cycles.
        const MARGIN: u64 = 4;
        const FEWEST: u64 = 10_000;
        match self {
            Self::Fixed(program) => program.most_cycles(length),
            Self::Dense(_, program) => {
                // Several cores may have one bus between them, and then gain nothing from each other.
                let cycles = program.mean_step_cycles(&[length], 1, Buses::OneShared).total() as u64;
                FEWEST * program.cores as u64 + MARGIN * cycles
            }
        }
    }

    /// Roughly the work of simulating an example of `length` tokens: its cycles, times the chip's size in fixed-point
    /// multipliers.
    pub fn simulation_work(&self, length: usize) -> u64 {
        match self {
            Self::Fixed(program) => {
                let cycles = program.issue_cycles(length) * of(&program.chip).pace().cycles_for_an_issue;
                cycles * program.chip.multipliers() as u64
            }
            Self::Dense(chip, program) => {
                /// A cell of 32 multipliers is one small loop to a simulator, but it takes long to compile.
                const MULTIPLIERS_A_CELL: u64 = 4;
                let cycles = program.mean_step_cycles(&[length], 1, Buses::OneEach).total() as u64;
                cycles * chip.core().cells as u64 * MULTIPLIERS_A_CELL
            }
        }
    }
}

impl FixedProgram {
    fn step_cycles(&self, length: usize, batch: usize) -> Cycles {
        let cycles = |entries| of(&self.chip).cycles(&self.chip, entries, length);
        // The whole program runs once. Each further example repeats only the forward and backward passes.
        let whole = cycles(self.step_entries());
        if batch == 1 {
            return whole;
        }
        let is_example = |entry: &Entry| matches!(entry.section, Section::Forward | Section::Backward);
        let first = self.entries.iter().position(is_example).unwrap_or(0);
        let count = self.entries.iter().filter(|entry| is_example(entry)).count();
        whole + cycles(&self.entries[first..first + count]) * (batch - 1) as f64
    }

    /// See [`Program::most_cycles`].
    pub fn most_cycles(&self, length: usize) -> u64 {
        let Pace { most_cycles_for_an_issue, most_cycles_for_an_instruction, .. } = of(&self.chip).pace();
        most_cycles_for_an_issue * self.issue_cycles(length)
            + most_cycles_for_an_instruction * self.entries.len() as u64
    }
}

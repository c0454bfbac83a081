//! Where the cycles of a run went, op by op.
//!
//! An op here is one node of the training step's graph, which computes one matrix of results. An entry is one
//! instruction of the program. The probe is Verilog in the test bench that counts cycles, and the array is the chip's
//! multipliers.

mod dense;
mod fixed;

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::commands::Event;
use crate::{compiler::NodeId, data::Example, files, graph::Graph, machine::Program};

const PROBE: &str = include_str!("../../../tb/profile_probe.v");
/// The probe has counters for at least this many instructions, so that most programs can share one build.
const FEWEST_PROBED_INSTRUCTIONS: usize = 1 << 13;
const MAX_FILE_BYTES: u64 = 64 << 20;

/// The counters that the probe keeps for each instruction, in the order of `tb/profile_probe.v`.
#[derive(Clone, Copy)]
enum ProfileCounter {
    Working,
    WaitingForResults,
    WaitingForWriteBack,
    WaitingForMemory,
    WaitingForInstruction,
    VectorWorking,
}

/// The probe indexes its counters with three bits, so each instruction has eight, of which six are used.
const COUNTERS: usize = 8;

/// One op over a whole run. `working`, `vector_working` and the four waits add up to `cycles`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProfileRow {
    /// The node's name, or `control` for the instructions that belong to no node, such as those that move on to the
    /// next example.
    pub op: String,
    pub cycles: u64,
    /// The multiply-adds of matrix products, without padding and masked scores.
    pub multiply_adds: u64,
    /// The bytes that went through the RAM's ports, or over an external memory's bus.
    pub bytes_moved: u64,
    /// The cycles in which the array took in operands.
    pub working: u64,
    /// The cycles in which an earlier instruction had yet to write what this one reads.
    pub waiting_for_results: u64,
    /// The cycles in which the previous sums were still leaving the array.
    pub waiting_for_write_back: u64,
    pub waiting_for_memory: u64,
    pub waiting_for_instruction: u64,
    /// On a dense core: the cycles in which the vector unit worked and the array did not.
    #[serde(default)]
    pub vector_working: u64,
}

impl ProfileRow {
    pub const FILE_NAME: &str = "profile.csv";

    /// Reads the profile from a run's folder.
    pub fn read(folder: &Path) -> Result<Vec<Self>> {
        files::read_csv(&folder.join(Self::FILE_NAME), MAX_FILE_BYTES, "profile")
    }
}

/// The Verilog that the bench needs to count each instruction's cycles.
pub(super) fn probe(program: &Program) -> String {
    let chip = program.chip();
    let wanted_bits = program.instructions().max(FEWEST_PROBED_INSTRUCTIONS).next_power_of_two().ilog2();
    let bits = chip.fixed().map_or(wanted_bits, |chip| chip.counter_bits().min(wanted_bits));
    PROBE.replace("__CAUSES__", &chip.probes()).replace("__COUNTER_BITS__", &bits.to_string())
}

/// What one entry did in a whole run.
struct EntryWork {
    source: Option<NodeId>,
    multiply_adds: u64,
    bytes: u64,
}

pub(super) struct Profile {
    counts: Vec<[u64; COUNTERS]>,
    bus_bytes: Vec<u64>,
    instruction_stride: usize,
    /// The instruction that the chip fetched last from an external memory.
    fetched: usize,
    steps: u64,
    /// How many examples had each length.
    lengths: BTreeMap<usize, u64>,
}

impl Profile {
    pub fn new(program: &Program) -> Self {
        Self {
            counts: vec![[0; COUNTERS]; program.instructions()],
            bus_bytes: vec![0; program.instructions()],
            instruction_stride: program.instruction_bytes(),
            fetched: 0,
            steps: 0,
            lengths: BTreeMap::new(),
        }
    }

    pub fn add_step(&mut self, batch: &[Example]) {
        self.steps += 1;
        for example in batch {
            *self.lengths.entry(example.length()).or_default() += 1;
        }
    }

    /// Adds the steps of another simulation of the same program.
    pub fn add(&mut self, other: &Self) {
        let counts = self.counts.iter_mut().flatten().zip(other.counts.iter().flatten());
        counts.chain(self.bus_bytes.iter_mut().zip(&other.bus_bytes)).for_each(|(sum, more)| *sum += more);
        self.steps += other.steps;
        for (&length, examples) in &other.lengths {
            *self.lengths.entry(length).or_default() += examples;
        }
    }

    pub fn observe(&mut self, event: Event, is_running: bool) {
        match event {
            Event::Count { index, count } => {
                if let Some(counts) = self.counts.get_mut(index / COUNTERS) {
                    counts[index % COUNTERS] = count;
                }
            }
            Event::Burst { address, bytes } if is_running => {
                if address / self.instruction_stride < self.counts.len() {
                    self.fetched = address / self.instruction_stride;
                }
                self.bus_bytes[self.fetched] += bytes;
            }
            Event::Burst { .. } | Event::Store { .. } => {}
        }
    }

    /// One row for each node, in the program's order. A row covers all of its node's instructions.
    pub fn rows(&self, program: &Program, graph: &Graph) -> Vec<ProfileRow> {
        let mut rows = Vec::new();
        let mut positions = BTreeMap::new();
        for (index, counts) in self.counts.iter().enumerate() {
            let work = match program {
                Program::Fixed(program) => self.fixed_work(program, index),
                Program::Dense(_, program) => self.dense_work(program, index),
            };
            let op = work.source.map_or("control", |source| &source.node(graph).name);
            let position = *positions.entry(op).or_insert_with(|| {
                rows.push(ProfileRow { op: op.into(), ..ProfileRow::default() });
                rows.len() - 1
            });
            let row = &mut rows[position];
            let count = |counter: ProfileCounter| counts[counter as usize];
            row.cycles += counts.iter().sum::<u64>();
            row.multiply_adds += work.multiply_adds;
            row.bytes_moved += work.bytes;
            row.vector_working += count(ProfileCounter::VectorWorking);
            row.working += count(ProfileCounter::Working);
            row.waiting_for_results += count(ProfileCounter::WaitingForResults);
            row.waiting_for_write_back += count(ProfileCounter::WaitingForWriteBack);
            row.waiting_for_memory += count(ProfileCounter::WaitingForMemory);
            row.waiting_for_instruction += count(ProfileCounter::WaitingForInstruction);
        }
        rows
    }

    /// The sum of `count` of each example's length.
    fn over_examples(&self, count: impl Fn(usize) -> u64) -> u64 {
        self.lengths.iter().map(|(&length, examples)| examples * count(length)).sum()
    }
}

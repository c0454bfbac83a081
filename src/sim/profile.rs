//! Where the cycles of a run went, op by op.
//!
//! An op here is one node of the training step's graph, which computes one matrix of results. An entry is one
//! instruction of the program. The probe is Verilog in the test bench that counts cycles, and the array is the chip's
//! multipliers.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::commands::Event;
use crate::{
    compiler::{Entry, Program, Section},
    data::Example,
    files,
    graph::Graph,
    isa::{AddendMode, CausalMask, Chip, Loop, Port, Term},
    machine,
};

const PROBE: &str = include_str!("../../tb/profile_probe.v");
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
}

/// The probe indexes its counters with three bits, so each instruction has eight, of which five are used.
const COUNTERS: usize = 8;

/// One op over a whole run. `working` and the four waits add up to `cycles`.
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
}

impl ProfileRow {
    pub const FILE_NAME: &str = "profile.csv";

    /// Reads the profile from a run's folder.
    pub fn read(folder: &Path) -> Result<Vec<Self>> {
        files::read_csv(&folder.join(Self::FILE_NAME), MAX_FILE_BYTES, "profile")
    }
}

/// The Verilog that the bench needs to count each instruction's cycles.
pub(super) fn probe(Program { chip, entries, .. }: &Program) -> String {
    let probe = PROBE.replace("__CAUSES__", &machine::of(chip).probes(chip));
    probe.replace(
        "__COUNTER_BITS__",
        &chip
            .counter_bits()
            .min(entries.len().max(FEWEST_PROBED_INSTRUCTIONS).next_power_of_two().ilog2())
            .to_string(),
    )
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
            counts: vec![[0; COUNTERS]; program.entries.len()],
            bus_bytes: vec![0; program.entries.len()],
            instruction_stride: program.chip.encoding().stride(),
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
        for ((entry, counts), bus_bytes) in program.entries.iter().zip(&self.counts).zip(&self.bus_bytes) {
            let op = entry.source.map_or("control", |source| &source.node(graph).name);
            let position = *positions.entry(op).or_insert_with(|| {
                rows.push(ProfileRow { op: op.into(), ..ProfileRow::default() });
                rows.len() - 1
            });
            let row = &mut rows[position];
            let count = |counter: ProfileCounter| counts[counter as usize];
            row.cycles += counts.iter().sum::<u64>();
            row.multiply_adds += self
                .lengths
                .iter()
                .map(|(&length, examples)| examples * multiply_adds(entry, length))
                .sum::<u64>();
            row.bytes_moved += match machine::of(&program.chip).simulation().device {
                None if program.chip.machine().has_scratchpad() => {
                    self.transferred_bytes(&program.chip, entry)
                }
                None => self.ram_bytes(&program.chip, entry, count(ProfileCounter::Working)),
                Some(_) => *bus_bytes,
            };
            row.working += count(ProfileCounter::Working);
            row.waiting_for_results += count(ProfileCounter::WaitingForResults);
            row.waiting_for_write_back += count(ProfileCounter::WaitingForWriteBack);
            row.waiting_for_memory += count(ProfileCounter::WaitingForMemory);
            row.waiting_for_instruction += count(ProfileCounter::WaitingForInstruction);
        }
        rows
    }

    fn transferred_bytes(&self, chip: &Chip, entry: &Entry) -> u64 {
        let bytes = |length| {
            (entry.instruction.transfer().map_or(0, |transfer| transfer.half_lines(length))
                * chip.half_line_bytes()) as u64
        };
        match entry.section {
            Section::Prologue | Section::Epilogue => self.steps * bytes(1),
            Section::Forward | Section::Backward => {
                self.lengths.iter().map(|(&length, examples)| examples * bytes(length)).sum()
            }
        }
    }

    /// The bytes that an entry moved through on-chip RAM's ports: the multipliers' inputs in `issues` working cycles,
    /// the values that are added to the sums, and the results.
    fn ram_bytes(&self, chip: &Chip, entry: &Entry, issues: u64) -> u64 {
        let Some(instruction) = entry.instruction.compute() else { return 0 };
        let factor_elements = |port| match instruction.operand(port) {
            _ if instruction.term == Term::Zero => 0,
            operand if operand.follows(Loop::Lane) && instruction.is_folded() => 2 * chip.lanes,
            operand if operand.follows(Loop::Lane) => chip.lanes,
            operand if operand.follows(Loop::Row) => instruction.rows_at_once(chip),
            _ => 1,
        };
        // A scatter writes the rows that the tokens name, so the number of its results depends on the tokens. This
        // assumes that no token occurs twice.
        let count = |length: usize| {
            entry.results(&Example::unscored(&Vec::from_iter(0..length as u32))).count() as u64
        };
        let results: u64 = match entry.section {
            Section::Prologue | Section::Epilogue => self.steps * count(1),
            Section::Forward | Section::Backward => {
                self.lengths.iter().map(|(&length, examples)| examples * count(length)).sum()
            }
        };
        let addends = if instruction.addend_mode == AddendMode::None { 0 } else { results };
        let factors = issues * (factor_elements(Port::A) + factor_elements(Port::B)) as u64;
        (factors * u64::from(chip.operand_bits) + (addends + results) * u64::from(chip.word_bits)) / 8
    }
}

/// The multiply-adds of an entry that is a matrix product, for an example of `length` tokens. Zero for other
/// entries.
fn multiply_adds(entry: &Entry, length: usize) -> u64 {
    let Some(instruction) = entry.instruction.compute() else { return 0 };
    let is_matrix =
        |port, axis| [axis, Loop::Depth].iter().all(|&axis| instruction.operand(port).follows(axis));
    let is_matrix_product = instruction.term == Term::Product
        && matches!(entry.section, Section::Forward | Section::Backward)
        && [(Port::A, Port::B), (Port::B, Port::A)]
            .iter()
            .any(|&(left, right)| is_matrix(left, Loop::Row) && is_matrix(right, Loop::Lane));
    if !is_matrix_product {
        return 0;
    }
    let indices = |axis: Loop| {
        let range = instruction.range(axis);
        range.start..if range.per_token { length.min(range.last + 1) } else { range.last + 1 }
    };
    let visible = |axis: Loop, lane: usize| {
        let all = indices(axis);
        match instruction.causal {
            CausalMask::FromLane(masked) if masked == axis => (all.start.max(lane)..all.end).len(),
            CausalMask::UpToLane(masked) if masked == axis => (all.start..all.end.min(lane + 1)).len(),
            _ => all.len(),
        }
    };
    indices(Loop::Lane).map(|lane| (visible(Loop::Row, lane) * visible(Loop::Depth, lane)) as u64).sum()
}

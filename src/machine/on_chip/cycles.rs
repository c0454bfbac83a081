//! The cycle model of a chip that reads on-chip RAM. It follows the walker, the drain of the array, the RAMs that
//! they share, and the waits between instructions.
//!
//! The *walker* runs an instruction's row, lane and depth loops, and an *issue* is one iteration of them. A *lane* is a
//! column of the array of multipliers. A *set of sums* is the results that the array computes at once, and the *drain*
//! takes them out, one row a cycle. An instruction sums products of the *factors* `a` and `b`, and adds an *addend*,
//! such as a bias.

use std::collections::VecDeque;

use crate::{
    compiler::Entry,
    isa::{Compute, FixedChip, Instruction, LaneGroup, Port},
    machine::Cycles,
};

/// In each group of lanes, the model follows so many sets of sums one by one.
const FOLLOWED_SETS: usize = 24;
/// The last so many of those have reached a steady pace. Every further set is taken to cost their mean.
const STEADY_SETS: usize = FOLLOWED_SETS / 2;

/// The walker's state. Each time is the number of a cycle.
#[derive(Default)]
pub struct WalkerModel {
    /// When the sequencer first offers its next instruction.
    pub offered: u64,
    /// The last cycle in which the walker did anything.
    pub now: u64,
    /// When the last set of sums has left the array, so that the next set may complete.
    drained: u64,
    /// When the next set may complete if it has an addend in a single-port RAM, which must wait for earlier writes.
    written: u64,
    /// The coming cycles in which an addend or a result uses RAMs, in order, each with a bit for each of those RAMs.
    taken: VecDeque<(u64, u32)>,
    /// The count of issues so far.
    pub issues: u64,
    /// The count of cycles in which the walker has waited for a RAM.
    pub memory_waits: u64,
    /// For each computation so far, when an instruction that reads its results may be accepted.
    pub retired: Vec<u64>,
}

/// The cycles from the first of `entries` until the last of them, which is a jump, has been taken.
pub fn cycles(chip: &FixedChip, entries: &[Entry], length: usize) -> Cycles {
    let mut walker = WalkerModel::default();
    for Entry { instruction, .. } in &entries[..entries.len() - 1] {
        match instruction {
            Instruction::Compute(compute) => walker.compute(chip, compute, length),
            _ => walker.offered += 1,
        }
    }
    // The jump waits for the last issue, but not for the last result.
    let jump = walker.offered.max(walker.now + 1);
    walker.spent(jump + 1)
}

impl WalkerModel {
    /// Splits a total of `cycles` by their cause.
    pub fn spent(&self, cycles: u64) -> Cycles {
        Cycles {
            arithmetic: self.issues as f64,
            memory: self.memory_waits as f64,
            latency: cycles.saturating_sub(self.issues + self.memory_waits) as f64,
            bus_bytes: 0.0,
        }
    }

    /// When fewer than `wait` of the computations so far have results to write.
    pub fn end_of_wait(&self, wait: u32) -> u64 {
        let awaited = self.retired.len().checked_sub(wait as usize);
        awaited.and_then(|index| self.retired.get(index)).copied().unwrap_or(0)
    }

    /// Runs one instruction on an example of `length` tokens, as far as its last issue.
    pub fn compute(&mut self, chip: &FixedChip, instruction: &Compute, length: usize) {
        let wait = if length <= instruction.chain { 1 } else { instruction.wait };
        self.now = self.offered.max(self.now).max(self.end_of_wait(wait));
        self.offered = self.now + 1;

        let rows_at_once = instruction.rows_at_once(chip);
        let mut last_drain_cycles = 1;
        for LaneGroup { rows, depth, .. } in instruction.lane_groups(chip, length) {
            // The group's last set may have fewer rows than the others, and then leaves the array sooner.
            let full_sets = rows.len().div_ceil(rows_at_once) - 1;
            self.full_sets(chip, instruction, depth.len() as u64, full_sets);
            last_drain_cycles = if rows_at_once > 1 {
                rows.len() - full_sets * rows_at_once
            } else {
                instruction.drain_cycles(chip)
            };
            self.set_of_sums(chip, instruction, depth.len() as u64, last_drain_cycles);
        }
        self.retired.push(self.now + (chip.pipeline().result_turn() + last_drain_cycles - 1) as u64);
    }

    fn full_sets(&mut self, chip: &FixedChip, instruction: &Compute, depth: u64, count: usize) {
        let mut steady_from = 0;
        let mut waits_before_steady = 0;
        for set in 0..count.min(FOLLOWED_SETS) {
            if set == FOLLOWED_SETS - STEADY_SETS {
                steady_from = self.now;
                waits_before_steady = self.memory_waits;
            }
            self.set_of_sums(chip, instruction, depth, instruction.drain_cycles(chip));
        }
        if let Some(further_sets) = count.checked_sub(FOLLOWED_SETS) {
            let scaled = |in_steady_sets: u64| in_steady_sets * further_sets as u64 / STEADY_SETS as u64;
            self.memory_waits += scaled(self.memory_waits - waits_before_steady);
            self.issues += further_sets as u64 * depth;
            self.delay(scaled(self.now - steady_from));
        }
    }

    /// Issues the `depth` terms of one set of sums, which then takes `drain_cycles` to leave the array.
    fn set_of_sums(&mut self, chip: &FixedChip, instruction: &Compute, depth: u64, drain_cycles: usize) {
        let pipeline = chip.pipeline();
        let has_single_ports = chip.machine().has_single_ports();
        let factor_rams = instruction.factor_rams();
        let addend_rams = instruction.operand(Port::Addend).rams;
        // A write keeps a read out only if the RAM has a single port.
        let out_rams = if has_single_ports { instruction.operand(Port::Out).rams } else { 0 };
        if instruction.lookup {
            self.read(1, factor_rams);
            self.now += instruction.seek_cycles(chip) as u64 - 1;
            self.memory_waits += instruction.seek_cycles(chip) as u64;
        }
        let second_reads = if instruction.takes_turns { depth } else { 0 };
        // Only the last issue, which completes the sums, has to wait for the set before.
        self.read(depth + second_reads - 1, factor_rams);
        let may_complete = if has_single_ports && addend_rams != 0 { self.written } else { self.drained };
        self.now = self.now.max(may_complete.saturating_sub(1));
        self.read(1, factor_rams);
        self.issues += depth;
        self.memory_waits += second_reads;

        self.drained = self.now + instruction.drain_cycles(chip) as u64;
        self.written = self.drained + pipeline.addend_to_result() as u64;
        self.take(pipeline.addend_turn(), drain_cycles, addend_rams);
        self.take(pipeline.result_turn(), drain_cycles, out_rams);
    }

    /// Notes that `rams` are in use for so many `cycles`, the first of which is `delay` cycles from now.
    fn take(&mut self, delay: usize, cycles: usize, rams: u32) {
        if rams == 0 {
            return;
        }
        for time in (self.now + delay as u64..).take(cycles) {
            self.taken.insert(self.taken.partition_point(|&(other, _)| other < time), (time, rams));
        }
    }

    /// Goes on until `count` cycles have passed in which `rams` were free.
    fn read(&mut self, count: u64, rams: u32) {
        let mut end = self.now + count;
        // An addend and a result may take RAMs in the same cycle, which is then lost only once.
        let mut last_lost = self.now;
        while let Some(&(time, taken)) = self.taken.front().filter(|(time, _)| *time <= end) {
            self.taken.pop_front();
            if time > last_lost && taken & rams != 0 {
                last_lost = time;
                end += 1;
                self.memory_waits += 1;
            }
        }
        self.now = end;
    }

    /// Moves the walker and all that is in its pipeline so many cycles later.
    fn delay(&mut self, cycles: u64) {
        let taken = self.taken.iter_mut().map(|(time, _)| time);
        taken.chain([&mut self.now, &mut self.drained, &mut self.written]).for_each(|time| *time += cycles);
    }
}

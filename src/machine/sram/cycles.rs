//! The cycle model: its walker, the drain of its array, the RAMs that they share, and the waits between instructions.

use std::collections::VecDeque;

use crate::{
    compiler::Entry,
    isa::{Chip, Instruction, LaneGroup, Opcode, Port},
    machine::Cycles,
};

/// So many blocks of a group of lanes are followed one by one. The later half of them stands for any others.
const FOLLOWED_BLOCKS: usize = 24;

/// Times are numbers of cycles.
#[derive(Default)]
pub struct Walker {
    /// When the sequencer first offers its next instruction.
    pub offered: u64,
    /// The last cycle in which the walker did anything.
    pub now: u64,
    /// When the array may next complete its sums, and when it may if they have an addend.
    drained: u64,
    written: u64,
    /// The cycles in which addends and results have RAMs, and which ones.
    taken: VecDeque<(u64, u32)>,
    pub issues: u64,
    pub memory_waits: u64,
    /// When an instruction that reads each one's results may be accepted.
    pub retired: Vec<u64>,
}

/// From the first of `entries` until the last of them, a jump, has been taken.
pub fn cycles(chip: &Chip, entries: &[Entry], length: usize) -> Cycles {
    let mut walker = Walker::default();
    for Entry { instruction, .. } in &entries[..entries.len() - 1] {
        match instruction.opcode {
            Opcode::Compute => walker.compute(chip, instruction, length),
            _ => walker.offered += 1,
        }
    }
    let retired = walker.retired.last().copied().unwrap_or(0);
    let jump = walker.offered.max(1 + if chip.overlaps_instructions { walker.now } else { retired });
    walker.spent(jump + 1)
}

impl Walker {
    /// Where so many cycles went.
    pub fn spent(&self, cycles: u64) -> Cycles {
        Cycles {
            arithmetic: self.issues as f64,
            memory: self.memory_waits as f64,
            latency: cycles.saturating_sub(self.issues + self.memory_waits) as f64,
            bus_bytes: 0.0,
        }
    }

    pub fn compute(&mut self, chip: &Chip, instruction: &Instruction, length: usize) {
        let wait = if length <= instruction.chain { 1 } else { instruction.wait };
        let source = self.retired.len().checked_sub(wait as usize);
        let source_written = source.and_then(|source| self.retired.get(source)).copied().unwrap_or(0);
        let accepted = self.offered.max(self.now).max(source_written);
        (self.offered, self.now) = (accepted + 1, accepted);

        let at_once = instruction.rows_at_once(chip);
        let mut drained_rows = 1;
        for LaneGroup { rows, depth, .. } in instruction.lane_groups(chip, length) {
            let (whole, depth) = (rows.len().div_ceil(at_once) - 1, depth.len() as u64);
            drained_rows = instruction.drain_cycles(chip);
            let mut halfway = (0, 0);
            for block in 0..whole.min(FOLLOWED_BLOCKS) {
                if block == FOLLOWED_BLOCKS / 2 {
                    halfway = (self.now, self.memory_waits);
                }
                self.block(chip, instruction, depth, drained_rows);
            }
            if let Some(others) = whole.checked_sub(FOLLOWED_BLOCKS) {
                let more = |so_far: u64, halfway: u64| {
                    (so_far - halfway) * others as u64 / (FOLLOWED_BLOCKS / 2) as u64
                };
                self.memory_waits += more(self.memory_waits, halfway.1);
                self.issues += others as u64 * depth;
                self.skip(more(self.now, halfway.0));
            }
            if at_once > 1 {
                drained_rows = rows.len() - whole * at_once;
            }
            self.block(chip, instruction, depth, drained_rows);
        }
        self.retired.push(self.now + (chip.pipeline().result_turn() + drained_rows - 1) as u64);
    }

    fn block(&mut self, chip: &Chip, instruction: &Instruction, depth: u64, drained_rows: usize) {
        let (rams, turns) = (instruction.factor_rams(), u64::from(instruction.takes_turns));
        let [addend_rams, out_rams] = [Port::Addend, Port::Out].map(|port| instruction.operand(port).rams);
        if instruction.lookup {
            self.read(1, rams);
            self.now += instruction.seek_cycles(chip) as u64 - 1;
            self.memory_waits += instruction.seek_cycles(chip) as u64;
        }
        self.read(depth * (1 + turns) - 1, rams);
        let may_complete =
            if chip.machine().has_single_ports() && addend_rams != 0 { self.written } else { self.drained };
        self.now = self.now.max(may_complete.saturating_sub(1));
        self.read(1, rams);
        self.issues += depth;
        self.memory_waits += depth * turns;

        self.drained = self.now + instruction.drain_cycles(chip) as u64;
        self.written = self.drained + chip.pipeline().addend_to_result() as u64;
        for (turn, rams) in [
            (chip.pipeline().addend_turn(), addend_rams),
            (chip.pipeline().result_turn(), if chip.machine().has_single_ports() { out_rams } else { 0 }),
        ] {
            for time in (self.now + turn as u64..).take(if rams == 0 { 0 } else { drained_rows }) {
                self.taken.insert(self.taken.partition_point(|&(other, _)| other < time), (time, rams));
            }
        }
    }

    /// Goes on by `count` cycles in which these RAMs are free.
    fn read(&mut self, count: u64, rams: u32) {
        let (mut lost, mut end) = (self.now, self.now + count);
        while let Some(&(time, taken)) = self.taken.front().filter(|(time, _)| *time <= end) {
            self.taken.pop_front();
            if time > lost && taken & rams != 0 {
                (lost, end) = (time, end + 1);
                self.memory_waits += 1;
            }
        }
        self.now = end;
    }

    pub fn skip(&mut self, cycles: u64) {
        let taken = self.taken.iter_mut().map(|(time, _)| time);
        taken.chain([&mut self.now, &mut self.drained, &mut self.written]).for_each(|time| *time += cycles);
    }
}

//! The cycle model: its walker, the drain of its array, and the waits between instructions.

use crate::{
    chip::pipeline::WRITE_BACK_LATENCY,
    compiler::Entry,
    isa::{Chip, Instruction, Loop, Opcode},
    memory::Cycles,
};

/// Times are numbers of cycles.
#[derive(Default)]
struct Walker {
    /// When the sequencer first offers its next instruction.
    offered: u64,
    last_issue: u64,
    /// When the array may next complete its sums.
    drained: u64,
    issues: u64,
    /// When each instruction's last result was written.
    retired: Vec<u64>,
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
    let jump = walker.offered.max(walker.retired.last().map_or(0, |retired| retired + 1));
    Cycles { arithmetic: walker.issues as f64, memory: 0.0, latency: (jump + 1 - walker.issues) as f64 }
}

impl Walker {
    fn compute(&mut self, chip: &Chip, instruction: &Instruction, length: usize) {
        let source = self.retired.len().checked_sub(instruction.wait as usize);
        let source_written = source.and_then(|source| self.retired.get(source)).copied().unwrap_or(0);
        let accepted = self.offered.max(self.last_issue).max(source_written);
        (self.offered, self.last_issue) = (accepted + 1, accepted);

        let last = |axis: Loop| {
            let range = instruction.range(axis);
            if range.per_token { range.last.min(length - 1) } else { range.last }
        };
        let rows_at_once = if instruction.lanewise { 1 } else { chip.rows as u64 };
        let first_lane = instruction.lanes.start / chip.lanes * chip.lanes;
        let mut last_rows = 1;
        for lane in (first_lane..=last(Loop::Lane).max(first_lane)).step_by(chip.lanes) {
            let [rows, depth] = [Loop::Row, Loop::Depth].map(|axis| {
                let (start, end) = match (instruction.causal == Some(axis), instruction.causal_from) {
                    (false, _) => (instruction.range(axis).start, last(axis)),
                    (true, true) => (lane, last(axis)),
                    (true, false) => (instruction.range(axis).start, last(axis).min(lane + chip.lanes - 1)),
                };
                end.saturating_sub(start) as u64 + 1
            });
            let blocks = rows.div_ceil(rows_at_once);
            let first_complete = (self.last_issue + depth).max(self.drained);
            self.last_issue = first_complete + (blocks - 1) * depth.max(rows_at_once);
            self.drained = self.last_issue + rows_at_once;
            self.issues += blocks * depth;
            last_rows = rows - (blocks - 1) * rows_at_once;
        }
        let pipeline = (chip.options.accumulate_latency + WRITE_BACK_LATENCY) as u64;
        self.retired.push(self.last_issue + pipeline + last_rows - 1);
    }
}
